"""The population stability index, and when there is enough data to believe it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri

from sketches.columns import Flags, Floats
from sketches.layout import Runs

YELLOW = 0.10
RED = 0.25
SMOOTHING = "zero floor"


def psi(reference: ArrayLike, current: ArrayLike) -> float:
    """PSI of two count vectors over the same bins.

    >>> round(psi([800, 200], [500, 500]), 4)
    0.4159
    """
    expected = np.asarray(reference)
    return float(contributions(expected, np.asarray(current), Runs([len(expected)])).sum())


def contributions(reference: NDArray[Any], current: NDArray[Any], runs: Runs) -> Floats:
    """Each bin's part of its feature's PSI. Leading axes broadcast; `runs.sum` of the result is PSI.

    Only an empty bin is smoothed: it takes half an event, or the count that the other side's share would
    give if that is less. A feature with no events on either side contributes nothing.
    """
    m, n = (runs.spread(runs.sum(counts).astype(np.float64)) for counts in (reference, current))
    with np.errstate(divide="ignore", invalid="ignore"):
        p, q = reference / m, current / n
        p, q = np.where(p == 0, np.minimum(0.5 / m, q), p), np.where(q == 0, np.minimum(0.5 / n, p), q)
        terms = (q - p) * np.log(q / p)
    return np.where(np.isnan(terms), 0.0, terms)


def noise_ceiling(reference: NDArray[Any], current: NDArray[Any], runs: Runs) -> Floats:
    """The PSI that sampling noise alone exceeds once in a thousand windows, by feature."""
    freedom = np.maximum(runs.sum((reference > 0).astype(np.int64)) - 1, 1)
    with np.errstate(divide="ignore"):
        return (1 / runs.sum(current) + 1 / runs.sum(reference)) * chdtri(freedom, 0.001)  # type: ignore[no-any-return]


def sufficient(
    reference: NDArray[Any], current: NDArray[Any], runs: Runs, threshold: ArrayLike = YELLOW
) -> Flags:
    """Whether noise stays under the threshold, by feature: 283 events, for ten bins and a large reference."""
    return noise_ceiling(reference, current, runs) <= np.asarray(threshold)
