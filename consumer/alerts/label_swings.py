"""Learns how far the measures on labels swing, by the time of the predictions. Outcomes come in bursts."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from consumer.alerts.detectors.on_labels import LabelStep
from consumer.config.spec import ModelSpec
from consumer.labels.timeline import TimeRange
from consumer.state.label_tests import SWINGS, MeasuredPeriods
from consumer.state.packing import load_packed, pack
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR
from sketches.columns import Integers
from sketches.performance.scorer import Scorer
from sketches.performance.sequential import PerformanceChart, labels_for_a_look
from sketches.performance.swing import Measured, shows_bursts, swing_of

_KEPT = 56
"""Periods of each length."""
_SHORT = 6 * HOUR
"""Beside days. Such periods show a swing sooner, and also one that a day evens out."""
_YOUTH = 14 * DAY
"""Until then there is a lesson after each short period, and later one a day."""
_GROWTH = 1.1
"""A period is measured again when its labels have grown so much."""


class LabelSwings:
    """The record is the model's own, so what was measured before a retraining still counts."""

    def __init__(self, transaction: Transaction, spec: ModelSpec) -> None:
        self._transaction, self._key = transaction, spec.generation + SWINGS
        self._short, self._day = (
            max(time // spec.settings.label_step, 1) * spec.settings.label_step for time in (_SHORT, DAY)
        )
        self._has_changed = False

    def is_due(self, step: LabelStep) -> bool:
        length = self._short if step.at - step.memory.started < _YOUTH else self._day
        return step.at // length != step.memory.learned_at // length

    def learn(self, step: LabelStep) -> dict[str, float]:
        """Measures what is new in that step's timeline. Returns the swings, by `LabelStep.name_of`."""
        charts = {step.name_of(chart): chart for chart in step.charts}
        layout = step.layout
        looks = [labels_for_a_look(layout.scorer, layout.baseline.counts_for(name)) for name in layout.names]
        for length, period, counts in self._grown(step):
            self._has_changed = True
            for name, found in _measures(layout.scorer, charts, counts, looks):
                self._record.series.setdefault(length, {}).setdefault(name, {})[period.start] = found
        histories = self._histories(charts, step.at)
        whole = [name for name, chart in charts.items() if not chart.line]
        # Many slices take more evidence. Once any measure has given it, no measure's labels are independent.
        if not any(
            shows_bursts([own for name in names for own in histories[name]]) for names in (whole, charts)
        ):
            return {}
        return {
            name: max(map(swing_of, histories[name])) * _unit(chart) ** 2 for name, chart in charts.items()
        }

    def save(self) -> None:
        if not self._has_changed:
            return
        for length, labels in self._record.labels.items():
            kept = self._record.labels[length] = dict(sorted(labels.items())[-_KEPT:])
            series = {
                name: {start: found for start, found in own.items() if start in kept}
                for name, own in self._record.series.get(length, {}).items()
            }
            self._record.series[length] = {name: own for name, own in series.items() if own}
        self._transaction.put(self._key, pack(self._record))

    @cached_property
    def _record(self) -> MeasuredPeriods:
        return load_packed(self._transaction, self._key, MeasuredPeriods) or MeasuredPeriods()

    def _histories(self, names: Iterable[str], at: int) -> dict[str, list[list[Measured]]]:
        found: dict[str, list[list[Measured]]] = {name: [] for name in names}
        for length in {self._short, self._day}:
            starts = [start for start in sorted(self._record.labels.get(length, ()))[-_KEPT:] if start < at]
            for name, histories in found.items():
                series = self._record.series.get(length, {}).get(name, {})
                histories.append([series[start] for start in starts if start in series])
        return found

    def _grown(self, step: LabelStep) -> Iterator[tuple[int, TimeRange, Integers]]:
        """Whole periods, but for known events and defects. The newest may have only the quick outcome."""
        stop = step.at - step.maturity * step.has_uneven_delays
        start = max(stop - step.maturity - 2 * self._day, step.memory.oldest)
        times, labels = step.timeline.labels_by_step(TimeRange(start // self._day * self._day, stop))
        unusual = [*step.defects, *(TimeRange(event.since, event.until) for event in step.events)]
        for length in {self._short, self._day}:
            known = self._record.labels.setdefault(length, {})
            starts, places = np.unique(times // length * length, return_inverse=True)
            totals = np.bincount(places, labels).astype(int)
            for first, total in zip(starts[-_KEPT:].tolist(), totals[-_KEPT:].tolist(), strict=True):
                period = TimeRange(first, first + length)
                is_new = total > _GROWTH * known.get(first, 0) and period.stop <= times[-1] + step.layout.step
                if is_new and not any(map(period.overlaps, unusual)):
                    known[first] = total
                    yield length, period, step.timeline.total(period)


def _measures(
    scorer: Scorer, charts: dict[str, PerformanceChart], counts: Integers, looks: list[float]
) -> Iterator[tuple[str, Measured]]:
    """`looks` has the labels that a look takes, by line."""
    lines = {}
    for line, look in enumerate(looks):
        if 2 * (effective := scorer.effective_labels(counts[line])) >= look:
            own = scorer.without_debts(counts[line])
            lines[line] = round(effective), own, scorer.glance(own)
    for name, chart in charts.items():
        is_measurable = chart.line in lines and chart.reference.error > 0  # Otherwise it gives no unit.
        if is_measurable and (found := chart.measured(scorer, *lines[chart.line][1:])):
            labels, unit = lines[chart.line][0], _unit(chart)
            # A lucky period understates its own error.
            variance = max(found.error**2, chart.of_one_label / labels)
            yield name, Measured(labels, found.value / unit, variance / unit**2)


def _unit(chart: PerformanceChart) -> float:
    """A retrained model may predict its number in another unit."""
    return math.sqrt(chart.of_one_label) if chart.measure in ("mae", "mean_label") else 1.0
