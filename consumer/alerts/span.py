"""What the policy is shown: a run of buckets that have just closed."""

from dataclasses import dataclass
from functools import cached_property

from consumer.config.spec import ModelSpec
from sketches.columns import Floats, Integers
from sketches.cusum.indicators import Indicators
from sketches.sparse_series import SparseSeries
from sketches.windows import Buckets, Rolling, roll


@dataclass(frozen=True)
class Span:
    """Buckets `start` to `stop`. Bucket b holds the event times from b × bucket up to (b + 1) × bucket.

    How a history is cut into spans must never change an alert. Spans follow each other without a gap, except
    that a silence longer than eight days and the longest window is skipped.
    """

    spec: ModelSpec
    buckets: Buckets
    """Exact back to the longest window before each bucket of the span. Older buckets may be gone."""
    start: int
    stop: int
    indicators: Indicators

    @cached_property
    def series(self) -> SparseSeries:
        return self.buckets.series(self.start, self.stop)

    @cached_property
    def counts(self) -> Integers:
        return self.indicators.counts(self.series)

    @cached_property
    def tallies(self) -> Floats:
        return self.indicators.tally(self.series, self.counts)

    @cached_property
    def windows(self) -> dict[str, Rolling]:
        """By name, shortest first."""
        return roll(self.buckets, self.start, self.series, self.counts, self.spec.windows, self.indicators)
