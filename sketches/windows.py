"""Rolling windows over numbered buckets."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from sketches.columns import Floats, Integers
from sketches.cusum.indicators import Indicators
from sketches.layout import BinRanges, Layout
from sketches.sketch import Series, Sketch
from sketches.sparse_series import SparseSeries
from sketches.versions import LEAST_EVENTS, MOST_VERSIONS, busiest_first, by_name, events_of

_MOST_IN_SPAN = 4 * MOST_VERSIONS
"""A span of a backlog may be many windows long, and so hold more versions than any one of them."""


class Buckets(Protocol):
    """Sketches by bucket number. A bucket without events is an empty sketch."""

    def series(self, start: int, stop: int) -> SparseSeries: ...

    def total(self, start: int, stop: int) -> Sketch: ...


@dataclass(frozen=True)
class BucketsInMemory:
    layout: Layout
    first: int
    """The number of the first bucket in `held`."""
    held: Series

    def series(self, start: int, stop: int) -> SparseSeries:
        start, stop = start - self.first, stop - self.first
        held = self.held.between(max(start, 0), max(stop, 0))
        if len(held) < stop - start:
            before = min(max(-start, 0), stop - start)
            ends = (Series.zeros(self.layout, size) for size in (before, stop - start - before - len(held)))
            held = Series.concatenate([next(ends), held, next(ends)])
        return SparseSeries.of(held)

    def total(self, start: int, stop: int) -> Sketch:
        return self.held.between(max(start - self.first, 0), max(stop - self.first, 0)).total()


@dataclass(frozen=True)
class Rolling:
    """A window's counts as each bucket of a span closed. The first axis is the span's buckets."""

    events: Integers
    counts: Integers
    """As `Indicators.counts` gives them."""
    versions: Mapping[str, Integers]

    def between(self, start: int, stop: int) -> "Rolling":
        part = slice(start, stop)
        versions = {name: counts[part] for name, counts in self.versions.items()}
        return Rolling(self.events[part], self.counts[part], versions)


class Tallied(NamedTuple):
    """Some buckets together."""

    events: int
    tallies: Floats
    """By indicator."""


class _Window(NamedTuple):
    held: Sketch
    counts: Integers
    leaving: SparseSeries
    leaving_counts: Integers


class EarlierBuckets:
    """Those before `stop`. What is worked out from them is kept, and holds whatever follows them."""

    def __init__(self, buckets: Buckets, stop: int, indicators: Indicators) -> None:
        self._buckets, self.stop, self.indicators = buckets, stop, indicators
        self._tallied: dict[int, Tallied] = {}
        self._windows: dict[tuple[int, int], _Window] = {}

    def since(self, start: int) -> Tallied:
        if start not in self._tallied:
            sketch = self._buckets.total(start, self.stop)
            self._tallied[start] = Tallied(sketch.events, self.indicators.tally(sketch))
        return self._tallied[start]

    def roll(
        self, entering: SparseSeries, counts: Integers, lengths: Mapping[str, int]
    ) -> dict[str, Rolling]:
        """Windows of so many buckets, as they end with each of the next buckets.

        Only `counts` are rolled: they are integers, so taking the oldest bucket away is exact.
        """
        before = {name: self._window(length, min(length, len(entering))) for name, length in lengths.items()}
        longest, coarse = before[max(lengths, key=lengths.__getitem__)], self.indicators.layout.coarse
        followed = _followed([longest.held.versions, *entering.versions], coarse)
        none = np.zeros(coarse.size, np.int64)

        def version(name: str, held: Sketch, leaving: SparseSeries) -> Integers:
            new, old = (
                np.array([own.get(name, none) for own in part.versions]) for part in (entering, leaving)
            )
            old *= name in held.versions  # What the cap kept out of the window cannot leave it.
            return np.maximum(_running(held.versions.get(name, none), new, old), 0)

        return {
            window: Rolling(
                _running(own.held.events, entering.events, own.leaving.events),
                _running(own.counts, counts, own.leaving_counts),
                {name: version(name, own.held, own.leaving) for name in followed},
            )
            for window, own in before.items()
        }

    def _window(self, length: int, steps: int) -> _Window:
        if (length, steps) not in self._windows:
            start, counts = self.stop - length, self.indicators.counts
            held, leaving = self._buckets.total(start, self.stop), self._buckets.series(start, start + steps)
            self._windows[length, steps] = _Window(held, counts(held), leaving, counts(leaving))
        return self._windows[length, steps]


def _running(held: Integers | int, entering: Integers, leaving: Integers) -> Integers:
    """Once those of `leaving` have left, those that entered leave in their turn."""
    changes, earlier = np.empty(entering.shape, np.int64), len(leaving)
    np.subtract(entering[:earlier], leaving, out=changes[:earlier])
    np.subtract(entering[earlier:], entering[: len(entering) - earlier], out=changes[earlier:])
    changes[0] += held
    return np.cumsum(changes, axis=0, out=changes)


def _followed(parts: Iterable[Mapping[str, Integers]], coarse: BinRanges) -> list[str]:
    traffic = Counter[str]()
    for part in filter(None, parts):
        traffic.update(
            dict(zip(part, events_of(np.array(list(part.values())), coarse).tolist(), strict=True))
        )
    serving = {name: events for name, events in traffic.items() if events >= LEAST_EVENTS}
    return by_name(busiest_first(serving)[:_MOST_IN_SPAN])
