"""CSV and its relatives. Every cell is read as text, so that no value can fail its neighbours."""

import re
from collections.abc import Collection, Iterator
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from consumer.errors import InputError
from driftgauge.files.content import Content
from driftgauge.files.header import find_header
from driftgauge.files.source import BATCH_CELLS, BrokenLines, CellBatch, quoted

_HEAD_CHARACTERS = 1 << 19
_TOTAL = re.compile(r"\s*((grand|sub) ?)?(totals?|sum):?\s*", re.IGNORECASE)


class Delimited:
    has_fixed_columns = True

    def __init__(self, content: Content) -> None:
        self._content = content
        with content.text() as text:
            head = text.read(_HEAD_CHARACTERS) + text.readline(_HEAD_CHARACTERS)
        self._header = find_header(head, content.name)
        if not any(head.split("\n", self._header.lines)[self._header.lines :]):
            raise InputError(f"{content.name} has a header and no rows")
        self._names = [name or f"(column {i + 1})" for i, name in enumerate(self._header.names)]
        self.separator = self._header.separator
        self.notes = list(self._header.notes)
        self.broken = BrokenLines()

    def batches(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        self.broken = BrokenLines()
        read, rows, cells = 0, 0, 0
        held: list[Any] = []
        with self._content.stream() as stream:
            for block in self._reader(stream):
                read += len(block)
                block = self._without_empty_rows(block)
                rows += len(block)
                self.broken.check(self._content.name, rows)
                if cells >= BATCH_CELLS and len(block):
                    yield self._batch(pa.concat_batches(held), self._content.done)
                    cells, held = 0, []
                held.append(block)
                cells += len(block) * len(self._names)
        self.broken.check(self._content.name, rows)
        if read > rows:
            self.notes.append(
                f"rows of bare separators are skipped: {read - rows:,}. Write NA in any that are events"
            )
        if cells:
            yield self._batch(self._without_ending(pa.concat_batches(held)), 1.0)

    def _reader(self, stream: Any) -> Any:
        names, lines, encoding = self._names, self._header.lines, self._content.encoding
        reading = csv.ReadOptions(use_threads=False, skip_rows=lines, column_names=names, encoding=encoding)
        parsing = csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=len(names) > 1,  # In a lone column, an empty line is a missing value.
            invalid_row_handler=self._on_uneven_row,
        )
        texts = dict.fromkeys(names, pa.string())
        converting = csv.ConvertOptions(column_types=texts, strings_can_be_null=True, null_values=[""])
        return csv.open_csv(stream, reading, parsing, converting)

    def _on_uneven_row(self, row: Any) -> str:
        if row.text.strip(f" \t`{self.separator}"):
            for line in row.text.splitlines():  # Several, after a quote that is never closed.
                self.broken.add(
                    f"{quoted(line)}, near line {row.number}, has {row.actual_columns} cells "
                    f"where the header has {row.expected_columns}"
                )
        return "skip"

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
            raise InputError(f"{self._content.name}: the quote before {quoted(last[-1])} is never closed")
        position, first = next(((i, cell) for i, cell in enumerate(last) if cell), (0, ""))
        if len(last) > 1 and _TOTAL.fullmatch(first) and block.column(position).to_pylist().count(first) == 1:
            self.notes.append(f"the last row, {quoted(first)}, is skipped")
            return block[:-1]
        return block
