"""Encodes rows in bulk. All have one shape, so the encoder draws it once and values are filled in."""

import re
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.kafka.messages import Message
from driftgauge.topics.encoding import make_encoder
from sketches.columns import Integers, Table

_ODD_INSTANT = 123_456_789_012_345
"""In the year 5882, where no constant of the settings is likely to be."""


class MessageTemplate:
    def __init__(self, events: EventSettings, wanted: Sequence[ColumnSpec]) -> None:
        self._encode = make_encoder(events, wanted)
        marks = {column.name: uuid.uuid4().hex for column in wanted}
        drawn = self._encode(marks, _ODD_INSTANT)
        names: dict[bytes, str | None] = {b'"%b"' % mark.encode(): name for name, mark in marks.items()}
        names[b'"%b"' % _as_text(np.array([_ODD_INSTANT]))[0].encode()] = None
        hole = re.compile(b"|".join(map(re.escape, names)))
        body = (drawn.value or b"").replace(b"%", b"%%")
        self._holes = [names[mark] for mark in hole.findall(body)]
        """The column that fills each; None for the time."""
        self._body = hole.sub(b"%b", body)
        has_clock = None in self._holes or not events.fields.timestamp
        self._fits = bool(self._holes) and has_clock and not (drawn.key or drawn.headers)

    def messages(self, columns: Table, times: Integers) -> Iterator[Message]:
        """From raw values, as `DataFile.raw` gives them."""
        if not self._fits:
            rows = zip(*(column.tolist() for column in columns.values()), strict=True)
            named = (dict(zip(columns, row, strict=True)) for row in rows)
            return map(self._encode, named, times.tolist())
        values = (_as_text(times) if name is None else columns[name].tolist() for name in self._holes)
        cells = zip(*(map(msgspec.json.encode, column) for column in values), strict=True)
        return map(Message, map(self._body.__mod__, cells))


def _as_text(times: Integers) -> Any:
    return np.datetime_as_string(times.astype("datetime64[ms]"), timezone="UTC").tolist()
