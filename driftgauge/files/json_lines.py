"""JSON Lines. Arrow's own JSON reader fails a whole block for one odd value, so msgspec parses the lines."""

import json
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from consumer.errors import InputError
from driftgauge.files.cells import as_text_cells
from driftgauge.files.content import Content
from driftgauge.files.source import (
    MOST_COLUMNS,
    MOST_PARTS,
    BrokenLines,
    CellBatch,
    RawCells,
    holders,
    quoted,
)
from sketches.columns import INVALID

_BLOCK_CHARACTERS = 4 << 20
_DEEPEST = 32
_FEW_KEYS = 200
_TYPES = {
    frozenset(): pa.null(),
    frozenset([float]): pa.float64(),
    frozenset([int]): pa.int64(),
    frozenset([int, float]): pa.float64(),
    frozenset([bool]): pa.bool_(),
    frozenset([str]): pa.string(),
}
_NOTHING: dict[Any, Any] = {}


class JsonLines:
    has_fixed_columns = False

    def __init__(self, content: Content) -> None:
        with content.text() as text:
            if text.read(100).lstrip().startswith("["):
                raise InputError(f"{content.name} is a JSON array: save it with one object a line")
        self._content = content
        self.notes: list[str] = []
        self.broken = BrokenLines()

    def batches(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        self.broken = BrokenLines()
        needed = None if names is None else holders(names)
        rows, number = 0, 1
        with self._content.text() as text:
            while lines := text.readlines(_BLOCK_CHARACTERS):
                records = self._records(lines, number)
                rows, number = rows + len(records), number + len(lines)
                self.broken.check(self._content.name, rows)
                columns = record_columns(records, self._content.name, needed)
                yield CellBatch(len(records), columns, self._content.done)

    def _records(self, lines: list[str], first_number: int) -> list[dict[str, Any]]:
        records = []
        for number, line in enumerate(lines, first_number):
            if line.isspace():
                continue
            record = _parse(line)
            if record is None or isinstance(record, dict):
                records.append(record or _NOTHING)
            else:
                self.broken.add(f"line {number}, {quoted(line)}, is not one JSON object")
        return records


def record_columns(
    records: list[dict[str, Any]], source: str, needed: set[str] | None
) -> dict[str, RawCells]:
    """Objects and lists become columns with dotted names."""
    keys = dict.fromkeys(chain.from_iterable(records))
    columns: dict[str, RawCells] = {}
    for key in keys:
        if max(len(keys), len(columns)) > MOST_COLUMNS:
            raise InputError(f"{source} has more than the limit of {MOST_COLUMNS:,} columns")
        if needed is None or key in needed:
            columns.update(_flatten(key, [record.get(key) for record in records], needed))
    return columns


def _parse(line: str) -> object:
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError):
        try:
            return json.loads(line)  # Python writes bare NaN and Infinity, which msgspec refuses.
        except (ValueError, RecursionError):
            return INVALID


def _flatten(name: str, values: list[Any], needed: set[str] | None) -> Iterator[tuple[str, RawCells]]:
    kinds = set(map(type, values)) - {type(None)}
    keys: Collection[Any] = ()
    if kinds & {dict, list} and name.count(".") < _DEEPEST:
        parts = [
            v if type(v) is dict else dict(enumerate(v)) if type(v) is list else _NOTHING for v in values
        ]
        keys = dict.fromkeys(chain.from_iterable(parts))
        # Where many keys each occur in hardly any row, the keys are data and not columns.
        is_sparse = len(keys) > _FEW_KEYS and sum(map(len, parts)) * 100 < len(keys) * len(parts)
        keys = () if needed is None and (is_sparse or len(keys) > MOST_PARTS) else keys
        for key in keys:
            if needed is None or f"{name}.{key}" in needed:
                yield from _flatten(f"{name}.{key}", [part.get(key) for part in parts], needed)
    if not keys or kinds - {dict, list}:
        yield name, _cells(values, frozenset(kinds))


def _cells(values: list[Any], kinds: frozenset[type]) -> RawCells:
    try:
        return pa.array(values, _TYPES[kinds], from_pandas=False)
    except (KeyError, ValueError, OverflowError):  # Mixed types, a huge integer or a lone surrogate.
        return as_text_cells(values)
