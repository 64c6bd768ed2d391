"""One of several classes, by a probability for each."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketches.columns import Floats, Indices
from sketches.performance.estimates import Estimate, isotonic, macro_auc, mean
from sketches.performance.multiclass import Multiclass
from sketches.performance.scorer import LABELLED, PREDICTIONS, UNDECIDED, Outputs, Term, fixed_point
from sketches.sketch import LEAST_FOR_A_MEAN

_MOST_WITH_TWO_BYTES = 16
_STRETCH = np.arcsinh(np.array([-52, 24]) * math.log(2) / 2)
"""Codes are even steps of arcsinh(logit / 2), from a probability of 2^-52 to one of 1 - 2^-24."""
_BINS_IN_ALL, _BINS = 3600, (36, 192)
_LOSS_UNIT = 2.0**-20
_ROUNDING = 1e-6
_NEARLY_ALL = 0.9
_IN_A_LOOK, _MOST_IN_A_LOOK = 3, 5000
_SEEN, _NEGATIVES, _POSITIVES = range(3)


@dataclass(frozen=True)
class Probabilities(Multiclass):
    """Its score is a table, with a column for each of the first `columns` classes.

    Each class has a histogram of its probability, and so has the class that was chosen: its confidence.
    A row waits for its label as a code for each class, of which 0 stands for no probability.
    """

    watched = ("auc", "accuracy")

    columns: int = 0
    edges: tuple[int, ...] = ()
    """Between the bins, as codes."""
    usual_classes: int = 0
    """How many classes the reference had labels of."""

    @property
    def own_width(self) -> int:
        return self._losses + 2 + 3 * self._kind_size

    @property
    def code_bytes(self) -> int:
        return -(-self.columns * self._code_type.itemsize // 2) * 2  # Even, so no cut falls inside a code.

    def with_bins(self, score: Any = None, truths: Floats | None = None) -> Self:
        """Equal shares of the true classes' probabilities and of all, and a grid for wherever they move."""
        count, top = int(np.clip(_BINS_IN_ALL // self.columns, *_BINS)), np.iinfo(self._code_type).max
        grid = np.linspace(1, top, count + 1)[1:-1]
        if truths is None:
            return replace(self, edges=tuple(np.unique(grid.astype(int)).tolist()))
        codes = self._codes(self.outputs(score))
        rows = np.flatnonzero((truths < self.columns) & codes.all(axis=1))
        if not len(rows):
            raise ValueError("no labelled row has a probability for each class")
        own, shares = codes[rows, truths[rows].astype(np.intp)], np.arange(1, count // 4) / (count // 4)
        # AUC is lost where the true class has a low probability, so those get the finest bins.
        cuts = np.quantile(own, np.r_[shares, shares**3]), np.quantile(codes[rows], shares), grid[1::4]
        edges = np.unique(np.concatenate(cuts).astype(int))
        return replace(self, edges=tuple(edges.tolist()), usual_classes=len(np.unique(truths[rows])))

    def outputs(self, score: Any = None, prediction: Any = None) -> Outputs:
        if score is None:
            return super().outputs(prediction=prediction)
        table = np.asarray(score, np.float64).reshape(-1, self.columns)
        is_valid = np.logical_and.reduce((table >= -_ROUNDING) & (table <= 1 + _ROUNDING), axis=1)
        table = np.where(is_valid[:, np.newaxis], table.clip(0, 1), 0)
        chosen = np.where(is_valid, table.argmax(axis=1), UNDECIDED).astype(np.int16)
        if prediction is not None:
            chosen = super().outputs(prediction=prediction).decision
        confidence = table[np.arange(len(table)), chosen.clip(0, self.columns - 1)] * (chosen < self.columns)
        codes = np.zeros((len(table), self.code_bytes // self._code_type.itemsize), self._code_type)
        codes[:, : self.columns] = self._encoded(table) * is_valid[:, np.newaxis]
        confidence[~is_valid | (chosen < 0)] = np.nan
        return Outputs(confidence.astype(self.precision), chosen, codes.view(f"S{self.code_bytes}")[:, 0])

    def prediction_terms(self, outputs: Outputs) -> list[Term]:
        return [Term(PREDICTIONS), *self._histogram_terms(outputs, _SEEN)]

    def label_terms(self, outputs: Outputs, truths: Floats) -> list[Term]:
        truth, codes = truths.astype(np.intp), self._codes(outputs)
        own = codes[np.arange(len(truth)), truth.clip(max=self.columns - 1)]
        loss = self._loss_of_code.take(np.where(truth < self.columns, own, 1))
        is_exact = (outputs.decision == truth) & (outputs.score > 0)
        loss[is_exact] = -np.log(outputs.score[is_exact].astype(np.float64))
        loss *= codes.all(axis=1)
        is_true = np.vstack([np.arange(self.columns)[:, np.newaxis] == truth, outputs.decision == truth])
        return [
            *super().label_terms(outputs, truths),
            Term(self._losses, fixed_point(loss, _LOSS_UNIT)),
            Term(self._losses + 1, fixed_point(loss**2, _LOSS_UNIT)),
            *self._histogram_terms(outputs, _NEGATIVES + is_true),
        ]

    def is_tested(self, term: Term) -> bool:
        cell = term.cell if isinstance(term.cell, int) else term.cell[0]
        return bool(super().is_tested(term) or cell >= self._losses + 2 + self._kind_size)

    def glance(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        """A mean over fewer classes than the reference's is another measure, and is not held to it."""
        found, (negatives, positives) = super().glance(counts), self._histograms(counts)[_NEGATIVES:, :-1]
        if positives.any(axis=1).sum() >= _NEARLY_ALL * self.usual_classes:
            found |= _with_auc(negatives, positives)
        return found

    def measure(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        negatives, positives = self._histograms(counts)[_NEGATIVES:, :-1]
        found = super().measure(counts) | _with_auc(negatives, positives)
        if (scored := float(negatives[0].sum() + positives[0].sum())) >= LEAST_FOR_A_MEAN:
            total, squares = (self.effective(counts)[self._losses : self._losses + 2] * _LOSS_UNIT).tolist()
            found["log_loss"] = mean(total, squares, scored)
        return found

    def labels_for_auc(self, counts: NDArray[Any]) -> float:
        """So many labels hold nearly all the classes, as a rule."""
        labels = np.sort(self._histograms(counts)[_POSITIVES, :-1].sum(axis=1))[::-1]
        rarest = labels[max(math.ceil(_NEARLY_ALL * self.usual_classes), 1) - 1]
        return float(min(_IN_A_LOOK * counts[LABELLED] / rarest, _MOST_IN_A_LOOK)) if rarest else 0

    def calibrate(self, counts: NDArray[Any]) -> Floats | None:
        """By class and bin, the chance that it is the true one. The last row is the chosen class's."""
        negatives, positives = self._histograms(counts)[_NEGATIVES:]
        if not (negatives + positives).any(axis=1).all():
            return None
        return np.array(list(map(isotonic, negatives, positives)))

    def estimate(self, counts: NDArray[Any], chances: Floats) -> dict[str, float]:
        seen = self._histograms(counts)[_SEEN]
        hits = seen * chances
        found = {name: own.value for name, own in _with_auc((seen - hits)[:-1], hits[:-1]).items()}
        return found | ({"accuracy": float(hits[-1].sum() / seen[-1].sum())} if seen[-1].any() else {})

    @property
    def _code_type(self) -> np.dtype[Any]:
        return np.dtype("<u2" if self.columns <= _MOST_WITH_TWO_BYTES else "u1")

    @property
    def _losses(self) -> int:
        return super().own_width

    @property
    def _bins(self) -> int:
        return len(self.edges) + 2  # The last is for rows without probabilities.

    @property
    def _kind_size(self) -> int:
        return (self.columns + 1) * self._bins

    def _encoded(self, chances: Floats) -> NDArray[Any]:
        with np.errstate(divide="ignore"):
            stretched = np.arcsinh(np.log(chances / (1 - chances)) / 2).clip(*_STRETCH)
        steps = np.iinfo(self._code_type).max - 1
        return 1 + np.rint((stretched - _STRETCH[0]) * (steps / np.ptp(_STRETCH))).astype(self._code_type)  # type: ignore[no-any-return]

    @cached_property
    def _loss_of_code(self) -> Floats:
        stretched = np.linspace(_STRETCH[0], _STRETCH[1], np.iinfo(self._code_type).max)
        return np.append(0.0, np.log1p(np.exp(-2 * np.sinh(stretched))))

    @cached_property
    def _bin_of_code(self) -> NDArray[np.int32]:
        bins = np.searchsorted(self.edges, np.arange(np.iinfo(self._code_type).max + 1), side="right")
        bins[0] = self._bins - 1
        return bins.astype(np.int32)

    def _codes(self, outputs: Outputs) -> NDArray[Any]:
        """By row and class. Records that were made for fewer classes have lost them."""
        if outputs.codes is None or outputs.codes.itemsize < self.code_bytes:
            return np.zeros((len(outputs.score), self.columns), self._code_type)
        held = np.ascontiguousarray(outputs.codes)[:, np.newaxis].view(self._code_type)[:, : self.columns]
        return held * held.all(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def _histogram_terms(self, outputs: Outputs, kind: Indices | int) -> list[Term]:
        is_chosen = ~np.isnan(outputs.score)
        confidence = self._encoded(np.where(is_chosen, outputs.score, 0).astype(np.float64)) * is_chosen
        cells = self._bin_of_code.take(np.vstack([self._codes(outputs).T, confidence]))
        cells += self._losses + 2 + self._bins * np.arange(self.columns + 1, dtype=np.int32)[:, np.newaxis]
        cells += kind * self._kind_size
        return list(map(Term, cells))

    def _histograms(self, counts: NDArray[Any]) -> Floats:
        """By kind, class and bin."""
        own = self.effective(counts)[self._losses + 2 :].reshape(3, self.columns + 1, self._bins)
        return own[..., :-1].astype(np.float64)


def _with_auc(negatives: Floats, positives: Floats) -> dict[str, Estimate]:
    has_both = negatives.any(axis=1) & positives.any(axis=1)
    return {"auc": macro_auc(negatives[has_both], positives[has_both])} if has_both.any() else {}
