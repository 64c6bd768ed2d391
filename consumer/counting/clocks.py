"""What time it is in one partition, by its messages. Producers that disagree give it two clocks."""

from collections.abc import Iterable
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from consumer.counting.outliers import NEIGHBOURS, fences
from consumer.state.checkpoints import Checkpoint, Leap
from consumer.times import MINUTE
from sketches.columns import Flags, Integers

FAIR_SHARE = 0.35
"""Of the traffic: more than one producer of three has, and well under a half."""
LEAP = 15 * MINUTE
"""A shorter step, or lead, is ordinary."""
LATELY = 10 * MINUTE
LIVE_EVENTS = 3

_STRIDE = 17
"""A prime, so that producers who take turns are all sampled."""
_SAMPLE = 256
_STEPS_EXAMINED = 256
_CONFIRMS_A_LEAP = 1000
_LATEST = 5
_STEADY_WITHIN = 0.2
_STEADY_STEPS = 0.75
_STEADY_SHARE = 0.08


class Clock(NamedTuple):
    """The latest messages of a partition that agree on the time."""

    checkpoint: Checkpoint
    time: int
    newest: int
    times: Integers
    weights: Integers
    """How many messages each of `times` stands for."""
    span: float
    """How much event time the sample covers. Infinite while it holds the partition's whole past."""
    is_live: bool

    @property
    def is_ahead(self) -> bool:
        """Of the wall clock."""
        return not self.is_live and self.time > self.checkpoint.arrived

    def messages(self, stop: int, length: float) -> float:
        """About how many there were in this much event time, up to `stop`."""
        if self.span < length and stop - length < self.time:
            # Timestamps that are stuck have no rate.
            return float(self.weights.sum()) * (length - max(stop - self.newest, 0)) / (self.span or inf)
        return float(self.weights[(self.times > stop - length) & (self.times <= stop)].sum())


class PartitionClocks(NamedTuple):
    own: Clock
    """The earliest that a fair share of its messages follow."""
    clocks: tuple[Clock, ...]
    """The earlier first. Two only if they keep their distance, as messages merely out of order do not."""
    is_skewed: bool = False
    """Both keep coming back, and each has a part in the traffic."""


def advance_clock(checkpoint: Checkpoint, times: Integers, now: int, live_within: int) -> None:
    """Move a partition's clock over the times of its next messages."""
    if not len(times):
        return
    known = np.concatenate([np.array(checkpoint.recent, np.int64), times])
    if not checkpoint.messages:
        checkpoint.began, checkpoint.messages = int(known[0]), len(checkpoint.recent)
    first = checkpoint.messages - len(checkpoint.recent)
    checkpoint.messages += len(times)
    checkpoint.leap = _last_leap(known, first) or checkpoint.leap
    thinned = known[:-NEIGHBOURS][-first % _STRIDE :: _STRIDE][-_SAMPLE:]
    checkpoint.sample = (checkpoint.sample + thinned.tolist())[-_SAMPLE:]
    checkpoint.recent = known[-NEIGHBOURS:].tolist()

    latest = times[-_SAMPLE * _STRIDE :]
    is_live = np.abs(latest - now) <= live_within
    for vote in is_live[-NEIGHBOURS:].tolist():
        checkpoint.live = min(checkpoint.live + 1, NEIGHBOURS) if vote else 0
    if is_live.any():
        checkpoint.last_live = int(latest[is_live][-1])
    checkpoint.arrived = now
    checkpoint.step = _step(checkpoint, live_within)


def _last_leap(times: Integers, first: int) -> Leap | None:
    """Measured from the median, so that the step back from one stray timestamp is none."""
    after = np.flatnonzero(np.abs(np.diff(times)) > LEAP)[-_STEPS_EXAMINED:] + 1
    if not len(after):
        return None
    before = np.sort(times[np.maximum(after[:, np.newaxis] - [1, 2, 3], 0)])[:, 1]
    real = np.flatnonzero(np.abs(times[after] - before) > LEAP)
    if not len(real):
        return None
    return Leap(int(before[real[-1]]), int(times[after[real[-1]]]), first + int(after[real[-1]]))


def _step(checkpoint: Checkpoint, live_within: int) -> int:
    """How far apart the partition's two clocks would be. Real gaps only ever lead forward."""
    back = -np.diff(checkpoint.sample + checkpoint.recent)
    for least in (max(LEAP, live_within), live_within):
        if (back > least).any():
            return _median(back[back > least])
    # Nor does a real gap lead from live events to ones that have yet to happen.
    lead = checkpoint.recent[-1] - checkpoint.arrived
    return lead if lead > live_within and checkpoint.arrived - checkpoint.last_live <= LATELY else 0


def read_clocks(checkpoint: Checkpoint) -> PartitionClocks | None:
    """None until there are two messages."""
    if len(checkpoint.recent) < 2:
        return None
    times = np.array(checkpoint.sample + checkpoint.recent)
    weights = np.repeat([_STRIDE, 1], [len(checkpoint.sample), len(checkpoint.recent)])
    is_later = _later_clock(checkpoint, times)
    if is_later is None:
        time, newest = _median(checkpoint.recent), _newest(checkpoint.recent)
        is_live = checkpoint.live >= LIVE_EVENTS or _was_live(checkpoint, time)
        only = Clock(checkpoint, time, newest, times, weights, _span(checkpoint, times), is_live)
        return PartitionClocks(only, (only,))

    span = max(_span(checkpoint, times[is_later]), _span(checkpoint, times[~is_later]))

    def clock(chosen: Flags) -> Clock:
        latest = times[chosen][-_LATEST:]
        time = _median(latest)
        is_live = _was_live(checkpoint, time) and abs(time - checkpoint.last_live) < checkpoint.step / 2
        newest = int(latest[latest < time + checkpoint.step / 2].max())
        return Clock(checkpoint, time, newest, times[chosen], weights[chosen], span, is_live)

    earlier, later = clock(~is_later), clock(is_later)
    share = earlier.weights.sum() / weights.sum()
    own, steps_back = earlier if share >= FAIR_SHARE else later, _steady_steps(times, checkpoint.step)
    if steps_back is None:
        only = own._replace(newest=_newest(checkpoint.recent), times=times, weights=weights)
        return PartitionClocks(only, (only,))
    is_common = min(share, 1 - share) >= _STEADY_SHARE and min(len(earlier.times), len(later.times)) >= 8
    return PartitionClocks(own, (earlier, later), steps_back > 1 and bool(is_common))


def _later_clock(checkpoint: Checkpoint, times: Integers) -> Flags | None:
    """Which of the times follow the later of two clocks. None if there is only one."""
    step = checkpoint.step
    if not step or checkpoint.live == NEIGHBOURS:
        return None
    steps = np.diff(times)
    turns = np.flatnonzero(np.abs(steps) > step / 2)
    rises = steps[turns] > 0
    if not rises.any():  # One step back is a clock that was mended.
        return None
    # A run of messages that ends with a step back was ahead. The last run is known by how it began.
    is_later, lengths = np.r_[~rises, rises[-1]], np.diff(np.r_[0, turns + 1, len(times)])
    in_sample = np.diff(np.r_[0, turns + 1, len(times)].clip(max=len(checkpoint.sample)))
    messages = lengths + (_STRIDE - 1) * in_sample
    if not rises[-1]:
        has_ended = messages[-1] > 2 * messages[:-1][~is_later[:-1]].max() + 4 * _STRIDE
    else:  # A longer step is a real gap, unless a second clock had a good part in what came before it.
        had_two = messages[:-1][is_later[:-1]].sum() >= _STEADY_SHARE * messages[:-1].sum()
        has_ended = steps[turns[-1]] > 2 * step and not (had_two and _steady_steps(times, step))
    return None if has_ended else np.repeat(is_later, lengths)


def _steady_steps(times: Integers, step: int) -> int | None:
    """How often the times step back. None unless that is mostly by the same distance."""
    back = -np.diff(times)
    back = back[back > min(_STEADY_WITHIN * step, LEAP)]
    alike = np.count_nonzero(np.abs(back - step) <= _STEADY_WITHIN * step)
    return len(back) if alike >= _STEADY_STEPS * len(back) else None


def _was_live(checkpoint: Checkpoint, time: int) -> bool:
    last, arrived = checkpoint.last_live, checkpoint.arrived
    return arrived - last <= LATELY and last - LATELY <= time <= max(last, arrived)


def _span(checkpoint: Checkpoint, times: Integers) -> float:
    if len(checkpoint.sample) < _SAMPLE:
        return inf
    ordered = np.sort(times[:-NEIGHBOURS] if len(times) > _SAMPLE // 2 else times)
    return 2 * float(ordered[len(ordered) * 3 // 4] - ordered[len(ordered) // 4])


def scatter(checkpoint: Checkpoint) -> int:
    """How far apart successive times usually are, on a topic that is sparse or out of order."""
    return _median([abs(second - first) for first, second in pairwise(checkpoint.recent)])


def settled_clock(checkpoint: Checkpoint) -> int | None:
    """The partition's time when no more messages are on their way."""
    if not checkpoint.step:
        return _median(checkpoint.recent) if len(checkpoint.recent) > 1 else None
    found = read_clocks(checkpoint)
    return found.own.time if found else None


def partition_clock(checkpoint: Checkpoint) -> int | None:
    """The time that its next messages are expected to have passed.

    A leap may be a real gap or a fast producer's first burst, and only the messages after it can tell.
    """
    found = read_clocks(checkpoint) if checkpoint.step else None
    time = found.clocks[0].time if found and found.is_skewed else settled_clock(checkpoint)
    leap = checkpoint.leap
    if time is None or leap is None or checkpoint.live >= LIVE_EVENTS:
        return time
    is_new = leap.start < leap.end and checkpoint.messages - leap.message < _CONFIRMS_A_LEAP
    return min(time, leap.start) if is_new else time


def last_time(checkpoints: Iterable[Checkpoint]) -> int | None:
    """The latest time that the end of the topic makes plausible, for when no more will come."""
    ends = []
    for checkpoint in checkpoints:
        found = read_clocks(checkpoint)
        if found and len(found.clocks) > 1:
            ends.append(found.own.newest)
        elif checkpoint.recent:
            ends.append(_newest(checkpoint.recent))
    return max(ends, default=None)


def _newest(recent: list[int]) -> int:
    return int(max(recent[-1], min(max(recent), fences(np.array([recent], float))[1][0])))


def _median(times: list[int] | Integers) -> int:
    return int(sorted(times)[(len(times) - 1) // 2])
