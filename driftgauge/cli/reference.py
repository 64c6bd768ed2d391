"""`driftgauge reference`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from consumer.errors import InputError, UnavailableError
from driftgauge.cli.common import AsJson, Author, Model, SettingsFile, Since, Until, show, with_option_groups
from driftgauge.options import DEFAULT_SETTINGS, ONLY_FOR_THE_SERVICE, ColumnOptions, FileStyle

reference = typer.Typer(
    name="reference", help="Build, show or change a model's reference.", no_args_is_help=True
)
_FIRST = "Where there are no settings yet"


@reference.command()
@with_option_groups(*ONLY_FOR_THE_SERVICE, "bins", "joint", "pair")
def build(
    columns: ColumnOptions,
    style: FileStyle,
    data: Annotated[Path | None, Argument(help="A data file. Default: the topic's latest events.")] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    for_version: Annotated[
        str | None,
        Option(metavar="V", help="Build it for the events of this model version, beside the model's own."),
    ] = None,
    messages: Annotated[
        int | None, Option(min=1000, help="Read at most this many from the topic. Default: a million.")
    ] = None,
    topic: Annotated[str | None, Option(help="The topic, of JSON events.", rich_help_panel=_FIRST)] = None,
    bootstrap_servers: Annotated[
        str | None, Option(help="The brokers. Default: localhost:9092.", rich_help_panel=_FIRST)
    ] = None,
    features: Annotated[
        str | None, Option(metavar="PATH", help="The object that holds them.", rich_help_panel=_FIRST)
    ] = None,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Build a reference from a file or the topic, and put it in force. Writes settings if there are none."""
    from consumer.config.parts import part_name
    from consumer.config.spec import ModelSpec
    from driftgauge.files.rows import open_dataset
    from driftgauge.monitoring_log.known_events import with_stored_events
    from driftgauge.project import connect_if_any, load_model, settings_from_environment, with_brokers
    from driftgauge.reference.init import InitTarget, default_model_name
    from driftgauge.reference.lifecycle import latest_reference, put_in_force, warnings_of_change
    from driftgauge.reference.rebuilding import built_for_version, first_from_topic, rebuilt
    from driftgauge.reference.tables import init_tables, reference_tables
    from driftgauge.reference.versions import version_named, with_version

    if data and messages:
        raise InputError("--messages has no effect with a data file: it limits what is read from the topic")
    messages = messages or 1_000_000
    if not config.exists() and data is None and for_version is None:
        topic = topic or "predictions"
        target = InitTarget(config, model or default_model_name(Path(topic)), topic)
        kafka = with_brokers(settings_from_environment(target.model), bootstrap_servers)
        spec, result = first_from_topic(kafka, target, columns, features, messages)
        show(as_json, result, init_tables(spec, result))
        return
    settings, name = load_model(config, model)
    if any((topic, bootstrap_servers, features, columns.segment, {*columns.roles} - {"score", "prediction"})):
        raise InputError(f"{config} exists: say there where the topic, its fields and the segments are")
    settings = with_stored_events(settings, name)
    own, dataset = settings.models[name], open_dataset(data, style) if data else None
    file, version = Path(own.reference), None if for_version is None else version_named(for_version)
    with connect_if_any(settings) as store:
        if version is None:
            old = latest_reference(store, name, file) if file.exists() else None
            spec, notes = rebuilt(settings, name, dataset, columns, messages, old.versions if old else {})
            new, text = spec.reference, "built"
        else:
            part, old = part_name(name, version), latest_reference(store, name, file)
            spec, notes = built_for_version(settings, part, old, dataset, columns, messages)
            new = with_version(old, version, spec.reference)
            ModelSpec(name, own, new).without_idle_settings()
            text = f"built {spec.reference.id} for version {version}"
        text += f" from {spec.reference.origin.source} ({spec.reference.origin.rows:,} rows)"
        change = put_in_force(store, name, file, new, text, author)
    change.notes += [*notes, *warnings_of_change(name, own, old, new)]
    show(as_json, change, reference_tables(spec.watched, spec.settings.timezone), *change.sentences())


@reference.command("show")
def show_reference(
    file: Annotated[Path | None, Argument(help="A reference file. Default: the one in force.")] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    for_version: Annotated[str | None, Option(metavar="V", help="Show this version's own.")] = None,
    feature: Annotated[str | None, Option(help="List this feature's bins.")] = None,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Also write it to a new file, or over the model's own.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a reference: where it came from, and what it holds."""
    from consumer.config.reference_file import load_reference, save_reference
    from consumer.state.in_force import reference_in_force
    from consumer.store.transaction import Transaction
    from driftgauge.project import connect_if_any, load_model
    from driftgauge.reference.lifecycle import summarise
    from driftgauge.reference.tables import bins_table, stored_reference_tables
    from driftgauge.reference.versions import own_reference, version_named
    from driftgauge.terminal.progress import note

    stored, zone = None, "UTC"
    if file is None:
        settings, name = load_model(config, model)
        file, zone = Path(settings.models[name].reference), settings.models[name].timezone
        try:
            with connect_if_any(settings) as store:
                stored = reference_in_force(Transaction(store, name)) if store else None
        except UnavailableError as error:
            note(f"this is the file, and the store may name another: {error}")
    found = stored or load_reference(file)
    try:
        if stored and (other := load_reference(file).id) != found.id:
            note(f"{file} holds another reference, {other}")
    except InputError as error:
        note(str(error))
    # The model's own file is what one would restore. Any other may be someone's work.
    if save and save.exists() and not (stored and file.exists() and save.samefile(file)):
        raise InputError(f"{save} exists already")
    if save:
        save_reference(found, save)
    if for_version is not None:
        found = own_reference(found, version_named(for_version))
    for version, own in found.versions.items():
        note(f"version {version} has its own reference, {own.id}: see --for-version")
    summary, whole = summarise(found), feature is None or as_json
    show(
        as_json, summary, stored_reference_tables(found, zone) if whole else bins_table(summary, str(feature))
    )


@reference.command()
def promote(
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    last: Annotated[str | None, Option(help="The period's length. Default: the longest window.")] = None,
    since: Since = None,
    until: Until = None,
    rebuild: Annotated[
        bool | None,
        Option(
            "--rebuild-bins/--keep-bins",
            help="Cut new bins from the events in Kafka. Default: if the period has outgrown the old ones.",
        ),
    ] = None,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Accept a period of production traffic as the new reference."""
    from consumer.store.transaction import Transaction
    from consumer.times import Duration
    from driftgauge.monitoring_log.entries import parse_time
    from driftgauge.project import connect, load_model, refusing
    from driftgauge.reference.lifecycle import put_in_force
    from driftgauge.reference.promotion import ON_LABELS, Period, known_events_in, promoted

    settings, name = load_model(config, model)
    zone = settings.models[name].timezone
    with refusing("--last: "):
        period = Period(parse_time(since, zone), parse_time(until, zone), Duration(last) if last else None)
    with connect(settings) as store:
        new, text = promoted(settings, Transaction(store, name), period, rebuild)
        warnings = known_events_in(Transaction(store, name), new)
        change = put_in_force(store, name, Path(settings.models[name].reference), new, text, author)
    change.notes = [
        *warnings,
        *([ON_LABELS] if new.performance else []),
        "What calibration has learned of its swings still holds. `driftgauge reference revert` goes back.",
    ]
    show(as_json, change, *change.sentences())


@reference.command()
def revert(
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Go back to the previous reference."""
    from driftgauge.project import connect, load_model
    from driftgauge.reference.lifecycle import go_back

    settings, name = load_model(config, model)
    with connect(settings) as store:
        change = go_back(settings, store, name, author)
    show(as_json, change, *change.sentences())


_Version = Annotated[str, Argument(help="A model version that has a reference of its own.")]


@reference.command()
def adopt(
    version: _Version,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Make a version's reference the model's, once that version has won."""
    _end_canary(version, config, model, author, as_json, has_won=True)


@reference.command()
def remove(
    version: _Version,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    author: Author = None,
    as_json: AsJson = False,
) -> None:
    """Take a version's own reference away, once that version is rolled back."""
    _end_canary(version, config, model, author, as_json, has_won=False)


def _end_canary(
    asked: str, config: Path, model: str | None, author: str | None, as_json: bool, *, has_won: bool
) -> None:
    from consumer.config.idle import stranded_contracts
    from consumer.config.spec import ModelSpec
    from driftgauge.project import connect_if_any, load_model
    from driftgauge.reference.lifecycle import latest_reference, put_in_force
    from driftgauge.reference.versions import adopted, version_named, without_version

    (settings, name), version = load_model(config, model), version_named(asked)
    own = settings.models[name]
    with connect_if_any(settings) as store:
        whole = latest_reference(store, name, Path(own.reference))
        new = (adopted if has_won else without_version)(whole, version)
        text = f"{'adopted' if has_won else 'removed'} the reference of version {version}"
        if stranded := ", ".join(f"contracts.{column}" for column in stranded_contracts(own, whole, new)):
            raise InputError(f"no reference would have the columns of {stranded}: deploy without those first")
        ModelSpec(name, own, new).without_idle_settings()
        change = put_in_force(store, name, Path(own.reference), new, text, author)
    change.notes = ["Its predictions so far still get their labels. `driftgauge reference revert` goes back."]
    show(as_json, change, *change.sentences())
