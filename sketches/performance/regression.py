"""A predicted number."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketches.columns import Floats, numbers
from sketches.performance.estimates import Estimate, mean
from sketches.performance.scorer import (
    LABELLED,
    SHARED_CELLS,
    UNDECIDED,
    Outputs,
    Scorer,
    Term,
    finite,
    fixed_point,
)
from sketches.sketch import LEAST_FOR_A_MEAN

FARTHEST = 2.0**16
"""An error of more scales than this counts as this many, so that no sum overflows."""
_UNIT = 2.0**-30
_SCORED, _SUMS = SHARED_CELLS, SHARED_CELLS + 1


@dataclass(frozen=True)
class Regression(Scorer):
    task = "regression"
    precision = "<f8"
    width = _SUMS + 2 * 6
    watched = ("mae",)

    centre: float = 0.0
    scale: float = 1.0
    """About the spread of the target. Sums are kept in this unit."""

    def truths(self, labels: Any) -> Floats:
        return numbers(labels)

    def outputs(self, score: Any = None, prediction: Any = None) -> Outputs:
        values = finite(score if prediction is None else prediction, self.precision)
        return Outputs(values, np.full(len(values), UNDECIDED, np.int16))

    def label_terms(self, outputs: Outputs, truths: Floats) -> list[Term]:
        scored = ~np.isnan(outputs.score)
        with np.errstate(over="ignore"):
            error = (np.where(scored, outputs.score - truths, 0) / self.scale).clip(-FARTHEST, FARTHEST)
            target = ((truths - self.centre) / self.scale).clip(-FARTHEST, FARTHEST)
        terms = [Term(LABELLED), Term(_SCORED, scored.astype(np.int64))]
        # Two cells for each sum, the whole part and the fraction, give both range and resolution.
        fourth = np.minimum(error**4, FARTHEST**2)
        for i, values in enumerate((np.abs(error), error, error**2, fourth, target, target**2)):
            whole = np.trunc(values)
            terms.append(Term(_SUMS + 2 * i, whole.astype(np.int64)))
            terms.append(Term(_SUMS + 2 * i + 1, fixed_point(values - whole, _UNIT)))
        return terms

    def measure(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        absolute, signed, squares, fourth, target, target_squares = (
            counts[_SUMS:].reshape(-1, 2) @ np.array([1, _UNIT])
        ).tolist()
        found = {}
        if (labelled := float(counts[LABELLED])) >= LEAST_FOR_A_MEAN:
            found["mean_label"] = self._in_units(mean(target, target_squares, labelled), self.centre)
        if (scored := float(counts[_SCORED])) >= LEAST_FOR_A_MEAN:
            found["mae"] = self._in_units(mean(absolute, squares, scored))
            found["bias"] = self._in_units(mean(signed, squares, scored))
            square = mean(squares, fourth, scored)
            root, _, low, high = (math.sqrt(max(value, 0)) for value in square)
            found["rmse"] = self._in_units(Estimate(root, square.error / (2 * root or 1), low, high))
        return found

    def without_debts(self, counts: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([super().without_debts(counts[:_SUMS]), counts[_SUMS:]])  # Sums have signs.

    def _in_units(self, estimate: Estimate, offset: float = 0.0) -> Estimate:
        value, error, low, high = (figure * self.scale for figure in estimate)
        return Estimate(value + offset, error, low + offset, high + offset)
