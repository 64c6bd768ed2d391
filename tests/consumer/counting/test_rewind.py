"""Evaluation that stands ahead of the wall clock comes back for live events."""

import numpy as np
import pytest

from consumer.alerts.evaluator import Evaluator
from consumer.counting.watermark import Watermark
from consumer.state.counters import Counters
from consumer.state.results import read_results
from consumer.store.transaction import transact
from consumer.times import DAY, HOUR, MINUTE
from tests import traffic
from tests.traffic import START

MENDED = START + 2 * HOUR


def evaluate(model, now, live_since):
    model.now, evaluator = now, Evaluator(model.spec, None)
    watermark = Watermark({}, now, caught_up=True, live=(live_since, now))
    while transact(
        model.store, "fraud", lambda transaction: evaluator.step(transaction, watermark, now)
    ).more:
        pass


@pytest.mark.parametrize("buckets_expired", [False, True])
def test_live_events_are_judged_and_no_count_is_lost(bench, buckets_expired):
    model, sent = bench(), [traffic.draw(9000), traffic.draw(3000, 1, start=START + 90 * MINUTE + 3 * HOUR)]
    model.now = MENDED
    for data in sent:
        model.count(data)
    model.now = MENDED + DAY * buckets_expired  # Version 0.1 expired buckets whatever the wall clock said.
    model.close(MENDED + 3 * HOUR)

    sent.append(data := traffic.draw(36_000, 2, start=MENDED))
    data["amount"][1000:4000] *= 100
    for minutes in [(0, 1), *((start, start + 20) for start in range(1, 360, 20))]:
        model.now = MENDED + minutes[1] * MINUTE
        model.count(traffic.part(data, slice(minutes[0] * 100, minutes[1] * 100)))
        evaluate(model, model.now, MENDED)
        if minutes[1] == 41:
            report = model.report()
            assert (report.late, report.evaluated_until) == (100, MENDED + 40 * MINUTE)
            assert report.windows["10m"].events == 1000
            assert buckets_expired or report.windows["1h"].events == 4000
            assert [alert.feature for alert in report.alerts if alert.severity == "red"] == ["amount"]

    assert [entry.kind for entry in model.log()].count("data") == 1
    assert (np.diff(read_results(model.transaction(), model.spec).times) > 0).all()
    _, hours = Counters(model.transaction(), model.spec).history(START // MINUTE, model.now // MINUTE)
    times = np.concatenate([part["ts"] for part in sent])
    assert hours.events.tolist() == np.bincount((times - START) // HOUR).tolist()


def test_events_that_are_merely_late_take_nothing_back(bench):
    model = bench()
    model.count(traffic.draw(12_000))
    model.close(MENDED + MINUTE)  # As the end of a run until caught up does.
    evaluate(model, MENDED, START)
    assert model.report().evaluated_until == MENDED + MINUTE
