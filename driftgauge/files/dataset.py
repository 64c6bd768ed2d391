"""A data file, a folder of them or a table in memory, read in batches as often as needed."""

import difflib
import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from consumer.errors import InputError
from consumer.text import listed
from driftgauge.files.cells import as_categories, as_identifiers, as_numbers, as_raw, is_span, is_text
from driftgauge.files.coalescing import coalesced
from driftgauge.files.columnar import Columnar
from driftgauge.files.dates import TimeColumn
from driftgauge.files.delimited import Delimited
from driftgauge.files.formats import Folder, is_many_files, open_file
from driftgauge.files.in_memory import InMemory
from driftgauge.files.json_lines import embedded_columns
from driftgauge.files.lists import as_list_cells, as_many, as_one, as_vectors, is_list
from driftgauge.files.numerals import Numerals
from driftgauge.files.sampling import RowSample, draw_sample
from driftgauge.files.source import (
    CellBatch,
    FileFormat,
    NoRowsError,
    RawCells,
    holders,
    quoted,
    shared_names,
)
from driftgauge.options import FileStyle
from driftgauge.terminal.progress import tracked
from sketches.columns import Column, Floats, Integers
from sketches.descriptors import descriptors
from sketches.meaning import PLAIN, Meaning, narrowed

_KEPT_BYTES = 128 << 20
"""A file whose cells take less than this is parsed only once."""


class Dataset:
    """`tell` gets each note on what was skipped, once."""

    def __init__(
        self,
        source: Path | InMemory,
        style: FileStyle | None = None,
        tell: Callable[[str], None] = lambda note: None,
    ) -> None:
        self.short_name = source.name
        self.name = str(source) if isinstance(source, Path) else source.name
        self._style = style or FileStyle()
        self._tell = tell
        self._noted: set[str] = set()
        self._format: FileFormat
        if isinstance(source, Path):
            opened = (Folder if is_many_files(source) else open_file)(source, self._style.encoding)
            self._format, self._files = opened, opened.parts if isinstance(opened, Folder) else [opened]
        else:
            self._format, self._files = source, []
        self.has_nulls = self._format.has_nulls
        self.is_text = any(not isinstance(file, Columnar) for file in self._files)
        self.embedded: set[str] = set()
        """The columns that were found inside JSON texts."""
        self._shapes: dict[str, bool] = {}
        """Whether a list is read whole. Each batch is judged by itself, and must agree with the first."""
        self._kept: list[CellBatch] | None = None
        self._clocks: dict[str, TimeColumn] = {}
        head = next(self._opened(None), None)
        if head is None:
            raise NoRowsError(f"{self.name} has no rows")
        self._head, self.first_names = head, list(head.columns)
        self._shapes |= {name: True for name, cells in head.columns.items() if is_list(cells)}
        formats: Sequence[FileFormat] = [*self._files] or [self._format]
        self.is_nested = bool(self.embedded) or not all(each.has_fixed_columns for each in formats)
        """Whether a dot in a name may stand for an object or a list."""
        self._numerals = None
        if isinstance(first := next(iter(self._files), None), Delimited):
            self._numerals = Numerals(head.columns, first.separator, self._style.decimal, self.locate)

    @cached_property
    def sample(self) -> RowSample:
        """Drawn from the whole file."""
        return draw_sample(self.batches())

    @property
    def names(self) -> list[str]:
        return (
            self.first_names
            if self._format.has_fixed_columns and not self.embedded
            else list(self.sample.columns)
        )

    @property
    def broken_lines(self) -> int:
        return self._format.broken.count

    def find(self, *spellings: str) -> str | None:
        """The column with the first of these names that exists, in any letter case."""
        for holder, _, position in (spelling.rpartition(".") for spelling in spellings):
            if position.isdecimal() and holder in self.first_names and is_list(self._head.columns[holder]):
                self._reshape(holder, is_whole=False)
        return _find(spellings, self.first_names) or _find(spellings, self.names)

    def find_list(self, *spellings: str) -> str | None:
        """From now on it is one column, even if it does not look like an embedding."""
        for spelling in spellings:
            if first := _find([f"{spelling}.0"], self.first_names):
                self._reshape(first.removesuffix(".0"), is_whole=True)
        return self.find(*spellings)

    def require(self, *spellings: str, purpose: str = "") -> str:
        if found := self.find(*spellings):
            return found
        self.refuse_shared(*spellings)
        near = difflib.get_close_matches(spellings[-1], self.names, n=1)
        hint = f"did you mean {quoted(near[0])}?" if near else f"it has {listed(map(quoted, self.names), 12)}"
        wanted = f"{quoted(spellings[0])} {purpose}".rstrip()
        raise InputError(f"{self.name} has no column {wanted}: {hint}")

    def refuse_shared(self, *spellings: str) -> None:
        """For a column that is needed: several of its name are not the same as none."""
        if name := _find(spellings, list(set(shared_names(self.first_names).values()))):
            raise InputError(f"{self.name} has several columns {quoted(name)}: give each a name of its own")

    def batches(self, names: Collection[str] | None = None) -> Iterator[CellBatch]:
        """One pass. Each batch holds at least these columns, or all that it has."""
        batches = self._parse(names) if self._kept is None else self._kept
        for batch in tracked(((batch, batch.done) for batch in batches), f"Reading {self.short_name}"):
            batch = self._shaped(batch)
            absent = {name: pa.nulls(batch.rows) for name in names or () if name not in batch.columns}
            yield batch._replace(columns=batch.columns | absent)

    def column(self, name: str, cells: RawCells, kind: str, meaning: Meaning = PLAIN) -> Column:
        if kind == "numeric":
            self._note_bare_numbers(name, cells, meaning)
            values = self.numbers(name, cells, meaning)
            return narrowed(values) if meaning.form == "plain" else values
        if kind == "embedding":
            return as_vectors(cells, meaning.width)
        if kind == "text":
            return descriptors(self.raw(name, cells, kind, Meaning("text")).tolist())
        if kind == "id":
            return as_identifiers(cells)
        meaning = meaning if self.has_nulls else meaning.without_nulls()
        if name and self._numerals and self._numerals.has_commas(name):
            return meaning.categories(self.raw(name, cells, "numeric", meaning))
        return as_categories(cells, meaning)

    def numbers(self, name: str, cells: RawCells, meaning: Meaning = PLAIN) -> Floats:
        if self._numerals and is_text(cells):
            return self._numerals.read(name, cells, meaning)
        return as_numbers(cells, meaning=meaning)

    def raw(self, name: str, cells: RawCells, kind: str, meaning: Meaning = PLAIN) -> NDArray[Any]:
        """Values as the file has them. CSV has no types: there, a numeric column gives numbers."""
        meaning = meaning if self.has_nulls else meaning.without_nulls()
        if kind == "embedding":
            own = cells.to_pylist()
            return np.fromiter(own if is_list(cells) else as_list_cells(own).to_pylist(), object, len(own))
        untyped = name and self._numerals and (kind == "numeric" or self._numerals.has_commas(name))
        return as_raw(cells, meaning, self.numbers(name, cells, meaning) if untyped else None)

    def times(self, name: str, cells: RawCells) -> Integers:
        def column() -> Iterator[RawCells]:
            return (batch.columns[name] for batch in self._opened([name]) if name in batch.columns)

        if name not in self._clocks:
            self._clocks[name] = TimeColumn(column, self._style.date_order, self.locate, self.note)
        return self._clocks[name].read(cells)

    def locate(self, value: str) -> str:
        """The file and the first line that holds this text, for a message."""
        if len(self._files) != 1 or isinstance(self._files[0], Columnar):
            return self.name
        whole = re.compile(rf"(?<![\w.]){re.escape(value.strip())}(?![\w.])")
        with self._files[0].content.text() as text:
            number = next((i for i, line in enumerate(text, 1) if whole.search(line)), None)
        return f"{self.name}, line {number}" if number else self.name

    def sha256(self) -> str | None:
        """Of several files, the hash of their hashes."""
        digests = [file.content.sha256() for file in self._files]
        return (
            hashlib.sha256("".join(digests).encode()).hexdigest()
            if digests[1:]
            else next(iter(digests), None)
        )

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._tell(f"{self.name}: {text}")

    def _note_bare_numbers(self, name: str, cells: RawCells, meaning: Meaning) -> None:
        if meaning.form != "seconds" and pa.types.is_duration(cells.type):
            self.note(
                f"the reference has no unit for {quoted(name)}, so it counts in the file's: {cells.type.unit}"
            )
        elif meaning.form == "seconds" and not is_span(cells) and np.isfinite(as_numbers(cells[:100])).any():
            self.note(f"{quoted(name)} holds durations, so its bare numbers are read as seconds")

    def _reshape(self, name: str, *, is_whole: bool) -> None:
        self._shapes[name] = is_whole
        self._head = self._shaped(self._head)
        self.first_names = list(self._head.columns)
        vars(self).pop("sample", None)

    def _shaped(self, batch: CellBatch) -> CellBatch:
        strays = {name: False for name, cells in batch.columns.items() if is_list(cells)}
        for name, is_whole in (strays | self._shapes).items():
            batch = batch._replace(columns=(as_one if is_whole else as_many)(name, batch.columns))
        return batch

    def _opened(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        if names is not None and any(map(self._shapes.get, names)):
            names = None  # A batch may hold them by position.
        needed = None if names is None else holders([name for name in names if "." in name])

        def with_embedded(batch: CellBatch) -> CellBatch:
            inside = embedded_columns(batch.columns, self.name, needed)
            self.embedded.update(inside)
            return batch._replace(columns=batch.columns | inside)

        batches = (with_embedded(batch) for batch in self._format.batches(names) if batch.rows)
        return coalesced(batches) if len(self._files) > 1 else batches

    def _parse(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        kept: list[CellBatch] | None = [] if names is None else None
        size = 0
        for batch in self._opened(names):
            size += sum(cells.get_total_buffer_size() for cells in batch.columns.values())
            kept = [*kept, batch] if kept is not None and size <= _KEPT_BYTES else None
            yield batch
        self._kept = kept
        for note in self._format.notes:
            self.note(note)
        if broken := self._format.broken.count:
            self.note(f"skipped {broken:,} broken line{'s' * (broken > 1)}: {self._format.broken.first}")


def _find(spellings: Iterable[str], names: list[str]) -> str | None:
    for spelling in spellings:
        if spelling in names:
            return spelling
        alike = [name for name in names if name.strip().casefold() == spelling.strip().casefold()]
        if len(alike) == 1:
            return alike[0]
    return None
