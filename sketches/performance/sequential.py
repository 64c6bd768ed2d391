"""CUSUM on performance, over labels in the order that they arrive.

Labels gather until there are enough for a look. Each look adds the log-likelihood ratio of "worse by more
than the limit" against "as good as allowed", so a chart passes the height h at most once in e^h looks.
Where outcomes come in bursts, a chart's `swing` makes each label count for less.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketches.performance.binary import Binary
from sketches.performance.estimates import Estimate, auc_variance, proportion
from sketches.performance.probabilities import Probabilities
from sketches.performance.scorer import LABELLED, PREDICTIONS, Scorer
from sketches.performance.swing import widened
from sketches.psi import Severity

SHIFTS = ("base_rate", "mean_label")
"""Measures of the labels alone, which are watched in both directions."""

_LOOK_LABELS = (100, 20_000)
_RARER_IN_LOOK = 20
_LONGEST_WAIT = 20
_LEAST_FOR_AUC = 5
_LEAST_CLASS_SHARE = 0.02
_LEAST_VARIANCE = 1e-60
"""Dating a fall takes the fourth power of its inverse."""
_WEEK = 7 * 86_400_000
_STEADY_TRAFFIC = 0.9
_SLACK = 0.9
"""A chart climbs from this share of its limit, so that a fall of just the limit is caught."""
_DOUBT = {"yellow": ((1.0, 2.75), (2.0, 3.5)), "red": ((2.0, 3.5), (3.0, 4.5))}
"""The reference has its own luck. So many of its standard errors are allowed, and so many must be passed for
a chart to climb: overall, and in one of many slices."""
_WILD = 8.0
"""Times the reference's variance: twice that of an error that has doubled."""
_CEILING = 1.5
"""Heights. The evidence stops there, so that a recovery shows soon."""


class PerformanceThresholds(NamedTuple):
    yellow: float = 0.02
    red: float = 0.05
    shift: float = 0.25
    """Of the base rate, as a share of the rarer outcome's; of a numeric label, in standard deviations."""


class Level(NamedTuple):
    """What a measure is held to, in place of the reference's."""

    value: float
    error: float
    labels: float


class PerformanceChart(NamedTuple):
    line: int
    measure: str
    severity: Severity
    reference: Estimate
    labels: float
    """Behind the reference."""
    direction: int
    """+1 if the chart climbs when the measure rises."""
    allowed: float = 0.0
    slack: float = 0.0
    outcome: str | None = None
    """The class, in a chart of a base rate."""
    swing: float = 0.0
    """Over the number of labels, it is the variance that bursts add to their measure."""
    ample: float = math.inf
    """A mean scatters more the further it has moved, so a greater fall is scaled down to this."""

    @property
    def of_one_label(self) -> float:
        """The variance, in the reference. Never zero, though its errors may all have been of one size."""
        return max(self.reference.error**2 * self.labels, _LEAST_VARIANCE)

    @property
    def bursts(self) -> float:
        """How many labels tell as much as an independent one."""
        return 1 + self.swing / self.of_one_label

    def wild_variance(self, labels: float) -> float:
        """The most that a mean beyond `ample` is taken to vary, however wild some of its values are.

        One value may have taken it there, so it never counts for more than a small look, nor as surer than
        normal errors would make it.
        """
        return _WILD * max(self.of_one_label, self.ample**2 / 2) / min(labels, _LOOK_LABELS[0])

    def measured(
        self, scorer: Scorer, counts: NDArray[Any], measures: dict[str, Estimate]
    ) -> Estimate | None:
        """Its measure in these counters, of which `measures` is the glance."""
        if self.outcome is not None:
            labels = scorer.effective_labels(counts)
            return proportion(scorer.class_counts(counts)[self.outcome], labels) if labels else None
        found = measures.get(self.measure)
        return found if found and found.error > 0 else None

    def likelihood(self, excess: float) -> float:
        """The log-likelihood ratio, from the falls beyond the slack, each over its variance."""
        return 2 * (self.slack - self.allowed) * excess

    def at_best(self, value: float, arrived: float) -> float:
        """A mean over that share of the labels, were all the others to speak against an alarm."""
        return value * arrived + (1 - arrived) * (self.direction < 0)


@dataclass
class PerformanceState:
    """Where the charts stand. `PerformanceCusum.update` changes it in place."""

    seen: np.ndarray
    """Counters of the whole population, from the start."""
    gathered: np.ndarray
    """Counters by heap, since its last look."""
    since: np.ndarray
    """When each heap's first label arrived, in milliseconds."""
    level: np.ndarray
    """By chart, like the rest, as a share of the height: 1 sets off the alarm, and 0 ends it."""
    alarmed: np.ndarray
    onset: np.ndarray
    """When the labels began to arrive that it has been climbing on."""


def worse(measure: str) -> int:
    """The direction in which a watched measure gets worse."""
    return 1 if measure == "mae" else -1


class PerformanceCusum:
    """Watches several lines of counters: the whole population first, then its slices.

    Where one outcome is known sooner than the other, the mix of arriving labels follows the traffic. The
    base rate is then looked at by the week, and accuracy is taken at the reference's base rate.
    """

    def __init__(
        self,
        scorer: Scorer,
        references: Sequence[NDArray[Any]],
        limits: PerformanceThresholds,
        looks_per_false_alarm: float,
    ) -> None:
        self._scorer, self._limits = scorer, limits
        self.charts = [
            chart for line in range(len(references)) for chart in _charts(scorer, line, references, limits)
        ]
        self._height = math.log(max(len(self.charts), 1) * max(looks_per_false_alarm, 100))
        self._base_rates = [scorer.measure(counts).get("base_rate") for counts in references]
        # Labels gather in one heap for each line, and in a last one for the shifts of the whole.
        self._needed = np.array(
            [labels_for_a_look(scorer, counts) for counts in (*references, references[0])]
        )
        self._charts_of_heap: list[list[int]] = [[] for _ in self._needed]
        for i, chart in enumerate(self.charts):
            self._charts_of_heap[-1 if chart.measure in SHIFTS else chart.line].append(i)

    def start(self) -> PerformanceState:
        heaps, size = len(self._needed), len(self.charts)
        return PerformanceState(
            seen=np.zeros(self._scorer.width),
            gathered=np.zeros((heaps, self._scorer.width), np.int64),
            since=np.zeros(heaps, np.int64),
            level=np.zeros(size),
            alarmed=np.zeros(size, bool),
            onset=np.zeros(size, np.int64),
        )

    def tuned(self, swings: Sequence[float], levels: Sequence[Level | None]) -> "PerformanceCusum":
        """With a swing for each chart, and perhaps another level. Only a ticket's chart takes that."""
        other = copy(self)
        other.charts = []
        for chart, swing, level in zip(self.charts, swings, levels, strict=True):
            own = chart._replace(swing=swing)
            if level and chart.severity == "yellow":
                own = own._replace(reference=Estimate(level.value, level.error), labels=level.labels)
                own = _with_limits(self._scorer, own, self._limits, widened(level.error, swing, level.labels))
            other.charts.append(own)
        return other

    def follow(self, before: "PerformanceCusum", state: PerformanceState) -> None:
        """After a tuning, evidence against another level is void, and a wider swing makes it weaker."""
        for i, (old, new) in enumerate(zip(before.charts, self.charts, strict=True)):
            if old.reference.value != new.reference.value:
                state.level[i], state.alarmed[i] = 0, False
            elif new.swing > old.swing:
                state.level[i] *= old.bursts / new.bursts

    def carried(
        self, other: "PerformanceCusum", state: PerformanceState, lines: NDArray[Any]
    ) -> PerformanceState:
        """The other's state, for these charts. `lines` holds each line's number there, or a negative one."""
        new, places = self.start(), {chart: i for i, chart in enumerate(other.charts)}
        cells = self._scorer.cells_in(other._scorer)
        new.seen, gathered = (own[..., cells] * (cells >= 0) for own in (state.seen, state.gathered))
        for heap, source in [*((line, own) for line, own in enumerate(lines) if own >= 0), (-1, -1)]:
            new.gathered[heap], new.since[heap] = gathered[source], state.since[source]
        for i, chart in enumerate(self.charts):
            if (place := places.get(chart._replace(line=int(lines[chart.line])))) is not None:
                for name in ("level", "alarmed", "onset"):
                    getattr(new, name)[i] = getattr(state, name)[place]
        return new

    def update(
        self,
        state: PerformanceState,
        counts: NDArray[Any],
        time: int,
        *,
        shifts: NDArray[Any] | None = None,
        is_early: bool = False,
    ) -> None:
        """Add the labels of one step, by line. `is_early` while slow labels cannot have arrived yet.

        The charts of shifts take the whole's counters, unless `shifts` gives them others.
        """
        state.since[state.gathered[:, LABELLED] == 0] = time
        state.gathered += np.vstack([counts, counts[0] if shifts is None else shifts])
        state.seen += counts[0]
        ready = state.gathered[:, LABELLED] >= self._needed
        for heap in np.flatnonzero(ready).tolist() if self._scorer.is_weighted else ():
            ready[heap] = self._has_enough_weight(state.gathered[heap], self._needed[heap])
        is_uneven = self._scorer.has_uneven_delays(state.seen)
        ready[-1] &= not is_uneven or time - state.since[-1] >= _WEEK
        for heap in np.flatnonzero(ready).tolist():
            look = self._scorer.without_debts(state.gathered[heap])
            state.gathered[heap] -= look  # A correction of earlier labels may leave a debt.
            measures = self._scorer.glance(look)
            for i in self._charts_of_heap[heap]:
                if state.level[i] == 0:
                    state.onset[i] = state.since[heap]
                if found := self._observe(self.charts[i], look, measures, is_uneven):
                    self._move(state, i, look, *found, is_early)

    def lower(self, state: PerformanceState, i: int, excess: float) -> None:
        """To what is left of a chart's evidence."""
        state.level[i] = min(state.level[i], self._level(i, excess))
        state.alarmed[i] = state.level[i] >= 1
        state.gathered[-1 if self.charts[i].measure in SHIFTS else self.charts[i].line] = 0

    def lift(self, state: PerformanceState, i: int, excess: float, onset: int) -> None:
        """To the evidence that the same labels give in another order, if that is more."""
        if state.level[i] == 0:
            state.onset[i] = onset
        state.level[i] = max(state.level[i], min(self._level(i, excess), _CEILING))
        state.alarmed[i] |= state.level[i] >= 1

    def _has_enough_weight(self, counts: NDArray[Any], needed: float) -> bool:
        """One huge weight keeps the effective size near one for very long, and must not hold up all looks."""
        labels = self._scorer.effective_labels(self._scorer.without_debts(counts))
        return bool(labels >= needed or (labels and counts[LABELLED] >= _LONGEST_WAIT * needed))

    def _level(self, i: int, excess: float) -> float:
        return self.charts[i].likelihood(excess) / self._height

    def _observe(
        self, chart: PerformanceChart, look: NDArray[Any], measures: dict[str, Estimate], is_uneven: bool
    ) -> tuple[float, float] | None:
        """The chart's measure in this look, and its variance: the largest that is plausible."""
        scorer, labels, usual = self._scorer, self._scorer.effective_labels(look), chart.reference
        at_limit = min(max(usual.value + chart.direction * chart.slack, 0), 1)
        of_share = max(share * (1 - share) for share in (usual.value, at_limit)) / labels
        if chart.outcome is not None:
            if is_uneven and look[PREDICTIONS] < _STEADY_TRAFFIC * look[LABELLED]:
                return None  # Traffic has dropped, and the quick outcome with it.
            return scorer.class_counts(look)[chart.outcome] / labels, of_share
        if (found := measures.get(chart.measure)) is None or math.isnan(found.error):
            return None
        if chart.measure == "accuracy":
            if is_uneven and isinstance(scorer, Binary) and (mix := self._base_rates[chart.line]):
                found = scorer.accuracy_at(look, mix.value)
            return found and (found.value, max(of_share, found.error**2 if found.value < usual.value else 0))
        if isinstance(scorer, Binary):
            classes = scorer.by_class(look).sum(axis=1)
            if classes.min() < _LEAST_FOR_AUC:
                return None
            return found.value, max(found.error**2, auc_variance(at_limit, *classes))
        fall, variance = chart.direction * (found.value - usual.value), found.error**2
        if fall > chart.ample:
            variance = min(variance * (chart.ample / fall) ** 2, chart.wild_variance(labels))
        return found.value, max(variance, chart.of_one_label / labels)

    def _move(
        self,
        state: PerformanceState,
        i: int,
        look: NDArray[Any],
        value: float,
        variance: float,
        is_early: bool,
    ) -> None:
        chart, labels = self.charts[i], float(look[LABELLED])
        gain = self._level(i, 1 / max(variance + chart.swing / self._scorer.effective_labels(look), 1e-300))

        # An alarm ends only well below where it starts, so that a fall of about the limit does not flap.
        slack = (chart.slack + chart.allowed) / 2 if state.alarmed[i] else chart.slack

        def rise(value: float) -> float:
            return gain * (min(chart.direction * (value - chart.reference.value), chart.ample) - slack)

        step = rise(value)
        if is_early and chart.measure != "auc" and look[PREDICTIONS] > labels:
            # One outcome is often known sooner. Count only what the missing labels could not undo.
            at_best = chart.at_best(value, labels / look[PREDICTIONS])
            step = min(step, 0 if chart.measure == "mean_label" else max(rise(at_best), 0))
        level = state.level[i] = min(max(state.level[i] + step, 0), _CEILING)
        state.alarmed[i] = level >= 1 or (state.alarmed[i] and level > 0)


def _charts(
    scorer: Scorer, line: int, references: Sequence[NDArray[Any]], limits: PerformanceThresholds
) -> Iterator[PerformanceChart]:
    counts, whole = references[line], scorer.glance(references[0])
    measures, labels = scorer.glance(counts), scorer.effective_labels(counts)

    def chart(
        measure: str, usual: Estimate, direction: int, severity: Severity = "yellow"
    ) -> PerformanceChart:
        error = usual.error
        if line and measure in whole and measure != "mae":  # A lucky slice also understates its own error.
            error = max(
                error, whole[measure].error * math.sqrt(scorer.effective_labels(references[0]) / labels)
            )
        return _with_limits(
            scorer, PerformanceChart(line, measure, severity, usual, labels, direction), limits, error
        )

    for name in scorer.watched:
        if name in measures and not math.isnan((usual := measures[name]).error):
            yield chart(name, usual, worse(name))
            yield chart(name, usual, worse(name), "red")
    if line or not labels:
        return
    for direction in (1, -1):
        for outcome, count in scorer.class_counts(counts).items():
            usual = proportion(count, labels)
            if scorer.task == "binary" or usual.value >= _LEAST_CLASS_SHARE:
                yield chart("base_rate", usual, direction)._replace(outcome=outcome)
        if (centre := measures.get("mean_label")) and centre.error > 0:
            yield chart("mean_label", centre, direction)


def _with_limits(
    scorer: Scorer, chart: PerformanceChart, limits: PerformanceThresholds, error: float
) -> PerformanceChart:
    """`error` is that of its reference."""
    usual = chart.reference
    if chart.measure == "base_rate":
        ample, limit = 1.0, limits.shift * min(usual.value, 1 - usual.value)
    elif chart.measure == "mean_label":
        ample = math.sqrt(chart.of_one_label)
        limit = limits.shift * ample
    else:
        ample = scorer.limit_unit(usual.value)
        limit = getattr(limits, chart.severity) * ample
    allowed, passed = (errors * error for errors in _DOUBT[chart.severity][chart.line > 0])
    slack = max(_SLACK * limit, passed)
    if chart.severity == "red":
        allowed = max(allowed, min(limit * limits.yellow / limits.red, slack / 2))
    return chart._replace(allowed=allowed, slack=slack, ample=max(ample, 2 * slack))


def labels_for_a_look(scorer: Scorer, counts: NDArray[Any]) -> float:
    if isinstance(scorer, Probabilities):
        return max(scorer.labels_for_auc(counts), _LOOK_LABELS[0])
    if not isinstance(scorer, Binary) or not (classes := scorer.by_class(counts).sum(axis=1)).all():
        return _LOOK_LABELS[0]
    return float(np.clip(_RARER_IN_LOOK * classes.sum() / classes.min(), *_LOOK_LABELS))
