"""More versions than a sketch keeps: junk in the field, and many deploys."""

from functools import reduce
from operator import add

import numpy as np
import pytest

from consumer.config.columns import VERSION
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import replay
from consumer.times import DAY, HOUR, MINUTE
from driftgauge.analysis.simulation import Simulation
from sketches.columns import categories, take
from sketches.counting import count_groups
from sketches.versions import MOST_VERSIONS, events_of
from tests.consumer.alerts.traffic import (
    MONDAY,
    alerts_of,
    buckets_of,
    calibrate,
    pages,
    payments,
    rows_of,
    spec_for,
    steady,
    with_settings,
)

PAST = steady(MONDAY, 8 * DAY, 20)
HISTORY = payments(PAST, 0)
PLAN = spec_for(HISTORY, fields={"timestamp": "ts", "version": "v"})
COARSE = PLAN.layout.coarse


def with_junk(names, share, rows_of_a_request=1):
    requests = np.arange(len(names)) // rows_of_a_request
    is_junk = (np.random.default_rng(1).random(len(names)) < share)[requests]
    return np.where(is_junk, np.char.add("0-request-", requests.astype(str)), names)


@pytest.mark.parametrize("canary", ["a0b1c2d", "fab1e00"])
def test_a_canary_among_nine_pages_once_whatever_its_name(canary):
    times = steady(MONDAY, 3 * HOUR, 100)
    live, names = payments(times, 1), np.array([canary, *(f"c{i % 8}0ffee" for i in range(9))])
    version = names[np.arange(len(times)) % 10]
    live["score"][version == canary] += 0.15
    [page] = pages(alerts_of(PLAN, times, live | {VERSION: categories(version)}))
    assert (page.feature, page.segment) == ("score", f"v={canary}")


@pytest.mark.parametrize(("batch", "rows_of_a_request"), [(1, 1), (50, 1), (1500, 1), (25, 25)])
def test_junk_displaces_no_version_however_the_events_are_batched(batch, rows_of_a_request):
    count = 1500 * (1 if rows_of_a_request == 1 else 4)
    names = np.where(
        np.arange(count) < count // 3, "stable", "canary"
    )  # It comes when junk holds every place.
    version = with_junk(names, 0.8, rows_of_a_request)
    parts = count_groups(
        PLAN.layout, take(HISTORY, slice(count)), np.full(count // batch, batch), categories(version)
    )
    kept = reduce(add, parts).versions
    assert len(kept) == MOST_VERSIONS
    assert [events_of(kept[name], COARSE) for name in ("stable", "canary")] == [
        (version == name).sum() for name in ("stable", "canary")
    ]


def test_junk_is_not_judged_remembered_or_shown():
    times = steady(MONDAY, HOUR, 200)
    live = payments(times, 1) | {VERSION: categories(with_junk(np.full(len(times), "v1"), 0.9))}
    buckets = buckets_of(PLAN, times, live)
    simulation = Simulation(PLAN, buckets.first)
    span = simulation.policy.span(buckets, buckets.first, buckets.first + 60)
    assert list(span.windows["2h"].versions) == ["v1"]
    assert simulation.run(buckets, buckets.first + 60) == []
    assert len(simulation.saved) < 3000
    report = Reporter(replay(PLAN, [rows_of(times, live)]), "m").report()
    assert (report.versions, list(report.windows["2h"].segments)) == (["v1"], ["v=v1"])


@pytest.mark.parametrize("buckets_at_once", [1, 256])
def test_a_new_canary_is_not_kept_out_by_two_days_of_deploys(buckets_at_once):
    spec = calibrate(with_settings(PLAN, bucket="10m", windows=["1h", "2d"]), PAST, HISTORY)
    times, onset = steady(MONDAY + 8 * DAY, 2 * DAY + 4 * HOUR, 20), MONDAY + 10 * DAY
    deployed = np.char.add("d", (times // (48 * MINUTE)).astype(str))
    is_canary = (times >= onset) & (np.arange(len(times)) % 10 == 0)
    live = payments(times, 1) | {
        VERSION: categories(with_junk(np.where(is_canary, "a0b1c2d", deployed), 0.2))
    }
    live["score"][np.array(live[VERSION].tolist()) == "a0b1c2d"] += 0.15
    buckets = buckets_of(spec, times, live)
    simulation, stop = Simulation(spec, onset // spec.bucket - 2), buckets.first + len(buckets.held)
    alerts = []
    while simulation.closed < stop:
        alerts += simulation.run(buckets, min(simulation.closed + buckets_at_once, stop))
    assert [(page.feature, page.segment) for page in pages(alerts)] == [("score", "v=a0b1c2d")]
