"""Alerts by the wall clock."""

import numpy as np

from consumer.alerts.active import EXPORTED_FOR, ActiveAlerts
from consumer.state import monitoring_log
from consumer.store.transaction import transact
from consumer.times import DAY, HOUR, MINUTE
from tests import traffic
from tests.traffic import START

DURING, AFTER = START + 90 * MINUTE, START + 4 * HOUR


def with_an_outage(bench, **settings):
    """`age` is missing for the second hour of four."""
    model, data = bench(**settings), traffic.draw(24_000)
    data["age"][6000:12_000] = np.nan
    model.count(data)
    return model


def exported(model):
    alerts = ActiveAlerts.read(model.transaction()).exported(model.now)
    return {alert.severity for alert in alerts if (alert.feature, alert.detector) == ("age", "quality")}


def test_an_alert_is_exported_for_five_minutes_however_soon_it_ends(bench):
    model = with_an_outage(bench)
    model.close(DURING)
    model.close(AFTER)
    assert model.report().alerts == []
    model.now += EXPORTED_FOR - 1
    assert "red" in exported(model)
    model.now += 1
    assert exported(model) == set()


def test_an_alert_that_ends_within_the_backlog_wakes_nobody(bench):
    model = with_an_outage(bench)
    model.close(DURING, caught_up=False)
    assert "red" in {alert.severity for alert in model.report().alerts}
    assert exported(model) == set()
    model.close(AFTER)
    assert exported(model) == {"yellow"}


def test_a_backlog_that_never_ends_delays_a_page_only_briefly(bench):
    model = with_an_outage(bench)
    model.close(DURING, caught_up=False)
    model.now += MINUTE
    model.close(DURING, caught_up=False)
    assert "red" in exported(model)


def test_a_ticket_without_a_disposition_raises_an_alert_until_it_has_one(bench):
    model = with_an_outage(bench, key_features=["amount"])
    model.close(AFTER)
    model.now += 3 * DAY - 1
    model.close(AFTER)
    assert model.report().alerts == []
    model.now += 1
    model.close(AFTER)
    assert [alert.detector for alert in model.report().alerts] == ["overdue"]
    for alert_id in ActiveAlerts.read(model.transaction()).awaiting:
        transact(
            model.store,
            "fraud",
            lambda t, id_=alert_id: monitoring_log.record_disposition(t, id_, "defect", "", "ops"),
        )
    model.close(AFTER)
    assert model.report().alerts == []


def test_an_evaluation_that_changes_no_alert_does_not_serialise_them(bench, monkeypatch):
    model = with_an_outage(bench)
    model.close(DURING)
    monkeypatch.delattr(ActiveAlerts, "write")
    model.now += MINUTE
    model.close(DURING)
    assert "red" in exported(model)
