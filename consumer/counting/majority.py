"""Whose time a topic keeps when its clocks disagree, and which of them are off."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from consumer.counting.clocks import FAIR_SHARE, LATELY, LEAP, Clock, read_clocks, scatter
from consumer.state.checkpoints import Checkpoint, Feed
from consumer.times import DAY, MINUTE, SECOND

_SHORTEST_COMPARISON = 5 * MINUTE
_TELLING_SILENCE = 50
"""Messages. Partitions that were due fewer may be silent by chance."""
_SCATTERS = 6
_HANDOVER = MINUTE
_HANDOVER_SCATTERS = 12
"""On a sparse topic, the next message of all takes longer than a minute."""
_IDLE = 30 * SECOND
_SAME_DISTANCE = 0.1


class Majority:
    """Worked out from the checkpoints alone, so replicas agree."""

    def __init__(self, checkpoints: Mapping[Feed, Checkpoint], tolerance: int = 0) -> None:
        """Clocks within `tolerance` of each other agree."""
        self.partitions = {feed: found for feed, own in checkpoints.items() if (found := read_clocks(own))}
        least = min((scatter(checkpoints[feed]) for feed in self.partitions), default=0)
        is_mixed = any(found.is_skewed for found in self.partitions.values())
        self.ordinary = max(LEAP, tolerance, 0 if is_mixed else _SCATTERS * least)
        """A lead or a lag up to this says nothing of a clock."""
        clocks = sorted((c for own in self.partitions.values() for c in own.clocks), key=lambda c: c.time)
        self.arrived = max((clock.checkpoint.arrived for clock in clocks), default=0)

        live = sum(self._lately(clock) for clock in clocks if clock.is_live)
        ahead = sum(self._lately(clock) for clock in clocks if clock.is_ahead)
        self.live_share = live / (live + ahead) if live else 0
        """Of the messages that lately came either live or ahead of the wall clock."""
        possible = [clock for clock in clocks if not (clock.is_ahead and self.live_share >= FAIR_SHARE)]
        self.believed = possible[: self._count_believed(possible)]
        self.limit: int | None = None
        """Where their time ends, if there are clocks beyond it."""
        if len(self.believed) < len(clocks):
            edge = self.believed[-1].time
            halfway = (edge + min((c.time for c in clocks if c.time > edge), default=edge)) / 2
            self.limit = max([edge, *(clock.newest for clock in self.believed if clock.newest < halfway)])

    def _lately(self, clock: Clock) -> float:
        silence = self.arrived - clock.checkpoint.arrived
        return clock.messages(clock.newest, LATELY - silence) if silence < LATELY else 0

    def _count_believed(self, clocks: Sequence[Clock]) -> int:
        for count, (edge, leader) in enumerate(pairwise(clocks), 1):
            gap = leader.time - edge.time
            if self.ordinary < gap <= DAY:  # Time zones differ by less than that.
                ending = [clock for clock in clocks[:count] if clock.newest < leader.time - gap / 2]
                if ending and not _goes_on(ending, clocks[count:], gap):
                    return count
        return len(clocks)

    def skews(self, drained: Collection[Feed], trailing: Collection[Feed]) -> dict[Feed, int]:
        """How far the clocks that are off are ahead. `trailing` feeds were seen to be sent old messages."""
        return {
            feed: max(found, key=abs)
            for feed in self.partitions
            if (found := list(self._skews(feed, drained, feed in trailing)))
        }

    def _skews(self, feed: Feed, drained: Collection[Feed], is_trailing: bool) -> Iterator[int]:
        own, clocks, is_skewed = self.partitions[feed]
        checkpoint, kept = own.checkpoint, self.believed[-1]
        # A partition that is still being read may be anywhere, and one that is silent misleads no more.
        is_read = all(
            other in drained or found.own.time > kept.time for other, found in self.partitions.items()
        )
        if not is_read or self.arrived - checkpoint.arrived >= LATELY:
            return
        is_cut = self.limit is not None and clocks[-1].time > self.limit
        if is_skewed:
            if is_cut or checkpoint.step > self.ordinary:
                is_fast = is_cut or self._share_before(clocks[1].time - checkpoint.step // 2) > 0.5
                yield checkpoint.step if is_fast else -checkpoint.step
        elif self.limit is not None and own.time > self.limit:
            if kept.is_live:
                yield own.newest - checkpoint.arrived
            elif not checkpoint.leap or own.newest - checkpoint.leap.end >= _SHORTEST_COMPARISON:
                yield own.newest - self.limit  # Any sooner, it may be the first to wake after a night.
        elif (behind := kept.newest - max(checkpoint.recent)) > self.ordinary and not own.is_live:
            is_busy = own.messages(own.newest, behind) >= _TELLING_SILENCE
            if is_busy and (is_trailing or self._is_shifted(own, kept)):
                yield -behind

    def _share_before(self, time: int) -> float:
        traffic = [(clock.time, clock.messages(clock.newest, LATELY)) for clock in self.believed]
        return sum(count for at, count in traffic if at < time) / (sum(count for _, count in traffic) or 1)

    def _is_shifted(self, clock: Clock, kept: Clock) -> bool:
        """Whether a partition began as much earlier as it ends, or stepped back by that: it is not idle."""
        checkpoint, behind = clock.checkpoint, kept.newest - clock.newest
        shifts = [kept.checkpoint.began - checkpoint.began]
        if checkpoint.leap:
            shifts.append(checkpoint.leap.start - checkpoint.leap.end)
        return any(abs(shift - behind) <= _SAME_DISTANCE * behind for shift in shifts) and not any(
            _resumes_after(other.checkpoint, clock) for other in self.believed if other.time > clock.time
        )


def _goes_on(ending: Sequence[Clock], leaders: Sequence[Clock], gap: int) -> bool:
    """Whether the stream goes on in the leaders, and they are not just ahead of it."""
    edge = max(ending, key=lambda clock: clock.newest)
    heard = max(clock.checkpoint.arrived for clock in ending)
    for leader in leaders:
        own = leader.checkpoint
        if leader.is_live and own.arrived - heard > _IDLE:
            return True
        # It set out with them and never leapt, so it is they that have stopped.
        if own.messages and not own.leap and abs(own.began - edge.checkpoint.began) < gap / 2:
            return True
        if _takes_over(own, edge, ending):
            return True
    # Over no more time than the samples cover, and than the leaders have had since a real gap.
    run = max(int(np.ptp(c.times[(c.times > c.time - gap / 2) & (c.times <= c.newest)])) for c in leaders)
    length = min(gap, max(_SHORTEST_COMPARISON, min(run, *(clock.span for clock in (*ending, *leaders)))))
    before = sum(clock.messages(edge.newest, length) for clock in ending)
    # Leaders that are near each other are counted over the same time, or bursts in turn would add up.
    front = max(clock.newest for clock in leaders if clock.time <= leaders[0].time + gap / 2)
    after = sum(clock.messages(max(front, clock.newest), length) for clock in leaders)
    return before * gap / length < _TELLING_SILENCE or after >= FAIR_SHARE * (before + after)


def _takes_over(leader: Checkpoint, edge: Clock, ending: Sequence[Clock]) -> bool:
    """Whether partitions are written to in turn, as by a sticky partitioner, and it is the leader's turn."""
    earlier = [clock for clock in ending if clock.newest < edge.newest - _HANDOVER]
    if len(earlier) < len(ending) - 1 or not _resumes_after(leader, edge):
        return False
    has_waited = leader.leap is not None and leader.leap.start <= _resumed(edge.checkpoint)
    return has_waited or any(_resumes_after(edge.checkpoint, clock) for clock in earlier)


def _resumed(checkpoint: Checkpoint) -> int:
    return checkpoint.leap.end if checkpoint.leap else checkpoint.began


def _resumes_after(checkpoint: Checkpoint, other: Clock) -> bool:
    within = max(_HANDOVER, _HANDOVER_SCATTERS * scatter(other.checkpoint))
    return any(abs(start - other.newest) <= within for start in (checkpoint.began, _resumed(checkpoint)))
