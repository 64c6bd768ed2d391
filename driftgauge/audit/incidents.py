"""The incidents of a period, with who answered them and how soon."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from consumer.alerts.active import ActiveAlerts, needs_verdict
from consumer.alerts.detectors import ON_LABELS
from consumer.config.oncall import Responses
from consumer.outputs.reports.incident_cost import IncidentCost, costs_of
from consumer.outputs.reports.incidents import subject_name
from consumer.outputs.reports.twins import Twins
from consumer.state import in_force, monitoring_log
from consumer.state.incidents import Incident
from consumer.state.monitoring_log import LogEntry, Remark, Verdict
from consumer.times import SECOND, Duration, Instant
from driftgauge.audit.books import Books, Days
from driftgauge.monitoring_log.review import case_of


class AnsweredIncident(Incident):
    told_at: Instant
    """When the service gave it its severity, by the wall clock. After a backlog that is past `fired_at`."""
    verdict: Verdict | None
    """The latest. One that was given before it turned red does not count."""
    verdict_by: str | None
    answered_at: Instant | None
    """Of the first verdict since `told_at`."""
    response_seconds: float | None
    within: Duration
    """The agreed time to respond."""
    response: Literal["in time", "late", "overdue", "waiting", "not needed"]
    subjects: list[str]
    """What its alerts were about."""
    on_labels: list[str]
    """What labels went on to show: the headline and the effect are from when it fired."""
    remarks: list[Remark]
    """All verdicts and notes, oldest first."""
    cost: IncidentCost | None = None
    """At the prices that are in force now."""


def answered_incidents(books: Books, days: Days, log: Sequence[LogEntry], now: int) -> list[AnsweredIncident]:
    """Those that were open at any time in the period, oldest first. A verdict counts whenever it came."""
    transaction, incidents, stories = books.transaction, {}, defaultdict[str, list[LogEntry]](list)
    ActiveAlerts.read(transaction)  # Gives incidents to the alerts of format 1.
    for entry in log:
        if entry.incident:
            record = monitoring_log.find_incident(transaction, entry.incident.id)
            incident = record.incident if record else entry.incident
        elif entry.alert:
            latest = monitoring_log.find_alert(transaction, entry.alert.id)
            incident = case_of(transaction, latest.alert if latest else entry.alert).incident
        else:
            continue
        incidents[incident.id] = incident
        stories[incident.id].append(entry)
    told = Twins(incidents.values(), books.spec.settings).told(incidents.values())
    found = [
        _answered(books, incident, stories[incident.id], now)
        for incident in sorted(told, key=lambda own: own.opened_at)
        if incident.opened_at < days.stop and (incident.resolved_at or days.stop) > days.start
    ]
    costs = costs_of(transaction, found, books.spec)
    return [own.model_copy(update={"cost": costs.get(own.id)}) for own in found]


def _answered(books: Books, incident: Incident, story: Sequence[LogEntry], now: int) -> AnsweredIncident:
    escalations = [place for place, entry in enumerate(story) if entry.kind == "escalated"]
    since_told = story[max(escalations, default=0) :]
    told_at, answers = since_told[0].time, [entry for entry in since_told if entry.verdict]
    within = getattr(_agreed(books, told_at), incident.severity).within
    waited = (answers[0].time if answers else now) - told_at
    outcomes = ("in time", "late") if answers else ("waiting", "overdue")
    alerts = [entry.alert for entry in story if entry.alert and entry.kind == "raised"]
    return AnsweredIncident(
        **dict(incident),
        told_at=told_at,
        verdict=answers[-1].verdict if answers else None,
        verdict_by=answers[-1].author if answers else None,
        answered_at=answers[0].time if answers else None,
        response_seconds=waited / SECOND if answers else None,
        within=within,
        response=outcomes[waited > within] if needs_verdict(incident) else "not needed",
        subjects=list(dict.fromkeys(subject_name(own.feature, own.detector) for own in alerts)),
        on_labels=[a.summary for a in alerts if a.detector in ON_LABELS and a.summary != incident.summary],
        remarks=[
            Remark.model_validate(entry, from_attributes=True)
            for entry in story
            if entry.kind in ("disposition", "annotation")
        ],
    )


def _agreed(books: Books, at: int) -> Responses:
    """By the settings of that time, or the nearest that the store knows. The log keeps whole seconds."""
    tenures = sorted(books.tenures.values(), key=lambda tenure: tenure.since)
    known = [tenure for tenure in tenures if tenure.since < at + SECOND][-1:] or tenures[:1]
    return in_force.parse_settings(books.terms[known[0].terms if known else books.current].settings).response
