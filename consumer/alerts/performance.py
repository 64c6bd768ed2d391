"""Tests labels in the order that they arrive, and raises the alerts on performance, base rate and review.

Each step is tested once, when both topics have passed it, so the alerts do not depend on when that is.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from consumer.alerts.advice import RECOMMENDATIONS, Gap, PerformanceEvidence
from consumer.labels.layout import LabelLayout
from consumer.state.alerts import WHOLE_MODEL, Alert, AlertTracker, Subject
from consumer.text import measure_figure, measure_name
from consumer.times import Duration, iso
from sketches.columns import Integers
from sketches.layout import ALL, content_id
from sketches.performance import Estimate
from sketches.performance.scorer import LABELLED
from sketches.performance.sequential import SHIFTS, PerformanceCusum, PerformanceState, PerformanceThresholds
from sketches.psi import Severity

DETECTORS = ("performance", "base_rate", "review")
REVIEW = Subject(WHOLE_MODEL, ALL, "review")
_BASE_RATE = Subject(WHOLE_MODEL, ALL, "base_rate")

_BUDGET_SHARE = 0.2
"""Of the model's false pages. The rest is for drift."""
_CALM = 0.25
"""While every chart is under this level and nothing calls for a review, no evidence is kept."""
_EVIDENCE_LABELS = 20_000
_STANDS_OUT = 1.75


class DriftEpisode(msgspec.Struct):
    """A drift alert, remembered until the labels of its time have been tested."""

    feature: str
    onset: int
    lasting_from: int
    resolved_at: int | None
    defect_from: int | None = None
    """When it paged as a likely data defect in an input."""

    def is_open(self, since: int | None, at: int) -> bool:
        return since is not None and since <= at and (self.resolved_at is None or at < self.resolved_at)


class PerformanceMemory(msgspec.Struct):
    id: str
    started: int
    """When this baseline came into use."""
    charts: PerformanceState
    evidence: np.ndarray


class Trigger(NamedTuple):
    onset: int
    text: str
    patience: int = 0
    """Until then, a review waits for enough labels to say more than `investigate`."""


class PerformancePolicy:
    def __init__(self, scheme: LabelLayout) -> None:
        self._scheme = scheme
        settings, limits = scheme.spec.settings, scheme.limits
        references = [scheme.baseline.counts_for(name) for name in scheme.names]
        looks = settings.false_page_every / scheme.step / _BUDGET_SHARE
        self._monitor = PerformanceCusum(
            scheme.scorer,
            references,
            PerformanceThresholds(limits.yellow, limits.red, limits.base_rate_shift),
            looks,
        )
        self.id = content_id([scheme.id, [counts.tolist() for counts in references]])
        self._lasting = max(settings.windows) if limits.lasting_drift is None else limits.lasting_drift
        self._key_features = {*(settings.key_features or scheme.spec.layout.names), *scheme.spec.outputs}

    def start(self, time: int) -> PerformanceMemory:
        evidence = np.zeros((self._scheme.lines, self._scheme.scorer.width))
        return PerformanceMemory(self.id, time, self._monitor.start(), evidence)

    def note_drift(self, drifts: dict[str, DriftEpisode], book: AlertTracker) -> None:
        for alert in (*book.changes, *book.open.values()):
            if alert.feature not in self._key_features:
                continue
            drift = drifts[alert.id] = drifts.get(alert.id) or self._new_drift(alert, drifts.values())
            drift.resolved_at = alert.resolved_at
            if drift.resolved_at is not None and drift.resolved_at <= (
                drift.defect_from or drift.lasting_from
            ):
                del drifts[alert.id]

    def _new_drift(self, alert: Alert, known: Iterable[DriftEpisode]) -> DriftEpisode:
        """An onset may lie far back, so the alert itself must last a little, unless it carries on another."""
        carries_on = any((d.feature, d.resolved_at) == (alert.feature, alert.fired_at) for d in known)
        lasting_from = max(alert.onset + self._lasting, alert.fired_at + self._lasting // 4)
        drift = DriftEpisode(alert.feature, alert.onset, alert.fired_at if carries_on else lasting_from, None)
        if (alert.cause, alert.severity) == (
            "defect",
            "red",
        ) and alert.feature not in self._scheme.spec.outputs:
            drift.defect_from = alert.fired_at
        return drift

    def due(self, started: int) -> int | None:
        """When the model's validation will be too old."""
        after = self._scheme.limits.revalidate_after
        return None if after is None else started + after

    def test(
        self,
        memory: PerformanceMemory,
        counts: Integers | None,
        drifts: list[DriftEpisode],
        book: AlertTracker,
        start: int,
        at: int,
    ) -> None:
        """One step, which began at `start`. `counts` holds the labels that arrived in it, if any did."""
        scheme, topic = self._scheme, self._scheme.spec.settings.labels
        if counts is not None:
            is_early = topic is not None and start < memory.started + topic.horizon
            self._monitor.update(memory.charts, counts[: len(scheme.names)], start, is_early=is_early)
            if memory.evidence[0, LABELLED] > _EVIDENCE_LABELS:
                memory.evidence /= 2  # Old labels fade.
            memory.evidence += counts
            self._alert(memory.charts, book, at)
        triggers = self._triggers(memory, drifts, book, at)
        if triggers:
            self._review(
                memory, triggers, [d.feature for d in drifts if d.is_open(d.defect_from, at)], book, at
            )
        else:
            book.clear(REVIEW, at)
            has_looked = counts is not None and not memory.charts.gathered[0, LABELLED]
            if has_looked and memory.charts.level.max(initial=0) < _CALM:
                memory.evidence[:] = 0

    def _alert(self, state: PerformanceState, book: AlertTracker, at: int) -> None:
        """One alert for each segment, from its gravest chart."""
        charts, worst = self._monitor.charts, dict[Subject, int]()
        for i in sorted(np.flatnonzero(state.alarmed).tolist(), key=lambda i: charts[i].severity != "red"):
            fall = Subject(WHOLE_MODEL, self._scheme.names[charts[i].line], "performance")
            worst.setdefault(_BASE_RATE if charts[i].measure in SHIFTS else fall, i)
        for subject in [s for s in book.open if s.detector in DETECTORS and s != REVIEW and s not in worst]:
            book.clear(subject, at)
        for subject, i in worst.items():
            chart, known = charts[i], book.open.get(subject)
            whole = book.open.get(subject._replace(segment=ALL))
            has_paged = (
                chart.line and whole and whole.severity == "red" and not (known and known.severity == "red")
            )
            severity: Severity = "yellow" if has_paged else chart.severity
            if (known and known.severity == severity) or (not known and self._follows_whole(state, i)):
                continue
            name = measure_name(chart.measure) if chart.outcome is None else f"the share of {chart.outcome}"
            summary = (
                f"{name[0].upper()}{name[1:]} {'rose' if chart.direction > 0 else 'fell'} from "
                f"{measure_figure(chart.reference.value)} to {measure_figure(state.value[i])}"
                f"{f' in {subject.segment}' if chart.line else ''}, "
                f"over {state.labels[i]:,.0f} labels that arrived since {iso(state.onset[i])}."
            )
            cause = "population" if subject == _BASE_RATE else "degradation"
            book.fire(subject, severity, onset=state.onset[i], at=at, summary=summary, cause=cause)

    def _follows_whole(self, state: PerformanceState, i: int) -> bool:
        """A slice that has only fallen with the whole population needs no alert of its own."""
        charts = self._monitor.charts
        own, fall = charts[i], np.abs(state.value - [chart.reference.value for chart in charts])
        whole = [j for j, chart in enumerate(charts) if chart.line == 0 and chart.severity == own.severity]
        is_known = any(state.alarmed[j] and charts[j].measure not in SHIFTS for j in whole)
        usual = max((fall[j] for j in whole if charts[j].measure == own.measure), default=0)
        return bool(own.line and is_known and fall[i] < _STANDS_OUT * usual)

    def _triggers(
        self, memory: PerformanceMemory, drifts: list[DriftEpisode], book: AlertTracker, at: int
    ) -> list[Trigger]:
        triggers = [
            Trigger(drift.onset, f"{drift.feature} has been drifting since {iso(drift.onset)}.")
            for drift in drifts
            if drift.is_open(drift.lasting_from, at)
        ]
        triggers += [
            Trigger(alert.onset, alert.summary, alert.fired_at + self._lasting)
            for subject, alert in book.open.items()
            if subject == _BASE_RATE or (subject.detector == "performance" and alert.severity == "red")
        ]
        if (due := self.due(memory.started)) is not None and due <= at:
            age = Duration.about(due - memory.started)
            triggers.append(Trigger(due, f"The model has gone {age} without being validated again."))
        return triggers

    def _review(
        self,
        memory: PerformanceMemory,
        triggers: list[Trigger],
        defects: list[str],
        book: AlertTracker,
        at: int,
    ) -> None:
        """A review stays as it is, unless further labels call for a graver response."""
        headline, charts = self._scheme.scorer.watched[0], self._monitor.charts
        failing = {
            chart.line: Gap(headline, Estimate(value), chart.reference)
            for chart, value, alarmed in zip(charts, memory.charts.value, memory.charts.alarmed, strict=True)
            if alarmed and chart.measure == headline
        }
        recommendation, reason = PerformanceEvidence(self._scheme, memory.evidence).advise(failing)
        if defects and recommendation in ("refit", "retire"):
            recommendation, reason = (
                "investigate",
                f"mend the data in {min(defects)} before judging the model",
            )
        is_thin = recommendation == "investigate" and memory.evidence[0, LABELLED] < _EVIDENCE_LABELS / 4
        if is_thin and all(at < trigger.patience for trigger in triggers):
            return
        known, first = book.open.get(REVIEW), min(triggers)
        if known is None or known.cause in RECOMMENDATIONS[: RECOMMENDATIONS.index(recommendation)]:
            summary = f"{recommendation.capitalize()}: {reason}. {first.text}"
            book.fire(REVIEW, "yellow", onset=first.onset, at=at, summary=summary, cause=recommendation)
