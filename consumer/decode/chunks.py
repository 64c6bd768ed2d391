"""What a format is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from consumer.decode.picking import Nodes, Picked
from consumer.decode.reasons import LARGEST_MESSAGE, Reason
from consumer.decode.rows import Side
from consumer.decode.waiting import SchemaTrouble
from consumer.kafka.messages import Messages
from sketches.columns import Indices


class MessageGroup(NamedTuple):
    """Some of a chunk's messages, by their places in it, and what each has become so far."""

    members: Indices
    values: Nodes

    def take(self, positions: Indices) -> "MessageGroup":
        return MessageGroup(self.members[positions], self.of(self.values, positions))

    def groups(self, keys: Sequence[object]) -> dict[Any, "MessageGroup"]:
        if keys and keys[-1] == keys[0] and keys.count(keys[0]) == len(keys):
            return {keys[0]: self}
        distinct = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        codes = np.fromiter(map(distinct.__getitem__, keys), np.intp, len(keys))
        rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        return dict(zip(distinct, map(self.take, rows), strict=False))

    @staticmethod
    def of(column: Nodes, positions: Indices) -> Nodes:
        """The items at these positions, which are in order."""
        return column if len(positions) == len(column) else list(map(column.__getitem__, positions.tolist()))


class Part(NamedTuple):
    """Messages that were read alike."""

    members: Indices
    picked: Picked
    side: Side = Side.WHOLE
    type_name: str | None = None


class Chunk:
    """Messages that are few enough for their parsed values to stay in the processor's cache."""

    def __init__(self, messages: Messages) -> None:
        self.messages = messages
        self.faults: dict[int, Reason] = {}
        self.troubles: dict[int, SchemaTrouble] = {}
        """Among the faults, those that waiting may mend."""
        self.unusual = 0
        """Messages that a quicker parser had to leave to the general one."""
        values: Nodes = messages.values()
        self.batch = MessageGroup(np.arange(len(values)), values)
        try:
            self.longest = max(map(len, values), default=0)
        except TypeError:
            self._refuse({place: Reason.TOMBSTONE for place, value in enumerate(values) if value is None})
        if self.longest > LARGEST_MESSAGE:
            sizes = enumerate(map(len, self.batch.values))
            self._refuse({place: Reason.TOO_LARGE for place, size in sizes if size > LARGEST_MESSAGE})

    def _refuse(self, faults: Mapping[int, Reason]) -> None:
        self.batch = self.reject(self.batch, faults)
        self.longest = max(map(len, self.batch.values), default=0)

    @cached_property
    def _header_lookup(self) -> Callable[[str], list[bytes | None]]:
        return self.messages.header_lookup()

    def header(self, name: str, members: Indices) -> list[bytes | None]:
        return MessageGroup.of(self._header_lookup(name), members)

    def reject(self, batch: MessageGroup, faults: Mapping[int, Reason]) -> MessageGroup:
        """Note the faults, which are by position in the batch, and return the rest of it."""
        if not faults:
            return batch
        self.note(batch.members, faults)
        return batch.take(np.delete(np.arange(len(batch.values)), list(faults)))

    def reject_all(self, batch: MessageGroup, reason: Reason) -> None:
        self.faults |= dict.fromkeys(batch.members.tolist(), reason)

    def parse(
        self, batch: MessageGroup, parse: Callable[[Any], Any], recover: Callable[[Any, Exception], Any]
    ) -> MessageGroup:
        """Parse each value by itself. Where that fails, `recover` gives a result after all, or a `Reason`."""
        nodes: Nodes = []
        faults: dict[int, Reason] = {}
        pending = map(parse, batch.values)
        while len(nodes) + len(faults) < len(batch.values):
            try:
                nodes.extend(pending)  # It keeps what came before a failure, and `pending` goes on after it.
            except Exception as error:
                position = len(nodes) + len(faults)
                outcome = recover(batch.values[position], error)
                if isinstance(outcome, Reason):
                    faults[position] = outcome
                else:
                    nodes.append(outcome)
        if not faults:
            return MessageGroup(batch.members, nodes)
        self.note(batch.members, faults)
        return MessageGroup(np.delete(batch.members, list(faults)), nodes)

    def note(self, members: Indices, faults: Mapping[int, Reason]) -> None:
        self.faults.update(zip(members[list(faults)].tolist(), faults.values(), strict=True))


class MessageFormat(Protocol):
    def read(self, chunk: Chunk) -> Iterable[Part]:
        """Put each message of `chunk.batch` in one part, or reject it. No part is empty."""


def texts(values: Sequence[bytes | None]) -> list[str | None]:
    """Keys or headers, which need not be UTF-8."""
    with suppress(TypeError, UnicodeDecodeError):
        return list(map(bytes.decode, values))  # type: ignore[arg-type]
    return [None if value is None else value.decode("utf-8", "backslashreplace") for value in values]
