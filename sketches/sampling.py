"""A seeded sample of rows that come in chunks, in memory that does not grow with their number."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from sketches.columns import Floats, Indices, Table, compacted, take

Chunk = TypeVar("Chunk")


class Sampler(Generic[Chunk]):
    """Keeps the rows with the lowest draws, so that the size of the chunks makes no difference."""

    def __init__(self, take_rows: Callable[[Chunk, Indices], Chunk]) -> None:
        self.chunks: list[Chunk] = []
        self.rate = 1.0
        self._take_rows = take_rows
        self._draws: list[Floats] = []
        self._random = np.random.default_rng(0)

    def add(self, chunk: Chunk, rows: int, room: int) -> None:
        """Halves the rate until at most `room` rows are kept."""
        self.chunks.append(chunk)
        self._draws.append(self._random.random(rows))
        self._thin(-1)
        while sum(map(len, self._draws)) > room:
            self.rate /= 2
            for i in range(len(self.chunks)):
                self._thin(i)

    def _thin(self, i: int) -> None:
        if self.rate < 1:
            kept = np.flatnonzero(self._draws[i] < self.rate)
            self.chunks[i], self._draws[i] = self._take_rows(self.chunks[i], kept), self._draws[i][kept]


def table_rows(table: Table, rows: Indices) -> Table:
    return compacted(take(table, rows))
