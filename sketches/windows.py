"""Rolling windows over numbered buckets."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sketches.columns import Integers
from sketches.layout import BinRanges, Layout
from sketches.sketch import Series, Sketch
from sketches.versions import LEAST_EVENTS, MOST_VERSIONS, busiest_first, by_name, events_of

_MOST_IN_SPAN = 4 * MOST_VERSIONS
"""A span of a backlog may be many windows long, and so hold more versions than any one of them."""


class Buckets(Protocol):
    """Sketches by bucket number. A bucket without events is an empty sketch."""

    def series(self, start: int, stop: int) -> Series: ...

    def total(self, start: int, stop: int) -> Sketch: ...


@dataclass(frozen=True)
class BucketsInMemory:
    layout: Layout
    first: int
    """The number of the first bucket in `held`."""
    held: Series

    def series(self, start: int, stop: int) -> Series:
        if self.first <= start and stop <= self.first + len(self.held):
            return self.held.between(start - self.first, stop - self.first)
        empty = Sketch.empty(self.layout)
        positions = range(start - self.first, stop - self.first)
        return Series.stack([self.held[i] if 0 <= i < len(self.held) else empty for i in positions])

    def total(self, start: int, stop: int) -> Sketch:
        return self.held.between(max(start - self.first, 0), max(stop - self.first, 0)).total()


@dataclass(frozen=True)
class Rolling:
    """A window's counts as each bucket of a span closed. The first axis is the span's buckets."""

    events: Integers
    counts: Integers
    slices: Integers
    versions: Mapping[str, Integers]

    def between(self, start: int, stop: int) -> "Rolling":
        part = slice(start, stop)
        versions = {name: counts[part] for name, counts in self.versions.items()}
        return Rolling(self.events[part], self.counts[part], self.slices[part], versions)


def roll(
    buckets: Buckets, start: int, entering: Series, lengths: Mapping[str, int], coarse: BinRanges
) -> dict[str, Rolling]:
    """Windows of so many buckets, as they end with each bucket of `entering`, which begins at `start`.

    Only counts are rolled: they are integers, so taking the oldest bucket away is exact.
    """
    before = {window: buckets.total(start - length, start) for window, length in lengths.items()}
    longest = before[max(lengths, key=lengths.__getitem__)]
    followed = _followed([longest.versions, *entering.versions], coarse)
    return {
        window: _rolled(
            before[window],
            entering,
            buckets.series(start - length, start - length + len(entering)),
            length,
            followed,
        )
        for window, length in lengths.items()
    }


def _followed(parts: Iterable[Mapping[str, Integers]], coarse: BinRanges) -> list[str]:
    traffic = Counter[str]()
    for part in filter(None, parts):
        traffic.update(
            dict(zip(part, events_of(np.array(list(part.values())), coarse).tolist(), strict=True))
        )
    serving = {name: events for name, events in traffic.items() if events >= LEAST_EVENTS}
    return by_name(busiest_first(serving)[:_MOST_IN_SPAN])


def _rolled(before: Sketch, entering: Series, leaving: Series, length: int, versions: list[str]) -> Rolling:
    none = np.zeros(before.slices.shape[-1], np.int64)

    def version(name: str) -> Integers:
        new, old = (np.array([own.get(name, none) for own in part.versions]) for part in (entering, leaving))
        if name not in before.versions:
            old[:length] = 0  # What the cap kept out of the window cannot leave it.
        held: Integers = before.versions.get(name, none) + np.cumsum(new - old, axis=0)
        return np.maximum(held, 0)

    return Rolling(
        before.events + np.cumsum(entering.events - leaving.events),
        before.counts + np.cumsum(entering.counts - leaving.counts, axis=0),
        before.slices + np.cumsum(entering.slices - leaving.slices, axis=0),
        {name: version(name) for name in versions},
    )
