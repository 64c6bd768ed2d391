"""What a case may carry besides its outputs: a sample weight, and amounts that price its error.

Their counters follow the task's own, in the same vector of integers. A number is cut into limbs of 30 bits,
so its sums need no unit and do not overflow, and taking a case back undoes it exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sketches.columns import Floats, Indices, Integers, Table, numbers
from sketches.sketch import LEAST_FOR_A_MEAN

WEIGHT = "@weight"
"""The name of the column of sample weights."""
ONE = ""
"""The basis of a cost that is the same for every case."""
LARGEST_AMOUNT = 1e12
HEAVIEST = 2.0**20
"""In units of the reference's usual weight."""

_LIMB = 2.0**30
_PLACES = _LIMB ** np.arange(-2, 5)
_LARGEST_LOSS = 2.0**50
"""A case that would cost more counts as this much, so that its cube fits the limbs."""
_POWERS, _KINDS = 3, 3
_LOSSES = _KINDS * _POWERS
_CASES, _PRICED, _LOSING, _EXPOSED, _EXPOSING, _BASIS_SUMS = (_LOSSES + i for i in (0, 1, 2, 5, 6, 7))
"""The sums of a basis, after its losses: the labelled cases with an amount, weighted and not; those of each
kind that add to a loss; and the predictions with an amount, weighted and not."""
_WEIGHT_SUMS = 2 * _POWERS + 1
"""For two kinds of outcome: labels, weights and squares. Then the labels without a usable weight."""

Addition: TypeAlias = tuple[Indices | int, Integers | int]
"""A cell, and what each row adds to it."""


class ErrorSums(NamedTuple):
    """Of one basis, before it is multiplied by a cost."""

    moments: Floats
    """Sums, squares and cubes, for each of: predictions too high, too low, and right."""
    cases: float
    """Labelled cases that have a decision and an amount. With weights, the sum of theirs."""
    priced: int
    """How many labelled cases have an amount: one that is not missing, negative or absurd."""
    values: tuple[int, ...] = (0, 0)
    """How many amounts or weights lie in the sum of each kind of error."""


@dataclass(frozen=True)
class Stakes:
    weight_unit: float | None = None
    """About the reference's mean weight. None without weights."""
    amounts: tuple[str, ...] = ()
    """The columns that costs may be read from."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (WEIGHT,) * bool(self.weight_unit) + self.amounts

    @property
    def bases(self) -> tuple[str, ...]:
        """Without weights, the task's own counters give a constant cost."""
        return (ONE,) * bool(self.weight_unit) + self.amounts

    def values(self, table: Table, rows: int) -> dict[str, Floats]:
        """Of its columns, with NaN for all that cannot be used."""
        found = {}
        for name in self.columns:
            own = numbers(table[name]) if name in table else np.full(rows, np.nan)
            most = HEAVIEST * (self.weight_unit or 1) if name == WEIGHT else LARGEST_AMOUNT
            found[name] = np.where((own >= 0) & (own <= most), own, np.nan)
        return found


@dataclass(frozen=True)
class StakeCells:
    """Where the counters of the stakes lie, how they are added to, and how they are read."""

    stakes: Stakes
    start: int
    """The width of the task's own counters. With weights, as many cells of fractions follow."""
    risks: int
    """How many groups of predictions have a chance of error of their own."""

    @property
    def width(self) -> int:
        return self._basis(len(self.stakes.bases))

    def of_amount(self, name: str) -> Indices:
        position = self.stakes.bases.index(name)
        return np.arange(self._basis(position), self._basis(position + 1))

    def weights(self, values: dict[str, Floats]) -> Floats:
        """In the unit. One that cannot be used is zero."""
        return np.nan_to_num(values[WEIGHT] / (self.stakes.weight_unit or 1))

    def weighed(self, cell: Indices | int, amounts: Floats) -> Iterator[Addition]:
        """A term of the task, once multiplied by the weights."""
        whole = np.trunc(amounts)
        yield cell, whole.astype(np.int64)
        yield cell + self.start, np.rint((amounts - whole) * _LIMB).astype(np.int64)

    def of_weights(self, values: dict[str, Floats], truths: Floats) -> Iterator[Addition]:
        weights, first = self.weights(values), (truths == 1) * _POWERS
        for power, own in enumerate((np.ones(len(weights)), weights, weights**2)):
            yield from _limbs(2 * self.start, first + power, own)
        yield from _limbs(2 * self.start, 2 * _POWERS, np.isnan(values[WEIGHT]).astype(np.float64))

    def of_errors(self, values: dict[str, Floats], kinds: Indices, sizes: Floats) -> Iterator[Addition]:
        """A row without a decision has NaN for its size."""
        is_decided = ~np.isnan(sizes)
        for start, weights, amounts in self._priced(values):
            loss = np.nan_to_num(np.minimum(weights * amounts * sizes, _LARGEST_LOSS))
            for power, own in enumerate((loss, loss * loss, loss * loss * loss)):
                yield from _limbs(start, kinds * _POWERS + power, own)
            yield from _limbs(start, _CASES, weights * (is_decided & ~np.isnan(amounts)))
            yield from _limbs(start, _PRICED, (~np.isnan(amounts)).astype(np.float64))
            yield from _limbs(start, _LOSING + kinds, (loss > 0).astype(np.float64))

    def of_predictions(self, values: dict[str, Floats], risks: Indices) -> Iterator[Addition]:
        """A row without a score has a negative risk."""
        for start, weights, amounts in self._priced(values):
            known = (risks >= 0) & ~np.isnan(amounts)
            yield from _limbs(start, _EXPOSED, weights * known)
            exposed = np.minimum(np.where(known, weights * amounts, 0), _LARGEST_LOSS)
            yield from _limbs(start, _EXPOSING, (exposed > 0).astype(np.float64))
            whole, cell = np.trunc(exposed), self._exposure(start) + 2 * risks.clip(0)
            yield cell, whole.astype(np.int64)
            yield cell + 1, np.rint((exposed - whole) * _LIMB).astype(np.int64)

    def weight_sums(self, counts: NDArray[Any]) -> Floats:
        """Labels, weights and their squares: for all labels but those of class 1, and for those."""
        return _sums(counts, 2 * self.start, 2 * _POWERS).reshape(2, _POWERS)

    def unweighted(self, counts: NDArray[Any]) -> int:
        return int(_sums(counts, 2 * self.start, _WEIGHT_SUMS)[-1])

    def weighted(self, counts: NDArray[Any]) -> Floats:
        """The task's own counters."""
        return counts[: self.start] + counts[self.start : 2 * self.start] / _LIMB  # type: ignore[no-any-return]

    def errors(self, counts: NDArray[Any], basis: str) -> ErrorSums:
        sums, unit = _sums(counts, self._start_of(basis), _BASIS_SUMS), self.stakes.weight_unit or 1
        moments = sums[:_LOSSES].reshape(_KINDS, _POWERS) * unit ** np.arange(1.0, _POWERS + 1)
        values = tuple(map(round, sums[_LOSING : _LOSING + 2]))
        return ErrorSums(moments, float(sums[_CASES] * unit), round(sums[_PRICED]), values)

    def exposure(self, counts: NDArray[Any], basis: str) -> tuple[Floats, float]:
        """The amounts predicted on in each group of risk, and their cases: none if they are too few."""
        start, unit = self._start_of(basis), self.stakes.weight_unit or 1
        by_risk = counts[self._exposure(start) :][: 2 * self.risks].reshape(-1, 2) @ np.array([1, 1 / _LIMB])
        sums = _sums(counts, start, _BASIS_SUMS)
        return by_risk * unit, float(sums[_EXPOSED] * unit * (sums[_EXPOSING] >= LEAST_FOR_A_MEAN))

    def _priced(self, values: dict[str, Floats]) -> Iterator[tuple[int, Floats, Floats]]:
        ones = np.ones(len(next(iter(values.values()))))
        weights = self.weights(values) if self.stakes.weight_unit else ones
        for i, basis in enumerate(self.stakes.bases):
            yield self._basis(i), weights, values.get(basis, ones)

    def _start_of(self, basis: str) -> int:
        return self._basis(self.stakes.bases.index(basis))

    def _basis(self, position: int) -> int:
        first = 2 * self.start + _WEIGHT_SUMS * len(_PLACES) if self.stakes.weight_unit else self.start
        return first + position * (self._exposure(0) + 2 * self.risks)

    def _exposure(self, start: int) -> int:
        return start + _BASIS_SUMS * len(_PLACES)


def weight_unit(weights: Any) -> float:
    """A power of two, so that dividing by it loses nothing. Raises ValueError if no weight can be used."""
    weights = numbers(weights)
    if not len(weights := weights[(weights > 0) & np.isfinite(weights)]):
        raise ValueError("no row has a weight above zero")
    usual = weights[weights <= HEAVIEST * np.median(weights)].mean()
    return float(2.0 ** np.rint(np.log2(usual)))


def _limbs(start: int, position: Indices | int, values: Floats) -> Iterator[Addition]:
    """Of values that are not negative. A limb that is zero in every row is left out."""
    first, left = start + position * len(_PLACES), values
    for limb in reversed(range(len(_PLACES))):
        if left.max(initial=0) >= _PLACES[limb]:
            digits = np.floor(left / _PLACES[limb])
            left = left - digits * _PLACES[limb]
            yield first + limb, digits.astype(np.int64)


def _sums(counts: NDArray[Any], start: int, number: int) -> Floats:
    limbs = counts[start : start + number * len(_PLACES)].reshape(number, -1)
    return np.maximum(limbs @ _PLACES, 0)  # type: ignore[no-any-return]
