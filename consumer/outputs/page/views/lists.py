"""The long lists, a page at a time: incidents, features and the log."""

from typing import get_args

from consumer.outputs.page import selection
from consumer.outputs.page.visit import Context, Visit, one_of
from consumer.outputs.reports.log_search import LogQuery
from consumer.outputs.view import telling_windows
from consumer.state import monitoring_log

_LOG_ROWS, _INCIDENT_ROWS, _FEATURE_ROWS = 100, 20, 30


def incidents(visit: Visit) -> Context:
    found = visit.log(LogQuery(["opened"], visit.words), _INCIDENT_ROWS, visit.start)
    ids = [entry.incident.id for entry in found.entries.values() if entry.incident]
    return {"listed": visit.reporter.incidents(ids), "rest": found.rest}


def features(visit: Visit) -> Context:
    here, windows = visit.here, visit.part.windows
    concerns = [own for own in visit.view.report.concerns() if own.own_reference == (here.version or None)]
    names = [n for n in selection.features(windows, concerns) if here.q.casefold() in n.casefold()]
    if here.sort == "name":
        names.sort(key=str.casefold)
    elif here.sort:
        field = one_of([column.field for column in selection.FEATURE_COLUMNS], here.sort, "order")
        telling = telling_windows(windows)
        names.sort(key=lambda name: getattr(telling[name][1], field) or 0, reverse=True)
    if here.window:
        one_of(windows, here.window, "window")
    start = visit.start or 0
    return {"part": visit.part, "names": names, "start": start, "stop": start + _FEATURE_ROWS}


def log(visit: Visit) -> Context:
    here, kinds = visit.here, get_args(monitoring_log.EntryKind)
    chosen = [one_of(kinds, here.kind, "kind of entry")] if here.kind else []
    wanted = LogQuery(chosen, visit.words, visit.time(here.since), visit.time(here.until))
    return {
        "found": visit.log(wanted, _LOG_ROWS, visit.start),
        "kinds": kinds,
        "service": monitoring_log.SERVICE,
    }
