"""JSON Lines. Arrow's own JSON reader fails a whole block for one odd value, so msgspec parses the lines."""

import json
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

import msgspec
import pyarrow as pa

from consumer.decode.sparse import is_vector, positions
from consumer.errors import InputError
from driftgauge.files.cells import as_text_cells, is_text, starts_with_number
from driftgauge.files.content import Content
from driftgauge.files.lists import as_list_cells, first_values, is_list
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
from sketches.vectors import are_embeddings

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
    has_nulls = True

    def __init__(self, content: Content) -> None:
        with content.text() as text:
            if text.read(100).lstrip().startswith("["):
                raise InputError(f"{content.name} is a JSON array: save it with one object a line")
        self.content = content
        self.notes: list[str] = []
        self.broken = BrokenLines()

    def batches(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        needed = None if names is None else holders(names)
        rows, number, broken = 0, 1, BrokenLines()
        with self.content.text() as text:
            while lines := text.readlines(_BLOCK_CHARACTERS):
                records = self._records(lines, number, broken)
                rows, number = rows + len(records), number + len(lines)
                broken.check(self.content.name, rows)
                columns = record_columns(records, self.content.name, needed)
                yield CellBatch(len(records), columns, self.content.done)
        self.broken = broken

    def _records(self, lines: list[str], first_number: int, broken: BrokenLines) -> list[dict[str, Any]]:
        records = []
        for number, line in enumerate(lines, first_number):
            if line.isspace():
                continue
            record = _parse(line)
            if record is None or isinstance(record, dict):
                records.append(record or _NOTHING)
            else:
                broken.add(f"line {number}, {quoted(line)}, is not one JSON object")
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
            for name, cells in _flatten(key, [record.get(key) for record in records], needed):
                columns[name] = _either(columns[name], cells) if name in columns else cells
    return columns


def embedded_columns(
    columns: dict[str, RawCells], source: str, needed: set[str] | None
) -> dict[str, RawCells]:
    """The columns inside those whose texts are JSON objects or lists."""
    inside: dict[str, RawCells] = {}
    for name, cells in columns.items():
        is_wanted = is_text(cells) and (needed is None or name in needed) and name.count(".") < _DEEPEST
        if is_wanted and not starts_with_number(cells) and _holds_json(cells):
            found = record_columns(
                [{name: _opened(text) or text} for text in cells.to_pylist()], source, needed
            )
            inside |= {own: found[own] for own in found if own not in columns or is_list(found[own])}
    return inside | embedded_columns(inside, source, needed) if inside else inside


def _holds_json(cells: RawCells) -> bool:
    return any(map(_opened, first_values(cells)))


def _opened(text: str | None) -> object:
    value = _parse(text) if text and text.lstrip()[:1] in ("{", "[") else None
    return value if isinstance(value, dict | list) else None


def _either(first: RawCells, second: RawCells) -> RawCells:
    """As in an event, a dot may part two keys in one row and belong to a key in the next."""
    pairs = zip(first.to_pylist(), second.to_pylist(), strict=True)
    values = [other if value is None else value for value, other in pairs]
    return _cells(values, frozenset(map(type, values)) - {type(None)})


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
    if list in kinds and are_embeddings(list(islice((v for v in values if type(v) is list), 20))):
        yield name, as_list_cells(values)
        return
    keys: Collection[Any] = ()
    if kinds & {dict, list} and name.count(".") < _DEEPEST:
        parts = list(map(_parts, values))
        keys = dict.fromkeys(chain.from_iterable(parts))
        # Where many keys each occur in hardly any row, the keys are data and not columns.
        is_sparse = len(keys) > _FEW_KEYS and sum(map(len, parts)) * 100 < len(keys) * len(parts)
        keys = () if needed is None and (is_sparse or len(keys) > MOST_PARTS) else keys
        for key in keys:
            if needed is None or f"{name}.{key}" in needed:
                yield from _flatten(f"{name}.{key}", [part.get(key) for part in parts], needed)
    if (
        not keys
        or kinds - {dict, list}
        or ("indices" in keys and 0 not in keys and any(map(is_vector, values)))
    ):
        yield name, _cells(values, frozenset(kinds))


def _parts(value: Any) -> dict[Any, Any]:
    if type(value) is not dict:
        return dict(enumerate(value)) if type(value) is list else _NOTHING
    dense = positions(value) if "values" in value else value
    return value if dense is value else dict(enumerate(dense)) | value


def _cells(values: list[Any], kinds: frozenset[type]) -> RawCells:
    try:
        return pa.array(values, _TYPES[kinds], from_pandas=False)
    except (KeyError, ValueError, OverflowError):  # Mixed types, a huge integer or a lone surrogate.
        return as_text_cells(values)
