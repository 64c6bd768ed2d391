"""Calibration: learns from a history how far each score moves when nothing is wrong.

1. The *pattern* is each score's mean by hour and day. All that follows uses the *residuals*: what is left
   of each week when the pattern is learned without it.
2. The *slack* is the lasting shift to tolerate, from how much the residuals wander from day to day.
3. Each chart's *threshold* is the highest level that it reaches on the history, with the part of the
   residuals that is more than sampling noise enlarged by a *margin*. The margin follows from the budget.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketches import seasons
from sketches.charts import Charts
from sketches.columns import Flags, Floats, Indices
from sketches.history import Timeline
from sketches.normal import Normal, Range
from sketches.psi import contributions, noise_ceiling
from sketches.scores import Kind, Scores
from sketches.seasons import DAY, HOUR, SLOTS
from sketches.volume import Volume, gaps, highest

LEAST_EVENTS = 300
"""A cell with fewer in the history stays uncalibrated."""

_WANDER = 1.0
_LEAST_SLACK = 0.0
_LEAST_SHARE = 0.0
_POOL = 1.0
_POOL_MOMENTS = 0.5
_NOISE = 0.5
_C = 1
_ALWAYS = (-1, 1)
_AMPLITUDE = 0.5
_CLOCK_MARGIN = 1.25
_INCIDENT_SIZE = 0.5
_INCIDENT_RATIO = 3.0
_NUMBERS_AT_ONCE = 400_000


@dataclass(frozen=True)
class Goal:
    """Times are in milliseconds."""

    budget: int
    """The time in which one false page is allowed."""
    bucket: int
    windows: Sequence[int]
    tolerance: Floats
    clock_changes: Sequence[int] = ()
    """Hours by which the pattern may move, where its time zone is not known."""


class Incident(NamedTuple):
    day: int
    """Since 1970, in UTC."""
    features: list[str]


class Lesson:
    """What one history teaches. `slots` gives the hour of the week of each of its blocks."""

    def __init__(self, scores: Scores, timeline: Timeline, slots: Indices, block: int, goal: Goal) -> None:
        self._scores, self._timeline, self._slots, self._block, self._goal = (
            scores,
            timeline,
            slots,
            block,
            goal,
        )
        self._fold = seasons.folds(timeline.starts)
        self._events = scores.bins.sum(timeline.tallies[:, : scores.bins.size])
        self.holes: Flags = timeline.excluded.copy()
        self.holes[~self.holes] = gaps(timeline.events[~self.holes], slots[~self.holes])
        self.days = float((~self.holes).sum() * block / DAY)
        self.normal = normal = Normal(scores)
        totals = self._events.sum(axis=0, dtype=np.float64)
        normal.calibrated = scores.judged & (totals >= LEAST_EVENTS)
        normal.rows = np.where(normal.calibrated, totals, normal.rows)
        self.margin = margin(int(normal.calibrated.sum()), goal.budget / DAY, self.days)
        self._residuals = np.zeros_like(timeline.tallies)
        self._enlarged = np.ones(scores.size)
        self._clumping = np.ones(scores.size)
        self._learned = np.flatnonzero(scores.usable & normal.calibrated[scores.cell])
        for part in self._parts(len(self._learned)):
            self._learn_scores(self._learned[part])
        is_moment = np.isin(scores.kind, [Kind.LOCATION, Kind.SPREAD])
        swing, evidence = (worst[scores.cell] for worst in self._worst_day())
        shared = np.where(is_moment, _POOL_MOMENTS, _POOL) * normal.calibrated[scores.cell]
        normal.tolerance = shared * np.sqrt(swing)
        self._worst_evidence = shared**2 * evidence * self.margin**_C
        self.charts = normal.design(goal.tolerance)
        replayed = np.flatnonzero(normal.calibrated[self.charts.cell])
        for part in self._parts(len(replayed)):
            self._replay(self.charts, replayed[part])
        lengths = {-(-window // block) * block for window in goal.windows}
        normal.ranges = {n: self._range(n // block) for n in sorted(lengths) if n <= self.days * DAY / 2}

    @cached_property
    def volume(self) -> Volume:
        kept = ~self.holes
        return Volume.learn(
            self._timeline.events[kept],
            self._slots[kept],
            self._fold[kept],
            self._block,
            margin=self.margin,
            clock_changes=self._goal.clock_changes,
            is_coarse=self._block > self._goal.bucket,
        )

    @cached_property
    def incidents(self) -> list[Incident]:
        """Days on which a feature lay far further from its pattern than on nearly all others."""
        scores = self._scores
        which = self._learned[(self._learned < scores.layout.coarse.size)]
        days, day = np.unique(self._timeline.starts // DAY, return_inverse=True)
        events, tallies, residuals = (
            seasons.totals(values.astype(np.float64), day, len(days))
            for values in (
                self._events[:, scores.cell[which]],
                self._timeline.tallies[:, which],
                self._residuals[:, which],
            )
        )
        events = np.maximum(events, 1)
        seen, usual = (
            2 * np.arcsin(np.sqrt((x / events).clip(0, 1))) for x in (tallies, tallies - residuals)
        )
        sizes = np.zeros((scores.shape[1], len(days)))
        np.maximum.at(sizes, scores.cell[which], (np.abs(seen - usual) - 3 / np.sqrt(events)).T)
        stands_out = np.maximum(_INCIDENT_RATIO * np.quantile(sizes, 0.75, axis=1), _INCIDENT_SIZE) <= sizes.T
        return [
            Incident(int(number), [scores.layout.names[f] for f in np.flatnonzero(features)])
            for number, features in zip(days, stands_out, strict=True)
            if features.any()
        ]

    def _parts(self, columns: int) -> Iterator[slice]:
        step = max(_NUMBERS_AT_ONCE // max(len(self._slots), 4 * SLOTS), 1)
        return (slice(start, start + step) for start in range(0, columns, step))

    def _learn_scores(self, which: Indices) -> None:
        normal, scores = self.normal, self._scores
        tallies = self._timeline.tallies[:, which].astype(np.float64)
        events = self._events[:, scores.cell[which]].astype(np.float64)
        means, pattern, held_out = seasons.fit(tallies, events, self._slots, self._fold)
        normal.means[which], normal.pattern[:, which] = means, pattern
        self._residuals[:, which] = residuals = tallies - events * held_out[self._fold, self._slots]

        rows = events.sum(axis=0)
        is_share = ~np.isin(scores.kind[which], [Kind.LOCATION, Kind.SPREAD])
        variances = np.where(is_share, means * (1 - means), scores.variances[which])
        explained = (events * seasons.offsets(pattern, self._slots) ** 2).sum(axis=0) / rows
        variances = np.maximum(variances - explained, 0.1 * variances + 0.5 / rows)
        dispersion = np.ones(len(which))
        for length in sorted({self._block, HOUR, 6 * HOUR, DAY}):
            moved, sizes = (_rolling(values, -(-length // self._block)) for values in (residuals, events))
            squares, noise = (moved**2).sum(axis=0), variances * sizes.sum(axis=0)
            dispersion = np.maximum(dispersion, squares / noise)
        self._enlarged[which] = np.sqrt(1 + (self.margin**2 - 1) * (1 - 1 / dispersion))
        wander = np.sqrt((squares - noise).clip(0) / (sizes**2).sum(axis=0))
        least = np.maximum(_LEAST_SLACK * np.sqrt(variances), _LEAST_SHARE * is_share)
        normal.slack[which] = np.maximum(_WANDER * self.margin * wander, least)
        self._clumping[which] = (
            1 + is_share * explained / np.maximum(np.minimum(means, 1 - means), 1 / rows) ** 2
        )

    def _replay(self, charts: Charts, part: Indices) -> None:
        score, sign = charts.score[part], charts.sign[part]
        events = self._events[:, charts.cell[part]]
        allowed = events * charts.allowance[part]
        residuals = self._residuals[:, score] * sign
        peaks = self._highest(residuals * self._enlarged[score], allowed)
        seasonal = np.flatnonzero(self.normal.pattern[:, score].any(axis=0))
        by_slot = seasons.offsets(self.normal.pattern[:, score[seasonal]], np.arange(SLOTS)) * sign[seasonal]
        for mistaken in self._mistaken_slots if len(seasonal) else ():
            error = events[:, seasonal] * (by_slot[self._slots] - by_slot[mistaken])
            level = self._highest(_CLOCK_MARGIN * (residuals[:, seasonal] + error), allowed[:, seasonal])
            peaks[seasonal] = np.maximum(peaks[seasonal], level)
        for factor in (-_AMPLITUDE, _AMPLITUDE):
            error = factor * events[:, seasonal] * by_slot[self._slots]
            peaks[seasonal] = np.maximum(
                peaks[seasonal],
                self._highest(_CLOCK_MARGIN * (residuals[:, seasonal] + error), allowed[:, seasonal]),
            )
        evidence = math.log(len(charts) * self._goal.budget / self._goal.bucket)
        peaks = np.maximum(
            peaks,
            np.maximum(evidence * self._clumping[score], self._worst_evidence[score]) / charts.slope[part],
        )
        self.normal.peaks[score, charts.side[part], charts.gap[part]] = peaks

    @cached_property
    def _mistaken_slots(self) -> list[Indices]:
        """Times that the pattern will take for others: a holiday, and the hours after the clocks change."""
        holiday = np.where(self._slots >= seasons.WEEKEND, self._slots - 48, self._slots)
        return [holiday, *((self._slots + hours) % SLOTS for hours in (self._goal.clock_changes or _ALWAYS))]

    def _highest(self, moved: Floats, allowed: Floats) -> Floats:
        """In a block of several buckets, all of the move may have come in one of them."""
        steps = moved - allowed
        return highest(steps, moved - allowed * (self._goal.bucket / self._block))

    def _windows(self, values: NDArray[np.float32], blocks: int) -> Iterator[Floats]:
        """The sums over rolling windows, some at a time. Those with holes are left out: they are skewed."""
        ends = np.arange(blocks, len(values) + 1, max(min(blocks // 12, HOUR // self._block), 1))
        ends = ends[_rolling(self.holes * 1.0, blocks)[ends - blocks] <= 0.1 * blocks]
        window, first, last = np.zeros(values.shape[1]), 0, 0
        step = max(_NUMBERS_AT_ONCE // len(window), 1)
        for part in (ends[start : start + step] for start in range(0, len(ends), step)):
            windows = np.zeros((len(part), len(window)))
            for row, end in enumerate(part.tolist()):
                window += values[last:end].sum(axis=0, dtype=float)
                window -= values[first : end - blocks].sum(axis=0, dtype=float)
                windows[row], first, last = window, end - blocks, end
            yield windows

    def _worst_day(self) -> tuple[Floats, Floats]:
        """By cell, beyond sampling noise: a day's highest PSI from the mean, and evidence against the pattern."""
        runs, blocks = self._scores.bins, -(-DAY // self._block)
        usual = self.normal.means[: runs.size] * runs.spread(self.normal.rows)
        swing, evidence = np.zeros((2, self._scores.cells))
        days = (
            self._windows(values[:, : runs.size], blocks)
            for values in (self._timeline.tallies, self._residuals)
        )
        for counts, residuals in zip(*days, strict=True):
            noise = _NOISE * noise_ceiling(usual, counts, runs)
            swing = np.maximum(swing, (runs.sum(contributions(usual, counts, runs)) - noise).max(axis=0))
            surprise = runs.sum(contributions((counts - residuals).clip(0), counts, runs)) - noise
            evidence = np.maximum(evidence, (surprise.clip(0) * runs.sum(counts) / 2).max(axis=0))
        return swing, evidence

    def _range(self, blocks: int) -> Range:
        scores, runs = self._scores, self._scores.bins
        learned = Range.zeros(scores)
        defects = self._learned[scores.kind[self._learned] >= Kind.MISSING]
        for windows in self._windows(self._timeline.tallies, blocks):
            counts = windows[:, : runs.size]
            events = runs.sum(counts)
            learned.events[:] = np.maximum(learned.events, events.max(axis=0))
            psi = runs.sum(contributions(scores.baseline, counts, runs))
            beyond = (psi - noise_ceiling(scores.baseline, counts, runs)).clip(0)
            for limit, factor in ((learned.yellow, self.margin), (learned.red, self.margin**2)):
                limit[:] = np.maximum(limit, _enlarge(psi, beyond, factor))
            sizes = np.maximum(events[:, scores.cell[defects]], 1)
            shares = windows[:, defects] / sizes
            noise = 3 * np.sqrt(np.maximum(shares * (1 - shares), 1 / sizes) / sizes)
            worst = _enlarge(shares, shares - scores.means[defects] - noise, self.margin)
            learned.shares[defects] = np.maximum(learned.shares[defects], worst)
        return learned


def _enlarge(values: Floats, beyond_noise: Floats, factor: float) -> Floats:
    """The largest value of each column that is more than noise, with that part of it enlarged."""
    return ((values + (factor - 1) * beyond_noise) * (beyond_noise > 0)).max(axis=0)  # type: ignore[no-any-return]


def margin(cells: int, budget_days: float, history_days: float) -> float:
    """From the worst day of the history to the worst that the budget must bear, if tails are exponential.

    The worst of N days grows as ln N, and the budget covers every cell on each of its days.
    """
    return max(math.log(max(cells * budget_days, 1)) / math.log(max(history_days, 3)), 1.25)


def _rolling(values: Floats, length: int) -> Floats:
    """The sums of all runs of `length` rows."""
    sums = np.cumsum(np.concatenate([np.zeros_like(values[:1]), values]), axis=0)
    return sums[length:] - sums[:-length]
