"""A seeded sample of a file's raw cells, from which its columns are judged."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from consumer.reading.files.source import Batch, Cells
from sketches.columns import Floats, Integers

_ROWS = 20_000
_CELLS = 2_000_000


class Sample(NamedTuple):
    rows: int
    """In the whole file."""
    positions: Integers
    """The number of each row that was drawn, in order."""
    columns: dict[str, Cells]


class _Part(NamedTuple):
    draws: Floats
    positions: Integers
    columns: dict[str, Cells]

    def below(self, rate: float) -> "_Part":
        kept = np.flatnonzero(self.draws < rate)
        rows = pa.array(kept)
        columns = {name: _decoded(cells.take(rows)) for name, cells in self.columns.items()}
        return _Part(self.draws[kept], self.positions[kept], columns)


def draw_sample(batches: Iterable[Batch]) -> Sample:
    """The rows with the lowest draws, so that the format and the size of the batches make no difference."""
    random = np.random.default_rng(0)
    parts: list[_Part] = []
    rows, rate = 0, 1.0
    for batch in batches:
        part = _Part(random.random(batch.rows), np.arange(rows, rows + batch.rows), batch.columns)
        rows += batch.rows
        parts.append(part.below(rate))
        room = min(_ROWS, max(_CELLS // max(len(batch.columns), 1), 1000))
        while sum(len(part.draws) for part in parts) > room:
            rate /= 2
            parts = [part.below(rate) for part in parts]
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {name: _joined([p.columns.get(name, pa.nulls(len(p.draws))) for p in parts]) for name in names}
    return Sample(rows, np.concatenate([part.positions for part in parts]), columns)


def _decoded(cells: Cells) -> Cells:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def _joined(parts: list[Cells]) -> Cells:
    """In JSON, a column's type can differ from batch to batch. Text can hold them all."""
    kinds = {part.type for part in parts} - {pa.null()}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    return pa.concat_arrays([part.cast(kind) for part in parts])
