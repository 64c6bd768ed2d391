"""Designs the bank of CUSUM charts: for each indicator, in both directions, for shifts of several sizes.

Tilting an indicator's distribution p gives q ∝ p·exp(θ·indicator), a shift of size δ = √PSI(q, p), which is
roughly in standard deviations. A chart is the log-likelihood ratio of two tilts: the largest shift that is
tolerated, and one that is a *gap* larger. For n events whose indicators add up to x, that ratio is
`slope × (±(x − n × mean) − n × allowance)`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sketches.columns import Flags, Floats, Indices
from sketches.cusum.indicators import IndicatorKind, Indicators

TOLERANCE = 0.05
GAPS = np.array([0.2, 0.5, 1.0])

_SIGNS = np.array([1.0, -1.0])
_SLICE_TOLERANCE = 0.1
_REFERENCE_NOISE = 4.5
"""Rows × KL divergence at three standard errors: a shift this small may be the reference's own noise."""
_STEEPEST = 16.0
_STEEPEST_EMPTYING = 3.0
"""A steeper chart for a bin that empties would fire on any small error in the share expected."""
_HALVINGS = 20
_GRID = 2.0**30
"""Allowances are rounded to this, so that the last digit of a machine's `exp` cannot change a result."""


@dataclass(frozen=True)
class Charts:
    """One entry for each chart, in the order of their cells."""

    indicator: Indices
    cell: Indices
    side: Indices
    """0 watches for a rise, 1 for a fall."""
    gap: Indices
    slope: Floats
    allowance: Floats
    """A lasting change of the indicator's mean is caught when it is larger than this."""

    def __len__(self) -> int:
        return len(self.indicator)

    @property
    def sign(self) -> Floats:
        return _SIGNS[self.side]

    @property
    def keys(self) -> Indices:
        """What tells a chart from the others, in any bank for the same indicators."""
        return (self.indicator * len(_SIGNS) + self.side) * len(GAPS) + self.gap


def design(indicators: Indicators, means: Floats, rows: Floats, tolerance: Floats, slack: Floats) -> Charts:
    """`rows`, that the means were measured on, is by cell. The others are by indicator.

    A shift is tolerated if it is under `tolerance` as δ, or under `slack` as a change of the mean.
    """
    in_slice = np.arange(indicators.cells) >= indicators.shape[1]
    tolerance = np.where(in_slice[indicators.cell], np.maximum(tolerance, _SLICE_TOLERANCE), tolerance)
    slope, allowance = np.zeros((2, indicators.size, len(_SIGNS), len(GAPS)))

    def fit(which: Indices, shares: Floats, values: Floats) -> None:
        known, scale = rows[indicators.cell[which]], indicators.scales[which]
        sizes = tolerance[which] * scale, slack[which], np.outer(GAPS, scale)
        for side, sign in enumerate(_SIGNS):
            tilts = _Tilts(shares, sign * values)
            slope[which, side], allowance[which, side] = tilts.charts(known, *sizes)

    counts = np.flatnonzero(indicators.usable & ~indicators.is_moment)
    half_a_row = 0.5 / rows[indicators.cell[counts]]
    share = means[counts].clip(half_a_row, 1 - half_a_row)
    fit(counts, np.c_[1 - share, share], np.tile([0.0, 1.0], (len(counts), 1)))
    empties = np.c_[share > 0.5, share <= 0.5]
    slope[counts] = slope[counts].clip(max=np.where(empties, _STEEPEST_EMPTYING, _STEEPEST)[..., np.newaxis])
    for part in (~in_slice, in_slice):
        if len(cells := np.flatnonzero(part & indicators.numeric & indicators.judged)):
            shares, weights = indicators.distributions(cells)
            for power in range(2):
                fit(indicators.moments.start + 2 * cells + power, shares, weights[:, power])

    indicator, side, gap = np.nonzero((slope > 0) & _wanted(indicators))
    order = np.argsort(indicators.cell[indicator], kind="stable")
    at = indicator, side, gap = indicator[order], side[order], gap[order]
    on_grid = np.rint(allowance[at] * _GRID) / _GRID
    return Charts(indicator, indicators.cell[indicator], side, gap, slope[at], on_grid)


def _wanted(indicators: Indicators) -> Flags:
    """Tails are watched for a rise only. Slices are many, so they get fewer charts."""
    wanted = np.ones((indicators.size, len(_SIGNS), len(GAPS)), bool)
    in_slice = indicators.cell >= indicators.shape[1]
    wanted[indicators.moments.stop :, 1] = False
    wanted[in_slice & indicators.numeric[indicators.cell] & (indicators.kind == IndicatorKind.BIN), 1] = False
    wanted[in_slice, :, 0] = False
    return wanted


class _Tilts:
    """Many distributions, one to a row."""

    def __init__(self, shares: Floats, values: Floats) -> None:
        centred = values - (shares * values).sum(axis=1, keepdims=True)
        self._top = centred.max(axis=1)
        # Bins come first, since numpy adds whole rows far faster than it adds along short ones.
        self._shares, self._below_top = shares.T.copy(), (centred.T - self._top).copy()

    def at(self, theta: Floats) -> tuple[Floats, Floats]:
        """How far each tilt moves the mean, and the logarithm of its normalising constant."""
        weights = self._shares * np.exp(theta * self._below_top)
        total = weights.sum(axis=0)
        moved = (weights * self._below_top).sum(axis=0) / total + self._top
        return moved.clip(0), np.log(total) + theta * self._top

    def charts(self, rows: Floats, tolerance: Floats, slack: Floats, gaps: Floats) -> tuple[Floats, Floats]:
        """Slopes and allowances by gap. The slope is zero where no shift can be that large."""
        least, moved, least_log = self._solve(
            lambda theta, moved, log: (
                (theta * moved >= tolerance**2) & (rows * log >= _REFERENCE_NOISE) & (moved >= slack)
            )
        )
        slopes, allowances = np.zeros((2, len(rows), len(GAPS)))
        for gap, size in enumerate(np.sqrt(least * moved) + gaps):
            theta, _, log = self._solve(lambda theta, moved, _, size=size: theta * moved >= size**2)  # type: ignore[misc]
            slopes[:, gap] = np.where(theta < _STEEPEST, theta - least, 0)
            allowances[:, gap] = (log - least_log) / np.maximum(theta - least, 1e-9)
        return slopes, allowances

    def _solve(self, enough: Callable[[Floats, Floats, Floats], Flags]) -> tuple[Floats, Floats, Floats]:
        """The smallest θ that is enough, by bisection, with what `at` gives there."""
        theta = np.full(len(self._top), _STEEPEST)
        for halving in range(1, _HALVINGS + 1):
            trial = theta - _STEEPEST / 2**halving
            theta = np.where(enough(trial, *self.at(trial)), trial, theta)
        return theta, *self.at(theta)
