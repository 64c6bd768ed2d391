"""What the detectors on labels share: the step that they are shown, and the charts that they read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from consumer.alerts.detectors.interface import AlertSource
from consumer.alerts.past_drift import PastIncident, incidents_at
from consumer.labels.layout import LabelLayout
from consumer.labels.timeline import LabelTimeline, TimeRange
from consumer.state.alerts import Alert, Subject
from consumer.state.known_events import KnownEvent
from consumer.state.label_tests import PerformanceMemory
from consumer.state.labels import DriftEpisode
from consumer.text import measure_name
from consumer.times import SECOND, written
from sketches.columns import Floats, Integers
from sketches.performance.sequential import SHIFTS, PerformanceChart, PerformanceCusum

_STEPS_UNEXAMINED, _MOST_STEPS_UNEXAMINED = 12, 48
_DELAYS_TO_MATURE = 3


@dataclass(frozen=True)
class LabelStep:
    """All that is known once the labels that arrived before `at` are in."""

    at: int
    layout: LabelLayout
    charts: list[PerformanceChart]
    memory: PerformanceMemory
    timeline: LabelTimeline
    drifts: list[DriftEpisode]
    drift_levels: Callable[[int], Floats]
    """How near each feature was to a `cusum` alert at some time, which 1 sets off."""
    open_alerts: Mapping[Subject, Alert]
    events: list[KnownEvent]
    is_last: bool = False
    """Of a replay."""

    @cached_property
    def incidents(self) -> dict[str, PastIncident]:
        """Those that began on buckets."""
        return incidents_at(self.drifts, self.at)

    @property
    def has_uneven_delays(self) -> bool:
        return self.layout.scorer.has_uneven_delays(self.memory.charts.seen)

    @property
    def delays(self) -> Integers:
        """How long each kind of label has taken, on average."""
        return (self.layout.scorer.mean_delays(self.memory.charts.seen) * SECOND).astype(np.int64)

    @property
    def maturity(self) -> int:
        """The age at which predictions have nearly all the labels that they will get."""
        return _DELAYS_TO_MATURE * int(self.delays.max())

    @property
    def defects(self) -> list[TimeRange]:
        """The predictions with a likely data defect in an input. One that goes on ends with this step."""
        return [
            TimeRange(drift.onset, min(drift.resolved_at or self.at, self.at)).widened(self.layout.step)
            for drift in self.drifts
            if drift.defect_from is not None and drift.defect_from <= self.at
        ]

    def name_of(self, chart: PerformanceChart) -> str:
        """Of what it watches. It outlasts a change of segments or of model."""
        return f"{chart.measure} {chart.outcome or ''} {self.layout.names[chart.line]}"

    def measure_of(self, chart: PerformanceChart) -> str:
        return measure_name(chart.measure) if chart.outcome is None else f"the share of label {chart.outcome}"

    def place_of(self, chart: PerformanceChart) -> str:
        return f" in {self.layout.names[chart.line]}" if chart.line else ""

    def tuned(self, cusum: PerformanceCusum) -> PerformanceCusum:
        """To the swings and the levels in its memory."""
        names, memory = [self.name_of(chart) for chart in cusum.charts], self.memory
        return cusum.tuned([memory.swings.get(n, 0) for n in names], [memory.levels.get(n) for n in names])

    def told(self, detector: str) -> list[TimeRange]:
        return [TimeRange(*period) for period in self.memory.told.get(detector, ())]

    def is_due(self, question: str) -> bool:
        wait = self.memory.examined.get(question, self.at) - self.at
        return not 0 < wait <= _MOST_STEPS_UNEXAMINED * self.layout.step

    def put_off(self, question: str, since: int, *, is_urgent: bool = True) -> None:
        """The longer its answer has stood, the less often it is asked."""
        most = _STEPS_UNEXAMINED if is_urgent else _MOST_STEPS_UNEXAMINED
        wait = min((self.at - since) // (8 if is_urgent else 2), most * self.layout.step)
        self.memory.examined[question] = self.at + int(wait)

    def written(self, time: int) -> str:
        """Rounded up, so that what came before a time came before the one that is shown."""
        return written(-(-time // SECOND) * SECOND, self.layout.spec.settings.timezone)

    def grounds(self, labels: int, period: TimeRange) -> str:
        return (
            f"the {labels:,} labels that arrived before {self.written(self.at)} "
            f"for predictions made from {self.written(period.start)} to {self.written(period.stop)}"
        )


class ChartDetector(AlertSource):
    aspect = "performance"
    cause: ClassVar[str]
    reads_shifts: ClassVar[bool]

    def own_charts(self, step: LabelStep) -> dict[int, Subject]:
        """Those that are above zero."""
        rising = np.flatnonzero(step.memory.charts.level > 0).tolist()
        return {
            i: self.subject(segment=step.layout.names[step.charts[i].line])
            for i in rising
            if (step.charts[i].measure in SHIFTS) == self.reads_shifts
        }

    def alarms(self, step: LabelStep) -> dict[Subject, int]:
        """Each subject's gravest chart in alarm. Red ones come first, and the whole before its slices."""
        subjects, found = self.own_charts(step), dict[Subject, int]()
        for i in sorted(subjects, key=lambda i: step.charts[i].severity != "red"):
            if step.memory.charts.alarmed[i]:
                found.setdefault(subjects[i], i)
        return found
