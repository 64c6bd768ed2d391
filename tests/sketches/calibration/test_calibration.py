import numpy as np
import pytest

from sketches import Series, build_reference, seasonality
from sketches.calibration.history import HistoryBuilder, block_length
from sketches.calibration.learning import margin
from sketches.calibration.volume import Volume, highest
from sketches.cusum.indicators import Indicators
from sketches.seasonality import DAY, HOUR, SLOTS

SCORES = Indicators(build_reference({"x": ["a"] * 500}))
HOURS = np.arange(4 * SLOTS)


def timeline_of(events, block=HOUR):
    series = Series.zeros(SCORES.layout, len(events))
    series.events[:] = series.counts[:, 0] = events
    history = HistoryBuilder(SCORES, block)
    history.add(range(len(events)), series)
    return history.build(lambda starts: starts // HOUR % SLOTS)


def test_each_score_gets_the_simplest_pattern_that_predicts_it():
    slots, week = HOURS % SLOTS, np.arange(SLOTS)
    daily = 0.5 * np.sin(2 * np.pi * week / 24)
    truth = np.c_[0 * week, daily, daily + (week >= 120), daily + (week // 24 == 2)]
    events = np.full((len(slots), 4), 100.0)
    tallies = np.random.default_rng(0).normal(100 * truth[slots], 10)
    means, pattern, _ = seasonality.fit(tallies, events, slots, HOURS // SLOTS)
    assert np.abs(means + seasonality.offsets(pattern, week) - truth).max() < 0.15
    assert not pattern[:, 0].any()
    assert pattern[seasonality.HOURS :].any(axis=0).tolist() == [False, False, False, True]


def test_highest_equals_the_plain_recursion():
    steps = np.random.default_rng(0).normal(-0.1, 1, (500, 3))
    level = best = np.zeros(3)
    for step in steps:
        level = np.maximum(level + step, 0)
        best = np.maximum(best, level)
    assert highest(steps, steps) == pytest.approx(best)


def test_nights_and_closed_sundays_are_no_gaps_but_an_outage_is():
    events = 50 * (HOURS % 24 >= 8) * (HOURS % SLOTS < 6 * 24)
    assert not timeline_of(events).gaps.any()
    events[2 * 24 + 10 : 2 * 24 + 13] = 0
    timeline = timeline_of(events)
    assert (timeline.starts[timeline.gaps] // HOUR).tolist() == [58, 59, 60]


def test_traffic_that_comes_in_one_batch_an_hour_is_normal():
    block, bucket = HOUR // 12, HOUR // 60
    timeline = timeline_of(np.tile([600] + [0] * 11, len(HOURS)), block)
    assert not timeline.gaps.any()
    volume, minutes = Volume.learn(timeline, bucket, margin=2), np.arange(3 * 24 * 60)
    steps = volume.steps(600 * (minutes % 60 == 2), volume.expected(minutes // 60, bucket), evidence=20)
    assert (highest(steps, steps) < 1).all()


def test_a_stricter_budget_more_features_or_less_history_widen_the_margin():
    assert margin(8, 90, 28) == pytest.approx(2, abs=0.05)
    assert min(margin(8, 365, 28), margin(200, 90, 28), margin(8, 90, 7)) > margin(8, 90, 28)


def test_a_wide_model_is_learned_in_longer_blocks():
    wide = Indicators(build_reference({f"x{i}": np.arange(100.0) for i in range(200)}))
    assert (block_length(SCORES, 60_000), block_length(wide, 60_000), block_length(wide, DAY)) == (
        60_000,
        HOUR,
        DAY,
    )
