"""When evaluation comes back from a fast clock, the tests of performance come with it."""

import numpy as np

from consumer.alerts.evaluator import Evaluator
from consumer.counting.watermark import Watermark
from consumer.labels.join import LabelJoin
from consumer.runtime.replay import Replay
from consumer.state import in_force
from consumer.store.transaction import transact
from consumer.times import HOUR, wall_clock
from tests.consumer.labels.world import (
    START,
    Traffic,
    flags,
    hashed,
    of_detector,
    results,
    rows_of,
    usual_spec,
)


def test_a_fall_is_found_at_once_and_not_when_the_skew_has_passed():
    mended = wall_clock() // HOUR * HOUR - 6 * HOUR
    run = Replay(usual_spec(3000, labels={"horizon": "6h"}))
    spec = transact(run.store, "model", in_force.require_spec)
    evaluator = Evaluator(spec, LabelJoin(spec))

    def one_hour(start, seed, *, is_broken):
        traffic, ids = Traffic.of(seed, 1 / 24, 24_000), hashed(1000 * seed + np.arange(1000))
        traffic.logit *= -1 if is_broken else 1
        times = traffic.times - START + start
        run.count(rows_of(times, traffic.columns() | {"@id": ids}))
        run.count(rows_of(times, {"@id": ids, "@label": flags(traffic.outcomes())}), "labels")

    def evaluate(passed, now, live=None):
        watermark = Watermark({}, passed, passed, caught_up=True, live=live)
        while transact(run.store, "model", lambda t: evaluator.step(t, watermark, now)).more:
            pass

    one_hour(mended + 18 * HOUR, 0, is_broken=False)
    evaluate(mended + 20 * HOUR, mended + 20 * HOUR)
    for hour in range(1, 6):
        one_hour(mended + (hour - 1) * HOUR, hour, is_broken=True)
        now = mended + hour * HOUR
        evaluate(now, now, live=(mended, now))

    report, alerts = results(run.store)
    assert report.labels.totals["joined"] == 6000
    first = min(alert.fired_at for alert in of_detector(alerts, "performance") if alert.severity == "red")
    assert mended < first <= mended + 2 * HOUR
