"""CSV and its relatives. Every cell is read as text, so that no value can fail its neighbours."""

import re
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from functools import partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from consumer.errors import InputError
from driftgauge.files.content import Content
from driftgauge.files.header import find_header
from driftgauge.files.source import BATCH_CELLS, BrokenLines, CellBatch, NoRowsError, quoted, told_apart

_HEAD_CHARACTERS = 1 << 19
_BYTES_FOR_A_CELL = 4
"""A long text, such as a vector, weighs as many cells."""
_LONGEST_WAIT_SECONDS = 5
_TOTAL = re.compile(r"\s*((grand|sub) ?)?(totals?|sum):?\s*", re.IGNORECASE)


class Delimited:
    has_fixed_columns = True
    has_nulls = False

    def __init__(self, content: Content) -> None:
        self.content = content
        with content.text() as text:
            head = text.read(_HEAD_CHARACTERS) + text.readline(_HEAD_CHARACTERS)
        self._header = find_header(head, content.name)
        if not any(head.split("\n", self._header.lines)[self._header.lines :]):
            raise NoRowsError(f"{content.name} has a header and no rows")
        self._names = told_apart([name or f"(column {i + 1})" for i, name in enumerate(self._header.names)])
        self.separator = self._header.separator
        self.notes = list(self._header.notes)
        self.broken = BrokenLines()

    def batches(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        broken, read, rows, cells = BrokenLines(), 0, 0, 0
        held: list[Any] = []
        with self.content.stream() as stream:
            for block in self._blocks(stream, broken):
                read += len(block)
                block = self._without_empty_rows(block)
                rows += len(block)
                broken.check(self.content.name, rows)
                if cells >= BATCH_CELLS and len(block):
                    yield self._batch(pa.concat_batches(held), self.content.done)
                    cells, held = 0, []
                held.append(block)
                longest = max(column.get_total_buffer_size() for column in block.columns)
                cells += max(len(block) * len(self._names), longest // _BYTES_FOR_A_CELL if len(block) else 0)
        broken.check(self.content.name, rows)
        self.broken = broken
        if read > rows:
            self.notes.append(
                f"rows of bare separators are skipped: {read - rows:,}. Write NA in any that are events"
            )
        if cells:
            yield self._batch(self._without_ending(pa.concat_batches(held)), 1.0)

    def _blocks(self, stream: Any, broken: BrokenLines) -> Iterator[Any]:
        """Ends only once Arrow has let go of the handler.

        One of its threads may be the last to hold it, and needs the GIL to drop it. If Python is shutting
        down by then, it ends that thread inside a C++ destructor, which aborts the process.
        """
        handler = partial(_on_uneven_row, self.separator, broken)
        lent, reader = weakref.ref(handler), None
        try:
            reader = self._reader(stream, handler)
            yield from reader
        finally:
            del handler, reader
            deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
            while lent() and time.monotonic() < deadline:  # A callback could be interrupted halfway.
                time.sleep(0.001)

    def _reader(self, stream: Any, handler: Callable[[Any], str]) -> Any:
        names = self._names
        reading = csv.ReadOptions(use_threads=False, skip_rows=self._header.lines, column_names=names)
        parsing = csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=len(names) > 1,  # In a lone column, an empty line is a missing value.
            invalid_row_handler=handler,
        )
        texts = dict.fromkeys(names, pa.string())
        converting = csv.ConvertOptions(column_types=texts, strings_can_be_null=True, null_values=[""])
        try:
            return csv.open_csv(stream, reading, parsing, converting)
        finally:
            del handler, parsing  # An error's traceback would hold them.

    def _batch(self, block: Any, done: float) -> CellBatch:
        return CellBatch(len(block), dict(zip(self._names, block.columns, strict=True)), done)

    def _without_empty_rows(self, block: Any) -> Any:
        """With one or two columns, a row of bare separators may well be an event without values."""
        if len(self._names) < 3 or not all(column.null_count for column in block.columns):
            return block
        return block.filter(reduce(pc.or_, (column.is_valid() for column in block.columns)))

    def _without_ending(self, block: Any) -> Any:
        last = [column[-1].as_py() for column in block.columns]
        if (last[-1] or "").endswith("\n") and last[-1].count("\n") > 1:
            raise InputError(f"{self.content.name}: the quote before {quoted(last[-1])} is never closed")
        position, first = next(((i, cell) for i, cell in enumerate(last) if cell), (0, ""))
        if len(last) > 1 and _TOTAL.fullmatch(first) and block.column(position).to_pylist().count(first) == 1:
            self.notes.append(f"the last row, {quoted(first)}, is skipped")
            return block[:-1]
        return block


def _on_uneven_row(separator: str, broken: BrokenLines, row: Any) -> str:
    if row.text.strip(f" \t`{separator}"):
        for line in row.text.splitlines():  # Several, after a quote that is never closed.
            broken.add(
                f"{quoted(line)}, near line {row.number}, has {row.actual_columns} cells "
                f"where the header has {row.expected_columns}"
            )
    return "skip"
