"""Confluent's framing: a schema id before the value or in a header, and for Protobuf the message's index."""

import re
from operator import itemgetter
from typing import NamedTuple
from uuid import UUID

from consumer.decode.chunks import Chunk, MessageGroup

SCHEMA_HEADER = "__value_schema_id"
_SCHEMA_ID = re.compile(rb"\0.{4}|\x01.{16}", re.DOTALL)
_DEEPEST_INDEX = 32
_PLAUSIBLE_IDS = 2**24


class Frame(NamedTuple):
    schema_id: bytes
    """Four bytes of id, or sixteen of GUID."""
    indexes: tuple[int, ...]
    size: int
    in_header: bool = False

    @property
    def is_plausible(self) -> bool:
        """Registries count their ids up from 1, and a GUID goes in the header. Stray bytes seldom do."""
        return self.in_header or 0 < int.from_bytes(self.schema_id) < _PLAUSIBLE_IDS


def spell_id(schema_id: bytes) -> str:
    return str(int.from_bytes(schema_id, signed=True) if len(schema_id) == 4 else UUID(bytes=schema_id))


def read_frame(data: bytes, indexed: bool) -> Frame | None:
    match = _SCHEMA_ID.match(data)
    if not match:
        return None
    if not indexed:
        return Frame(match[0][1:], (), match.end())
    try:
        count, position = _varint(data, match.end())
        indexes = []
        for _ in range(min(count, _DEEPEST_INDEX)):
            index, position = _varint(data, position)
            indexes.append(index)
    except IndexError:
        return None
    return Frame(match[0][1:], tuple(indexes) or (0,), position)


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """A zigzag number that is not negative and fits two bytes, and the position after it."""
    if data[position] < 0x80:
        return data[position] >> 1, position + 1
    return (data[position] & 0x7F | data[position + 1] << 7) >> 1, position + 2


def split_frames(chunk: Chunk, indexed: bool) -> list[tuple[Frame | None, MessageGroup]]:
    """The chunk's messages by frame, without their prefixes."""
    groups: list[tuple[Frame | None, MessageGroup]] = []
    for header, batch in chunk.batch.groups(chunk.header(SCHEMA_HEADER, chunk.batch.members)).items():
        if header is not None:
            frame = read_frame(header, indexed)
            groups.append((frame and frame._replace(in_header=True), batch))
            continue
        for frame, (members, values) in _by_prefix(batch, indexed).items():
            bodies = list(map(itemgetter(slice(frame.size, None)), values)) if frame else values
            groups.append((frame, MessageGroup(members, bodies)))
    return groups


def _by_prefix(batch: MessageGroup, indexed: bool) -> dict[Frame | None, MessageGroup]:
    # Values in byte order between two that share a prefix share it too.
    first = read_frame(min(batch.values), indexed)
    if first and first == read_frame(max(batch.values), indexed):
        return {first: batch}
    size = 6 if indexed else 5
    heads = list(map(itemgetter(slice(size)), batch.values))
    usual = {head: read_frame(head, indexed) for head in set(heads)}
    pairs = zip(heads, batch.values, strict=True)
    return batch.groups([usual[head] or read_frame(value, indexed) for head, value in pairs])
