"""Puts rows in time order. What does not fit in memory waits in a temporary file."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from consumer.decode.rows import Rows
from driftgauge.files.spill import Spill, SpilledRows
from sketches.columns import Categories, Column, compacted

RUN_BYTES = 64 << 20
_PIECES_IN_RUN = 64
_CHUNKS_IN_RUN = 8
_OBJECT_BYTES = 48


class _Piece(NamedTuple):
    first_time: int
    place: SpilledRows


def in_time_order(chunks: Iterable[Rows], run_bytes: int = RUN_BYTES) -> Iterator[Rows]:
    """Sorts runs that fit in memory, then merges them. Rejections are not carried along."""
    held: list[Rows] = []
    pieces: list[_Piece] = []
    spill, size = Spill(), 0
    for chunk in filter(len, chunks):
        if size >= run_bytes:
            pieces += _write(_sorted(held), spill)
            size = 0
        held.append(chunk)
        size += _size(chunk)
    if pieces:
        pieces += _write(_sorted(held), spill)
        yield from _merge(sorted(pieces), spill, run_bytes // _CHUNKS_IN_RUN)
    elif held:
        yield from _split(_sorted(held), -(-size * _CHUNKS_IN_RUN // run_bytes))


def roughly_in_time_order(chunks: Iterable[Rows]) -> Iterator[Rows]:
    """For counting by the hour, which is slow where every chunk touches every hour.

    Chunks pass as they are while each follows on from the last. From the first that does not, all are sorted.
    """
    remaining, reached = filter(len, chunks), -np.inf
    for rows in remaining:
        middle, late = np.quantile(rows.times, [0.5, 0.9])
        if middle < reached:
            yield from in_time_order(chain([rows], remaining))
            return
        reached = late
        yield rows


def _size(rows: Rows) -> int:
    def cell(column: Column) -> int:
        if isinstance(column, Categories):
            return 4 + 2 * _OBJECT_BYTES * len(column.levels) // len(rows)
        if column.dtype == object and len(column) and type(column[0]) is list:
            return _OBJECT_BYTES * len(column[0])
        return _OBJECT_BYTES if column.dtype == object else column.nbytes // max(len(column), 1)

    return len(rows) * (17 + sum(map(cell, rows.columns.values())))


def _sorted(held: list[Rows]) -> Rows:
    """Empties `held`, so that the unsorted copy is freed."""
    rows = Rows.concatenate(held)
    held.clear()
    return rows if (np.diff(rows.times) >= 0).all() else rows.take(np.argsort(rows.times, kind="stable"))


def _split(rows: Rows, parts: int) -> Iterator[Rows]:
    return (replace(part, columns=compacted(part.columns)) for part in rows.in_steps(-(-len(rows) // parts)))


def _write(run: Rows, spill: Spill) -> Iterator[_Piece]:
    return (_Piece(int(part.times[0]), spill.write(part)) for part in _split(run, _PIECES_IN_RUN))


def _merge(pieces: list[_Piece], spill: Spill, chunk_bytes: int) -> Iterator[Rows]:
    """Pieces are read by their first time, so rows up to the next one's are final.

    What stays behind is at most one piece of each run.
    """
    held: list[Rows] = []
    size = 0
    for piece in pieces:
        if size >= chunk_bytes:
            rows = _sorted(held)
            final = int(np.searchsorted(rows.times, piece.first_time, side="right"))
            yield rows.take(slice(final))
            held += _split(rows.take(slice(final, None)), 1) if final < len(rows) else []
            size = 0
        held.append(spill.read(piece.place))
        size += _size(held[-1])
    yield _sorted(held)
