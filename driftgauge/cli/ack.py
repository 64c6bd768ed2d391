"""The `ack` command."""

from typing import Annotated, Literal

import typer

from consumer.errors import InputError
from driftgauge.cli.common import (
    DEFAULT_SETTINGS,
    AsJson,
    SettingsFile,
    console,
    print_json,
    settings_and_store,
)

AuthorOption = Annotated[str | None, typer.Option(help="Who says so. Default: your login name.")]


def ack(
    verdict: Annotated[
        Literal["noise", "defect", "skew", "population", "degradation"],
        typer.Option(
            help="noise: nothing changed. defect: the data is broken. skew: serving computes a feature "
            "unlike training. population: the world changed. degradation: the model does worse."
        ),
    ],
    alerts: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID...", help="Alerts of one model, as their pages name them."),
    ] = None,
    all_open: Annotated[
        bool, typer.Option("--all-open", help="Every open alert of the model that has no verdict yet.")
    ] = False,
    note: Annotated[str, typer.Option(help="What you found, and what you did.")] = "",
    author: AuthorOption = None,
    model: Annotated[
        str | None, typer.Option(help="The model. Default: the one that has these alerts.")
    ] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Record the verdict on alerts in the monitoring log."""
    from driftgauge.monitoring_log.entries import acknowledge, model_with, open_and_unanswered
    from driftgauge.terminal.reports import plain

    if bool(alerts) == all_open:
        raise InputError("give either the ids of alerts, or --all-open")
    with settings_and_store(config) as (settings, store):
        name = settings.model_name(
            model or (model_with(store, list(settings.models), alerts[0]) if alerts else None)
        )
        lines = acknowledge(store, name, alerts or open_and_unanswered(store, name), verdict, note, author)
        waiting = open_and_unanswered(store, name)
    if as_json:
        print_json({"entries": lines})
        return
    answered = [line.alert for line in lines if line.alert]
    said = [f"Logged {alert.id} ({alert.severity}, {alert.feature}) as {verdict}." for alert in answered]
    if any(alert.resolved_at is None for alert in answered):
        said.append("An alert stays open until the data is back to normal; Alertmanager can silence it.")
    if waiting:
        said.append(
            f"Open and without a verdict: {len(waiting)} more. If they share this one, use --all-open."
        )
    for sentence in said or [f"No open alert of {name} lacks a verdict."]:
        console().print(plain(sentence))
