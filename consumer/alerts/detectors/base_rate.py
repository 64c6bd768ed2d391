"""A shift in the labels themselves: the share of a class, or the mean of a number."""

from consumer.alerts.detectors.interface import Signal
from consumer.alerts.detectors.on_labels import LabelDetector, LabelStep
from sketches.performance.sequential import SHIFTS


class BaseRateDetector(LabelDetector):
    name = "base_rate"

    def detect(self, evidence: LabelStep) -> list[Signal]:
        shifted = [i for i in evidence.alarmed if evidence.charts[i].measure in SHIFTS]
        return [evidence.signal(i, self.subject(), "population") for i in shifted[:1]]
