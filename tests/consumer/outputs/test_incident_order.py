import numpy as np

from consumer.alerts.active import ActiveAlerts
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import replay
from consumer.store.transaction import transact
from tests import traffic


def test_open_incidents_are_reported_oldest_first_in_whatever_order_they_were_stored():
    data = traffic.draw(20_000)
    data["amount"][8000:] *= 100
    data["visits"][17_000:] = np.nan
    store = replay(traffic.spec(), [traffic.as_rows(data)])

    def reverse(transaction):
        active = ActiveAlerts.read(transaction)
        active.incidents = dict(reversed(active.incidents.items()))
        active.write(transaction)

    for _ in range(2):
        assert [own.feature for own in Reporter(store, "fraud").report().incidents] == ["amount", "visits"]
        transact(store, "fraud", reverse)
