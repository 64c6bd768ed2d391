"""The population stability index, and when there is enough data to believe it."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri

from sketches.columns import Floats
from sketches.layout import BinRanges

Severity: TypeAlias = Literal["yellow", "red"]
YELLOW = 0.10
RED = 0.25
SMOOTHING = "zero floor"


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


def _noise(reference: NDArray[Any], ranges: BinRanges) -> Floats:
    freedom = np.maximum(ranges.sum((reference > 0).astype(np.int64)) - 1, 1)
    return chdtri(freedom, 0.001)  # type: ignore[no-any-return]
