"""PSI over the longest window, once it has stayed past a threshold for half of that window."""

from collections.abc import Iterator

import numpy as np

from consumer.alerts.daily_swing import is_no_swing
from consumer.alerts.detectors.on_buckets import CUSUM_CLEARS_AT, BucketDetector
from consumer.alerts.hysteresis import CLEARS_AT
from consumer.alerts.scan import Scan
from consumer.alerts.slices import follows_whole
from consumer.alerts.tracks import Cells, Track
from sketches.columns import Flags, Floats, Integers
from sketches.layout import BinRanges
from sketches.psi import contributions

_COVERAGE = 0.7


class PsiDetector(BucketDetector):
    name = "psi"

    def tracks(self, scan: Scan) -> Iterator[Track]:
        indicators, ranges = self._indicators, self._indicators.layout.coarse
        psi, events = self._psi(scan.coarse_in[self._thresholds.longest], indicators.bins)
        whole = psi[:, : indicators.shape[1]]
        stands_out = ~follows_whole(psi, np.tile(whole, indicators.shape[0]))
        stands_out[:, : indicators.shape[1]] = True
        yield self._track(
            scan, self.cells, psi, events, self._is_covered(scan) & stands_out & is_no_swing(scan), scan.heard
        )
        # A version that has just come, or gone, has seen only part of the day.
        persist = 1.0 if scan.versions and self._thresholds.has_pattern else 0.5
        for version in scan.versions:
            # A retired version is shown plenty of the reference's own shares, which ends its alerts.
            plenty = 1000 * indicators.baseline[: ranges.size]
            psi, events = self._psi(
                np.where(ranges.spread(version.retired), plenty, version.in_longest), ranges
            )
            believed = (
                (ranges.sum(version.in_shortest) > 0)
                & ~follows_whole(psi, whole)
                & is_no_swing(scan, version)
            )
            cells = self.cells._replace(segments=[version.segment])
            yield self._track(scan, cells, psi, events, believed, version.heard, persist)

    def _psi(self, coarse: Integers, ranges: BinRanges) -> tuple[Floats, Integers]:
        """With the events. Rounded, so that the last digit of a machine's logarithm decides nothing."""
        terms = contributions(self._indicators.baseline[: ranges.size], coarse, ranges)
        return ranges.sum(terms).round(9), ranges.sum(coarse)

    def _is_covered(self, scan: Scan) -> Flags:
        """After a start or an outage a window holds only part of the day, which the pattern would skew.

        So would a burst that adds much to the window: it may hold one part of the day many times.
        """
        thresholds = self._thresholds
        length, seasonal = thresholds.spec.windows[thresholds.longest], thresholds.seasonal
        expected = thresholds.expected_events(scan.start - length, scan.stop) if seasonal.any() else None
        if expected is None:
            return np.ones_like(scan.heard)
        total = np.cumsum(np.rint(expected * 1024))  # Whole numbers add up alike from any start.
        usual, events = (total[length:] - total[:-length]) / 1024, scan.windows[thresholds.longest].events
        events = np.minimum(events, scan.events_in[thresholds.longest].max(axis=1))  # Without its parts'.
        has_burst = np.arange(scan.start, scan.stop) - scan.bursts.latest < length
        is_swollen = has_burst & (_COVERAGE * events > usual * scan.bursts.growth)
        return ~seasonal | ((events >= _COVERAGE * usual) & ~is_swollen)[:, np.newaxis]  # type: ignore[no-any-return]

    def _track(
        self,
        scan: Scan,
        cells: Cells,
        psi: Floats,
        events: Integers,
        believed: Flags,
        heard: Flags,
        persist: float = 0.5,
    ) -> Track:
        thresholds, count, window = self._thresholds, heard.shape[1], self._thresholds.longest
        limits = [limit[:count] for limit in thresholds.psi(window)]
        sufficient = events >= thresholds.enough_for_psi[:count]
        length = thresholds.spec.windows[window]
        fire_after = int(np.ceil(persist * length))

        def onset(step: int, cell: int) -> tuple[int, str]:
            stop = scan.start + step + 1
            if scan.peaks[step, cell] < CUSUM_CLEARS_AT:
                return stop - length, window
            return min(stop - fire_after, scan.onset(step, self._cusum.charts_of(cell))), window

        breach = [sufficient & believed & (psi >= limit) for limit in limits]
        calm = [sufficient & (psi < CLEARS_AT * limit) for limit in limits]
        return scan.track(cells, breach, calm, heard, onset, fire_after)
