"""Bursts. Where events are timed by Kafka, a backlog that a producer flushes lands in a few buckets.

Such a bucket says when its events arrived. They happened at an unknown time of day, and over far longer.
"""

from typing import NamedTuple, Self

import msgspec
import numpy as np

from consumer.alerts.thresholds import GLITCH, Thresholds
from consumer.times import DAY, HOUR
from sketches.columns import Flags, Floats, Integers

_RATIO = 2
"""A burst holds this many times the usual events, beyond their noise."""
_LARGEST_SURGE = 30
"""Live traffic may leap to this many times the usual. More is a backlog."""
_LEAST_BLOCKS = 5
_LEAST_TO_LAST = 50
_NEVER = -(2**62)


class BurstState(msgspec.Struct):
    peaks: dict[int, int] = {}
    """The events in the fullest bucket of each recent block: an hour, or a bucket if that is longer."""
    latest: int = _NEVER
    """The last bucket that was too full."""


class Bursts(NamedTuple):
    """By bucket."""

    untimed: Flags
    """Its events may be from any hour of the week."""
    may_be_live: Flags
    """They may also all be from its own hour."""
    lasting: Flags
    """It holds the traffic of longer than a glitch, so detectors need not wait for further buckets."""
    growth: Floats
    """How many times its pattern the traffic has been of late. At least 1."""
    latest: Integers
    """The last bucket so far that was too full."""

    @classmethod
    def none(cls, buckets: int) -> Self:
        never = np.zeros(buckets, bool)
        return cls(never, ~never, never, np.ones(buckets), np.full(buckets, _NEVER))


def find_bursts(
    thresholds: Thresholds, state: BurstState, start: int, events: Integers, in_longest: Integers
) -> Bursts:
    """From the events of each bucket from `start`, and of the longest window. Updates `state`."""
    spec, stop = thresholds.spec, start + len(events)
    rate = (in_longest - events) / max(spec.windows[thresholds.longest] - 1, 1)
    glitch = max(GLITCH / spec.bucket, _RATIO)
    lasting = events >= np.maximum(glitch * rate, _LEAST_TO_LAST)
    expected = thresholds.expected_events(start, stop)
    if thresholds.volume is None or expected is None:
        return Bursts.none(len(events))._replace(lasting=lasting)
    growth = _growth(thresholds, state, start, events)
    usual, numbers = growth * expected, np.arange(start, stop)
    is_full = events > _RATIO * usual + _noise(usual)
    latest = np.maximum.accumulate(np.where(is_full, numbers, state.latest))
    state.latest = int(latest[-1])
    lasting &= is_full & (events >= glitch * thresholds.volume.hourly.mean() * spec.bucket / HOUR)
    # The next bucket may hold the end of the backlog, which is too little to stand out.
    return Bursts(numbers - latest <= 1, events <= _LARGEST_SURGE * usual, lasting, growth, latest)


def _growth(thresholds: Thresholds, state: BurstState, start: int, events: Integers) -> Floats:
    """What has held for half of a day's traffic is no backlog: a rise, or a habit of sending in batches."""
    bucket, stop = thresholds.spec.bucket, start + len(events)
    size = max(HOUR // bucket, 1)
    kept = max(DAY // (size * bucket), _LEAST_BLOCKS)
    first, last = start // size - kept, (stop - 1) // size
    peaks = np.array([state.peaks.get(block, 0) for block in range(first, last + 1)])
    position = np.arange(start, stop) // size - first
    np.maximum.at(peaks, position, events)
    state.peaks = dict(zip(range(last - kept, last + 1), peaks[-kept - 1 :].tolist(), strict=True))
    expected = thresholds.expected_in(np.arange(first, last + 1) * size).clip(1e-6)
    ratios = (peaks - _noise(expected)) / expected
    medians = [_median(ratios[i : i + kept], expected[i : i + kept]) for i in range(len(peaks) - kept)]
    return np.maximum(medians, 1)[position - kept]


def _noise(events: Floats) -> Floats:
    return 3 * np.sqrt(events) + 3  # type: ignore[no-any-return]


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values, kind="stable")
    below = np.cumsum(weights[order])
    return float(values[order][below.searchsorted(below[-1] / 2)])
