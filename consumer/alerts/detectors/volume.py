"""Traffic against its weekly pattern. Traffic that all but stops pages, and other changes open a ticket."""

from collections.abc import Callable, Iterator

import numpy as np

from consumer.alerts.detectors.on_buckets import CUSUM_CLEARS_AT, BucketDetector
from consumer.alerts.explanation import DriftEvidence
from consumer.alerts.scan import Scan
from consumer.alerts.tracks import Cells, DetectorState, Track
from consumer.state.alerts import WHOLE_MODEL, Subject
from sketches.calibration.volume import RATIOS, STOPS
from sketches.cusum.detector import FULL
from sketches.diagnosis import percent
from sketches.layout import ALL

_CELLS, _OWNERS = Cells("volume", [ALL], [WHOLE_MODEL]), np.zeros(len(RATIOS), np.intp)


class VolumeDetector(BucketDetector):
    name = _CELLS.detector
    aspect = "freshness"

    def tracks(self, scan: Scan) -> Iterator[Track]:
        volume, events = self._thresholds.volume, scan.traffic
        expected = self._thresholds.expected_events(scan.start, scan.stop)
        if volume is None or expected is None:
            return
        asked = self._thresholds.spec.settings.volume
        steps = volume.steps(events, expected, self._cusum.evidence, self._thresholds.volume_lines)
        path = scan.advance_charts(_CELLS, steps, _OWNERS)
        peaks = [path.levels.max(axis=1, keepdims=True) / FULL, path.levels[:, [STOPS]] / FULL]
        yield scan.track(
            _CELLS,
            [peak >= 1 for peak in peaks],
            [peak < CUSUM_CLEARS_AT for peak in peaks],
            # Switched off, it forgets at once: nothing stale may fire when it is switched on again.
            ((events > 0) | (not asked.is_on))[:, np.newaxis],
            lambda step, _: (scan.onset(step, np.arange(len(RATIOS)), path), None),
            clear_after=self._thresholds.cool_down if asked.is_on else 1,
        )

    def forget(self, state: DetectorState, subjects: Callable[[Subject], bool]) -> None:
        state.forget(_CELLS, subjects, _OWNERS)

    def explain(self, subject: Subject, evidence: DriftEvidence) -> tuple[str, str]:
        events, expected = evidence.events, evidence.expected_events
        detail = f"{evidence.since} ({events:,} events where {expected:,.0f} are usual)"
        if events < expected:
            share = percent(events / expected)
            return f"traffic fell to {share} of its pattern {detail}; likely lost or held up", "volume"
        return f"traffic rose above its pattern {detail}; likely a new source or a replay", "volume"
