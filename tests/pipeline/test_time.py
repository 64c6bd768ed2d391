"""Partition clocks, and when a bucket may close."""

import numpy as np
import pytest

from consumer.counting.clock import advance, judge
from consumer.evaluation.frontier import GRACE, Frontier
from consumer.state.progress import Position
from consumer.times import DAY, HOUR, MINUTE, SECOND, parse_instant
from tests.traffic import START

NOW = START + 700 * DAY
STEADY = START + np.arange(100) * SECOND


def rejected(times, recent=()):
    judgement = judge(np.array(times), recent, NOW)
    return np.flatnonzero(judgement.future | judgement.stray).tolist()


@pytest.mark.parametrize("place", [0, 1, 50, 98, 99])
@pytest.mark.parametrize("wrong", [parse_instant("2099-01-01"), 0, 1_000_000, START + 400 * DAY])
def test_one_wrong_timestamp_is_rejected_wherever_it_stands(place, wrong):
    times = STEADY.copy()
    times[place] = wrong
    assert rejected(times) == [place]


@pytest.mark.parametrize("gap", [2 * DAY, 29 * DAY, 700 * DAY])
@pytest.mark.parametrize("followers", [1, 2, 30])
def test_nothing_is_lost_after_a_real_gap(gap, followers):
    assert rejected(START + gap + np.arange(followers), STEADY[-15:].tolist()) == []


def test_sparse_shuffled_and_late_events_are_kept():
    random = np.random.default_rng(0)
    assert rejected(START + np.cumsum(random.exponential(2 * DAY, 200)).astype(int)) == []
    assert rejected(START + random.integers(0, 300 * DAY, 20_000)) == []
    assert rejected([*STEADY, START - 30 * DAY, *STEADY]) == []


def test_one_early_timestamp_does_not_move_the_clock():
    position = Position(0)
    advance(position, np.r_[STEADY, START + 20 * HOUR], NOW, MINUTE)
    assert STEADY[-15] <= position.clock <= STEADY[-1]


def at(offset, clock, **fields):
    return Position(offset, recent=[clock] * 3, **fields)


def test_a_partition_with_a_backlog_holds_the_others_back():
    frontier, ends = Frontier(), {"slow": 100, "fast": 100}
    for now in (NOW, NOW + HOUR):
        assert frontier.observe(ends, {"slow": at(5, START), "fast": at(100, START + DAY)}, now) == (
            START,
            False,
        )
    assert frontier.observe(ends, {"fast": at(100, START + DAY)}, NOW + 2 * HOUR).time is None


def test_an_idle_partition_holds_them_back_only_for_a_moment():
    frontier, positions = Frontier(), {"idle": at(5, START), "busy": at(100, START + DAY)}
    times = [
        frontier.observe({"idle": 5, "busy": 100}, positions, NOW + wait)
        for wait in (0, GRACE - 1, GRACE, DAY)
    ]
    assert times == [(START, True), (START, True), (START + DAY, True), (START + DAY, True)]


@pytest.mark.parametrize(
    ("live", "expected"), [(3, NOW + HOUR - SECOND), (1, NOW - SECOND), (0, NOW - SECOND)]
)
def test_the_wall_clock_takes_over_only_after_live_events(live, expected):
    positions = {"only": at(3, NOW - SECOND, arrived=NOW, live=live)}
    assert Frontier().observe({"only": 3}, positions, NOW + HOUR).time == expected
