"""A lasting shift, as soon as the evidence suffices. It pages only where the model is calibrated."""

from collections.abc import Iterator

import numpy as np

from consumer.alerts.daily_swing import is_no_swing
from consumer.alerts.detectors.on_buckets import CUSUM_CLEARS_AT, BucketDetector
from consumer.alerts.scan import Scan
from consumer.alerts.tracks import Cells, Track
from sketches.columns import Flags, Floats, Indices
from sketches.cusum.detector import CusumPath


class CusumDetector(BucketDetector):
    name = "cusum"

    def tracks(self, scan: Scan) -> Iterator[Track]:
        yield self._track(
            scan,
            self.cells,
            scan.path,
            scan.peaks,
            self._cusum.charts.cell,
            scan.sufficient,
            scan.heard,
            is_no_swing(scan),
        )
        ranges, features = self._indicators.layout.coarse, self._indicators.shape[1]
        for version in scan.versions:
            charts = self._thresholds.version_charts
            cells, owners = self.cells._replace(segments=[version.segment]), self._cusum.charts.cell[charts]
            steps = scan.steps(version.counts, ranges.sum(version.counts), charts)
            path = scan.advance_charts(cells, np.where(version.retired[:, owners], -1, steps), owners)
            peaks = self._cusum.peaks(path.levels, charts)[:, :features]
            sufficient = (
                ranges.sum(version.in_longest) >= self._thresholds.enough[:features]
            ) | version.retired
            track = self._track(
                scan, cells, path, peaks, owners, sufficient, version.heard, is_no_swing(scan, version)
            )
            if track.levels.any() or track.changed.any():  # A track holds on to its path, which is large.
                yield track

    def _track(
        self,
        scan: Scan,
        cells: Cells,
        path: CusumPath,
        peaks: Floats,
        owners: Indices,
        sufficient: Flags,
        heard: Flags,
        believed: Flags,
    ) -> Track:
        """`owners` holds each chart's cell."""
        fired, calm = (peaks >= 1) & sufficient & believed, peaks < CUSUM_CLEARS_AT
        return scan.track(
            cells,
            [fired, fired & self._thresholds.normal.calibrated[: heard.shape[1]]],
            [calm, calm],
            heard & sufficient,
            lambda step, cell: (scan.onset(step, np.flatnonzero(owners == cell), path), None),
            clear_after=self._thresholds.cool_down,
        )
