"""A challenger's scores, carried onto the live score's bins so that the same counters can rank them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sketches.building import DEFAULT_THRESHOLD
from sketches.columns import Floats, numbers
from sketches.performance.binary import Binary
from sketches.performance.fitting import with_score_bins
from sketches.performance.scorer import Outputs, finite

_LEAST_LABELS = 30
_FEW_EDGES = 3
"""Among some 160. With no more between 0 and 1, hardly any live score lies there."""


@dataclass(frozen=True)
class ChallengerScale:
    marks: tuple[float, ...]
    """Its rising scores, which are spread evenly over the live bins. Empty on the live scale."""
    falls: bool = False
    threshold: float | None = None

    @classmethod
    def fit(cls, live: Binary, labels: Any, outputs: Outputs, scores: Any) -> Self | None:
        """From the reference's rows, on which the live model gave `outputs`. None if too few can tell."""
        scores, truths = finite(scores, live.precision), live.truths(labels)
        known = ~np.isnan(scores)
        if not live.edges or (known & np.isfinite(truths)).sum() < _LEAST_LABELS:
            return None
        own = with_score_bins(Binary(live.classes), scores, scores[truths == 1])
        own = replace(own, falls=live.falls and own.is_probability == live.is_probability)
        falls = own.falls != own.is_backwards(own.count(labels, scores))
        is_alike = falls == live.falls and _are_alike(scores[known], outputs.score)
        if own.is_probability == live.is_probability and (own.is_probability or is_alike):
            return cls((), falls)
        decided = outputs.decision[known & (outputs.decision >= 0)]
        threshold = DEFAULT_THRESHOLD if own.is_probability else None
        if len(decided) and not own.is_probability:
            threshold = float(np.quantile(scores[known], decided.mean() if falls else 1 - decided.mean()))
        return cls(own.edges, falls, threshold)

    def outputs(self, live: Binary, scores: Floats) -> Outputs:
        is_turned = self.falls != live.falls
        if not self.marks:
            return live.outputs(1 - scores if is_turned else scores)
        places = np.interp(scores, self.marks, np.linspace(0, 1, len(self.marks)))
        edges = np.array(live.edges[:: -1 if is_turned else 1], live.precision)
        is_valid = np.isfinite(scores)
        carried = edges[np.rint(np.where(is_valid, places, 0) * (len(edges) - 1)).astype(np.intp)]
        carried[~is_valid] = np.nan
        own = replace(live, threshold=self.threshold, falls=self.falls)
        return Outputs(carried, own.outputs(scores).decision)


_OF_PROBABILITIES = ChallengerScale(
    tuple((1 / (1 + np.exp(-np.sinh(np.linspace(-3, 3, 160))))).tolist()), False, DEFAULT_THRESHOLD
)


def challenger_outputs(live: Binary, scale: ChallengerScale | None, column: Any) -> Outputs:
    """Where the reference never saw the challenger, only a probability beside points can be told apart."""
    scores = numbers(column)
    if scale:
        return scale.outputs(live, scores)
    as_live, edges = live.outputs(scores), np.array(live.edges)
    if live.is_probability or ((edges >= 0) & (edges <= 1)).sum() > _FEW_EDGES:
        return as_live
    is_chance = ((scores > 0) & (scores < 1)) | (np.isin(scores, (0, 1)) & (edges[0] > 1))
    own = _OF_PROBABILITIES.outputs(live, scores)
    chosen = np.where(is_chance, own.decision, as_live.decision)
    return Outputs(np.where(is_chance, own.score, as_live.score), chosen)


def _are_alike(scores: Any, others: Any) -> bool:
    """Whether both are on one scale, such as the same scorecard's points."""
    (low, middle, high), (their_low, their_middle, their_high) = (
        np.nanquantile(own, [0.05, 0.5, 0.95]) for own in (scores, others)
    )
    spread, their_spread = high - low, their_high - their_low
    return bool(
        abs(middle - their_middle) <= their_spread / 4 and their_spread / 3 <= spread <= 2 * their_spread
    )
