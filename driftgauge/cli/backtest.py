"""`driftgauge backtest`."""

from pathlib import Path
from typing import Annotated

import typer

from driftgauge.cli import file_options as options
from driftgauge.cli.common import (
    DEFAULT_SETTINGS,
    AsJson,
    FailOn,
    ModelOption,
    SettingsFile,
    console,
    exit_on_drift,
    print_json,
)


def backtest(
    data: Annotated[Path, typer.Argument(help="A time-stamped CSV, JSON Lines or Parquet file.")],
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    window: Annotated[
        list[str] | None, typer.Option(help="Also try this as the longest window, such as 6h. Repeats.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained report.")] = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = "utf-8",
    as_json: AsJson = False,
    fail_on: FailOn = None,
) -> None:
    """Show what the policy would have raised on a history."""
    from consumer.config.settings import load_settings
    from consumer.config.spec import ModelSpec
    from driftgauge.analysis.backtest import backtest_tables, run_backtest
    from driftgauge.files.rows import open_file

    settings = load_settings(config)
    name = settings.model_name(model)
    spec = ModelSpec.from_file(name, settings.models[name])
    file = open_file(data, options.file_style(decimal, date_order, encoding))
    result = run_backtest(spec, file, window or [], html)
    if as_json:
        print_json({"models": {name: result}})
    else:
        console().print(backtest_tables(name, result))
    exit_on_drift(fail_on, (alert.severity for alert in result.alerts))
