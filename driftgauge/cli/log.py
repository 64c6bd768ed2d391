"""The `log` command."""

import sys
from collections import deque
from typing import Annotated, get_args

import typer

from consumer.errors import InputError
from driftgauge.cli.common import (
    DEFAULT_SETTINGS,
    AsJson,
    Level,
    SettingsFile,
    console,
    print_json,
    settings_and_store,
)

_SHOWN_IN_TABLE = 200


def log(
    model: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    kind: Annotated[
        list[str] | None, typer.Option(help="Only this kind, such as raised or disposition. Repeats.")
    ] = None,
    alert: Annotated[str | None, typer.Option(metavar="ID", help="Only what is about this alert.")] = None,
    feature: Annotated[str | None, typer.Option(help="Only alerts on this feature.")] = None,
    severity: Annotated[Level | None, typer.Option(help="Only alerts of this severity.")] = None,
    author: Annotated[str | None, typer.Option(help="Only what this author wrote.")] = None,
    unanswered: Annotated[
        bool, typer.Option("--unanswered", help="Only alerts that have no verdict.")
    ] = False,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Written since: 2026-03-01, or 7d.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Written before.")] = None,
    last: Annotated[
        int | None,
        typer.Option(min=1, help=f"Only the latest. Default: {_SHOWN_IN_TABLE}, or all in an export."),
    ] = None,
    review: Annotated[
        bool, typer.Option("--review", help="Which thresholds never fire, and which are mostly noise.")
    ] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    as_json: AsJson = False,
    config: SettingsFile = DEFAULT_SETTINGS,
) -> None:
    """Show the monitoring log: alerts, dispositions, notes, and changes of reference or settings."""
    from consumer.state.monitoring_log import EntryKind
    from driftgauge.monitoring_log import entries
    from driftgauge.monitoring_log.review import review as review_of
    from driftgauge.monitoring_log.tables import log_table, review_table

    if as_csv and (as_json or review):
        raise InputError("--csv goes with neither --json nor --review")
    if review and (kind or alert or author or last or unanswered):
        raise InputError(
            "--review takes only the filters --model, --feature, --severity, --since and --until"
        )
    if unknown := set(kind or ()) - set(get_args(EntryKind)):
        raise InputError(
            f"there is no kind {unknown.pop()!r}; the kinds are: {', '.join(get_args(EntryKind))}"
        )
    period = entries.parse_time(since), entries.parse_time(until)
    wanted = entries.LogFilter(kind or (), author, alert, feature, severity, *period)

    with settings_and_store(config) as (settings, store):
        models = [settings.model_name(model)] if model else list(settings.models)
        if review:
            reviews = {name: review_of(store, name, wanted) for name in models}
            if as_json:
                print_json({"models": reviews})
            else:
                console().print(*(review_table(*pair) for pair in reviews.items()))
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
