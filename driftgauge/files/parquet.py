"""Parquet. Structs, maps and lists become columns with dotted names."""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet, types

from driftgauge.files.content import Content
from driftgauge.files.source import BATCH_CELLS, MOST_PARTS, BrokenLines, CellBatch, RawCells, holders
from sketches.columns import INVALID

_BUFFER_BYTES = 1 << 16
"""For each column. Without a buffer, a whole row group is held in memory."""


class Parquet:
    def __init__(self, content: Content) -> None:
        content.make_seekable()
        self._content = content
        self.notes: list[str] = []
        self.broken = BrokenLines()
        with content.stream() as stream:
            self._metadata = parquet.read_metadata(stream)
        self._schema = self._metadata.schema.to_arrow_schema()
        self.has_fixed_columns = not any(types.is_nested(field.type) for field in self._schema)

    def batches(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        needed = set(self._schema.names) if names is None else holders(names)
        fields = [field for field in self._schema if field.name in needed]
        texts = [field.name for field in fields if field.type in (pa.string(), pa.large_string())]
        size = batch_rows(self._metadata.num_columns)
        rows = 0
        with self._content.stream() as stream:
            file = parquet.ParquetFile(
                stream,
                metadata=self._metadata,
                read_dictionary=[name for name in texts if self._repeats(name)],
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
            )
            for block in file.iter_batches(size, columns=[field.name for field in fields], use_threads=False):
                rows += len(block)
                yield CellBatch(len(block), flat_columns(block), rows / self._metadata.num_rows)

    def _repeats(self, name: str) -> bool:
        """Whether a text column takes so little room that its dictionary must be small."""
        if not self._metadata.num_row_groups:
            return False
        group = self._metadata.row_group(0)
        chunks = map(group.column, range(group.num_columns))
        return any(c.path_in_schema == name and c.total_uncompressed_size < 3 * c.num_values for c in chunks)


def batch_rows(columns: int) -> int:
    return int(np.clip(BATCH_CELLS // max(columns, 1), 2048, 65536))


def flat_columns(block: pa.RecordBatch) -> dict[str, RawCells]:
    named = zip(block.schema.names, block.columns, strict=True)
    return dict(column for name, cells in named for column in _flatten(name.strip(), cells))


def _flatten(name: str, cells: RawCells) -> Iterator[tuple[str, RawCells]]:
    kind = cells.type
    if types.is_run_end_encoded(kind):
        yield from _flatten(name, pc.run_end_decode(cells))
    elif not types.is_nested(kind):
        yield name, _simple(cells)
    elif types.is_struct(kind):
        for field, child in zip(kind, cells.flatten(), strict=True):
            yield from _flatten(f"{name}.{field.name}", child)
    elif types.is_map(kind) and len(keys := cells.keys.unique()) <= MOST_PARTS:
        for key in keys:
            yield from _flatten(f"{name}.{key}", pc.map_lookup(cells, key, "last"))
    elif not types.is_map(kind) and (lengths := _lengths(cells)).max(initial=0) <= MOST_PARTS:
        items, starts = cells.flatten(), np.cumsum(lengths) - lengths
        for i in range(lengths.max(initial=0)):
            yield from _flatten(f"{name}.{i}", items.take(pa.array(starts + i, mask=lengths <= i)))
    else:
        yield name, pc.if_else(cells.is_valid(), INVALID, None)


def _lengths(lists: RawCells) -> np.ndarray:
    return np.asarray(lists.value_lengths().fill_null(0))


def _simple(cells: RawCells) -> RawCells:
    kind = cells.type
    if types.is_dictionary(kind):
        return cells if kind.value_type == pa.string() else _simple(cells.dictionary).take(cells.indices)
    if types.is_duration(kind):
        return cells.cast(pa.int64())
    if types.is_float16(kind):
        return cells.cast(pa.float32())
    if types.is_time(kind) or types.is_decimal(kind) or kind in (pa.large_string(), pa.string_view()):
        return cells.cast(pa.string())
    if types.is_primitive(kind) or kind in (pa.string(), pa.null()):
        return cells
    values = cells.to_pylist()  # Bytes, which older writers use for text, and UUIDs.
    texts = (v.decode(errors="backslashreplace") if isinstance(v, bytes) else v for v in values)
    return pa.array([None if text is None else str(text) for text in texts], pa.string())
