"""Incidents and alerts by the wall clock: which are exported, and which still wait for a verdict."""

from collections.abc import Sequence
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from consumer.alerts.detectors.overdue import OverdueDetector, Unanswered
from consumer.alerts.ledger import IncidentLedger
from consumer.alerts.upgrade import adopt
from consumer.config.parts import split_name
from consumer.state import monitoring_log
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident, IncidentChange
from consumer.store.transaction import Transaction
from consumer.times import MINUTE, SECOND

KEY = "alerts"
EXPORTED_FOR = 5 * MINUTE
"""So that nothing falls between two scrapes."""
OVERDUE = OverdueDetector.subject()

_CATCH_UP_PATIENCE = 30 * SECOND
_MOST_AWAITING = 500

_News = TypeVar("_News", Alert, Incident)


class _Pin(BaseModel, Generic[_News]):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    news: _News = Field(alias="alert")
    raised: int
    exported: int | None = None
    was_over: bool = False
    """It had ended before anyone could have seen it, so it wakes nobody."""

    @property
    def shown(self) -> _News:
        return self.news.model_copy(update={"severity": "yellow"}) if self.was_over else self.news

    def is_shown(self, now: int) -> bool:
        return self.exported is not None and (
            self.news.resolved_at is None or now - self.exported < EXPORTED_FOR
        )


class ActiveAlerts(BaseModel):
    pinned: dict[str, _Pin[Alert]] = {}
    incidents: dict[str, _Pin[Incident]] = {}
    """By id and severity: a ticket stays exported until the page that follows it is."""
    awaiting: dict[str, int] = {}
    """When each incident without a verdict was opened, oldest first."""
    _stored: object = PrivateAttr(None)
    """The `_outline` of the record that this was read from."""

    @classmethod
    def read(cls, transaction: Transaction) -> Self:
        active = transaction.decode(KEY, cls.model_validate_json)
        if active and "incidents" not in active.model_fields_set:
            active._upgrade(transaction)
        elif active:
            active._stored = active._outline()
        return active or cls()

    @classmethod
    def from_log(cls, transaction: Transaction, now: int) -> Self:
        active, cases = cls(), monitoring_log.incidents_logged(transaction).values()
        version = split_name(transaction.model)[1]
        for record in monitoring_log.alerts_logged(transaction).values():
            if record.alert.own_reference == version:
                _pin(active.pinned, record.alert.id, record.alert, now)
        for case in (case for case in cases if case.incident.own_reference == version):
            active._follow(IncidentChange(case.incident, None if case.verdict else "opened"), now)
        active._export(now, caught_up=True)
        return active

    def write(self, transaction: Transaction) -> None:
        record, self._stored = self.model_dump_json(exclude_none=True).encode(), self._outline()
        if record != transaction.get(KEY):
            transaction.put(KEY, record)

    @property
    def open(self) -> list[Alert]:
        return [pin.news for pin in self.pinned.values() if pin.news.resolved_at is None]

    @property
    def of_model(self) -> list[Alert]:
        """The open alerts that come from the model's data."""
        return [alert for alert in self.open if alert.subject != OVERDUE]

    @property
    def open_incidents(self) -> list[Incident]:
        latest = {pin.news.id: pin.news for pin in self.incidents.values()}
        return [incident for incident in latest.values() if incident.resolved_at is None]

    def exported(self, now: int) -> list[Alert]:
        """One for each set of metric labels: the latest. One that made its incident page shows as red."""
        pages = {page.leading_alert for page in self.exported_incidents(now) if page.severity == "red"}
        shown = (
            pin.news.model_copy(update={"severity": "red"}) if id_ in pages else pin.shown
            for id_, pin in self.pinned.items()
            if pin.is_shown(now)
        )
        return list({(alert.subject, alert.severity): alert for alert in shown}.values())

    def exported_incidents(self, now: int) -> list[Incident]:
        return list({pin.news.id: pin.shown for pin in self.incidents.values() if pin.is_shown(now)}.values())

    def announce(
        self, transaction: Transaction, changes: Sequence[Alert], now: int, caught_up: bool
    ) -> list[monitoring_log.LogEntry]:
        """Enter alerts that were raised or cleared in their incidents, the log and what is exported."""

        def find_ended(incident_id: str) -> Incident | None:
            case = monitoring_log.find_incident(transaction, incident_id)
            return case.incident if case else None

        logged = []
        for change in IncidentLedger(self.open, self.open_incidents, find_ended).enter(changes):
            if isinstance(change, Alert):
                _pin(self.pinned, change.id, change, now)
                logged.append(monitoring_log.record_alert(transaction, change))
            else:
                self._follow(change, now)
                logged.append(monitoring_log.record_incident(transaction, change))
        self._export(now, caught_up)
        if changes or self._outline() != self._stored:
            self.write(transaction)
        return list(filter(None, logged))

    def unanswered(self, transaction: Transaction) -> list[Incident]:
        """Open or ended, oldest first."""
        cases = (monitoring_log.find_incident(transaction, incident_id) for incident_id in self.awaiting)
        return [case.incident for case in cases if case and case.verdict is None]

    def longest_overdue(self, transaction: Transaction, within: int, now: int) -> Unanswered | None:
        """Forgets the answered ones that it meets on the way."""
        for incident_id, opened in list(self.awaiting.items()):
            if now - opened < within:
                break
            case = monitoring_log.find_incident(transaction, incident_id)
            if case and case.verdict is None:
                return Unanswered(case.incident, opened + within)
            del self.awaiting[incident_id]
        return None

    def _outline(self) -> object:
        """All that the wall clock can change."""
        pins: list[tuple[str, _Pin[Any]]] = [*self.pinned.items(), *self.incidents.items()]
        return [(key, pin.exported) for key, pin in pins], list(self.awaiting)

    def _follow(self, change: IncidentChange, now: int) -> None:
        incident = change.incident
        _pin(self.incidents, f"{incident.id}/{incident.severity}", incident, now)
        if change.turn in ("opened", "escalated") and needs_verdict(incident):
            self.awaiting.setdefault(incident.id, now)

    def _export(self, now: int, caught_up: bool) -> None:
        """During a catch-up news is held back briefly, since the backlog may already hold its end."""
        pins: list[_Pin[Any]] = [*self.pinned.values(), *self.incidents.values()]
        for pin in pins:
            if pin.exported is None and (caught_up or now - pin.raised >= _CATCH_UP_PATIENCE):
                pin.exported = now
        shown = {alert.id for alert in self.exported(now)}
        self.pinned = {id_: p for id_, p in self.pinned.items() if id_ in shown or p.news.resolved_at is None}
        told = {pin.news.id: key for key, pin in self.incidents.items() if pin.exported is not None}
        self.incidents = {
            key: pin
            for key, pin in self.incidents.items()
            if pin.exported is None or (told[pin.news.id] == key and pin.is_shown(now))
        }
        self.awaiting = dict(list(self.awaiting.items())[:_MOST_AWAITING])

    def _upgrade(self, transaction: Transaction) -> None:
        """Format 1 had no incidents. Whoever writes next stores what this works out."""
        alerts, incidents = adopt(transaction, [*self.awaiting, *self.pinned])
        waited = self.awaiting | {id_: pin.raised for id_, pin in self.pinned.items()}
        self.awaiting = {}
        for id_, pin in self.pinned.items():
            pin.news = alerts.get(id_, pin.news)
        for incident in incidents:
            since = min(waited[id_] for id_ in incident.alerts)
            self._follow(IncidentChange(incident, "opened"), since)
        for incident_pin in self.incidents.values():
            incident_pin.exported = incident_pin.raised
        self.awaiting = dict(sorted(self.awaiting.items(), key=lambda item: item[1]))


def needs_verdict(incident: Incident) -> bool:
    return incident.expected is None and incident.detector != OVERDUE.detector


def _pin(pins: dict[str, _Pin[_News]], key: str, news: _News, now: int) -> None:
    pin, is_over = pins.get(key), news.resolved_at is not None
    if pin and (is_over or pin.news.resolved_at is None):
        pin.news = news
        if is_over and pin.exported is None:
            pin.exported, pin.was_over = now, True
    elif not is_over:
        pins[key] = _Pin(news=news, raised=now)
