"""Joins small batches, as a folder of hourly files gives: each batch has a fixed cost for every column."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from driftgauge.files.cells import decoded
from driftgauge.files.source import CellBatch

_FEW_ROWS = 4096
_ENOUGH_BYTES = 4 << 20


def coalesced(batches: Iterable[CellBatch]) -> Iterator[CellBatch]:
    """Only neighbours with the same columns, of the same types."""
    held: list[CellBatch] = []
    size = 0
    for batch in batches:
        if is_small := batch.rows < _FEW_ROWS and _size(batch) < _ENOUGH_BYTES:
            batch = batch._replace(columns={name: decoded(cells) for name, cells in batch.columns.items()})
        if held and not (is_small and size < _ENOUGH_BYTES and _types(batch) == _types(held[0])):
            yield _joined(held)
            held, size = [], 0
        if is_small:
            held.append(batch)
            size += _size(batch)
        else:
            yield batch
    if held:
        yield _joined(held)


def _size(batch: CellBatch) -> int:
    """A row also gets a time and an offset, whatever its cells."""
    return 16 * batch.rows + sum(int(cells.get_total_buffer_size()) for cells in batch.columns.values())


def _types(batch: CellBatch) -> list[tuple[str, pa.DataType]]:
    return [(name, cells.type) for name, cells in batch.columns.items()]


def _joined(parts: list[CellBatch]) -> CellBatch:
    columns = {name: pa.concat_arrays([part.columns[name] for part in parts]) for name in parts[0].columns}
    return CellBatch(sum(part.rows for part in parts), columns, parts[-1].done)
