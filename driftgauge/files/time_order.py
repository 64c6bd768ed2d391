"""Puts rows in time order. What does not fit in memory waits in a temporary file."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np

from consumer.decode.rows import Rows
from consumer.state.packing import pack, unpack
from sketches.columns import Categories, Column, compacted

RUN_BYTES = 64 << 20
_PIECES_IN_RUN = 64
_CHUNKS_IN_RUN = 8
_OBJECT_BYTES = 48


class _Piece(NamedTuple):
    first_time: int
    position: int
    size: int


def in_time_order(chunks: Iterable[Rows], run_bytes: int = RUN_BYTES) -> Iterator[Rows]:
    """Sorts runs that fit in memory, then merges them. Rejections are not carried along."""
    held: list[Rows] = []
    pieces: list[_Piece] = []
    size = 0
    with tempfile.TemporaryFile(prefix="driftgauge-") as spill:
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


def _write(run: Rows, spill: IO[bytes]) -> Iterator[_Piece]:
    for part in _split(run, _PIECES_IN_RUN):
        columns = {name: _stored(column) for name, column in part.columns.items()}
        record = pack([part.times, part.offsets, part.sides, columns])
        yield _Piece(int(part.times[0]), spill.tell(), spill.write(record))


def _read(piece: _Piece, spill: IO[bytes]) -> Rows:
    spill.seek(piece.position)
    times, offsets, sides, columns = unpack(spill.read(piece.size), list)
    return Rows(times, offsets, sides, {name: _restored(column) for name, column in columns.items()})


def _stored(column: Column) -> object:
    return column.tolist() if isinstance(column, np.ndarray) and column.dtype == object else column


def _restored(stored: Any) -> Column:
    if isinstance(stored, dict):
        return Categories(**stored)
    return np.fromiter(stored, object, len(stored)) if isinstance(stored, list) else stored


def _merge(pieces: list[_Piece], spill: IO[bytes], chunk_bytes: int) -> Iterator[Rows]:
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
        held.append(_read(piece, spill))
        size += _size(held[-1])
    yield _sorted(held)
