"""`driftgauge reference`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from consumer.errors import InputError, UnavailableError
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

if TYPE_CHECKING:
    from consumer.config.settings import Settings
    from consumer.store.interface import Store
    from driftgauge.reference.lifecycle import ReferenceChange

reference = typer.Typer(help="Build, show, promote or revert a model's reference.", no_args_is_help=True)
_FIRST = "Where there are no settings yet"


@reference.command()
def build(
    data: Annotated[
        Path | None, typer.Argument(help="A data file. Default: the topic's latest events.")
    ] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    messages: Annotated[
        int, typer.Option(min=1000, help="Read at most this many from the topic.")
    ] = 1_000_000,
    topic: Annotated[
        str | None, typer.Option(help="The topic, of JSON events.", rich_help_panel=_FIRST)
    ] = None,
    bootstrap_servers: Annotated[
        str | None, typer.Option(help="The brokers. Default: localhost:9092.", rich_help_panel=_FIRST)
    ] = None,
    features: Annotated[
        str | None, typer.Option(metavar="PATH", help="The object that holds them.", rich_help_panel=_FIRST)
    ] = None,
    timestamp: options.Timestamp = None,
    score: options.Score = None,
    prediction: options.Prediction = None,
    label: options.Label = None,
    id_: options.Id = None,
    model_version: options.ModelVersion = None,
    segment: options.Segment = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    threshold: options.Threshold = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = "utf-8",
    author: AuthorOption = None,
    as_json: AsJson = False,
) -> None:
    """Build a reference from a file or the topic, and put it in force. Writes settings if there are none."""
    from consumer.config.settings import load_settings
    from driftgauge.columns.roles import ColumnOptions
    from driftgauge.files.rows import open_file
    from driftgauge.reference import lifecycle, rebuilding
    from driftgauge.reference.init import InitTarget, default_model_name
    from driftgauge.reference.tables import init_tables, reference_tables

    lists = {"ignore": ignore or [], "categorical": categorical or [], "numeric": numeric or []}
    choices = ColumnOptions(
        timestamp,
        score,
        prediction,
        label,
        id_,
        version=model_version,
        segments=segment or [],
        threshold=threshold,
        **lists,  # type: ignore[arg-type]
    )
    if not config.exists() and data is None:
        topic = topic or "predictions"
        target = InitTarget(config, model or default_model_name(Path(topic)), topic)
        target.check()
        kafka = rebuilding.kafka_without_settings(bootstrap_servers)
        spec, result = rebuilding.first_from_topic(kafka, target, choices, features, messages)
        print_json(result) if as_json else console().print(init_tables(spec, result))
        return
    settings = load_settings(config)
    if any((topic, bootstrap_servers, features, timestamp, label, id_, model_version, segment)):
        raise InputError(f"{config} exists: say there where the topic, its fields and the segments are")
    name = settings.model_name(model)
    file = open_file(data, options.file_style(decimal, date_order, encoding)) if data else None
    spec, notes = rebuilding.rebuilt(settings, name, file, choices, messages)
    origin = spec.reference.origin
    with ExitStack() as stack:
        text = f"built from {origin.source} ({origin.rows:,} rows)"
        change = lifecycle.put_in_force(
            settings, _store(stack, settings, config), name, spec.reference, text, author
        )
    if not as_json:
        console().print(reference_tables(spec.watched))
    _tell(change.model_copy(update={"notes": notes}), as_json)


@reference.command()
def show(
    file: Annotated[Path | None, typer.Argument(help="A reference file. Default: the one in force.")] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    feature: Annotated[str | None, typer.Option(help="List this feature's bins.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it to a new file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a reference: where it came from, and what it holds."""
    from consumer.config.reference_file import load_reference, save_reference
    from consumer.config.settings import load_settings
    from consumer.state.in_force import spec_in_force
    from consumer.store.transaction import Transaction
    from driftgauge.reference.lifecycle import summarise
    from driftgauge.reference.tables import bins_table, stored_reference_tables
    from driftgauge.terminal.progress import note

    spec = None
    if file is None:
        settings = load_settings(config)
        name = settings.model_name(model)
        file = Path(settings.models[name].reference)
        try:
            with ExitStack() as stack:
                store = _store(stack, settings, config)
                spec = store and spec_in_force(Transaction(store, name))
        except UnavailableError as error:
            note(f"this is the file, and the store may name another: {error}")
    found = spec.reference if spec else load_reference(file)
    if spec and file.exists() and (other := load_reference(file).id) != found.id:
        note(f"{file} holds another reference, {other}")
    if save and save.exists():
        raise InputError(f"{save} exists already")
    if save:
        save_reference(found, save)
    if as_json:
        print_json(summarise(found))
    else:
        console().print(
            stored_reference_tables(found) if feature is None else bins_table(summarise(found), feature)
        )


@reference.command()
def promote(
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    last: Annotated[
        str | None, typer.Option(help="The period's length. Default: the longest window.")
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    rebuild: Annotated[
        bool | None,
        typer.Option(
            "--rebuild-bins/--keep-bins",
            help="Cut new bins from the events in Kafka. Default: if the period has outgrown the old ones.",
        ),
    ] = None,
    author: AuthorOption = None,
    as_json: AsJson = False,
) -> None:
    """Accept a period of production traffic as the new reference."""
    from consumer.store.transaction import Transaction
    from consumer.times import Duration
    from driftgauge.monitoring_log.entries import parse_time
    from driftgauge.reference.lifecycle import put_in_force
    from driftgauge.reference.promotion import Period, promoted

    try:
        period = Period(parse_time(since), parse_time(until), Duration(last) if last else None)
    except ValueError as error:
        raise InputError(f"--last: {error}") from None
    with settings_and_store(config) as (settings, store):
        name = settings.model_name(model)
        new, text = promoted(settings, Transaction(store, name), period, rebuild)
        change = put_in_force(settings, store, name, new, text, author)
    change.notes.append(
        "It is uncalibrated until `driftgauge calibrate`. `driftgauge reference revert` goes back."
    )
    _tell(change, as_json)


@reference.command()
def revert(
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    author: AuthorOption = None,
    as_json: AsJson = False,
) -> None:
    """Go back to the previous reference."""
    from driftgauge.reference import lifecycle

    with settings_and_store(config) as (settings, store):
        _tell(lifecycle.revert(settings, store, settings.model_name(model), author), as_json)


def _store(stack: ExitStack, settings: "Settings", config: Path) -> "Store | None":
    """None while the embedded store does not exist."""
    if "://" not in settings.store and not Path(settings.store).exists():
        return None
    return stack.enter_context(settings_and_store(config))[1]


def _tell(change: "ReferenceChange", as_json: bool) -> None:
    from driftgauge.terminal.reports import plain

    if as_json:
        print_json(change)
        return
    for line in (f"{change.text[:1].upper()}{change.text[1:]}.", *change.notes):
        console().print(plain(line))
