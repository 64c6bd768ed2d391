"""A column of times, however it is spelled. The whole column gets one reading."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import types

from consumer.decode.timestamps import FIRST_INSTANT, LAST_INSTANT, UNREADABLE, from_digits, instants
from consumer.errors import InputError
from consumer.times import DAY, SECOND
from driftgauge.files.cells import as_numbers, distinct, is_text, ordinary
from driftgauge.files.source import RawCells, quoted
from sketches.columns import Floats, Integers

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED = rf"(?P<month>{'|'.join(MONTHS)})[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:[t, ]+(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<zone>[-+]\d\d:?\d\d))?)?"
)
_EITHER_ORDER = re.compile(rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)(?P=mark){_YEAR}{_CLOCK}")
_SPELLINGS = [
    _EITHER_ORDER,
    re.compile(rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_CLOCK}"),
    re.compile(rf"(?:[a-z]+, )?(?P<day>\d\d?)\.?[- /]?{_NAMED}[- /,]*{_YEAR}{_CLOCK}"),
    re.compile(rf"(?:[a-z]+, )?{_NAMED} (?P<day>\d\d?),? {_YEAR}{_CLOCK}"),
]
_SERIAL_OF_1970 = 25569
SERIALS = (29221, 73051)
"""Spreadsheets' numbers for the days from 1980 to 2100. As seconds, they would all be on 1 January 1970."""
_COMPACT_HOURS = (1900010100, 2100123123)
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_PERIOD = re.compile(r"((?:19|20)\d\d)(?:-(0[1-9]|1[0-2])|-?q([1-4])|(-\d\d-\d\d)/\d{4}-\d\d-\d\d)")
_PERIOD_UNITS = {"d": "D", "h": "h", "min": "m", "t": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}


def looks_like_date(text: str) -> bool:
    return _match(text) is not None


def period_starts(ordinals: RawCells, frequency: str) -> RawCells:
    """pandas numbers its periods from 1970. A frequency such as `Q-MAR` says when they end."""
    unit, _, end = frequency.lower().lstrip("0123456789").partition("-")
    counts = np.asarray(ordinals.fill_null(0))
    if months := {"y": 12, "a": 12, "q": 3, "m": 1}.get(unit):
        starts = (counts * months + MONTHS.index(end or "dec") - 11).astype("datetime64[M]")
    elif unit == "w":
        starts = (counts * 7 - 10 + (WEEKDAYS.index(end or "sun") + 1) % 7).astype("datetime64[D]")
    elif unit == "b":
        starts = np.busday_offset(np.zeros(len(counts), "datetime64[D]"), counts)
    else:
        starts = counts.astype(f"datetime64[{_PERIOD_UNITS.get(unit, 'ms')}]")
    return pa.array(starts.astype("datetime64[ms]"), mask=np.asarray(ordinals.is_null()))


def are_hours(counts: Floats) -> bool:
    """Whether these are times such as 2026030100. As seconds since 1970, most would be no hour of a day."""
    is_in_range = len(counts) and _COMPACT_HOURS[0] <= counts.min() and counts.max() <= _COMPACT_HOURS[1]
    return bool(is_in_range and (from_digits(counts * 100) != UNREADABLE).all())


class TimeColumn:
    def __init__(
        self,
        column: Callable[[], Iterable[RawCells]],
        date_order: str | None,
        locate: Callable[[str], str],
        tell: Callable[[str], None],
    ) -> None:
        self._column = column
        self._date_order = date_order
        self._locate, self._tell = locate, tell
        self._counts: Floats | None = None

    def read(self, cells: RawCells) -> Integers:
        """`UNREADABLE` for a cell that is no time."""
        if types.is_temporal((cells := ordinary(cells)).type):
            ticks = {"us": 1000, "ns": 1_000_000}.get(getattr(cells.type, "unit", ""), 1)
            cells = cells if ticks > 1 else cells.cast(pa.timestamp("ms"), safe=False)
            times: Integers = np.asarray(cells.cast(pa.int64()).fill_null(UNREADABLE)) // ticks
            is_readable = np.asarray(cells.is_valid()) & (times >= FIRST_INSTANT) & (times <= LAST_INSTANT)
            return np.where(is_readable, times, UNREADABLE)
        first = self._first_counts(cells)
        if len(first) and SERIALS[0] <= first.min() and first.max() <= SERIALS[1]:
            self._tell("its times are read as a spreadsheet's day numbers, where 46023 is 2026-01-01")
            return _from_serials(as_numbers(cells, lambda text: text.replace(",", ".")))
        if are_hours(first):
            return from_digits(as_numbers(cells) * 100)
        if not is_text(cells) and not cells.null_count:
            return instants(np.asarray(cells))
        values, codes = distinct(cells)
        times = np.r_[instants(values[:-1]), UNREADABLE]
        odd = [i for i in np.flatnonzero(times == UNREADABLE).tolist() if isinstance(values[i], str)]
        times[odd] = instants([self._as_iso(values[i]) for i in odd])
        return np.asarray(times.take(codes), np.int64)

    def _first_counts(self, cells: RawCells) -> Floats:
        """The first numbers that the column holds decide for all of it."""
        if self._counts is None and cells.null_count < len(cells):
            counts = as_numbers(cells.drop_null()[:2000], lambda text: text.replace(",", "."))
            self._counts = counts[np.isfinite(counts)]
        return np.empty(0) if self._counts is None else self._counts

    def _as_iso(self, text: str) -> str:
        match = _match(text)
        if not match:
            return ""
        parts = match.groupdict()
        if match.re is _EITHER_ORDER:
            roles = ("day", "month") if self._is_day_first else ("month", "day")
            parts |= zip(roles, match.group("first", "other"), strict=True)
        month = MONTHS.index(parts["month"]) + 1 if parts["month"] in MONTHS else int(parts["month"])
        year, hour = int(parts["year"]), int(parts["hour"] or 0)
        if len(parts["year"]) == 2:
            year += 2000 if year < 69 else 1900
        if parts["half"]:
            hour = hour % 12 + 12 * (parts["half"] == "pm")
        clock = f"{hour:02}:{parts['minute'] or '00'}{parts['second'] or ':00'}{parts['zone'] or ''}"
        return f"{year:04}-{month:02}-{int(parts['day']):02}T{clock}"

    @cached_property
    def _is_day_first(self) -> bool:
        if self._date_order:
            return self._date_order == "dmy"
        examples: dict[str, str] = {}
        for text in (text for cells in self._column() for text in distinct(cells)[0]):
            if match := _EITHER_ORDER.fullmatch(str(text).strip().lower()):
                first, other = int(match["first"]), int(match["other"])
                if first != other and min(first, other) <= 12 and max(first, other) <= 31:
                    examples.setdefault("dmy" if first > 12 else "mdy" if other > 12 else "either", text)
        fix = "--date-order dmy or --date-order mdy"
        if "dmy" in examples and "mdy" in examples:
            raise InputError(
                f"{self._locate(examples['mdy'])}: {quoted(examples['mdy'])} has the month first, but "
                f"{quoted(examples['dmy'])} the day. Correct the file, or reject one kind with {fix}"
            )
        if list(examples) == ["either"]:
            raise InputError(
                f"{self._locate(examples['either'])}: {quoted(examples['either'])} is ambiguous, and no date "
                f"in its column tells whether the day or the month comes first. Say which: {fix}"
            )
        return "mdy" not in examples


def _match(text: str) -> re.Match[str] | None:
    text = text[:80].strip().lower()
    if period := _PERIOD.fullmatch(text):  # A month, a quarter or a week counts as its first day.
        year, month, quarter, day = period.groups()
        text = year + (day or f"-{month or 3 * int(quarter) - 2}-1")
    return next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)


def _from_serials(days: Floats) -> Integers:
    readable = (days > 0) & (days < 1e6)
    seconds = np.rint((np.where(readable, days, 0) - _SERIAL_OF_1970) * (DAY // SECOND))
    return np.where(readable, seconds.astype(np.int64) * SECOND, UNREADABLE)
