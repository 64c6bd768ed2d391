"""The watermark: when a bucket closes. Nothing else decides that.

1. Each partition has a clock, which follows the median of its recent event times.
2. A topic's watermark is the time that all its partitions have passed. A drained one follows the others, or
   the wall clock if events were arriving live.
3. A bucket closes when the watermark has passed its end by the allowed lateness.
"""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from math import inf
from typing import NamedTuple

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.counting.outliers import NEIGHBOURS, fences
from consumer.state.checkpoints import Checkpoint, Feed
from consumer.state.totals import Totals
from consumer.times import DAY, HOUR, MINUTE, SECOND
from sketches.columns import Integers

GRACE = 5 * SECOND
"""Producers write to partitions in turn, so a partition that is drained may only be waiting for its turn."""
_LATELY = 2 * SECOND
_LIVE_EVENTS = 3
_OUTAGE = 10 * SECOND
_AFTER_AN_OUTAGE = MINUTE
"""Producers may take this long to deliver what they held while the brokers were away."""
_BUCKETS_AHEAD = 10
_A_BATCH = 20
_SLOWEST_DELIVERY = HOUR


def advance_clock(checkpoint: Checkpoint, times: Integers, now: int, live_within: int) -> None:
    """Move a partition's clock over the times of its next messages."""
    newest = times[-NEIGHBOURS:].tolist()
    for time in newest:
        checkpoint.live = min(checkpoint.live + 1, NEIGHBOURS) if abs(now - time) <= live_within else 0
        checkpoint.arrived = now
    checkpoint.recent = (checkpoint.recent + newest)[-NEIGHBOURS:]


def partition_clock(checkpoint: Checkpoint) -> int | None:
    recent = checkpoint.recent
    return sorted(recent)[(len(recent) - 1) // 2] if len(recent) > 1 else None


def note_delivery(
    totals: Totals, by_bucket: Mapping[int, int], closed: int | None, length: int, now: int
) -> None:
    """Remember how long a batch of events took that came after its bucket had closed."""
    late = sum(count for bucket, count in by_bucket.items() if closed is not None and bucket < closed)
    took = now - min(by_bucket) * length
    if late >= _A_BATCH and delivery_allowance(totals, now) <= took <= _SLOWEST_DELIVERY:
        totals.slow_delivery = took, now


def delivery_allowance(totals: Totals, now: int) -> int:
    """How long the wall clock waits for a producer that has been seen to deliver in batches."""
    took, seen = totals.slow_delivery
    return took if now - seen < DAY else 0


class LabelWatermark(NamedTuple):
    """Event times before which everything has been counted, but for late messages."""

    predictions: int
    """Drift has been evaluated up to here."""
    labels: int | None
    """None without a label topic, or while nothing is known of it."""
    finishing: bool
    caught_up: bool = False


class Watermark(NamedTuple):
    """How far a model's topics have been read, in event time."""

    checkpoints: Mapping[Feed, Checkpoint]
    """What the times below were worked out from."""
    events: int | None
    labels: int | None = None
    caught_up: bool = False
    finishing: bool = False
    """The input has ended, as in a backtest: close what is left."""
    lag: int = 0

    def first_open_bucket(self, spec: ModelSpec, totals: Totals, closed: int | None, now: int) -> int | None:
        """All earlier ones are due to close."""
        if self.events is None:
            return None
        filled = totals.open_from(closed)
        if self.finishing:
            return max(
                (b + 1 for b in filled if b * spec.bucket <= self.events + spec.lateness), default=None
            )
        # A burst of early timestamps must not close buckets that have yet to happen. A stream that keeps
        # ahead of the wall clock, as local times east of Greenwich do, is believed.
        present = now // spec.bucket
        keeps_ahead = (closed or 0) > present or sum(b > present for b in filled) >= _BUCKETS_AHEAD
        return ((self.events if keeps_ahead else min(self.events, now)) - spec.lateness) // spec.bucket

    def for_labels(self, spec: ModelSpec, closed: int, has_more: bool) -> LabelWatermark:
        labels = None if self.labels is None else self.labels - spec.lateness
        return LabelWatermark(
            closed * spec.bucket, labels, self.finishing and not has_more, self.caught_up and not has_more
        )


def replay_watermark(events: Checkpoint, labels: Checkpoint, finishing: bool) -> Watermark:
    """A replay has one partition for each topic, and no wall clock."""
    times = [last_time([own]) if finishing else partition_clock(own) for own in (events, labels)]
    return Watermark({}, times[0], times[1], caught_up=finishing, finishing=finishing)


class Passed(NamedTuple):
    time: int | None
    caught_up: bool
    """Everything that the topic held a moment ago has been counted."""


class _Observation(NamedTuple):
    at: int
    ends: Mapping[Feed, int]
    newest_clock: int | None


class WatermarkTracker:
    """A partition with unread messages stands at its own clock. A drained one follows the others."""

    def __init__(self, grace: int = GRACE) -> None:
        self._grace = grace
        self._observations: deque[_Observation] = deque()
        self._wall_clock_from = 0

    def observe(
        self, ends: Mapping[Feed, int], checkpoints: Mapping[Feed, Checkpoint], now: int, allowance: int = 0
    ) -> Passed:
        """`ends` are the end offsets at the wall time `now`. Live events may take `allowance` to arrive."""
        clocks = {
            feed: clock
            for feed, checkpoint in checkpoints.items()
            if (clock := partition_clock(checkpoint)) is not None
        }
        offsets = {feed: checkpoints[feed].offset if feed in checkpoints else 0 for feed in ends}
        self._remember(_Observation(now, ends, max(clocks.values(), default=None)))

        # What was already in the topic a grace period ago has had time to reach every partition.
        settled = self._observations[0]
        settled_clocks = [
            clock for feed, clock in clocks.items() if offsets[feed] <= settled.ends.get(feed, 0)
        ]
        others = _latest(settled.newest_clock, *settled_clocks) if settled.at <= now - self._grace else None
        if others is not None and any(checkpoint.live for checkpoint in checkpoints.values()):
            others = min(others, now)  # One producer's fast clock must not make the others' events late.
        delay = _live_delay(checkpoints.values()) if now >= self._wall_clock_from else None
        times, caught_up = [], True
        for feed, offset in offsets.items():
            drained_at = _latest(
                *(seen.at for seen in self._observations if offset >= seen.ends.get(feed, inf))
            )
            caught_up &= drained_at is not None
            times.append(
                _latest(
                    clocks.get(feed),
                    None if drained_at is None or drained_at < now - _LATELY else others,
                    None if drained_at is None or delay is None else drained_at - max(delay, allowance),
                )
            )
        known = [time for time in times if time is not None]
        return Passed(min(known) if known and len(known) == len(times) else None, caught_up)

    def _remember(self, observation: _Observation) -> None:
        observations = self._observations
        if observations and observation.at - observations[-1].at > _OUTAGE:
            observations.clear()
            self._wall_clock_from = observation.at + _AFTER_AN_OUTAGE
        observations.append(observation)
        while len(observations) > 1 and observations[1].at <= observation.at - self._grace:
            observations.popleft()


def last_time(checkpoints: Iterable[Checkpoint]) -> int | None:
    """The latest time that the end of the topic makes plausible, for when no more will come."""
    recent = [np.array([checkpoint.recent], float) for checkpoint in checkpoints if checkpoint.recent]
    return _latest(*(int(max(times[0, -1], min(times.max(), fences(times)[1][0]))) for times in recent))


def _live_delay(checkpoints: Collection[Checkpoint]) -> int | None:
    """How far behind the wall clock the newest event was counted. None unless it arrived live."""
    latest = max(checkpoints, key=lambda checkpoint: checkpoint.arrived, default=None)
    if latest is None or not latest.live:
        return None
    enough = min(_LIVE_EVENTS, sum(len(checkpoint.recent) for checkpoint in checkpoints))
    if sum(checkpoint.live for checkpoint in checkpoints) < enough:
        return None  # One event of a replay, stamped with today's date.
    return max(latest.arrived - latest.recent[-1], 0)


def _latest(*times: int | None) -> int | None:
    return max((time for time in times if time is not None), default=None)
