"""From a chart in alarm to the predictions behind it: when they were made, and what their labels show."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from consumer.alerts.advice import SURE, Gap
from consumer.alerts.detectors.on_labels import LabelStep
from consumer.alerts.slices import PERFORMANCE_RATIO, follows_whole
from consumer.labels.timeline import TimeRange
from consumer.state.labels import NEVER
from consumer.text import capitalised, measure_figure
from consumer.times import DAY
from sketches.layout import ALL
from sketches.performance.dating import Fall, Reading, locate_fall, read_chart
from sketches.performance.probabilities import Probabilities
from sketches.performance.scorer import LABELLED
from sketches.performance.sequential import SHIFTS, labels_for_a_look

_BLOCKS_IN_LOOK = 4
_MOST_BLOCKS, _ROUGH_BLOCKS = 1024, 64
_BORNE_OUT = 6.0
"""Log-likelihood. Weeks of sound predictions hold weaker runs by chance, and an alarm takes about 14."""
_LIKELY = 2.0
_WORSE = 4.0
_FURTHER = 5.0
"""Standard errors. A second fall is searched for in every place, and again and again."""
_LOOKS_FOR_FURTHER, _LOOKS_WITHOUT_TAIL = 5, 20
_TO_SETTLE = DAY
"""A fall that deepens sooner than this is still the same fall."""
_LONG_AGO = 7 * DAY


class Harm(NamedTuple):
    period: TimeRange
    earliest: int
    latest: int
    """The bounds of its onset."""
    fall: Fall | None
    """None where the labels of its predictions do not show it yet. The period is then a guess."""
    settled: TimeRange | None = None
    """Of a further fall: the predictions that it fell from."""


class HarmSearch:
    """For one chart, among the predictions that its detector has not told of."""

    def __init__(self, step: LabelStep, index: int, detector: str) -> None:
        self._step, self._layout, self._scorer = step, step.layout, step.layout.scorer
        self.index, self.chart = index, step.charts[index]
        self._red_limit = step.layout.limits.red * self._scorer.limit_unit(self.chart.reference.value)
        self._segment = step.layout.names[self.chart.line]
        self._usual = step.layout.baseline.counts_for(self._segment)
        self._base_rate, until = None, step.at
        if step.has_uneven_delays:  # The newest predictions have only the quick outcome.
            self._base_rate = self._scorer.glance(self._usual)["base_rate"].value
            until -= step.maturity * (self.chart.measure in SHIFTS)
        self._stretches = TimeRange(step.memory.oldest, until).without(step.told(detector))

    def find(self, *, roughly: bool = False) -> Harm:
        harms = self._harms(self._stretches, _ROUGH_BLOCKS if roughly else _MOST_BLOCKS)
        found = max(harms, key=lambda harm: harm.fall.excess if harm.fall else 0, default=None)
        is_borne_out = found and found.fall and self.chart.likelihood(found.fall.excess) >= _BORNE_OUT
        return found if found and is_borne_out and self.shows(found.period, _LIKELY) else self._guess()

    def excess(self, since: int = NEVER) -> float:
        """The evidence of a fall among the predictions from that time on."""
        harms = self._harms(self._since(since), _MOST_BLOCKS)
        return max((harm.fall.excess for harm in harms if harm.fall), default=0)

    def further_falls(self, since: int) -> Iterator[Harm]:
        """Steps down by the red limit, within a harm that began at that time. A steady decay is none."""
        while stretches := self._since(since)[-1:]:
            harm = next(self._harms(stretches, _ROUGH_BLOCKS, from_mean=True), None)
            if not (harm and harm.fall and self.chart.likelihood(harm.fall.excess) >= _LIKELY):
                return
            if harm.fall.errors >= _FURTHER / 2:  # Rough blocks dilute a fall that has just begun.
                harm = next(self._harms(stretches, _MOST_BLOCKS, from_mean=True), harm)
            before = TimeRange(stretches[0].start, harm.period.start)
            settled = self._step.timeline.labelled(before, self.chart.line)
            if settled and settled.stop - settled.start >= _TO_SETTLE and self._is_sure_step(harm):
                yield harm._replace(settled=settled)
            since = harm.period.start if settled else harm.period.stop  # It must not hide a later one.

    def shows(self, period: TimeRange, errors: float = SURE) -> bool:
        """Whether these predictions are worse than allowed, by so many standard errors."""
        found = self._read(period)
        return bool(found and (self._size(found) - self.chart.allowed) * math.sqrt(found.weight) >= errors)

    def is_beyond_chance(self, harm: Harm) -> bool:
        """Of a further fall. In months of predictions, some few labels look like one: AUC has a long tail."""
        labels = self._step.timeline.total(harm.period)[self.chart.line, LABELLED]
        looks = labels / labels_for_a_look(self._scorer, self._usual)
        if not harm.settled or looks < _LOOKS_FOR_FURTHER:
            return False
        errors = _FURTHER if looks < _LOOKS_WITHOUT_TAIL else _WORSE
        return self._is_worse(harm.period, harm.settled, self._red_limit, errors)

    def outlasting(self, harm: Harm, end: int) -> Harm | None:
        """What is left of a further fall after that time, if that is one too."""
        start = TimeRange(end, end).widened(self._layout.step).stop
        rest = harm._replace(period=TimeRange(start, harm.period.stop), earliest=start, latest=start)
        is_left = harm.period.start <= start < harm.period.stop
        return (
            rest
            if harm.settled and is_left and self._is_worse(rest.period, harm.settled, self._red_limit)
            else None
        )

    def is_step_down(self, since: int, harm: Harm, least: float = 0) -> bool:
        """Whether these predictions are surely worse than those from that time up to their fall."""
        fell = harm.settled.stop if harm.settled else harm.period.start
        return self._is_worse(harm.period, TimeRange(since, fell), least)

    def is_further_fall(self, since: int, harm: Harm) -> bool:
        """Whether it is a sudden step by the red limit, from a level that had held since that time."""
        is_sudden = harm.fall is not None and harm.fall.is_sudden
        has_settled = harm.period.start - since >= _TO_SETTLE
        return is_sudden and has_settled and self.is_step_down(since, harm, self._red_limit)

    def is_over(self, harm: Harm, *, surely: bool = True) -> bool:
        """Whether a whole day of later predictions, or more, is sound."""
        later = self._step.timeline.labelled(TimeRange(harm.period.stop, self._step.at), self.chart.line)
        if not (harm.fall and later and later.stop - later.start >= DAY and (found := self._read(later))):
            return False
        return self._size(found) + surely * _LIKELY / math.sqrt(found.weight) < self.chart.slack

    def to_date(self, harm: Harm) -> Harm:
        """A fall that was worst long ago, and has not surely ended, is told with the predictions since."""
        later = self._step.timeline.labelled(TimeRange(harm.period.stop, self._step.at), self.chart.line)
        if not later or later.stop - later.start < _LONG_AGO or self.is_over(harm):
            return harm
        return harm._replace(period=TimeRange(harm.period.start, later.stop))

    def only_follows(self, harm: Harm, whole: str | None) -> bool:
        """Whether a slice has just fallen with the rest. `whole` is the gravity of the alert on the whole."""
        counts, everyone = self._step.timeline.total(harm.period), self._layout.baseline.counts_for(ALL)
        others = everyone - self._usual if self._usual is not everyone else everyone
        own, rest = (
            Gap.between(self._scorer, self.chart.measure, *sides)
            for sides in (
                (counts[self.chart.line], self._usual, self.chart.swing),
                (counts[0] - counts[self.chart.line], others, 0.0),
            )
        )
        if not (own and rest):
            return whole is not None
        if whole is None and not rest.is_beyond(self._layout.limits.yellow, _LIKELY):
            return False
        is_surely_worse = own.size - rest.size >= SURE * math.hypot(own.error, rest.error)
        is_covered = whole in ("red", self.chart.severity)
        return not is_surely_worse or (is_covered and follows_whole(own.size, rest.size, PERFORMANCE_RATIO))

    def sentence(self, harm: Harm) -> str:
        chart, step = self.chart, self._step
        name = step.measure_of(chart)
        if chart.measure == "accuracy" and self._base_rate is not None:
            name += " at the reference's base rate"
        moved = f"{capitalised(name)} {'rose' if chart.direction > 0 else 'fell'}"
        place, usual = step.place_of(chart), measure_figure(chart.reference.value)
        period = step.timeline.labelled(harm.period, chart.line)
        if not (harm.fall and period and (found := self._read(period))):
            return (
                f"{moved} from {usual}{place}, probably in predictions made since about "
                f"{step.written(harm.period.start)}. Their labels do not yet show how far."
            )
        told = f"{moved} from {usual} to {measure_figure(found.value)}{place}, on {self._grounds(period)}."
        if harm.settled and (before := self._read(harm.settled)):
            told += (
                f" Before that it stood at {measure_figure(before.value)}, on {self._grounds(harm.settled)}."
            )
        return told

    def _grounds(self, period: TimeRange) -> str:
        return self._step.grounds(int(self._step.timeline.total(period)[self.chart.line, LABELLED]), period)

    def _is_worse(self, period: TimeRange, than: TimeRange, least: float, errors: float = _WORSE) -> bool:
        before, now = self._read(than), self._read(period)
        if not (before and now):
            return False
        error = math.sqrt(1 / now.weight + 1 / before.weight)
        return self._size(now) - self._size(before) >= max(errors * error, least)

    def _is_sure_step(self, harm: Harm) -> bool:
        fall = harm.fall
        return bool(fall and fall.is_sudden and fall.errors >= _FURTHER and fall.step >= self._red_limit)

    def _since(self, time: int) -> list[TimeRange]:
        return [TimeRange(max(start, time), stop) for start, stop in self._stretches if stop > time]

    def _harms(self, stretches: list[TimeRange], most: int, *, from_mean: bool = False) -> Iterator[Harm]:
        least = labels_for_a_look(self._scorer, self._usual) / _BLOCKS_IN_LOOK
        if isinstance(self._scorer, Probabilities) and self.chart.measure == "auc":
            least = max(least, self._scorer.labels_for_auc(self._usual))
        for stretch in stretches:
            blocks, counts = self._step.timeline.blocks(stretch, self.chart.line, least, most)
            readings = [read_chart(self._scorer, self.chart, own, self._base_rate) for own in counts]
            sizes, weights = (
                np.array([(self._size(r), r.weight) if r else (0, 0) for r in readings]).reshape(-1, 2).T
            )
            if not weights.any():
                continue
            limit = self.chart.slack
            if from_mean:  # The reference's luck plays no part between two runs of predictions.
                limit = max(float(np.average(sizes, weights=weights)), 0) + self._red_limit / 2
            if fall := locate_fall(sizes, weights, limit, self.chart):
                # It may have begun inside the block before, or before all that is remembered.
                earliest = blocks[fall.earliest - 1].start if fall.earliest else stretch.start
                yield Harm(
                    TimeRange(blocks[fall.start].start, blocks[fall.stop - 1].stop),
                    NEVER if earliest == self._step.memory.oldest else earliest,
                    blocks[fall.latest].stop,
                    fall,
                )

    def _guess(self) -> Harm:
        """From when the labels arrived, and how long labels take."""
        step, length = self._step, self._layout.step
        arrived, quick = int(step.memory.charts.onset[self.index]), int(step.delays.min())
        period = TimeRange((arrived - quick) // length * length, step.at - quick)
        return Harm(period, arrived - int(step.delays.max()) - length, period.stop, None)

    def _read(self, period: TimeRange) -> Reading | None:
        counts = self._step.timeline.total(period)[self.chart.line]
        return read_chart(self._scorer, self.chart, counts, self._base_rate)

    def _size(self, reading: Reading) -> float:
        return self.chart.direction * (reading.value - self.chart.reference.value)
