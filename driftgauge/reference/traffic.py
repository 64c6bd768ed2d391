"""When a file's events happened, and the bucket and windows that suit their rate."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from consumer.config.model import MOST_BUCKETS_IN_WINDOW
from consumer.decode.timestamps import UNREADABLE
from consumer.times import DAY, MINUTE, Duration
from sketches.columns import Integers

_BUCKETS = list(map(Duration, ("1m", "5m", "10m", "15m", "30m", "1h", "2h", "3h", "6h", "12h", "24h")))
_LADDER = [
    tuple(map(Duration, rung))
    for rung in (
        ("1m", "1h", "24h"),
        ("5m", "3h", "24h"),
        ("15m", "6h", "24h"),
        ("1h", "24h", "7d"),
        ("3h", "3d", "14d"),
        ("6h", "7d", "28d"),
        ("24h", "28d", "84d"),
    )
]
"""A bucket, a short window and a long one. The long ones hold whole days or weeks, to even out cycles."""
_MARGIN = 1.5
_MERGE_EVERY = 16


class Traffic(NamedTuple):
    first: int
    last: int
    longest_gap: int
    events_a_day: float
    resolution: int
    """Every time is a whole number of these apart from every other. It divides a day."""


class TrafficRecorder:
    """Keeps the first time, the last and the count of each minute, so rows may come in any order."""

    def __init__(self) -> None:
        self._minutes: list[Integers] = []
        self._resolution = DAY
        self._origin: int | None = None

    def add(self, times: Integers) -> None:
        times = times[times != UNREADABLE]
        if not len(times):
            return
        self._origin = int(times[0]) if self._origin is None else self._origin
        if self._resolution > 1:
            self._resolution = math.gcd(self._resolution, int(np.gcd.reduce(times - self._origin)))
        self._minutes.append(_by_minute([np.array([times, times, np.ones_like(times)])]))
        if len(self._minutes) > _MERGE_EVERY:
            self._minutes = [_by_minute(self._minutes)]

    def traffic(self) -> Traffic | None:
        """A few times far from all others, such as a 1970, count as mistakes and not as a long silence."""
        if not self._minutes:
            return None
        firsts, lasts, counts = _by_minute(self._minutes)
        low, high = np.searchsorted(np.cumsum(counts), np.array([0.01, 0.99]) * counts.sum())
        reach = max(lasts[high] - firsts[low], DAY)
        usual = (firsts >= firsts[low] - reach) & (lasts <= lasts[high] + reach)
        firsts, lasts, counts = firsts[usual], lasts[usual], counts[usual]
        first, last = int(firsts[0]), int(lasts[-1])
        gap = max(int((firsts[1:] - lasts[:-1]).max(initial=0)), self._resolution)
        rate = float(counts.sum() * DAY / (last - first + self._resolution))
        return Traffic(first, last, gap, rate, self._resolution)


def _by_minute(parts: list[Integers]) -> Integers:
    joined = np.concatenate(parts, axis=1)
    firsts, lasts, counts = joined[:, np.argsort(joined[0], kind="stable")]
    starts = np.flatnonzero(np.r_[True, np.diff(firsts // MINUTE) > 0])
    return np.array([firsts[starts], np.maximum.reduceat(lasts, starts), np.add.reduceat(counts, starts)])


def choose_windows(
    traffic: Traffic | None, least_events: float, bucket: Duration | None, windows: Sequence[Duration]
) -> tuple[Duration, list[Duration]]:
    """Whichever of the two the user left open. A window needs `least_events` for a verdict."""
    resolution = traffic.resolution if traffic and traffic.last > traffic.first else 1
    if windows:
        return bucket or _bucket_for(windows, resolution), sorted(windows)
    shortest = max(resolution, bucket or 0)
    if traffic and traffic.last > traffic.first:
        shortest = max(shortest, int(_MARGIN * least_events / traffic.events_a_day * DAY))
    finest, *pair = next((rung for rung in _LADDER if rung[1] >= shortest), _LADDER[-1])
    bucket = bucket or next(size for size in _BUCKETS if size >= finest and size % resolution == 0)
    sizes = {min(-(-window // bucket), MOST_BUCKETS_IN_WINDOW) * bucket for window in pair}
    return bucket, [Duration.of(size) for size in sorted(sizes)]


def _bucket_for(windows: Sequence[Duration], resolution: int) -> Duration:
    common = math.gcd(*windows)
    fitting = [size for size in _BUCKETS if common % size == 0]
    fitting = [size for size in fitting if size % resolution == 0] or fitting or [Duration.of(common)]
    return max((size for size in fitting if size * 24 <= min(windows)), default=fitting[0])
