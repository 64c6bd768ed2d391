"""Where the table in a delimited file begins: its separator and its header, below any titles."""

import csv
import io
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from consumer.errors import InputError
from driftgauge.files.dates import looks_like_date
from driftgauge.files.source import MOST_COLUMNS, NoRowsError, quoted
from sketches.columns import MISSING_SPELLINGS

NO_SEPARATOR = "\x1f"
_SEPARATORS = "\t;|,"
"""In a tie the first wins: commas are the likeliest to stand inside values."""
_ROWS_SEEN = 200
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_VALUE_START = re.compile(r"[-+($]?[.\d]|[#?]|[-+]?inf", re.IGNORECASE)


class Header(NamedTuple):
    separator: str
    names: list[str]
    """Empty for a column that has none."""
    lines: int
    """Before the first row of data."""
    notes: list[str]


class _Row(NamedTuple):
    last_line: int
    cells: list[str]


def find_header(text: str, file: str) -> Header:
    """`text` is the beginning of the file, in whole lines."""
    tables = {mark: _table(text, mark) for mark in _SEPARATORS}
    fitting = [mark for mark, rows in tables.items() if _is_table(rows, text)]
    separator = max(fitting, key=lambda mark: _merit(tables[mark]), default=NO_SEPARATOR)
    rows = tables[separator] if fitting else _rows(text, separator)
    if not rows:
        raise NoRowsError(f"{file} is empty")
    header, *below = rows[_header_position(rows) :]
    _check(header, below, file)
    titles = sum(row.last_line < header.last_line for row in _rows(text, separator))
    notes = [f"the header is on line {header.last_line}; what stands above it is skipped"] if titles else []
    if below and _is_units(below[0], below[1:]):
        notes.append(f"line {below[0].last_line} holds units, and is skipped")
        return Header(separator, header.cells, below[0].last_line, notes)
    return Header(separator, header.cells, header.last_line, notes)


def _rows(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows: list[_Row] = []
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and not cells[0].startswith(("```", "sep=")):
                rows.append(_Row(reader.line_num, [cell.strip() for cell in cells]))
            if len(rows) == _ROWS_SEEN:
                break
    except csv.Error:  # A cell past the csv module's own limit: the rows above it have to do.
        pass
    return rows


def _table(text: str, separator: str) -> list[_Row]:
    """The rows of the usual width. If those begin with numbers, their header is the row above, if any."""
    rows = _rows(text, separator)
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    usual = [row for row in rows if len(row.cells) == width]
    if usual and _has_numbers(usual[0]):
        above = [row for row in rows if row.last_line < usual[0].last_line and len(row.cells) > 1]
        if above and not _has_numbers(above[-1]):
            return [above[-1], *(row for row in rows if row.last_line > above[-1].last_line)]
    return usual


def _is_table(rows: list[_Row], text: str) -> bool:
    if not rows or len(rows[0].cells) < 2:
        return False
    is_first = not any(map(str.strip, text.split("\n")[: rows[0].last_line - 1]))
    return is_first or not all(map(_NUMBER.fullmatch, rows[0].cells))  # Or one column, with decimal commas.


def _merit(rows: list[_Row]) -> tuple[bool, bool, int]:
    """Names without numbers, as many of them as cells below, then the most columns."""
    header = rows[_header_position(rows)]
    return not _has_numbers(header), len(header.cells) == len(rows[-1].cells), len(header.cells)


def _has_numbers(row: _Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells))


def _header_position(rows: list[_Row]) -> int:
    """A spreadsheet pads titles and group names with empty cells, to the width of the table."""
    used = max(sum(map(bool, row.cells)) for row in rows)
    for position, row in enumerate(rows):
        if sum(map(bool, row.cells)) + (not row.cells[0]) > 2 * used / 3:
            return 0 if _has_numbers(row) else position
    return 0


def _check(header: _Row, below: list[_Row], file: str) -> None:
    names = [name for name in header.cells if name]
    place = f"{file}, line {header.last_line}"
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{place}: {len(names):,} columns are more than the limit of {MOST_COLUMNS:,}")
    if _is_data(header, [row for row in below if row.cells != header.cells]):
        raise InputError(f"{place} starts with {quoted(names[0])}: add a first line that names the columns")


def _is_data(top: _Row, below: list[_Row]) -> bool:
    """No word stands over numbers, and the row holds values. Names may be numbers that count up."""
    numbers, recurs = [], []
    for cell, *rest in zip(top.cells, *(row.cells for row in below), strict=False):
        values = [value for value in rest if value not in MISSING_SPELLINGS]
        if _NUMBER.fullmatch(cell):
            numbers.append(cell)
        elif cell not in MISSING_SPELLINGS:
            if sum(map(bool, map(_NUMBER.fullmatch, values))) * 2 > len(values):
                return False
            recurs.append(cell in values or looks_like_date(cell))
    if not numbers:
        return len(recurs) > 1 and all(recurs)
    if any(recurs) or not all(cell.isdecimal() and len(cell) < 10 for cell in numbers):
        return True
    steps = {int(after) - int(before) for before, after in pairwise(numbers)}
    return min(steps, default=1) <= 0 or (len(steps) > 1 and not recurs)


def _is_units(row: _Row, below: list[_Row]) -> bool:
    """Words over several columns of numbers, and nothing that looks like a value over any column."""
    words = 0
    for top, *rest in zip(row.cells, *(other.cells for other in below), strict=False):
        if top in MISSING_SPELLINGS:
            continue
        if top in rest or _VALUE_START.match(top):
            return False
        words += any(rest) and all(map(_NUMBER.fullmatch, filter(None, rest)))
    return words > 1
