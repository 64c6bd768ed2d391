"""Plain data defects: a surge of missing, invalid, unseen or out-of-range values, or of another unit."""

from collections.abc import Iterator

import numpy as np

from consumer.alerts.defects import DefectRule
from consumer.alerts.detectors.on_buckets import BucketDetector
from consumer.alerts.explanation import QUALITY
from consumer.alerts.hysteresis import CLEARS_AT
from consumer.alerts.scan import Scan
from consumer.alerts.thresholds import Thresholds
from consumer.alerts.tracks import Track

_PERSISTS = 2


class QualityDetector(BucketDetector):
    name = QUALITY

    def __init__(self, thresholds: Thresholds) -> None:
        super().__init__(thresholds)
        self._rule = DefectRule(thresholds)
        self._indicator, self._cell = self._rule.indicator, self._rule.cell
        self._enough = thresholds.enough[self._cell]

    def tracks(self, scan: Scan) -> Iterator[Track]:
        """The shortest window with enough data decides, unless a shorter one that has any disagrees."""
        shape = len(scan.events), len(self._indicator)
        surging, over = np.zeros((2, *shape), bool)
        may_surge, may_be_over, undecided = np.ones((3, *shape), bool)
        decided_by = np.zeros(shape, np.int64)
        for window, rolling in scan.windows.items():
            _, events, excess, surge, is_breach = self._rule.surges(
                window, rolling.counts, scan.events_in[window]
            )
            may_surge &= (excess >= CLEARS_AT * surge) | (events == 0)
            may_be_over &= excess < CLEARS_AT * surge
            decides = undecided & (events >= self._enough)
            surging |= decides & may_surge & is_breach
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
