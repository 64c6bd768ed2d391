"""Keeps wrong timestamps away from a partition's clock, without losing the events after a real gap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from consumer.times import DAY
from sketches.columns import Flags, Floats, Integers

NEIGHBOURS = 15
FUTURE = "future_timestamp"
STRAY = "stray_timestamp"

_AHEAD = DAY
_AHEAD_UNCONFIRMED = 30 * DAY
_BEHIND = 365 * DAY


class Outliers(NamedTuple):
    future: Flags
    """More than a day ahead of the wall clock, and of the events that lead up to it."""
    stray: Flags
    """Before 1970, or far from the events both before and after it in its partition."""
    wants_more: bool
    """A jump lies so near the end that the next messages would give a surer answer."""


def find_outliers(times: Integers, recent: Sequence[int], now: int) -> Outliers:
    future = times > _reach(times, max([now, *recent]))
    stray = times < 0  # Such as the year 1, which is the unset time of Go and .NET.
    rows = np.flatnonzero(~(future | stray))
    known = np.concatenate([np.array(recent, np.int64), times[rows]])
    if len(known) < 4:  # Too few to outvote anything but a clock that was never set.
        return Outliers(future, times <= 0, wants_more=True)
    jumps = np.abs(np.diff(known, append=known[-1])) > _AHEAD
    if not jumps.any():
        return Outliers(future, stray, wants_more=False)
    near_jump = np.convolve(jumps, np.ones(2 * NEIGHBOURS + 1, bool))[NEIGHBOURS:-NEIGHBOURS]
    suspects = np.flatnonzero(near_jump[len(recent) :])
    at = suspects + len(recent)
    around = sliding_window_view(np.pad(known.astype(float), NEIGHBOURS, constant_values=np.nan), NEIGHBOURS)
    (low_before, high_before), (low_after, high_after) = (
        fences(around[at]),
        fences(around[at + NEIGHBOURS + 1]),
    )
    time = known[at]
    ahead = time > np.fmax(high_before, high_after) + _AHEAD
    is_last = np.isnan(high_after)
    resumed = (time < high_before + _AHEAD_UNCONFIRMED) | (time > now - _AHEAD)
    stray[rows[suspects]] = (ahead & ~(is_last & resumed)) | (time < np.fmin(low_before, low_after) - _BEHIND)
    return Outliers(future, stray, wants_more=bool(jumps[-NEIGHBOURS:].any()))


def _reach(times: Integers, known: int) -> int:
    """How far times are believed: a stream may walk into the future, as load tests do, but not leap."""
    if not len(times) or times.max() <= known + _AHEAD:
        return known + _AHEAD
    steps = np.r_[known, np.sort(times[times > known])]
    return int(steps[np.argmax(np.diff(steps, append=2**62) > _AHEAD)])


def fences(times: Floats) -> tuple[Floats, Floats]:
    """Tukey's outer fences for each row, ignoring NaN. They widen on a topic that is not in time order."""
    ordered = np.sort(times, axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    rows = np.arange(len(ordered))
    lower, upper = ordered[rows, last // 4], ordered[rows, last - last // 4]
    return lower - 3 * (upper - lower), upper + 3 * (upper - lower)
