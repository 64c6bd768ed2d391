"""Indicators and charts, against plain sums and the plain recursion."""

import numpy as np

from sketches import build_reference
from sketches.columns import categories
from sketches.counting import count_groups
from sketches.cusum.detector import FULL, Cusum, CusumPath, CusumState
from sketches.cusum.indicators import Indicators


def table(rows, spread=1):
    random = np.random.default_rng(rows)
    numbers = {"x": random.lognormal(0, spread, rows), "few": random.poisson(spread, rows).astype(float)}
    return numbers | {"c": categories(random.choice(["a", "b"], rows))}


REFERENCE = build_reference(table(5000), segments=["c"])


def test_each_count_is_the_sum_of_its_bins():
    layout, indicators = REFERENCE.layout, Indicators(REFERENCE)
    series = count_groups(layout, table(901, spread=3), np.array([1, 0, 900]))
    tails = [
        series.counts[:, layout.fine[indicators.cell[tail]]][:, list(indicators.tail_bins(tail))].sum(axis=1)
        if indicators.usable[tail]
        else np.zeros(3)
        for tail in range(indicators.moments.stop, indicators.size)
    ]
    expected = np.column_stack([indicators.coarse(series), *tails])
    assert np.count_nonzero(tails) > 8
    np.testing.assert_array_equal(indicators.counts(series), expected)
    np.testing.assert_array_equal(indicators.counts(series[2]), expected[2])


def test_charts_taken_from_a_wider_bank_are_those_that_would_be_designed():
    narrow = REFERENCE.select(ignore=["x"], segments=["c"])
    taken, designed = Cusum(narrow), Cusum(narrow)
    taken.take_charts_from(Cusum(REFERENCE))
    np.testing.assert_equal(vars(taken.charts), vars(designed.charts))


def test_levels_onsets_and_excess_follow_the_recursion_however_long_a_chart_has_been_up():
    random = np.random.default_rng(0)
    steps = random.normal(np.linspace(-0.1, 0.2, 30), 0.2, (120, 30))
    steps[40, :5] = 500
    level, total, onset = np.zeros((3, 30), np.int64)
    path = CusumPath(CusumState.zeros(30), steps, 7, patience=3)
    for step, whole in enumerate(np.rint(steps * FULL).astype(np.int64)):
        onset, total = np.where(level > 0, onset, 7 + step), np.where(level > 0, total, 0) + whole
        level = (level + np.minimum(whole, -(-FULL // 3))).clip(0, FULL)
        expected = CusumState(level, (total - level) * (level > 0), onset * (level > 0))
        np.testing.assert_equal(vars(path.after(step)), vars(expected))
