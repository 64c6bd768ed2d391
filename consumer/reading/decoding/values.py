"""Quick ways from raw values to a column. They agree with `sketches.columns`, which defines the reading."""

from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter

import msgspec
import numpy as np

from consumer.reading.decoding.picking import Nodes
from consumer.reading.rows import Wanted, identifiers
from sketches.columns import Categories, Column, Floats, categories, label, number

_pack = msgspec.msgpack.Encoder().encode
_FLOAT_TAG, _FLOAT_BYTES = 0xCB, 9
_MOST_LEVELS = 256
_LONGEST_LEVEL = 200


def column_reader(column: Wanted) -> Callable[[Nodes], Column]:
    if column.kind == "categorical":
        return Vocabulary().read
    return quick_numbers if column.kind == "numeric" else identifiers


def quick_numbers(values: Nodes) -> Floats:
    if type(values[0]) is float and (floats := _unboxed(values)) is not None:
        return floats
    with suppress(TypeError, ValueError, OverflowError):
        return np.fromiter(values, np.float64, len(values))  # Nulls, integers and numbers in strings.
    plain = np.frombuffer(bytes(map(float.__instancecheck__, values)), np.bool_)
    values = values.copy()
    for row in np.flatnonzero(~plain).tolist():
        values[row] = number(values[row])
    return quick_numbers(values)


def _unboxed(values: Nodes) -> Floats | None:
    """MessagePack writes floats as a tag and eight bytes each, five times as fast as numpy can unbox them."""
    try:
        packed = _pack(values)
    except (TypeError, ValueError, OverflowError):
        return None
    count = len(values)
    start = 1 if count < 16 else 3 if count < 2**16 else 5
    if len(packed) != start + count * _FLOAT_BYTES or packed[start::_FLOAT_BYTES].count(_FLOAT_TAG) != count:
        return None
    return np.ndarray(count, ">f8", packed, start + 1, (_FLOAT_BYTES,)).astype(np.float64)


class Vocabulary:
    """Remembers a column's few usual values, so that coding a batch is one lookup a row."""

    def __init__(self) -> None:
        self._codes: dict[object, int] = {None: 0}
        self._levels: tuple[str, ...] = (label(None),)
        self._learning = True

    def read(self, values: Nodes) -> Categories:
        if len(values) > 1:
            with suppress(KeyError, TypeError):
                codes = bytes(itemgetter(*values)(self._codes))
                return Categories(np.frombuffer(codes, np.uint8).astype(np.int32), self._levels)
        if self._learning:
            self._learn(values)
        return categories(values)

    def _learn(self, values: Nodes) -> None:
        # Only strings: as keys, True and 1 would be one value.
        new = {value for value in values if type(value) is str} - self._codes.keys()
        self._learning = len(self._codes) + len(new) <= _MOST_LEVELS and (bool(new) or len(values) < 100)
        if self._learning:
            for value in new:
                if len(value) <= _LONGEST_LEVEL:
                    self._codes[value] = len(self._levels)
                    self._levels += (label(value),)
