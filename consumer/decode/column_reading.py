"""Reading binary messages by column. The format's library reads, and judges, whatever this leaves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from consumer.decode.cursor import FieldCursor, FieldValues
from consumer.decode.picking import Picked, Picker
from sketches.columns import Flags

_PAUSE_BATCHES = 20


class ReadByColumn(NamedTuple):
    flags: Flags
    """Which of the messages were read."""
    picked: Picked


class ColumnReader(ABC):
    FEWEST: ClassVar[int]
    """The library is quicker for fewer messages."""

    def __init__(self, picker: Picker) -> None:
        self.picker = picker
        self._pause = 0

    @abstractmethod
    def columns(self, cursor: FieldCursor) -> FieldValues | dict[str, FieldValues]:
        """The messages, or their top level by key."""

    def pick(self, bodies: Sequence[bytes]) -> ReadByColumn | None:
        """Pauses after a batch that was mostly irregular, as the next will be."""
        self._pause -= 1
        if len(bodies) < self.FEWEST or self._pause >= 0:
            return None
        read = self.read(bodies)
        if not read or read.flags.mean() < 0.5:
            self._pause = _PAUSE_BATCHES
        return read

    def read(self, bodies: Sequence[bytes]) -> ReadByColumn | None:
        columns = self.columns(cursor := FieldCursor.over(bodies))
        cursor.finish()
        flags = ~cursor.joined.irregular
        if not (count := np.count_nonzero(flags)):
            return None
        rows = slice(None) if count == len(bodies) else flags
        if not isinstance(columns, dict):
            return ReadByColumn(flags, self.picker.pick(columns[rows].tolist()))
        fields = {key: column[rows].tolist() for key, column in columns.items()}
        return ReadByColumn(flags, self.picker.pick([None] * count, fields))
