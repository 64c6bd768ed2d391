"""What a model's errors cost, against what they would have cost at the reference's rate."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray
from scipy.special import gammaincinv

from sketches.performance.baseline import Baseline
from sketches.performance.binary import Binary
from sketches.performance.estimates import Estimate, Z
from sketches.performance.scorer import LABELLED, Scorer
from sketches.performance.stakes import ONE, ErrorSums
from sketches.sketch import LEAST_FOR_A_MEAN

_TAIL = 0.025


class Price(NamedTuple):
    """What one error costs: so much, times the case's amount if a column of them is named."""

    factor: float
    basis: str = ONE


Prices: TypeAlias = tuple[Price, Price]
"""Of predicting too high (a false positive, a unit over), and too low."""


class Loss(NamedTuple):
    total: Estimate
    """Its value is exact. The interval is that of its mean, were such cases to come again."""
    parts: tuple[float, float]
    per_case: float
    expected: float | None = None
    """Of as many cases, at the reference's loss for each."""
    excess: Estimate | None = None


def can_price(scorer: Scorer, prices: Prices) -> bool:
    """Whether the scorer's counters hold what these prices need."""
    known = ONE, *(scorer.stakes.amounts if scorer.stakes else ())
    return scorer.task != "multiclass" and all(price.basis in known for price in prices)


def would_reveal(scorer: Scorer, prices: Prices, counts: NDArray[Any]) -> bool:
    """Whether a part of the loss is the sum of so few amounts or weights that it gives them away."""
    values = (scorer.error_sums(counts, price.basis).values[kind] for kind, price in enumerate(prices))
    return any(0 < own < LEAST_FOR_A_MEAN for own in values)


def measured_loss(
    scorer: Scorer, prices: Prices, counts: NDArray[Any], usual: NDArray[Any], scale: float = 1
) -> Loss | None:
    """On the labelled cases. `usual` are the reference's counters. None where the cases are too few.

    In a sample, each case stands for `scale` of them.
    """
    own, theirs = ([scorer.error_sums(c, price.basis) for price in prices] for c in (counts, usual))
    factors = [price.factor * scale for price in prices]
    if not all(side.cases and side.priced >= LEAST_FOR_A_MEAN for side in own):
        return None
    high, low = (float(factors[kind] * own[kind].moments[kind, 0]) for kind in (0, 1))
    total = _total(own, factors, float(counts[LABELLED]))
    loss = Loss(total, (high, low), (high / own[0].cases + low / own[1].cases) / scale)
    if not all(side.cases for side in theirs):
        return loss
    # Each side is scaled by the cases that have its amount, so an amount that goes missing saves nothing.
    scaled = [factor * a.cases / b.cases for factor, a, b in zip(factors, own, theirs, strict=True)]
    expected = _total(theirs, scaled, float(usual[LABELLED]))
    return loss._replace(expected=expected.value, excess=_difference(total, expected))


def estimated_loss(
    baseline: Baseline, prices: Prices, counts: NDArray[Any], segment: str, *, is_defect: bool = False
) -> tuple[float, float] | None:
    """Of all predictions, if each score still means the chance that it meant, and how much of it is excess.

    The excess is over the same estimate on the reference, so that what the estimate always misses cancels.
    A defect changes the scores and not the cases. These are then taken to be like the reference's, with as
    many decisions turned round as the flag rate shows.
    """
    scorer, chances, usual = baseline.scorer, baseline.chances, baseline.counts_for(segment)
    if chances is None or not isinstance(scorer, Binary):
        return None
    if (before := scorer.flag_rate(usual)) is None:
        return None
    now = scorer.flag_rate(counts) or 0.0
    lost, gained = max(before - now, 0) / (before or 1), max(now - before, 0) / (1 - before or 1)
    total = expected = 0.0
    for outcome, price in enumerate(prices):
        (own, cases), (theirs, their_cases) = (
            scorer.likely_outcomes(c, price.basis, chances) for c in (counts, usual)
        )
        if not (cases and their_cases):
            return None
        theirs, wrong = theirs * cases / their_cases, 1 - outcome
        own = theirs @ [[1 - gained, gained], [lost, 1 - lost]] if is_defect else own
        total += price.factor * float(own[outcome, wrong])
        expected += price.factor * float(theirs[outcome, wrong])
    return total, total - expected


def _total(sides: Sequence[ErrorSums], factors: Sequence[float], labels: float) -> Estimate:
    """Fay and Feuer's gamma interval for a sum of weighted counts.

    Its upper end allows for one more error, on a case as large as the largest seen, wrong or right. With
    heavy tails most of the loss lies in such errors, and a sample usually has too few of them.
    """
    value = squares = largest = 0.0
    for kind, (side, factor) in enumerate(zip(sides, factors, strict=True)):
        value += factor * float(side.moments[kind, 0])
        squares += factor**2 * float(side.moments[kind, 1])
        _, all_squares, all_cubes = side.moments.sum(axis=0).tolist()
        largest = max(largest, factor * all_cubes / (all_squares or 1))
    variance = max(squares - value**2 / labels, 0)
    low, high = (
        _quantile(value, variance, _TAIL),
        _quantile(value + largest, variance + largest**2, 1 - _TAIL),
    )
    return Estimate(value, (high - low) / (2 * Z), min(low, value), max(high, value))


def _quantile(mean: float, variance: float, share: float) -> float:
    return float(gammaincinv(mean**2 / variance, share)) * variance / mean if mean and variance else mean


def _difference(a: Estimate, b: Estimate) -> Estimate:
    """Zou and Donner's way, which keeps the skew of both intervals."""
    value = a.value - b.value
    below, above = (
        math.hypot(a.value - a.low, b.high - b.value),
        math.hypot(a.high - a.value, b.value - b.low),
    )
    return Estimate(value, (below + above) / (2 * Z), value - below, value + above)
