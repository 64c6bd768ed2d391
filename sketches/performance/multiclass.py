"""One of several classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sketches.columns import Floats
from sketches.performance.estimates import Estimate, macro_f1, proportions
from sketches.performance.scorer import LABELLED, SHARED_CELLS, Outputs, Scorer, Term, decisions, positions

MOST_CLASSES = 1000
MOST_PAIRED_CLASSES = 100
"""For a confusion matrix, and for probabilities."""


@dataclass(frozen=True)
class Multiclass(Scorer):
    task = "multiclass"
    watched: ClassVar[tuple[str, ...]] = ("accuracy",)
    reads_numbers = False

    classes: tuple[str, ...]
    has_pairs: bool = False
    """Whether it counts each pair of a label and a decision."""

    def __post_init__(self) -> None:
        if len(self.classes) > MOST_CLASSES:
            raise ValueError(f"{len(self.classes):,} classes are more than the limit of {MOST_CLASSES:,}")

    @property
    def own_width(self) -> int:
        return self._pairs_start + self.has_pairs * len(self.classes) ** 2

    def truths(self, labels: Any) -> Floats:
        return positions(labels, self._positions.get)

    def outputs(self, score: Any = None, prediction: Any = None) -> Outputs:
        chosen = self.truths(prediction)
        chosen[np.isinf(chosen)] = len(self.classes)  # To predict a class that no label has is to be wrong.
        return Outputs(np.full(len(chosen), np.nan, self.precision), decisions(chosen))

    def label_terms(self, outputs: Outputs, truths: Floats) -> list[Term]:
        truth = truths.astype(np.intp)
        result = (outputs.decision >= 0).astype(np.intp) + (outputs.decision == truth)
        terms = [Term(LABELLED), Term(SHARED_CELLS + 3 * truth + result)]
        if self.has_pairs:
            size = len(self.classes)
            chosen = outputs.decision.clip(0, size - 1)
            cell = self._pairs_start + truth * size + chosen
            terms.append(Term(cell, (chosen == outputs.decision).astype(np.int64)))
        return terms

    def is_tested(self, term: Term) -> bool:
        return bool((term.cell if isinstance(term.cell, int) else term.cell[0]) < self._pairs_start)

    def glance(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        _, wrong, right = self._by_class(counts).sum(axis=0).tolist()
        return proportions({"accuracy": (right, right + wrong)})

    def measure(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        found = self.glance(counts)
        if self.has_pairs and (pairs := self._pairs(self.effective(counts))).any():
            labels = self._by_class(counts)[:, 1:].sum(axis=1)
            found["f1"] = macro_f1(pairs.astype(np.float64), labels.astype(np.float64))
        return found

    def confusion(self, counts: NDArray[Any]) -> dict[str, dict[str, float]]:
        """By label and then by decision, without the pairs that never occur. With weights, their sums."""
        found: dict[str, dict[str, float]] = {}
        if self.has_pairs:
            if self.stake_cells and (unit := self.stake_cells.stakes.weight_unit):
                counts = self.stake_cells.weighted(counts) * unit
            pairs = self._pairs(counts)
            for truth, chosen in np.argwhere(pairs).tolist():
                found.setdefault(self.classes[truth], {})[self.classes[chosen]] = pairs[truth, chosen].item()
        return found

    def to_document(self) -> dict[str, Any]:
        """Counters are keyed by it, so one without pairs keeps the document that it always had."""
        return {key: value for key, value in super().to_document().items() if key != "has_pairs" or value}

    def recalls(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        results = zip(self.classes, self._by_class(counts).tolist(), strict=True)
        return proportions({name: (right, right + wrong) for name, (_, wrong, right) in results})

    def class_counts(self, counts: NDArray[Any]) -> Mapping[str, float]:
        return dict(zip(self.classes, self._by_class(counts).sum(axis=1).tolist(), strict=True))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.classes)}

    def _by_class(self, counts: NDArray[Any]) -> NDArray[Any]:
        """Labels without a decision, with a wrong one, and with the right one."""
        return self.effective(counts)[SHARED_CELLS : self._pairs_start].reshape(-1, 3)

    @property
    def _pairs_start(self) -> int:
        return SHARED_CELLS + 3 * len(self.classes)

    def _pairs(self, counts: NDArray[Any]) -> NDArray[Any]:
        size = len(self.classes)
        return counts[self._pairs_start :][: size**2].reshape(size, size)
