"""Ends an incident that the data cannot end, such as one whose traffic has gone."""

from consumer.alerts.active import ActiveAlerts
from consumer.alerts.parked import ParkedAlerts
from consumer.state import in_force, monitoring_log
from consumer.state.evaluation import read_evaluation
from consumer.store.transaction import Transaction


def close_incident(transaction: Transaction, incident_id: str, now: int) -> list[monitoring_log.LogEntry]:
    """The policies find its alerts gone and forget their evidence, so only new events raise them again."""
    spec, shown = in_force.require_spec(transaction), ActiveAlerts.read(transaction)
    until = (read_evaluation(transaction, spec).closed or 0) * spec.bucket
    ended = [alert.cleared(until) for alert in shown.open if alert.incident == incident_id]
    if resumed := ParkedAlerts.read(transaction, spec.generation):
        subjects = {alert.subject for alert in ended}
        resumed.alerts |= {
            alert.id: alert.cleared(until) for alert in resumed.open if alert.subject in subjects
        }
        resumed.write(transaction, spec.generation)
    return shown.announce(transaction, ended, now, caught_up=True)
