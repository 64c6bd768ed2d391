"""Calls for a review of the model, after lasting drift, a fall in performance or a year, and advises one."""

from collections.abc import Iterator
from typing import NamedTuple

from consumer.alerts.advice import RECOMMENDATIONS, Advice, Gap, PerformanceEvidence
from consumer.alerts.detectors.base_rate import BaseRateDetector
from consumer.alerts.detectors.interface import Signal
from consumer.alerts.detectors.on_labels import LabelDetector, LabelStep
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.text import capitalised
from consumer.times import Duration, iso
from sketches.performance import Estimate
from sketches.performance.scorer import LABELLED

_ENOUGH_LABELS = 5000


class Trigger(NamedTuple):
    onset: int
    text: str
    patience: int = 0
    """Until then, a review waits for enough labels to say more than `investigate`."""


class ReviewDetector(LabelDetector):
    name = "review"

    def due(self, started: int) -> int | None:
        """When the model's validation will be too old."""
        after = self._layout.limits.revalidate_after
        return None if after is None else started + after

    def triggers(self, step: LabelStep) -> list[Trigger]:
        triggers = [
            Trigger(drift.onset, f"{drift.feature} has been drifting since {iso(drift.onset)}.")
            for drift in step.drifts
            if drift.is_open(drift.lasting_from, step.at)
        ]
        triggers += [
            Trigger(alert.onset, alert.summary, alert.fired_at + self._layout.spec.settings.lasting_drift)
            for alert in step.open_alerts.values()
            if alert.detector == BaseRateDetector.name
            or (alert.detector, alert.severity) == (PerformanceDetector.name, "red")
        ]
        if (due := self.due(step.memory.started)) is not None and due <= step.at:
            age = Duration.about(due - step.memory.started)
            triggers.append(Trigger(due, f"The model has gone {age} without being validated again."))
        return triggers

    def detect(self, evidence: LabelStep) -> Iterator[Signal]:
        """A review stays as it is, unless further labels call for a graver response."""
        if not (triggers := self.triggers(evidence)):
            return
        recommendation, reason = self._advise(evidence)
        is_thin = recommendation == "investigate" and evidence.memory.evidence[0, LABELLED] < _ENOUGH_LABELS
        known, first = evidence.open_alerts.get(self.subject()), min(triggers)
        if known and known.cause not in RECOMMENDATIONS[: RECOMMENDATIONS.index(recommendation)]:
            yield Signal.worded(known.subject, "yellow", known.onset, known.summary, known.cause)
        elif not (is_thin and all(evidence.at < trigger.patience for trigger in triggers)):
            summary = f"{capitalised(recommendation)}: {reason}. {first.text}"
            yield Signal.worded(self.subject(), "yellow", first.onset, summary, recommendation)

    def _advise(self, step: LabelStep) -> Advice:
        headline, state = self._layout.scorer.watched[0], step.memory.charts
        failing = {
            chart.line: Gap(headline, Estimate(value), chart.reference)
            for chart, value, alarmed in zip(step.charts, state.value, state.alarmed, strict=True)
            if alarmed and chart.measure == headline
        }
        advice = PerformanceEvidence(self._layout, step.memory.evidence).advise(failing)
        defects = [drift.feature for drift in step.drifts if drift.is_open(drift.defect_from, step.at)]
        if defects and advice.recommendation in ("refit", "retire"):
            return Advice("investigate", f"mend the data in {min(defects)} before judging the model")
        return advice
