"""From the counters of performance to its report."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from consumer.alerts.advice import Gap, PerformanceEvidence
from consumer.config.cost import CostSettings
from consumer.config.labels import PerformanceSettings
from consumer.labels.counters import CounterPages, PerformanceCounters, earlier_history
from consumer.labels.join import LabelJoin
from consumer.labels.layout import CHALLENGER_LINE, CHAMPION_LINE, HOLDOUT_LINE, LabelLayout
from consumer.labels.timeline import TimeRange
from consumer.outputs.reports.circumstances import USUAL, Circumstances, ModelCircumstances
from consumer.outputs.reports.labels import (
    EarlierModelReport,
    LabelsReport,
    Performance,
    PerformancePoint,
    PerformanceStatus,
    PerformanceWindow,
)
from consumer.outputs.reports.loss import cost_report
from consumer.state.labels import JoinState
from consumer.store.transaction import Transaction
from sketches.columns import Integers
from sketches.layout import ALL
from sketches.performance import Binary, Estimate, Multiclass, Scorer
from sketches.performance.baseline import Baseline
from sketches.performance.estimates import Z
from sketches.performance.scorer import DELAYS, LABELLED, PREDICTIONS

_BY_GRAVITY: tuple[PerformanceStatus, ...] = ("red", "yellow", "ok")
_COMPLETE = 0.9
_MOST_POINTS = 120
_LEAST_POINTS = 12
_LABELS_IN_POINT = 500
_STRIDES = (1, 2, 4, 8, 28, 56, 112, 364)
"""Periods in a point of the history: by default, from six hours to a quarter."""


def labels_report(transaction: Transaction, join: LabelJoin, now: int) -> LabelsReport:
    """`now` is the event time that drift has been evaluated up to."""
    layout, state = join.layout, join.state(transaction)
    counters, stop = PerformanceCounters(transaction, layout, state.pages), -(-now // layout.period)
    earlier, past, layouts = [], [], join.earlier_layouts(transaction, state)
    for model in state.earlier:
        own, first = layouts[model.number], stop - counters.periods_of_history
        history = earlier_history(transaction, own, model)
        known, counts = (
            ModelCircumstances(transaction, own, state, model.number),
            history.total(first, stop)[0],
        )
        past += _history(known, history, first, stop, model.until)
        earlier.append(
            EarlierModelReport(
                reference_id=model.reference_id,
                until=model.until,
                headline=own.scorer.watched[0],
                reference=reference_performance(own.baseline, own.limits, cost=layout.spec.settings.cost),
                overall=_describe(own, counts, known.during(_of_periods(own, first, stop), counts)),
            )
        )
    serving = _serving(transaction, layout, state)
    return LabelsReport(
        headline=layout.scorer.watched[0],
        watched=list(layout.scorer.watched),
        reference=reference_performance(layout.baseline, layout.limits, cost=layout.spec.settings.cost),
        windows=_windows(serving, counters, stop),
        history=past + _history(serving, counters.history, stop - counters.periods_of_history, stop, now),
        earlier=earlier,
        totals=join.totals(state, now),
        sampling_rate=state.manifest.lowest_rate,
    )


def between(transaction: Transaction, join: LabelJoin, start: int, stop: int) -> Performance:
    """For the predictions of one drift window, between two event times."""
    layout, state = join.layout, join.state(transaction)
    buckets = PerformanceCounters(transaction, layout, state.pages).buckets
    counts = buckets.total(start // buckets.span, stop // buckets.span)[0]
    return _describe(
        layout, counts, _serving(transaction, layout, state).during(TimeRange(start, stop), counts)
    )


def of_period(
    transaction: Transaction, join: LabelJoin, period: TimeRange, segment: str
) -> Performance | None:
    """For the predictions of the whole steps in any period, as far as alerts have seen their labels."""
    layout, step = join.layout, join.layout.step
    if segment not in layout.names:
        return None
    state, period = join.state(transaction), TimeRange(period.start, period.stop // step * step)
    counts = PerformanceCounters(transaction, layout, state.pages).timeline.stored_total([period])
    circumstances = _serving(transaction, layout, state).during(period.widened(step), counts[0])
    return _describe(layout, counts[layout.names.index(segment)], circumstances, segment)


def recent_history(transaction: Transaction, join: LabelJoin, now: int, line: int) -> list[PerformancePoint]:
    """Of one line of the counters, such as a segment's. Those are kept for the longest window."""
    layout, stop = join.layout, -(-now // join.layout.period)
    state = join.state(transaction)
    periods, serving = (
        PerformanceCounters(transaction, layout, state.pages).periods,
        _serving(transaction, layout, state),
    )
    return _history(serving, periods, stop - max(layout.windows.values()), stop, now, line)


def _serving(transaction: Transaction, layout: LabelLayout, state: JoinState) -> ModelCircumstances:
    return ModelCircumstances(transaction, layout, state, state.model_number)


def _of_periods(layout: LabelLayout, start: int, stop: int) -> TimeRange:
    return TimeRange(start * layout.period, stop * layout.period)


def _describe(
    layout: LabelLayout,
    counts: Integers,
    circumstances: Circumstances,
    segment: str = ALL,
    *,
    estimate: bool = True,
) -> Performance:
    cost = layout.spec.settings.cost
    found = performance_report(
        layout.baseline,
        counts,
        layout.limits,
        segment,
        estimate=estimate,
        cost=cost,
        circumstances=circumstances,
    )
    if not layout.spec.settings.labels:
        found.mean_delay_seconds = None
    return found


def _windows(
    model: ModelCircumstances, counters: PerformanceCounters, stop: int
) -> dict[str, PerformanceWindow]:
    """Each ends with the period before `stop`."""
    layout = model.layout
    found, counts, covered = {}, np.zeros((layout.lines, layout.scorer.width), np.int64), 0
    for name, periods in layout.windows.items():
        counts += counters.periods.total(stop - periods, stop - covered)
        circumstances = model.during(_of_periods(layout, stop - periods, stop), counts[0])
        found[name], covered = _window(layout, counts, circumstances), periods
    return found


def _history(
    model: ModelCircumstances, series: CounterPages, start: int, stop: int, now: int, line: int = 0
) -> list[PerformancePoint]:
    """Periods are pooled until a point has enough labels to mean something."""
    layout, filled, labelled = model.layout, [], 0
    for first, counts in series.read(start, stop):
        filled += (first + np.flatnonzero(counts[:, line, PREDICTIONS])).tolist()
        labelled += int(counts[:, line, LABELLED].sum())
    if not filled:
        return []
    points = min(max(labelled // _LABELS_IN_POINT, _LEAST_POINTS), _MOST_POINTS)
    stride = next(s for s in _STRIDES if s >= min((filled[-1] + 1 - filled[0]) / points, _STRIDES[-1]))
    pooled: dict[int, Integers] = {}
    for first, counts in series.read(start, stop):
        for i in np.flatnonzero(counts[:, line, PREDICTIONS]).tolist():
            end = math.ceil((first + i + 1) / stride) * stride
            pooled[end] = pooled.get(end, 0) + counts[i, [0, line]]
    return [
        PerformancePoint(
            start=(end - stride) * layout.period,
            time=min(end * layout.period, now),
            performance=_describe(
                layout,
                counts,
                model.during(_of_periods(layout, max(end - stride, start), end), whole),
                layout.names[max(line, 0)],
                estimate=line != CHALLENGER_LINE,
            ).model_copy(update={"calibration_curve": [], "confusion": {}}),
        )
        for end, (whole, counts) in pooled.items()
    ]


def _window(layout: LabelLayout, counts: Integers, circumstances: Circumstances) -> PerformanceWindow:
    evidence, describe = (
        PerformanceEvidence(layout, counts),
        partial(_describe, layout, circumstances=circumstances),
    )
    window = PerformanceWindow(
        overall=describe(counts[0]),
        segments={
            name: describe(counts[line], segment=name)
            for line, name in enumerate(layout.names)
            if line and counts[line, PREDICTIONS]
        },
        findings=evidence.findings(),
    )
    if counts[CHALLENGER_LINE, PREDICTIONS] and not evidence.is_challenger_misread():
        window.champion = describe(counts[CHAMPION_LINE])
        window.challenger = describe(counts[CHALLENGER_LINE], estimate=False)
        if (scale := layout.baseline.challenger) and scale.marks:  # Only the order of its scores is counted.
            unknown: dict[str, Any] = {
                "brier": None,
                "log_loss": None,
                "calibration_error": None,
                "calibration_curve": [],
            }
            window.challenger = window.challenger.model_copy(update=unknown)
    if counts[HOLDOUT_LINE, PREDICTIONS]:
        window.holdout = describe(counts[HOLDOUT_LINE])
        window.treated = describe(counts[0] - counts[HOLDOUT_LINE])
    return window


def _intervals(estimates: Mapping[str, Estimate]) -> dict[str, tuple[float, float]]:
    return {name: (found.low, found.high) for name, found in estimates.items() if not np.isnan(found.low)}


def _verdict(
    scorer: Scorer, counts: Integers, usual: Integers, limits: PerformanceSettings
) -> PerformanceStatus:
    """The worst of the watched measures. Early labels may be mostly of one outcome, which spares only AUC."""
    is_fair = counts[LABELLED] >= _COMPLETE * counts[PREDICTIONS] or (
        scorer.has_every_outcome(counts) and not scorer.has_uneven_delays(counts)
    )
    now, before = scorer.glance(counts), scorer.glance(usual)
    gaps = {
        measure: Gap(measure, now[measure], before[measure], scorer.limit_unit(before[measure].value))
        for measure in scorer.watched
        if measure in now and measure in before
    }
    trusted = scorer.watched[: None if is_fair else 1]
    found = {_measure_verdict(gap, limits) for measure, gap in gaps.items() if measure in trusted}
    if "accuracy" in gaps and not is_fair:  # The best case can prove a fall, but cannot rule one out.
        at_best = _with_the_rest_right(gaps["accuracy"], counts[LABELLED] / counts[PREDICTIONS])
        found |= {_measure_verdict(at_best, limits)} - {"ok", "not known yet"}
    return next((verdict for verdict in _BY_GRAVITY if verdict in found), "not known yet")


def _with_the_rest_right(gap: Gap, arrived: float) -> Gap:
    """Accuracy, where that share of the labels has arrived, were the model right on all the others."""
    value, low, high = (1 - arrived * (1 - own) for own in (gap.now.value, gap.now.low, gap.now.high))
    return gap._replace(now=Estimate(value, arrived * gap.now.error, low, high))


def _measure_verdict(gap: Gap, limits: PerformanceSettings) -> PerformanceStatus:
    now, before = gap.now, gap.before
    if now.high < before.low or now.low > before.high:
        return "red" if gap.size >= limits.red else "yellow" if gap.size >= limits.yellow else "ok"
    # Once the doubt is mostly the reference's own, further labels cannot settle anything.
    is_settled = now.error <= before.error and gap.size < limits.red
    return "ok" if is_settled or gap.size + Z * gap.error < limits.red else "not known yet"


def performance_report(
    baseline: Baseline,
    counts: Integers,
    limits: PerformanceSettings,
    segment: str = ALL,
    *,
    estimate: bool = True,
    cost: CostSettings | None = None,
    circumstances: Circumstances = USUAL,
) -> Performance:
    scorer = baseline.scorer
    counts = scorer.without_debts(counts)
    predictions, labelled = int(counts[PREDICTIONS]), int(counts[LABELLED])
    measures = scorer.measure(counts)
    figures: dict[str, Any] = {name: found.value for name, found in measures.items()}
    if isinstance(scorer, Binary):
        figures["calibration_curve"] = scorer.calibration_curve(counts)
    if estimate and baseline.chances is not None:
        figures |= {f"estimated_{k}": v for k, v in scorer.estimate(counts, baseline.chances).items()}
    if isinstance(scorer, Multiclass):
        recalls = scorer.recalls(counts)
        figures["class_recall"] = {name: found.value for name, found in recalls.items()}
        figures["class_recall_intervals"] = _intervals(recalls)
        figures["confusion"] = scorer.confusion(counts)
    if scorer.is_weighted and scorer.stake_cells:
        figures["effective_labels"] = round(scorer.effective_labels(counts))
        figures["unweighted"] = scorer.stake_cells.unweighted(counts)
    return Performance(
        cost=cost_report(baseline, counts, cost, segment, estimate=estimate, circumstances=circumstances),
        labelled=labelled,
        coverage=min(labelled / predictions, 1) if predictions else None,
        mean_delay_seconds=int(counts[DELAYS].sum()) / labelled if labelled else None,
        verdict=_verdict(scorer, counts, baseline.counts_for(segment), limits),
        intervals=_intervals(measures),
        **figures,
    )


def reference_performance(
    baseline: Baseline, limits: PerformanceSettings, segment: str = ALL, cost: CostSettings | None = None
) -> Performance | None:
    if not baseline.counts:
        return None
    found = performance_report(baseline, baseline.counts_for(segment), limits, segment, cost=cost)
    own = found.cost and found.cost.of_the_reference()
    return found.model_copy(update={"verdict": "ok", "mean_delay_seconds": None, "cost": own})
