"""How far whole windows and days of a history strayed."""

import numpy as np
from numpy.typing import NDArray

from sketches.calibration.history import History
from sketches.columns import Floats
from sketches.cusum.indicators import IndicatorKind, Indicators
from sketches.cusum.normal_range import NormalRange, WindowRange
from sketches.psi import contributions, noise_ceiling
from sketches.seasonality import DAY

LEAST_OF_A_DAY = 0.5
"""A day with less than this share of the usual events is too noisy to set a tolerance."""

_LEAST_IN_WINDOW = 100


def worst_day(normal: NormalRange, history: History, residuals: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """By cell, less noise: the highest daily PSI from the mean, and the most evidence against the pattern."""
    indicators, ranges, blocks = normal.indicators, normal.indicators.bins, -(-DAY // history.block)
    usual = normal.means[: ranges.size] * ranges.spread(normal.rows)
    least = LEAST_OF_A_DAY * normal.rows * blocks * history.block / (history.days * DAY)
    psi, evidence = np.zeros((2, indicators.cells))
    days = (history.windows(values[:, : ranges.size], blocks) for values in (history.tallies, residuals))
    for tallies, left in zip(*days, strict=True):
        counts = tallies.clip(0)  # An anchored history may fall short of zero in a rare bin.
        # About what the worst of a few days shows by chance.
        noise = noise_ceiling(usual, counts, ranges) / 2
        noise[ranges.sum(counts) <= least] = np.inf
        psi = np.maximum(psi, (ranges.sum(contributions(usual, counts, ranges)) - noise).max(axis=0))
        surprise = ranges.sum(contributions((counts - left).clip(0), counts, ranges)) - noise
        evidence = np.maximum(evidence, (surprise.clip(0) * ranges.sum(counts) / 2).max(axis=0))
    return _at_least_whole(indicators, psi), _at_least_whole(indicators, evidence / normal.rows) * normal.rows


def window_range(indicators: Indicators, history: History, blocks: int, margin: float) -> WindowRange:
    """PSI is the square of a shift, so red takes the square of the margin."""
    ranges = indicators.bins
    defects = np.flatnonzero(indicators.usable & (indicators.kind >= IndicatorKind.MISSING))
    yellow, red, busiest = np.zeros((3, indicators.cells))
    surges = np.zeros(indicators.size)
    for windows in history.windows(history.tallies, blocks):
        counts = windows[:, : ranges.size].clip(0)
        events = ranges.sum(counts)
        busiest = np.maximum(busiest, events.max(axis=0))
        psi = ranges.sum(contributions(indicators.baseline, counts, ranges))
        noise = noise_ceiling(indicators.baseline, counts, ranges)
        beyond = np.where(events >= _LEAST_IN_WINDOW, psi - noise, 0)
        yellow = np.maximum(yellow, _enlarged(psi, beyond, margin))
        red = np.maximum(red, _enlarged(psi, beyond, margin**2))
        sizes = np.maximum(events[:, indicators.cell[defects]], 1)
        shares = windows[:, defects] / sizes
        errors = np.sqrt(np.maximum(shares * (1 - shares), 1 / sizes) / sizes)
        beyond = shares - indicators.means[defects] - 3 * errors
        surges[defects] = np.maximum(surges[defects], _enlarged(shares, beyond, margin))
    return WindowRange(_at_least_whole(indicators, yellow), _at_least_whole(indicators, red), busiest, surges)


def _enlarged(values: Floats, beyond_noise: Floats, factor: float) -> Floats:
    """The largest value of each column that is more than noise, with that part of it enlarged."""
    enlarged: Floats = (values + (factor - 1) * beyond_noise.clip(0)) * (beyond_noise > 0)
    return enlarged.max(axis=0)  # type: ignore[no-any-return]


def _at_least_whole(indicators: Indicators, by_cell: Floats) -> Floats:
    """A slice is at least as restless as the whole, though its few events may hide that."""
    return np.maximum(by_cell, np.tile(by_cell[: indicators.shape[1]], indicators.shape[0]))
