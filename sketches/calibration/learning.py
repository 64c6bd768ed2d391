"""Calibration: learns from a history how far each indicator moves when nothing is wrong.

1. The *pattern* is each indicator's mean by hour and day. The *residuals* are what is left of each week
   when the pattern is learned without it.
2. A lasting shift is tolerated up to the size of the worst day, or of the residuals' wander from day to day.
3. A chart's threshold is at least the evidence that the worst day gave, and at least the highest level that
   the chart reaches when the history is replayed. Both are enlarged by a *margin*, set by the budget.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sketches import seasonality
from sketches.calibration import swings
from sketches.calibration.anchoring import anchored
from sketches.calibration.history import History, in_parts, rolling
from sketches.calibration.volume import highest
from sketches.columns import Flags, Floats, Indices
from sketches.cusum.charts import Charts
from sketches.cusum.detector import evidence_needed
from sketches.cusum.indicators import Indicators
from sketches.cusum.normal_range import NormalRange
from sketches.seasonality import DAY, HOUR, PATTERN_MARGIN, SLOTS

LEAST_HISTORY_EVENTS = 300
"""A cell with fewer in the history stays uncalibrated."""

_LEAST_TOLERANCE = 0.1
_LEAST_MARGIN = 1.25
_WANDER = 1.5
"""With the usual margin of 2, this bears three standard deviations of the daily means."""
_MOMENTS_SHARE = 0.25
"""What befell one bin may befall any other, so bins share their feature's worst day. Location and spread take
only this much of it, for a feature whose bins are restless may keep both steady."""


@dataclass(frozen=True)
class CalibrationGoal:
    """Times are in milliseconds."""

    budget: int
    """The time in which one false page is allowed."""
    bucket: int
    windows: Sequence[int]
    tolerance: Floats
    """The least, by cell."""
    is_anchored: bool = False
    """The level stays the reference's, and only the swings around it are learned."""
    most_margin: float = math.inf
    cells: Flags | bool = True
    """Those to learn."""


def margin(cells: int, budget_days: float, history_days: float) -> float:
    """From the worst day of the history to the worst that the budget must bear.

    Where tails are exponential the worst of N days grows as ln N, and the budget covers each cell's days.
    """
    return max(math.log(max(cells * budget_days, 1)) / math.log(max(history_days, 3)), _LEAST_MARGIN)


class Calibrator:
    """Learns the normal range from one history."""

    def __init__(self, indicators: Indicators, history: History, goal: CalibrationGoal) -> None:
        self._indicators, self._history, self._goal = indicators, history, goal
        self._events = indicators.bins.sum(history.tallies[:, : indicators.bins.size])
        self.normal = normal = NormalRange(indicators)
        totals = self._events.sum(axis=0, dtype=np.float64)
        is_known = indicators.judged & (totals >= LEAST_HISTORY_EVENTS)
        normal.calibrated, normal.days = is_known & goal.cells, history.days_of(indicators)
        normal.rows = np.where(normal.calibrated, totals, normal.rows)
        self.margin = min(margin(int(is_known.sum()), goal.budget / DAY, history.days), goal.most_margin)
        self._residuals = np.zeros_like(history.tallies)
        self._worst_evidence, self._enlargement, self._clumping = np.zeros((3, indicators.size))

    def steps(self) -> Iterator[None]:
        """`normal` is learned once they are all taken. Each is short, so that a caller can do other work."""
        indicators, history, goal, normal = self._indicators, self._history, self._goal, self.normal
        parts = list(self._in_parts(np.flatnonzero(indicators.usable & normal.calibrated[indicators.cell])))
        if goal.is_anchored:
            self._history = history = replace(history, tallies=history.tallies.copy())
            for which in parts:
                history.tallies[:, which] = anchored(history, *self._columns(which), indicators.means[which])
                yield
        for which in parts:
            self._learn_indicators(which)
            yield
        self._share_worst_day()
        yield
        if goal.is_anchored:
            normal.anchor()
        charts = normal.design(goal.tolerance)
        for which in self._in_parts(np.flatnonzero(normal.calibrated[charts.cell])):
            yield
            self._learn_thresholds(charts, which)
        for blocks in sorted({-(-window // history.block) for window in goal.windows}):
            if (length := blocks * history.block) <= history.days * DAY / 2:
                yield
                normal.ranges[length] = swings.window_range(indicators, history, blocks, self.margin)

    def _in_parts(self, columns: Indices) -> Iterator[Indices]:
        return in_parts(columns, max(len(self._events), 4 * SLOTS))

    def _columns(self, which: Indices) -> tuple[Floats, Floats]:
        """These indicators' tallies, and the events of their cells."""
        events = self._events[:, self._indicators.cell[which]]
        return self._history.tallies[:, which].astype(np.float64), events.astype(np.float64)

    def _learn_indicators(self, which: Indices) -> None:
        normal, indicators, history = self.normal, self._indicators, self._history
        tallies, events = self._columns(which)
        means, pattern, held_out = seasonality.fit(tallies, events, history.slots, history.folds)
        normal.means[which], normal.pattern[:, which] = means, pattern
        self._residuals[:, which] = residuals = tallies - events * held_out[history.folds, history.slots]

        rows, is_share = events.sum(axis=0), ~indicators.is_moment[which]
        variances = np.where(is_share, means * (1 - means), indicators.variances[which])
        usual = seasonality.offsets(pattern, history.slots)
        explained = (events * usual**2).sum(axis=0) / rows
        variances = np.maximum(variances - explained, 0.1 * variances + 0.5 / rows)
        # A bin that fills at some hours only is noisier then than its mean share suggests.
        rarer_share = np.maximum(np.minimum(means, 1 - means), 1 / rows)
        self._clumping[which] = 1 + is_share * explained / rarer_share**2

        dispersion = np.ones(len(which))
        for length in (1, HOUR, 6 * HOUR, DAY):
            moved, sizes = (rolling(values, -(-length // history.block)) for values in (residuals, events))
            squares, noise = (moved**2).sum(axis=0), variances * sizes.sum(axis=0)
            dispersion = np.maximum(dispersion, squares / noise)
        # Sampling noise has known tails and needs no margin.
        self._enlargement[which] = np.sqrt(1 + (self.margin**2 - 1) * (1 - 1 / dispersion))
        daily_deviation = np.sqrt((squares - noise).clip(0) / (sizes**2).sum(axis=0))
        normal.slack[which] = _WANDER * self.margin * daily_deviation
        for off in seasonality.an_hour_off(history.slots):  # The part of that error which does not cancel.
            bias = np.abs((events * (usual - seasonality.offsets(pattern, off))).sum(axis=0)) / rows
            normal.slack[which] = np.maximum(normal.slack[which], PATTERN_MARGIN * bias)
        is_day = sizes >= swings.LEAST_OF_A_DAY * sizes.mean(axis=0)
        sizes = np.maximum(sizes, 1)
        surprise = is_day * (moved**2 / (variances * sizes) - 9).clip(0)  # Beyond three standard errors.
        normal.tolerance[which] = ~is_share * np.sqrt((surprise / sizes).max(axis=0))
        self._worst_evidence[which] = ~is_share * surprise.max(axis=0) / 2

    def _share_worst_day(self) -> None:
        indicators, normal = self._indicators, self.normal
        psi, evidence = np.take(swings.worst_day(normal, self._history, self._residuals), indicators.cell, 1)
        may_keep_steady = indicators.is_moment & indicators.is_input[indicators.cell]
        share = np.where(may_keep_steady, _MOMENTS_SHARE, 1.0) * ~normal.spotless
        tolerance = np.maximum(normal.tolerance, share * np.sqrt(psi)).clip(_LEAST_TOLERANCE)
        normal.tolerance = tolerance * normal.calibrated[indicators.cell]
        self._worst_evidence = self.margin * np.maximum(self._worst_evidence, share**2 * evidence)

    def _learn_thresholds(self, charts: Charts, which: Indices) -> None:
        history, indicator, sign = self._history, charts.indicator[which], charts.sign[which]
        events = self._events[:, charts.cell[which]]
        allowed = events * charts.allowance[which]
        residuals = self._residuals[:, indicator] * sign
        peaks = self._highest(residuals * self._enlargement[indicator], allowed)

        # Patterns are not exact: clocks and timetables change by an hour, and a holiday is like a weekend.
        seasonal = np.flatnonzero(self.normal.pattern[:, indicator].any(axis=0))
        pattern = self.normal.pattern[:, indicator[seasonal]]
        by_slot = seasonality.offsets(pattern, np.arange(SLOTS)) * sign[seasonal]
        holiday = np.where(history.slots >= seasonality.WEEKEND, history.slots - 48, history.slots)
        events, allowed, residuals = events[:, seasonal], allowed[:, seasonal], residuals[:, seasonal]
        for mistaken in (holiday, *seasonality.an_hour_off(history.slots)):
            moved = PATTERN_MARGIN * (residuals + events * (by_slot[history.slots] - by_slot[mistaken]))
            peaks[seasonal] = np.maximum(peaks[seasonal], self._highest(moved, allowed))

        evidence = evidence_needed(len(charts), self._goal.budget / self._goal.bucket)
        by_chance = evidence * self._clumping[indicator]
        least = np.maximum(by_chance, self._worst_evidence[indicator]) / charts.slope[which]
        self.normal.peaks[indicator, charts.side[which], charts.gap[which]] = np.maximum(peaks, least)

    def _highest(self, moved: Floats, allowed: Floats) -> Floats:
        """In a block of several buckets, all of the move may have come in one of them."""
        return highest(moved - allowed, moved - allowed * min(self._goal.bucket / self._history.block, 1))
