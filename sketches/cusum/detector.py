"""Two-sided CUSUM on counters, for every feature and slice at once, with the onset of what it finds.

>>> import numpy as np
>>> from sketches import Series, build_reference
>>> random = np.random.default_rng(0)
>>> reference = build_reference({"x": random.normal(size=20_000)})
>>> buckets = [reference.sketch({"x": random.normal(-0.5 * (i >= 60), 1, 100)}) for i in range(100)]
>>> Cusum(reference).detect(Series.stack(buckets))
[Change(feature='x', segment='all', onset=60, fired=62)]

Page (1954), "Continuous inspection schemes". `sketches.cusum.charts` says how the charts are chosen.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sketches.columns import Floats, Indices, Integers
from sketches.cusum.charts import TOLERANCE, Charts
from sketches.cusum.indicators import Indicators
from sketches.cusum.normal_range import NormalRange
from sketches.reference import Reference
from sketches.sketch import Series, common_layout

FULL = 2**24
"""The level at which a chart fires. Levels are whole numbers, so no way of adding them up differs."""
PATIENCE = 3
_LARGEST_STEP = 2**16
_STEPS_AT_ONCE = 500_000
_DEPTHS = 6, 48


@dataclass(frozen=True)
class CusumState:
    """All that charts remember."""

    level: np.ndarray
    excess: np.ndarray
    """What the caps have kept out of the level since it was last zero."""
    onset: np.ndarray
    """The bucket in which the level left zero."""

    @classmethod
    def zeros(cls, charts: int) -> "CusumState":
        return cls(*np.zeros((3, charts), np.int64))

    def moved(self, keys: Indices, to: Indices) -> "CusumState":
        """From charts with some keys to those with others. A new one starts from zero."""
        _, old, new = np.intersect1d(keys, to, return_indices=True)
        parts = np.zeros((3, len(to)), np.int64)
        parts[:, new] = self.level[old], self.excess[old], self.onset[old]
        return CusumState(*parts)


class CusumPath:
    """Charts as they pass through a run of buckets.

    A level stops at the threshold, so recovery does not depend on how long a shift lasted.
    """

    def __init__(self, before: CusumState, steps: Floats, start: int, patience: int | Integers) -> None:
        """`steps`, by bucket and chart, are shares of the threshold. Firing takes `patience` buckets.

        That is one figure, or a column with one for each bucket.
        """
        self._before, self._start, self._steps = before, start, steps
        # No level can take more than this, so all fit in 32 bits, which are quicker.
        capped = steps.clip(-1, -(-FULL // patience) / FULL)
        self.levels: Integers = _whole(capped).astype(np.int32)
        previous = before.level.astype(np.int32)
        if not (previous.any() or self.levels.max(initial=0)):  # As a few calm charts mostly are.
            self.levels[:] = 0
            return
        floor, ceiling = np.zeros_like(previous), np.full_like(previous, FULL)
        add, maximum, minimum = np.add, np.maximum, np.minimum
        for level in self.levels:
            previous = minimum(maximum(add(level, previous, level), floor, out=level), ceiling, out=level)

    def after(self, step: int, charts: Indices | None = None) -> CusumState:
        """The state of some or all of the charts, once the bucket at position `step` is in."""
        level = (self.levels[step] if charts is None else self.levels[step, charts]).astype(np.int64)
        risen = level.nonzero()[0]
        which = risen if charts is None else charts[risen]
        excess, onset = np.zeros((2, len(level)), np.int64)
        for depth in (
            *(depth for depth in _DEPTHS if depth <= step),
            step + 1,
        ):  # Most have been at zero lately.
            if not len(risen):
                break
            rows = slice(step + 1 - depth, step + 1)
            is_up = np.logical_and.accumulate(self.levels[rows].take(which, axis=1)[::-1] > 0, axis=0)
            steps = _whole(self._steps[rows].take(which, axis=1).clip(-_LARGEST_STEP, _LARGEST_STEP))
            age, added = is_up.sum(axis=0), (steps[::-1].astype(np.int64) * is_up).sum(axis=0)
            before = self._before
            carried = (age > step) & (before.level[which] > 0)
            excess[risen] = added + carried * (before.level[which] + before.excess[which]) - level[risen]
            onset[risen] = np.where(carried, before.onset[which], self._start + step + 1 - age)
            is_older = (age == depth) & (depth <= step)
            risen, which = risen[is_older], which[is_older]
        return CusumState(level, excess, onset)

    def onset(self, step: int, charts: Indices) -> int | None:
        """When the chart with the most evidence left zero. None if all are at zero."""
        state = self.after(step, charts)
        return int(state.onset[np.argmax(state.level + state.excess)]) if state.level.any() else None


def _whole(shares: Floats) -> Floats:
    """As levels. Overwrites them."""
    shares *= FULL
    return np.rint(shares, out=shares)


def evidence_needed(charts: int, buckets_between_false_alarms: float) -> float:
    """The log-likelihood ratio h that fires. A chart starts a false run in a bucket with chance exp(−h)."""
    return round(math.log(max(charts, 2) * max(buckets_between_false_alarms, 1)), 6)


class Change(NamedTuple):
    feature: str
    segment: str
    onset: int
    fired: int


class Cusum:
    def __init__(
        self,
        reference: Reference,
        buckets_between_false_alarms: float = 90 * 24 * 60,
        *,
        tolerance: float | Floats = TOLERANCE,
        patience: int = PATIENCE,
        normal: NormalRange | None = None,
    ) -> None:
        """`tolerance` is a shift, as √PSI, that is of no interest: one figure, or one for each cell.

        Without a learned `normal`, the rate of false alarms holds only if events are independent.
        """
        self.normal = normal or NormalRange(Indicators(reference))
        self.indicators = self.normal.indicators
        self.patience = patience
        self._tolerance = np.broadcast_to(tolerance, self.indicators.cells)
        self._budget = buckets_between_false_alarms

    @cached_property
    def charts(self) -> Charts:
        return self.normal.design(self._tolerance)

    def take_charts_from(self, wider: "Cusum") -> None:
        """It watches these features and more, in the same way. That saves designing them."""
        own, others = self.indicators, wider.indicators
        cells = [others.cell_of(*own.name(cell)) for cell in range(own.cells)]
        indicator = np.zeros(others.size, np.intp)
        for cell, other in enumerate(cells):
            indicator[others.of_cell[other]] = own.of_cell[cell]
        bank, which = wider.charts, np.concatenate(list(map(wider.charts_of, cells)))
        indicator = indicator[bank.indicator[which]]
        figures = bank.side[which], bank.gap[which], bank.slope[which], bank.allowance[which]
        self.charts = Charts(indicator, own.cell[indicator], *figures)

    @cached_property
    def evidence(self) -> float:
        return evidence_needed(len(self.charts), self._budget)

    @cached_property
    def thresholds(self) -> Floats:
        """By chart, in the unit of its indicator."""
        charts = self.charts
        learned = self.normal.peaks[charts.indicator, charts.side, charts.gap]
        return np.maximum(self.evidence / charts.slope, learned)

    @property
    def stride(self) -> int:
        """How many buckets to walk at a time."""
        return max(_STEPS_AT_ONCE // max(len(self.charts), self.indicators.layout.fine.size), 1)

    def steps(
        self,
        tallies: Floats | Integers,
        events: Integers,
        means: Floats,
        charts: Indices | slice = slice(None),
    ) -> Floats:
        """What buckets add to charts, from their indicators, each cell's events, and the means expected."""
        bank = self.charts
        sizes = events.astype(np.float64)
        counted = sizes.take(self.indicators.cell[: tallies.shape[-1]], axis=1)
        steps: Floats = (tallies - counted * means).take(bank.indicator[charts], axis=1)
        steps *= (bank.sign / self.thresholds)[charts]
        allowed = sizes.take(bank.cell[charts], axis=1)
        allowed *= (bank.allowance / self.thresholds)[charts]
        steps -= allowed
        return steps

    def charts_of(self, cell: int) -> Indices:
        return np.arange(*np.searchsorted(self.charts.cell, [cell, cell + 1]))

    def peaks(self, levels: Integers, charts: Indices | slice = slice(None)) -> Floats:
        """The highest level in each cell, as a share of the threshold, along the last axis."""
        cell = self.charts.cell[charts]
        starts = np.flatnonzero(np.diff(cell, prepend=-1))
        peaks = np.zeros((*levels.shape[:-1], self.indicators.cells))
        peaks[..., cell[starts]] = np.maximum.reduceat(levels, starts, axis=-1) / FULL
        return peaks

    def detect(self, series: Series) -> list[Change]:
        """The first change in each feature and slice. Buckets are numbered from zero."""
        common_layout(self.indicators.layout.id, series.layout_id)
        changes: dict[int, Change] = {}
        state = CusumState.zeros(len(self.charts))
        for start in range(0, len(series), self.stride):
            part = series.between(start, start + self.stride)
            events = self.indicators.bins.sum(self.indicators.coarse(part))
            steps = self.steps(self.indicators.tally(part), events, self.normal.means)
            path = CusumPath(state, steps, start, self.patience)
            for step, cell in np.argwhere(self.peaks(path.levels) >= 1).tolist():
                if cell not in changes:
                    onset = path.onset(step, self.charts_of(cell)) or 0
                    changes[cell] = Change(*self.indicators.name(cell), onset, start + step)
            state = path.after(len(part) - 1)
        return list(changes.values())
