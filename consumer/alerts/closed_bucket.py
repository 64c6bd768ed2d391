"""What a drift detector is shown: one bucket of a scan, as it closes, and the way back from there."""

from dataclasses import dataclass, field
from functools import cached_property

from consumer.alerts.explanation import DriftEvidence
from consumer.alerts.scan import Scan
from consumer.alerts.tally import Tally
from consumer.alerts.tracks import Tracks
from consumer.state.alerts import Subject


@dataclass
class ClosedBucket:
    scan: Scan
    tracks: Tracks
    step: int
    _evidence: dict[int, DriftEvidence] = field(default_factory=dict)

    @cached_property
    def number(self) -> int:
        return self.scan.start + self.step

    @property
    def has_left(self) -> bool:
        """The versions of this reference have left the longest window, as after a rollback."""
        scan, spec, longest = self.scan, self.scan.thresholds.spec, self.scan.thresholds.longest
        is_served = spec.version is not None or (spec.parts and scan.windows[longest].events[self.step] > 0)
        return bool(is_served and not scan.events_in[longest][self.step].any())

    @cached_property
    def horizon(self) -> int:
        """The earliest bucket that any replica could look back to, however it cut the spans."""
        return self.number + 1 - self.scan.thresholds.lookback

    def snapped(self, bucket: int) -> int:
        """Beyond the longest window, counters are kept only in blocks of history."""
        exact_from, block = self._exact_from
        if bucket >= exact_from:
            return bucket
        bucket = max(bucket, self.horizon)
        return min(bucket + -bucket % block, exact_from)

    @cached_property
    def _exact_from(self) -> tuple[int, int]:
        """With the buckets in a block of history."""
        spec = self.scan.thresholds.spec
        return self.number + 1 - max(spec.windows.values()), spec.history_block // spec.bucket

    def since(self, onset: int) -> DriftEvidence:
        """The counters from one bucket up to this one."""
        if (start := min(self.snapped(onset), self.number)) not in self._evidence:
            scan, stop, burst = self.scan, self.number + 1, int(self.scan.bursts.latest[self.step])
            self._evidence[start] = DriftEvidence(
                scan.thresholds, scan.buckets, start, stop, burst, scan.tallied(start, stop)
            )
        return self._evidence[start]

    def tally(self, subject: Subject, start: int, stop: int) -> Tally:
        whole = self.since(start).tally(subject)
        return whole if stop > self.number else whole - self.since(stop).tally(subject)
