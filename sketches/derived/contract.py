"""What must hold of a column, whatever the reference held: each row keeps it, or breaks it in one way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sketches.bins import LARGEST_VALUE, CategoricalBins, NumericBins
from sketches.columns import INVALID, MISSING, Categories, Column, Flags, Floats, Integers, Table, numbers
from sketches.meaning import instant_name

VIOLATIONS = ("missing", "invalid", "below", "above", "not_allowed")
_LEVELS = ("kept", *VIOLATIONS)
KEPT, _MISSING, _INVALID, _BELOW, _ABOVE, _NOT_ALLOWED = range(len(_LEVELS))
OUTCOMES = CategoricalBins(_LEVELS)
"""The bins of a contract's feature."""


@dataclass(frozen=True)
class Contract:
    kind: ClassVar[str] = "contract"

    column: str
    low: float | None = None
    high: float | None = None
    values: tuple[str, ...] = ()
    """As `category` spells them."""
    required: bool = False
    tolerance: float = field(default=0.0, compare=False)
    """The share that may break it. It changes no count, so it is no part of the contract's identity."""

    @property
    def name(self) -> str:
        return f"{self.column} (contract)"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def sources(self) -> Mapping[str, tuple[str, ...]]:
        return {self.name: self.columns}

    @property
    def has_range(self) -> bool:
        return self.low is not None or self.high is not None

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The ways in which it can be broken, each with its words."""
        words = {
            "missing": self.required and "missing",
            "invalid": "invalid",
            "below": self.low is not None and f"below {self.low:.15g}",
            "above": self.high is not None and f"above {self.high:.15g}",
            "not_allowed": self.values and "not an allowed value",
        }
        return {kind: text for kind, text in words.items() if isinstance(text, str)}

    def derive(self, table: Table, bins: Mapping[str, NumericBins]) -> Mapping[str, Column]:
        column = table[self.column]
        if isinstance(column, Categories):
            return {self.name: Categories(self._of_levels(column).take(column.codes), _LEVELS)}
        if column.ndim > 1:  # Of a vector or a text, only whether it is there and valid.
            is_valid = np.isfinite(column).all(axis=1) & column.any(axis=1)
            column = np.select([is_valid, np.isnan(column).all(axis=1)], [0, np.nan], np.inf)
        return {self.name: Categories(self._of_numbers(column), _LEVELS)}

    def violations(self, counts: Integers) -> dict[str, int]:
        """By kind, from the counts of its feature."""
        return {kind: int(counts[_LEVELS.index(kind)]) for kind in self.kinds}

    def is_broken(self, violations: NDArray[Any] | int, events: NDArray[Any] | int) -> Flags:
        """A share of just the tolerance keeps it."""
        return np.greater(violations / np.maximum(events, 1), self.tolerance)

    def describe(self, counts: Integers) -> str:
        """`130 of 1,200 events broke it (120 above 100, 10 missing)`."""
        found = sorted(self.violations(counts).items(), key=lambda item: -item[1])
        kinds = ", ".join(f"{count:,} {self.kinds[kind]}" for kind, count in found if count)
        text = f"{counts.sum() - counts[KEPT]:,} of {counts.sum():,} events broke it"
        return f"{text} ({kinds})" if kinds else text

    @property
    def allowance(self) -> str:
        return f"the contract allows {f'{100 * self.tolerance:g}%' if self.tolerance else 'none'}"

    def to_document(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("column", "low", "high", "values", "required")}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        limits = document["low"], document["high"]
        return cls(document["column"], *limits, tuple(document["values"]), document["required"])

    def _of_numbers(self, values: Floats) -> NDArray[np.int8]:
        outcomes = np.zeros(len(values), np.int8)
        if self.values:
            outcomes[~np.isin(values, _with_float32_copies(numbers(self.values)))] = _NOT_ALLOWED
        if self.low is not None:
            outcomes[values < _with_float32_copies(np.array([self.low])).min()] = _BELOW
        if self.high is not None:
            outcomes[values > _with_float32_copies(np.array([self.high])).max()] = _ABOVE
        outcomes[np.abs(values) >= LARGEST_VALUE] = _INVALID
        outcomes[np.isnan(values)] = _MISSING if self.required else KEPT
        return outcomes

    def _of_levels(self, column: Categories) -> NDArray[np.int8]:
        levels, outcomes = np.array(column.levels, object), np.zeros(len(column.levels), np.int8)
        if self.has_range:
            outcomes = self._of_numbers(numbers(column.levels))
        elif self.values:
            outcomes[self._allowed.index_levels(column.levels) >= len(self._allowed.levels)] = _NOT_ALLOWED
        outcomes[levels == np.array(INVALID, object)] = _INVALID
        outcomes[levels == np.array(MISSING, object)] = _MISSING if self.required else KEPT
        return outcomes

    @cached_property
    def _allowed(self) -> CategoricalBins:
        """An instant also as a reference of instants spells it."""
        return CategoricalBins(
            tuple(dict.fromkeys([*self.values, *filter(None, map(instant_name, self.values))]))
        )


def _with_float32_copies(limits: Floats) -> Floats:
    """A float32 of 0.1 is a little more than 0.1, and breaks no limit of 0.1."""
    fractions = limits[np.isfinite(limits) & (limits != np.round(limits))]
    return np.r_[limits, fractions.astype(np.float32)]  # type: ignore[no-any-return]
