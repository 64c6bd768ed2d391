"""How much each input matters to the model's output. `sketches.additive` learns it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sketches.layout import Layout

NEGLIGIBLE = 0.005
"""Of the output's variance."""


@dataclass(frozen=True)
class Importance:
    """Without arguments nothing is known, and so every feature matters."""

    output: str | None = None
    explained: float = 0
    """The share of the output's variance that the fit accounts for."""
    shares: Mapping[str, float] = field(default_factory=dict)
    steps: Mapping[str, list[list[float]]] = field(default_factory=dict)
    """By input, class and coarse bin, in standard deviations of the output. A number is one class."""
    negligible: frozenset[str] = frozenset()

    def is_negligible(self, feature: str) -> bool:
        return feature in self.negligible

    def share(self, feature: str) -> float | None:
        """The variance of the feature's term, as a share of the output's."""
        return self.shares.get(feature)

    def move(self, feature: str, usual: ArrayLike, counts: ArrayLike) -> float:
        """How far a change of the feature's coarse shares moves the output, in its standard deviations.

        Among three classes or more no way is up, so there it is a distance.
        """
        before, after = np.asarray(usual, np.float64), np.asarray(counts, np.float64)
        if feature not in self.steps or not (before.sum() > 0 and after.sum() > 0):
            return 0.0
        moves = np.array(self.steps[feature]) @ (after / after.sum() - before / before.sum())
        return float(moves[0] if len(moves) == 1 else np.linalg.norm(moves))

    def overruled(self, shares: Mapping[str, float], essential: Collection[str]) -> Self:
        """With shares that someone knows better, and with features that are never negligible."""
        small = {name for name, share in shares.items() if share < NEGLIGIBLE}
        negligible = self.negligible.difference(shares).union(small).difference(essential)
        return replace(self, shares={**self.shares, **shares}, negligible=negligible)

    def to_document(self) -> dict[str, Any]:
        features = {
            name: {"share": self.shares[name], "negligible": name in self.negligible, "steps": steps}
            for name, steps in self.steps.items()
        }
        return {"output": self.output, "explained": self.explained, "features": features}

    @classmethod
    def from_document(cls, document: Mapping[str, Any], layout: Layout) -> Self:
        features = dict(document["features"])
        widths = {feature.name: len(feature.bins.coarse_starts) for feature in layout.inputs}
        return cls(
            document["output"],
            float(document["explained"]),
            {name: float(own["share"]) for name, own in features.items()},
            {
                name: np.array(own["steps"], np.float64).reshape(-1, widths[name]).tolist()
                for name, own in features.items()
            },
            frozenset(name for name, own in features.items() if own["negligible"]),
        )
