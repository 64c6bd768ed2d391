"""Labels may be judged before the drift of the same hours, or long after it."""

from consumer.alerts.ledger import IncidentLedger
from consumer.state.alerts import WHOLE_MODEL, Alert, AlertTracker, Subject


def test_an_incident_is_the_same_whether_labels_or_drift_are_entered_first():
    tracker, words = AlertTracker("m", "r"), {"onset": 0, "cause": "population"}
    ticket = tracker.fire(Subject("x", "all", "cusum"), "yellow", at=1000, summary="early", **words)
    words["incident"] = ticket.incident
    harm = tracker.fire(Subject(WHOLE_MODEL, "all", "performance"), "red", at=2000, summary="harm", **words)
    page = tracker.fire(Subject("x", "all", "psi"), "red", at=3000, summary="late", **words)
    outcomes = []
    for order in ([ticket, harm, page], [ticket, page, harm]):
        ledger = IncidentLedger()
        news = [change for alert in order for change in ledger.enter([alert])]
        assert [c.turn for c in news if not isinstance(c, Alert) and c.turn] == ["opened", "escalated"]
        incident = ledger.incidents[ticket.incident].model_dump(exclude={"alerts"})
        outcomes.append((incident, {change for change in news if isinstance(change, Alert)}))
    assert outcomes[0] == outcomes[1]
    assert (incident["severity"], incident["fired_at"], incident["effect"]) == ("red", 2000, "harm")
    assert [alert.id for alert in outcomes[0][1] if alert.severity == "red"] == [page.id]
