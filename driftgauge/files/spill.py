"""Chunks of rows that wait in a temporary file."""

import shutil
import tempfile
import weakref
from typing import Any, NamedTuple

import numpy as np

from consumer.decode.rows import Rows
from consumer.state.packing import pack, unpack
from sketches.columns import Categories, Column

_IN_MEMORY_BYTES = 4 << 20
_MOST_TO_SAVE_TIME = 2 << 30


class SpilledRows(NamedTuple):
    position: int
    size: int


class Spill:
    """The file lives as long as this object. Rejections are not carried along."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, prefix="driftgauge-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0

    def write(self, rows: Rows) -> SpilledRows:
        columns = {name: _stored(column) for name, column in rows.columns.items()}
        position = self._file.seek(self.size)
        self.size += self._file.write(pack([rows.times, rows.offsets, rows.sides, columns]))
        return SpilledRows(position, self.size - position)

    def read(self, place: SpilledRows) -> Rows:
        self._file.seek(place.position)
        times, offsets, sides, columns = unpack(self._file.read(place.size), list)
        return Rows(times, offsets, sides, {name: _restored(column) for name, column in columns.items()})


def room_to_spill() -> int:
    """The bytes that may be spent merely to save time. A sort may need as many again."""
    try:
        return min(shutil.disk_usage(tempfile.gettempdir()).free // 4, _MOST_TO_SAVE_TIME)
    except OSError:  # No folder can be written.
        return 0


def _stored(column: Column) -> object:
    return column.tolist() if isinstance(column, np.ndarray) and column.dtype == object else column


def _restored(stored: Any) -> Column:
    if isinstance(stored, dict):
        return Categories(**stored)
    return np.fromiter(stored, object, len(stored)) if isinstance(stored, list) else stored
