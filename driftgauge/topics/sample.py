"""Recognises a topic's format, and lists the places that its messages hold, for `peek`."""

import re
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec

from consumer.config.events import Fields, RegistrySettings
from consumer.config.paths import PathSteps, Selector, spell_path
from consumer.decode.binary_tensors import with_tensors_inline
from consumer.decode.chunks import Chunk, texts
from consumer.decode.connect import is_envelope, without_schema
from consumer.decode.decoders import make_format
from consumer.decode.frames import SCHEMA_HEADER, read_frame
from consumer.decode.json_repairs import opened
from consumer.decode.kserve import ATTRIBUTE_PREFIX, BODY_KEYS, SIDES
from consumer.decode.layout import MessageLayout
from consumer.decode.rows import Side
from consumer.decode.tensors import UNNAMED, Tensor, split_objects, tensor_rows
from consumer.decode.waiting import SchemaTrouble
from consumer.errors import InputError, UnavailableError
from consumer.kafka.messages import Message, Messages
from sketches.vectors import are_embeddings

ValuesByPath = dict[PathSteps, list[Any]]
"""The values that were seen at each place. A list of plain values counts as one value."""

_DEEPEST = 8
_FIRST_ROWS = 5
_MOST_PLACES = 5000
_MOST_NOTES = 3


@dataclass
class MessageSample:
    format: str
    """The value for the setting `format`."""
    description: str
    inputs: ValuesByPath = field(default_factory=dict)
    """Where features may be."""
    outputs: ValuesByPath = field(default_factory=dict)
    """Where the score and the prediction may be."""
    context: ValuesByPath = field(default_factory=dict)
    """Where the time and the model's name may be."""
    problem: str | None = None
    notes: list[str] = field(default_factory=list)

    def holds(self, path: str | None) -> bool:
        """Whether some message has a value there. Keys are not sampled, so they count as held."""
        places = self.context | self.inputs | self.outputs
        seen = (spell_path(steps) for steps, values in places.items() if any(v is not None for v in values))
        return path == Selector.KEY.value or re.sub(r"\[\w+\]$", "", path or "") in filter(None, seen)


def sample(batches: Sequence[Messages], registry: RegistrySettings | None) -> MessageSample:
    documents = list(parsed_messages(batches, "json", None))
    headers = [dict(own or ()) for batch in batches for own in batch.headers()]
    kinds = texts([own.get(ATTRIBUTE_PREFIX + "type") for own in headers])
    if SIDES.keys() & set(kinds):
        return _kserve(
            list(parsed_messages(list(map(_without_raw_tensors, batches)), "json", None)), "binary"
        )
    if any(isinstance(body, dict) and str(body.get("type")) in SIDES for body, _ in documents):
        return _kserve(documents, "structured")
    values = [value for batch in batches for value in batch.values()]
    heads = (own.get(SCHEMA_HEADER) or value or b"" for own, value in zip(headers, values, strict=True))
    framed = sum(bool(read_frame(head, indexed=False)) for head in heads)
    if sum(is_envelope(body) for body, _ in documents) > len(values) / 2:
        return _plain("json", "JSON in Kafka Connect's envelope", documents)
    if framed <= len(values) / 2:
        return _plain("json", "plain JSON" if documents else "no format that driftgauge reads", documents)
    if len(documents) > framed / 2:
        return _plain("json", "JSON with a Schema Registry id", documents)
    return _framed(batches, registry)


def _framed(batches: Sequence[Messages], registry: RegistrySettings | None) -> MessageSample:
    unread = partial(MessageSample, "", "Avro or Protobuf with a Schema Registry id")
    if registry is None:
        return unread(problem="Their schemas are in a registry: set schema_registry.url, or pass --registry.")
    troubles: list[SchemaTrouble] = []
    try:
        read = {
            name: list(parsed_messages(batches, name, registry, troubles)) for name in ("avro", "protobuf")
        }
    except (InputError, UnavailableError) as error:
        return unread(problem=str(error))
    notes = [f"The {text}." for text, _ in Counter(map(str, troubles)).most_common(_MOST_NOTES)]
    if read[name := max(read, key=lambda name: len(read[name]))]:
        return replace(_plain(name, f"{name.title()} with a Schema Registry id", read[name]), notes=notes)
    problem = "The registry has no schema that reads these messages: check schema_registry.url."
    return unread(notes=notes, problem=problem)


def parsed_messages(
    batches: Sequence[Messages],
    format_name: str,
    registry: RegistrySettings | None,
    troubles: list[SchemaTrouble] | None = None,
    *,
    with_keys: bool = False,
) -> Iterator[tuple[Any, ValuesByPath]]:
    """Each message that the format can parse, whole, and what lies outside its body.

    `troubles` collects why schemas could not be read.
    """
    reader = make_format(format_name, MessageLayout(Fields(), {}, None, {(): None}), registry)
    for batch in batches:
        headers, keys, chunk = batch.headers(), batch.keys(), Chunk(batch)
        for part in reader.read(chunk):
            for member, body in zip(part.members.tolist(), part.picked.per_message.get((), ()), strict=False):
                own, body = headers[member] or (), opened(body)
                outside: ValuesByPath = {(Selector.HEADERS, name): texts([value]) for name, value in own}
                if with_keys:
                    outside[(Selector.KEY,)] = texts([keys[member]])
                yield body, outside | ({(Selector.TYPE,): [part.type_name]} if part.type_name else {})
        if troubles is not None:
            troubles += chunk.troubles.values()


def _plain(format_name: str, description: str, documents: list[tuple[Any, ValuesByPath]]) -> MessageSample:
    inside: ValuesByPath = {}
    outside: ValuesByPath = defaultdict(list)
    for body, envelope in documents:
        _gather(without_schema(body), (), inside)
        for steps, values in envelope.items():
            outside[steps] += values
    return MessageSample(format_name, description, inside, inside, inside | outside)


def _gather(node: Any, steps: PathSteps, places: ValuesByPath) -> None:
    node = opened(node)
    if isinstance(node, dict) and len(steps) < _DEEPEST:
        for key, value in node.items():
            _gather(value, (*steps, key), places)
    elif isinstance(node, list) and node and isinstance(node[0], dict | list) and Selector.EACH not in steps:
        for row in node[:_FIRST_ROWS]:
            _gather(row, (*steps, Selector.EACH), places)
    elif steps in places or len(places) < _MOST_PLACES:
        places.setdefault(steps, []).append(node)


def _kserve(documents: list[tuple[Any, ValuesByPath]], mode: str) -> MessageSample:
    found = MessageSample("kserve", "")
    protocols: Counter[str] = Counter()
    for body, envelope in documents:
        attributes = {
            str(steps[1]).removeprefix(ATTRIBUTE_PREFIX): values[0]
            for steps, values in envelope.items()
            if str(steps[1]).startswith(ATTRIBUTE_PREFIX)
        }
        if not attributes and isinstance(body, dict):
            attributes, body = body, _event_data(body)
        side = SIDES.get(str(attributes.get("type")))
        if side is None or not isinstance(body, dict):
            continue
        _gather(attributes, (), found.context)
        protocols[_gather_rows(body, side, found.inputs if side == Side.REQUEST else found.outputs)] += 1
    protocol = " and ".join(protocols) or "unknown"
    found.description = f"KServe's inference log ({mode} CloudEvents, protocol {protocol})"
    return found


def _without_raw_tensors(batch: Messages) -> Messages:
    values = with_tensors_inline([value or b"" for value in batch.values()])
    records = [Message(value, headers=own) for value, own in zip(values, batch.headers(), strict=True)]
    return Messages(batch.partition, 0, len(records), records)


def _event_data(event: dict[str, Any]) -> Any:
    """Takes the body out of a structured CloudEvent."""
    data, encoded = event.pop("data", None), event.pop("data_base64", None)
    with suppress(TypeError, ValueError):
        (data,) = with_tensors_inline([b64decode(encoded)])
    return opened(data)


def _gather_rows(body: dict[str, Any], side: Side, places: ValuesByPath) -> str:
    v1, both = BODY_KEYS[side]
    with suppress(msgspec.ValidationError):
        for tensor in msgspec.convert(body.get(both), list[Tensor]):
            if isinstance(own := tensor_rows(tensor), list):
                places.setdefault((tensor.name,), []).extend(map(_unwrapped, own[:_FIRST_ROWS]))
        return "V2"
    rows = body.get(v1) or body.get(both)
    if isinstance(first := rows[0] if rows and isinstance(rows, list) else rows, dict):
        embeddings = [name for name, value in first.items() if len(first) == 1 and are_embeddings([value])]
        rows = split_objects([rows], side == Side.REQUEST, embeddings).lists[UNNAMED][0]
    for row in rows[:_FIRST_ROWS] if isinstance(rows, list) else ():
        _gather(_unwrapped(row), () if isinstance(row, dict) else (v1,), places)
    return "V1"


def _unwrapped(row: Any) -> Any:
    return row[0] if isinstance(row, list) and len(row) == 1 else row
