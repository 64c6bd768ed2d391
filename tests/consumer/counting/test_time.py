"""Partition clocks, and when a bucket may close."""

import numpy as np
import pytest

from consumer.counting.clocks import advance_clock, last_time, partition_clock
from consumer.counting.outliers import find_outliers
from consumer.counting.watermark import (
    GRACE,
    Passed,
    WatermarkTracker,
    delivery_allowance,
    note_delivery,
)
from consumer.kafka.messages import Partition
from consumer.state.checkpoints import Checkpoint, Feed
from consumer.state.totals import Totals
from consumer.times import DAY, HOUR, MINUTE, SECOND, parse_instant
from tests import traffic
from tests.traffic import START

NOW = START + 700 * DAY
STEADY = START + np.arange(100) * SECOND


def rejected(times, recent=()):
    judgement = find_outliers(np.array(times), recent, NOW)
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
    position = Checkpoint(0)
    advance_clock(position, np.r_[STEADY, START + 20 * HOUR], NOW, MINUTE)
    assert STEADY[-15] <= partition_clock(position) <= STEADY[-1]


def at(offset, clock, **fields):
    return Checkpoint(offset, recent=[clock] * 3, **fields)


def test_a_partition_with_a_backlog_holds_the_others_back():
    tracker, ends = WatermarkTracker(), {"slow": 100, "fast": 100}
    for now in (NOW, NOW + GRACE):
        assert tracker.observe(ends, {"slow": at(5, START), "fast": at(100, START + DAY)}, now) == Passed(
            START,
            False,
        )
    assert tracker.observe(ends, {"fast": at(100, START + DAY)}, NOW + 2 * HOUR).time is None


def test_an_idle_partition_holds_them_back_only_for_a_moment():
    tracker, positions = WatermarkTracker(), {"idle": at(5, START), "busy": at(100, START + DAY)}
    times = [
        tracker.observe({"idle": 5, "busy": 100}, positions, NOW + wait)
        for wait in (0, GRACE - 1, GRACE, 2 * GRACE)
    ]
    assert times == [Passed(time, True) for time in (START, START, START + DAY, START + DAY)]


@pytest.mark.parametrize(
    ("live", "expected"), [(3, NOW + HOUR - SECOND), (1, NOW - SECOND), (0, NOW - SECOND)]
)
def test_the_wall_clock_takes_over_only_after_live_events(live, expected):
    positions = {"only": at(3, NOW - SECOND, arrived=NOW, live=live)}
    assert WatermarkTracker().observe({"only": 3}, positions, NOW + HOUR).time == expected


def test_the_wall_clock_waits_for_producers_after_an_outage():
    tracker, positions = WatermarkTracker(), {"only": at(3, NOW, arrived=NOW, live=3)}
    tracker.observe({"only": 3}, positions, NOW)
    back = NOW + 10 * MINUTE
    times = [
        tracker.observe({"only": 3}, positions, back + wait).time for wait in range(0, 2 * MINUTE, 5 * SECOND)
    ]
    assert set(times[:12]) == {NOW}
    assert times[12] == back + MINUTE


def test_the_wall_clock_learns_to_wait_for_a_producer_that_sends_in_batches():
    totals, minute = Totals(), NOW // MINUTE

    def deliver(by_bucket, closed):
        totals.add_events(by_bucket, closed, NOW)
        note_delivery(totals, by_bucket, closed, MINUTE, NOW)

    deliver({minute - 30: 1}, minute)
    assert delivery_allowance(totals, NOW) == 0
    deliver(dict.fromkeys(range(minute - 5, minute), 100), minute - 1)
    assert (totals.late, delivery_allowance(totals, NOW), delivery_allowance(totals, NOW + DAY)) == (
        401,
        5 * MINUTE,
        0,
    )
    positions = {"only": at(3, NOW, arrived=NOW, live=3)}
    assert (
        WatermarkTracker()
        .observe({"only": 3}, positions, NOW + 4 * MINUTE, delivery_allowance(totals, NOW))
        .time
        == NOW
    )


def test_a_busy_partition_without_times_follows_the_others():
    tracker = WatermarkTracker()
    for second in range(10):
        positions = {"ours": at(second, START + second), "junk": Checkpoint(10 * second)}
        passed = tracker.observe({"ours": second, "junk": 10 * second + 3}, positions, NOW + second * SECOND)
    assert passed.time == START + 4


def test_a_fast_clock_in_one_partition_is_not_lent_to_the_live_ones():
    fast, right = (Feed("events", Partition("predictions", number)) for number in range(2))
    positions = {fast: at(9, NOW + 9 * HOUR), right: at(9, NOW, arrived=NOW, live=9)}
    assert WatermarkTracker(0).observe({fast: 9, right: 9}, positions, NOW).time == NOW


def test_buckets_ahead_of_the_wall_clock_close_only_for_a_stream_that_keeps_ahead(bench):
    model, ahead = bench(), traffic.draw(2000, start=START + 9 * HOUR)
    model.now = START + 10 * MINUTE
    model.count(traffic.draw(1000))
    model.count(traffic.part(ahead, slice(50)))
    model.close(START + 9 * HOUR)
    assert model.report().evaluated_until == START + 9 * MINUTE
    model.count(traffic.part(ahead, slice(50, None)))
    model.close(START + 9 * HOUR + 20 * MINUTE)
    assert model.report().windows["1h"].events == 2000


def test_the_last_bucket_is_not_that_of_one_early_timestamp():
    assert (
        last_time([Checkpoint(0, recent=[*STEADY[:12], START + 20 * HOUR, *STEADY[12:14]])]) < START + MINUTE
    )


def test_unset_times_are_rejected_however_many_there_are():
    assert len(rejected([parse_instant("0001-01-01T00:00:00Z")] * 200)) == 200


def test_timestamps_that_are_stuck_are_noticed(bench):
    model, stuck = bench(), traffic.draw(100) | {"ts": np.full(100, START)}
    for _ in range(15):
        assert not model.report().stalled
        model.count(stuck)
        model.now += MINUTE
    model.count(stuck)
    assert model.report().stalled
    model.close(START + MINUTE)
    assert not model.report().stalled


def test_a_stream_may_walk_into_the_future_but_not_leap():
    walk = NOW + np.arange(72) * HOUR
    assert rejected([*walk, *np.full(20, NOW + 5 * DAY)]) == list(range(72, 92))
    assert rejected(walk + 3 * DAY, walk[-15:].tolist()) == []
