"""Data that is in memory already: a data frame, an Arrow table, a dict of sequences, or parsed messages."""

import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from consumer.errors import InputError
from driftgauge.files.cells import as_text_cells
from driftgauge.files.flattening import HEAD_ROWS, batch_rows, flat_columns, is_flat
from driftgauge.files.source import BrokenLines, CellBatch, RawCells, quoted


@dataclass
class InMemory:
    """A `FileFormat` with nothing left to parse."""

    name: str
    parts: list[CellBatch]
    has_fixed_columns: bool = False
    has_nulls: bool = True
    broken: BrokenLines = field(default_factory=BrokenLines)
    notes: list[str] = field(default_factory=list)

    def batches(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        return iter(self.parts)


def from_table(data: Any, name: str) -> InMemory:
    """In the batches that Parquet would give, so that even the sample and the rounding are the same."""
    table = _as_arrow(data, name)
    heads = table[:HEAD_ROWS].combine_chunks().to_batches()
    rows, size, parts = len(table), batch_rows(table.schema, heads), []
    for start in range(0, rows, size):
        for block in table.slice(start, size).combine_chunks().to_batches():
            parts.append(CellBatch(len(block), flat_columns(block), min((start + size) / rows, 1)))
    return InMemory(name, parts, is_flat(table.schema))


def _as_arrow(data: Any, name: str) -> pa.Table:
    pandas = sys.modules.get("pandas")  # Whoever holds a frame has imported it.
    if pandas and isinstance(data, pandas.DataFrame):
        columns = [*data.items(), *_index_columns(data)]
    elif isinstance(data, Mapping):
        columns = list(data.items())
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        try:
            return pa.table(data)
        except pa.ArrowException as error:
            advice = "cast a column of a type that it lacks, such as Int128, to Int64 or text"
            raise InputError(f"Arrow cannot read {name} ({error}): {advice}") from None
    else:
        raise InputError(
            f"{name} must be a pandas or polars DataFrame, an Arrow table, a dict of sequences or a path, "
            f"and is of type {type(data).__name__}"
        )
    arrays = [_as_array(values, f"{name}: the column {quoted(key)}") for key, values in columns]
    if len(lengths := sorted(set(map(len, arrays)))) > 1:
        raise InputError(f"{name} has columns of different lengths, from {lengths[0]:,} to {lengths[-1]:,}")
    return pa.Table.from_arrays(arrays, [str(key) for key, _ in columns])


def _index_columns(frame: Any) -> Iterator[tuple[object, Any]]:
    """An index without a name only numbers the rows, unless it holds times."""
    for position, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(position)
        name = "index" if name is None and values.dtype.kind == "M" else name
        if name is not None and name not in frame.columns:
            yield name, values


def _as_array(values: Any, place: str) -> RawCells:
    if getattr(values, "ndim", 1) == 0:
        raise InputError(f"{place} must be a sequence of values, and is a single value")
    if isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__len__"):
        raise InputError(f"{place} must be a sequence of values, and is of type {type(values).__name__}")
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if str(getattr(values, "dtype", "")).startswith("Sparse"):  # A type of pandas.
        values = np.asarray(values)
    try:
        return pa.array(list(values) if getattr(values, "ndim", 1) > 1 else values, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):  # Mixed types, or a huge integer.
        return as_text_cells(values)
