"""Plain data defects: a surge of missing, invalid, unseen or out-of-range values, or of another unit."""

from typing import NamedTuple

import numpy as np

from consumer.alerts.hysteresis import CLEARS_AT, STANDS_OUT
from consumer.alerts.stretch import Stretch
from consumer.alerts.thresholds import Thresholds
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.cusum.indicators import IndicatorKind

_LEAST_SURGE = 0.05
_PLAIN_SURGE = 0.6
"""However restless a feature's other bins are, this much of a defect is one."""
_LEAST_SURGE_OF_OTHER_UNIT = 0.25


class Surges(NamedTuple):
    """The first axis is the bucket."""

    surging: Flags
    """By defect, like `window`."""
    window: Integers
    """The position of the window that decided."""
    breach: Flags
    """By cell, like `calm`."""
    calm: Flags


class Defects:
    """The indicators that count a defect, in the order of their cells, and the shares at which they page."""

    def __init__(self, thresholds: Thresholds) -> None:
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
        self._enough = thresholds.enough[self.cell]
        self._usual = indicators.means[self.indicator]
        self._critical = {window: self._critical_in(thresholds, window) for window in thresholds.spec.windows}

    def _critical_in(self, thresholds: Thresholds, window: str) -> Floats:
        usual, normal = self._usual, thresholds.normal
        is_unit = self._indicators.kind[self.indicator] == IndicatorKind.OTHER_UNIT
        least = usual + np.where(is_unit, _LEAST_SURGE_OF_OTHER_UNIT, _LEAST_SURGE)
        configured = _share_at(usual, thresholds.configured.red[self.cell])
        restless = (
            _share_at(usual, thresholds.limits(window).red[self.cell]) * ~normal.spotless[self.indicator]
        )
        seen = normal.range(thresholds.length(window)).shares[self.indicator]
        return np.max([least, configured, np.minimum(restless, usual + _PLAIN_SURGE), seen], axis=0)  # type: ignore[no-any-return]

    def judge(self, stretch: Stretch) -> Surges:
        """The shortest window with enough data decides, unless a shorter one that has any disagrees."""
        shape = len(stretch.events), len(self.indicator)
        surging, over = np.zeros((2, *shape), bool)
        may_surge, may_be_over, undecided = np.ones((3, *shape), bool)
        decided_by = np.zeros(shape, np.int64)
        for window, rolling in stretch.windows.items():
            events = stretch.events_in[window].take(self.cell, axis=1)
            counts = np.hstack([stretch.coarse_in[window], self._indicators.tails(rolling.counts)])
            excess = counts.take(self._column, axis=1) / np.maximum(events, 1) - self._usual
            surge = self._critical[window] - self._usual
            may_surge &= (excess >= CLEARS_AT * surge) | (events == 0)
            may_be_over &= excess < CLEARS_AT * surge
            stands_out = self._is_whole | (excess >= STANDS_OUT * excess.take(self._in_whole, axis=1))
            decides = undecided & (events >= self._enough)
            surging |= decides & may_surge & stands_out & (excess >= surge)
            over |= decides & may_be_over
            undecided &= ~decides
            decided_by += undecided
            if not undecided.any():
                break
        breach, calm = np.zeros((2, *stretch.events.shape), bool)
        cells, starts = np.unique(self.cell, return_index=True)
        breach[:, cells] = np.logical_or.reduceat(surging, starts, axis=1)
        calm[:, cells] = np.logical_and.reduceat(over, starts, axis=1)
        return Surges(surging, decided_by, breach, calm)


def _share_at(usual: Floats, psi: Floats) -> Floats:
    """The share to which one bin must rise for it, against the rest, to reach a PSI."""
    p = usual.clip(0.001, 0.999)
    share = p
    for halving in range(1, 20):
        q = share + (1 - p) / 2**halving
        share = np.where((q - p) * np.log(q * (1 - p) / (p * (1 - q))) < psi, q, share)
    return share
