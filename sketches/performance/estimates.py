"""Figures with their uncertainty."""

import math
from typing import NamedTuple

import numpy as np

from sketches.columns import Floats

Z = 1.959963984540054
"""Intervals cover 95%."""


class Estimate(NamedTuple):
    value: float
    error: float = math.nan
    """The standard error. NaN, like the interval, where the counters cannot tell it."""
    low: float = math.nan
    high: float = math.nan


def proportion(hits: float, trials: float) -> Estimate:
    """With Wilson's interval, whose width also gives an error that is never zero."""
    share, pull = hits / trials, Z * Z / trials
    centre = (share + pull / 2) / (1 + pull)
    half = Z * math.sqrt(max(share * (1 - share), 0) / trials + pull / (4 * trials)) / (1 + pull)
    return Estimate(share, half / Z, max(centre - half, 0.0), min(centre + half, 1.0))


def proportions(shares: dict[str, tuple[float, float]]) -> dict[str, Estimate]:
    return {name: proportion(hits, trials) for name, (hits, trials) in shares.items() if trials}


def mean(total: float, squares: float, count: float) -> Estimate:
    value = total / count
    if count < 2:
        return Estimate(value)
    error = math.sqrt(max(squares / count - value**2, 0) / (count - 1))
    return Estimate(value, error, value - Z * error, value + Z * error)


def auc(negatives: Floats, positives: Floats) -> Estimate:
    """From counts by rising score, with ties as half. DeLong's variance, on the logit scale."""
    n, p = float(negatives.sum()), float(positives.sum())
    beaten = (np.cumsum(negatives) - negatives / 2) / n
    beating = 1 - (np.cumsum(positives) - positives / 2) / p
    value = min(max(float(positives @ beaten) / p, 0.0), 1.0)
    if min(n, p) < 2:
        return Estimate(value)
    variance = positives @ (beaten - value) ** 2 / p / (p - 1)
    variance += negatives @ (beating - value) ** 2 / n / (n - 1)
    if variance < 1e-18 or value in (0, 1):
        return proportion(value * min(n, p), min(n, p))._replace(value=value)  # No overlap is not certainty.
    error = math.sqrt(variance)
    odds, spread = value / (1 - value), math.exp(min(Z * error / (value * (1 - value)), 50))
    return Estimate(value, error, odds / (odds + spread), odds * spread / (1 + odds * spread))


def auc_variance(value: float, negatives: float, positives: float) -> float:
    """Hanley and McNeil's, for an AUC of this size, with the larger term given to the rarer class."""
    value = min(max(value, 0.5), 1.0)
    few, many = sorted((negatives, positives))
    return (2 * value**2 / (1 + value) - value**2) / few + (value / (2 - value) - value**2) / many
