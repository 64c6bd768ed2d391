"""Any period of what a model has stored, at a cost that does not grow with the period."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import pairwise

from consumer.alerts.readings import PolicyReadings
from consumer.config.spec import ModelSpec
from consumer.labels.join import LabelJoin
from consumer.labels.timeline import TimeRange
from consumer.outputs.reports.distributions import Yardstick
from consumer.state.counters import Counters
from consumer.state.results import PastResults, read_results
from consumer.store.transaction import Transaction
from sketches.sketch import Sketch, merge

_MOST_CELLS = 8_000_000
"""In the records that one reading decodes."""
_BLOCKS = range(36, 421)
"""The fewest and the most of those records."""


class Archive:
    """For one request. Periods are in event time."""

    def __init__(
        self, transaction: Transaction, spec: ModelSpec, readings: PolicyReadings, join: LabelJoin | None
    ) -> None:
        self.transaction, self.spec, self.join = transaction, spec, join
        self._readings, self._counters = readings, Counters(transaction, spec)

    @cached_property
    def kept(self) -> TimeRange:
        """Empty until a bucket has closed."""
        closed = self._counters.head.closed or 0
        return self._times(min(self._counters.oldest, closed), closed)

    def window(self, name: str) -> TimeRange:
        return TimeRange(self.kept.stop - self.spec.windows[name] * self.spec.bucket, self.kept.stop)

    def fitted(self, period: TimeRange) -> TimeRange | None:
        """Widened to whole records, and cut to what is kept and to the latest that one reading may hold."""
        counters, bucket, span = self._counters, self.spec.bucket, self._counters.coarse_span
        start, stop = max(period.start, self.kept.start), min(period.stop, self.kept.stop)
        if start >= stop:
            return None
        start, stop, exact_from = start // bucket, -(-stop // bucket), counters.head.kept_from.get(1, 0)
        if start < (earliest := stop - self._most_blocks * counters.sizes[-1]):
            start = earliest + -earliest % span
        if start < exact_from:
            start -= start % span
            if stop - stop % span < exact_from:
                stop = min(stop + -stop % span, self.kept.stop // bucket)
        return self._times(start, stop)

    def total(self, period: TimeRange) -> Sketch:
        """Of a window, or of a period that was fitted."""
        buckets = (time // self.spec.bucket for time in period)
        blocks = list(self._counters.cover(*buckets)) if self.kept.stop else []
        total, held = Sketch.empty(self.spec.layout), []
        for sketch in filter(None, self._counters.sketches(blocks)):
            held.append(sketch)
            if len(held) >= self.spec.buckets_at_once:
                total, held = merge([total, *held]), []
        return merge([total, *held])

    def steps(self, period: TimeRange) -> Iterator[tuple[TimeRange, list[Sketch]]]:
        """A fitted period in the shortest steps that one reading affords, each with its records."""
        counters = self._counters
        start, stop = (time // self.spec.bucket for time in period)
        least = 1 if start >= counters.head.kept_from.get(1, 0) else counters.coarse_span
        sizes = [size for size in counters.sizes if size >= least]
        size = next((size for size in sizes if (stop - start) / size <= self._most_blocks), sizes[-1])
        edges = [start, *range(start - start % size + size, stop, size), stop]
        covers = [list(counters.cover(*step)) for step in pairwise(edges)]
        sketches = counters.sketches([block for cover in covers for block in cover])
        for step, cover in zip(pairwise(edges), covers, strict=True):
            yield self._times(*step), [sketch for _ in cover if (sketch := next(sketches))]

    def yardstick(self, period: TimeRange) -> Yardstick:
        """With the thresholds of the longest window that fits into the period, or else of the shortest."""
        spec, buckets = self.spec, (period.stop - period.start) // self.spec.bucket
        fitting = [name for name, size in spec.windows.items() if size <= buckets] or list(spec.windows)[:1]
        return Yardstick(spec.watched, self._readings.limits(fitting[-1]), spec.settings.fields.version)

    def results(self, period: TimeRange, features: Collection[str]) -> PastResults:
        """The latest of them that one reading may hold."""
        points = _MOST_CELLS // 4 // (len(self.spec.layout.names) * (len(self.spec.windows) + 1))
        return read_results(self.transaction, self.spec, period, features, min(points, 10_000))

    @cached_property
    def _most_blocks(self) -> int:
        layout = self.spec.layout
        cells = 2 * layout.fine.size + len(layout.slices) * layout.coarse.size
        return min(max(_MOST_CELLS // cells, _BLOCKS[0]), _BLOCKS[-1])

    def _times(self, start: int, stop: int) -> TimeRange:
        return TimeRange(start * self.spec.bucket, stop * self.spec.bucket)
