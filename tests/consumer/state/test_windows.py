"""Rolling windows from the stored counters, against plain numpy."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.state.counters import PREFIX
from consumer.times import DAY, HOUR, MINUTE
from tests import traffic
from tests.traffic import START


@patch("consumer.outputs.reports.windows.LEAST_FOR_A_MEAN", 1)  # Thin windows must be exact too.
@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([("1m", "7m", "3h"), ("7m", "14m", "7h"), ("2h", "2h", "14h")]))
def test_windows_hold_exactly_their_events_late_ones_too(bench, seed, lengths):
    random, data = np.random.default_rng(seed), traffic.draw(2400, seed, per_minute=2)
    arrival = data["ts"].copy()
    data["ts"] -= (random.random(2400) < 0.1) * random.integers(0, 9 * HOUR, 2400)
    model = bench(bucket=lengths[0], windows=list(lengths[1:]))
    closed, late = -np.inf, 0
    for rows in np.split(np.arange(2400), np.unique(random.integers(1, 2400, 6))):
        model.count(traffic.part(data, rows))
        late += (data["ts"][rows] < closed).sum()
        model.close(int(arrival[rows[-1]]))
        report, seen = model.report(), traffic.part(data, slice(rows[-1] + 1))
        closed = report.evaluated_until or closed
        assert report.late == late
        for window in report.windows.values() if report.evaluated_until else ():
            inside = seen["amount"][(window.start <= seen["ts"]) & (seen["ts"] < window.end)]
            assert window.events == window.features["amount"].events == len(inside)
            assert window.features["amount"].mean == (pytest.approx(inside.mean()) if len(inside) else None)


def test_a_late_event_does_not_rewrite_cusum(bench):
    model, data = bench(), traffic.draw(3000)
    model.count(data)
    model.close(START + 30 * MINUTE)
    before = model.report()
    model.count(traffic.part(data, slice(1000)) | {"amount": np.full(1000, 1e4)})
    model.close(START + 30 * MINUTE)
    after = model.report()
    assert (after.late, after.windows["1h"].features["amount"].status) == (1000, "red")
    assert after.cusum == before.cusum


def test_one_enormous_value_does_not_outlive_its_bucket(bench):
    model, data = bench(), traffic.draw(9000)
    data["amount"][10] = 1e30
    model.count(data)
    model.close(START + 30 * MINUTE)
    assert model.report().windows["1h"].features["amount"].mean > 1e26
    model.close(START + 90 * MINUTE)
    amount, inside = model.report().windows["1h"].features["amount"], data["amount"][3000:]
    assert (amount.mean, amount.std) == pytest.approx((inside.mean(), inside.std(ddof=1)), rel=1e-12)


def test_records_expire_and_a_silence_of_years_is_skipped(bench):
    model, counts = bench(bucket="10m", windows=["1h"], history="2d"), []
    for start in (START, START + 4 * DAY, START + 600 * DAY):
        model.count(traffic.draw(4 * 1440, per_minute=1, start=start))
        model.close(start + 4 * DAY)
        counts.append(len(model.store.keys("fraud", PREFIX)))
    report = model.report()
    assert (report.events, report.rejected, report.windows["1h"].events) == (12 * 1440, 0, 60)
    assert max(counts) <= min(counts) + 1 < 90


def test_a_million_distinct_strings_add_no_records_and_no_series(bench):
    def after(values):
        model, data = bench(segments=["country"]), traffic.draw(len(values), per_minute=len(values) // 10)
        model.count(data | {"country": values})
        model.close(START + 10 * MINUTE)
        keys = model.store.keys("fraud", f"{PREFIX}{model.spec.counters_id}")
        return (
            len(keys),
            list(model.report().windows["1h"].segments),
            sum(map(len, model.store.read("fraud", keys))),
        )

    few, many = after(np.array(["a", "b"] * 500)), after(np.arange(1_000_000).astype(str))
    assert many[:2] == few[:2]
    assert many[2] < 3 * few[2]
