"""Yes or no: a score, a decision, or both."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketches.columns import NO, YES, Flags, Floats, Indices, numbers
from sketches.performance.estimates import Estimate, auc, average_precision, isotonic, proportion, proportions
from sketches.performance.scorer import (
    DELAYS,
    LABELLED,
    PREDICTIONS,
    SHARED_CELLS,
    Outputs,
    Scorer,
    Term,
    decisions,
    finite,
    fixed_point,
    positions,
)
from sketches.performance.stakes import ErrorSums
from sketches.sketch import LEAST_FOR_A_MEAN

_UNIT = 2.0**-30
_LOSS_UNIT = 2.0**-24
_LEAST_PROBABILITY = 2.0**-52
_CURVE_POINTS = 10
_TRAILING_BITS = 14
_SURELY_BACKWARDS = 3.0
"""Standard errors. A score that says nothing is left as it came."""
_BRIER, _LOG_LOSS, _CONFUSION = range(SHARED_CELLS, SHARED_CELLS + 3)
_BY_SCORE = _CONFUSION + 6
_UNFLAGGED, _FLAGGED, _NEGATIVES, _POSITIVES, _SCORES = range(5)


@dataclass(frozen=True)
class Binary(Scorer):
    task = "binary"

    classes: tuple[str, str] = ("0", "1")
    """The negative label, then the positive one. An empty negative stands for any other label."""
    edges: tuple[float, ...] = ()
    """Between the bins of the score. Empty for a model without one."""
    is_probability: bool = True
    threshold: float | None = None
    verdicts: tuple[tuple[str, int], ...] = ()
    """The class meant by each prediction that is not spelled as a label, such as `decline`."""
    falls: bool = False
    """The score falls as a positive gets likelier, as scorecard points do. Outputs and counters keep the
    score as it came, and are turned round only when read."""

    @property
    def own_width(self) -> int:
        return _BY_SCORE + 5 * self._bins

    @property
    def watched(self) -> tuple[str, ...]:
        return ("auc", "accuracy") if self.edges else ("accuracy",)

    @property
    def reads_numbers(self) -> bool:
        return bool(self.edges)

    def truths(self, labels: Any) -> Floats:
        return positions(labels, self._class_of)

    def outputs(self, score: Any = None, prediction: Any = None) -> Outputs:
        scores = np.full(len(prediction), np.nan) if score is None else numbers(score)
        if prediction is not None:
            verdicts = dict(self.verdicts)
            chosen = positions(prediction, lambda level: verdicts.get(level, self._class_of(level)))
        elif self.threshold is not None:
            chosen = np.where(np.isfinite(scores), (scores >= self.threshold) != self.falls, np.nan)
        else:
            chosen = np.full(len(scores), np.nan)
        return Outputs(finite(scores, self.precision), decisions(chosen))

    def prediction_terms(self, outputs: Outputs) -> list[Term]:
        line = _BY_SCORE + (outputs.decision == 1) * self._bins
        return [Term(PREDICTIONS), Term(line + self._bin(outputs.score))]

    def label_terms(self, outputs: Outputs, truths: Floats) -> list[Term]:
        truth, cell = truths.astype(np.intp), _BY_SCORE + self._bin(outputs.score)
        terms = [
            Term(LABELLED),
            Term(_CONFUSION + 2 * (outputs.decision + 1) + truth),
            Term(cell + (_NEGATIVES + truth) * self._bins),
        ]
        if not (self.edges and self.is_probability):
            return terms
        score = outputs.score.astype(np.float64).clip(0, 1)
        # A row without a score is given a perfect one, which adds no loss.
        score = np.where(np.isnan(score), truth, 1 - score if self.falls else score)
        miss = np.abs(score - truth)
        return [
            *terms,
            Term(cell + _SCORES * self._bins, fixed_point(score, _UNIT)),
            Term(_BRIER, fixed_point(miss**2, _UNIT)),
            Term(_LOG_LOSS, fixed_point(-np.log(np.maximum(1 - miss, _LEAST_PROBABILITY)), _LOSS_UNIT)),
        ]

    def glance(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        (_, undecided), (tn, fn), (fp, tp) = self._confusion(counts).tolist()
        positive = tp + fn + undecided, self.effective_labels(counts)
        found = proportions({"accuracy": (tp + tn, tp + tn + fp + fn), "base_rate": positive})
        negatives, positives = self.by_class(counts) * self._own_sizes(counts)[:, np.newaxis]
        if negatives.any() and positives.any():
            found["auc"] = auc(negatives, positives)
        return found

    def measure(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        (_, fn), (fp, tp) = self._confusion(counts)[1:].tolist()
        found = self.glance(counts)
        recall = tp * (size := float(self._own_sizes(counts)[1])), (tp + fn) * size
        found |= proportions({"precision": (tp, tp + fp), "recall": recall, "f1": (tp, tp + fp + fn)})
        if overlap := found.get("f1"):  # F1 rises with the share above, so it takes its interval from it.
            value, _, low, high = (2 * share / (1 + share) for share in overlap)
            found["f1"] = Estimate(value, 2 * overlap.error / (1 + overlap.value) ** 2, low, high)
        if "auc" in found:
            negatives, positives = self.by_class(counts)
            found["average_precision"] = average_precision(negatives, positives, self._is_tied(counts))
        curve, counts = self._curve(counts), self.effective(counts)
        if (scored := sum(labels for _, _, labels in curve)) >= LEAST_FOR_A_MEAN:
            found["brier"] = Estimate(float(counts[_BRIER]) * _UNIT / scored)
            found["log_loss"] = Estimate(float(counts[_LOG_LOSS]) * _LOSS_UNIT / scored)
            found["calibration_error"] = Estimate(sum(abs(s - p) * n for s, p, n in curve) / scored)
        return found

    @property
    def risks(self) -> int:
        return 2 * self._bins if self.edges else 0

    def risk_of(self, outputs: Outputs) -> Indices:
        risks = (outputs.decision == 1) * self._bins + self._bin(outputs.score)
        return np.where(np.isnan(outputs.score) | (outputs.decision < 0), -1, risks)

    def errors(self, outputs: Outputs, truths: Floats) -> tuple[Indices, Floats]:
        kinds = np.where(outputs.decision == truths, 2, truths.astype(np.intp))
        return kinds, np.where(outputs.decision < 0, np.nan, 1.0)

    def own_error_sums(self, counts: NDArray[Any]) -> ErrorSums:
        (tn, fn), (fp, tp) = self._confusion(counts)[1:].tolist()
        return ErrorSums(np.outer([fp, fn, tp + tn], np.ones(3)), tn + fn + fp + tp, int(counts[LABELLED]))

    def likely_outcomes(self, counts: NDArray[Any], basis: str, chances: Floats) -> tuple[Floats, float]:
        """The amounts to expect, by outcome and by decision, and the cases that they are among."""
        by_decision = self._by_score(counts)[: _FLAGGED + 1]
        cases = float(by_decision.sum())
        if self.stake_cells and basis in self.stake_cells.stakes.bases:
            exposure, cases = self.stake_cells.exposure(counts, basis)
            by_decision = self._rising(exposure.reshape(2, -1))
        return np.array([1 - chances, chances]) @ by_decision.T, cases

    def flag_rate(self, counts: NDArray[Any]) -> float | None:
        """Among the predictions that have a score. None for a model that decides nothing."""
        unflagged, flagged = self._by_score(counts)[: _FLAGGED + 1].sum(axis=1).tolist()
        return (
            flagged / (flagged + unflagged) if flagged or (unflagged and self.threshold is not None) else None
        )

    def is_tested(self, term: Term) -> bool:
        cell = term.cell if isinstance(term.cell, int) else term.cell[0]
        return bool(cell not in (_BRIER, _LOG_LOSS) and cell < _BY_SCORE + _SCORES * self._bins)

    def accuracy_at(self, counts: NDArray[Any], base_rate: float) -> Estimate | None:
        """What accuracy would be, were this the share of positives."""
        (tn, fn), (fp, tp) = self._confusion(counts)[1:].tolist()
        if not (tp + fn and tn + fp):
            return None
        shares = np.array([proportion(tn, tn + fp), proportion(tp, tp + fn)]).T * [1 - base_rate, base_rate]
        return Estimate(float(shares[0].sum()), float(np.hypot(*shares[1])))

    def has_every_outcome(self, counts: NDArray[Any]) -> bool:
        return bool(self._confusion(counts).sum(axis=0).min() >= 100)

    def has_uneven_delays(self, counts: NDArray[Any]) -> bool:
        delays = self.mean_delays(counts)
        return self.has_every_outcome(counts) and bool(delays.max() > 1.5 * delays.min() + 60)

    def mean_delays(self, counts: NDArray[Any]) -> Floats:
        cells = self.stake_cells if self.is_weighted else None
        labels = cells.weight_sums(counts)[:, 0] if cells else self._confusion(counts).sum(axis=0)
        return counts[DELAYS] / np.maximum(labels, 1)  # type: ignore[no-any-return]

    def class_counts(self, counts: NDArray[Any]) -> Mapping[str, float]:
        return {self.classes[1]: float(self._confusion(counts)[:, 1].sum())}

    def by_class(self, counts: NDArray[Any]) -> Floats:
        """Negatives, then positives, in each bin of the score, from the least likely to be positive."""
        return self._by_score(counts)[_NEGATIVES : _POSITIVES + 1]

    def is_backwards(self, counts: NDArray[Any]) -> bool:
        """Whether these labels show, beyond chance, that the score points the other way."""
        found = self.glance(counts).get("auc")
        return bool(found and found.value + _SURELY_BACKWARDS * found.error < 0.5)

    def to_document(self) -> dict[str, Any]:
        """Counters are keyed by it, so a score that rises keeps the document that it always had."""
        return {key: value for key, value in super().to_document().items() if key != "falls" or value}

    def calibration_curve(self, counts: NDArray[Any]) -> list[tuple[float, float, int]]:
        """Mean score, share of positives and labels, in about ten groups of equal size."""
        return [(score, share, round(labels)) for score, share, labels in self._curve(counts)]

    def _curve(self, counts: NDArray[Any]) -> list[tuple[float, float, float]]:
        _, _, negatives, positives, scores = self._by_score(counts)
        if not self.is_probability:
            return []
        groups = _in_groups(negatives + positives, scores * _UNIT, positives)
        return [(score / n, hits / n, n) for n, score, hits in groups.T.tolist()]

    def calibrate(self, counts: NDArray[Any]) -> Floats | None:
        """The chance of a positive in each bin."""
        return isotonic(*labels) if (labels := self.by_class(counts)).any() else None

    def estimate(self, counts: NDArray[Any], chances: Floats) -> dict[str, float]:
        unflagged, flagged = self._by_score(counts)[: _FLAGGED + 1]
        seen, found = unflagged + flagged, {}
        if seen @ chances > 0 and seen @ (1 - chances) > 0:
            found["auc"] = auc(seen * (1 - chances), seen * chances).value
        if seen.any() and (self.threshold is not None or flagged.any()):
            found["accuracy"] = float((flagged @ chances + unflagged @ (1 - chances)) / seen.sum())
        return found

    def miscalibration(self, counts: NDArray[Any], chances: Floats, learned_from: float) -> Estimate | None:
        """The share of the rarer outcome that `chances` put in the wrong group of scores, beyond chance.

        The error is what noise alone would give, in these labels and in the `learned_from` behind `chances`.
        """
        negatives, positives = self.by_class(counts)
        labels = negatives + positives
        spread = labels * chances * (1 - chances)
        if not spread.any():
            return None
        _, seen, due, variance = _in_groups(spread + 1e-3 * labels, positives, labels * chances, spread)
        noise = (variance + 1) * (1 + labels.sum() / learned_from)
        excess = np.abs(seen - due).sum() - np.sqrt(2 / np.pi * noise).sum()
        rarer = max(min(due.sum(), labels.sum() - due.sum()), 1)
        return Estimate(float(excess / rarer), float(np.sqrt((1 - 2 / np.pi) * noise.sum()) / rarer))

    def lacks_flagged_labels(self, counts: NDArray[Any]) -> bool:
        """Whether flagged cases are labelled far less often than those that the model let through."""
        unflagged, flagged = self._by_score(counts)[: _FLAGGED + 1].sum(axis=1)
        _, passed, stopped = self._confusion(counts).sum(axis=1)
        due = passed * flagged / max(unflagged, 1)
        return bool(due >= 20 and stopped < due / 4)

    @property
    def _bins(self) -> int:
        return len(self.edges) + 2  # The last is for rows without a score.

    @cached_property
    def _fences(self) -> NDArray[np.float32]:
        return np.array([*self.edges, np.nan], np.float32)

    def _bin(self, scores: NDArray[Any]) -> Indices:
        """A score's leading bits mostly settle its bin, several times faster than a search."""
        scores = np.ascontiguousarray(scores, np.float32)
        bins = self._bin_by_leading_bits.take(scores.view(np.uint32) >> _TRAILING_BITS).astype(np.intp)
        unsettled = np.flatnonzero(bins < 0)
        bins[unsettled] = np.searchsorted(self._fences, scores[unsettled], side="right")
        return bins

    @cached_property
    def _bin_by_leading_bits(self) -> NDArray[np.int16]:
        """Negative where an edge lies among the scores that start so."""
        first = np.arange(2 ** (32 - _TRAILING_BITS), dtype=np.uint32) << _TRAILING_BITS
        ends = first, first + (2**_TRAILING_BITS - 1)
        one, other = (np.searchsorted(self._fences, end.view(np.float32), side="right") for end in ends)
        return np.where(one == other, one, -1).astype(np.int16)

    def _by_score(self, counts: NDArray[Any]) -> Floats:
        return self._rising(self.effective(counts)[_BY_SCORE:].reshape(5, -1))

    def _rising(self, by_bin: NDArray[Any]) -> Floats:
        """The bins of rows that have a score, from the least likely to be positive."""
        scored = by_bin[:, :-1]
        return (scored[:, ::-1] if self.falls else scored).astype(np.float64)

    def _own_sizes(self, counts: NDArray[Any]) -> Floats:
        """What scales each class's counts to its own effective size, on which AUC and recall rest."""
        if not (self.is_weighted and self.stake_cells) or len(counts) == self.own_width:
            return np.ones(2)
        _, weights, squares = self.stake_cells.weight_sums(counts).T
        sizes = weights * squares.sum(), squares * weights.sum()
        return np.divide(*sizes, out=np.ones(2), where=sizes[1] > 0)  # type: ignore[no-any-return]

    def _is_tied(self, counts: NDArray[Any]) -> Flags:
        """A common score is an edge, so a bin holds that one alone if its mean is its lower edge."""
        _, _, negatives, positives, scores = self._by_score(counts)
        lowest = np.array([np.nan, *self.edges])
        due = (negatives + positives) * (1 - lowest[::-1] if self.falls else lowest)
        return self.is_probability & (np.abs(scores * _UNIT - due) <= (negatives + positives) * _UNIT)  # type: ignore[no-any-return]

    def _confusion(self, counts: NDArray[Any]) -> NDArray[Any]:
        """By decision (none, negative, positive) and label."""
        return self.effective(counts)[_CONFUSION:_BY_SCORE].reshape(3, 2)

    def _class_of(self, level: str) -> int | None:
        spelling = level.lower()
        for position, name in enumerate(map(str.lower, self.classes)):
            if spelling == name or any({spelling, name} <= same for same in (YES, NO)):
                return position
        return None if self.classes[0] or not level.isprintable() else 0


def _in_groups(weight: Floats, *others: Floats) -> Floats:
    """Sums over runs of bins that hold about a tenth of the weight each."""
    filled = weight > 0
    before = np.cumsum(weight) - weight / 2
    _, group = np.unique(before[filled] * _CURVE_POINTS // weight.sum(), return_inverse=True)
    return np.array([np.bincount(group, values[filled]) for values in (weight, *others)], np.float64)
