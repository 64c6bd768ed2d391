"""What a promotion accepts of its period's outcomes, once their labels are in.

The base rate is taken as it is. Of performance, only a fall that is a ticket's: pages keep to the training
file's level, so no series of promotions can lower the bar.
"""

from collections.abc import Sequence

from consumer.alerts.detectors.on_labels import LabelStep
from consumer.config.promotions import promoted_since
from consumer.labels.timeline import TimeRange
from consumer.state.label_tests import AcceptedLevels, PerformanceMemory
from consumer.text import measure_figure
from sketches.performance.scorer import LABELLED
from sketches.performance.sequential import SHIFTS, Level, PerformanceChart
from sketches.reference import Reference

_LEAST_LABELS, _ENOUGH_LABELS = 100, 1000
_PROMOTIONS_KEPT = 5
"""For `reference revert`."""


def levels_in_force(memory: PerformanceMemory, reference: Reference) -> dict[str, Level]:
    """Those of the promotion before stand until this one's labels are in."""
    if (period := _period(reference)) is None or not memory.accepted:
        return {}
    return next((own for own in memory.accepted if own.period == period), memory.accepted[-1]).levels


def accept(step: LabelStep, trained: Sequence[PerformanceChart]) -> str | None:
    """When it is time. `trained` are the training file's charts. Returns a line for the log."""
    period, memory, scorer = _period(step.layout.spec.reference), step.memory, step.layout.scorer
    if period is None or any(own.period == period for own in memory.accepted) or not _is_in(step, period):
        return None
    counts = [scorer.without_debts(own) for own in step.timeline.total(period.widened(step.layout.step))]
    pages = {step.name_of(chart): chart.slack for chart in trained if chart.severity == "red"}
    levels, told = {}, {}
    for chart in (chart for chart in trained if chart.severity == "yellow"):
        own, name = counts[chart.line], step.name_of(chart)
        if own[LABELLED] < _LEAST_LABELS or not (found := chart.measured(scorer, own, scorer.glance(own))):
            continue
        fall = chart.direction * (found.value - chart.reference.value)
        if chart.measure in SHIFTS or chart.slack / 2 < fall < pages[name]:
            levels[name] = Level(found.value, found.error, scorer.effective_labels(own))
            figures = (measure_figure(level.value) for level in (found, chart.reference))
            told[name] = f"{step.measure_of(chart)}{step.place_of(chart)} {' in place of '.join(figures)}"
    memory.accepted = [*memory.accepted[1 - _PROMOTIONS_KEPT :], AcceptedLevels(period, levels)]
    if not told:  # A reference without labels has no charts.
        return None
    grounds = step.grounds(int(counts[0][LABELLED]), period.widened(step.layout.step))
    return f"tickets on labels now go by the promoted period: {', '.join(told.values())}, on {grounds}"


def _is_in(step: LabelStep, period: TimeRange) -> bool:
    if step.at < period.stop or not (labelled := step.timeline.labelled(TimeRange(period.start, step.at))):
        return False
    labels = step.timeline.total(period)[0, LABELLED]
    if step.at >= period.stop + step.maturity and labelled.stop >= period.stop:
        return bool(labels >= _LEAST_LABELS)
    # Until each outcome has been seen, it is not known whether one comes sooner.
    is_fair = step.layout.scorer.has_every_outcome(step.memory.charts.seen) and not step.has_uneven_delays
    return bool(is_fair and labelled.stop >= period.stop and labels >= _ENOUGH_LABELS)


def _period(reference: Reference) -> TimeRange | None:
    start, stop = promoted_since(reference), reference.origin.last_time
    return None if start is None or stop is None else TimeRange(start, stop)
