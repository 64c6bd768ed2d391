"""Which models and incidents the page puts first, and what it sets beside them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from consumer.alerts.active import needs_verdict
from consumer.outputs.page import formats
from consumer.outputs.page.addresses import LiveLinks
from consumer.outputs.reports.incidents import IncidentReport, Moment, alert_subject
from consumer.outputs.reports.model import SliceReport, Status
from consumer.outputs.view import (
    LEVELS,
    ModelView,
    open_incidents,
    problem_lines,
)
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident
from consumer.state.monitoring_log import LogEntry

__all__ = ["alert_subject", "problem_lines"]


def waits(incident: IncidentReport) -> bool:
    """For a verdict."""
    return needs_verdict(incident) and not incident.verdict


def waiting(view: ModelView) -> list[Incident]:
    return sorted([*filter(waits, open_incidents(view.report)), *view.unanswered], key=_urgency)


def _urgency(incident: Incident) -> tuple[bool, bool, int]:
    """Open pages, open tickets, then the same of those that have ended. Of each, the oldest leads."""
    return incident.resolved_at is not None, incident.severity != "red", incident.fired_at


def worst_first(models: Mapping[str, ModelView | None]) -> list[str]:
    def rank(name: str) -> tuple[int, int, str]:
        view = models[name]
        return (
            -LEVELS.index(view.status if view else "insufficient"),
            -len(waiting(view) if view else ()),
            name,
        )

    return sorted(models, key=rank)


def all_waiting(models: Mapping[str, ModelView | None]) -> list[tuple[str, Incident]]:
    """With their models."""
    found = [(name, incident) for name, view in models.items() if view for incident in waiting(view)]
    return sorted(found, key=lambda own: _urgency(own[1]))


def models_tally(models: Mapping[str, ModelView | None], unread: int) -> str:
    statuses: list[Status] = [view.status if view else "insufficient" for view in models.values()]
    return _counted([*statuses, *["insufficient"] * unread])


def light_links(view: ModelView, go: LiveLinks) -> dict[str, str]:
    """Each light leads to the incident that colours it, or else to its figures."""
    score = view.report.outputs[:1]
    found = {"inputs": go.view("features"), "performance": go.view("performance"), "freshness": "#traffic"}
    found["score"] = go.feature(score[0]) if score else found["inputs"]
    for concern in sorted(view.report.concerns(), key=lambda own: own.severity == "red"):
        if aspect := view.aspect(concern):
            found[aspect] = go.incident(concern.incident if isinstance(concern, Alert) else concern.id)
    return found


class _Circumstance(NamedTuple):
    """Stands among an incident's moments."""

    time: int
    kind: str
    text: str = ""
    author: str | None = None
    severity: None = None
    alert: None = None


def timeline(incident: IncidentReport, changes: Iterable[LogEntry]) -> list[Moment | _Circumstance]:
    """With the onset, and with entries of the log, such as deploys."""
    moments: list[Moment | _Circumstance] = [_Circumstance(incident.onset, "onset")]
    moments += [_Circumstance(entry.event_time, entry.kind, entry.text, entry.author) for entry in changes]
    return sorted([*moments, *incident.timeline], key=lambda moment: moment.time)


def tally(found: Iterable[SliceReport], noun: str) -> tuple[str, str]:
    """The worst verdict of those that have one, and how many there are of each."""
    statuses = [part.status for part in found]
    worst = next(
        (level for level in reversed(LEVELS) if level in set(statuses) - {"insufficient"}), "insufficient"
    )
    return worst, f"{formats.counted(len(statuses), noun)}: {_counted(statuses)}"


def _counted(statuses: Sequence[str]) -> str:
    names = {"ok": "OK", "insufficient": "without a verdict"}
    counts = ((statuses.count(level), names.get(level, level)) for level in reversed(LEVELS))
    return ", ".join(f"{count:,} {name}" for count, name in counts if count)
