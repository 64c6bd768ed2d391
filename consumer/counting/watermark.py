"""The event time that every partition of a topic has passed."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from math import inf
from typing import NamedTuple

import numpy as np

from consumer.counting.outliers import fences
from consumer.state.checkpoints import Checkpoint, Feed
from consumer.times import MINUTE, SECOND

GRACE = 5 * SECOND
"""Producers write to partitions in turn, so a partition that is drained may only be waiting for its turn."""
_LATELY = 2 * SECOND
_LIVE_EVENTS = 3
_OUTAGE = 10 * SECOND
_AFTER_AN_OUTAGE = MINUTE
"""Producers may take this long to deliver what they held while the brokers were away."""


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
        self, ends: Mapping[Feed, int], positions: Mapping[Feed, Checkpoint], now: int, patience: int = 0
    ) -> Passed:
        """`ends` are the end offsets at the wall time `now`. Live events may take `patience` to arrive."""
        clocks = {
            feed: clock for feed, position in positions.items() if (clock := position.clock) is not None
        }
        offsets = {feed: positions[feed].offset if feed in positions else 0 for feed in ends}
        self._remember(_Observation(now, ends, max(clocks.values(), default=None)))

        # What was already in the topic a grace period ago has had time to reach every partition.
        settled = self._observations[0]
        settled_clocks = [
            clock for feed, clock in clocks.items() if offsets[feed] <= settled.ends.get(feed, 0)
        ]
        others = _latest(settled.newest_clock, *settled_clocks) if settled.at <= now - self._grace else None
        if others is not None and any(position.live for position in positions.values()):
            others = min(others, now)  # One producer's fast clock must not make the others' events late.
        delay = _live_delay(positions.values()) if now >= self._wall_clock_from else None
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
                    None if drained_at is None or delay is None else drained_at - max(delay, patience),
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


def last_time(positions: Iterable[Checkpoint]) -> int | None:
    """The latest time that the end of the topic makes plausible, for when no more will come."""
    recent = [np.array([position.recent], float) for position in positions if position.recent]
    return _latest(*(int(max(times[0, -1], min(times.max(), fences(times)[1][0]))) for times in recent))


def _live_delay(positions: Collection[Checkpoint]) -> int | None:
    """How far behind the wall clock the newest event was counted. None unless it arrived live."""
    latest = max(positions, key=lambda position: position.arrived, default=None)
    if latest is None or not latest.live:
        return None
    enough = min(_LIVE_EVENTS, sum(len(position.recent) for position in positions))
    if sum(position.live for position in positions) < enough:
        return None  # One event of a replay, stamped with today's date.
    return max(latest.arrived - latest.recent[-1], 0)


def _latest(*times: int | None) -> int | None:
    return max((time for time in times if time is not None), default=None)
