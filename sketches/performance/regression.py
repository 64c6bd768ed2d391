"""A predicted number."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketches.columns import Floats, Indices, numbers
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
from sketches.performance.stakes import ErrorSums
from sketches.sketch import LEAST_FOR_A_MEAN

FARTHEST = 2.0**16
"""An error of more scales than this counts as this many, so that no sum overflows."""
_UNIT = 2.0**-30
_LEAST_ERROR = 2.0**-12
"""In scales. The squares of much smaller errors are lost in the counters."""
_SCORED, _SUMS = SHARED_CELLS, SHARED_CELLS + 1


@dataclass(frozen=True)
class Regression(Scorer):
    task = "regression"
    precision = "<f8"
    own_width = _SUMS + 2 * 6
    watched = ("mae",)

    centre: float = 0.0
    scale: float = 1.0
    """About the spread of the target. Sums are kept in this unit."""

    def limit_unit(self, usual: float) -> float:
        return max(usual, _LEAST_ERROR * self.scale)

    def truths(self, labels: Any) -> Floats:
        return numbers(labels)

    def outputs(self, score: Any = None, prediction: Any = None) -> Outputs:
        values = finite(score if prediction is None else prediction, self.precision)
        return Outputs(values, np.full(len(values), UNDECIDED, np.int16))

    def label_terms(self, outputs: Outputs, truths: Floats) -> list[Term]:
        scored = ~np.isnan(outputs.score)
        error = np.nan_to_num(self._error(outputs, truths))
        with np.errstate(over="ignore"):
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
        counts = self.effective(counts)
        absolute, signed, squares, fourth, target, target_squares = self._sums(counts)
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

    def errors(self, outputs: Outputs, truths: Floats) -> tuple[Indices, Floats]:
        error = self._error(outputs, truths) * self.scale
        return (error < 0).astype(np.intp), np.abs(error)

    def own_error_sums(self, counts: NDArray[Any]) -> ErrorSums:
        """These counters do not tell which side the large errors lie on, so each is given them all."""
        absolute, signed, squares, fourth, _, _ = self._sums(counts)
        higher = squares, math.sqrt(max(squares * fourth, 0))
        sides = [[(absolute + sign * signed) / 2, *higher] for sign in (1, -1)]
        moments = np.array([*sides, [0, 0, 0]]).clip(0) * self.scale ** np.arange(1.0, 4)
        return ErrorSums(moments, float(counts[_SCORED]), int(counts[LABELLED]))

    def _error(self, outputs: Outputs, truths: Floats) -> Floats:
        """In scales. NaN without a prediction."""
        with np.errstate(over="ignore"):
            return ((outputs.score - truths) / self.scale).clip(-FARTHEST, FARTHEST)

    def _sums(self, counts: NDArray[Any]) -> list[float]:
        return (counts[_SUMS : self.own_width].reshape(-1, 2) @ np.array([1, _UNIT])).tolist()  # type: ignore[no-any-return]

    def without_debts(self, counts: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([super().without_debts(counts[:_SUMS]), counts[_SUMS:]])  # Sums have signs.

    def _in_units(self, estimate: Estimate, offset: float = 0.0) -> Estimate:
        value, error, low, high = (figure * self.scale for figure in estimate)
        return Estimate(value + offset, error, low + offset, high + offset)
