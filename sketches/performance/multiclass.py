"""One of several classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketches.columns import Floats
from sketches.performance.estimates import Estimate, proportions
from sketches.performance.scorer import LABELLED, SHARED_CELLS, Outputs, Scorer, Term, decisions, positions

MOST_CLASSES = 1000


@dataclass(frozen=True)
class Multiclass(Scorer):
    task = "multiclass"
    watched = ("accuracy",)
    reads_numbers = False

    classes: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.classes) > MOST_CLASSES:
            raise ValueError(f"{len(self.classes):,} classes are more than the limit of {MOST_CLASSES:,}")

    @property
    def own_width(self) -> int:
        return SHARED_CELLS + 3 * len(self.classes)

    def truths(self, labels: Any) -> Floats:
        return positions(labels, self._positions.get)

    def outputs(self, score: Any = None, prediction: Any = None) -> Outputs:
        chosen = self.truths(prediction)
        chosen[np.isinf(chosen)] = len(self.classes)  # To predict a class that no label has is to be wrong.
        return Outputs(np.full(len(chosen), np.nan, self.precision), decisions(chosen))

    def label_terms(self, outputs: Outputs, truths: Floats) -> list[Term]:
        truth = truths.astype(np.intp)
        result = (outputs.decision >= 0).astype(np.intp) + (outputs.decision == truth)
        return [Term(LABELLED), Term(SHARED_CELLS + 3 * truth + result)]

    def measure(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        _, wrong, right = self._by_class(counts).sum(axis=0).tolist()
        return proportions({"accuracy": (right, right + wrong)})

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
        return self.effective(counts)[SHARED_CELLS:].reshape(-1, 3)
