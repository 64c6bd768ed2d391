"""Alerts by the wall clock: which are exported, and which still wait for a disposition."""

from collections.abc import Iterable

from pydantic import BaseModel

from consumer.alerts.detectors.overdue import OverdueDetector, Unanswered
from consumer.state import monitoring_log
from consumer.state.alerts import Alert
from consumer.store.transaction import Transaction
from consumer.times import MINUTE, SECOND

KEY = "alerts"
EXPORTED_FOR = 5 * MINUTE
"""So that no alert falls between two scrapes."""
OVERDUE = OverdueDetector.subject()

_CATCH_UP_PATIENCE = 30 * SECOND
_MOST_AWAITING = 500


class _ActiveAlert(BaseModel):
    alert: Alert
    raised: int
    exported: int | None = None
    was_over: bool = False
    """It had ended before anyone could have seen it, so it wakes nobody."""

    @property
    def shown(self) -> Alert:
        return self.alert.model_copy(update={"severity": "yellow"}) if self.was_over else self.alert


class ActiveAlerts(BaseModel):
    pinned: dict[str, _ActiveAlert] = {}
    awaiting: dict[str, int] = {}
    """When each yellow alert without a disposition was raised, oldest first."""

    @classmethod
    def read(cls, transaction: Transaction) -> "ActiveAlerts":
        return transaction.decode(KEY, cls.model_validate_json) or cls()

    def write(self, transaction: Transaction) -> None:
        record = self.model_dump_json(exclude_none=True).encode()
        if record != transaction.get(KEY):
            transaction.put(KEY, record)

    @property
    def open(self) -> list[Alert]:
        return [pinned.alert for pinned in self.pinned.values() if pinned.alert.resolved_at is None]

    @property
    def of_model(self) -> list[Alert]:
        """The open alerts that come from the model's data."""
        return [alert for alert in self.open if alert.subject != OVERDUE]

    def exported(self, now: int) -> list[Alert]:
        """One for each set of metric labels: the latest."""
        shown = (
            pin.shown
            for pin in self.pinned.values()
            if pin.exported is not None and not _has_run_out(pin, now)
        )
        return list({(alert.subject, alert.severity): alert for alert in shown}.values())

    def update(self, changes: Iterable[Alert], now: int, caught_up: bool) -> None:
        """During a catch-up a new alert is held back briefly, since the backlog may already hold its end."""
        last_cleared = None
        for alert in changes:
            pin = self.pinned.get(alert.id)
            if alert.resolved_at is not None:
                last_cleared = alert
                if pin and pin.exported is None:
                    pin.exported, pin.was_over = now, True
            if pin and (pin.alert.resolved_at is None or alert.resolved_at is not None):
                pin.alert = alert
                continue
            if alert.resolved_at is not None:
                continue
            self.pinned[alert.id] = _ActiveAlert(alert=alert, raised=now)
            ended = last_cleared and (last_cleared.subject, last_cleared.resolved_at)
            if last_cleared and ended == (alert.subject, alert.fired_at):
                self.awaiting.pop(last_cleared.id, None)  # Its successor is the one to answer.
            if alert.severity == "yellow" and alert.subject != OVERDUE:
                self.awaiting[alert.id] = now
        for pin in self.pinned.values():
            if pin.exported is None and (caught_up or now - pin.raised >= _CATCH_UP_PATIENCE):
                pin.exported = now
        shown = {alert.id for alert in self.exported(now)}
        self.pinned = {
            id_: pin for id_, pin in self.pinned.items() if id_ in shown or pin.alert.resolved_at is None
        }
        self.awaiting = dict(list(self.awaiting.items())[:_MOST_AWAITING])

    def longest_overdue(self, transaction: Transaction, within: int, now: int) -> Unanswered | None:
        """Forgets the answered ones that it meets on the way."""
        for alert_id, raised in list(self.awaiting.items()):
            if now - raised < within:
                break
            record = monitoring_log.find_alert(transaction, alert_id)
            if record and record.verdict is None:
                return Unanswered(record.alert, raised + within)
            del self.awaiting[alert_id]
        return None


def _has_run_out(pin: _ActiveAlert, now: int) -> bool:
    return pin.alert.resolved_at is not None and now - (pin.exported or now) >= EXPORTED_FOR
