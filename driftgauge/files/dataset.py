"""A CSV, JSON Lines or Parquet file, or a table in memory, read in batches as often as needed."""

import difflib
import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from consumer.errors import InputError
from consumer.text import listed
from driftgauge.files.cells import as_categories, as_identifiers, as_numbers, as_raw, is_text
from driftgauge.files.content import Content
from driftgauge.files.dates import TimeColumn
from driftgauge.files.delimited import Delimited
from driftgauge.files.in_memory import InMemory
from driftgauge.files.json_lines import JsonLines
from driftgauge.files.numerals import Numerals
from driftgauge.files.parquet import Parquet
from driftgauge.files.sampling import RowSample, draw_sample
from driftgauge.files.source import CellBatch, FileFormat, RawCells, quoted
from driftgauge.options import FileStyle
from driftgauge.terminal.progress import tracked
from sketches.columns import Column, Floats, Integers, categories

_KEPT_BYTES = 128 << 20
"""A file whose cells take less than this is parsed only once."""
_JSON_START = re.compile(r"\s*(?:(?://|```)[^\r\n]*\s*)*(?:\[\s*)?(?:\{\s*[\"}]|null\s)")
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


class NoRowsError(InputError):
    pass


class Dataset:
    """`tell` gets each note on what was skipped, once."""

    def __init__(
        self,
        source: Path | InMemory,
        style: FileStyle | None = None,
        tell: Callable[[str], None] = lambda note: None,
    ) -> None:
        self._source, self.short_name = source, source.name
        self.name = str(source) if isinstance(source, Path) else source.name
        self._style = style or FileStyle()
        self._tell = tell
        self._noted: set[str] = set()
        self._content = Content(source, self._style.encoding) if isinstance(source, Path) else None
        self._format = self._reader()
        self._kept: list[CellBatch] | None = None
        self._clocks: dict[str, TimeColumn] = {}
        head = next((batch for batch in self._format.batches(None) if batch.rows), None)
        if head is None:
            raise NoRowsError(f"{self.name} has no rows")
        self.first_names = list(head.columns)
        self._numerals = None
        if isinstance(self._format, Delimited):
            self._numerals = Numerals(head.columns, self._format.separator, self._style.decimal, self.locate)

    @cached_property
    def sample(self) -> RowSample:
        """Drawn from the whole file."""
        return draw_sample(self.batches())

    @property
    def names(self) -> list[str]:
        return self.first_names if self._format.has_fixed_columns else list(self.sample.columns)

    @property
    def is_nested(self) -> bool:
        """Whether a dot in a name may stand for an object or a list."""
        return not self._format.has_fixed_columns

    @property
    def broken_lines(self) -> int:
        return self._format.broken.count

    def find(self, *spellings: str) -> str | None:
        """The column with the first of these names that exists, in any letter case."""
        return _find(spellings, self.first_names) or _find(spellings, self.names)

    def require(self, *spellings: str, purpose: str = "") -> str:
        if found := self.find(*spellings):
            return found
        near = difflib.get_close_matches(spellings[-1], self.names, n=1)
        hint = f"did you mean {quoted(near[0])}?" if near else f"it has {listed(map(quoted, self.names), 12)}"
        wanted = f"{quoted(spellings[0])} {purpose}".rstrip()
        raise InputError(f"{self.name} has no column {wanted}: {hint}")

    def batches(self, names: Collection[str] | None = None) -> Iterator[CellBatch]:
        """One pass. Each batch holds at least these columns, or all that it has."""
        batches = self._parse(names) if self._kept is None else self._kept
        for batch in tracked(((batch, batch.done) for batch in batches), f"Reading {self.short_name}"):
            absent = {name: pa.nulls(batch.rows) for name in names or () if name not in batch.columns}
            yield batch._replace(columns=batch.columns | absent)

    def column(self, name: str, cells: RawCells, kind: str) -> Column:
        if kind == "numeric":
            return self.numbers(name, cells)
        if kind == "id":
            return as_identifiers(cells)
        if name and self._numerals and self._numerals.has_commas(name):
            return categories(self.raw(name, cells, "numeric"))
        return as_categories(cells)

    def numbers(self, name: str, cells: RawCells) -> Floats:
        return self._numerals.read(name, cells) if self._numerals and is_text(cells) else as_numbers(cells)

    def raw(self, name: str, cells: RawCells, kind: str) -> NDArray[Any]:
        """Values as the file has them. CSV has no types: there, a numeric column gives numbers."""
        untyped = name and self._numerals and (kind == "numeric" or self._numerals.has_commas(name))
        return as_raw(cells, self.numbers(name, cells) if untyped else None)

    def times(self, name: str, cells: RawCells) -> Integers:
        def column() -> Iterator[RawCells]:
            own = self._reader()  # Another pass may be under way.
            return (batch.columns[name] for batch in own.batches([name]) if name in batch.columns)

        if name not in self._clocks:
            self._clocks[name] = TimeColumn(column, self._style.date_order, self.locate, self.note)
        return self._clocks[name].read(cells)

    def locate(self, value: str) -> str:
        """The file and the first line that holds this text, for a message."""
        if self._content is None or isinstance(self._format, Parquet):
            return self.name
        whole = re.compile(rf"(?<![\w.]){re.escape(value.strip())}(?![\w.])")
        with self._content.text() as text:
            number = next((i for i, line in enumerate(text, 1) if whole.search(line)), None)
        return f"{self.name}, line {number}" if number else self.name

    def sha256(self) -> str | None:
        if self._content is None:
            return None
        with (Path(self.name) if Path(self.name).is_file() else self._content.path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._tell(f"{self.name}: {text}")

    def _reader(self) -> FileFormat:
        if isinstance(self._source, InMemory):
            return self._source
        assert self._content
        return _format(self._content, self._source)

    def _parse(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        kept: list[CellBatch] | None = [] if names is None else None
        size = 0
        for batch in self._format.batches(names):
            if not batch.rows:
                continue
            size += sum(cells.get_total_buffer_size() for cells in batch.columns.values())
            kept = [*kept, batch] if kept is not None and size <= _KEPT_BYTES else None
            yield batch
        self._kept = kept
        for note in self._format.notes:
            self.note(note)
        if broken := self._format.broken.count:
            self.note(f"skipped {broken:,} broken line{'s' * (broken > 1)}: {self._format.broken.first}")


def _format(content: Content, path: Path) -> FileFormat:
    start = content.start(4096)
    if start.startswith(b"PAR1"):
        return Parquet(content)
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if ".parquet" in suffixes and start:
        raise InputError(f"{path} is named like a Parquet file, but is none")
    text = start.decode(content.encoding, "replace").removeprefix("\ufeff")
    is_json = _JSON_START.match(text) or (suffixes & _JSON_SUFFIXES and ".csv" not in suffixes)
    return JsonLines(content) if is_json else Delimited(content)


def _find(spellings: Iterable[str], names: list[str]) -> str | None:
    for spelling in spellings:
        if spelling in names:
            return spelling
        alike = [name for name in names if name.strip().casefold() == spelling.strip().casefold()]
        if len(alike) == 1:
            return alike[0]
    return None
