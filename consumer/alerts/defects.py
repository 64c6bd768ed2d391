"""What counts as a surge of missing, invalid, unseen or out-of-range values, or of another unit."""

from typing import NamedTuple

import numpy as np

from consumer.alerts.slices import follows_whole
from consumer.alerts.thresholds import Thresholds
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.cusum.indicators import IndicatorKind

_LEAST_SURGE = 0.05
_PLAIN_SURGE = 0.6
"""However restless a feature's other bins are, this much of a defect is one."""
_LEAST_SURGE_OF_OTHER_UNIT = 0.25


class Surges(NamedTuple):
    """The last axis follows the rule's indicators."""

    counts: Integers
    events: Integers
    excess: Floats
    """The share beyond the usual one."""
    limit: Floats
    is_breach: Flags
    """Past the limit and, in a slice, more than a copy of the whole."""


class DefectRule:
    """The service applies it to its windows, and `compare` to a file."""

    def __init__(self, thresholds: Thresholds) -> None:
        """Finds the indicators that count a defect, in the order of their cells, and the shares that page."""
        self._indicators = indicators = thresholds.indicators
        wanted = (
            (indicators.kind >= IndicatorKind.MISSING)
            & indicators.is_input[indicators.cell]
            & indicators.usable
        )
        found = np.flatnonzero(wanted)
        self.indicator: Indices = found[np.argsort(indicators.cell[found], kind="stable")]
        self.cell = indicators.cell[self.indicator]
        self._is_whole = self.cell < indicators.shape[1]
        in_whole = np.where(self._is_whole, self.indicator, self.indicator % indicators.layout.coarse.size)
        self._in_whole = np.argsort(self.indicator)[np.searchsorted(found, in_whole)]
        """The position of the same defect in the whole population."""
        self._column = np.where(
            self.indicator < indicators.bins.size, self.indicator, self.indicator - 2 * indicators.cells
        )
        """Among the indicators without their moments."""
        self._usual = indicators.means[self.indicator]
        self._critical = {window: self._critical_in(thresholds, window) for window in thresholds.spec.windows}

    def _critical_in(self, thresholds: Thresholds, window: str) -> Floats:
        usual, normal = self._usual, thresholds.normal
        is_unit = self._indicators.kind[self.indicator] == IndicatorKind.OTHER_UNIT
        least = usual + np.where(is_unit, _LEAST_SURGE_OF_OTHER_UNIT, _LEAST_SURGE)
        configured = _share_at(usual, thresholds.configured.red[self.cell])
        restless = _share_at(usual, thresholds.psi(window).red[self.cell]) * ~normal.spotless[self.indicator]
        seen = normal.range(thresholds.length(window)).shares[self.indicator]
        return np.max([least, configured, np.minimum(restless, usual + _PLAIN_SURGE), seen], axis=0)  # type: ignore[no-any-return]

    def surges(self, window: str, counts: Integers, events: Integers) -> Surges:
        """From `Indicators.counts`, and every cell's events. Leading axes stay."""
        counts = counts.take(self._column, axis=-1)
        events = events.take(self.cell, axis=-1)
        excess, limit = counts / np.maximum(events, 1) - self._usual, self._critical[window] - self._usual
        stands_out = self._is_whole | ~follows_whole(excess, excess.take(self._in_whole, axis=-1))
        return Surges(counts, events, excess, limit, stands_out & (excess >= limit))


def _share_at(usual: Floats, psi: Floats) -> Floats:
    """The share to which one bin must rise for it, against the rest, to reach a PSI."""
    p = usual.clip(0.001, 0.999)
    share = p
    for halving in range(1, 20):
        q = share + (1 - p) / 2**halving
        share = np.where((q - p) * np.log(q * (1 - p) / (p * (1 - q))) < psi, q, share)
    return share
