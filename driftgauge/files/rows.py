"""A data set as the rows that its events would be, for every command that replays one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.config.spec import ModelSpec
from consumer.decode.reasons import Reason
from consumer.decode.rows import Rejection, Rows, Side
from consumer.decode.timestamps import UNREADABLE
from consumer.errors import InputError
from driftgauge.files.cells import as_categories
from driftgauge.files.dataset import Dataset
from driftgauge.files.finding import FileColumns, earlier_names
from driftgauge.files.in_memory import from_table
from driftgauge.files.source import CellBatch, RawCells, quoted
from driftgauge.files.time_order import in_time_order
from driftgauge.options import FileStyle
from driftgauge.terminal.progress import note
from sketches.columns import MISSING

OPTIONAL_ROLES = ("id", "label", "challenger", "holdout", "version")
"""A file may lack these columns: they are then missing in every row."""


def open_dataset(data: object, style: FileStyle | None = None, name: str = "the table") -> Dataset:
    """A path, or a table that messages call `name`. Its progress and notes go to standard error."""
    source = Path(data) if isinstance(data, str | PathLike) else from_table(data, name)
    return Dataset(source, style, note)


def read_rows(data: Dataset, spec: ModelSpec, wanted: Sequence[ColumnSpec]) -> Iterator[Rows]:
    return DatasetRows.timed(data, spec, wanted).in_time_order()


def without_filtered(rows: Rows) -> Rows:
    return rows.take(rows.sides != Side.FILTERED) if rows.sides.any() else rows


class DatasetRows:
    """A model's columns, read from a file."""

    def __init__(
        self,
        data: Dataset,
        events: EventSettings,
        wanted: Sequence[ColumnSpec],
        found: FileColumns | None = None,
        *,
        raw: bool = False,
        lenient: bool = False,
    ) -> None:
        """With `lenient`, a column that the file lacks is missing in every row, as it would be in events.

        With `found`, the rows have times if that has a column for them. Without, the settings' is required.
        """
        self._data = data
        self._read = data.raw if raw else data.column
        if found is None:
            found = FileColumns(data, events, wanted)
            if events.fields.timestamp:
                found.require_role("timestamp")
        self.clock = found.role("timestamp")
        self._sources = {
            column: found.find(column) if lenient or column.role in OPTIONAL_ROLES else found.require(column)
            for column in wanted
        }
        self._where = found.where()
        self.names = {name for name in (self.clock, *self._sources.values(), *self._where) if name}
        """The file's columns that are read."""
        self._rejected = dict.fromkeys([Reason.NO_TIMESTAMP, Reason.BAD_TIMESTAMP], 0)
        self._unreadable = ""

    @classmethod
    def timed(
        cls, data: Dataset, spec: ModelSpec, wanted: Sequence[ColumnSpec], *, lenient: bool = False
    ) -> Self:
        """For a replay. The file must have times, even where live events go by Kafka's."""
        found = FileColumns.of(data, spec.settings, spec.reference)
        if not (spec.settings.fields.timestamp or "timestamp" in earlier_names(spec.reference)):
            raise InputError(
                f"{spec.model} has no column of times: set fields.timestamp, or run init with --timestamp"
            )
        found.require_role("timestamp")
        # It may hold no row of some version, and then none of that one's columns.
        is_shared = spec.version is not None or bool(spec.parts and found.roles["version"])
        return cls(data, spec.settings, wanted, found, lenient=lenient or is_shared)

    def in_file_order(self) -> Iterator[Rows]:
        """Offsets are row numbers. A time that is not known is `UNREADABLE`."""
        first = 0
        for batch in self._data.batches(self.names):
            yield self._rows(batch, first)
            first += batch.rows

    def covers(self, other: Self) -> bool:
        """Whether its rows hold all that the other's would."""
        is_alike = (self._read, self.clock, self._where) == (other._read, other.clock, other._where)
        return is_alike and all(pair in self._sources.items() for pair in other._sources.items())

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
        problem = f"{self._data.name}: {quoted(self.clock)} is empty"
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
        if self.clock:
            times = self._data.times(self.clock, batch.columns[self.clock])
            if (is_unreadable := times == UNREADABLE).any():
                self._count_unreadable(batch.columns[self.clock].filter(is_unreadable))
        columns = {}
        for column, source in self._sources.items():
            cells = batch.columns[source] if source else pa.nulls(batch.rows)
            columns[column.name] = self._read(source or "", cells, column.kind, column.meaning)
        return Rows(times, np.arange(first, first + batch.rows), sides, columns)

    def _count_unreadable(self, cells: RawCells) -> None:
        present = [text for text in as_categories(cells).tolist() if text != MISSING]
        self._rejected[Reason.BAD_TIMESTAMP] += len(present)
        self._rejected[Reason.NO_TIMESTAMP] += len(cells) - len(present)
        self._unreadable = self._unreadable or next(iter(present), "")
