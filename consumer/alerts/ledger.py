"""Folds alerts into their incidents. The policies say which belong together, and all else follows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal

from consumer.alerts.detectors import ON_LABELS
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident, IncidentChange, Turn


class IncidentLedger:
    def __init__(
        self,
        alerts: Iterable[Alert] = (),
        incidents: Iterable[Incident] = (),
        find_ended: Callable[[str], Incident | None] = lambda _: None,
    ) -> None:
        """From what is open."""
        self._open_alerts = {alert.id: alert for alert in alerts}
        self.incidents = {incident.id: incident for incident in incidents}
        """With all that have changed since."""
        self._find_ended = find_ended

    def enter(self, changes: Iterable[Alert]) -> Iterator[Alert | IncidentChange]:
        """Each alert as people are to see it, and what it does to its incident, by event time."""
        time_of = attrgetter("changed_at")
        for time, together in groupby(sorted(changes, key=time_of), time_of):
            for alert in together:
                yield from self._enter(alert)
            # One alert may take over from another at the same moment.
            held = {
                a.incident for a in self._open_alerts.values() if _holds(a, self.incidents.get(a.incident))
            }
            for incident in [
                i for i in self.incidents.values() if i.resolved_at is None and i.id not in held
            ]:
                yield self._change(incident, "ended", resolved_at=max(time, incident.fired_at))

    def _enter(self, alert: Alert) -> Iterator[Alert | IncidentChange]:
        incident = self.incidents.get(alert.incident) or self._find_ended(alert.incident)
        if incident is None:
            change: IncidentChange | None = self._change(opened_by(alert), "opened")
        else:
            change = None if alert.resolved_at is not None else self._join(incident, alert)
        if change and change.turn:
            yield change
        leading = change.incident if change else incident
        is_red = alert.gravity == "red" and leading is not None and leading.red_alert == alert.id
        alert = alert.model_copy(
            update={
                "severity": "red" if is_red else "yellow",
                "held_back": alert.gravity == "red" and not is_red,
            }
        )
        self._open_alerts[alert.id] = alert
        if alert.resolved_at is not None:
            del self._open_alerts[alert.id]
        yield alert
        if change and not change.turn:
            yield change

    def _join(self, incident: Incident, alert: Alert) -> IncidentChange:
        holds, has_ended = _holds(alert, incident), incident.resolved_at is not None
        fields: dict[str, Any] = {"alerts": tuple(dict.fromkeys([*incident.alerts, alert.id]))}
        turn: Turn | None = None
        # Harm that labels reveal afterwards is a note. It goes by event time, since drift may have run ahead.
        if not holds and incident.resolved_at is not None and incident.resolved_at <= alert.fired_at:
            return self._change(incident, None, **fields)
        if has_ended and holds:
            turn, fields["resolved_at"] = "opened", None
        # Labels may be read long after drift, so neither's effect may depend on which was entered first.
        is_red, was_red = alert.gravity == "red", incident.severity == "red"
        if holds and alert.id == incident.leading_alert:  # Other settings have judged it anew.
            fields |= _headline(alert)
        elif holds and is_red and incident.red_alert is None:
            fields |= (
                _headline(alert) | {"red_alert": alert.id} | ({"effect": incident.effect} if was_red else {})
            )
        if is_red and (not was_red or (not holds and alert.fired_at < incident.fired_at)):
            turn = turn or (None if was_red else "escalated")
            fields |= {"severity": "red", "fired_at": alert.fired_at, "leading_alert": alert.id}
            # Harm does not take the headline from what caused it.
            fields |= {} if holds else {"effect": alert.summary, "expected": None}
        return self._change(incident, turn, **fields)

    def _change(self, incident: Incident, turn: Turn | None, **fields: Any) -> IncidentChange:
        changed = self.incidents[incident.id] = incident.model_copy(update=fields)
        return IncidentChange(changed, turn)


def opened_by(alert: Alert) -> Incident:
    return Incident(
        id=alert.incident,
        severity=alert.gravity,
        opened_at=alert.fired_at,
        fired_at=alert.fired_at,
        own_reference=alert.own_reference,
        evidence=_evidence(alert),
        leading_alert=alert.id,
        red_alert=alert.id if alert.gravity == "red" else None,
        alerts=(alert.id,),
        **_headline(alert),
    )


def _headline(alert: Alert) -> dict[str, Any]:
    own = alert.model_dump(include={"feature", "segment", "detector", "summary", "cause", "onset"})
    return own | {"effect": None, "expected": None} | (alert.lead.model_dump() if alert.lead else {})


def _evidence(alert: Alert) -> Literal["events", "labels"]:
    return "labels" if alert.detector in ON_LABELS else "events"


def _holds(alert: Alert, incident: Incident | None) -> bool:
    return incident is not None and _evidence(alert) == incident.evidence
