"""`driftgauge inspect`."""

from typing import Annotated

import typer

from driftgauge.cli.common import (
    DEFAULT_SETTINGS,
    AsJson,
    SettingsFile,
    console,
    print_json,
    settings_and_store,
)


def inspect(
    alert: Annotated[str, typer.Argument(metavar="ID", help="The alert, as its page and `status` name it.")],
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Annotated[
        str | None, typer.Option(help="The model. Default: the one that has this alert.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="Show this many events.")] = 20,
    scan: Annotated[int, typer.Option(min=1, help="Read at most this many messages.")] = 200_000,
    as_json: AsJson = False,
) -> None:
    """Read the events behind an alert back from Kafka, those in the bins that moved first."""
    from driftgauge.topics.inspect import inspect_alert, inspection_tables

    with settings_and_store(config) as (settings, store):
        models = [settings.model_name(model)] if model else list(settings.models)
        result = inspect_alert(settings, store, models, alert, limit, scan)
    if as_json:
        print_json(result)
    else:
        console().print(inspection_tables(result))
