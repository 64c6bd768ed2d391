"""`driftgauge calibrate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from driftgauge.cli import file_options as options
from driftgauge.cli.ack import AuthorOption
from driftgauge.cli.common import (
    DEFAULT_SETTINGS,
    AsJson,
    ModelOption,
    SettingsFile,
    console,
    print_json,
    settings_and_store,
)


def calibrate(
    data: Annotated[
        Path | None,
        typer.Argument(help="A time-stamped file of normal traffic. Default: the stored counters."),
    ] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="PERIOD", help="Leave out a day (2026-03-01, in UTC) or FROM..TO. Repeats."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what it learns, and save nothing.")
    ] = False,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = "utf-8",
    author: AuthorOption = None,
    as_json: AsJson = False,
) -> None:
    """Learn what is normal, so that CUSUM may page within the budget of false pages."""
    from consumer.config.settings import load_settings
    from consumer.config.spec import ModelSpec
    from driftgauge.monitoring_log.entries import author_or_login
    from driftgauge.reference import calibrate as work
    from driftgauge.terminal.reports import plain

    settings = load_settings(config)
    name = settings.model_name(model)
    spec = ModelSpec.from_file(name, settings.models[name])
    periods = [work.parse_period(period) for period in exclude or []]
    with ExitStack() as stack:
        has_store = data is None or "://" in settings.store or Path(settings.store).exists()
        store = stack.enter_context(settings_and_store(config))[1] if has_store else None
        if data:
            result = work.from_file(spec, data, options.file_style(decimal, date_order, encoding), periods)
        else:
            assert store is not None
            result = work.from_counters(store, name, spec.settings, periods)
        outcome = (
            "Nothing was saved."
            if dry_run
            else work.put_in_force(result, spec, store, author_or_login(author))
        )
    if as_json:
        print_json({"models": {name: result.summary.model_dump(mode="json") | {"outcome": outcome}}})
    else:
        console().print(result, plain(outcome))
