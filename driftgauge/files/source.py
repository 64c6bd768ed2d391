"""What the reader of each file format is given, and what it delivers."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple, Protocol, TypeAlias

from consumer.errors import InputError

RawCells: TypeAlias = Any
"""A pyarrow array: text, numbers, booleans, times, durations or nulls, or an embedding's lists."""

MOST_COLUMNS = 10_000
MOST_PARTS = 4096
"""A longer list, or an object with more keys, is one invalid value and not that many columns."""
BATCH_CELLS = 1_500_000

_MOST_BROKEN_SHARE = 0.05
_FEW_BROKEN = 3
_COPY = re.compile(r"(.*) \(namesake \d+\)(\..*)?", re.DOTALL)


class NoRowsError(InputError):
    pass


class CellBatch(NamedTuple):
    rows: int
    columns: dict[str, RawCells]
    """A column that no row of this batch has may be absent."""
    done: float
    """The share of the file that has been read."""


class BrokenLines:
    """The lines of one pass that are not rows. A few are skipped; many mean that the file is misread."""

    def __init__(self) -> None:
        self.count = 0
        self.first = ""

    def add(self, description: str, count: int = 1) -> None:
        self.count += count
        self.first = self.first or description

    def check(self, file: str, rows: int) -> None:
        if self.count > max(_FEW_BROKEN if rows else 0, _MOST_BROKEN_SHARE * rows):
            raise InputError(f"{file}: too many lines cannot be read. The first: {self.first}")


class FileFormat(Protocol):
    has_fixed_columns: bool
    """Whether every batch has every column."""
    has_nulls: bool
    """Whether the format has a null of its own, so that no word need stand for one."""
    broken: BrokenLines
    """Of the latest whole pass."""
    notes: list[str]
    """What was passed over, for the user to know."""

    def batches(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        """At least these columns, or all of them."""


def quoted(value: object) -> str:
    """A cell, short and inert enough for a message."""
    text = str(value).strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def told_apart(names: Collection[str]) -> list[str]:
    """Two columns `id` become `id (namesake 1)` and `id (namesake 2)`: neither has the better claim."""
    copies, seen = Counter(names), defaultdict[str, Iterator[int]](lambda: count(1))
    return [f"{name} (namesake {next(seen[name])})" if copies[name] > 1 else name for name in names]


def shared_names(names: Iterable[str]) -> dict[str, str]:
    """The columns that were `told_apart`, each with the name that it had."""
    return {match[0]: match[1] for match in map(_COPY.fullmatch, names) if match}


def holders(names: Collection[str]) -> set[str]:
    """Each dotted name, and every name that it may be nested in."""
    return {name[:end] for name in names for end, mark in enumerate(f"{name}.") if mark == "."}
