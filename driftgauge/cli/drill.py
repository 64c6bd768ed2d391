"""`driftgauge drill`."""

from pathlib import Path
from typing import Annotated

import typer

from consumer.errors import InputError
from driftgauge.cli import file_options as options
from driftgauge.cli.common import DEFAULT_SETTINGS, AsJson, ModelOption, SettingsFile, console, print_json


def drill(
    data: Annotated[
        Path, typer.Argument(help="A time-stamped file of normal traffic. Its last days are used.")
    ],
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    feature: Annotated[list[str] | None, typer.Option(help="Drill only this feature. Repeats.")] = None,
    trials: Annotated[int, typer.Option(min=1, max=50, help="How often to try each fault.")] = 3,
    horizon: Annotated[
        str | None, typer.Option(help="How long a fault may go unseen. Default: twice the longest window.")
    ] = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Inject faults into a file's traffic, and show which are caught and how soon."""
    from consumer.config.settings import load_settings
    from consumer.config.spec import ModelSpec
    from consumer.times import Duration
    from driftgauge.analysis.drill import run_drill
    from driftgauge.analysis.drill_table import drill_table
    from driftgauge.files.rows import read_rows

    try:
        length = Duration(horizon) if horizon else None
    except ValueError as error:
        raise InputError(f"--horizon: {error}") from None
    settings = load_settings(config)
    name = settings.model_name(model)
    spec = ModelSpec.from_file(name, settings.models[name])
    chunks = read_rows(data, spec, spec.drift_columns, options.file_style(decimal, date_order, encoding))
    result = run_drill(spec, chunks, feature or [], trials, length)
    if as_json:
        print_json({"models": {name: result}})
    else:
        console().print(drill_table(result))
