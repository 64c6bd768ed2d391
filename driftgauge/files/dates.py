"""A column of times, however it is spelled. The whole column gets one reading."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import types

from consumer.decode.timestamps import UNREADABLE, instants
from consumer.errors import InputError
from consumer.times import DAY, SECOND
from driftgauge.files.cells import as_numbers, distinct, is_text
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
_COMPACT_DATES = (19000101, 21001231)


def looks_like_date(text: str) -> bool:
    return _match(text) is not None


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
        self._counts: tuple[float, float] | None = None

    def read(self, cells: RawCells) -> Integers:
        """`UNREADABLE` for a cell that is no time."""
        if types.is_temporal(cells.type):
            ticks = {"us": 1000, "ns": 1_000_000}.get(getattr(cells.type, "unit", ""), 1)
            cells = cells if ticks > 1 else cells.cast(pa.timestamp("ms"))
            counts = np.asarray(cells.cast(pa.int64()).fill_null(0))
            return np.where(np.asarray(cells.is_valid()), counts // ticks, UNREADABLE)
        if self._counts_lie_in(cells, SERIALS):
            self._tell("its times are read as a spreadsheet's day numbers, where 46023 is 2026-01-01")
            return _from_serials(as_numbers(cells, lambda text: text.replace(",", ".")))
        if self._counts_lie_in(cells, _COMPACT_DATES):
            values, codes = distinct(cells)
            dates = [re.sub(r"(....)(..)(..).*", r"\1-\2-\3", str(value).strip()) for value in values]
            return instants(dates).take(codes)
        if not is_text(cells) and not cells.null_count:
            return instants(np.asarray(cells))
        values, codes = distinct(cells)
        times: Integers = np.r_[instants(values[:-1]), UNREADABLE]
        odd = [i for i in np.flatnonzero(times == UNREADABLE).tolist() if isinstance(values[i], str)]
        times[odd] = instants([self._as_iso(values[i]) for i in odd])
        return times.take(codes)

    def _counts_lie_in(self, cells: RawCells, bounds: tuple[int, int]) -> bool:
        """The first numbers that the column holds decide for all of it."""
        if self._counts is None and cells.null_count < len(cells):
            counts = as_numbers(cells.drop_null()[:2000], lambda text: text.replace(",", "."))
            counts = counts[np.isfinite(counts)]
            self._counts = (counts.min(), counts.max()) if len(counts) else (0, 0)
        return self._counts is not None and bounds[0] <= self._counts[0] and self._counts[1] <= bounds[1]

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
    return next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)


def _from_serials(days: Floats) -> Integers:
    readable = (days > 0) & (days < 1e6)
    seconds = np.rint((np.where(readable, days, 0) - _SERIAL_OF_1970) * (DAY // SECOND))
    return np.where(readable, seconds.astype(np.int64) * SECOND, UNREADABLE)
