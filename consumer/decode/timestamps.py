"""Raw timestamps as instants: ISO 8601, its bare digits, or a count of seconds to nanoseconds since 1970."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumer.times import DAY, HOUR, MINUTE, SECOND, parse_instant
from sketches.columns import Flags, Integers

UNREADABLE = -(2**63)
"""The instant of a timestamp that is missing or cannot be read."""

LAST_INSTANT = parse_instant("9999-12-31T23:59:59.999")
FIRST_INSTANT = parse_instant("0001-01-01")
# Counts below these are seconds, milliseconds and microseconds: each unit serves from 1973 to 5138.
_UNIT_BOUNDS = np.array([10**11, 10**14, 10**17])
_MULTIPLIERS, _DIVISORS = np.array([1000, 1, 1, 1]), np.array([1, 1, 1000, 1_000_000])
_DIGIT_FORMS = (8, 12, 14, 17)
"""How many digits a time has down to its day, minute, second and millisecond."""
_LONGEST = 64
_FEW = 24
_COUNT = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_SHAPE = re.compile(rb"0000-00-00[T ]00:00:00(?P<fraction>\.0{1,9})?(?:Z|(?P<zone>[-+]00:?00))?")
_DECIMAL = re.compile(rb"0{1,20}\.0{1,20}")
_ZEROED = bytes.maketrans(b"123456789", b"000000000")


def instants(values: Any) -> Integers:
    """Any sequence of raw timestamps as milliseconds, rounded down. A time without a zone is UTC."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "M":
            return values.astype("datetime64[ms]").astype(np.int64)
        if values.dtype.kind in "if":
            return _from_counts(values.astype(np.int64 if values.dtype.kind == "i" else np.float64))
        values = values.tolist()
    if len(values) > _FEW and type(values[0]) is str:
        with suppress(TypeError):  # Unless they are all strings.
            return _from_texts(values, ("\n".join(values) + "\n").encode("ascii", "replace"))
    kinds = set(map(type, values))
    if len(kinds) > 1:
        return _in_groups(values, np.fromiter(map(id, map(type, values)), np.int64, len(values)))
    if kinds == {float}:
        return _from_counts(np.array(values))
    if kinds == {int}:
        try:
            return _from_counts(np.fromiter(values, np.int64, len(values)))
        except OverflowError:
            return instants([value if abs(value) < 2**63 else None for value in values])
    return np.fromiter(map(_instant, values), np.int64, len(values))


def _instant(value: object) -> int:
    if isinstance(value, date):
        value = value.isoformat()
    if not isinstance(value, str) or len(value) > _LONGEST:
        return UNREADABLE
    text = value.strip()
    if count := _COUNT.fullmatch(text):
        return int(instants([float(text) if count.lastindex else int(text)])[0])
    try:
        instant = parse_instant(text.upper().removesuffix(" UTC"))
    except ValueError:
        return UNREADABLE
    return instant if FIRST_INSTANT <= instant <= LAST_INSTANT else UNREADABLE


def _in_groups(values: Sequence[object], groups: NDArray[Any]) -> Integers:
    boxed = np.fromiter(values, object, len(values))
    result = np.empty(len(values), np.int64)
    order = np.argsort(groups, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        result[rows] = instants(boxed[rows])
    return result


def from_digits(counts: NDArray[Any]) -> Integers:
    """Times from 1900 to 2100, written as 20260301, 202603010930, 20260301093000 or with milliseconds."""
    digits = np.zeros(len(counts), np.int64)
    for length in _DIGIT_FORMS:
        fits = (counts >= 19 * 10 ** (length - 2)) & (counts < 2101 * 10 ** (length - 4))
        digits[fits] = counts[fits].astype(np.int64) * 10 ** (17 - length)
    if not digits.any():
        return np.full(len(counts), UNREADABLE)
    parts = [digits // 10**13, *(digits // 10**place % 100 for place in (11, 9, 7, 5, 3))]
    result, good = _from_parts(*parts)
    return np.where(good, result + digits % 1000, UNREADABLE)


def _from_counts(counts: NDArray[Any]) -> Integers:
    """As counts since 1970, times in digits would lie in 1970, in 1976 or beyond 2500."""
    are_integers = counts.dtype.kind == "i" and len(counts) > 0
    if are_integers and 10**12 <= counts.min() <= counts.max() < 10**13:
        return counts  # They are milliseconds already.
    spelled = from_digits(counts)
    is_spelled, since_1970 = spelled != UNREADABLE, _since_1970(counts)
    if np.count_nonzero(is_spelled) * 2 <= np.count_nonzero(since_1970 != UNREADABLE):
        is_spelled &= counts > 10**13  # Among counts from a start of their own, a few fit by chance.
    return np.where(is_spelled, spelled, since_1970)


def _since_1970(counts: NDArray[Any]) -> Integers:
    readable = (counts > -(2**63)) & (counts < 2.0**63)
    counts = np.where(readable, counts, 0)
    unit = np.searchsorted(_UNIT_BOUNDS, np.abs(counts), side="right")
    if counts.dtype.kind == "f":
        # Through whole microseconds, because the float nearest to 1.001 lies just below it.
        counts = np.where(unit == 0, np.rint(counts * 1e6) // 1000, counts // _DIVISORS[unit])
    else:
        counts = counts * _MULTIPLIERS[unit] // _DIVISORS[unit]
    return np.where(readable & (counts >= FIRST_INSTANT), counts.astype(np.int64), UNREADABLE)


def _from_texts(texts: Sequence[str], lines: bytes) -> Integers:
    """Texts that differ only in their digits are read together, as a matrix of characters."""
    shapes = lines.translate(_ZEROED)
    shape = shapes[: shapes.index(b"\n")]
    if len(shapes) != (len(shape) + 1) * len(texts) or shapes != (shape + b"\n") * len(texts):
        each = shapes.split(b"\n")[:-1]
        if len(each) != len(texts):
            return instants([text.replace("\n", " ") for text in texts])
        codes = {shape: code for code, shape in enumerate(set(each))}
        return _in_groups(texts, np.fromiter(map(codes.__getitem__, each), np.int64, len(each)))
    if _DECIMAL.fullmatch(shape):
        return _from_counts(np.fromiter(map(float, texts), np.float64, len(texts)))
    result, read = _from_characters(np.frombuffer(lines, np.uint8).reshape(len(texts), -1), shape)
    rest = np.flatnonzero(~read).tolist()
    result[rest] = [_instant(texts[row]) for row in rest]
    return result


def _from_characters(characters: NDArray[np.uint8], shape: bytes) -> tuple[Integers, Flags]:
    """The instants of texts that differ only in their digits, and which of them could be read."""
    digits = np.ascontiguousarray(characters.T) - np.uint8(ord("0"))

    def number(start: int, end: int) -> Integers:
        total = digits[start].astype(np.int64 if end - start > 4 else np.int32)
        for place in digits[start + 1 : end]:
            total = total * 10 + place
        return total  # type: ignore[no-any-return]

    if shape.isdigit() and len(shape) <= 19:
        return _from_counts(number(0, len(shape))), (digits[0] < 9) | (len(shape) < 19)
    match = _SHAPE.fullmatch(shape)
    if not match:
        return np.zeros(len(characters), np.int64), np.zeros(len(characters), np.bool_)
    result, good = _from_parts(number(0, 4), *(number(start, start + 2) for start in (5, 8, 11, 14, 17)))
    if match["fraction"]:
        places = min(len(match["fraction"]) - 1, 3)
        result += number(20, 20 + places) * 10 ** (3 - places)
    if match["zone"]:
        start, end = match.span("zone")
        hours, minutes = number(start + 1, start + 3), number(end - 2, end)
        good &= (hours < 24) & (minutes < 60)
        result += (hours * HOUR + minutes * MINUTE) * (1 if match["zone"].startswith(b"-") else -1)
    return result, good


def _from_parts(*parts: Integers) -> tuple[Integers, Flags]:
    year, month, day, hour, minute, second = parts
    months = np.clip((year - 1900) * 12 + month - 1, 0, len(_month_starts()) - 2)
    days = _month_starts()[months] + day - 1
    good = (year >= 1900) & (year < 2300) & (month >= 1) & (month <= 12) & (day >= 1)
    good &= (days < _month_starts()[months + 1]) & (hour < 24) & (minute < 60) & (second < 60)
    return days * DAY + (hour * HOUR + minute * MINUTE + second * SECOND), good


@lru_cache(1)
def _month_starts() -> Integers:
    return np.arange("1900-01", "2300-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
