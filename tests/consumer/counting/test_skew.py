"""The majority's time is kept when a producer's clock is off, and healthy traffic shows no skew."""

import os

import numpy as np
import pytest

from consumer.counting.watermark import Skew
from consumer.times import DAY, HOUR, MINUTE, SECOND
from tests.consumer.counting.simulation import Topic
from tests.traffic import START

SKEW = 3 * HOUR
EVENTS = 24_000
SEED = int(os.environ.get("TEST_SEED", 0))
MANNERS = ["backlog", "stream", "portions", "until caught up"]

# How many partitions, and in bursts of how many messages four producers take turns.
LAYOUTS = {
    "one of its own": (4, 1),
    "two of its own": (8, 1),
    "one of two": (2, 1),
    "on one that all use": (4, 1),
    "on two that all use": (4, 1),
    "interleaved": (4, 1),
    "bursts": (4, 100),
    "sticky bursts": (4, 100),
    "one partition": (1, 1),
    "one partition, in turn": (1, 1),
    "one partition, bursts": (1, 100),
    "one partition, long bursts": (1, 400),
}


def arrange(layout, count, random):
    """For each message, whether it is the fourth producer's, and its partition."""
    partitions, burst = LAYOUTS[layout]
    turns = np.arange(count) // burst
    producers = turns % 4 if burst > 1 or "in turn" in layout else random.integers(4, size=count)
    is_off, anywhere = producers == 3, random.integers(partitions, size=count)
    return is_off, {
        "one of its own": producers,
        "two of its own": 2 * producers + anywhere % 2,
        "one of two": is_off.astype(int),
        "on one that all use": np.where(is_off, 3, anywhere),
        "on two that all use": np.where(is_off, 2 + anywhere % 2, anywhere),
        "sticky bursts": anywhere[turns],
    }.get(layout, anywhere)


def steady(random, per_minute=100, count=EVENTS):
    return START + np.cumsum(random.exponential(MINUTE / per_minute, count)).astype(int)


@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("skew", "onset"), [(SKEW, 0), (SKEW, 6000), (-SKEW, 6000)])
def test_a_replay_keeps_the_time_of_the_majority(skew, onset, layout, manner):
    topic = Topic(LAYOUTS[layout][0], SEED)
    times = steady(topic.random)
    is_off, partitions = arrange(layout, EVENTS, topic.random)
    is_off[:onset] = False
    times = times // 2 * 2 + is_off  # So that a late one tells whose it is.
    topic.replay(times + skew * is_off, partitions, manner)
    assert times[~is_off][-1] - 5 * MINUTE <= topic.watermark <= times[-1]
    assert not np.isin(topic.late, times[~is_off]).any()
    assert topic.passed.skew.ahead == pytest.approx(skew, rel=0.1)
    assert set(topic.passed.skew.partitions) <= set(partitions[is_off])


def live(topic, layout, seconds, skew, per_second=200, share=None):
    is_off, partitions = arrange(layout, seconds * per_second, topic.random)
    if share:
        is_off = topic.random.random(len(is_off)) < share
    for part in np.split(np.arange(len(is_off)), seconds):
        topic.send(
            topic.now + np.arange(per_second) * SECOND // per_second + skew * is_off[part], partitions[part]
        )
        topic.round()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("skew", [SKEW, 5 * MINUTE, -SKEW])
def test_live_traffic_keeps_the_wall_clock_and_the_report_ends_with_the_skew(skew, layout):
    topic = Topic(LAYOUTS[layout][0], SEED, tolerance=10 * SECOND)
    live(topic, layout, 10, 0)
    live(topic, layout, 40, skew)
    assert topic.now - 8 * SECOND <= topic.watermark <= topic.now
    assert any(seen.ahead == pytest.approx(skew, rel=0.05) for seen in topic.skews)
    live(topic, layout, 30, 0)
    assert topic.passed.skew == Skew()


@pytest.mark.parametrize("partitions", [[0, 0], [0, 1]])
def test_half_of_the_events_hold_evaluation_to_the_wall_clock_also_when_they_stop(partitions):
    topic = Topic(2, SEED)
    for _ in range(60):
        topic.send(topic.now + np.tile([0, SKEW], 50), np.tile(partitions, 50))
        topic.round()
    for _ in range(60):
        topic.round()
    assert topic.now - 5 * SECOND <= topic.watermark <= topic.now


@pytest.mark.parametrize("layout", ["one of its own", "interleaved", "one partition, bursts"])
@pytest.mark.parametrize("in_utc", [0, 1])
def test_local_time_in_the_east_is_believed_even_against_one_producer(layout, in_utc):
    topic = Topic(LAYOUTS[layout][0], SEED)
    is_off, partitions = arrange(layout, 12_000, topic.random)
    for part in np.split(np.arange(12_000), 60):
        topic.send(topic.now + SKEW * ~(is_off[part] & bool(in_utc)), partitions[part])
        topic.round()
        assert topic.passed.live is None
    topic.drain()
    assert topic.watermark >= topic.now + SKEW - 15 * SECOND


@pytest.mark.parametrize("skew", [SKEW, 5 * MINUTE])
def test_a_whole_fleet_that_is_fast_is_believed_until_it_is_mended(skew):
    topic = Topic(4, SEED, tolerance=10 * SECOND)
    live(topic, "interleaved", 10, 0)
    live(topic, "interleaved", 120, skew, share=1)
    assert (topic.watermark > topic.now + skew - MINUTE, topic.passed.live) == (True, None)
    mended = topic.now
    live(topic, "interleaved", 3, 0)
    assert topic.passed.live is None
    live(topic, "interleaved", 5, 0)
    assert mended <= topic.passed.live[0] <= mended + SECOND
    assert (topic.passed.time <= topic.now, topic.passed.skew) == (True, Skew())


def healthy(kind, random):
    """Times and partitions."""
    times, anywhere, order = steady(random), random.integers(6, size=EVENTS), np.arange(EVENTS)
    nights = times + order // 5000 * 10 * HOUR
    fading = START + np.cumsum(np.linspace(8, 64, EVENTS) ** 2).astype(int)
    return {
        "steady": (times, anywhere),
        "busy": (steady(random, 100_000), anywhere),
        "sparse": (steady(random, 0.1), anywhere),
        "within the lateness": (times - random.integers(MINUTE, size=EVENTS), anywhere),
        "lopsided": (times, np.where(random.random(EVENTS) < 0.995, 0, anywhere)),
        "an idle partition": (times, np.where(order < 3000, anywhere, anywhere % 5)),
        "all but one idle": (
            times[(order < 6000) | (anywhere == 0)],
            anywhere[(order < 6000) | (anywhere == 0)],
        ),
        "nights": (nights, anywhere),
        "nights, one partition": (nights, anywhere * 0),
        "sticky, short runs": (times, anywhere[order // 40]),
        "sticky, long runs": (times, order // 2000 % 6),
        "sticky, one run each": (times, order // 4000),
        "sticky, uneven runs": (times, np.cumsum(random.random(EVENTS) < 1 / 1500) % 6),
        "sticky, fading traffic": (fading, order // 3000 % 6),
        "sticky, nights": (nights, order // 700 % 6),
    }[kind]


@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize(
    "kind",
    [
        *("steady", "busy", "sparse", "within the lateness", "lopsided", "an idle partition"),
        *("all but one idle", "nights", "nights, one partition", "sticky, short runs", "sticky, long runs"),
        *("sticky, one run each", "sticky, uneven runs", "sticky, fading traffic", "sticky, nights"),
    ],
)
def test_healthy_traffic_is_evaluated_to_its_end_and_shows_no_skew(kind, manner):
    topic = Topic(6, SEED)
    times, partitions = healthy(kind, topic.random)
    topic.replay(times, partitions, manner)
    assert topic.watermark >= times[-100:].min()
    assert (topic.late, topic.skews) == ([], set())


@pytest.mark.parametrize("manner", ["backlog", "stream"])
@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize(
    ("share", "longest"), [(1, 10 * MINUTE), (1, HOUR), (0.2, 3 * HOUR), (0.02, 30 * DAY)]
)
def test_messages_that_are_merely_out_of_order_show_no_skew(share, longest, partitions, manner):
    topic = Topic(partitions, SEED)
    times, random = steady(topic.random), topic.random
    delays = random.integers(longest, size=EVENTS) * (random.random(EVENTS) < share)
    topic.replay(times - delays, random.integers(partitions, size=EVENTS), manner)
    assert topic.watermark >= times[-1] - (longest if share == 1 else 0) - 5 * MINUTE
    assert not topic.skews


@pytest.mark.parametrize(("seconds_apart", "run"), [(30, 100), (120, 100)])
def test_a_sparse_topic_that_is_written_in_turn_is_evaluated_to_its_end(seconds_apart, run):
    for seed in range(20):
        random, topic = np.random.default_rng(seed), Topic(3)
        times = START + np.cumsum(random.exponential(seconds_apart * 1000, 3000)).astype(int)
        turns = np.repeat(random.integers(3, size=3000), random.integers(run // 2, run * 3 // 2, 3000))
        topic.send(times, turns[:3000])
        topic.round(finishing=True)
        assert topic.passed.time == times[-1]
