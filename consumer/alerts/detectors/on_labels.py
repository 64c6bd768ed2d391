"""What the detectors on labels share: the step that they are shown, and the words for a chart in alarm."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from consumer.alerts.detectors.interface import Detector, Signal
from consumer.labels.layout import LabelLayout
from consumer.state.alerts import Alert, Subject
from consumer.state.labels import DriftEpisode
from consumer.text import capitalised, measure_figure, measure_name
from consumer.times import iso
from sketches.performance.sequential import PerformanceChart, PerformanceState


class PerformanceMemory(msgspec.Struct):
    id: str
    started: int
    """When this baseline came into use."""
    charts: PerformanceState
    evidence: np.ndarray
    """Counters by line, of the labels since all was last calm."""


class LabelStep(NamedTuple):
    """The state of the charts once the labels that arrived before `at` are in."""

    at: int
    charts: list[PerformanceChart]
    memory: PerformanceMemory
    drifts: list[DriftEpisode]
    open_alerts: Mapping[Subject, Alert]

    @property
    def alarmed(self) -> list[int]:
        """The charts in alarm, gravest first."""
        found = np.flatnonzero(self.memory.charts.alarmed).tolist()
        return sorted(found, key=lambda i: self.charts[i].severity != "red")

    def signal(self, i: int, subject: Subject, cause: str) -> Signal:
        chart, state = self.charts[i], self.memory.charts
        name = measure_name(chart.measure) if chart.outcome is None else f"the share of {chart.outcome}"
        summary = (
            f"{capitalised(name)} {'rose' if chart.direction > 0 else 'fell'} from "
            f"{measure_figure(chart.reference.value)} to {measure_figure(state.value[i])}"
            f"{f' in {subject.segment}' if chart.line else ''}, "
            f"over {state.labels[i]:,.0f} labels that arrived since {iso(state.onset[i])}."
        )
        return Signal.worded(subject, chart.severity, state.onset[i], summary, cause)


class LabelDetector(Detector[LabelStep]):
    aspect = "performance"

    def __init__(self, layout: LabelLayout) -> None:
        self._layout = layout
