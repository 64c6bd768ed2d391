"""The least that the libraries could do: no checks, no time buckets, no store."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from benchmarks.speed import events

_AT_ONCE = 500
_SAMPLE = events.draw(1, seed=0)
NUMERIC = [name for name, column in _SAMPLE.items() if column.dtype.kind == "f"]
CATEGORICAL = [name for name, column in _SAMPLE.items() if column.dtype.kind == "U"]
_LEVELS = {f"level_{level}": level for level in range(10)}
_FIELDS = [("ts", int), *((name, float) for name in NUMERIC), *((name, str) for name in CATEGORICAL)]
_decode: Callable[[bytes], Any] = msgspec.json.Decoder(msgspec.defstruct("Event", _FIELDS, gc=False)).decode


def bare_columns(values: Sequence[bytes]) -> events.Data:
    """A generated msgspec Struct for each message, then one array for each column."""
    columns = {
        name: np.empty(len(values), np.int64 if name in ("ts", *CATEGORICAL) else float) for name in _SAMPLE
    }
    for start in range(0, len(values), _AT_ONCE):
        structs = list(map(_decode, values[start : start + _AT_ONCE]))
        for name, column in columns.items():
            raw = map(attrgetter(name), structs)
            items = map(_LEVELS.__getitem__, raw) if name in CATEGORICAL else raw
            column[start : start + _AT_ONCE] = np.fromiter(items, column.dtype, len(structs))
    return columns


def bare_counts(columns: events.Data, edges: events.Data) -> list[Any]:
    counts = [np.diff(np.sort(columns[name]).searchsorted(edges[name])) for name in NUMERIC]
    return counts + [np.bincount(columns[name]) for name in CATEGORICAL]
