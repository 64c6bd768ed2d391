"""`driftgauge send`."""

from pathlib import Path
from typing import Annotated

import typer

from driftgauge.cli import file_options as options
from driftgauge.cli.common import DEFAULT_SETTINGS, AsJson, ModelOption, SettingsFile, print_json


def send(
    data: Annotated[Path, typer.Argument(help="A CSV, JSON Lines or Parquet file.")],
    config: SettingsFile = DEFAULT_SETTINGS,
    model: ModelOption = None,
    since: options.Since = None,
    until: options.Until = None,
    rate: Annotated[
        float | None, typer.Option(min=0.001, help="At most this many messages a second.")
    ] = None,
    labels: Annotated[
        bool, typer.Option("--labels", help="Send the file's labels to the label topic, and no predictions.")
    ] = False,
    delay: Annotated[
        str, typer.Option(help="Add this to every time, as for labels that come 2d late.")
    ] = "0s",
    partitions: Annotated[int, typer.Option(min=1, max=1000, help="For a topic that must be created.")] = 1,
    timestamp: options.Timestamp = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Produce a file's rows to the model's topic, in time order."""
    from consumer.config.settings import load_settings
    from consumer.config.spec import ModelSpec
    from consumer.errors import InputError
    from consumer.times import Duration, iso
    from driftgauge.files.rows import open_file
    from driftgauge.monitoring_log.entries import parse_time
    from driftgauge.topics.send import SendOptions, send_file

    try:
        order = SendOptions(
            labels, timestamp, parse_time(since), parse_time(until), Duration(delay), rate, partitions
        )
    except ValueError as error:
        raise InputError(f"--delay: {error}") from None
    settings = load_settings(config)
    name = settings.model_name(model)
    spec = ModelSpec.from_file(name, settings.models[name])
    sent = send_file(
        open_file(data, options.file_style(decimal, date_order, encoding)), spec, settings.kafka, order
    )
    if as_json:
        print_json(sent)
        return
    period = ""
    if sent.first_time is not None and sent.last_time is not None:
        period = f", from {iso(sent.first_time)} to {iso(sent.last_time)}"
    print(f"Sent {sent.messages:,} messages to {'the new topic ' * sent.created}{sent.topic}{period}.")
