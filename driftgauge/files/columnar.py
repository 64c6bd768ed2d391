"""Parquet, Feather and ORC: the formats that Arrow reads with their types."""

import struct
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from driftgauge.files.content import Content
from driftgauge.files.flattening import HEAD_ROWS, batch_rows, flat_columns, is_flat
from driftgauge.files.source import BrokenLines, CellBatch, RawCells, holders, shared_names

_BUFFER_BYTES = 1 << 16
"""For each column. Without a buffer, a whole row group is held in memory."""


class Columnar:
    has_nulls = True

    def __init__(self, content: Content, kind: str) -> None:
        content.make_seekable()
        self.content, self._kind = content, kind
        self.notes: list[str] = []
        self.broken = BrokenLines()
        with content.stream() as stream:
            self._schema = parquet.read_schema(stream) if kind == "parquet" else self._open(stream).schema
            self._names: list[str] = self._schema.names
            self.has_fixed_columns = is_flat(self._schema)

    def batches(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        needed = None if names is None else holders([*names, *shared_names(names).values()])
        columns = [name for name in dict.fromkeys(self._names) if needed is None or name.strip() in needed]
        for block, done in self._blocks(columns, self._batch_rows):
            yield CellBatch(len(block), flat_columns(block), done)

    @cached_property
    def _batch_rows(self) -> int:
        return batch_rows(self._schema, (head for head, _ in self._blocks(self._schema.names, HEAD_ROWS)))

    def _blocks(self, columns: list[str], size: int) -> Iterator[tuple[Any, float]]:
        with self.content.stream() as stream:
            yield from (self._parquet if self._kind == "parquet" else self._others)(stream, columns, size)

    def _open(self, stream: Any) -> Any:
        if self._kind == "orc":
            from pyarrow import orc  # Slow to import.

            return orc.ORCFile(stream)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return (pa.ipc.open_file if self._kind == "ipc" else pa.ipc.open_stream)(stream, options=options)

    def _others(self, stream: Any, columns: list[str], size: int) -> Iterator[tuple[Any, float]]:
        blocks = file = self._open(stream)
        if self._kind != "stream":
            is_orc = self._kind == "orc"
            blocks = map(
                file.read_stripe if is_orc else file.get_batch,
                range(file.nstripes if is_orc else file.num_record_batches),
            )
        positions = [i for i, name in enumerate(self._names) if name in columns]
        for block in blocks:
            block.validate(full=True)  # These formats take a damaged file's offsets on trust.
            for start in range(0, len(block), size):
                yield block.select(positions).slice(start, size), self.content.done

    def _parquet(self, stream: Any, columns: list[str], size: int) -> Iterator[tuple[Any, float]]:
        metadata, rows = parquet.read_metadata(stream), 0
        texts = [
            f.name for f in self._schema if f.name in columns and f.type in (pa.string(), pa.large_string())
        ]
        file = parquet.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=_with_small_dictionaries(metadata, texts),
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
        )
        intervals = {leaf.path for leaf in metadata.schema if leaf.converted_type == "INTERVAL"}
        for block in file.iter_batches(size, columns=columns, use_threads=False):
            for position, name in enumerate(block.schema.names if intervals else ()):
                if name in intervals and block[position].type == pa.binary(12):
                    block = block.set_column(position, name, _intervals(block[position]))
            rows += len(block)
            yield block, rows / max(metadata.num_rows, 1)


def _intervals(packed: RawCells) -> RawCells:
    """Arrow gives Parquet's intervals, which DuckDB writes, as bytes: months, days and milliseconds."""
    parts = (value and struct.unpack("<3I", value) for value in packed.to_pylist())
    return pa.array([p and (p[0], p[1], p[2] * 10**6) for p in parts], pa.month_day_nano_interval())


def _with_small_dictionaries(metadata: Any, texts: list[str]) -> list[str]:
    """Text columns that take very little room. Arrow cannot read a delta encoding as a dictionary."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]

    def is_small(position: int) -> bool:
        chunks = [group.column(position) for group in groups]
        is_delta = any("DELTA" in encoding for chunk in chunks for encoding in chunk.encodings)
        return not is_delta and sum(c.total_uncompressed_size - 3 * c.num_values for c in chunks) < 0

    paths = (metadata.schema.column(i).path for i in range(metadata.num_columns))
    return [path for position, path in enumerate(paths) if path in texts and is_small(position)]
