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
        self._keep_pages(spec, shown)
        ended = (
            a.model_copy(update={"resolved_at": max(at, a.fired_at)})
            for a in shown
            if a.id not in self.alerts
        )
        changes = [change for alert in self.alerts.values() for change in _unknown(transaction, alert)]
        return [*ended, *sorted(changes, key=lambda a: (a.resolved_at or a.fired_at, a.resolved_at is None))]

    def _keep_pages(self, spec: ModelSpec, shown: Sequence[Alert]) -> None:
        """Where another detector led for the same cause, the page that people know stays the page."""
        near, known = min(spec.settings.windows) + 2 * spec.bucket, {alert.id for alert in shown}
        for page in (alert for alert in shown if alert.severity == "red" and alert.id not in self.alerts):
            ticket = next((a for a in self.open if (a.subject, a.severity) == (page.subject, "yellow")), None)
            repeats = (a for a in self.open if a.severity == "red" and a.id not in known)
            if ticket and (repeat := next((a for a in repeats if abs(a.onset - page.onset) <= near), None)):
                del self.alerts[ticket.id]
                self.alerts |= {page.id: page, repeat.id: repeat.model_copy(update={"severity": "yellow"})}


def _unknown(transaction: Transaction, alert: Alert) -> Iterator[Alert]:
    record = monitoring_log.find_alert(transaction, alert.id)
    if record is None and alert.resolved_at is not None:
        yield alert.model_copy(update={"resolved_at": None})
    if record is None or record.alert != alert:
        yield alert
