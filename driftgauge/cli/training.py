"""`init` and `calibrate`: the commands that learn from a history."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from driftgauge.cli.common import AsJson, Author, Model, SettingsFile, show, with_option_groups
from driftgauge.options import DEFAULT_SETTINGS, ColumnOptions, FileStyle, WindowOptions


@with_option_groups()
def init(
    data: Annotated[Path, Argument(help="What the model was validated on: a data file, or a folder.")],
    columns: ColumnOptions,
    windows: WindowOptions,
    style: FileStyle,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Annotated[str | None, Option(help="The model's name. Default: the file's.")] = None,
    topic: Annotated[str | None, Option(help="The topic of its predictions. Default: predictions.")] = None,
    force: Annotated[bool, Option("--force", help="Replace this model's settings and reference.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add a model's settings and reference, from a data file. Columns not named here are features."""
    from driftgauge.files.rows import open_dataset
    from driftgauge.reference.init import InitTarget, default_model_name, initialise_from_file
    from driftgauge.reference.tables import init_tables

    target = InitTarget(config, model or default_model_name(data), topic, windows, force)
    spec, result = initialise_from_file(open_dataset(data, style), columns, target)
    show(as_json, result, init_tables(spec, result))


@with_option_groups()
def calibrate(
    style: FileStyle,
    data: Annotated[
        Path | None, Argument(help="A time-stamped file of normal traffic. Default: the stored counters.")
    ] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="PERIOD", help="Leave out a day (2026-03-01, in UTC) or FROM..TO. Repeats."),
    ] = None,
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="Use stored counters from then. Default: a promoted period's start."),
    ] = None,
    keep_incidents: Annotated[
        bool,
        Option("--keep-incidents", help="Learn from incidents too, so that their like counts as normal."),
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what it learns, and save nothing.")] = False,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Learn what is normal, so that CUSUM may page within the budget of false pages."""
    from consumer.config.reference_file import load_reference
    from consumer.errors import InputError
    from driftgauge.monitoring_log.entries import parse_time
    from driftgauge.monitoring_log.known_events import with_stored_events
    from driftgauge.project import connect, connect_if_any, load_model
    from driftgauge.reference import calibrate as work

    if data and since:
        raise InputError("--since is for the stored counters: leave out part of a file with --exclude")
    settings, name = load_model(config, model)
    own = with_stored_events(settings, name).models[name]
    spec = work.uncalibrated(name, own, load_reference(Path(own.reference)))
    periods = [work.parse_period(period, own.timezone) for period in exclude or []]
    with (connect_if_any if data else connect)(settings) as store:
        if data:
            result = work.from_file(spec, data, style, periods, keep_all=keep_incidents)
        else:
            assert store is not None
            start = parse_time(since, own.timezone)
            result = work.from_counters(store, name, own, periods, start, keep_all=keep_incidents)
        outcome = "Nothing was saved." if dry_run else work.save(result, spec, store, author)
    document = result.summary.model_dump(mode="json") | {"outcome": outcome}
    show(as_json, {"models": {name: document}}, result, outcome)
