"""What every task shares: rows become terms, terms add into a vector of integers, vectors give measures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import starmap
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sketches.columns import MISSING, Flags, Floats, Indices, Integers, Table, categories, numbers
from sketches.performance.estimates import Estimate
from sketches.performance.stakes import ONE, ErrorSums, StakeCells, Stakes

Task: TypeAlias = Literal["binary", "multiclass", "regression"]

# The cells that every task's counters start with.
PREDICTIONS, LABELLED = 0, 1
DELAYS = slice(2, 4)
"""Sums of seconds: for all labels but those of class 1, and for those."""
SHARED_CELLS = 4

UNDECIDED = -1


class Outputs(NamedTuple):
    """What a model said about each row."""

    score: NDArray[np.floating[Any]]
    """Its score or, in a regression, its prediction. NaN when there is none."""
    decision: NDArray[np.int16]
    """The position of the class that it chose, or UNDECIDED."""
    codes: NDArray[np.bytes_] | None = None
    """Its probability for each class, packed into the scorer's `code_bytes`."""

    def where(self, kept: Flags) -> "Outputs":
        return Outputs(
            self.score[kept], self.decision[kept], None if self.codes is None else self.codes[kept]
        )


class Term(NamedTuple):
    """Each row adds an amount to a cell."""

    cell: Indices | int
    amount: Integers | int = 1


@dataclass(frozen=True)
class Scorer(ABC):
    """Counters are integers, sums included (in fixed point), so that the order of adding never shows."""

    task: ClassVar[Task]
    precision: ClassVar[str] = "<f4"
    """The type that holds a score or a label without changing any counter."""

    stakes: Stakes | None = field(default=None, kw_only=True)
    """With these, counters are wider, and a task reads its own through `effective`."""

    @property
    @abstractmethod
    def own_width(self) -> int:
        """The number of the task's own cells."""

    @cached_property
    def width(self) -> int:
        return self.stake_cells.width if self.stake_cells else self.own_width

    @cached_property
    def stake_cells(self) -> StakeCells | None:
        return StakeCells(self.stakes, self.own_width, self.risks) if self.stakes else None

    @property
    def is_weighted(self) -> bool:
        return bool(self.stakes and self.stakes.weight_unit)

    @property
    @abstractmethod
    def watched(self) -> tuple[str, ...]:
        """The measures that alerts watch, the most telling first."""

    def limit_unit(self, usual: float) -> float:
        """What the limits on a watched measure are parts of, given its usual value."""
        return 1.0

    @property
    def reads_numbers(self) -> bool:
        """Whether the model's main output is a number, as against a class."""
        return True

    @property
    def code_bytes(self) -> int:
        return 0

    @abstractmethod
    def truths(self, labels: Any) -> Floats:
        """Raw labels as numbers: NaN for a missing one, infinity for one that is unknown."""

    @abstractmethod
    def outputs(self, score: Any = None, prediction: Any = None) -> Outputs:
        """From the raw columns, of which there is at least one."""

    def prediction_terms(self, outputs: Outputs) -> list[Term]:
        return [Term(PREDICTIONS)]

    @abstractmethod
    def label_terms(self, outputs: Outputs, truths: Floats) -> list[Term]:
        """For rows whose labels are known."""

    def terms(self, outputs: Outputs, carried: dict[str, Floats], truths: Floats | None = None) -> list[Term]:
        """Of predictions or, with `truths`, of their labels. `carried` holds the stakes' usable values."""
        terms = self.prediction_terms(outputs) if truths is None else self.label_terms(outputs, truths)
        if not (cells := self.stake_cells):
            return terms
        if self.is_weighted:
            weights, own, terms = cells.weights(carried), terms, []
            for term in own:
                is_shared = isinstance(term.cell, int) and term.cell < SHARED_CELLS
                terms += (
                    [term] if is_shared else starmap(Term, cells.weighed(term.cell, term.amount * weights))
                )
            terms += [] if truths is None else starmap(Term, cells.of_weights(carried, truths))
        if truths is None:
            terms += starmap(Term, cells.of_predictions(carried, self.risk_of(outputs)) if self.risks else ())
        elif errors := self.errors(outputs, truths):
            terms += starmap(Term, cells.of_errors(carried, *errors))
        return terms

    @property
    def risks(self) -> int:
        """How many groups of predictions have a chance of error of their own."""
        return 0

    def risk_of(self, outputs: Outputs) -> Indices:
        """Each row's group, or a negative number."""
        return np.full(len(outputs.decision), -1)

    def errors(self, outputs: Outputs, truths: Floats) -> tuple[Indices, Floats] | None:
        """Whether each row is too high (0), too low (1) or right (2), and the units that a cost applies to.

        None for a task whose errors have no two sides.
        """
        return None

    def error_sums(self, counts: NDArray[Any], basis: str = ONE) -> ErrorSums:
        if self.stake_cells and basis in self.stake_cells.stakes.bases:
            return self.stake_cells.errors(counts, basis)
        return self.own_error_sums(counts)

    def own_error_sums(self, counts: NDArray[Any]) -> ErrorSums:
        """From the task's own counters."""
        return ErrorSums(np.zeros((3, 3)), 0, 0)

    @property
    def without_amounts(self) -> Self:
        """Its cells are the first of these."""
        unit = self.stakes.weight_unit if self.stakes else None
        return replace(self, stakes=Stakes(unit) if unit else None)

    def cells_in(self, other: "Scorer") -> Indices:
        """Where each cell lies in a scorer that differs only in its amounts; negative where it has none."""
        cells, shared = np.full(self.width, -1), self.without_amounts.width
        cells[:shared] = np.arange(shared)
        if (own := self.stake_cells) and (theirs := other.stake_cells):
            for name in {*own.stakes.amounts} & {*theirs.stakes.amounts}:
                cells[own.of_amount(name)] = theirs.of_amount(name)
        return cells

    def effective(self, counts: NDArray[Any]) -> NDArray[Any]:
        """The task's own counters. Weighted ones are scaled to add up to Kish's effective sample size."""
        if not self.stake_cells or len(counts) == self.own_width:
            return counts
        if not self.is_weighted:
            return counts[: self.own_width]
        _, total, squares = self.stake_cells.weight_sums(counts).sum(axis=0)
        own = self.stake_cells.weighted(counts) * (total / squares if squares else 1)
        own[:SHARED_CELLS] = counts[:SHARED_CELLS]
        own[LABELLED] = total**2 / squares if squares else 0
        return own

    def effective_labels(self, counts: NDArray[Any]) -> float:
        """How many labels of equal weight would tell as much."""
        return float(self.effective(counts)[LABELLED])

    @abstractmethod
    def measure(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        """Every measure that these counters can give."""

    def glance(self, counts: NDArray[Any]) -> dict[str, Estimate]:
        """At least the measures that are watched, for callers that come often."""
        return self.measure(counts)

    def calibrate(self, counts: NDArray[Any]) -> Floats | None:
        """What each score meant in these labels, for `estimate`. None if there are no scores."""
        return None

    def estimate(self, counts: NDArray[Any], chances: Floats) -> dict[str, float]:
        """What to expect without labels, if each score still means the chance that it meant."""
        return {}

    def has_every_outcome(self, counts: NDArray[Any]) -> bool:
        """Whether there are enough labels of each kind to compare their delays."""
        return True

    def has_uneven_delays(self, counts: NDArray[Any]) -> bool:
        """Whether one outcome is known much sooner than another, as a click is sooner than its absence."""
        return False

    def mean_delays(self, counts: NDArray[Any]) -> Floats:
        """In seconds, for each kind of label that is timed apart."""
        return np.array([counts[DELAYS].sum() / max(counts[LABELLED], 1)])

    def is_tested(self, term: Term) -> bool:
        """Whether alerts and reviews need its counters."""
        return True

    def class_counts(self, counts: NDArray[Any]) -> Mapping[str, float]:
        """Labels by class, for the classes whose share is worth watching."""
        return {}

    def without_debts(self, counts: NDArray[Any]) -> NDArray[Any]:
        """A copy that can be measured, of counters from which more may have been taken than was added."""
        return np.maximum(counts, 0)  # type: ignore[no-any-return]

    def count(
        self, labels: Any, score: Any = None, prediction: Any = None, stakes: Table | None = None
    ) -> Integers:
        """The counters of some rows. Counters of one scorer add with `+`."""
        outputs = self.outputs(score, prediction)
        rows = np.zeros(len(outputs.score), np.intp)
        return self.count_groups(self.truths(labels), outputs, rows, 1, stakes)[0]  # type: ignore[no-any-return]

    def count_groups(
        self, truths: Floats, outputs: Outputs, group: Indices, groups: int, stakes: Table | None = None
    ) -> Integers:
        """`stakes` holds the columns that the scorer's own name."""
        carried = self.stakes.values(stakes or {}, len(truths)) if self.stakes else {}
        counts = np.zeros((groups, self.width), np.int64)
        add_terms(counts, group, self.terms(outputs, carried))
        known = np.isfinite(truths)
        carried = {name: own[known] for name, own in carried.items()}
        add_terms(counts, group[known], self.terms(outputs.where(known), carried, truths[known]))
        return counts

    def to_document(self) -> dict[str, Any]:
        """Counters are keyed by it, so one without stakes keeps the document that it always had."""
        return {"task": self.task} | {k: v for k, v in asdict(self).items() if k != "stakes" or v}


def add_terms(counts: Integers, line: Indices, terms: Iterable[Term]) -> None:
    """Add each row's terms to its line of `counts`, which is contiguous and has cells on its last axis."""
    flat, start = counts.reshape(-1), line * counts.shape[-1]
    for cell, amount in terms:
        np.add.at(flat, start + cell, amount)


def delay_term(truths: Floats, seconds: Integers) -> Term:
    return Term(DELAYS.start + (truths == 1), seconds)


def fixed_point(values: NDArray[Any], unit: float) -> Integers:
    return np.rint(values / unit).astype(np.int64)  # type: ignore[no-any-return]


def positions(values: Any, position_of: Callable[[str], int | None]) -> Floats:
    """Each raw value's class: NaN for a missing value, infinity for one of no known class."""
    column = categories(values)
    found = [np.nan if level == MISSING else position_of(level) for level in column.levels]
    return np.array([np.inf if at is None else at for at in found], np.float64).take(column.codes)


def decisions(classes: Floats) -> NDArray[np.int16]:
    return np.where(np.isfinite(classes), classes, UNDECIDED).astype(np.int16)


def finite(values: Any, precision: str) -> NDArray[np.floating[Any]]:
    """Raw numbers, with NaN for all that are missing or invalid."""
    with np.errstate(over="ignore"):
        rounded = numbers(values).astype(precision)
    rounded[~np.isfinite(rounded)] = np.nan
    return rounded
