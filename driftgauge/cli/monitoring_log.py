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
        list[str] | None, Option(help="Only this kind, such as opened, raised or disposition. Repeats.")
    ] = None,
    about: Annotated[
        str | None,
        Option("--incident", "--alert", metavar="ID", help="Only what is about this incident or alert."),
    ] = None,
    feature: Annotated[str | None, Option(help="Only incidents and alerts on this feature.")] = None,
    severity: Annotated[AlertLevel | None, Option(help="Only those of this severity.")] = None,
    author: Annotated[str | None, Option(help="Only what this author wrote.")] = None,
    unanswered: Annotated[
        bool, Option("--unanswered", help="Only incidents that have no verdict, each by its leading alert.")
    ] = False,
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
    """Show the monitoring log: incidents, alerts, verdicts, notes, and changes of reference or settings."""
    from consumer.state.monitoring_log import EntryKind
    from driftgauge.monitoring_log import entries
    from driftgauge.monitoring_log.review import review as review_of
    from driftgauge.monitoring_log.tables import log_table, review_table
    from driftgauge.project import open_project
    from driftgauge.terminal.progress import note

    if as_csv and (as_json or review):
        raise InputError("--csv goes with neither --json nor --review")
    if review and (kind or about or author or last or unanswered):
        raise InputError(
            "--review takes only the filters --model, --feature, --severity, --since and --until"
        )
    if unknown := set(kind or ()) - set(kinds := get_args(EntryKind)):
        raise InputError(f"there is no kind {unknown.pop()!r}; the kinds are: {', '.join(kinds)}")

    with open_project(config) as (settings, store):
        models = [settings.model_name(model)] if model else list(settings.models)
        for name, error in () if model else settings.broken.items():
            note(f"{name} is left out: {error}")
        zones = {name: settings.models[name].timezone for name in models}
        period = entries.parse_time(since, *zones.values()), entries.parse_time(until, *zones.values())
        wanted = entries.LogFilter(kind or (), author, about, feature, severity, *period)
        if review:
            reviews = {name: review_of(store, name, wanted) for name in models}
            show(as_json, {"models": reviews}, *(review_table(m, reviews[m], zones[m]) for m in models))
            return
        lines = deque(entries.read(store, models, wanted, unanswered=unanswered), last)
    if as_csv:
        entries.write_csv(lines, sys.stdout)
    elif as_json:
        print_json({"entries": list(lines)})
    else:
        shown = list(lines)[-(last or _SHOWN_IN_TABLE) :]
        console().print(log_table(shown, zones))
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
    ids: Annotated[
        list[str] | None, Argument(metavar="ID...", help="Incidents of one model, or any of their alerts.")
    ] = None,
    all_open: Annotated[
        bool, Option("--all-open", help="Every incident of the model, open or ended, that lacks a verdict.")
    ] = False,
    close: Annotated[
        bool, Option("--close", help="Also end them. Each opens anew if new events still show it.")
    ] = False,
    note: Annotated[str, Option(help="What you found, and what you did.")] = "",
    author: Author = None,
    model: Annotated[str | None, Option(help="The model. Default: the one that has these ids.")] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Record the verdict on incidents. It answers all their alerts."""
    from driftgauge.monitoring_log.verdicts import Answer, acknowledge, model_with
    from driftgauge.project import open_project

    if bool(ids) == all_open:
        raise InputError("give either the ids of incidents, or --all-open")
    with open_project(config) as (settings, store):
        name = model_with(settings, store, model, ids[0]) if ids else settings.model_name(model)
        done = acknowledge(store, name, ids or [], Answer(verdict, note, author, close))
    show(as_json, {"entries": done.lines}, *done.sentences())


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
    from consumer.times import written
    from driftgauge.monitoring_log.entries import add_note, parse_time
    from driftgauge.project import open_project

    with open_project(config) as (settings, store):
        name = settings.model_name(model)
        zone = settings.models[name].timezone
        line = add_note(store, name, text, parse_time(at, zone), author)
    show(as_json, line, f"Logged a note on {line.model} at {written(line.event_time, zone)}.")
