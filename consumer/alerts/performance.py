"""Runs the detectors on labels, in the order that the labels arrive.

Each step is tested once, when both topics have passed it, so the alerts do not depend on when that is.
"""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from consumer.alerts.detectors import ON_LABELS
from consumer.alerts.detectors.base_rate import BaseRateDetector
from consumer.alerts.detectors.interface import reconcile
from consumer.alerts.detectors.missing_labels import LabelSilence, MissingLabelsDetector
from consumer.alerts.detectors.on_labels import LabelStep, PerformanceMemory
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.alerts.detectors.review import ReviewDetector
from consumer.counting.watermark import LabelWatermark
from consumer.labels.counters import PerformanceCounters
from consumer.labels.join import LabelJoin
from consumer.state.alerts import Alert, AlertTracker
from consumer.state.labels import NEVER, DriftEpisode, JoinState, write_join_state
from consumer.state.packing import load_packed, pack
from consumer.store.transaction import Transaction
from sketches.columns import Integers
from sketches.layout import content_id
from sketches.performance.scorer import LABELLED
from sketches.performance.sequential import PerformanceCusum, PerformanceThresholds

_BUDGET_SHARE = 0.2
"""Of the model's false pages. The rest is for drift."""
_CALM = 0.25
"""While every chart is under this level and nothing calls for a review, no evidence is kept."""
_EVIDENCE_LABELS = 20_000


class PerformancePolicy:
    def __init__(self, join: LabelJoin) -> None:
        self._join, self._layout = join, join.layout
        layout, spec, limits = join.layout, join.layout.spec, join.layout.limits
        references = [layout.baseline.counts_for(name) for name in layout.names]
        looks = spec.settings.false_page_every / layout.step / _BUDGET_SHARE
        thresholds = PerformanceThresholds(limits.yellow, limits.red, limits.base_rate_shift)
        self._cusum = PerformanceCusum(layout.scorer, references, thresholds, looks)
        self._baseline_id = content_id([layout.id, [counts.tolist() for counts in references]])
        self._key_features = {*(spec.settings.key_features or spec.layout.names), *spec.outputs}
        self._on_charts = PerformanceDetector(layout), BaseRateDetector(layout)
        self._review, self._missing = ReviewDetector(layout), MissingLabelsDetector(layout)
        self._key = f"{layout.prefix}watch"

    def advance(self, transaction: Transaction, alerts: AlertTracker, watermark: LabelWatermark) -> bool:
        """Joins what has come, and tests it. False if the store changed meanwhile: then write nothing."""
        if (state := self._join.advance(transaction, watermark)) is None:
            return False
        if state.baseline_id != self._baseline_id:  # The counters are kept, and the tests start anew.
            state.baseline_id, state.started = self._baseline_id, None
            for alert in [alert for alert in alerts.open.values() if alert.detector in ON_LABELS]:
                alerts.clear(alert.subject, max(watermark.predictions, alert.fired_at))
        self._note_drift(state.drifts, alerts)
        self._test_steps(transaction, state, alerts, watermark)
        # Unread labels may end a silence, so only a service that has caught up can tell of one.
        if watermark.caught_up or self._missing.subject() in alerts.open:
            reconcile(
                alerts, self._missing, self._silence(state, watermark.predictions), watermark.predictions
            )
        write_join_state(transaction, self._layout.spec, state)
        return True

    def take_over(self, transaction: Transaction, other: "PerformancePolicy", state: JoinState) -> None:
        """The charts that both have go on where they stood. For the same model, sliced another way."""
        if state.baseline_id != other._baseline_id or not (
            old := load_packed(transaction, other._key, PerformanceMemory)
        ):
            return
        lines = self._layout.lines_in(other._layout)
        charts = self._cusum.carried(other._cusum, old.charts, lines[: len(self._layout.names)])
        evidence = np.where(lines[:, np.newaxis] < 0, 0, old.evidence[lines])
        transaction.put(self._key, pack(PerformanceMemory(self._baseline_id, old.started, charts, evidence)))
        state.baseline_id = self._baseline_id

    def _silence(self, state: JoinState, now: int) -> LabelSilence:
        length = self._layout.step
        last = state.pace.last_arrival // length
        untested = sum(last < step < now // length for step in state.pages["arrival"])
        return LabelSilence(state.pace, untested + (state.pace.silence if last < state.untested else 0), now)

    def _note_drift(self, drifts: dict[str, DriftEpisode], alerts: AlertTracker) -> None:
        for alert in (*alerts.changes, *alerts.open.values()):
            if alert.feature not in self._key_features:
                continue
            drift = drifts[alert.id] = drifts.get(alert.id) or self._episode(alert, drifts.values())
            drift.resolved_at, matters_from = alert.resolved_at, drift.defect_from or drift.lasting_from
            if drift.resolved_at is not None and drift.resolved_at <= matters_from:
                del drifts[alert.id]

    def _episode(self, alert: Alert, known: Iterable[DriftEpisode]) -> DriftEpisode:
        """An onset may lie far back, so the alert itself must last a little, unless it carries on another."""
        spec = self._layout.spec
        carries_on = any((d.feature, d.resolved_at) == (alert.feature, alert.fired_at) for d in known)
        lasting = spec.settings.lasting_drift
        lasting_from = (
            alert.fired_at if carries_on else max(alert.onset + lasting, alert.fired_at + lasting // 4)
        )
        is_defect = (alert.cause, alert.severity) == ("defect", "red") and alert.feature not in spec.outputs
        return DriftEpisode(
            alert.feature, alert.onset, lasting_from, None, alert.fired_at if is_defect else None
        )

    def _test_steps(
        self, transaction: Transaction, state: JoinState, alerts: AlertTracker, watermark: LabelWatermark
    ) -> None:
        """Visit, in order, the settled steps in which labels arrived or a trigger began or ended."""
        layout, length, key = self._layout, self._layout.step, self._key
        arrivals = PerformanceCounters(transaction, layout, state.pages).arrivals
        until = max(watermark.predictions, state.latest + 1) if watermark.finishing else state.settled
        stop = -(-until // length) if watermark.finishing else until // length
        filled = {step for step in arrivals.pages if step < stop}
        if stop <= state.untested or (state.started is None and not filled):
            return
        memory = None if state.started is None else load_packed(transaction, key, PerformanceMemory)
        if memory is None:
            started, evidence = (
                min(filled, default=stop) * length,
                np.zeros((layout.lines, layout.scorer.width)),
            )
            memory = PerformanceMemory(self._baseline_id, started, self._cusum.start(), evidence)
        # Beyond the last prediction, nothing is known of drift.
        drifts = [
            drift if drift.lasting_from <= watermark.predictions else replace(drift, lasting_from=-NEVER)
            for drift in state.drifts.values()
        ]
        turns = [
            self._review.due(memory.started),
            *(t for d in drifts for t in (d.lasting_from, d.resolved_at)),
        ]
        turning = {(time - 1) // length for time in turns if time is not None}
        pages = arrivals.read(NEVER, stop)
        for step in sorted(filled | {step for step in turning if state.untested <= step < stop}):
            seen = LabelStep(min((step + 1) * length, until), self._cusum.charts, memory, drifts, alerts.open)
            counts = next(pages)[1][0] if step in filled else None
            self._test(seen, counts, step * length, alerts)
            if counts is not None:
                self._missing.learn(state.pace, counts[0])
        transaction.put(key, pack(memory))
        arrivals.forget_before(stop)
        state.untested, state.started = stop, memory.started
        state.drifts = {
            k: d for k, d in state.drifts.items() if d.resolved_at is None or d.resolved_at > until
        }

    def _test(self, step: LabelStep, counts: Integers | None, start: int, alerts: AlertTracker) -> None:
        """`counts` holds the labels that arrived in the step, if any did."""
        memory, topic = step.memory, self._layout.spec.settings.labels
        if counts is not None:
            is_early = topic is not None and start < memory.started + topic.horizon
            self._cusum.update(memory.charts, counts[: len(self._layout.names)], start, is_early=is_early)
            if memory.evidence[0, LABELLED] > _EVIDENCE_LABELS:
                memory.evidence /= 2  # Old labels fade.
            memory.evidence += counts
            for detector in self._on_charts:
                reconcile(alerts, detector, step, step.at)
        reconcile(alerts, self._review, step, step.at)
        has_looked = counts is not None and not memory.charts.gathered[0, LABELLED]
        if has_looked and memory.charts.level.max(initial=0) < _CALM and not self._review.triggers(step):
            memory.evidence[:] = 0
