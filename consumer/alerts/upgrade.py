"""Gives incidents to the alerts that store format 1 left open or unanswered."""

from collections.abc import Iterable, Sequence

from consumer.alerts.detectors import DRIFT, ON_LABELS
from consumer.alerts.ledger import IncidentLedger
from consumer.state import monitoring_log
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident
from consumer.state.monitoring_log import AlertRecord, IncidentRecord
from consumer.store.transaction import Transaction
from consumer.times import HOUR


def adopt(transaction: Transaction, alert_ids: Iterable[str]) -> tuple[dict[str, Alert], list[Incident]]:
    """Each page keeps an incident of its own. An incident has the verdict of its first alert that had one."""
    found = (monitoring_log.find_alert(transaction, id_) for id_ in dict.fromkeys(alert_ids))
    records = sorted(filter(None, found), key=lambda r: (r.alert.severity != "red", r.alert.fired_at))
    alerts: dict[str, Alert] = {}
    for record in records:
        joined = _incident_of(record.alert, list(alerts.values()))
        alerts[record.alert.id] = record.alert.model_copy(update={"incident": joined})
    raised = [alert.model_copy(update={"resolved_at": None}) for alert in alerts.values()]
    ledger = IncidentLedger()
    for change in ledger.enter([*raised, *(a for a in alerts.values() if a.resolved_at is not None)]):
        if isinstance(change, Alert):
            monitoring_log.save(transaction, AlertRecord(alert=change))
    for incident in ledger.incidents.values():
        verdicts = (r.verdict for r in records if r.verdict and r.alert.id in incident.alerts)
        monitoring_log.save(transaction, IncidentRecord(incident=incident, verdict=next(verdicts, None)))
    return alerts, list(ledger.incidents.values())


def _incident_of(alert: Alert, earlier: Sequence[Alert]) -> str:
    """A ticket joins the alert with the nearest onset, of those that were under way with it."""
    kin = [
        other
        for other in earlier
        if any(alert.detector in kind and other.detector in kind for kind in (DRIFT, ON_LABELS))
        and other.onset - HOUR <= alert.fired_at
        and (other.resolved_at is None or alert.onset <= other.resolved_at)
    ]
    if alert.severity == "red" or not kin:
        return alert.incident
    return min(kin, key=lambda other: abs(other.onset - alert.onset)).incident
