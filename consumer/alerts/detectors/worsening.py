"""A further step in a feature that is in alarm already, where the other detectors have nothing to add."""

from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from consumer.alerts.closed_bucket import ClosedBucket
from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.interface import Detector, Signal
from consumer.alerts.explanation import QUALITY
from consumer.alerts.lookback import Trace
from consumer.state.alerts import Alert, Subject
from sketches.layout import ALL

_LEAST_STEP = 0.5
"""Standard deviations."""
_SURE = 6.0
_LEAST_PLATEAU = 2
"""How many times as long as the latest stretch the one before it must be."""
_LEAST_EVENTS = 50


class Step(msgspec.Struct):
    subject: Subject
    onset: int
    place: int
    """Of the indicator, in the subject's tally."""
    before: float
    after: float


class WorseningDetector(Detector[ClosedBucket]):
    """It compares the latest events with those of the window before them, not with the reference."""

    name = "worsening"

    def __init__(self, steps: list[Step], alerts: Mapping[Subject, Alert], is_settled: bool) -> None:
        """Updates `steps`. `alerts` are the open ones. `is_settled` unless an incident just came or went."""
        self._steps, self._alerts, self._is_settled = steps, alerts, is_settled

    def detect(self, evidence: ClosedBucket) -> Iterator[Signal]:
        thresholds, length = evidence.scan.thresholds, evidence.scan.thresholds.spec.bucket
        in_alarm = {s._replace(detector=self.name) for s in self._alerts if s.detector == CusumDetector.name}
        self._steps[:] = [step for step in self._steps if step.subject in in_alarm]
        if thresholds.is_review(evidence.number):
            known = {step.subject for step in self._steps}
            found = (self._step(evidence, subject) for subject in sorted(in_alarm - known))
            self._steps[:] = [
                *(s for s in self._steps if not self._is_undone(evidence, s)),
                *filter(None, found),
            ]
        for step in self._steps:
            yield Signal(
                step.subject,
                "red",
                lambda step=step: (step.onset * length, None),  # type: ignore[misc]
                lambda since, step=step: evidence.since(since // length).shift(step.subject),  # type: ignore[misc]
            )

    def _step(self, closed: ClosedBucket, subject: Subject) -> Step | None:
        thresholds, stop = closed.scan.thresholds, closed.number + 1
        spec, recent = thresholds.spec, _recent(closed, subject)
        told = [
            a
            for s, a in self._alerts.items()
            if s.feature == subject.feature and s.segment in (ALL, subject.segment)
        ]
        began = (
            max(a.onset for a in told if a.detector in (CusumDetector.name, QUALITY, self.name))
            // spec.bucket
        )
        plateau = _LEAST_PLATEAU * (stop - recent)
        oldest = recent - max(spec.windows[thresholds.longest], plateau)
        if recent - began < plateau:
            return None
        now, before = closed.tally(subject, recent, stop), closed.tally(subject, max(began, oldest), recent)
        if min(now.events, before.events) < _LEAST_EVENTS:
            return None
        # A return toward normal is no news.
        nearest = now.shifts.clip(np.minimum(before.shifts, 0), np.maximum(before.shifts, 0))
        steps = np.abs(now.shifts - nearest)
        steps[steps < _SURE * np.sqrt(now.shift_variances + before.shift_variances)] = 0
        place, cell = int(np.argmax(steps)), thresholds.indicators.cell_of(subject.feature, subject.segment)
        restless = np.sqrt(thresholds.psi(thresholds.shortest).red[cell])
        if steps[place] < max(_LEAST_STEP, restless):
            return None
        is_steady = began <= oldest and self._is_settled
        if closed.since(recent).finding(subject).is_plain_defect:
            is_news = is_steady or not any(alert.cause == "defect" for alert in told)
        else:  # Without a learned pattern, it may be the time of day.
            is_news = is_steady and thresholds.normal.calibrated[cell]
        if not is_news:
            return None
        onset = Trace(closed, subject, 2 * recent - stop, place=place).sharpest_rise(closed.number)[0]
        return Step(
            subject, onset, place, before.shifts[place], closed.tally(subject, onset, stop).shifts[place]
        )

    def _is_undone(self, closed: ClosedBucket, step: Step) -> bool:
        now = closed.tally(step.subject, _recent(closed, step.subject), closed.number + 1)
        way_back = (step.after - now.shifts.take(step.place, mode="clip")) * np.sign(step.after - step.before)
        return bool((way_back - abs(step.after - step.before) / 2) * np.sqrt(now.events) > _SURE / 3)


def _recent(closed: ClosedBucket, subject: Subject) -> int:
    """Where the latest stretch begins: a cool-down ago, or earlier where events are few."""
    thresholds, stop = closed.scan.thresholds, closed.number + 1
    length, longest = thresholds.cool_down, thresholds.spec.windows[thresholds.longest]
    while length < longest and closed.tally(subject, stop - length, stop).events < _LEAST_EVENTS:
        length = min(2 * length, longest)
    return stop - length
