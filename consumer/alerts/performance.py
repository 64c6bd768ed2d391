"""Runs the detectors on labels, in the order that the labels arrive.

Each step is tested once, when both topics have passed it, so the alerts do not depend on when that is.
"""

from bisect import bisect_right
from functools import partial

from msgspec.structs import replace

from consumer.alerts.detectors import DRIFT, ON_LABELS
from consumer.alerts.detectors.base_rate import BaseRateDetector
from consumer.alerts.detectors.earlier_performance import EarlierPerformanceDetector
from consumer.alerts.detectors.interface import reconcile
from consumer.alerts.detectors.missing_labels import LabelSilence, MissingLabelsDetector
from consumer.alerts.detectors.on_labels import LabelStep
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.alerts.detectors.review import ModelReview, ReviewDetector
from consumer.alerts.earlier_models import EarlierModels
from consumer.alerts.label_dispatcher import LabelDispatcher
from consumer.alerts.label_swings import LabelSwings
from consumer.alerts.past_drift import note_episodes, still_needed
from consumer.alerts.promoted_levels import accept, levels_in_force
from consumer.counting.watermark import LabelWatermark
from consumer.labels.counters import PerformanceCounters
from consumer.labels.join import LabelJoin
from consumer.labels.sparse import SparseCounts
from consumer.labels.timeline import TimeRange
from consumer.state import monitoring_log
from consumer.state.alerts import WHOLE_MODEL, AlertTracker, Subject
from consumer.state.known_events import known_events
from consumer.state.label_tests import PerformanceMemory, RaisedOnLabels
from consumer.state.labels import NEVER, EarlierModel, JoinState, write_join_state
from consumer.state.packing import load_packed, pack
from consumer.state.results import cusum_at
from consumer.store.transaction import Transaction
from sketches.columns import Integers
from sketches.layout import ALL, content_id
from sketches.performance.sequential import PerformanceCusum, PerformanceThresholds

_BUDGET_SHARE = 0.2
"""Of the model's false pages. The rest is for drift."""
_STEPS_KEPT = 14 * 24, 90 * 24
"""Beyond the horizon: at least, and at most while a chart is climbing."""


class PerformancePolicy:
    def __init__(self, join: LabelJoin, *, keep_all_labels: bool = False) -> None:
        """A backtest keeps them all for its hindsight, which changes no alert."""
        self._keeps_all = keep_all_labels
        self._join, self._layout = join, join.layout
        layout, spec, limits = join.layout, join.layout.spec, join.layout.limits
        references = [layout.baseline.counts_for(name) for name in layout.names]
        looks = spec.settings.false_page_every / layout.step / _BUDGET_SHARE
        thresholds = PerformanceThresholds(limits.yellow, limits.red, limits.base_rate_shift)
        self._trained = self._cusum = PerformanceCusum(layout.scorer, references, thresholds, looks)
        """As the training file has it, and as the memory at hand has tuned it."""
        self._baseline_id = content_id([layout.id, [counts.tolist() for counts in references]])
        self._on_charts = {kind.name: kind() for kind in (PerformanceDetector, BaseRateDetector)}
        self._review, self._missing = ReviewDetector(layout), MissingLabelsDetector(layout)
        self._key = f"{layout.prefix}watch"

    def advance(self, transaction: Transaction, alerts: AlertTracker, watermark: LabelWatermark) -> bool:
        """Joins what has come, and tests it. False if the store changed meanwhile: then write nothing."""
        if (state := self._join.advance(transaction, watermark)) is None:
            return False
        if state.pace.is_missed and self._missing.subject() not in alerts.open:
            state.pace.excuse(watermark.predictions)
        if state.baseline_id != self._baseline_id:  # The counters are kept, and the tests start anew.
            state.baseline_id, state.started = self._baseline_id, None
            ended = ON_LABELS.keys() - {self._missing.name}  # Labels stay away whichever model serves.
            ended -= {EarlierPerformanceDetector.name} if state.earlier else set()
            for alert in [alert for alert in alerts.open.values() if alert.detector in ended]:
                alerts.clear(alert.subject, max(watermark.predictions, alert.fired_at))
        drift = [alert for alert in (*alerts.changes, *alerts.open.values()) if alert.detector in DRIFT]
        closed_at = partial(_closed_at, transaction, otherwise=watermark.predictions)
        note_episodes(state.drifts, drift, self._layout.spec, closed_at)
        self._test_steps(transaction, state, alerts, watermark)
        self._watch_silence(state, alerts, watermark)
        write_join_state(transaction, self._layout.spec, state)
        return True

    def take_over(self, transaction: Transaction, other: "PerformancePolicy", state: JoinState) -> None:
        """The charts that both have go on where they stood. For the same model, sliced another way."""
        if state.baseline_id != other._baseline_id or not (
            old := load_packed(transaction, other._key, PerformanceMemory)
        ):
            return
        lines = self._layout.lines_in(other._layout)
        charts = self._trained.carried(other._trained, old.charts, lines[: len(self._layout.names)])
        transaction.put(self._key, pack(replace(old, id=self._baseline_id, charts=charts)))
        state.baseline_id = self._baseline_id

    def as_earlier(self, transaction: Transaction, state: JoinState, until: int) -> EarlierModel:
        """For a model that is being replaced: what alerts have told of, and what was accepted."""
        model = EarlierModel(state.model_number, self._layout.spec.reference.id, until)
        if state.started is None or not (memory := load_packed(transaction, self._key, PerformanceMemory)):
            return model
        going_on = [
            (own.earliest, -NEVER) for own in memory.raised if own.detector == PerformanceDetector.name
        ]
        told = [*memory.told.get(PerformanceDetector.name, ()), *going_on]
        swings, levels = (
            {name: value for name, value in own.items() if name.endswith(f" {ALL}")}
            for own in (memory.swings, memory.levels)
        )
        return replace(model, told=told, swings=swings, levels=levels)

    def _watch_silence(self, state: JoinState, alerts: AlertTracker, watermark: LabelWatermark) -> None:
        pace, now, length = state.pace, watermark.predictions, self._layout.step
        # Unread labels may end a silence, so only a service that has caught up can tell of one.
        if watermark.caught_up or self._missing.subject() in alerts.open:
            last = pace.last_arrival // length
            untested = sum(last < step < now // length for step in state.pages["arrival"])
            steps = untested + (pace.silence if last < state.untested else 0)
            steps = min(steps, (now - pace.excused_until) // length)
            reconcile(alerts, self._missing, LabelSilence(pace, steps, now), now)
        pace.is_missed = self._missing.subject() in alerts.open

    def _test_steps(
        self, transaction: Transaction, state: JoinState, alerts: AlertTracker, watermark: LabelWatermark
    ) -> None:
        """Visit, in order, the settled steps in which labels arrived or a trigger began or ended."""
        layout, length, key = self._layout, self._layout.step, self._key
        counters = PerformanceCounters(transaction, layout, state.pages)
        until = max(watermark.predictions, state.latest + 1) if watermark.finishing else state.settled
        stop = -(-until // length) if watermark.finishing else until // length
        filled = {step for step in counters.arrivals.pages if step < stop}
        if stop <= state.untested or (state.started is None and not filled):
            return
        memory = None if state.started is None else load_packed(transaction, key, PerformanceMemory)
        if memory is None:
            memory = PerformanceMemory(
                self._baseline_id, min(filled, default=stop) * length, self._cusum.start()
            )
        # Beyond the last prediction, nothing is known of drift.
        drifts = [
            drift if drift.lasting_from <= watermark.predictions else replace(drift, lasting_from=-NEVER)
            for drift in state.drifts.values()
        ]

        levels = partial(cusum_at, transaction, layout.spec)
        events, swings = known_events(transaction, layout.spec), LabelSwings(transaction, layout.spec)

        def seen(at: int) -> LabelStep:
            is_last = watermark.finishing and at == until
            return LabelStep(
                at,
                layout,
                self._cusum.charts,
                memory,
                counters.timeline,
                drifts,
                levels,
                alerts.open,
                events,
                is_last,
            )

        self._cusum = seen(until).tuned(self._trained)
        self._forget_closed(transaction, seen(state.untested * length), alerts)
        turns = [self._review.due(memory), *(t for d in drifts for t in (d.lasting_from, d.resolved_at))]
        turning = {(time - 1) // length for time in turns if time is not None}
        planned = sorted({*filled, *(step for step in turning if state.untested <= step < stop), stop})
        pages = counters.arrivals.load(sorted(filled))
        step = min(planned[0], state.untested) if memory.is_undecided else planned[0]
        earlier = EarlierModels(
            transaction, self._join, state, alerts, seen, min(stop * length, until), swings
        )
        while step < stop:
            earlier.look_before(step)
            at = min((step + 1) * length, until)
            if step in filled:
                counters.timeline.add(arrived := next(pages))
                self._tune(transaction, seen(at), swings)  # First, since labels may come a month at a time.
                self._missing.learn(state.pace, step, self._add(seen(at), arrived, step * length))
            self._test(seen(at), alerts)
            step = step + 1 if memory.is_undecided else planned[bisect_right(planned, step)]
        earlier.look_before(stop)
        earlier.save()
        swings.save()
        memory.raised = [
            RaisedOnLabels(alert.id, alert.detector, alert.segment, *memory.bounds(alert))
            for alert in alerts.open.values()
            if alert.detector in (*self._on_charts, self._review.name)
        ]
        transaction.put(key, pack(memory))
        counters.timeline.save(NEVER if self._keeps_all else memory.oldest)
        counters.arrivals.forget_before(stop)
        state.untested, state.started = stop, memory.started
        state.drifts = still_needed(state.drifts, min(memory.oldest, earlier.oldest))

    def _forget_closed(self, transaction: Transaction, step: LabelStep, alerts: AlertTracker) -> None:
        """After an alert is closed by hand, only predictions made since can raise it again."""
        memory = step.memory
        for raised in memory.raised:
            is_open = Subject(WHOLE_MODEL, raised.segment, raised.detector) in alerts.open
            if is_open or raised.segment not in self._layout.names:
                continue
            closed = _closed_at(transaction, raised.id, step.at)
            if detector := self._on_charts.get(raised.detector):
                LabelDispatcher(detector, self._cusum, step, alerts).forget(
                    TimeRange(raised.earliest, closed)
                )
            elif raised.earliest == self._review.due(memory):
                memory.validated = closed

    def _tune(self, transaction: Transaction, step: LabelStep, swings: LabelSwings) -> None:
        """Lets the charts follow the latest lesson, and the promotion in force."""
        memory, before = step.memory, (step.memory.swings, step.memory.levels)
        if swings.is_due(step):
            memory.swings, memory.learned_at = swings.learn(step), step.at
        if text := accept(step, self._trained.charts):
            monitoring_log.append(transaction, "annotation", text, event_time=step.at)
            # Later labels of earlier predictions would look like a shift from the new level.
            memory.told.setdefault(BaseRateDetector.name, []).append((NEVER, memory.accepted[-1].period[0]))
        memory.levels = levels_in_force(memory, self._layout.spec.reference)
        if (memory.swings, memory.levels) != before:
            old, self._cusum = self._cusum, step.tuned(self._trained)
            self._cusum.follow(old, memory.charts)

    def _add(self, step: LabelStep, arrived: SparseCounts, start: int) -> Integers:
        """Shows the charts what came in a step. Returns its counters for the whole population."""
        memory, timeline, layout = step.memory, step.timeline, self._layout
        counts = timeline.by_line(arrived)
        tested, shifts = (
            counts - timeline.by_line(timeline.within_any(arrived, told)) if told else counts
            for told in map(step.told, self._on_charts)
        )
        if step.has_uneven_delays and (shifts != counts).any():
            shifts = 0 * shifts  # What is left would be short of the slow outcome.
        horizon = layout.horizon
        is_early = horizon > 0 and start < memory.started + horizon
        self._cusum.update(
            memory.charts, tested[: len(layout.names)], start, shifts=shifts[0], is_early=is_early
        )
        least, most = (start - steps * layout.step for steps in _STEPS_KEPT)
        needed = int(memory.charts.onset[memory.charts.level > 0].min(initial=least))
        # It only goes back when evaluation does, after a fast clock.
        memory.oldest = min(max(memory.oldest + horizon, needed, most), least) - horizon
        return counts[0]  # type: ignore[no-any-return]

    def _test(self, step: LabelStep, alerts: AlertTracker) -> None:
        memory, subject = step.memory, self._review.subject()
        memory.is_undecided = False
        for detector in self._on_charts.values():
            LabelDispatcher(detector, self._cusum, step, alerts).decide()
        if not memory.is_undecided:
            memory.awaited = {}
        if isinstance(review := self._review.detect(step), ModelReview):
            memory.reviewed = review.labels, review.period.start if review.period else NEVER
            alerts.fire(
                subject,
                "yellow",
                onset=review.trigger.onset,
                at=step.at,
                summary=review.summary,
                cause=review.recommendation,
                incident=review.trigger.incident,
            )
        elif review is None:
            alerts.clear(subject, step.at)


def _closed_at(transaction: Transaction, alert_id: str, otherwise: int) -> int:
    record = monitoring_log.find_alert(transaction, alert_id)
    return (record and record.alert.resolved_at) or otherwise
