"""A seeded sample of a file's raw cells, from which its columns are judged."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from driftgauge.files.cells import decoded
from driftgauge.files.lists import as_list_cells, is_list
from driftgauge.files.source import CellBatch, RawCells
from sketches.columns import Indices
from sketches.sampling import Sampler

_ROWS = 20_000
_CELLS = 2_000_000


class RowSample(NamedTuple):
    rows: int
    """In the whole file."""
    columns: dict[str, RawCells]


def draw_sample(batches: Iterable[CellBatch]) -> RowSample:
    sampler, rows = Sampler(_rows_of), 0
    for batch in batches:
        rows += batch.rows
        width = sum(len(own.values) // len(own) if is_list(own) else 1 for own in batch.columns.values())
        sampler.add(batch, batch.rows, min(_ROWS, max(_CELLS // max(width, 1), 1000)))
    names = dict.fromkeys(name for batch in sampler.chunks for name in batch.columns)
    return RowSample(rows, {name: _joined(name, sampler.chunks) for name in names})


def _rows_of(batch: CellBatch, rows: Indices) -> CellBatch:
    kept = pa.array(rows)
    columns = {name: decoded(cells.take(kept)) for name, cells in batch.columns.items()}
    return CellBatch(len(rows), columns, 0)


def _joined(name: str, batches: list[CellBatch]) -> RawCells:
    """In JSON or a folder, a column's type can differ from batch to batch. Text can hold them all."""
    parts = [decoded(batch.columns.get(name, pa.nulls(batch.rows))) for batch in batches]
    try:
        schemas = [pa.schema({name: part.type}) for part in parts]
        kind = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        return pa.concat_arrays([part.cast(kind) for part in parts])
    except pa.ArrowException:
        if any(map(is_list, parts)):
            return as_list_cells([value for part in parts for value in part.to_pylist()])
        return pa.concat_arrays([part.cast(pa.string()) for part in parts])
