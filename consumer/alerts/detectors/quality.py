"""Plain data defects: a surge of missing, invalid, unseen or out-of-range values, or of another unit."""

from collections.abc import Iterator

import numpy as np

from consumer.alerts.detectors.on_buckets import BucketDetector
from consumer.alerts.explanation import QUALITY
from consumer.alerts.hysteresis import CLEARS_AT
from consumer.alerts.scan import Scan, Track
from consumer.alerts.slices import follows_whole
from consumer.alerts.thresholds import Thresholds
from sketches.columns import Floats, Indices
from sketches.cusum.indicators import IndicatorKind

_PERSISTS = 2
_LEAST_SURGE = 0.05
_PLAIN_SURGE = 0.6
"""However restless a feature's other bins are, this much of a defect is one."""
_LEAST_SURGE_OF_OTHER_UNIT = 0.25


class QualityDetector(BucketDetector):
    name = QUALITY

    def __init__(self, thresholds: Thresholds) -> None:
        """Finds the indicators that count a defect, in the order of their cells, and the shares that page."""
        super().__init__(thresholds)
        indicators = self._indicators
        wanted = (
            (indicators.kind >= IndicatorKind.MISSING)
            & indicators.is_input[indicators.cell]
            & indicators.usable
        )
        found = np.flatnonzero(wanted)
        self._indicator: Indices = found[np.argsort(indicators.cell[found], kind="stable")]
        self._cell = indicators.cell[self._indicator]
        self._is_whole = self._cell < indicators.shape[1]
        in_whole = np.where(self._is_whole, self._indicator, self._indicator % indicators.layout.coarse.size)
        self._in_whole = np.argsort(self._indicator)[np.searchsorted(found, in_whole)]
        """The position of the same defect in the whole population."""
        self._column = np.where(
            self._indicator < indicators.bins.size, self._indicator, self._indicator - 2 * indicators.cells
        )
        """Among the indicators without their moments."""
        self._enough = thresholds.enough[self._cell]
        self._usual = indicators.means[self._indicator]
        self._critical = {window: self._critical_in(thresholds, window) for window in thresholds.spec.windows}

    def _critical_in(self, thresholds: Thresholds, window: str) -> Floats:
        usual, normal = self._usual, thresholds.normal
        is_unit = self._indicators.kind[self._indicator] == IndicatorKind.OTHER_UNIT
        least = usual + np.where(is_unit, _LEAST_SURGE_OF_OTHER_UNIT, _LEAST_SURGE)
        configured = _share_at(usual, thresholds.configured.red[self._cell])
        restless = (
            _share_at(usual, thresholds.psi(window).red[self._cell]) * ~normal.spotless[self._indicator]
        )
        seen = normal.range(thresholds.length(window)).shares[self._indicator]
        return np.max([least, configured, np.minimum(restless, usual + _PLAIN_SURGE), seen], axis=0)  # type: ignore[no-any-return]

    def tracks(self, scan: Scan) -> Iterator[Track]:
        """The shortest window with enough data decides, unless a shorter one that has any disagrees."""
        shape = len(scan.events), len(self._indicator)
        surging, over = np.zeros((2, *shape), bool)
        may_surge, may_be_over, undecided = np.ones((3, *shape), bool)
        decided_by = np.zeros(shape, np.int64)
        for window, rolling in scan.windows.items():
            events = scan.events_in[window].take(self._cell, axis=1)
            counts = np.hstack([scan.coarse_in[window], self._indicators.tails(rolling.counts)])
            excess = counts.take(self._column, axis=1) / np.maximum(events, 1) - self._usual
            surge = self._critical[window] - self._usual
            may_surge &= (excess >= CLEARS_AT * surge) | (events == 0)
            may_be_over &= excess < CLEARS_AT * surge
            stands_out = self._is_whole | ~follows_whole(excess, excess.take(self._in_whole, axis=1))
            decides = undecided & (events >= self._enough)
            surging |= decides & may_surge & stands_out & (excess >= surge)
            over |= decides & may_be_over
            undecided &= ~decides
            decided_by += undecided
            if not undecided.any():
                break
        breach, calm = np.zeros((2, *scan.events.shape), bool)
        cells, starts = np.unique(self._cell, return_index=True)
        breach[:, cells] = np.logical_or.reduceat(surging, starts, axis=1)
        # Once traffic has gone, as after a rollback, a longer window must not bring back a mended defect.
        breach &= scan.events_in[self._thresholds.shortest] > 0
        calm[:, cells] = np.logical_and.reduceat(over, starts, axis=1)

        def onset(step: int, cell: int) -> tuple[int, str | None]:
            which, charts = np.flatnonzero((self._cell == cell) & surging[step]), self._cusum.charts
            rising = np.isin(charts.indicator, self._indicator[which]) & (charts.side == 0)
            window = list(scan.windows)[decided_by[step, which[0]]] if len(which) else None
            return scan.onset(step, np.flatnonzero(rising)), window

        fire_after, clear_after = (
            min(_PERSISTS, self._thresholds.patience),
            self._thresholds.cool_down // 2 + 1,
        )
        yield scan.track(
            self.cells,
            [breach] * 2,
            [calm] * 2,
            scan.heard,
            onset,
            fire_after,
            clear_after,
            scan.bursts.lasting,
        )


def _share_at(usual: Floats, psi: Floats) -> Floats:
    """The share to which one bin must rise for it, against the rest, to reach a PSI."""
    p = usual.clip(0.001, 0.999)
    share = p
    for halving in range(1, 20):
        q = share + (1 - p) / 2**halving
        share = np.where((q - p) * np.log(q * (1 - p) / (p * (1 - q))) < psi, q, share)
    return share
