"""What the policy is shown: a run of buckets that have just closed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consumer.config.spec import ModelSpec
from sketches.columns import Floats, Integers
from sketches.sparse_series import SparseSeries
from sketches.windows import Buckets, EarlierBuckets, Rolling, Tallied


@dataclass(frozen=True)
class Span:
    """Buckets `start` to `stop`. Bucket b holds the event times from b × bucket up to (b + 1) × bucket.

    How a history is cut into spans must never change an alert. Spans follow each other without a gap, except
    that a silence longer than eight days and the longest window is skipped.
    """

    spec: ModelSpec
    buckets: Buckets
    """Exact back to the longest window before each bucket of the span. Older buckets may be gone."""
    earlier: EarlierBuckets
    stop: int

    @cached_property
    def start(self) -> int:
        return self.earlier.stop

    @cached_property
    def series(self) -> SparseSeries:
        return self.buckets.series(self.start, self.stop)

    @cached_property
    def counts(self) -> Integers:
        return self.earlier.indicators.counts(self.series)

    @cached_property
    def tallies(self) -> Floats:
        return self.earlier.indicators.tally(self.series, self.counts)

    @cached_property
    def windows(self) -> dict[str, Rolling]:
        """By name, shortest first."""
        return self.earlier.roll(self.series, self.counts, self.spec.windows)

    def tallied(self, start: int, stop: int) -> Tallied:
        """Up to a `stop` in the span. Tallies are exact, so they may be added and taken away."""
        events, tallies = self._running
        first, last = max(start - self.start, 0), stop - self.start
        if start >= self.start:
            return Tallied(events[last] - events[first], tallies[last] - tallies[first])
        earlier = self.earlier.since(start)
        return Tallied(earlier.events + events[last], earlier.tallies + tallies[last])

    @cached_property
    def _running(self) -> tuple[list[int], Floats]:
        """The sums before each bucket."""
        tallies = np.zeros((len(self.tallies) + 1, self.tallies.shape[1]))
        np.cumsum(self.tallies, axis=0, out=tallies[1:])
        return [0, *self.series.events.cumsum().tolist()], tallies
