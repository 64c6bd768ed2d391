"""From Arrow's types to raw cells. Structs, maps and lists become columns with dotted names."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from consumer.decode.sparse import MEMBERS, positions
from driftgauge.files.cells import is_text
from driftgauge.files.dates import period_starts
from driftgauge.files.lists import by_position, first_values, is_list, lengths
from driftgauge.files.source import BATCH_CELLS, MOST_PARTS, RawCells, told_apart
from sketches.columns import INVALID
from sketches.vectors import are_embeddings

HEAD_ROWS = 64

_BATCH_COORDINATES = 500_000
_MONTH_DAYS = 30
_BRACKETS = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}


def batch_rows(schema: pa.Schema, heads: Iterable[pa.RecordBatch]) -> int:
    """How many columns a list will make is not known beforehand. The first few rows tell of embeddings."""
    columns = sum(200 if types.is_nested(field.type) else 1 for field in schema)
    head = None if is_flat(schema) else next(filter(len, heads), None)
    flat = (cells for own in (head.columns if head else ()) for _, cells in _flatten("", own))
    coordinates = sum(int(lengths(cells).max()) for cells in flat if is_list(cells))
    rows = int(np.clip(BATCH_CELLS // max(columns, 1), 2048, 65536))
    return min(rows, _BATCH_COORDINATES // max(coordinates, 1) + 1)


def is_flat(schema: pa.Schema) -> bool:
    return not any(types.is_nested(getattr(field.type, "storage_type", field.type)) for field in schema)


def flat_columns(block: pa.RecordBatch) -> dict[str, RawCells]:
    named = zip(
        told_apart([name.strip() for name in block.schema.names]), block.schema, block.columns, strict=True
    )
    columns = [pair for name, field, cells in named for pair in _flatten(name, _from_pandas(field, cells))]
    names = told_apart([name for name, _ in columns])  # `a.b` may be a column, and a member of `a` too.
    return {name: cells for name, (_, cells) in zip(names, columns, strict=True)}


def _from_pandas(field: pa.Field, cells: RawCells) -> RawCells:
    """Arrow knows the periods and bands of pandas only once pandas has told it. Until then they are notes."""
    notes = field.metadata or {}
    kind, details = notes.get(b"ARROW:extension:name"), notes.get(b"ARROW:extension:metadata", b"")
    if isinstance(field.type, pa.ExtensionType):
        kind, details = field.type.extension_name.encode(), field.type.__arrow_ext_serialize__()
    stored: RawCells = getattr(cells, "storage", cells)
    if kind == b"pandas.period":
        return period_starts(stored, json.loads(details).get("freq", ""))
    if kind == b"pandas.interval":
        marks = _BRACKETS[json.loads(details)["closed"]]
        bands = stored.to_pylist()
        return pa.array([b and f"{marks[0]}{b['left']}, {b['right']}{marks[1]}" for b in bands], pa.string())
    return cells


def _flatten(name: str, cells: RawCells) -> Iterator[tuple[str, RawCells]]:
    kind = cells.type
    if types.is_run_end_encoded(kind):
        yield from _flatten(name, pc.run_end_decode(cells))
    elif types.is_dictionary(kind) and kind.value_type != pa.string():
        values = _from_pandas(pa.field(name, kind.value_type), cells.dictionary)
        yield from ((own, each.take(cells.indices)) for own, each in _flatten(name, values))
    elif types.is_nested(getattr(kind, "storage_type", pa.null())):
        yield from _flatten(name, cells.storage)
    elif not types.is_nested(kind) or types.is_union(kind):
        yield name, _simple(cells)
    elif types.is_struct(kind):
        if MEMBERS - {"type"} <= {field.name for field in kind} <= MEMBERS:
            yield from _vector(name, cells)
        for field, child in zip(kind, cells.flatten(), strict=True):
            yield from _flatten(f"{name}.{field.name}", child)
    elif (
        types.is_map(kind)
        and not types.is_nested(kind.key_type)
        and len(keys := cells.keys.unique()) <= MOST_PARTS
    ):
        for key in keys:
            yield from _flatten(f"{name}.{key}", pc.map_lookup(cells, key, "last"))
    elif (
        not types.is_map(kind) and types.is_floating(kind.value_type) and are_embeddings(first_values(cells))
    ):
        offsets = np.r_[0, np.cumsum(lengths(cells))].astype(np.int32)  # All kinds of list become one.
        yield name, pa.ListArray.from_arrays(offsets, cells.flatten(), mask=cells.is_null())
    elif not types.is_map(kind) and lengths(cells).max(initial=0) <= MOST_PARTS:
        for own, items in by_position(name, cells):
            yield from _flatten(own, items)
    else:
        yield name, pc.if_else(cells.is_valid(), INVALID, None)


def _vector(name: str, cells: RawCells) -> Iterator[tuple[str, RawCells]]:
    rows = list(map(positions, cells.to_pylist()))
    if any(type(row) is dict for row in rows):
        yield name, pa.array([INVALID if type(row) is dict else None for row in rows], pa.string())
    lists = [row if type(row) is list else None for row in rows]
    yield from _flatten(name, pa.array(lists, pa.list_(pa.float64())))


def _simple(cells: RawCells) -> RawCells:
    kind = cells.type
    if types.is_interval(kind):
        spans = (
            v and ((v.months * _MONTH_DAYS + v.days) * 86_400 * 10**6 + v.nanoseconds // 1000)
            for v in cells.to_pylist()
        )
        return pa.array(spans, pa.duration("us"))
    if types.is_decimal(kind) or kind in (pa.large_string(), pa.string_view()):
        cells = cells.cast(pa.string())
    if types.is_primitive(kind) or types.is_null(kind):
        return cells
    if is_text(cells):
        try:  # Parquet takes its text on trust.
            (cells.dictionary if types.is_dictionary(kind) else cells).validate(full=True)
            return cells
        except pa.ArrowInvalid:
            cells = cells.cast(pa.binary())
    values = cells.to_pylist()  # Bytes, which older writers use for text, and UUIDs.
    texts = (v.decode(errors="backslashreplace") if isinstance(v, bytes) else v for v in values)
    return pa.array([None if text is None else str(text) for text in texts], pa.string())
