"""Rolling windows over numbered buckets."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sketches.columns import Integers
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


def roll(
    buckets: Buckets,
    start: int,
    entering: SparseSeries,
    counts: Integers,
    lengths: Mapping[str, int],
    indicators: Indicators,
) -> dict[str, Rolling]:
    """Windows of so many buckets, as they end with each bucket of `entering`, which begins at `start`.

    Only `counts` are rolled: they are integers, so taking the oldest bucket away is exact.
    """
    before = {window: buckets.total(start - length, start) for window, length in lengths.items()}
    longest, coarse = before[max(lengths, key=lengths.__getitem__)], indicators.layout.coarse
    followed = _followed([longest.versions, *entering.versions], coarse)

    def rolled(held: Sketch, length: int) -> Rolling:
        leaving = buckets.series(start - length, start - length + min(length, len(entering)))
        none = np.zeros(coarse.size, np.int64)

        def version(name: str) -> Integers:
            new, old = (
                np.array([own.get(name, none) for own in part.versions]) for part in (entering, leaving)
            )
            # What the cap kept out of the window cannot leave it.
            old *= name in held.versions
            return np.maximum(_running(held.versions.get(name, none), new, old), 0)

        return Rolling(
            _running(held.events, entering.events, leaving.events),
            _running(indicators.counts(held), counts, indicators.counts(leaving)),
            {name: version(name) for name in followed},
        )

    return {window: rolled(before[window], length) for window, length in lengths.items()}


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
