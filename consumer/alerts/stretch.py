"""A part of a span that is small enough to judge in one go."""

import numpy as np

from consumer.alerts.span import Span
from sketches.columns import Integers
from sketches.cusum.indicators import Indicators
from sketches.windows import Rolling


class Stretch:
    """The first axis of every array is the bucket."""

    def __init__(self, indicators: Indicators, span: Span, start: int, stop: int) -> None:
        self.start, self.stop = start, stop
        part = slice(start - span.start, stop - span.start)
        self.series = span.series.between(part.start, part.stop)
        self.windows = {
            name: Rolling(
                window.events[part],
                window.counts[part],
                window.slices[part],
                {version: counts[part] for version, counts in window.versions.items()},
            )
            for name, window in span.windows.items()
        }
        self.events: Integers = indicators.bins.sum(indicators.coarse(self.series))
        """By cell: a feature may be counted in fewer events than the model."""
        self.coarse_in = {name: indicators.coarse(window) for name, window in self.windows.items()}
        self.events_in: dict[str, Integers] = {
            name: indicators.bins.sum(coarse) for name, coarse in self.coarse_in.items()
        }
        self._none = np.zeros((stop - start, indicators.layout.coarse.size), np.int64)

    def version(self, name: str, *windows: str) -> list[Integers]:
        """A model version's coarse counts in each bucket, then in each of these windows."""
        own = np.array([versions.get(name, self._none[0]) for versions in self.series.versions])
        return [own, *(self.windows[window].versions.get(name, self._none) for window in windows)]
