"""Sets one key in the text of a YAML file, and leaves every other line as it is, comments included."""

import math
from collections.abc import Sequence
from typing import Any

import yaml


def with_value(text: str, path: Sequence[str], value: Any) -> str:
    """The document is a map with a key at least. Maps on the way to the key are made as needed."""
    if not isinstance(node := yaml.compose(text), yaml.MappingNode):
        raise ValueError("the document is not a map")
    for depth, name in enumerate(path):
        key, inner = next(((k, v) for k, v in node.value if k.value == name), (None, None))
        rest = value
        for outer in reversed(path[depth + 1 :]):
            rest = {outer: rest}
        if key is None or inner is None:
            return _added(text, node, _inline({name: rest})[1:-1])
        if inner.start_mark.index < key.end_mark.index:
            raise ValueError(f"{name} is an alias")
        if depth == len(path) - 1 or not (isinstance(inner, yaml.MappingNode) and inner.value):
            return f"{text[: key.end_mark.index]}: {_inline(rest)}{text[_end(text, inner) :]}"
        node = inner
    raise ValueError("the path is empty")


def _added(text: str, mapping: yaml.MappingNode, entry: str) -> str:
    end = _end(text, mapping.value[-1][1])
    if mapping.flow_style:
        return f"{text[:end]}, {entry}{text[end:]}"
    end += len(text[end:].partition("\n")[0].rstrip("\r"))  # Past the line's comment.
    newline = "\r\n" if "\r\n" in text else "\n"
    return f"{text[:end]}{newline}{' ' * mapping.value[0][0].start_mark.column}{entry}{text[end:]}"


def _end(text: str, node: yaml.Node) -> int:
    """A block's own end lies beyond the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return len(text[: node.end_mark.index].rstrip())


def _inline(value: Any) -> str:
    listed = yaml.safe_dump(
        [value], default_flow_style=True, width=math.inf, sort_keys=False, allow_unicode=True
    )
    return listed.strip()[1:-1]
