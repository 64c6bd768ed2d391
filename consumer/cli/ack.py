"""The `ack` command."""

from typing import Annotated, Literal

import typer

from consumer.cli.common import (
    DEFAULT_SETTINGS,
    AsJson,
    SettingsFile,
    console,
    print_json,
    settings_and_store,
)

AuthorOption = Annotated[str | None, typer.Option(help="Who says so. Default: your login name.")]


def ack(
    alert: Annotated[str, typer.Argument(metavar="ID", help="The alert, as its page and `status` name it.")],
    verdict: Annotated[
        Literal["noise", "defect", "skew", "population", "degradation"],
        typer.Option(
            help="noise: nothing changed. defect: the data is broken. skew: serving computes a feature "
            "unlike training. population: the world changed. degradation: the model does worse."
        ),
    ],
    note: Annotated[str, typer.Option(help="What you found, and what you did.")] = "",
    author: AuthorOption = None,
    model: Annotated[
        str | None, typer.Option(help="The model. Default: the one that has this alert.")
    ] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Record the verdict on an alert in the monitoring log."""
    from consumer.outputs.terminal import plain
    from consumer.workflows.journal import acknowledge

    with settings_and_store(config) as (settings, store):
        models = [settings.model_name(model)] if model else list(settings.models)
        line = acknowledge(store, models, alert, verdict, note, author)
    if as_json:
        print_json(line)
        return
    assert line.alert
    console().print(
        plain(f"Logged {alert} on {line.alert.feature} of {line.model} as {verdict}, by {line.author}.")
    )
    if line.alert.resolved_at is None:
        console().print(
            "It stays open until the data is back to normal; Alertmanager can silence it meanwhile."
        )
