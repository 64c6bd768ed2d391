"""What the detectors on buckets give, levels by bucket and cell, and what they remember between scans."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np

from consumer.alerts.bursts import BurstState
from consumer.alerts.hysteresis import Hysteresis
from consumer.state.alerts import Subject
from sketches.columns import Flags, Indices, Integers
from sketches.cusum.detector import CusumState
from sketches.layout import ALL


class DetectorState(msgspec.Struct):
    """By detector, and for a model version by detector and segment. What is at rest is left out."""

    hysteresis: dict[str, Hysteresis] = msgspec.field(default_factory=dict, name="gates")
    cusum: dict[str, CusumState] = msgspec.field(default_factory=dict, name="sums")
    bursts: BurstState = msgspec.field(default_factory=BurstState)
    watched_from: int | None = None
    """The first bucket."""

    def copy(self) -> "DetectorState":
        return DetectorState(
            dict(self.hysteresis), dict(self.cusum), msgspec.structs.replace(self.bursts), self.watched_from
        )

    def forget(self, cells: "Cells", subjects: Callable[[Subject], bool], owners: Indices) -> None:
        """These start from nothing. `owners` holds each chart's cell."""
        size = len(cells.segments) * len(cells.features)
        kept = np.array([not subjects(cells.subject(cell)) for cell in range(size)])
        if latches := self.hysteresis.get(cells.key):
            self.hysteresis[cells.key] = Hysteresis(
                latches.on & kept, latches.breached * kept, latches.calmed * kept
            )
        if charts := self.cusum.get(cells.key):
            self.cusum[cells.key] = CusumState(
                *(own * kept[owners] for own in (charts.level, charts.excess, charts.onset))
            )


class Cells(NamedTuple):
    """Subjects that are judged side by side: each of these features in each of these segments."""

    detector: str
    segments: Sequence[str]
    features: Sequence[str]

    @property
    def key(self) -> str:
        return self.detector if self.segments[0] == ALL else f"{self.detector}/{self.segments[0]}"

    def subject(self, cell: int) -> Subject:
        row, feature = divmod(cell, len(self.features))
        return Subject(self.features[feature], self.segments[row], self.detector)

    def spread(self, values: Mapping[Subject, int]) -> Integers:
        """By cell, with zero for the others."""
        spread = np.zeros((len(self.segments), len(self.features)), np.int64)
        for (feature, segment, detector), value in values.items():
            if detector == self.detector and segment in self.segments and feature in self.features:
                spread[self.segments.index(segment), self.features.index(feature)] = value
        return spread.ravel()


class Track(NamedTuple):
    """Levels, by bucket and cell."""

    cells: Cells
    levels: Integers
    breaches: Flags
    """Whether the threshold of its level is passed in this very bucket."""
    changed: Flags
    """By bucket: whether any level differs from the bucket before."""
    onset: Callable[[int, int], tuple[int, str | None]]
    """From a position in the scan and a cell: the bucket of the onset, and the window that shows it."""


Tracks: TypeAlias = Mapping[str, Sequence[Track]]
"""By detector."""


class KnownAlerts(NamedTuple):
    """What a detector with no memory starts from, so that a restart neither ends nor repeats an alert."""

    levels: Mapping[Subject, int]
    """Of each open alert, as its detector saw it."""
    onsets: Mapping[Subject, int]
    """Of those whose CUSUM charts have just been lost."""
