"""Plain JSON. The parser adapts to a stream's key order and usual strings, which changes only its speed."""

import sys
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from consumer.config.columns import ColumnSpec
from consumer.config.paths import PathSteps, Selector
from consumer.decode.chunks import Chunk, MessageGroup, Part
from consumer.decode.connect import PAYLOAD, SCHEMA_TYPE, ConnectEnvelopes
from consumer.decode.json_text import parse_json
from consumer.decode.json_types import JsonTypes
from consumer.decode.layout import Places, Target
from consumer.decode.logical import numeric_keys
from consumer.decode.picking import Branch, Nodes, Picked, Picker
from consumer.decode.values import MOST_LEVELS
from sketches.columns import LONGEST_CATEGORY

_PREFIX_BYTES = 5
_WORTH_TUNING = 50
_TUNE_EVERY_CHUNKS = 20
_TOLERATED_MISSES = 0.01
"""A message with an unusual string is parsed twice."""


class JsonFormat:
    def __init__(self, places: Places) -> None:
        may_be_enveloped = any(path[:1] in ((), (PAYLOAD,)) for paths in places.values() for path in paths)
        self._places = places | ({SCHEMA_TYPE: [SCHEMA_TYPE]} if may_be_enveloped else {})
        self._numeric = numeric_keys(places)
        self._envelopes: ConnectEnvelopes | None = None
        """Made when the first is met, so that plain JSON never pays for looking into each message."""
        self._key_order: list[PathSteps] = []
        categorical = (t for t in places if isinstance(t, ColumnSpec) and t.kind == "categorical")
        self._usual: dict[Target, frozenset[str]] = dict.fromkeys(categorical, frozenset())
        self._chunks = 0
        self._compile()

    def _compile(self) -> None:
        self._picker = Picker(self._places, self._key_order)
        self._decode, self._decode_usual = (
            msgspec.json.Decoder(JsonTypes(usual).of(self._picker.root)).decode for usual in ({}, self._usual)
        )

    def read(self, chunk: Chunk) -> Iterator[Part]:
        batch = _unframed(chunk.batch)
        if self._envelopes:
            batch = MessageGroup(batch.members, list(map(self._envelopes.plain, batch.values)))
        members, nodes = parse_json(chunk, batch, self._decode, quicker=self._decode_usual)
        if not nodes:
            return
        picked = self._picker.pick(nodes)
        if not self._envelopes and "struct" in picked.per_message.get(SCHEMA_TYPE, ()):
            self._envelopes = ConnectEnvelopes(self._numeric)
            yield from self.read(chunk)
            return
        if len(nodes) >= _WORTH_TUNING:
            if self._chunks % _TUNE_EVERY_CHUNKS == 0 or chunk.unusual > _TOLERATED_MISSES * len(nodes):
                self._tune(batch.values[len(batch.values) // 2], picked)
            self._chunks += 1
        yield Part(members, picked)

    def _tune(self, sample: bytes, picked: Picked) -> None:
        """Both kinds of knowledge only grow, up to a bound, so compiling soon stops."""
        before = self._key_order, self._usual
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            # msgspec finds a key at once only if it comes in the struct's order, so follow the producer's.
            order = list(_key_order(self._picker.root, msgspec.json.decode(sample), ()))
            self._key_order = max(self._key_order, order, key=len)
        columns = picked.per_message | picked.per_row
        grown = {key: _with_strings(known, columns.get(key, [])) for key, known in self._usual.items()}
        self._usual = {target: strings for target, strings in grown.items() if strings is not None}
        if (self._key_order, self._usual) != before:
            self._compile()


def _with_strings(known: frozenset[str], values: Nodes) -> frozenset[str] | None:
    """None for a column that holds more than a few short strings."""
    with suppress(TypeError):
        new = set(values) - known - {None}
        if len(known) + len(new) < MOST_LEVELS and all(len(value) <= LONGEST_CATEGORY for value in new):
            return known.union(map(sys.intern, new))
    return None


def _unframed(batch: MessageGroup) -> MessageGroup:
    """JSON Schema messages start with a zero byte and a schema id, which JSON can do without."""
    if batch.values and min(batch.values) < b"\1":
        bodies = [text[_PREFIX_BYTES:] if text < b"\1" else text for text in batch.values]
        return MessageGroup(batch.members, bodies)
    return batch


def _key_order(branch: Branch, node: object, steps: PathSteps) -> Iterator[PathSteps]:
    if isinstance(node, list) and node and Selector.EACH in branch.children:
        yield from _key_order(branch.children[Selector.EACH], node[0], (*steps, Selector.EACH))
    elif isinstance(node, dict):
        for key in filter(branch.children.__contains__, node):
            yield (*steps, key)
            yield from _key_order(branch.children[key], node[key], (*steps, key))
