"""How far whole windows and days of a history strayed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketches import seasons
from sketches.columns import Floats
from sketches.history import Timeline
from sketches.normal import Normal, Range
from sketches.psi import contributions, noise_ceiling
from sketches.scores import Kind, Scores
from sketches.seasons import DAY

LEAST_OF_A_DAY = 0.5
"""A day with less than this share of the usual events is too noisy to set a tolerance."""

_LEAST_IN_WINDOW = 100
_ODD_SIZE = 0.5
_ODD_RATIO = 3.0


class OddDay(NamedTuple):
    day: int
    """Since 1970, in UTC."""
    features: list[str]


def worst_day(normal: Normal, timeline: Timeline, residuals: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """By cell, less noise: the highest daily PSI from the mean, and the most evidence against the pattern."""
    scores, runs, blocks = normal.scores, normal.scores.bins, -(-DAY // timeline.block)
    usual = normal.means[: runs.size] * runs.spread(normal.rows)
    least = LEAST_OF_A_DAY * normal.rows * blocks * timeline.block / (timeline.days * DAY)
    psi, evidence = np.zeros((2, scores.cells))
    days = (timeline.windows(values[:, : runs.size], blocks) for values in (timeline.tallies, residuals))
    for counts, left in zip(*days, strict=True):
        noise = noise_ceiling(usual, counts, runs) / 2  # About what the worst of a few days shows by chance.
        noise[runs.sum(counts) < least] = np.inf
        psi = np.maximum(psi, (runs.sum(contributions(usual, counts, runs)) - noise).max(axis=0))
        surprise = runs.sum(contributions((counts - left).clip(0), counts, runs)) - noise
        evidence = np.maximum(evidence, (surprise.clip(0) * runs.sum(counts) / 2).max(axis=0))
    return _at_least_whole(scores, psi), _at_least_whole(scores, evidence / normal.rows) * normal.rows


def window_range(scores: Scores, timeline: Timeline, blocks: int, margin: float) -> Range:
    """PSI is the square of a shift, so red takes the square of the margin."""
    runs, defects = scores.bins, np.flatnonzero(scores.usable & (scores.kind >= Kind.MISSING))
    yellow, red, busiest = np.zeros((3, scores.cells))
    surges = np.zeros(scores.size)
    for windows in timeline.windows(timeline.tallies, blocks):
        counts = windows[:, : runs.size]
        events = runs.sum(counts)
        busiest = np.maximum(busiest, events.max(axis=0))
        psi = runs.sum(contributions(scores.baseline, counts, runs))
        beyond = np.where(events >= _LEAST_IN_WINDOW, psi - noise_ceiling(scores.baseline, counts, runs), 0)
        yellow = np.maximum(yellow, _enlarged(psi, beyond, margin))
        red = np.maximum(red, _enlarged(psi, beyond, margin**2))
        sizes = np.maximum(events[:, scores.cell[defects]], 1)
        shares = windows[:, defects] / sizes
        beyond = (
            shares - scores.means[defects] - 3 * np.sqrt(np.maximum(shares * (1 - shares), 1 / sizes) / sizes)
        )
        surges[defects] = np.maximum(surges[defects], _enlarged(shares, beyond, margin))
    return Range(_at_least_whole(scores, yellow), _at_least_whole(scores, red), busiest, surges)


def odd_days(scores: Scores, timeline: Timeline, residuals: NDArray[np.float32]) -> list[OddDay]:
    """Days on which a bin lay far further from its pattern than on most others, as Cohen's h."""
    runs = scores.layout.coarse
    days, day = np.unique(timeline.starts // DAY, return_inverse=True)
    counts, left = (
        seasons.totals(values[:, : runs.size].astype(np.float64), day, len(days))
        for values in (timeline.tallies, residuals)
    )
    events = runs.spread(np.maximum(runs.sum(counts), 1))
    seen, usual = (2 * np.arcsin(np.sqrt((part / events).clip(0, 1))) for part in (counts, counts - left))
    sizes = runs.max(np.abs(seen - usual) - 3 / np.sqrt(events))
    odd = sizes >= np.maximum(_ODD_RATIO * np.quantile(sizes, 0.75, axis=0), _ODD_SIZE)
    return [
        OddDay(int(number), [scores.layout.names[feature] for feature in np.flatnonzero(features)])
        for number, features in zip(days, odd, strict=True)
        if features.any()
    ]


def _enlarged(values: Floats, beyond_noise: Floats, factor: float) -> Floats:
    """The largest value of each column that is more than noise, with that part of it enlarged."""
    enlarged: Floats = (values + (factor - 1) * beyond_noise.clip(0)) * (beyond_noise > 0)
    return enlarged.max(axis=0)  # type: ignore[no-any-return]


def _at_least_whole(scores: Scores, by_cell: Floats) -> Floats:
    """A slice is at least as restless as the whole, though its few events may hide that."""
    return np.maximum(by_cell, np.tile(by_cell[: scores.shape[1]], scores.shape[0]))
