"""Counters of which most are zero, and their records in the store."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from consumer.state.packing import load_packed, pack
from consumer.store.transaction import Transaction
from sketches.columns import Flags, Integers

_CELLS_PER_AMOUNT = 16
"""Up to here, adding into an array that has every cell is faster than sorting."""
_MOST_CELLS = 2_000_000
_NONE = np.zeros(0, np.int64)


class _SparseRecord(NamedTuple):
    gaps: np.ndarray
    """From each cell that is not zero to the next."""
    values: np.ndarray
    first: int = 0


class SparseCounts(NamedTuple):
    cells: Integers = _NONE
    """Rising."""
    values: Integers = _NONE

    @classmethod
    def of(cls, counts: Integers) -> "SparseCounts":
        cells = np.flatnonzero(counts != 0)
        return cls(cells, counts.ravel()[cells])

    @classmethod
    def summed(cls, amounts: Sequence[tuple[Integers, Integers | int]]) -> "SparseCounts":
        """From cells in any order, each with what to add to it."""
        if not (amounts := [(cells, amount) for cells, amount in amounts if len(cells)]):
            return cls()
        low, high = min(cells.min() for cells, _ in amounts), max(cells.max() for cells, _ in amounts)
        if high - low < min(_CELLS_PER_AMOUNT * sum(len(cells) for cells, _ in amounts), _MOST_CELLS):
            counts = np.zeros(high + 1 - low, np.int64)
            for cells, amount in amounts:
                np.add.at(counts, cells - low, amount)
            found = cls.of(counts)
            return cls(found.cells + low, found.values)
        cells = np.concatenate([cells for cells, _ in amounts])
        order = _order(cells - low, int(high - low))
        cells = cells[order]
        values = np.concatenate([np.broadcast_to(amount, len(own)) for own, amount in amounts])[order]
        starts = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]])
        total = cls(cells[starts], np.add.reduceat(values, starts))
        return total.where(total.values != 0)

    @classmethod
    def joined(cls, parts: Iterable["SparseCounts"]) -> "SparseCounts":
        return cls(*map(np.concatenate, zip(cls(), *parts, strict=True)))

    @classmethod
    def load(cls, transaction: Transaction, key: str) -> "SparseCounts":
        record = load_packed(transaction, key, _SparseRecord, guard=False)
        return cls(record.first + np.cumsum(record.gaps), record.values) if record else cls()

    def save(self, transaction: Transaction, key: str) -> None:
        first = int(self.cells[0]) if len(self.cells) else 0
        transaction.put(key, pack(_SparseRecord(np.diff(self.cells, prepend=first), self.values, first)))

    def where(self, kept: Flags | Integers | slice) -> "SparseCounts":
        return SparseCounts(self.cells[kept], self.values[kept])

    def between(self, start: int, stop: int) -> "SparseCounts":
        return self.where(slice(*np.searchsorted(self.cells, (start, stop))))

    def runs(self, starts: Integers, length: int) -> "SparseCounts":
        """So many cells from each of these rising starts."""
        firsts, stops = np.searchsorted(self.cells, (starts, starts + length))
        sizes = stops - firsts
        return self.where(np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum()))

    def paged(self, size: int) -> dict[int, "SparseCounts"]:
        """By the number of each run of `size` cells that has any."""
        pages = self.cells // size
        starts = np.flatnonzero(np.diff(pages, prepend=pages[:1] - 1)).tolist()
        stops = [*starts[1:], len(pages)]
        return {int(pages[a]): self.where(slice(a, b)) for a, b in zip(starts, stops, strict=False)}


def _order(numbers: Integers, highest: int) -> Integers:
    """Sorting them with their places in the low bits is several times faster than `argsort`."""
    bits = len(numbers).bit_length()
    if highest.bit_length() + bits > 63:
        return np.argsort(numbers)
    return np.sort(numbers << bits | np.arange(len(numbers))) & (1 << bits) - 1
