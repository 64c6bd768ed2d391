"""Figures with their uncertainty."""

import math
from typing import NamedTuple

import numpy as np

from sketches.columns import Flags, Floats

Z = 1.959963984540054
"""Intervals cover 95%."""
_WITHIN_A_BIN = (np.arange(24) + 0.5) / 24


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
    return _on_logit_scale(value, math.sqrt(variance))


def macro_auc(negatives: Floats, positives: Floats) -> Estimate:
    """The mean over the classes, each a row of counts, of its AUC against the rest.

    A row is a positive of one class and a negative of the others, and counters cannot tell how those parts
    of DeLong's variance go together. They are taken to go together fully, as they do with two classes.
    """
    n, p = negatives.sum(axis=1), positives.sum(axis=1)
    beaten = (np.cumsum(negatives, axis=1) - negatives / 2) / n[:, np.newaxis]
    beating = 1 - (np.cumsum(positives, axis=1) - positives / 2) / p[:, np.newaxis]
    own = (positives * beaten).sum(axis=1) / p
    value = min(max(float(own.mean()), 0.0), 1.0)
    if p.sum() < len(p) + 2:
        return Estimate(value)
    error = 0.0
    for counts, places, total in ((positives, beaten, p), (negatives, beating, n)):
        squares = (counts * (places - own[:, np.newaxis]) ** 2).sum(axis=1)
        # A class with few labels cannot show its spread, so it gets one more, as far out as is plausible.
        one_more = np.maximum((counts * (places - value) ** 2).sum() / total.sum(), (own - value) ** 2)
        error += math.sqrt(((squares + one_more) / np.maximum(total, 1) ** 2).sum()) / len(own)
    if error < 1e-9 or value in (0, 1):
        return proportion(value * p.sum(), float(p.sum()))._replace(value=value)
    return _on_logit_scale(value, error)


def average_precision(negatives: Floats, positives: Floats, is_tied: Flags) -> Estimate:
    """From counts by rising score. A bin's rows are taken as evenly mixed, unless they have one score."""
    filled = positives > 0
    hits, rows = (np.cumsum(own[::-1])[::-1][filled] for own in (positives, positives + negatives))
    p, n = positives[filled], negatives[filled]
    # How many of its bin's positives rank with or above one of them, at evenly spread ranks.
    ranks = np.minimum(np.ceil(_WITHIN_A_BIN[:, np.newaxis] * p), p)
    mixed = (hits - p + ranks) / (rows - p - n + ranks * (1 + n / (p + 1)))
    found = float(p @ np.where(is_tied[filled], hits / rows, mixed.mean(axis=0)))
    return proportion(found, float(p.sum()))


def macro_f1(pairs: Floats, labels: Floats) -> Estimate:
    """`pairs` is by label and decision. `labels` also holds unknown decisions, which are one class."""
    right, both = np.diag(pairs), labels + pairs.sum(axis=0)
    classes, both = np.count_nonzero(both), np.where(both > 0, both, 1)
    classes += int(labels.sum() - pairs.sum() > 1e-9 * labels.sum())
    own = 2 * right / both
    value, cost = float(own.sum() / classes), own / both
    # The delta method: what one more row in each cell would change.
    change = np.diag(2 / both) - cost[:, np.newaxis] - cost
    error = math.sqrt((pairs * change**2).sum() + (labels - pairs.sum(axis=1)) @ cost**2) / classes
    if error < 1e-9 or not 0 < value < 1:
        return proportion(value * labels.sum(), float(labels.sum()))._replace(value=value)
    return _on_logit_scale(value, error)


def isotonic(negatives: Floats, positives: Floats) -> Floats:
    """The chance of a positive in each bin: a rising fit, carried across the bins without labels."""
    from scipy.optimize import isotonic_regression  # Slow to import, and the service never needs it.

    filled = np.flatnonzero(labels := negatives + positives)
    fit = isotonic_regression(positives[filled] / labels[filled], weights=labels[filled])
    return np.interp(np.arange(len(labels)), filled, fit.x)


def _on_logit_scale(value: float, error: float) -> Estimate:
    odds, spread = value / (1 - value), math.exp(min(Z * error / (value * (1 - value)), 50))
    return Estimate(value, error, odds / (odds + spread), odds * spread / (1 + odds * spread))


def auc_variance(value: float, negatives: float, positives: float) -> float:
    """Hanley and McNeil's, for an AUC of this size, with the larger term given to the rarer class."""
    value = min(max(value, 0.5), 1.0)
    few, many = sorted((negatives, positives))
    return (2 * value**2 / (1 + value) - value**2) / few + (value / (2 - value) - value**2) / many
