"""Incidents as people are shown them: each with its verdict, and a timeline from its alerts' records."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Literal, TypeAlias

from pydantic import BaseModel

from consumer.alerts.detectors import ON_LABELS
from consumer.config.spec import ModelSpec
from consumer.outputs.reports.incident_cost import IncidentCost, costs_of
from consumer.state import monitoring_log
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.state.incidents import Incident
from consumer.state.monitoring_log import IncidentRecord, Remark, Verdict
from consumer.store.transaction import Transaction
from consumer.times import Instant
from sketches.layout import ALL
from sketches.psi import Severity

_FIRST_ALERTS, _LATEST_ALERTS = 30, 30
_NOTIFICATIONS = {"red": "page", "yellow": "ticket"}

MomentKind: TypeAlias = Literal["opened", "escalated", "raised", "cleared", "note", "verdict", "ended"]
_WITHIN_A_MOMENT = ("opened", "escalated", "raised", "note", "cleared", "ended", "verdict")


class Moment(BaseModel):
    time: Instant
    """Event time, but the wall clock for what has an author."""
    kind: MomentKind
    text: str
    severity: Severity | None = None
    alert: str | None = None
    feature: str | None = None
    detector: str | None = None
    author: str | None = None


class IncidentReport(Incident):
    verdict: Verdict | None
    timeline: list[Moment]
    """Oldest first."""
    alerts_left_out: int
    """Of the timeline, which holds the first and the latest."""
    versions: list[str]
    """Of the model, as its leading alert saw them."""
    cost: IncidentCost | None = None
    """So far, for a model whose settings give costs."""

    @property
    def notification(self) -> str:
        return "expected" if self.expected else _NOTIFICATIONS[self.severity]

    @property
    def subjects(self) -> list[str]:
        """What its alerts are about, in the order of their first."""
        pairs = ((m.feature, m.detector) for m in self.timeline if m.feature and m.detector)
        return list(dict.fromkeys(starmap(subject_name, pairs)))

    @property
    def answer(self) -> Moment | None:
        """Who gave the verdict. One that was given in store format 1 names nobody."""
        answers = [moment for moment in self.timeline if moment.kind == "verdict"]
        return answers[-1] if answers and self.verdict else None


def subject_name(feature: str, detector: str) -> str:
    return detector.replace("_", " ") if feature == WHOLE_MODEL else feature


def alert_subject(alert: Alert) -> str:
    return subject_name(alert.feature, alert.detector) + f" in {alert.segment}" * (alert.segment != ALL)


def incident_reports(
    transaction: Transaction, incident_ids: Iterable[str], spec: ModelSpec | None = None
) -> list[IncidentReport]:
    """In the order given. `spec` is the one in force, if it is at hand."""
    ids = list(dict.fromkeys(incident_ids))
    transaction.get_many([f"incident/{id_}" for id_ in ids])
    cases = filter(None, (monitoring_log.find_incident(transaction, id_) for id_ in ids))
    reports = [_report(transaction, case) for case in cases]
    costs = costs_of(transaction, reports, spec)
    return (
        [report.model_copy(update={"cost": costs.get(report.id)}) for report in reports] if costs else reports
    )


def all_incidents(transaction: Transaction) -> list[IncidentReport]:
    """Oldest first. It reads the whole log."""
    entries = monitoring_log.entries(transaction)
    return oldest_first(incident_reports(transaction, (own.incident.id for own in entries if own.incident)))


def oldest_first(incidents: Iterable[IncidentReport]) -> list[IncidentReport]:
    """By event time. The order in which they were stored depends on whether events or labels came first."""
    return sorted(incidents, key=lambda incident: (incident.opened_at, incident.id))


def _report(transaction: Transaction, case: IncidentRecord) -> IncidentReport:
    incident = case.incident
    ids = *incident.alerts[:_FIRST_ALERTS], incident.leading_alert, *incident.alerts[-_LATEST_ALERTS:]
    alerts = {alert.id: alert for alert in monitoring_log.alerts_of(transaction, ids)}
    moments = [
        *_turns(incident),
        *(moment for alert in alerts.values() for moment in _evidence(incident, alert)),
        *map(_remark, case.remarks),
    ]
    leading = incident.leading_alert
    moments.sort(key=lambda m: (m.time, _WITHIN_A_MOMENT.index(m.kind), m.alert != leading, m.alert or ""))
    return IncidentReport(
        **dict(incident),
        verdict=case.verdict,
        timeline=moments,
        alerts_left_out=len(incident.alerts) - len(alerts),
        versions=list(alerts[leading].versions) if leading in alerts else [],
    )


def _turns(incident: Incident) -> Iterator[Moment]:
    has_escalated = incident.fired_at > incident.opened_at
    first: Severity = "yellow" if has_escalated else incident.severity
    how = f"in a known event: {incident.expected}" if incident.expected else f"as a {_NOTIFICATIONS[first]}"
    yield Moment(time=incident.opened_at, kind="opened", text=how, severity=first)
    if has_escalated:
        yield Moment(time=incident.fired_at, kind="escalated", text="turned red: a page", severity="red")
    if incident.resolved_at is not None:
        yield Moment(time=incident.resolved_at, kind="ended", text="")


def _evidence(incident: Incident, alert: Alert) -> Iterator[Moment]:
    is_late = incident.resolved_at is not None and alert.fired_at > incident.resolved_at
    kind: MomentKind = "note" if is_late and alert.detector in ON_LABELS else "raised"
    about = {"alert": alert.id, "feature": alert.feature, "detector": alert.detector}
    yield Moment(time=alert.fired_at, kind=kind, text=alert.summary, severity=alert.severity, **about)
    if alert.resolved_at is not None:
        yield Moment(
            time=alert.resolved_at, kind="cleared", text=alert_subject(alert), severity=None, **about
        )


def _remark(said: Remark) -> Moment:
    text = ": ".join(filter(None, (said.verdict, said.text)))
    return Moment(time=said.time, kind="verdict" if said.verdict else "note", text=text, author=said.author)
