"""When a fall began and ended, from a chart's measure in consecutive blocks of predictions."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketches.columns import Floats
from sketches.performance.binary import Binary
from sketches.performance.estimates import auc_variance
from sketches.performance.scorer import Scorer
from sketches.performance.sequential import PerformanceChart

_ROUNDS = 4
_PLAUSIBLE = 6.0
"""Log-likelihood. The true onset is this much less likely than the best in about one case in 200."""
_SURELY_OVER = 8.0
_SUDDEN = 10.0
"""Chi-square. A step is fitted in the best place, so by chance it often beats a true slope by a little."""
_PRIOR_BLOCKS = 3


class Reading(NamedTuple):
    value: float
    weight: float
    """One over the variance that it would have at the chart's limit. It does not depend on the value."""


class Fall(NamedTuple):
    """Positions are blocks. Sizes are the distance from the reference, in the direction of the chart."""

    start: int
    stop: int
    """The number of blocks, unless the later ones are surely better."""
    earliest: int
    latest: int
    """The first and the last start that are plausible."""
    excess: float
    """Its evidence: the weighted sum of the sizes beyond the limit."""
    step: float
    """From the blocks ahead of it to its own."""
    errors: float
    """That step, in standard errors."""
    is_sudden: bool
    """A step fits the blocks clearly better than a steady slope does."""


def read_chart(
    scorer: Scorer, chart: PerformanceChart, counts: NDArray[Any], base_rate: float | None = None
) -> Reading | None:
    """With a `base_rate`, accuracy is taken at that share of positives."""
    counts, usual = scorer.without_debts(counts), chart.reference
    if not (labels := scorer.effective_labels(counts)):
        return None
    at_limit = min(max(usual.value + chart.direction * chart.slack, 0), 1)
    variance = chart.of_one_label
    if chart.measure in ("accuracy", "base_rate"):
        variance = max(variance, at_limit * (1 - at_limit))
    weight = labels / variance
    if chart.outcome is not None:
        found = chart.measured(scorer, counts, {})
    else:
        found = scorer.glance(counts).get(chart.measure)
    if found and isinstance(scorer, Binary):
        if chart.measure == "auc":
            weight = 1 / auc_variance(at_limit, *scorer.by_class(counts).sum(axis=1))
        elif chart.measure == "accuracy" and base_rate is not None:
            found = scorer.accuracy_at(counts, base_rate)
            weight = min(weight, 1 / found.error**2) if found else 0
    return Reading(found.value, weight / (1 + weight * chart.swing / labels)) if found else None


def locate_fall(sizes: Floats, weights: Floats, limit: float, chart: PerformanceChart) -> Fall | None:
    """The run of blocks that lies furthest beyond the limit, if any does.

    Its edges are then moved to where a block is as likely to belong to it as to what came before.
    Bursts of outcomes blur a step's shape for weeks, so with them less is asked of that.
    """
    if (most := _best_run(_gains(sizes, weights, limit))) <= 0:
        return None
    between = limit
    for _ in range(_ROUNDS):
        gains = _gains(sizes, weights, between)
        stop = int(np.argmax(gains - np.minimum.accumulate(gains)))
        start = stop - int(np.argmin(gains[stop::-1]))
        inside, ahead = float(weights[start:stop].sum()), float(weights[:start].sum())
        size = float(weights[start:stop] @ sizes[start:stop]) / inside
        # A few blocks ahead of it say little, so their mean is drawn towards the reference.
        before = max(float(weights[:start] @ sizes[:start]) / (ahead + 4 / size**2), 0)
        between = (size + before) / 2
    # A harmed model's figures scatter more than the reference's.
    scatter = float(weights[start:stop] @ (sizes[start:stop] - size) ** 2) + _PRIOR_BLOCKS
    scatter = max(scatter / (int(np.count_nonzero(weights[start:stop])) - 1 + _PRIOR_BLOCKS), 1)
    likelihood = (size - before) * _gains(sizes, weights, between) / scatter
    plausible = np.flatnonzero(likelihood[:stop] <= likelihood[start] + _PLAUSIBLE)
    elapsed, is_inside = (
        np.cumsum(weights, dtype=np.float64),
        np.isin(np.arange(len(sizes)), range(start, stop)),
    )
    by_step, by_slope = (_explained(sizes, weights, by) for by in (is_inside.astype(float), elapsed))
    scaled_down = min(chart.ample / size, 1)
    return Fall(
        start,
        stop if likelihood[stop] - likelihood[-1] >= _SURELY_OVER else len(sizes),
        earliest=int(plausible[0]),
        latest=int(plausible[-1]),
        excess=max(
            most * scaled_down / max(scatter * scaled_down**2, 1),
            _excess_of_wild_blocks(sizes, weights, limit, chart),
        ),
        step=size - before,
        errors=(size - before) * math.sqrt(inside * ahead / (inside + ahead) / scatter),
        is_sudden=(by_step - by_slope) / scatter >= _SUDDEN / chart.bursts,
    )


def _excess_of_wild_blocks(sizes: Floats, weights: Floats, limit: float, chart: PerformanceChart) -> float:
    """The evidence of the blocks far beyond the limit, less that of the blocks within it.

    Wild errors scatter the blocks so widely that their mean shows nothing, though every one of them is bad.
    """
    is_wild = sizes > limit + chart.ample
    own = weights.copy()
    own[is_wild] = [1 / chart.wild_variance(w * chart.of_one_label) for w in weights[is_wild].tolist()]
    return _best_run(_gains(np.where(is_wild, limit + chart.ample, sizes.clip(max=limit)), own, limit))


def _best_run(gains: Floats) -> float:
    return float((gains - np.minimum.accumulate(gains)).max())


def _explained(sizes: Floats, weights: Floats, by: Floats) -> float:
    """The weighted sum of squares that a straight line in `by` accounts for."""
    centred = by - np.average(by, weights=weights)
    spread = float(weights @ centred**2)
    return float(weights @ (centred * sizes)) ** 2 / spread if spread else 0.0


def _gains(sizes: Floats, weights: Floats, limit: float) -> Floats:
    return np.concatenate([[0], np.cumsum(weights * (sizes - limit))])
