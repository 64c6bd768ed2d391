"""Rows as plain JSON messages in the shape that the settings describe: the inverse of the decoder."""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.config.paths import OUTSIDE_BODY, PathSteps, Selector, spell_path
from consumer.decode.layout import MessageLayout
from consumer.errors import InputError
from consumer.kafka.messages import Message
from consumer.times import to_datetime
from sketches.columns import Integers, Table

Encoder = Callable[[Mapping[str, object], int], Message]
"""From a row's raw values by column name, and its instant, to one message with that timestamp."""

_JSON = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
_ODD_INSTANT = 123_456_789_012_345
"""In the year 5882, where no constant of the settings is likely to be."""


def make_encoder(events: EventSettings, wanted: Sequence[ColumnSpec]) -> Encoder:
    if events.format != "json":
        raise InputError(f"Only JSON can be sent, and these settings say `format: {events.format}`.")
    layout = MessageLayout.of(events, wanted)
    for steps in layout.columns.values():
        if steps[-1] in (Selector.MAX, Selector.ARGMAX):
            raise InputError(f"A row cannot be sent as {spell_path(steps)}: it lacks the other classes.")
    places = [(column.name, _positions(steps)) for column, steps in layout.columns.items()]
    constants = [(_positions(steps), value) for steps, value in layout.where.items()]
    clock = layout.timestamp and _positions(layout.timestamp)

    def encode(row: Mapping[str, object], instant: int) -> Message:
        parts: dict[Any, Any] = {}
        for name, steps in places:
            _put(parts, steps, row.get(name))
        for steps, value in constants:
            _put(parts, steps, value)
        if clock:
            _put(parts, clock, to_datetime(instant).isoformat(timespec="milliseconds")[:-6] + "Z")
        headers = [(name, _text(value)) for name, value in parts.get(Selector.HEADERS, {}).items()]
        body = _JSON.encode(parts.get(None, {}))
        return Message(body, timestamp=instant, headers=headers or None, key=_text(parts.get(Selector.KEY)))

    return encode


def _positions(steps: PathSteps) -> tuple[Any, ...]:
    """Steps from the message's parts, of which the body is called None. A list of rows gets one row."""
    steps = tuple(0 if step is Selector.EACH else step for step in steps)
    return steps if steps[0] in OUTSIDE_BODY else (None, *steps)


def _put(holder: Any, steps: tuple[Any, ...], value: object) -> None:
    step = steps[0]
    if isinstance(step, int) != isinstance(holder, list) or not isinstance(holder, list | dict):
        raise InputError("Two paths in the settings disagree on whether a place holds a list or an object.")
    if isinstance(holder, list):
        holder += [None] * (step + 1 - len(holder))
    if len(steps) == 1:
        # JSON has no infinity, and null would turn an invalid value into a missing one.
        holder[step] = "Infinity" if isinstance(value, float) and abs(value) == float("inf") else value
        return
    if (holder[step] if isinstance(holder, list) else holder.get(step)) is None:
        holder[step] = [] if isinstance(steps[1], int) else {}
    _put(holder[step], steps[1:], value)


def _text(value: object) -> bytes | None:
    return None if value is None else str(value).encode()


class MessageTemplate:
    """Encodes rows in bulk. All have one shape, so the encoder draws it once and values are filled in."""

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
        """From raw values, as `Dataset.raw` gives them."""
        if not self._fits:
            rows = zip(*(column.tolist() for column in columns.values()), strict=True)
            named = (dict(zip(columns, row, strict=True)) for row in rows)
            return map(self._encode, named, times.tolist())
        values = (_as_text(times) if name is None else columns[name].tolist() for name in self._holes)
        cells = zip(*(map(msgspec.json.encode, column) for column in values), strict=True)
        return map(Message, map(self._body.__mod__, cells))


def _as_text(times: Integers) -> Any:
    return np.datetime_as_string(times.astype("datetime64[ms]"), timezone="UTC").tolist()
