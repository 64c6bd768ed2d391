"""Lengths of time and times of day as seconds, however a library has spelled them."""

import math
import re
from collections.abc import Iterable
from datetime import time, timedelta

from sketches.columns import number

_DAY = 86_400
_AMOUNT = r"-?\d+(?:[.,]\d+)?"
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": _DAY}
_ISO = re.compile(
    rf"(-)?P(?=.*\d)(?:({_AMOUNT})Y)?(?:({_AMOUNT})M)?(?:({_AMOUNT})W)?(?:({_AMOUNT})D)?"
    rf"(?:T(?:({_AMOUNT})H)?(?:({_AMOUNT})M)?(?:({_AMOUNT})S)?)?"
)
_ISO_UNITS = (360 * _DAY, 30 * _DAY, 7 * _DAY, _DAY, 3600, 60, 1)
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? ?)?(?:([-+])?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?: ?([AP])M)?)?",
    re.IGNORECASE,
)
_TERM = re.compile(rf"({_AMOUNT})({'|'.join(_UNITS)}) ?")
_TERMS = re.compile(rf"(?:{_TERM.pattern})+")
_DOUBTFUL = re.compile(rf"{_AMOUNT}m|\d+[dhs]|\d:\d\d|P\d+[YMWD]")
_LONGEST = 80


def seconds(value: object) -> float:
    """One raw value of a column of durations. A bare number is seconds already."""
    if isinstance(value, time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    if isinstance(value, timedelta):
        return value.total_seconds()
    spelled = spelled_seconds(value) if isinstance(value, str) else None
    return number(value) if spelled is None else spelled


def spelled_seconds(text: str) -> float | None:
    """ISO 8601, `1 days 02:03:04` (Python, pandas, PostgreSQL) or `1h 2m 3.5s` (polars, Go, Protobuf)."""
    text = text.strip()
    if not 1 < len(text) <= _LONGEST:
        return None
    if match := _ISO.fullmatch(text):
        sign, *amounts = match.groups("0")
        return _total(zip(amounts, _ISO_UNITS, strict=True)) * (-1 if sign == "-" else 1)
    if match := _CLOCK.fullmatch(text):
        days, sign, hours, minutes, rest, half = match.groups("0")
        hours = hours if half == "0" else str(int(hours) % 12 + 12 * (half in "pP"))
        way = -1 if sign == "-" else 1
        return _total([(days, _DAY), (hours, 3600 * way), (minutes, 60 * way), (rest, way)])
    if _TERMS.fullmatch(text):  # Go writes one sign for all terms, and polars one for each.
        total = _total((amount.lstrip("-"), _UNITS[unit]) for amount, unit in _TERM.findall(text))
        return -total if text[0] == "-" else total
    return None


def is_plainly_duration(text: str) -> bool:
    """`5m` may be metres, `20s` an age group, `2:10` a result and `P1D` a product."""
    return spelled_seconds(text) is not None and not _DOUBTFUL.fullmatch(text.strip())


def _total(terms: Iterable[tuple[str, float]]) -> float:
    return round(math.fsum(float(amount.replace(",", ".")) * unit for amount, unit in terms), 9)
