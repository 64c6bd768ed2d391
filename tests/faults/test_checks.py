"""The checks on alerts must be able to fail."""

from consumer.state.alerts import AlertTracker, Subject
from consumer.state.monitoring_log import LogEntry
from tests.faults import checks


def raised(at, summary="it rose"):
    subject = Subject("amount", "all", "psi")
    alert = AlertTracker("fraud", "").fire(subject, "red", onset=0, at=at, summary=summary, cause="defect")
    return LogEntry(time=at, event_time=at, author="", kind="raised", text=summary, alert=alert)


PAGE = raised(1)
EXPECTED = {"alerts": {f"raised {PAGE.alert.id}": PAGE.alert.model_dump()}}


def test_an_alert_that_is_absent_or_in_other_words_is_missing():
    logs = [PAGE, raised(2)], [raised(2)], [raised(1, "it fell")]
    assert [len(list(checks.missing_alerts(log, EXPECTED))) for log in logs] == [0, 1, 1]


def test_a_second_page_for_one_cause_is_a_fault():
    logs = [PAGE], [PAGE, raised(2)], [PAGE, PAGE]
    assert [len(checks.extra_alerts(log, EXPECTED, [])[1]) for log in logs] == [0, 1, 1]
