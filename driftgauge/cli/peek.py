"""`driftgauge peek`."""

from typing import TYPE_CHECKING, Annotated

import typer

from consumer.text import printable
from driftgauge.cli.common import DEFAULT_SETTINGS, AsJson, ModelOption, SettingsFile, console, print_json

if TYPE_CHECKING:
    from driftgauge.topics.peek import ColumnReading, Peek

_WIDEST_VALUE = 24


def peek(
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    topic: Annotated[
        str | None, typer.Option(help="The topic, in place of the model's. Needs no settings file.")
    ] = None,
    bootstrap_servers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The brokers, in place of the settings'.")
    ] = None,
    registry: Annotated[
        str | None, typer.Option(metavar="URL", help="The Schema Registry, in place of the settings'.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="How many messages to read.")] = 200,
    as_json: AsJson = False,
) -> None:
    """Show how the topic's latest messages are read, and the settings that would read them."""
    from contextlib import closing

    from pydantic import ValidationError

    from consumer.config.events import RegistrySettings
    from consumer.config.model import ModelSettings
    from consumer.config.settings import Settings, describe, load_settings
    from consumer.config.spec import ModelSpec
    from consumer.errors import InputError
    from consumer.kafka.connect import open_source
    from driftgauge.topics.peek import examine, latest_messages

    if topic and config == DEFAULT_SETTINGS and not config.exists():
        name, wanted = model or "my-model", None
        try:
            settings = Settings(models={name: ModelSettings(reference="")})  # The environment still applies.
        except ValidationError as error:
            raise InputError(describe(error)) from None
    else:
        settings = load_settings(config)
        name = settings.model_name(model)
        wanted = ModelSpec.from_file(name, settings.models[name]).drift_columns
    events = settings.models[name].model_copy(update={"topic": topic} if topic else {})
    kafka = settings.kafka.model_copy(
        update={"bootstrap_servers": bootstrap_servers} if bootstrap_servers else {}
    )
    with closing(open_source(kafka, [events.topic], grouped=False)) as source:
        batches = latest_messages(source, events.topic, count)
    schemas = RegistrySettings(url=registry) if registry else settings.schema_registry
    result = examine(batches, events, wanted, schemas, name)
    if as_json:
        print_json(result)
    else:
        _show(result, name)


def _show(result: "Peek", model: str) -> None:
    import yaml
    from rich.table import Table

    out, reading = console(), result.reading
    if result.looks_like:
        out.print(f"{result.topic} holds {result.looks_like}. Latest messages read: {result.messages:,}.")
    if reading.columns or reading.rejected:
        span = f" from {reading.first_time} to {reading.last_time}" if reading.first_time else ""
        rejected = sum(one.count for one in reading.rejected)
        out.print(
            f"Events: {reading.events:,}{span}. Filtered out: {reading.filtered:,}. Rejected: {rejected:,}."
        )
    for one in reading.rejected:
        out.print(f"  {one.count:,} {one.reason}, as at {one.example}. {one.meaning}", style="yellow")
    if reading.first_time:
        table = Table("column", "kind", "path", "read", "missing", "invalid", "latest values", box=None)
        for heading in table.columns[3:6]:
            heading.justify = "right"
        for column in reading.columns:
            table.add_row(
                *_cells(column), style="red" if not column.read else "yellow" if column.invalid else None
            )
        out.print("", table)
    if result.advice:
        out.print("", *map(printable, result.advice), sep="\n")
    if result.settings:
        document = yaml.safe_dump({"models": {model: result.settings}}, sort_keys=False, allow_unicode=True)
        out.print(f"\nSettings for these messages:\n\n{document}", end="", soft_wrap=True)


def _cells(column: "ColumnReading") -> list[str]:
    values = (value[:_WIDEST_VALUE] if isinstance(value, str) else f"{value:.6g}" for value in column.latest)
    counts = (f"{count:,}" for count in (column.read, column.missing, column.invalid))
    return list(map(printable, (column.name, column.kind, column.path, *counts, ", ".join(values))))
