"""`peek`, `send` and `inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from driftgauge.cli.common import (
    AsJson,
    Model,
    SettingsFile,
    Since,
    Until,
    console,
    print_json,
    show,
    with_option_groups,
)
from driftgauge.options import DEFAULT_SETTINGS, FileStyle


def peek(
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    topic: Annotated[
        str | None, Option(help="The topic, in place of the model's. Needs no settings file.")
    ] = None,
    bootstrap_servers: Annotated[
        str | None, Option(metavar="HOST:PORT", help="The brokers, in place of the settings'.")
    ] = None,
    registry: Annotated[
        str | None, Option(metavar="URL", help="The Schema Registry, in place of the settings'.")
    ] = None,
    count: Annotated[int, Option(min=1, max=10_000, help="How many messages to read.")] = 200,
    as_json: AsJson = False,
) -> None:
    """Show how the topic's latest messages are read, and the settings that would read them."""
    from consumer.config.events import RegistrySettings
    from driftgauge.project import load_spec, settings_from_environment, with_brokers
    from driftgauge.topics.peek import examine, latest_messages, print_peek
    from driftgauge.topics.reading import open_topic

    if topic and config == DEFAULT_SETTINGS and not config.exists():
        name, wanted = model or "my-model", None
        settings = settings_from_environment(name)
    else:
        settings, spec = load_spec(config, model)
        name, wanted = spec.model, spec.drift_columns
    events = settings.models[name].model_copy(update={"topic": topic} if topic else {})
    with open_topic(with_brokers(settings, bootstrap_servers), events.topic) as reader:
        batches = latest_messages(reader, count)
    schemas = RegistrySettings(url=registry) if registry else settings.schema_registry
    result = examine(batches, events, wanted, schemas, name)
    if as_json:
        print_json(result)
    else:
        print_peek(console(), result, name, events.timezone, settings.files.get(name))


@with_option_groups()
def send(
    data: Annotated[Path, Argument(help="A data file, such as CSV or Parquet, or a folder.")],
    style: FileStyle,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    since: Since = None,
    until: Until = None,
    rate: Annotated[float | None, Option(min=0.001, help="At most this many messages a second.")] = None,
    labels: Annotated[
        bool, Option("--labels", help="Send the file's labels to the label topic, and no predictions.")
    ] = False,
    delay: Annotated[str, Option(help="Add this to every time, as for labels that come 2d late.")] = "0s",
    partitions: Annotated[int, Option(min=1, max=1000, help="For a topic that must be created.")] = 1,
    timestamp: Annotated[str | None, Option(metavar="COLUMN", help="The time of each prediction.")] = None,
    as_json: AsJson = False,
) -> None:
    """Produce a file's rows to the model's topic, in time order."""
    from consumer.times import Duration, written
    from driftgauge.files.rows import open_dataset
    from driftgauge.monitoring_log.entries import parse_time
    from driftgauge.project import load_spec, refusing
    from driftgauge.topics.send import SendOptions, send_file

    settings, spec = load_spec(config, model)
    zone = spec.settings.timezone
    period = parse_time(since, zone), parse_time(until, zone)
    with refusing("--delay: "):
        options = SendOptions(labels, timestamp, *period, Duration(delay), rate, partitions)
    sent = send_file(open_dataset(data, style), spec, settings.kafka, options)
    text = f"Sent {sent.messages:,} messages to {'the new topic ' * sent.created}{sent.topic}"
    if sent.first_time is not None and sent.last_time is not None:
        text += f", from {written(sent.first_time, zone)} to {written(sent.last_time, zone)}"
    show(as_json, sent, f"{text}.")


def inspect(
    id_: Annotated[
        str, Argument(metavar="ID", help="An incident or an alert, as its page and `status` name it.")
    ],
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Annotated[str | None, Option(help="The model. Default: the one that has this id.")] = None,
    limit: Annotated[int, Option(min=1, max=10_000, help="Show this many events.")] = 20,
    scan: Annotated[int, Option(min=1, help="Read at most this many messages.")] = 200_000,
    as_json: AsJson = False,
) -> None:
    """Read the events behind an incident back from Kafka, those in the bins that moved first."""
    from driftgauge.monitoring_log.verdicts import model_with
    from driftgauge.project import open_project
    from driftgauge.topics.inspect import inspect_events, inspection_tables

    with open_project(config) as (settings, store):
        name = model_with(settings, store, model, id_)
        result = inspect_events(settings, store, name, id_, limit, scan)
    show(as_json, result, inspection_tables(result))
