"""A data set as the rows that its events would be, for every command that replays one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings, Fields
from consumer.config.paths import Selector, parse_path
from consumer.config.spec import ModelSpec
from consumer.decode.reasons import Reason
from consumer.decode.rows import Rejection, Rows, Side
from consumer.decode.timestamps import UNREADABLE
from consumer.errors import InputError
from driftgauge.files.cells import as_categories
from driftgauge.files.dataset import Dataset
from driftgauge.files.in_memory import from_table
from driftgauge.files.source import CellBatch, RawCells, quoted
from driftgauge.files.time_order import in_time_order
from driftgauge.options import FileStyle
from driftgauge.terminal.progress import note
from sketches.columns import MISSING, category

OPTIONAL_ROLES = ("id", "label", "challenger", "holdout")
"""A file may lack these columns: they are then missing in every row."""


def open_dataset(data: object, style: FileStyle | None = None, name: str = "the table") -> Dataset:
    """A path, or a table that messages call `name`. Its progress and notes go to standard error."""
    source = Path(data) if isinstance(data, str | PathLike) else from_table(data, name)
    return Dataset(source, style, note)


def read_rows(data: Dataset, spec: ModelSpec, wanted: Sequence[ColumnSpec]) -> Iterator[Rows]:
    if not spec.settings.fields.timestamp:
        raise InputError(f"the settings of {spec.model} name no column of times: set fields.timestamp")
    return DatasetRows(data, spec.settings, wanted).in_time_order()


def without_filtered(rows: Rows) -> Rows:
    return rows.take(rows.sides != Side.FILTERED) if rows.sides.any() else rows


class DatasetRows:
    """Finds a model's columns in a file, by their paths in the settings or by their plain names."""

    def __init__(
        self,
        data: Dataset,
        events: EventSettings,
        wanted: Sequence[ColumnSpec],
        *,
        raw: bool = False,
        lenient: bool = False,
    ) -> None:
        """With `lenient`, a column that the file lacks is missing in every row, as it would be in events."""
        self._data = data
        self._read = data.raw if raw else data.column
        timestamp = events.fields.timestamp
        self._clock = timestamp and data.require(*spellings(timestamp), purpose="for the time")
        self._sources = {column: find_column(data, events.fields, column, lenient) for column in wanted}
        found = {data.find(*spellings(path)): category(value) for path, value in events.where.items()}
        self._where = {name: value for name, value in found.items() if name}
        self.names = {name for name in (self._clock, *self._sources.values(), *self._where) if name}
        """The file's columns that are read."""
        self._rejected = dict.fromkeys([Reason.NO_TIMESTAMP, Reason.BAD_TIMESTAMP], 0)
        self._unreadable = ""

    def in_file_order(self) -> Iterator[Rows]:
        """Offsets are row numbers. A time that is not known is `UNREADABLE`."""
        first = 0
        for batch in self._data.batches(self.names):
            yield self._rows(batch, first)
            first += batch.rows

    def with_times(self) -> Iterator[Rows]:
        """In file order, without the rows whose time cannot be read."""
        for rows in self.in_file_order():
            readable = rows.times != UNREADABLE
            yield rows if readable.all() else rows.take(readable)

    def in_time_order(self, offset: int = 0) -> Iterator[Rows]:
        """With consecutive offsets from this one. The last chunk carries the rejections."""
        last = None
        for rows in in_time_order(self.with_times()):
            if last:
                yield last
            last = replace(rows, offsets=np.arange(offset, offset + len(rows)))
            offset += len(rows)
        if last is None:
            raise self.no_times()
        self.note_unreadable_times("are rejected")
        counts = self._rejected | {Reason.BROKEN_BODY: self._data.broken_lines}
        reasons = (reason.value for reason, count in counts.items() for _ in range(count))
        yield replace(last, rejections=[Rejection(*pair) for pair in enumerate(reasons, offset)])

    def no_times(self) -> InputError:
        problem = f"{self._data.name}: {quoted(self._clock)} is empty"
        if self._unreadable:
            problem = f"{self._data.locate(self._unreadable)}: {quoted(self._unreadable)} is not a time"
        return InputError(f"{problem}; write times as ISO 8601, such as 2026-03-01T12:00:00Z, or since 1970")

    def note_absent_features(self) -> None:
        expected = {column.name: name for column, name in self._sources.items() if column.role != "label"}
        absent = [column.removeprefix("@") for column, name in expected.items() if name is None]
        if absent and len(absent) == len(expected) and self._data.names:
            self._data.require(absent[0], purpose="nor any other of the reference")
        for name in absent:
            self._data.note(f"there is no column {quoted(name)}, so it counts as missing in every row")

    def note_unreadable_times(self, fate: str) -> None:
        if count := sum(self._rejected.values()):
            example = f", such as {quoted(self._unreadable)}," if self._unreadable else ""
            self._data.note(f"rows without a readable time{example} {fate}: {count:,}")

    def _rows(self, batch: CellBatch, first: int) -> Rows:
        sides = np.zeros(batch.rows, np.uint8)
        for name, value in self._where.items():
            sides[~as_categories(batch.columns[name]).holds(value)] = Side.FILTERED
        times = np.full(batch.rows, UNREADABLE)
        if self._clock:
            times = self._data.times(self._clock, batch.columns[self._clock])
            self._count_unreadable(batch.columns[self._clock].filter(times == UNREADABLE))
        columns = {}
        for column, source in self._sources.items():
            cells = batch.columns[source] if source else pa.nulls(batch.rows)
            columns[column.name] = self._read(source or "", cells, column.kind)
        return Rows(times, np.arange(first, first + batch.rows), sides, columns)

    def _count_unreadable(self, cells: RawCells) -> None:
        present = [text for text in as_categories(cells).tolist() if text != MISSING]
        self._rejected[Reason.BAD_TIMESTAMP] += len(present)
        self._rejected[Reason.NO_TIMESTAMP] += len(cells) - len(present)
        self._unreadable = self._unreadable or next(iter(present), "")


def spellings(*paths: str | None) -> list[str]:
    """What a file may call the value at each path: all of it with dots, then ever less of its start."""
    return [name for path in paths if path for name in _spellings(path)]


def _spellings(path: str) -> list[str]:
    try:
        steps = [step for step in parse_path(path) if not isinstance(step, Selector)]
    except ValueError:  # An option gave a column's own name.
        return [path]
    starts = [i for i, step in enumerate(steps) if isinstance(step, str)]
    return [*(".".join(map(str, steps[i:])) for i in starts), path]


def find_column(data: Dataset, fields: Fields, column: ColumnSpec, lenient: bool) -> str | None:
    if column.role == "feature":
        path = fields.paths.get(column.name)
        place = str(fields.columns.index(column.name)) if column.name in fields.columns else column.name
        places = spellings(path)[:1] or [f"{holder}.{place}" for holder in spellings(fields.features)]
        if (found := data.find(*places, column.name)) or lenient:
            return found
        return data.require(column.name, purpose="for that feature of the reference")
    path = getattr(fields, column.role)
    whole, *shorter = spellings(path) if path else [column.name.removeprefix("@")]
    names = [whole, column.name, *shorter]
    if lenient or column.role in OPTIONAL_ROLES:
        return data.find(*names)
    return data.require(*names, purpose=f"for the {column.role}")
