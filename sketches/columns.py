"""Columns of values, and the one reading of a raw value that files, events and notebooks share."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
Vectors: TypeAlias = NDArray[np.float32]
"""By row and position: an embedding, or the descriptors of a text."""
Selection: TypeAlias = slice | Indices | Flags

MISSING = ""
INVALID = "\0invalid"
MISSING_SPELLINGS = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "null", "NULL", "None", "\\N"]
)
LONGEST_CATEGORY = 1000
"""Characters. A longer category is invalid."""

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+][0-9]+)?")
_PANDAS_NULLS = ("NAType", "NaTType")
_BOOLEANS = {"true": 1.0, "false": 0.0}
YES = frozenset(["1", "true", "yes", "y", "t", "positive"])
NO = frozenset(["0", "false", "no", "n", "f", "negative", "-1"])
"""How people spell the two answers, in lower case."""


@dataclass(frozen=True, slots=True)
class Categories:
    """A categorical column: row i holds `levels[codes[i]]`. Levels come from `category`, and may repeat."""

    codes: NDArray[np.integer[Any]]
    levels: Sequence[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Selection) -> "Categories":
        return Categories(self.codes[rows], self.levels)

    def compact(self) -> "Categories":
        """The same rows, with each level that occurs listed once, in order."""
        used = np.flatnonzero(np.bincount(self.codes)).tolist()
        position = {level: code for code, level in enumerate(sorted({self.levels[code] for code in used}))}
        recode = np.zeros(len(self.levels), np.int32)
        recode[used] = [position[self.levels[code]] for code in used]
        return Categories(recode[self.codes], list(position))

    def holds(self, level: str) -> Flags:
        return np.array([own == level for own in self.levels], np.bool_).take(self.codes)

    def level_counts(self) -> dict[str, int]:
        """How often each valid value occurs, in the order of their names."""
        column = self.compact()
        counts = zip(column.levels, np.bincount(column.codes).tolist(), strict=True)
        return {level: count for level, count in counts if level not in (MISSING, INVALID)}

    def tolist(self) -> list[str]:
        return [self.levels[code] for code in self.codes.tolist()]


Column: TypeAlias = NDArray[Any] | Categories
"""A numeric column is float64, with NaN for a missing value and infinity for an invalid one."""

Table: TypeAlias = Mapping[str, Column]
FeatureKind: TypeAlias = Literal["numeric", "categorical", "embedding", "text"]


def is_null(value: object) -> bool:
    """Missing by its type, as against by its spelling."""
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ in _PANDAS_NULLS


def number(value: object) -> float:
    """One raw value of a numeric column."""
    if isinstance(value, str):
        value = value.strip()
        if value in MISSING_SPELLINGS:
            return math.nan
        value = _BOOLEANS.get(value.lower(), value)
    try:
        return math.nan if value is None else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return math.nan if is_null(value) else math.inf


def category(value: object) -> str:
    """One raw value of a categorical column: 2, "2" and 2.0 agree, and so do True, "True" and "TRUE"."""
    if isinstance(value, str):
        text = value.strip()
        if text in MISSING_SPELLINGS:
            return MISSING
        if len(text) > LONGEST_CATEGORY:
            return INVALID
        if text.lower() in _BOOLEANS:
            return text.lower()
        return category(float(text)) if _NUMBER.fullmatch(text) else unicodedata.normalize("NFC", text)
    if value is None:
        return MISSING
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(value) if abs(int(value)) < 10**100 else INVALID
    if isinstance(value, float | np.floating):
        if not math.isfinite(value):
            return MISSING if math.isnan(value) else INVALID
        # Seven digits, so that float32 and float64 copies of a value agree.
        return str(int(value)) if value == int(value) else f"{value:.7g}"
    return INVALID if isinstance(value, list | dict | tuple | set | bytes) else category(str(value))


def raw_values(values: Any) -> Any:
    """Plain Python values. Arrow's own items are wrappers, in which a null would not be None."""
    as_list = getattr(values, "to_pylist", None) or getattr(values, "tolist", None)
    return as_list() if as_list else values


def numbers(values: Any) -> Floats:
    """Any sequence of raw values as a numeric column."""
    if getattr(getattr(values, "dtype", None), "kind", "O") in "fiub":
        return np.asarray(values, np.float64)
    if isinstance(values, Categories):
        return numbers(values.levels).take(values.codes)
    values = raw_values(values)
    if set(map(type, values)) <= {float, type(None)}:
        return np.array(values, np.float64)
    return np.fromiter(map(number, values), np.float64, len(values))


def _levels(values: Collection[Any]) -> list[str]:
    return list(map(category, values))


def categories(values: Any, read: Callable[[Collection[Any]], list[str]] = _levels) -> Categories:
    """Any sequence of raw values as a categorical column."""
    if isinstance(values, Categories):
        return values
    values = raw_values(values)
    try:
        distinct = dict.fromkeys(values)
    except TypeError:  # A list or an object stands where a value belongs.
        return categories(read(values), read)
    if (0 in distinct or 1 in distinct) and {bool} < set(map(type, values)) - {type(None)}:
        return categories(read(values), read)  # As keys, True and 1 would be one value.
    position = dict(zip(distinct, range(len(distinct)), strict=True))
    codes = np.fromiter(map(position.__getitem__, values), np.int32, len(values))
    return Categories(codes, read(distinct))


def row_count(table: Table) -> int:
    return len(next(iter(table.values()), ()))


def coordinates(table: Table) -> int:
    """The numbers in a row's vectors."""
    return sum(own.shape[1] for own in table.values() if not isinstance(own, Categories) and own.ndim > 1)


def take(table: Table, rows: Selection) -> dict[str, Column]:
    return {name: column[rows] for name, column in table.items()}


def compacted(table: Table) -> Table:
    """Without the levels that no row holds."""
    return {name: c.compact() if isinstance(c, Categories) else c for name, c in table.items()}


def concatenate(tables: Iterable[Table]) -> dict[str, Column]:
    """Tables with the same columns, end to end."""
    first, *rest = tables
    return {name: _join([column, *(table[name] for table in rest)]) for name, column in first.items()}


def _join(parts: Sequence[Any]) -> Column:
    if not isinstance(parts[0], Categories):
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    if all(part.levels is parts[0].levels for part in parts):
        return Categories(np.concatenate([part.codes for part in parts]), parts[0].levels)
    position: dict[str, int] = {}
    codes = [
        np.array([position.setdefault(level, len(position)) for level in part.levels], np.int32)[part.codes]
        for part in parts
    ]
    return Categories(np.concatenate(codes), list(position))
