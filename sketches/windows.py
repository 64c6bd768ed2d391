"""Rolling windows over numbered buckets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sketches.columns import Integers
from sketches.layout import Layout
from sketches.sketch import Series, Sketch, last_versions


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


def roll(buckets: Buckets, start: int, entering: Series, length: int) -> Rolling:
    """The window of `length` buckets, as it ends with each bucket of `entering`, which begins at `start`.

    Only counts are rolled: they are integers, so taking the oldest bucket away is exact.
    """
    before = buckets.total(start - length, start)
    leaving = buckets.series(start - length, start - length + len(entering))
    none = np.zeros(before.slices.shape[-1], np.int64)

    def version(name: str) -> Integers:
        steps = [
            new.get(name, none) - old.get(name, none)
            for new, old in zip(entering.versions, leaving.versions, strict=True)
        ]
        return np.maximum(before.versions.get(name, none) + np.cumsum(steps, axis=0), 0)

    return Rolling(
        before.events + np.cumsum(entering.events - leaving.events),
        before.counts + np.cumsum(entering.counts - leaving.counts, axis=0),
        before.slices + np.cumsum(entering.slices - leaving.slices, axis=0),
        {name: version(name) for name in last_versions(set(before.versions).union(*entering.versions))},
    )
