"""What the detectors on closed buckets share: each judges a whole scan at once, as tracks of levels."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

from consumer.alerts.closed_bucket import ClosedBucket
from consumer.alerts.detectors.interface import Detector, Signal
from consumer.alerts.explanation import DriftEvidence
from consumer.alerts.hysteresis import RED
from consumer.alerts.scan import Scan
from consumer.alerts.thresholds import Thresholds
from consumer.alerts.tracks import Cells, DetectorState, Track
from consumer.state.alerts import Subject

CUSUM_CLEARS_AT = 0.5


class BucketDetector(Detector[ClosedBucket]):
    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds, self._indicators, self._cusum = thresholds, thresholds.indicators, thresholds.cusum
        self.cells = Cells(self.name, self._indicators.segments, self._indicators.layout.names)

    @abstractmethod
    def tracks(self, scan: Scan) -> Iterator[Track]: ...

    def forget(self, state: DetectorState, subjects: Callable[[Subject], bool]) -> None:
        """Drop the evidence on these, so that only new events count."""
        owners = self._cusum.charts.cell
        state.forget(self.cells, subjects, owners)
        for key in [key for key in {*state.hysteresis, *state.cusum} if key.startswith(f"{self.name}/")]:
            cells = self.cells._replace(segments=[key.partition("/")[2]])
            state.forget(cells, subjects, owners[self._thresholds.version_charts])

    def explain(self, subject: Subject, evidence: DriftEvidence) -> tuple[str, str]:
        return evidence.shift(subject)

    def detect(self, evidence: ClosedBucket) -> Iterator[Signal]:
        step, length = evidence.step, self._thresholds.spec.bucket

        def onset(track: Track, cell: int) -> tuple[int, str | None]:
            bucket, window = track.onset(step, cell)
            return bucket * length, window

        def explain(subject: Subject, since: int) -> tuple[str, str]:
            return self.explain(subject, evidence.since(since // length))

        for track in evidence.tracks[self.name]:
            for cell in track.levels[step].nonzero()[0].tolist():
                subject, is_red = track.cells.subject(cell), track.levels[step, cell] == RED
                details = partial(onset, track, cell), partial(explain, subject)
                yield Signal(subject, "red" if is_red else "yellow", *details, not track.breaches[step, cell])
