"""The population stability index, and when there is enough data to believe it."""

from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri, gammaln

from sketches.columns import Flags, Floats
from sketches.layout import BinRanges

Severity: TypeAlias = Literal["yellow", "red"]
YELLOW = 0.10
RED = 0.25
SMOOTHING = "zero floor"
_OVERWHELMING = 1e6


def psi(reference: ArrayLike, current: ArrayLike) -> float:
    """PSI of two count vectors over the same bins.

    >>> round(psi([800, 200], [500, 500]), 4)
    0.4159
    """
    expected = np.asarray(reference)
    return float(contributions(expected, np.asarray(current), BinRanges([len(expected)])).sum())


def contributions(reference: NDArray[Any], current: NDArray[Any], ranges: BinRanges) -> Floats:
    """Each bin's part of its feature's PSI. Leading axes broadcast; `ranges.sum` of the result is PSI.

    Only an empty bin is smoothed: it takes half an event, or the count that the other side's share would
    give if that is less. A feature with no events on either side contributes nothing.
    """
    m, n = (ranges.spread(ranges.sum(counts).astype(np.float64)) for counts in (reference, current))
    with np.errstate(divide="ignore", invalid="ignore"):
        p, q = reference / m, current / n
        p, q = np.where(p == 0, np.minimum(0.5 / m, q), p), np.where(q == 0, np.minimum(0.5 / n, p), q)
        terms = (q - p) * np.log(q / p)
    return np.where(np.isnan(terms), 0.0, terms)


def noise_ceiling(reference: NDArray[Any], current: NDArray[Any], ranges: BinRanges) -> Floats:
    """The PSI that sampling noise alone exceeds once in a thousand windows, by feature."""
    with np.errstate(divide="ignore"):
        return (1 / ranges.sum(current) + 1 / ranges.sum(reference)) * _noise(reference, ranges)  # type: ignore[no-any-return]


def events_needed(
    reference: NDArray[Any],
    ranges: BinRanges,
    threshold: ArrayLike = YELLOW,
    *,
    exact_reference: bool = False,
) -> Floats:
    """The events from which that ceiling is under the threshold. Infinite if the reference is too small.

    `exact_reference` leaves out the reference's own noise, for a test that allows for it by itself.
    """
    noise = _noise(reference, ranges).round(6)  # Machines differ in the last digit.
    with np.errstate(divide="ignore"):
        room = np.asarray(threshold) / noise
        room = room if exact_reference else room - 1 / ranges.sum(reference)
        return np.where(room > 0, 1 / room, np.inf)


def is_overwhelming(reference: NDArray[Any], current: NDArray[Any], ranges: BinRanges) -> Flags:
    """By feature: whether chance alone parts two samples this far less than once in a million, at any size.

    Without drift, the smaller sample is a random draw from the two together. Its likelihood under Jeffreys'
    prior, over the likelihood of that draw, has a mean of at most 1, so Markov's inequality gives the bound.

    >>> is_overwhelming(np.array([500, 0, 450, 50]), np.array([0, 5, 3, 2]), BinRanges([2, 2])).tolist()
    [True, False]
    """
    both = reference + current
    drawn = np.where(ranges.spread(ranges.sum(current) <= ranges.sum(reference)), current, reference)
    size, half_bins = ranges.sum(drawn), np.maximum(ranges.sum((both > 0).astype(np.int64)), 1) / 2
    by_chance = ranges.sum(_log_choose(both, drawn)) - _log_choose(ranges.sum(both), size)
    by_drift = ranges.sum(gammaln(drawn + 0.5) - gammaln(drawn + 1) - gammaln(0.5))
    by_drift += gammaln(size + 1) + gammaln(half_bins) - gammaln(size + half_bins)
    return by_drift - by_chance >= np.log(_OVERWHELMING)  # type: ignore[no-any-return]


def _log_choose(total: NDArray[Any], chosen: NDArray[Any]) -> Floats:
    return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)  # type: ignore[no-any-return]


def _noise(reference: NDArray[Any], ranges: BinRanges) -> Floats:
    freedom = np.maximum(ranges.sum((reference > 0).astype(np.int64)) - 1, 1)
    return _chi2_quantiles(int(freedom.max(initial=1))).take(freedom)  # type: ignore[no-any-return]


@cache
def _chi2_quantiles(most_freedom: int) -> Floats:
    """By degrees of freedom. Each takes microseconds to find, and thousands of cells share a few."""
    return chdtri(np.arange(most_freedom + 1), 0.001).astype(np.float64)
