"""Spark ML's vectors. A row is sparse (`size`, `indices`, `values`) or dense (`type` 1, `values`)."""

from typing import Any

MEMBERS = frozenset(["type", "size", "indices", "values"])
LONGEST_VECTOR = 4096


def is_vector(node: object) -> bool:
    if type(node) is not dict or type(node.get("values")) is not list or not node.keys() <= MEMBERS:
        return False
    return node.get("type") == 1 or (type(node.get("indices")) is list and "size" in node)


def positions(node: Any) -> Any:
    """A vector as a list, with 0 for what it leaves out. A broken one, or anything else, stays as it is."""
    if not is_vector(node):
        return node
    indices, values, size = node.get("indices"), node["values"], node.get("size")
    if node.get("type") == 1:
        return values if len(values) <= LONGEST_VECTOR else node
    if type(size) is not int or size > LONGEST_VECTOR or len(indices) != len(values):
        return node
    dense = [0.0] * size
    for index, value in zip(indices, values, strict=True):
        if type(index) is not int or not 0 <= index < size:
            return node
        dense[index] = value
    return dense
