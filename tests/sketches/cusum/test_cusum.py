import doctest
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import ndtr

from sketches import Series, build_reference
from sketches.counting import count_groups
from sketches.cusum import detector
from sketches.cusum.detector import FULL, Cusum, CusumPath, CusumState
from sketches.cusum.indicators import IndicatorKind

REFERENCE = build_reference({"x": np.random.default_rng(0).normal(size=20_000)})


def series_of(values, per_bucket):
    return count_groups(REFERENCE.layout, {"x": values}, np.full(len(values) // per_bucket, per_bucket))


def test_the_example():
    assert doctest.testmod(detector) == (0, 6)


def test_a_walk_equals_the_plain_recursion_however_it_is_cut():
    steps = np.random.default_rng(0).integers(-3, 4, (200, 5)) / 8
    level, total, onset, sums = np.zeros(5), np.zeros(5), np.zeros(5), CusumState.zeros(5)
    for start, stop in pairwise([0, 1, 2, 50, 51, 130, 200]):
        walk = CusumPath(sums, steps[start:stop], start, patience=4)
        for bucket in range(start, stop):
            onset = np.where(level == 0, bucket, onset)
            level = np.clip(level + np.minimum(steps[bucket], 1 / 4), 0, 1)
            total = (total + steps[bucket]) * (level > 0)
            sums = walk.after(bucket - start)
            assert sums.level.tolist() == (level * FULL).tolist()
            assert (sums.level + sums.excess).tolist() == (total * FULL).tolist()
            assert sums.onset.tolist() == (onset * (level > 0)).tolist()


def test_each_chart_is_a_likelihood_ratio_that_shrinks_without_drift():
    """E[exp(step)] <= 1 for one event of the reference is what bounds the rate of false alarms."""
    bank, layout = Cusum(REFERENCE), REFERENCE.layout
    one_event = Series.zeros(layout, layout.fine.size)
    one_event.counts[:] = np.eye(layout.fine.size)
    steps = bank.steps(
        bank.indicators.tally(one_event), np.ones((layout.fine.size, 1), int), bank.normal.means
    )
    shares = REFERENCE.baseline.counts / REFERENCE.baseline.events
    assert (shares @ np.exp(steps * bank.evidence) < 1).all()
    assert bank.charts.allowance[
        bank.indicators.kind[bank.charts.indicator] == IndicatorKind.LOCATION
    ].min() == pytest.approx(0.15, abs=0.01)


@pytest.mark.parametrize("events", [5, 100, 100_000])
def test_no_false_alarm_with_a_small_reference_at_any_volume(events):
    random = np.random.default_rng(events)
    reference = build_reference({f"x{i}": random.normal(size=1000) for i in range(20)})
    series = Series.zeros(reference.layout, 1000)
    for position, bins in enumerate(reference.layout.numeric.values()):
        shares = np.diff(ndtr(bins.edges), prepend=0, append=1)
        series.counts[:, reference.layout.fine[position]][:, :-2] = random.multinomial(events, shares, 1000)
    assert Cusum(reference, 1000).detect(series) == []


def test_a_fall_fires_as_soon_as_a_rise_and_the_onset_is_near():
    bank, delays = Cusum(REFERENCE), {1: [], -1: []}
    for seed in range(20):
        values = np.random.default_rng(seed).normal(np.arange(1000) >= 500)
        for sign, found in delays.items():
            [change] = bank.detect(series_of(sign * values, 5))
            assert abs(change.onset - 100) <= 5
            found.append(change.fired - 99)
    assert np.mean(delays[1]) == pytest.approx(np.mean(delays[-1]), rel=0.05)
    assert np.mean(delays[1]) * 5 < 60


def test_a_wider_spread_is_found():
    values = np.random.default_rng(1).normal(0, np.where(np.arange(6000) < 3000, 1, 1.3))
    [change] = Cusum(REFERENCE).detect(series_of(values, 50))
    assert 60 < change.fired < 75


def test_recovery_does_not_depend_on_how_long_a_shift_lasted():
    bank, random = Cusum(REFERENCE), np.random.default_rng(2)
    calm, recoveries = random.normal(size=5000), []
    for shifted in (1000, 100_000):
        series = series_of(np.r_[random.normal(2, 1, shifted), calm], 100)
        steps = bank.steps(bank.indicators.tally(series), series.events[:, np.newaxis], bank.normal.means)
        peaks = bank.peaks(CusumPath(CusumState.zeros(len(bank.charts)), steps, 0, 3).levels)[
            shifted // 100 - 1 :, 0
        ]
        assert peaks[0] == 1
        recoveries.append(np.argmax(peaks < 0.5))
    assert 0 < recoveries[0] == recoveries[1] < 15


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([7.0] * 1000, 9.0),
        ([0.0] * 990 + [1.0] * 10, 1.0),
        (["a"] * 1000, "b"),
        ([True] * 999 + [False], False),
    ],
)
def test_constant_and_nearly_constant_features(before, after):
    reference = build_reference({"x": before})
    buckets = [reference.sketch({"x": before})] * 20 + [reference.sketch({"x": [after] * 100})] * 5
    assert Cusum(reference).detect(Series.stack(buckets)) == [("x", "all", 20, 22)]
