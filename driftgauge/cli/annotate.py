"""The `annotate` command."""

from typing import Annotated

import typer

from driftgauge.cli.ack import AuthorOption
from driftgauge.cli.common import (
    DEFAULT_SETTINGS,
    AsJson,
    ModelOption,
    SettingsFile,
    print_json,
    settings_and_store,
)


def annotate(
    text: Annotated[str, typer.Argument(help="What happened, such as a deployment.")],
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When it happened: 2026-03-01T12:00, or 2h. Default: now."),
    ] = None,
    author: AuthorOption = None,
    model: ModelOption = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Add a note to the monitoring log. The dashboards mark it on their charts."""
    from consumer.times import iso
    from driftgauge.monitoring_log.entries import add_note, parse_time

    with settings_and_store(config) as (settings, store):
        line = add_note(store, settings.model_name(model), text, parse_time(at), author)
    if as_json:
        print_json(line)
    else:
        print(f"Logged a note on {line.model} at {iso(line.event_time)}.")
