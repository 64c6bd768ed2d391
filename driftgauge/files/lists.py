"""A list of numbers is read whole where it looks like an embedding, and else as a column for each position.

Whoever asks for the other shape gets that too.
"""

from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import types

from driftgauge.files.cells import as_numbers, is_text
from driftgauge.files.source import RawCells
from sketches.columns import Integers, Vectors
from sketches.vectors import vector, vectors, without_gaps

Columns: TypeAlias = dict[str, RawCells]


def is_list(cells: RawCells) -> bool:
    return bool(types.is_list(cells.type))


def first_values(cells: RawCells, most: int = 20) -> list[Any]:
    """Lists as arrays, which are far quicker to make."""
    first = cells[: most + cells.null_count].drop_null()[:most]
    return [np.asarray(own.values) for own in first] if types.is_nested(cells.type) else first.to_pylist()


def lengths(lists: RawCells) -> Integers:
    return np.asarray(lists.value_lengths().fill_null(0), np.int64)


def as_list_cells(values: Sequence[Any]) -> RawCells:
    """What is no list of numbers becomes an empty one."""
    try:
        return pa.array(values, pa.list_(pa.float64()))
    except (pa.ArrowException, TypeError, OverflowError):
        return pa.array(list(map(vector, values)), pa.list_(pa.float32())).cast(pa.list_(pa.float64()))


def by_position(name: str, lists: RawCells) -> Iterator[tuple[str, RawCells]]:
    items, sizes = lists.flatten(), lengths(lists)
    starts = np.cumsum(sizes) - sizes
    for i in range(sizes.max(initial=0)):
        yield f"{name}.{i}", items.take(pa.array(starts + i, mask=sizes <= i))


def as_many(name: str, columns: Columns) -> Columns:
    """With a column for each position of this list, in its place."""
    return dict(
        pair
        for own, cells in columns.items()
        for pair in (by_position(own, cells) if own == name and is_list(cells) else [(own, cells)])
    )


def as_one(name: str, columns: Columns) -> Columns:
    """With this list in place of its positions."""
    positions = list(takewhile(columns.__contains__, (f"{name}.{i}" for i in count())))
    if not positions:
        return columns
    lists, gone = _regrouped([columns[own] for own in positions]), {name, *positions[1:]}
    kept = ((own, cells) for own, cells in columns.items() if own not in gone)
    return dict((name, lists) if own == positions[0] else (own, cells) for own, cells in kept)


def _regrouped(parts: Sequence[RawCells]) -> RawCells:
    """Each list ends with its last value."""
    is_there = np.column_stack([np.asarray(part.is_valid()) for part in parts])
    is_inside = np.logical_or.accumulate(is_there[:, ::-1], axis=1)[:, ::-1]
    offsets = np.r_[0, np.cumsum(is_inside.sum(axis=1))].astype(np.int32)
    items = np.column_stack(list(map(as_numbers, parts)))[is_inside]
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array(~is_inside[:, 0]))


def as_vectors(cells: RawCells, width: int) -> Vectors:
    if not is_list(cells):
        return vectors(cells.to_pylist(), width)
    fits = lengths(cells) == width
    with np.errstate(over="ignore"):
        whole = np.asarray((cells if fits.all() else cells.filter(fits)).flatten()).astype(
            np.float32, copy=False
        )
    if fits.all():
        return without_gaps(whole.reshape(-1, width))
    found = np.full((len(cells), width), np.inf, np.float32)
    found[fits], found[np.asarray(cells.is_null())] = without_gaps(whole.reshape(-1, width)), np.nan
    return found


def may_hold_vectors(cells: RawCells) -> bool:
    return is_list(cells) or (
        is_text(cells) and all(text.lstrip()[:1] in "[{(" for text in first_values(cells))
    )
