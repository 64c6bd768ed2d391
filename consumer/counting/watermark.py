"""The watermark: when a bucket closes. Nothing else decides that.

1. Each partition has a clock, which follows the median of its recent event times (`clocks`).
2. A topic's watermark is the time that all its partitions have passed. A drained one follows the others, or
   the wall clock if events were arriving live. Clocks that are ahead of the `majority` count for nothing.
3. A bucket closes when the watermark has passed its end by the allowed lateness.
"""

from collections import deque
from collections.abc import Collection, Mapping
from math import inf
from typing import NamedTuple

from consumer.config.spec import ModelSpec
from consumer.counting.clocks import LATELY, LIVE_EVENTS, last_time, partition_clock, settled_clock
from consumer.counting.majority import Majority
from consumer.state.checkpoints import Checkpoint, Feed
from consumer.state.totals import Totals
from consumer.times import DAY, HOUR, MINUTE, SECOND

GRACE = 5 * SECOND
"""Producers write to partitions in turn, so a partition that is drained may only be waiting for its turn."""
_JUST_NOW = 2 * SECOND
_OUTAGE = 10 * SECOND
_AFTER_AN_OUTAGE = MINUTE
"""Producers may take this long to deliver what they held while the brokers were away."""
_BUCKETS_AHEAD = 10
_A_BATCH = 20
_SLOWEST_DELIVERY = HOUR
_SHARE_TO_GO_BACK = 0.45
"""Well over the share that holds evaluation to the wall clock, so that it does not go to and fro."""


def live_within(spec: ModelSpec) -> int:
    """An event is live if it is counted this close to its timestamp."""
    return max(spec.lateness + spec.bucket, 10 * SECOND)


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


class Skew(NamedTuple):
    """Clocks that disagree with the time that is kept."""

    ahead: int = 0
    """By how much the worst does. Negative for one that is behind."""
    partitions: tuple[int, ...] = ()


class Passed(NamedTuple):
    """How far one topic has been read."""

    time: int | None
    caught_up: bool
    """Everything that the topic held a moment ago has been counted."""
    skew: Skew = Skew()
    live: tuple[int, int] | None = None
    """From when to when events have been arriving live, if they are."""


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
    skew: Skew = Skew()
    live: tuple[int, int] | None = None
    held_since: int | None = None
    """Since when, by the wall clock, an open transaction has kept a partition from being read."""

    @classmethod
    def of(
        cls, checkpoints: Mapping[Feed, Checkpoint], events: Passed, labels: Passed, finishing: bool, lag: int
    ) -> "Watermark":
        caught_up = finishing or (events.caught_up and labels.caught_up)
        return cls(checkpoints, events.time, labels.time, caught_up, finishing, lag, events.skew, events.live)

    def to_reopen(self, spec: ModelSpec, closed: int | None, now: int) -> range:
        """The buckets that live events are filling, if evaluation is further ahead than those can take it."""
        if closed is None or self.events is None or self.live is None:
            return range(0)
        since, present = self.live[0], max(self.live[1], now)
        if not self.events <= present + live_within(spec) < closed * spec.bucket - live_within(spec):
            return range(0)
        return range((since - spec.lateness) // spec.bucket, (present + live_within(spec)) // spec.bucket + 1)

    def first_open_bucket(self, spec: ModelSpec, totals: Totals, closed: int | None, now: int) -> int | None:
        """All earlier ones are due to close."""
        if self.events is None:
            return None
        filled = totals.open_from(closed)
        if self.finishing:
            if spec.version is not None:  # Its time goes on with its model's, also after a rollback.
                filled = [*filled, self.events // spec.bucket]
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
    times = [last_time([own]) if finishing else settled_clock(own) for own in (events, labels)]
    return Watermark({}, times[0], times[1], caught_up=finishing, finishing=finishing)


class _Observation(NamedTuple):
    at: int
    ends: Mapping[Feed, int]
    newest_clock: int | None
    limit: int | None


class WatermarkTracker:
    """A partition with unread messages stands at its own clock. A drained one follows the others."""

    def __init__(self, grace: int = GRACE) -> None:
        self._grace = grace
        self._observations: deque[_Observation] = deque()
        self._wall_clock_from = 0
        self._live_since: int | None = None
        self._trailing: set[Feed] = set()

    def observe(
        self,
        ends: Mapping[Feed, int],
        checkpoints: Mapping[Feed, Checkpoint],
        now: int,
        allowance: int = 0,
        *,
        tolerance: int = 0,
        finishing: bool = False,
    ) -> Passed:
        """`ends` are the end offsets at the wall time `now`. Live events may take `allowance` to arrive."""
        majority = Majority(checkpoints, tolerance)
        offsets = {feed: checkpoints[feed].offset if feed in checkpoints else 0 for feed in ends}
        clocks = {feed: partition_clock(checkpoint) for feed, checkpoint in checkpoints.items()}
        # With nothing unread, a partition need not wait for the slower of its two clocks.
        reached = clocks | {
            feed: found.own.time for feed, found in majority.partitions.items() if found.clocks[1:]
        }
        self._remember(_Observation(now, ends, _latest(*reached.values()), majority.limit))

        # What was already in the topic a grace period ago has had time to reach every partition.
        settled, others = self._observations[0], None
        if settled.at <= now - self._grace:
            quiet = {
                feed: found.own.time
                for feed, found in majority.partitions.items()
                if offsets[feed] <= settled.ends.get(feed, 0)
            }
            reached |= {feed: time for feed, time in quiet.items() if offsets[feed] >= ends[feed]}
            # While a portion is on its way to the partitions, a minority may look like more for a moment.
            others = _capped(
                _latest(settled.newest_clock, *(reached[feed] for feed in quiet)),
                *(seen.limit for seen in self._observations),
            )
        delay = _live_delay(checkpoints.values(), majority) if now >= self._wall_clock_from else None
        times, drained = [], set()
        for feed, offset in offsets.items():
            drained_at = _latest(
                *(seen.at for seen in self._observations if offset >= seen.ends.get(feed, inf))
            )
            if drained_at is not None:
                drained.add(feed)
            is_drained = drained_at is not None and drained_at >= now - _JUST_NOW
            times.append(
                _latest(
                    _capped((reached if is_drained else clocks).get(feed), majority.limit),
                    others if is_drained else None,
                    None if drained_at is None or delay is None else drained_at - max(delay, allowance),
                )
            )
        time = None if None in times else _capped(*times) if times else None
        if finishing:
            time, drained = _capped(last_time(checkpoints.values()), majority.limit), set(ends)
        caught_up = len(drained) == len(ends)
        skew = self._skew(majority, drained)
        return Passed(time, caught_up, skew, self._live(majority) if caught_up else None)

    def _skew(self, majority: Majority, drained: Collection[Feed]) -> Skew:
        """A slow clock differs from an idle partition in that its messages keep coming."""
        settled = self._observations[0]
        passed = _capped(settled.newest_clock, settled.limit)
        for feed, found in majority.partitions.items():
            if passed is None or found.own.newest >= passed - majority.ordinary:
                self._trailing.discard(feed)
            elif feed in drained and found.own.checkpoint.offset > settled.ends.get(feed, inf):
                self._trailing.add(feed)
        skews = majority.skews(drained, self._trailing)
        return Skew(max(skews.values(), key=abs, default=0), tuple(sorted(f.partition.number for f in skews)))

    def _live(self, majority: Majority) -> tuple[int, int] | None:
        """One burst is not enough: live events must have kept coming for a grace period."""
        live = [clock.checkpoint for clock in majority.believed if clock.is_live]
        if not live or majority.live_share < _SHARE_TO_GO_BACK:
            self._live_since = None
            return None
        latest = max(checkpoint.arrived for checkpoint in live)
        since = self._live_since = self._live_since or latest
        if latest - since < self._grace:
            return None
        # A step back from the future shows when the clock was mended.
        leaps = [
            own.leap for own in live if own.leap and own.leap.start > latest > own.leap.end > latest - DAY
        ]
        return min([max(since, latest - LATELY), *(leap.end for leap in leaps)]), latest

    def _remember(self, observation: _Observation) -> None:
        observations = self._observations
        if observations and observation.at - observations[-1].at > _OUTAGE:
            observations.clear()
            self._wall_clock_from = observation.at + _AFTER_AN_OUTAGE
        observations.append(observation)
        while len(observations) > 1 and observations[1].at <= observation.at - self._grace:
            observations.popleft()


def _live_delay(checkpoints: Collection[Checkpoint], majority: Majority) -> int | None:
    """How far behind the wall clock the newest event was counted. None unless it arrived live."""
    if majority.limit is not None or any(found.is_skewed for found in majority.partitions.values()):
        # The newest event may be the minority's.
        kept = majority.believed[-1]
        return max(kept.checkpoint.arrived - kept.newest, 0) if kept.is_live else None
    latest = max(checkpoints, key=lambda checkpoint: checkpoint.arrived, default=None)
    if latest is None or not latest.live:
        return None
    enough = min(LIVE_EVENTS, sum(len(checkpoint.recent) for checkpoint in checkpoints))
    if sum(checkpoint.live for checkpoint in checkpoints) < enough:
        return None  # One event of a replay, stamped with today's date.
    return max(latest.arrived - latest.recent[-1], 0)


def _capped(time: int | None, *limits: int | None) -> int | None:
    return None if time is None else min([time, *(limit for limit in limits if limit is not None)])


def _latest(*times: int | None) -> int | None:
    return max((time for time in times if time is not None), default=None)
