"""Plain JSON, parsed into generated structs that hold the wanted keys and skip the rest."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import astuple

from consumer.reading.decoding.chunks import Batch, Chunk, Part
from consumer.reading.decoding.json_text import parse_json
from consumer.reading.decoding.layout import Places
from consumer.reading.decoding.picking import Branch, Nodes, Picker, flatten
from consumer.reading.rows import Wanted
from consumer.settings.paths import Mark, Steps

_SCALAR: Any = float | str | bool | None
_UNNAMEABLE = re.compile(r'[\\"\x00-\x1f]')
"""msgspec takes no struct field with these in its name."""
_PREFIX_BYTES = 5
_WORTH_TUNING = 50


class JsonFormat:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._compile([])

    def _compile(self, key_order: list[Steps]) -> None:
        self._keys_seen = len(key_order)
        self._picker = Picker(self._places, key_order)
        self._decode = msgspec.json.Decoder(_root_type(self._picker.root)).decode

    def read(self, chunk: Chunk) -> Iterator[Part]:
        batch = _unframed(chunk.batch)
        if len(batch.values) >= _WORTH_TUNING:
            self._tune(batch.values[len(batch.values) // 2])
        members, nodes = parse_json(chunk, batch, self._decode)
        if nodes:
            yield Part(members, self._picker.pick(nodes))

    def _tune(self, sample: bytes) -> None:
        """msgspec finds a key at once only if it comes in the struct's order, so follow the producer's."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            order = list(_key_order(self._picker.root, msgspec.json.decode(sample), ()))
            if len(order) > self._keys_seen:
                self._compile(order)


def _unframed(batch: Batch) -> Batch:
    """JSON Schema messages start with a zero byte and a schema id, which JSON can do without."""
    if batch.values and min(batch.values) < b"\1":
        return Batch(batch.members, [text[_PREFIX_BYTES:] if text < b"\1" else text for text in batch.values])
    return batch


def _key_order(branch: Branch, node: object, steps: Steps) -> Iterator[Steps]:
    if isinstance(node, list) and node and Mark.EACH in branch.children:
        yield from _key_order(branch.children[Mark.EACH], node[0], (*steps, Mark.EACH))
    elif isinstance(node, dict):
        for key in filter(branch.children.__contains__, node):
            yield (*steps, key)
            yield from _key_order(branch.children[key], node[key], (*steps, key))


def _root_type(root: Branch) -> Any:
    if root.targets:
        return Any
    if root.children and not root.keys():
        return _list_type(root)
    return _object_type(root)


def _type(branch: Branch) -> Any:
    """A type that admits any JSON, so that a wrong value spoils only its own column."""
    if not branch.children and _only_numeric(branch):
        return _SCALAR | list | dict  # Integers arrive as floats, which are quicker to unbox.
    if branch.targets or branch.children.keys() & {Mark.MAX, Mark.ARGMAX}:
        return Any
    return _SCALAR | _list_type(branch) | _object_type(branch)


def _only_numeric(branch: Branch) -> bool:
    return all(isinstance(target, Wanted) and target.kind == "numeric" for target in branch.targets)


def _list_type(branch: Branch) -> Any:
    items = [child for step, child in branch.children.items() if not isinstance(step, str)]
    if len(items) == 1 or (items and all(not item.children and _only_numeric(item) for item in items)):
        return list[_type(items[0])]  # type: ignore[misc]
    return list


def _object_type(branch: Branch) -> Any:
    keys = branch.keys()
    if any(map(_UNNAMEABLE.search, keys)):
        return dict
    names = {f"field{index}": key for index, key in enumerate(keys)}
    fields = [(name, _type(branch.children[key]), None) for name, key in names.items()]
    struct = msgspec.defstruct("Object", fields, rename=names, gc=False)
    branch.split = partial(split_structs, struct, keys)
    return struct


def split_structs(struct: type[msgspec.Struct], keys: list[str], nodes: Nodes) -> dict[str, Nodes]:
    try:
        flat = flatten(map(astuple, nodes))
    except TypeError:  # Something else stands where an object belongs.
        blank = struct()
        flat = flatten(map(astuple, [node if type(node) is struct else blank for node in nodes]))
    return {key: flat[index :: len(keys)] for index, key in enumerate(keys)}
