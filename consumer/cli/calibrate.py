"""`driftgauge calibrate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from consumer.cli import file_options as options
from consumer.cli.ack import AuthorOption
from consumer.cli.common import (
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
    from consumer.outputs.terminal import plain
    from consumer.settings.load import load_settings
    from consumer.state.plan import Plan
    from consumer.workflows import calibration_command as work
    from consumer.workflows.journal import author_or_login

    settings = load_settings(config)
    name = settings.model_name(model)
    plan = Plan.from_file(name, settings.models[name])
    periods = [work.parse_period(period) for period in exclude or []]
    with ExitStack() as stack:
        has_store = data is None or "://" in settings.store or Path(settings.store).exists()
        store = stack.enter_context(settings_and_store(config))[1] if has_store else None
        if data:
            result = work.from_file(plan, data, options.file_style(decimal, date_order, encoding), periods)
        else:
            assert store is not None
            result = work.from_counters(store, name, plan.settings, periods)
        outcome = (
            "Nothing was saved."
            if dry_run
            else work.put_in_force(result, plan, store, author_or_login(author))
        )
    if as_json:
        print_json({"models": {name: result.summary.model_dump(mode="json") | {"outcome": outcome}}})
    else:
        console().print(result, plain(outcome))
