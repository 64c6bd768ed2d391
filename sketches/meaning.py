"""How a reference reads one column. The reference stores it, so that files and events agree with it."""

from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketches.columns import (
    MISSING,
    MISSING_SPELLINGS,
    Categories,
    Column,
    FeatureKind,
    Floats,
    categories,
    category,
    is_null,
    numbers,
    raw_values,
)
from sketches.descriptors import descriptors
from sketches.durations import seconds
from sketches.vectors import vectors

NULL_WORDS = MISSING_SPELLINGS - {""}

Form = Literal["plain", "stored", "seconds", "half", "text", "instant"]
"""
- `plain`: as `sketches.columns` reads a value.
- `stored`: the same, but half precision counts to its last binary digit. Release 0.1 read all columns so.
- `seconds`: durations or times of day.
- `half`: the reference held half precision, so every value is rounded to that.
- `text`: categories from a format with a null of its own, where `NA` and `None` are words like any other.
- `instant`: categories that are dates or points in time, which each writer spells in its own way.
"""


class Meaning(NamedTuple):
    form: Form = "plain"
    words: frozenset[str] = frozenset()
    """The spellings of a missing value that the reference holds as categories. They are so even in CSV."""
    width: int = 0
    """Of an embedding."""

    @property
    def kept_words(self) -> frozenset[str]:
        return NULL_WORDS if self.form == "text" else self.words

    def without_nulls(self) -> "Meaning":
        """For CSV, where a word has to stand for a missing value."""
        return Meaning("plain", self.words) if self.form == "text" else self

    def levels(self, values: Collection[Any]) -> list[str]:
        """Each value's category."""
        if self.form == "instant":
            return [instant_name(level) or level for level in map(category, values)]
        levels = list(map(category, map(seconds, values) if self.form == "seconds" else values))
        if not (words := self.kept_words):
            return levels
        return [level or _kept(value, words) for level, value in zip(levels, values, strict=True)]

    def category(self, value: object) -> str:
        return self.levels([value])[0]

    def categories(self, values: Any) -> Categories:
        return categories(values, self.levels)

    def numbers(self, values: Any) -> Floats:
        if self.form != "seconds":
            return self.rounded(numbers(values))
        if getattr(getattr(values, "dtype", None), "kind", "O") == "m":
            return np.asarray(values) / np.timedelta64(1, "s")  # type: ignore[no-any-return]
        return np.array(list(map(seconds, raw_values(values))), np.float64)

    def column(self, kind: FeatureKind, values: Any) -> Column:
        if kind == "embedding":
            return vectors(values if isinstance(values, np.ndarray) else raw_values(values), self.width)
        if kind == "text":
            return descriptors(raw_values(values))
        return self.numbers(values) if kind == "numeric" else self.categories(values)

    def rounded(self, values: Floats) -> Floats:
        if self.form != "half":
            return values
        with np.errstate(over="ignore"):
            halves = half_decimals(values.astype(np.float16))
        return np.where(np.isinf(halves), values, halves)


PLAIN = Meaning()


def meaning_of(values: Any) -> Meaning:
    """By the type of a sequence in memory."""
    if isinstance(values, Categories):
        return PLAIN
    kind = str(getattr(values, "dtype", getattr(values, "type", ""))).lower()
    first = next((value for value in raw_values(values[:1000]) if not is_null(value)), None)
    if kind.startswith("timedelta") or isinstance(first, time | timedelta):
        return Meaning("seconds")
    if kind in ("float16", "halffloat"):
        return Meaning("half")
    if isinstance(first, date):
        return Meaning("instant")
    return Meaning("text") if isinstance(first, str) else PLAIN


def instant_name(text: str) -> str | None:
    """One spelling for all of ISO 8601's with dashes: in UTC, and midnight as its date."""
    try:
        when = datetime.fromisoformat(text.strip())
        when = when.astimezone(UTC).replace(tzinfo=None) if when.tzinfo else when
    except (ValueError, OverflowError):
        return None
    return when.isoformat(" ").removesuffix(" 00:00:00") if text.count("-") > 1 else None


def half_decimals(halves: NDArray[np.float16]) -> Floats:
    """The shortest decimals that round to these: 0.1, and not 0.0999755859375."""
    return _decimals()[halves.view(np.uint16)]


def is_widened_half(values: Floats) -> bool:
    """Whether these were half precision once. Eighths and the like fit that by chance, and prove nothing."""
    with np.errstate(over="ignore"):
        halves = values.astype(np.float16).astype(np.float64)
    return bool((np.abs(values - halves) <= 1e-7 * np.abs(values) + 1e-10).all() and (halves * 128 % 1).any())


def narrowed(values: Floats) -> Floats:
    """Half precision that a writer has widened, as its decimals. Only a whole column can show that."""
    if not all(is_widened_half(some[np.isfinite(some)]) for some in (values[:1000], values)):
        return values
    return half_decimals(values.astype(np.float16))


def _kept(value: object, words: frozenset[str]) -> str:
    return value.strip() if isinstance(value, str) and value.strip() in words else MISSING


@cache
def _decimals() -> Floats:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(str).astype(np.float64)
