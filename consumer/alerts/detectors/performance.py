"""A fall in AUC or accuracy, or a rise in MAE: one signal for each segment, from its gravest chart."""

from collections.abc import Iterator

import numpy as np

from consumer.alerts.detectors.interface import Signal
from consumer.alerts.detectors.on_labels import LabelDetector, LabelStep
from consumer.alerts.slices import PERFORMANCE_RATIO, follows_whole
from consumer.state.alerts import Subject
from sketches.performance.sequential import SHIFTS


class PerformanceDetector(LabelDetector):
    name = "performance"

    def detect(self, evidence: LabelStep) -> Iterator[Signal]:
        charts, gravest = evidence.charts, dict[Subject, int]()
        for i in evidence.alarmed:
            if charts[i].measure not in SHIFTS:
                gravest.setdefault(self.subject(segment=self._layout.names[charts[i].line]), i)
        paged = {subject for subject, alert in evidence.open_alerts.items() if alert.severity == "red"}
        whole = self.subject()
        whole_pages = whole in gravest and (charts[gravest[whole]].severity == "red" or whole in paged)
        for subject, i in gravest.items():
            if subject in evidence.open_alerts or not _only_follows(evidence, i):
                signal = evidence.signal(i, subject, "degradation")
                is_known = whole_pages and subject != whole and subject not in paged
                yield signal._replace(severity="yellow") if is_known else signal


def _only_follows(step: LabelStep, i: int) -> bool:
    charts, state = step.charts, step.memory.charts
    own, fall = charts[i], np.abs(state.value - [chart.reference.value for chart in charts])
    whole = [j for j, chart in enumerate(charts) if chart.line == 0 and chart.severity == own.severity]
    is_known = any(state.alarmed[j] and charts[j].measure not in SHIFTS for j in whole)
    usual = max((fall[j] for j in whole if charts[j].measure == own.measure), default=0)
    return bool(own.line and is_known and follows_whole(fall[i], usual, PERFORMANCE_RATIO))
