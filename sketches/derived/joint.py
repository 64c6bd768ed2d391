"""Drift between numeric features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from sketches.bins import NumericBins, normal_quantiles
from sketches.columns import Floats, Table, row_count

MOST_COLUMNS = 64
ROWS_PER_COLUMN = 100
"""With fewer, correlations fit the reference's own noise, and fresh data looks drifted."""
DISTANCE = "joint(all)"
_DOCUMENT_KEYS = "columns", "scores", "precision", "pairs"


@dataclass(frozen=True)
class Joint:
    """Values become normal quantiles z by their bins. With Ω the inverse of the reference's correlations:

    - `joint(x)` is (Ωz)ₓ, the part of x that the other columns do not explain;
    - `joint(all)` is zᵀΩz, the squared Mahalanobis distance;
    - `joint(x*y)` is the product for a named pair, which also sees a correlation that is new.
    """

    kind: ClassVar[str] = "joint"

    columns: tuple[str, ...]
    quantiles: tuple[tuple[float, ...], ...]
    precision: tuple[tuple[float, ...], ...]
    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def fit(
        cls, table: Table, bins: Mapping[str, NumericBins], pairs: Sequence[tuple[str, str]] = ()
    ) -> "Joint | None":
        """None when there are not two varying numeric columns, or too few rows."""
        paired = {name for pair in pairs for name in pair}
        room = min(MOST_COLUMNS, row_count(table) // ROWS_PER_COLUMN)
        varying = [name for name in sorted(bins, key=lambda name: name not in paired) if bins[name].size > 5]
        columns = varying[:room]
        if unusable := paired - set(columns):
            raise ValueError(f"{min(unusable)} cannot be paired: it is not a varying numeric feature")
        if len(columns) < 2:
            return None
        normal = np.empty((len(columns), row_count(table)))
        quantiles = []
        for row, name in enumerate(columns):
            index = bins[name].index(table[name])
            quantiles.append(normal_quantiles(np.bincount(index, minlength=bins[name].size)).round(6))
            normal[row] = quantiles[-1][index]
        precision = np.linalg.inv(0.99 * np.corrcoef(normal) + 0.01 * np.eye(len(columns))).round(6)
        by_column = tuple(tuple(row.tolist()) for row in quantiles)
        return cls(tuple(columns), by_column, tuple(map(tuple, precision.tolist())), tuple(pairs))

    def to_document(self) -> dict[str, Any]:
        values = self.columns, self.quantiles, self.precision, self.pairs
        return dict(zip(_DOCUMENT_KEYS, values, strict=True))

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        columns, *tables = (document[key] for key in _DOCUMENT_KEYS)
        return cls(tuple(columns), *(tuple(map(tuple, table)) for table in tables))

    @cached_property
    def sources(self) -> dict[str, tuple[str, ...]]:
        """Each derived value, and the columns that it is about."""
        residuals: dict[str, tuple[str, ...]] = {f"joint({name})": (name,) for name in self.columns}
        return residuals | {DISTANCE: self.columns} | {f"joint({x}*{y})": (x, y) for x, y in self.pairs}

    @cached_property
    def _arrays(self) -> tuple[list[Floats], Floats]:
        return [np.array(quantiles) for quantiles in self.quantiles], np.array(self.precision)

    def derive(self, table: Table, bins: Mapping[str, NumericBins]) -> dict[str, Floats]:
        quantiles, precision = self._arrays
        indices = (bins[name].index(table[name]) for name in self.columns)
        normal = np.array([z[index] for z, index in zip(quantiles, indices, strict=True)])
        residuals = precision @ normal
        products = [normal[self.columns.index(x)] * normal[self.columns.index(y)] for x, y in self.pairs]
        # Rounded, so that the order of additions inside the matrix product cannot change a bin.
        derived = np.round([*residuals, (normal * residuals).sum(axis=0), *products], 6)
        return dict(zip(self.sources, derived, strict=True))
