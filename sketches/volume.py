"""The number of events against its weekly pattern."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sketches.columns import Floats, Indices, Integers
from sketches.seasons import SLOTS

HOUR = 3_600_000
DIRECTIONS = np.array([-1.0, -1.0, 1.0])
"""Three charts: for traffic that halves, that stops, and that triples."""
RATIOS = np.array([0.5, 0.1, 3.0])


@dataclass(frozen=True)
class Volume:
    hourly: Floats
    """The events expected in each hour of the week."""
    lines: Floats
    """By chart: the share of the expected traffic beyond which evidence builds up."""
    peaks: Floats
    """By chart: the least threshold, in events."""

    def expected(self, slots: Indices, bucket: int) -> Floats:
        """The events in buckets of `bucket` milliseconds that begin in these slots."""
        hours = max(round(bucket / HOUR), 1)
        total = np.convolve(np.tile(self.hourly, 2 + hours // SLOTS), np.ones(hours), "valid")[:SLOTS]
        return np.asarray(total[slots] * bucket / (hours * HOUR)).round(6)

    def steps(self, events: Integers, expected: Floats, evidence: float) -> Floats:
        """Poisson log-likelihood ratios, as shares of their thresholds."""
        thresholds = np.maximum(np.round(evidence / np.abs(np.log(RATIOS)), 6), self.peaks)
        return DIRECTIONS * (events[:, np.newaxis] - expected[:, np.newaxis] * self.lines) / thresholds

    def to_document(self) -> dict[str, Any]:
        return {name: values.round(3).tolist() for name, values in vars(self).items()}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Volume":
        sizes = {"hourly": SLOTS, "lines": len(RATIOS), "peaks": len(RATIOS)}
        return cls(*(np.array(document[name], np.float64).reshape(size) for name, size in sizes.items()))
