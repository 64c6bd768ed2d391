"""The rows in the bodies of KServe's two protocols, as lists by name with one entry for each message."""

import math
from collections.abc import Container, Iterable
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from consumer.decode.chunks import MessageGroup
from consumer.decode.picking import Nodes, flatten, lengths
from consumer.decode.reasons import Reason
from sketches.columns import Indices

UNNAMED = "\0rows"
"""V1's instances or predictions, or V2's first tensor."""
SOLE = "\0sole"
"""The same rows, if nothing else can be meant: V1's when they are not objects, or V2's only tensor."""


class Tensor(msgspec.Struct, gc=False):
    name: str
    shape: tuple[int, ...]
    data: list[Any] | None = None


class NamedRows(NamedTuple):
    lists: dict[str, Nodes]
    faults: dict[int, Reason]


def split_tensors(messages: list[list[Tensor]], names: Container[object]) -> NamedRows:
    """V2: the first tensor of each message, and those with these names."""
    table = NamedRows({}, {})
    batch = MessageGroup(np.arange(len(messages)), messages)
    for count, (members, group) in batch.groups(lengths(messages).tolist()).items():
        flat = flatten(group)
        called, plain = [tensor.name for tensor in flat], _plain_rows(flat)
        for slot in range(count):
            tensors = MessageGroup(members, (plain or flat)[slot::count])
            for name, alike in tensors.groups(called[slot::count]).items():
                keys = [UNNAMED] if slot == 0 else []
                if name in names:
                    keys.append(name)
                elif count == 1:
                    keys.append(SOLE)
                rows = alike.values if plain or not keys else _row_lists(alike, table.faults)
                for key in keys:
                    _place(table.lists, key, alike.members, rows, len(messages))
    return table


def _place(lists: dict[str, Nodes], key: str, members: Indices, rows: Nodes, size: int) -> None:
    if len(members) == size:
        lists[key] = rows
        return
    column = lists[key] = list(lists.get(key) or [None] * size)
    for member, own in zip(members.tolist(), rows, strict=True):
        column[member] = own


def _plain_rows(tensors: list[Tensor]) -> Nodes | None:
    """The data of each, if all have one value a row."""
    data: Nodes = [tensor.data for tensor in tensors]
    if not data or not all(data):
        return None
    shapes = [tensor.shape for tensor in tensors]
    if shapes.count(shapes[0]) == len(shapes):
        forms = set(zip(repeat(shapes[0]), set(map(len, data))))
    else:
        forms = set(zip(shapes, map(len, data), strict=True))
    return data if all(shape in ((size,), (size, 1)) for shape, size in forms) else None


def _row_lists(tensors: MessageGroup, faults: dict[int, Reason]) -> Nodes:
    if plain := _plain_rows(tensors.values):
        return plain
    rows = list(map(tensor_rows, tensors.values))
    for member, own in zip(tensors.members.tolist(), rows, strict=True):
        if isinstance(own, Reason):
            faults.setdefault(member, own)
    return rows


def tensor_rows(tensor: Tensor) -> list[Any] | Reason:
    """Data is in row-major order, and may be flat or nested."""
    data, shape = tensor.data, tensor.shape
    if data is None:
        return Reason.UNSUPPORTED  # As with shared memory, or binary data that was not logged.
    width = math.prod(shape[1:9])
    count = shape[0] if shape else 1
    if count == -1 and data and width > 0:  # As many as the data fill.
        count = len(data) if type(data[0]) is list else len(data) // width
    if len(data) == count and (not data or type(data[0]) is list):
        return data
    if len(data) != count * width or width < 1:
        return Reason.UNEVEN_ROWS
    if width == 1:
        return data
    return [data] if count == 1 else [data[start : start + width] for start in range(0, len(data), width)]


def add_batch_dimension(messages: list[list[Tensor]], embeddings: Container[object]) -> None:
    """A server that does not batch takes an embedding as a flat tensor, which is one row."""
    for tensor in flatten(messages):
        if tensor.name in embeddings and len(tensor.shape) == 1 and _is_vector(tensor.data):
            tensor.shape = (1, *tensor.shape)


def split_objects(messages: Nodes, tables: bool, embeddings: Iterable[object] = ()) -> NamedRows:
    """V1, where instances are objects. With `tables`, one that maps names to lists holds several rows,
    unless it holds one vector under the name of an embedding.
    """
    faults: dict[int, Reason] = {}
    rows = [[body] if type(body) is dict else body for body in messages]
    for position, body in enumerate(rows if tables else ()):
        if _is_table(body[0]) and not any(_is_vector(body[0].get(name)) for name in embeddings):
            try:
                rows[position] = flatten(map(_table_rows, body))
            except (AttributeError, TypeError, ValueError):
                faults[position] = Reason.UNEVEN_ROWS
    return NamedRows({UNNAMED: rows}, faults)


def _table_rows(table: dict[str, Any]) -> Nodes:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _is_table(instance: dict[str, Any]) -> bool:
    return type(next(iter(instance.values()), None)) is list and set(map(type, instance.values())) == {list}


def _is_vector(data: object) -> bool:
    return type(data) is list and len(data) > 1 and type(data[0]) in (int, float)
