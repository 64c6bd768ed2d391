"""Calls for a review of the model, after lasting drift, a fall in performance or a year, and advises one."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from consumer.alerts.advice import RECOMMENDATIONS, Advice, PerformanceEvidence
from consumer.alerts.detectors.base_rate import BaseRateDetector
from consumer.alerts.detectors.interface import AlertSource
from consumer.alerts.detectors.on_labels import LabelStep
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.labels.layout import LabelLayout
from consumer.labels.timeline import TimeRange
from consumer.state.alerts import Alert
from consumer.state.label_tests import PerformanceMemory
from consumer.state.labels import DriftEpisode
from consumer.text import capitalised
from consumer.times import Duration
from sketches.performance.scorer import LABELLED

_ENOUGH_LABELS = 5000
_RENEWED_AT = 5
"""A review is written anew if enough labels are this many times as many as it rested on."""


class Urgency(IntEnum):
    DRIFT = 0
    AGE = 1
    SHIFT = 2
    HARM = 3


class Trigger(NamedTuple):
    urgency: Urgency
    onset: int
    text: str
    incident: str | None
    patience: int = 0
    """Until then, a review waits for enough labels."""


class ModelReview(NamedTuple):
    trigger: Trigger
    recommendation: str
    summary: str
    labels: int
    period: TimeRange | None

    @property
    def is_well_founded(self) -> bool:
        is_proven = self.trigger.urgency > Urgency.AGE and self.recommendation != "investigate"
        return is_proven or self.labels >= _ENOUGH_LABELS


class ReviewDetector(AlertSource):
    name = "review"
    aspect = "performance"

    def __init__(self, layout: LabelLayout) -> None:
        self._layout = layout

    def due(self, memory: PerformanceMemory) -> int | None:
        """When the model's validation will be too old. To close that review starts the time anew."""
        after = self._layout.limits.revalidate_after
        return None if after is None else (memory.validated or memory.started) + after

    def detect(self, step: LabelStep) -> ModelReview | Alert | None:
        """A new review, or the open one if it stands. It is about the most urgent cause, and the newest."""
        known, causes = step.open_alerts.get(self.subject()), dict[str | None, Trigger]()
        for trigger in sorted(self._triggers(step), key=lambda trigger: (-trigger.urgency, *trigger[1:3])):
            causes.setdefault(trigger.incident, trigger)
        for trigger in sorted(causes.values(), key=lambda trigger: trigger[:3], reverse=True):
            if known and _is_about(known, trigger):
                return self._renewed(step, known, trigger._replace(incident=known.incident)) or known
            review = self._review(step, trigger)
            if review.is_well_founded or step.at >= trigger.patience:
                return review
        return None

    def _triggers(self, step: LabelStep) -> Iterator[Trigger]:
        memory, lasting = step.memory, self._layout.spec.settings.lasting_drift
        for drift in step.drifts:
            if drift.is_open(drift.lasting_from, step.at):
                text = f"{drift.feature} has been drifting since {step.written(drift.onset)}."
                patience = drift.lasting_from + int(step.delays.max())
                yield Trigger(Urgency.DRIFT, drift.onset, text, drift.incident, patience)
        known = step.open_alerts.get(self.subject())
        for alert in step.open_alerts.values():
            is_under_review = known is not None and known.incident == alert.incident
            is_harm = alert.detector == PerformanceDetector.name and (
                alert.gravity == "red" or is_under_review
            )
            if is_harm or alert.detector == BaseRateDetector.name:
                urgency = Urgency.HARM if is_harm else Urgency.SHIFT
                yield Trigger(urgency, alert.onset, alert.summary, alert.incident, alert.fired_at + lasting)
        if (due := self.due(memory)) is not None and due <= step.at:
            text = f"The model has gone {Duration.about(due - memory.started)} without being validated again."
            yield Trigger(Urgency.AGE, due, text, None)

    def _renewed(self, step: LabelStep, known: Alert, trigger: Trigger) -> ModelReview | None:
        """If the advice is graver now, or the labels behind it were too few, or of harm that is over."""
        if not step.is_due(question := f"{self.name} {trigger.urgency}"):
            return None
        step.put_off(question, known.fired_at)
        review, (labels, start) = self._review(step, trigger), step.memory.reviewed
        is_graver = known.cause in RECOMMENDATIONS[: RECOMMENDATIONS.index(review.recommendation)]
        was_thin = _RENEWED_AT * labels < _ENOUGH_LABELS
        if known.cause == review.recommendation:
            return review if known.cause == "investigate" and was_thin and review.is_well_founded else None
        is_outdated = any(past.start <= start < past.stop for past in self._mended(step))
        return review if is_outdated or (review.is_well_founded and (is_graver or was_thin)) else None

    def _review(self, step: LabelStep, trigger: Trigger) -> ModelReview:
        period, counts = self._evidence(step, trigger)
        advice = PerformanceEvidence(self._layout, counts, step.charts).advise(self._failing(step, trigger))
        defects = [
            drift.feature
            for drift in step.drifts
            if drift.is_open(drift.defect_from, step.at) and not _is_cleared_of(drift, trigger)
        ]
        if defects and advice.recommendation in ("refit", "retire"):
            advice = Advice("investigate", f"mend the data in {min(defects)} before judging the model")
        labels = int(counts[0, LABELLED])
        grounds = f" That rests on {step.grounds(labels, period)}." if period else ""
        summary = f"{capitalised(advice.recommendation)}: {advice.reason}.{grounds} {trigger.text}"
        return ModelReview(trigger, advice.recommendation, summary, labels, period)

    def _evidence(self, step: LabelStep, trigger: Trigger) -> tuple[TimeRange | None, np.ndarray]:
        """The best labelled run of predictions since the onset, without those that have been mended."""
        start = (
            step.memory.oldest if trigger.urgency == Urgency.AGE else max(trigger.onset, step.memory.oldest)
        )
        stretches = TimeRange(start, step.at).without(self._mended(step))
        found = [(p, step.timeline.total(p)) for p in map(step.timeline.labelled, stretches) if p]
        nothing = None, np.zeros((self._layout.lines, self._layout.scorer.width), np.int64)
        return max(found, key=lambda pair: pair[1][0, LABELLED], default=nothing)

    def _mended(self, step: LabelStep) -> list[TimeRange]:
        defects = (
            TimeRange(drift.onset, drift.resolved_at).widened(self._layout.step)
            for drift in step.drifts
            if drift.defect_from is not None
            and drift.resolved_at is not None
            and drift.resolved_at <= step.at
        )
        return [*defects, *step.told(PerformanceDetector.name)]

    def _failing(self, step: LabelStep, trigger: Trigger) -> list[int]:
        segments = {
            alert.segment
            for alert in step.open_alerts.values()
            if (alert.detector, alert.incident) == (PerformanceDetector.name, trigger.incident)
        }
        alarmed = (step.charts[i] for i in np.flatnonzero(step.memory.charts.alarmed))
        lines = {chart.line for chart in alarmed if chart.measure == self._layout.scorer.watched[0]}
        return [line for line in lines if self._layout.names[line] in segments]


def _is_about(review: Alert, trigger: Trigger) -> bool:
    is_same_occasion = trigger.urgency <= Urgency.AGE and review.onset == trigger.onset
    return is_same_occasion or review.incident == trigger.incident


def _is_cleared_of(defect: DriftEpisode, trigger: Trigger) -> bool:
    """Harm that began well after a defect is not its doing."""
    return (
        trigger.urgency == Urgency.HARM
        and trigger.incident != defect.incident
        and defect.onset < trigger.onset
    )
