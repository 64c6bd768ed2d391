"""The event time that every partition of a topic has passed."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from consumer.counting.clock import fences
from consumer.state.progress import Feed, Position
from consumer.times import SECOND

GRACE = 5 * SECOND
"""Producers write to partitions in turn, so a partition that is drained may only be waiting for its turn."""
_LIVE_EVENTS = 3


class Passed(NamedTuple):
    time: int | None
    caught_up: bool
    """Everything that the topic held a moment ago has been counted."""


class _Observation(NamedTuple):
    at: int
    ends: Mapping[Feed, int]
    newest_clock: int | None


class Frontier:
    """A partition with unread messages stands at its own clock. A drained one follows the others."""

    def __init__(self, grace: int = GRACE) -> None:
        self._grace = grace
        self._observations: deque[_Observation] = deque()

    def observe(self, ends: Mapping[Feed, int], positions: Mapping[Feed, Position], now: int) -> Passed:
        """`ends` is each partition's end offset at the wall time `now`."""
        clocks = {
            feed: clock for feed in ends if feed in positions and (clock := positions[feed].clock) is not None
        }
        offsets = {feed: positions[feed].offset if feed in positions else 0 for feed in ends}
        observations = self._observations
        observations.append(_Observation(now, ends, max(clocks.values(), default=None)))
        while len(observations) > 1 and observations[1].at <= now - self._grace:
            observations.popleft()

        # What was already in the topic a grace period ago has had time to reach every partition.
        settled = observations[0]
        settled_clocks = [
            clock for feed, clock in clocks.items() if offsets[feed] <= settled.ends.get(feed, 0)
        ]
        others = _latest(settled.newest_clock, *settled_clocks) if settled.at <= now - self._grace else None
        delay = _live_delay([positions[feed] for feed in ends if feed in positions])
        times, caught_up = [], True
        for feed, offset in offsets.items():
            drained_at = max(
                (seen.at for seen in observations if offset >= seen.ends.get(feed, 0) and feed in seen.ends),
                default=None,
            )
            caught_up &= drained_at is not None
            by_wall = None if drained_at is None or delay is None else drained_at - delay
            times.append(_latest(clocks.get(feed), by_wall, others if drained_at == now else None))
        known = [time for time in times if time is not None]
        return Passed(min(known) if known and len(known) == len(times) else None, caught_up)


def last_time(positions: Iterable[Position]) -> int | None:
    """The latest time that the end of the topic makes plausible, for when no more will come."""
    recent = [np.array([position.recent], float) for position in positions if position.recent]
    return _latest(*(int(max(times.max(), fences(times)[1][0])) for times in recent))


def _live_delay(positions: list[Position]) -> int | None:
    """How far behind the wall clock the newest event was counted. None unless it arrived live."""
    latest = max(positions, key=lambda position: position.arrived, default=None)
    if latest is None or not latest.live:
        return None
    if sum(position.live for position in positions) < min(
        _LIVE_EVENTS, sum(len(p.recent) for p in positions)
    ):
        return None  # One event of a replay, stamped with today's date.
    return max(latest.arrived - latest.recent[-1], 0)


def _latest(*times: int | None) -> int | None:
    return max((time for time in times if time is not None), default=None)
