"""Quick ways from raw values to a column. They agree with `sketches.columns`, which defines the reading."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from types import NoneType

import msgspec
import numpy as np

from consumer.config.columns import ColumnSpec
from consumer.decode.picking import Nodes, flatten
from consumer.decode.rows import identifiers
from consumer.decode.sparse import positions
from sketches.columns import (
    LONGEST_CATEGORY,
    MISSING,
    Categories,
    Column,
    Floats,
    Vectors,
    category,
    number,
)
from sketches.descriptors import descriptors
from sketches.meaning import PLAIN, Meaning
from sketches.vectors import vectors, without_gaps

_pack = msgspec.msgpack.Encoder().encode
_FLOAT_TAG, _FLOAT_BYTES = 0xCB, 9
_IS_FLOAT = bytes(tag == _FLOAT_TAG for tag in range(256))
_LOOK_AHEAD = 256 * _FLOAT_BYTES
MOST_LEVELS = 256
_AWKWARD = {list, dict, bool}
"""As keys, the first two fail, and True is the same as 1."""


def column_reader(column: ColumnSpec) -> Callable[[Nodes], Column]:
    if column.kind == "categorical":
        return Vocabulary(column.meaning).read
    if column.kind == "embedding":
        return partial(quick_vectors, column.meaning.width)
    if column.kind == "text":
        return descriptors
    if column.kind == "id":
        return identifiers
    return column.meaning.numbers if column.meaning.form in ("seconds", "half") else quick_numbers


def quick_numbers(values: Nodes) -> Floats:
    """MessagePack writes a float as a tag and eight bytes, five times as fast as numpy can unbox it."""
    with suppress(TypeError, ValueError, OverflowError):
        if float in (type(values[0]), type(values[-1])) and (packed := _as_floats(values)):
            return np.ndarray(len(values), ">f8", packed, 1, (_FLOAT_BYTES,)).astype(np.float64)
    with suppress(TypeError, ValueError, OverflowError):
        return np.fromiter(values, np.float64, len(values))  # Many nulls, integers or numbers in strings.
    return quick_numbers([value if type(value) is float else number(value) for value in values])


def quick_vectors(width: int, values: Nodes) -> Vectors:
    with np.errstate(over="ignore"):
        if set(map(type, values)) == {list} and set(map(len, values)) == {width}:
            return without_gaps(quick_numbers(flatten(values)).reshape(-1, width).astype(np.float32))
    return vectors(list(map(positions, values)), width)


def _as_floats(values: Nodes) -> bytes | None:
    """Each value as a packed float, unless more than a few are something else."""
    count = len(values)
    packed = _pack(values)[1 if count < 16 else 3 if count < 2**16 else 5 :]
    if len(packed) == count * _FLOAT_BYTES and packed[::_FLOAT_BYTES].count(_FLOAT_TAG) == count:
        return packed
    if len(packed) < 0.98 * count * _FLOAT_BYTES:
        return None
    pieces: list[bytes] = []
    position = row = 0
    while row < count:
        if len(pieces) > 8 + count // 25:
            return None
        tags = packed[position : position + _LOOK_AHEAD : _FLOAT_BYTES].translate(_IS_FLOAT)
        floats = len(tags.partition(b"\0")[0])
        pieces.append(packed[position : position + floats * _FLOAT_BYTES])
        position, row = position + floats * _FLOAT_BYTES, row + floats
        if floats < len(tags):
            pieces.append(_pack(number(values[row])))
            position, row = position + len(_pack(values[row])), row + 1
    return b"".join(pieces)


class Vocabulary:
    """Remembers a column's few usual strings, so that coding a batch is one lookup a row."""

    def __init__(self, meaning: Meaning = PLAIN) -> None:
        self._meaning = meaning
        self._codes: dict[object, int] = {None: 0}
        self._levels: tuple[str, ...] = (MISSING,)

    def read(self, values: Nodes) -> Categories:
        with suppress(KeyError, TypeError):
            codes = bytes(itemgetter(None, *values)(self._codes))
            return Categories(np.frombuffer(codes, np.uint8, offset=1), self._levels)
        kinds = set(map(type, values))
        if kinds & _AWKWARD and not kinds <= {bool, NoneType}:
            return self.read([category(value) if type(value) in _AWKWARD else value for value in values])
        if str in kinds and len(self._levels) < MOST_LEVELS:
            self._learn(values)
        return self._meaning.categories(values)

    def _learn(self, values: Nodes) -> None:
        new = [value for value in set(values) - self._codes.keys() if type(value) is str]
        for value in new[: MOST_LEVELS - len(self._levels)]:
            if len(value) <= LONGEST_CATEGORY:
                self._codes[sys.intern(value)] = len(self._levels)
                self._levels += (self._meaning.category(value),)
