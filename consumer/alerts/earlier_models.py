"""Tests the labels of models that no longer serve, each against its own reference.

Nothing can be done for such a model in a hurry, so it is looked at once a day, and only ever gets a ticket.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from consumer.alerts.advice import SURE
from consumer.alerts.attribution import drift_behind
from consumer.alerts.detectors.earlier_performance import EarlierPerformanceDetector
from consumer.alerts.detectors.on_labels import LabelStep
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.alerts.harm import Harm, HarmSearch
from consumer.alerts.label_swings import LabelSwings
from consumer.alerts.past_drift import PastIncident
from consumer.labels.counters import earlier_steps
from consumer.labels.join import LabelJoin
from consumer.labels.layout import LabelLayout
from consumer.labels.timeline import TimeRange
from consumer.state.alerts import AlertTracker
from consumer.state.label_tests import PerformanceMemory
from consumer.state.labels import EarlierModel, JoinState
from consumer.store.transaction import Transaction
from consumer.times import DAY
from sketches.layout import ALL
from sketches.performance.dating import read_chart
from sketches.performance.scorer import LABELLED, PREDICTIONS
from sketches.performance.sequential import SHIFTS, PerformanceCusum, PerformanceThresholds

_SUBJECT = EarlierPerformanceDetector.subject()
_KEPT = 14 * DAY
"""Beyond the horizon."""
_EVIDENCE = 14.0
"""Log-likelihood: about what an alarm on the current model takes."""
_COMPLETE = 0.9
"""The coverage from which a model can be called sound before its horizon has passed."""


class EarlierModels:
    """For one run of steps, which ends at `until`."""

    def __init__(
        self,
        transaction: Transaction,
        join: LabelJoin,
        state: JoinState,
        alerts: AlertTracker,
        seen: Callable[[int], LabelStep],
        until: int,
        swings: LabelSwings,
    ) -> None:
        layouts, step = join.earlier_layouts(transaction, state), join.layout.step
        self._models = [_Replaced(transaction, layouts[model.number], model) for model in state.earlier]
        self._alerts, self._seen, self._step, self._swings = alerts, seen, step, swings
        self._between = max(DAY // step, 1) * step
        self.oldest = until - join.layout.horizon - _KEPT if self._models else until
        """The earliest prediction that a later look may need."""
        first = max(state.untested * step, min((own.first_known for own in self._models), default=until))
        self._looks = deque(range((first // self._between + 1) * self._between, until + 1, self._between))
        if self._models and seen(until).is_last and until not in self._looks:
            self._looks.append(until)
        self._moment = 0

    def look_before(self, step: int) -> None:
        """Called before the current model's labels of that step are added."""
        while self._looks and self._looks[0] <= step * self._step:
            self._look(self._seen(self._looks.popleft()))

    def save(self) -> None:
        for own in self._models:
            own.timeline.save(self.oldest)

    def _look(self, now: LabelStep) -> None:
        self._moment = now.at
        for place, own in enumerate(self._models):
            later = [other.model.has_fallen for other in self._models[place + 1 :]]
            # Time alone can settle a doubt, as labels cease to be waited for.
            is_awaited = now.at - self._between < own.model.until + now.layout.horizon + DAY
            if has_news := own.take_arrivals(now.at):
                own.model.swings = self._swings.learn(own.seen(now))
            if (has_news or is_awaited) and not own.model.has_fallen:
                self._judge(own, now, is_news=not any(later[:1]))
            if _SUBJECT in self._alerts.open and not (own.model.has_fallen or any(later)):
                self._end_if_sound(own.seen(now), TimeRange(_oldest(now), now.at))
        if _SUBJECT in self._alerts.open and PerformanceDetector.subject() not in self._alerts.open:
            since = max(_oldest(now), now.memory.oldest)
            for stop in (now.at, now.at - now.layout.horizon):
                period = now.timeline.labelled(TimeRange(since, stop))
                if period and period.stop - period.start >= DAY:
                    self._end_if_sound(now, period)

    def _judge(self, own: "_Replaced", now: LabelStep, *, is_news: bool) -> None:
        """A fall is no news once that of the next model has been told, and its incident has ended."""
        known = self._alerts.open.get(_SUBJECT)
        while not own.model.has_fallen and (found := _sure_harm(step := own.seen(now))):
            search, harm = found
            if drift := _drift_during(step, search, harm):
                end = max(drift.resolved_at or step.at, harm.period.start + self._step)
                own.model.told.append(TimeRange(harm.earliest, end).widened(self._step))
                if not known:  # A note never takes the place of an open ticket.
                    during = TimeRange(harm.period.start, min(harm.period.stop, end))
                    self._fire(own.model, search, harm._replace(period=during), drift.id)
                    self._alerts.clear(_SUBJECT, self._moment)
            else:
                own.model.has_fallen = True
                if known or is_news:
                    self._fire(own.model, search, harm, known.incident if known else None)

    def _fire(self, model: EarlierModel, search: HarmSearch, harm: Harm, incident: str | None) -> None:
        self._moment += 1  # An alert's id comes from its time, and one look may raise several.
        self._alerts.fire(
            _SUBJECT,
            "yellow",
            onset=harm.period.start,
            at=self._moment,
            summary=f"Earlier model, with reference {model.reference_id}: {search.sentence(harm)}",
            cause=PerformanceDetector.cause,
            incident=incident,
        )

    def _end_if_sound(self, step: LabelStep, period: TimeRange) -> None:
        if _is_sound(step, period):
            self._alerts.clear(_SUBJECT, self._moment)


class _Replaced:
    """An earlier model and its labels."""

    def __init__(self, transaction: Transaction, layout: LabelLayout, model: EarlierModel) -> None:
        self.model, self._layout = model, layout
        self._arrivals, self.timeline = earlier_steps(transaction, layout, model)
        self.first_known = min([model.until, *(page * layout.step for page in self._arrivals.pages)])

    def take_arrivals(self, at: int) -> bool:
        """Of the steps that began before that time. False if there are none."""
        stop = -(-at // self._layout.step)
        pages = sorted(page for page in self._arrivals.pages if page < stop)
        for arrived in self._arrivals.load(pages):
            self.timeline.add(arrived)
        self._arrivals.forget_before(stop)
        return bool(pages)

    def seen(self, now: LabelStep) -> LabelStep:
        """That step, as if this model still served. Its charts only lend their limits."""
        layout, oldest = self._layout, _oldest(now)
        limits = PerformanceThresholds(layout.limits.yellow, layout.limits.red)
        cusum = PerformanceCusum(layout.scorer, [layout.baseline.counts_for(ALL)], limits, 1)
        state = replace(cusum.start(), seen=self.timeline.total(TimeRange(oldest, now.at))[0])
        memory = PerformanceMemory("", oldest, state, oldest, {PerformanceDetector.name: self.model.told})
        memory.swings, memory.levels = self.model.swings, self.model.levels
        step = replace(now, layout=layout, memory=memory, timeline=self.timeline)
        # Each retraining brings another reference that may have been lucky.
        charts = [c._replace(slack=max(c.slack, SURE * c.reference.error)) for c in step.tuned(cusum).charts]
        return replace(step, charts=charts)


def _sure_harm(step: LabelStep) -> tuple[HarmSearch, Harm] | None:
    for index, chart in enumerate(step.charts):
        if chart.severity == "yellow" and chart.measure not in SHIFTS:
            search = HarmSearch(step, index, PerformanceDetector.name)
            harm = search.find(roughly=True)
            is_sure = harm.fall and chart.likelihood(harm.fall.excess) >= _EVIDENCE
            if is_sure and _outlasts_missing_labels(search, step, harm.period):
                return search, harm
    return None


def _outlasts_missing_labels(search: HarmSearch, step: LabelStep, period: TimeRange) -> bool:
    """The first labels may all be of one outcome. AUC does not mind, nor accuracy at a fixed base rate."""
    chart = search.chart
    if chart.measure == "auc" or step.has_uneven_delays:
        return True
    if not (found := read_chart(step.layout.scorer, chart, step.timeline.total(period)[0])):
        return False
    at_best = chart.at_best(found.value, _arrived(step, period))
    return chart.direction * (at_best - chart.reference.value) >= chart.slack


def _is_sound(step: LabelStep, period: TimeRange) -> bool:
    """A fall by `red` is ruled out, and one by `yellow` is unlikely."""
    counts = step.timeline.total(period)[0]
    charts = [chart for chart in step.charts if not chart.line and chart.measure not in SHIFTS]
    if not charts or _arrived(step, period) < _COMPLETE:
        return False
    for chart in charts:
        if not (found := read_chart(step.layout.scorer, chart, counts)):
            return False
        doubt = (SURE if chart.severity == "red" else 1) / math.sqrt(found.weight)
        if chart.direction * (found.value - chart.reference.value) + doubt >= chart.slack:
            return False
    return True


def _arrived(step: LabelStep, period: TimeRange) -> float:
    """The share of these predictions for which no label is still to be waited for."""
    young = TimeRange(max(period.start, step.at - step.layout.horizon), period.stop)
    counts = step.timeline.total(period)[0]
    if young.start >= young.stop:
        return 1
    awaited = step.timeline.total(young)[0]
    missing = max(awaited[PREDICTIONS] - awaited[LABELLED], 0)
    return float(counts[LABELLED] / max(counts[LABELLED] + missing, 1))


def _drift_during(step: LabelStep, search: HarmSearch, harm: Harm) -> PastIncident | None:
    """The incident that began with the harm, or was under way by then. A known event excuses no harm."""
    under_way = (
        incident
        for incident in step.incidents.values()
        if any(drift.onset <= harm.period.start for drift in incident.beginnings)
        and harm.period.start < (incident.resolved_at or step.at)
    )
    found = (drift_behind(step, search, harm), *under_way)
    return next((drift for drift in found if drift and not drift.is_expected), None)


def _oldest(now: LabelStep) -> int:
    return now.at - now.layout.horizon - _KEPT
