"""The alerts of a generation that is out of use, and of one that has come back and is catching up.

A resumed generation judges again what its stand-in has judged. It keeps its alerts to itself until it has
caught up, and then only what differs is told. So going back neither ends a page nor repeats one.
"""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from consumer.config.spec import ModelSpec
from consumer.state import monitoring_log
from consumer.state.alerts import Alert
from consumer.store.transaction import Transaction

KEY = "parked"


class ParkedAlerts(BaseModel):
    alerts: dict[str, Alert]
    """By id: those that were open when it stopped, and those raised since it came back."""
    until: int = 0
    """The event time that its stand-in reached."""

    @classmethod
    def read(cls, transaction: Transaction, generation: str) -> "ParkedAlerts | None":
        return transaction.decode(generation + KEY, cls.model_validate_json)

    def write(self, transaction: Transaction, generation: str) -> None:
        transaction.put(generation + KEY, self.model_dump_json(exclude_none=True).encode())

    @property
    def open(self) -> list[Alert]:
        return [alert for alert in self.alerts.values() if alert.resolved_at is None]

    def news(self, transaction: Transaction, spec: ModelSpec, shown: Sequence[Alert], at: int) -> list[Alert]:
        """The changes that bring the `shown` alerts and the log in line with these. It ends the parking."""
        transaction.delete([spec.generation + KEY])
        self._keep_incidents(spec, shown)
        ended = (alert.cleared(at) for alert in shown if alert.id not in self.alerts)
        return [
            *ended,
            *(change for alert in self.alerts.values() for change in _unknown(transaction, alert)),
        ]

    def _keep_incidents(self, spec: ModelSpec, shown: Sequence[Alert]) -> None:
        """Where another alert opened an incident for the same cause, the one that people know goes on."""
        near, known = min(spec.settings.windows) + 2 * spec.bucket, {alert.incident for alert in shown}
        renamed = {
            own.incident: other.incident
            for own in self.open
            for other in shown
            if own.incident not in known
            and own.feature == other.feature
            and abs(own.onset - other.onset) <= near
        }
        for alert in [alert for alert in self.alerts.values() if alert.incident in renamed]:
            self.alerts[alert.id] = alert.model_copy(update={"incident": renamed[alert.incident]})
        repeats = {_gist(alert): alert for alert in self.open}
        for alert in [alert for alert in shown if alert.id not in self.alerts]:
            if repeat := repeats.get(_gist(alert)):
                del self.alerts[repeat.id]
                self.alerts[alert.id] = alert


def _gist(alert: Alert) -> object:
    """A ticket that gives other advice is news. A page is not worth repeating for that."""
    return alert.subject, alert.gravity, alert.incident, alert.gravity == "red" or alert.cause


def _unknown(transaction: Transaction, alert: Alert) -> Iterator[Alert]:
    record = monitoring_log.find_alert(transaction, alert.id)
    if record is None and alert.resolved_at is not None:
        yield alert.model_copy(update={"resolved_at": None})
    if record is None or record.alert != alert:
        yield alert
