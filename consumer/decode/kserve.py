"""KServe's inference log: CloudEvents that each hold a request or a response, of protocol V1 or V2.

A body becomes lists of rows, and the settings' paths are followed within each row. The timestamp, `where`
and the roles that no body holds name attributes of the CloudEvent.
"""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from consumer.config.columns import ColumnSpec, probability_paths
from consumer.config.paths import PathSteps, Selector, spell_path
from consumer.decode.binary_tensors import BINARY_MARK, with_tensors_inline
from consumer.decode.chunks import Chunk, MessageGroup, Part, texts
from consumer.decode.json_text import parse_json
from consumer.decode.layout import MessageLayout, Places, spellings
from consumer.decode.picking import Nodes, Picker
from consumer.decode.reasons import Reason
from consumer.decode.rows import Side
from consumer.decode.tensors import (
    SOLE,
    UNNAMED,
    NamedRows,
    Tensor,
    add_batch_dimension,
    split_objects,
    split_tensors,
)
from sketches.columns import Integers

SIDES = {
    "org.kubeflow.serving.inference.request": Side.REQUEST,
    "org.kubeflow.serving.inference.response": Side.RESPONSE,
}
ATTRIBUTE_PREFIX = "ce_"
ANSWERS = ("score", "probabilities", "prediction", "challenger")
BODY_KEYS = {Side.REQUEST: ("instances", "inputs"), Side.RESPONSE: ("predictions", "outputs")}
"""The key of V1's rows, and the key that both protocols use."""
_ROWS: PathSteps = (UNNAMED, Selector.EACH)
_SOLE_VALUE: PathSteps = (SOLE, Selector.EACH, Selector.ONLY)
_PROBABILITIES = "predict_proba"
_PORTION_BYTES = 2**20
_NO_DATA = msgspec.Raw(b"{}")


class KServeFormat:
    def __init__(self, layout: MessageLayout) -> None:
        targets = layout.places().keys()
        columns = [target for target in targets if isinstance(target, ColumnSpec)]
        features: Places = {one: _feature_places(layout, one) for one in columns if one.role == "feature"}
        answers = _answer_places(layout, [column for column in columns if column.role in ANSWERS])
        # The rows are a target too, so that they are counted even where no column is found.
        self._pickers = {
            Side.REQUEST: Picker({**features, _ROWS: [_ROWS]}),
            Side.RESPONSE: Picker({**answers, _ROWS: [_ROWS]}),
        }
        outside = (target for target in targets if target not in features | answers)
        self._attributes = {target: spell_path(layout.path(target)) for target in outside}
        self._tables = not layout.fields.columns
        self._embeddings = {layout.columns[one][-1] for one in columns if one.kind == "embedding"}
        self._slots = {name: f"slot{i}" for i, name in enumerate({"type", *self._attributes.values()})}
        fields: list[Any] = [("data", msgspec.Raw, _NO_DATA), ("data_base64", bytes | None, None)]
        fields += [(slot, Any, None) for slot in self._slots.values()]
        names = {slot: name for name, slot in self._slots.items()}
        self._decode_event = msgspec.json.Decoder(
            msgspec.defstruct("Event", fields, rename=names, gc=False)
        ).decode
        self._parsers = {side: _BodyParser(*keys) for side, keys in BODY_KEYS.items()}

    def read(self, chunk: Chunk) -> Iterator[Part]:
        kinds = chunk.header(ATTRIBUTE_PREFIX + "type", chunk.batch.members)
        for kind, batch in chunk.batch.groups(kinds).items():
            if kind is None:
                for some in _portions(batch):
                    yield from self._read_structured(chunk, some)
            elif side := SIDES.get(kind.decode(errors="replace")):
                for some in _portions(batch):
                    yield from self._parts(chunk, self._bodies(chunk, some, side), side, None)
            else:
                chunk.reject_all(batch, Reason.NOT_AN_INFERENCE)

    def _bodies(self, chunk: Chunk, batch: MessageGroup, side: Side) -> MessageGroup:
        batch = MessageGroup(batch.members, with_tensors_inline(batch.values))
        bodies = parse_json(chunk, batch, self._parsers[side].decode, Reason.NOT_AN_INFERENCE)
        if len(bodies.values) < len(batch.values):
            for member, text in zip(batch.members.tolist(), batch.values, strict=True):
                if member in chunk.faults and BINARY_MARK in text:
                    chunk.faults[member] = Reason.UNSUPPORTED
        return bodies

    def _read_structured(self, chunk: Chunk, batch: MessageGroup) -> Iterator[Part]:
        batch = parse_json(chunk, batch, self._decode_event, Reason.NOT_AN_INFERENCE)
        kinds = list(map(str, map(attrgetter(self._slots["type"]), batch.values)))
        for kind, events in batch.groups(kinds).items():
            if kind not in SIDES:
                chunk.reject_all(events, Reason.NOT_AN_INFERENCE)
                continue
            envelopes = dict(zip(events.members.tolist(), events.values, strict=True))
            held = [event.data_base64 or bytes(event.data) for event in events.values]
            bodies = self._bodies(chunk, MessageGroup(events.members, held), SIDES[kind])
            yield from self._parts(chunk, bodies, SIDES[kind], envelopes)

    def _parts(
        self, chunk: Chunk, bodies: MessageGroup, side: Side, envelopes: dict[int, Any] | None
    ) -> Iterator[Part]:
        picker = self._pickers[side]
        lists = [body.v1 or body.both for body in bodies.values]
        forms = [type(rows[0] if rows and type(rows) is list else rows) for rows in lists]
        for form, (members, alike) in MessageGroup(bodies.members, lists).groups(forms).items():
            if form is Tensor:
                if self._embeddings and side == Side.REQUEST:
                    add_batch_dimension(alike, self._embeddings)
                table = split_tensors(alike, picker.root.children)
            elif form is dict:
                table = split_objects(alike, self._tables and side == Side.REQUEST, self._embeddings)
            else:
                table = NamedRows({UNNAMED: alike, SOLE: alike}, {})
            picked = picker.pick(alike, table.lists)
            for target, name in self._attributes.items():
                if envelopes is None:
                    values = texts(chunk.header(ATTRIBUTE_PREFIX + name, members))
                else:
                    values = list(map(attrgetter(self._slots[name]), map(envelopes.get, members.tolist())))
                if isinstance(target, ColumnSpec) and target.role == "id" and picked.counts is not None:
                    picked.per_row[target] = _row_ids(values, picked.counts)
                else:
                    picked.per_message[target] = values
            yield Part(members, picked._replace(faults={**picked.faults, **table.faults}), side)


class _BodyParser:
    """Looks at one side's keys only, since a request may list the `outputs` that it wants by name alone."""

    def __init__(self, v1: str, both: str) -> None:
        names = {"v1": v1, "both": both}
        self._as_v2, self._as_v1 = (
            msgspec.json.Decoder(
                msgspec.defstruct(
                    "Body", [("v1", Any, None), ("both", tensors, None)], rename=names, gc=False
                )
            ).decode
            for tensors in (list[Tensor] | None, Any)
        )

    def decode(self, text: bytes) -> Any:
        try:
            return self._as_v2(text)
        except msgspec.ValidationError as error:
            if "out of range" in str(error) or b'"datatype"' in text:
                raise
            return self._as_v1(text)


def _portions(batch: MessageGroup) -> Iterator[MessageGroup]:
    """A chunk is sized for one row a message. Tensors make far more objects, which would leave the cache."""
    portions = 1 + sum(map(len, batch.values)) // _PORTION_BYTES
    size = -(-len(batch.values) // portions)
    for start in range(0, len(batch.values), size):
        yield MessageGroup(batch.members[start : start + size], batch.values[start : start + size])


def _feature_places(layout: MessageLayout, column: ColumnSpec) -> list[PathSteps]:
    steps = layout.columns[column]
    if len(steps) == 1 and isinstance(steps[0], int):
        alone = [_SOLE_VALUE] if len(layout.fields.columns) == 1 else []
        return [*_named((column.name,)), (*_ROWS, steps[0]), *alone]
    return _named(steps) + ([(SOLE, Selector.EACH)] if column.kind == "embedding" else [])


def _answer_places(layout: MessageLayout, columns: list[ColumnSpec]) -> Places:
    """Without any path in the settings, a response's one value a row is the score, or else the prediction."""
    places: Places = {column: _named(layout.columns[column]) for column in columns}
    for column, of_class in ((column, column.of_class) for column in columns if column.of_class):
        places[column] = [own for path in probability_paths(layout.fields, column) for own in _named(path)]
        if not layout.fields.probabilities:
            places[column] += [(name, Selector.EACH, of_class[0]) for name in (_PROBABILITIES, SOLE)]
    if columns and not (layout.fields.score or layout.fields.prediction):
        first = min(columns, key=lambda column: ANSWERS.index(column.role))
        places[first] += [] if first.of_class else [_SOLE_VALUE]
    return places


def _named(steps: PathSteps) -> list[PathSteps]:
    """The first key names a tensor, a key of each instance, or V1's whole list."""
    places: list[PathSteps] = []
    for first, *rest in spellings(steps):
        places += [(first, Selector.EACH, *rest)] if isinstance(first, str) else []
        places += [(*_ROWS, first, *rest)]
        places += [(*_ROWS, *rest)] if first in ("instances", "predictions") else []
    return [(*place, Selector.ONLY) if place[-1] is Selector.EACH else place for place in places]


def _row_ids(ids: Nodes, counts: Integers) -> Nodes:
    """A message's id names its one row. Of several, each is `ID:ROW`."""
    if np.all(counts == 1):
        return ids
    pairs = zip(ids, counts.tolist(), strict=True)
    return [own if own is None or n == 1 else f"{own}:{row}" for own, n in pairs for row in range(n)]
