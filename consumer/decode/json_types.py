"""Generated msgspec types that hold the wanted keys of a JSON message, and skip the rest."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Literal

import msgspec
from msgspec.structs import astuple

from consumer.config.columns import ColumnSpec
from consumer.config.paths import Selector
from consumer.decode.layout import Target
from consumer.decode.picking import Branch, Nodes, flatten

_SCALAR: Any = float | str | bool | None
_UNNAMEABLE = re.compile(r'[\\"\x00-\x1f]')
"""msgspec takes no struct field with these in its name."""


class JsonTypes:
    """The types admit any JSON, so that a wrong value spoils only its own column.

    The exception is a target in `usual`, which admits only those strings. msgspec then hands out the same few
    objects, where it would build, hash and free a string for each message.
    """

    def __init__(self, usual: Mapping[Target, Collection[str]]) -> None:
        self._usual = usual

    def of(self, root: Branch) -> Any:
        if root.targets:
            return Any
        return self._list(root) if root.children and not root.keys() else self._object(root)

    def _value(self, branch: Branch) -> Any:
        if not branch.children and _only_numeric(branch):
            return _SCALAR | list | dict  # Integers arrive as floats, which are quicker to unbox.
        if not branch.children and (strings := self._usual.get(branch.targets[0])):
            return Literal[(*strings, None)]
        if branch.targets or branch.children.keys() & {Selector.MAX, Selector.ARGMAX}:
            return Any
        holder = self._list(branch) | (self._object(branch) if branch.keys() else dict)  # A sparse vector.
        if not self._usual:  # A string that is refused gets no second try.
            branch.decode = msgspec.json.Decoder(holder).decode
        return _SCALAR | holder

    def _list(self, branch: Branch) -> Any:
        items = [child for step, child in branch.children.items() if not isinstance(step, str)]
        if len(items) == 1 or (items and all(not item.children and _only_numeric(item) for item in items)):
            # One item's usual strings say nothing of the items beside it.
            types = self if Selector.EACH in branch.children else JsonTypes({})
            return list[types._value(items[0])]  # type: ignore[misc]
        return list

    def _object(self, branch: Branch) -> Any:
        keys = branch.keys()
        if any(map(_UNNAMEABLE.search, keys)):
            return dict
        names = {f"field{index}": key for index, key in enumerate(keys)}
        fields = [(name, self._value(branch.children[key]), None) for name, key in names.items()]
        struct = msgspec.defstruct("Object", fields, rename=names, gc=False)
        branch.split = partial(_split_structs, branch, struct(), keys)
        return struct


def _only_numeric(branch: Branch) -> bool:
    return all(isinstance(target, ColumnSpec) and target.kind == "numeric" for target in branch.targets)


def _split_structs(branch: Branch, blank: msgspec.Struct, keys: list[str], nodes: Nodes) -> dict[str, Nodes]:
    try:
        flat = flatten(map(astuple, nodes))
    except TypeError:  # Something else stands where an object belongs.
        nodes, _ = branch.opened(nodes)
        flat = flatten(map(astuple, [node if isinstance(node, msgspec.Struct) else blank for node in nodes]))
    return {key: flat[index :: len(keys)] for index, key in enumerate(keys)}
