"""`log`, `ack` and `annotate`."""

import sys
from collections import deque
from typing import Annotated, Literal, get_args

from typer import Argument, Option

from consumer.errors import InputError
from driftgauge.cli.common import AsJson, Author, Model, SettingsFile, console, print_json, show
from driftgauge.options import DEFAULT_SETTINGS, AlertLevel

_SHOWN_IN_TABLE = 200


def log(
    model: Annotated[str | None, Option(help="Only this model.")] = None,
    kind: Annotated[
        list[str] | None, Option(help="Only this kind, such as raised or disposition. Repeats.")
    ] = None,
    alert: Annotated[str | None, Option(metavar="ID", help="Only what is about this alert.")] = None,
    feature: Annotated[str | None, Option(help="Only alerts on this feature.")] = None,
    severity: Annotated[AlertLevel | None, Option(help="Only alerts of this severity.")] = None,
    author: Annotated[str | None, Option(help="Only what this author wrote.")] = None,
    unanswered: Annotated[bool, Option("--unanswered", help="Only alerts that have no verdict.")] = False,
    since: Annotated[str | None, Option(metavar="TIME", help="Written since: 2026-03-01, or 7d.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Written before.")] = None,
    last: Annotated[
        int | None, Option(min=1, help=f"Only the latest. Default: {_SHOWN_IN_TABLE}, or all in an export.")
    ] = None,
    review: Annotated[
        bool, Option("--review", help="Which thresholds never fire, and which are mostly noise.")
    ] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    as_json: AsJson = False,
    config: SettingsFile = DEFAULT_SETTINGS,
) -> None:
    """Show the monitoring log: alerts, dispositions, notes, and changes of reference or settings."""
    from consumer.state.monitoring_log import EntryKind
    from driftgauge.monitoring_log import entries
    from driftgauge.monitoring_log.review import review as review_of
    from driftgauge.monitoring_log.tables import log_table, review_table
    from driftgauge.project import open_project

    if as_csv and (as_json or review):
        raise InputError("--csv goes with neither --json nor --review")
    if review and (kind or alert or author or last or unanswered):
        raise InputError(
            "--review takes only the filters --model, --feature, --severity, --since and --until"
        )
    if unknown := set(kind or ()) - set(kinds := get_args(EntryKind)):
        raise InputError(f"there is no kind {unknown.pop()!r}; the kinds are: {', '.join(kinds)}")
    period = entries.parse_time(since), entries.parse_time(until)
    wanted = entries.LogFilter(kind or (), author, alert, feature, severity, *period)

    with open_project(config) as (settings, store):
        models = [settings.model_name(model)] if model else list(settings.models)
        if review:
            reviews = {name: review_of(store, name, wanted) for name in models}
            show(as_json, {"models": reviews}, *(review_table(*pair) for pair in reviews.items()))
            return
        lines = deque(entries.read(store, models, wanted, unanswered=unanswered), last)
    if as_csv:
        entries.write_csv(lines, sys.stdout)
    elif as_json:
        print_json({"entries": list(lines)})
    else:
        shown = list(lines)[-(last or _SHOWN_IN_TABLE) :]
        console().print(log_table(shown))
        if len(shown) < len(lines):
            console().print(f"The latest {len(shown)} of {len(lines):,}: see --last, --csv or --json.")


def ack(
    verdict: Annotated[
        Literal["noise", "defect", "skew", "population", "degradation"],
        Option(
            help="noise: nothing changed. defect: the data is broken. skew: serving computes a feature "
            "unlike training. population: the world changed. degradation: the model does worse."
        ),
    ],
    alerts: Annotated[
        list[str] | None, Argument(metavar="ID...", help="Alerts of one model, as their pages name them.")
    ] = None,
    all_open: Annotated[
        bool, Option("--all-open", help="Every open alert of the model that has no verdict yet.")
    ] = False,
    note: Annotated[str, Option(help="What you found, and what you did.")] = "",
    author: Author = None,
    model: Annotated[str | None, Option(help="The model. Default: the one that has these alerts.")] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Record the verdict on alerts in the monitoring log."""
    from driftgauge.monitoring_log.entries import acknowledge, model_with, open_and_unanswered
    from driftgauge.project import open_project

    if bool(alerts) == all_open:
        raise InputError("give either the ids of alerts, or --all-open")
    with open_project(config) as (settings, store):
        name = model_with(settings, store, model, alerts[0]) if alerts else settings.model_name(model)
        lines = acknowledge(store, name, alerts or open_and_unanswered(store, name), verdict, note, author)
        waiting = open_and_unanswered(store, name)
    answered = [line.alert for line in lines if line.alert]
    said = [f"Logged {alert.id} ({alert.severity}, {alert.feature}) as {verdict}." for alert in answered]
    if any(alert.resolved_at is None for alert in answered):
        said.append("An alert stays open until the data is back to normal; Alertmanager can silence it.")
    if waiting:
        said.append(
            f"Open and without a verdict: {len(waiting)} more. If they share this one, use --all-open."
        )
    show(as_json, {"entries": lines}, *(said or [f"No open alert of {name} lacks a verdict."]))


def annotate(
    text: Annotated[str, Argument(help="What happened, such as a deployment.")],
    at: Annotated[
        str | None,
        Option(metavar="TIME", help="When it happened: 2026-03-01T12:00, or 2h. Default: now."),
    ] = None,
    author: Author = None,
    model: Model = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Add a note to the monitoring log. The dashboards mark it on their charts."""
    from consumer.times import iso
    from driftgauge.monitoring_log.entries import add_note, parse_time
    from driftgauge.project import open_project

    with open_project(config) as (settings, store):
        line = add_note(store, settings.model_name(model), text, parse_time(at), author)
    show(as_json, line, f"Logged a note on {line.model} at {iso(line.event_time)}.")
