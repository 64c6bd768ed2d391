"""Turns what a format picked into rows: reads the values, applies `where`, and judges the timestamps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from consumer.config.paths import OUTSIDE_BODY, PathSteps, Selector
from consumer.decode.chunks import Chunk, MessageGroup, Part, texts
from consumer.decode.layout import MessageLayout, Target
from consumer.decode.picking import Nodes, Picked
from consumer.decode.reasons import Reason
from consumer.decode.rows import Rows, Side
from consumer.decode.timestamps import LAST_INSTANT, UNREADABLE, instants
from consumer.decode.values import Vocabulary, column_reader
from sketches.columns import Flags, Indices, category

NO_TIME = LAST_INSTANT
"""The time of a filtered message that has none. A partition's clock ignores times in the far future."""


class Assembler:
    def __init__(self, layout: MessageLayout) -> None:
        self._layout = layout
        self._readers = {column: column_reader(column) for column in layout.columns}
        self._filters = {steps: (Vocabulary(), category(value)) for steps, value in layout.where.items()}

    def rows(self, chunk: Chunk, part: Part) -> Rows:
        """The part's rows. Its messages that give none are added to `chunk.faults`."""
        view = View(self._layout, chunk, part)
        owners = view.owners
        foreign = self._foreign(view, list(self._filters))
        clock = self._layout.timestamp
        times = view.read(clock, instants) if clock else chunk.messages.timestamps()[part.members[owners]]
        if not clock:
            times[times < 0] = UNREADABLE  # Kafka's way to say that there is none.
        offsets = chunk.messages.offsets()[part.members[owners]]
        sides = np.where(foreign, np.uint8(Side.FILTERED), np.uint8(part.side))
        columns = {column.name: view.read(column, reader) for column, reader in self._readers.items()}
        rows = Rows(times, offsets, sides, columns)
        faults = dict(part.picked.faults)
        if faults:  # What rows would say of their model is lost with them, so only the message can disown it.
            whole = [steps for steps in self._filters if Selector.EACH not in steps]
            disowned = set(owners[self._foreign(view, whole)].tolist())
            faults = {owner: reason for owner, reason in faults.items() if owner not in disowned}
        if len(timeless := np.flatnonzero((times == UNREADABLE) & ~foreign)):
            raw = view.read(clock, _boxed)[timeless] if clock else [None] * len(timeless)
            for owner, value in zip(owners[timeless].tolist(), raw, strict=True):
                faults.setdefault(owner, Reason.NO_TIMESTAMP if value is None else Reason.BAD_TIMESTAMP)
        times[times == UNREADABLE] = NO_TIME
        if not faults and (part.picked.counts is None or not foreign.any()):
            return rows
        chunk.note(part.members, faults)
        keep = np.ones(len(part.members), np.bool_)
        keep[list(faults)] = False
        return rows.take(keep[owners] & ~_surplus(owners, foreign))

    def pardon(self, chunk: Chunk) -> Part | None:
        """The rejected messages that `where` shows to be another model's, taken off the list of faults."""
        if not chunk.faults or not self._filters:
            return None
        members = np.array(sorted(chunk.faults))
        view = View(self._layout, chunk, Part(members, Picked({}, {})))
        outside = [steps for steps in self._filters if steps[0] in (Selector.KEY, Selector.HEADERS)]
        foreign = self._foreign(view, outside)
        if any(steps[0] not in OUTSIDE_BODY for steps in self._filters):
            foreign |= [chunk.faults[member] in _WELL_FORMED for member in members.tolist()]
        for member in members[foreign].tolist():
            del chunk.faults[member]
        return Part(members[foreign], Picked({}, {}), Side.FILTERED) if foreign.any() else None

    def _foreign(self, view: "View", paths: list[PathSteps]) -> Flags:
        foreign = np.full(len(view.owners), view.part.side == Side.FILTERED)
        for steps in paths:
            vocabulary, expected = self._filters[steps]
            foreign |= ~view.read(steps, vocabulary.read).holds(expected)
        return foreign


_WELL_FORMED = (Reason.NOT_AN_OBJECT, Reason.NOT_AN_INFERENCE)
"""These were parsed, and plainly lack the values that `where` asks for."""


class View:
    """Any target of a part, with one value a row."""

    def __init__(self, layout: MessageLayout, chunk: Chunk, part: Part) -> None:
        self._layout, self._chunk, self.part = layout, chunk, part
        messages = np.arange(len(part.members))
        self.owners = messages if part.picked.counts is None else np.repeat(messages, part.picked.counts)

    def read(self, target: Target, reader: Callable[[Nodes], Any]) -> Any:
        picked = self.part.picked
        if target in picked.per_row:
            return reader(picked.per_row[target])
        values = picked.per_message.get(target) or self._outside(self._layout.path(target))
        if len(values) == len(self.owners):
            return reader(values)
        return reader(values)[self.owners if len(values) > 1 else np.zeros_like(self.owners)]

    def _outside(self, steps: PathSteps) -> Nodes:
        """One value for each message, or one for all."""
        if steps[:1] == (Selector.KEY,):
            return texts(MessageGroup.of(self._chunk.messages.keys(), self.part.members))
        if steps[:1] == (Selector.HEADERS,):
            return texts(self._chunk.header(str(steps[1]), self.part.members))
        return [self.part.type_name if steps == (Selector.TYPE,) else None]


def _boxed(values: Nodes) -> Any:
    return np.fromiter(values, object, len(values))


def _surplus(owners: Indices, foreign: Flags) -> Flags:
    """All rows but the first of each message that is wholly another model's."""
    ours = np.bincount(owners, ~foreign) > 0
    return ~ours[owners] & (np.diff(owners, prepend=-1) == 0)  # type: ignore[no-any-return]
