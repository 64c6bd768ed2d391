"""Past results, for charts, in pages."""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel

from consumer.config.spec import ModelSpec
from consumer.state import counters
from consumer.state.packing import load_packed, pack
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import Instant
from sketches.columns import Floats

_INDEX = f"{counters.PREFIX}results"
_PAGE_POINTS = 48


class ResultPoint(msgspec.Struct, array_like=True):
    time: int
    events: int
    psi: dict[str, bytes]
    """Float32 by feature, for each window."""
    cusum: bytes


class PastResults(BaseModel):
    """Past results, for charts. Each list follows `times`; PSI is null where there was too little data."""

    times: list[Instant]
    events: list[int]
    """In the shortest window."""
    psi: dict[str, dict[str, list[float | None]]]
    """By window, then by feature."""
    cusum: dict[str, list[float | None]]


def read_results(
    transaction: Transaction,
    spec: ModelSpec,
    period: tuple[int, int] | None = None,
    features: Collection[str] | None = None,
    most: int | None = None,
) -> PastResults:
    """All of them, or about the latest `most` points in a period, for some features."""
    starts = _starts(transaction, spec)
    if period:
        starts = starts[max(bisect_right(starts, period[0]) - 1, 0) : bisect_right(starts, period[1])]
    keys = [_key(spec, start) for start in starts[-(most // _PAGE_POINTS + 1) if most else 0 :]]
    transaction.get_many(keys, guard=False)
    points = [point for key in keys for point in _page(transaction, key, guard=False)]
    points = [point for point in points if not period or period[0] <= point.time <= period[1]]
    names = spec.layout.names
    shown = set(spec.layout.compared).intersection(names if features is None else features)
    wanted = {name: i for i, name in enumerate(names) if name in shown}
    unknown = np.full(len(names), np.nan, "<f4").tobytes()

    def by_feature(rows: list[bytes]) -> dict[str, list[Any]]:
        table = np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), len(names))
        table = table[:, list(wanted.values())].T.astype(float).round(5)
        return dict(zip(wanted, np.where(np.isnan(table), np.array(None), table).tolist(), strict=True))

    return PastResults.model_construct(
        times=[point.time for point in points],
        events=[point.events for point in points],
        psi={
            window: by_feature([point.psi.get(window, unknown) for point in points])
            for window in spec.windows
        },
        cusum=by_feature([point.cusum for point in points]),
    )


def cusum_at(transaction: Transaction, spec: ModelSpec, time: int) -> Floats:
    """By feature, as a share of its threshold, at the last point up to that time. Zero where unknown."""
    starts = _starts(transaction, spec)
    if not (pages := starts[: bisect_right(starts, time)]):
        return np.zeros(len(spec.layout.names))
    points = [point for point in _page(transaction, _key(spec, pages[-1])) if point.time <= time]
    return np.nan_to_num(np.frombuffer(points[-1].cusum, "<f4").astype(np.float64))


def carried_results(store: Store, old: ModelSpec, new: ModelSpec) -> Iterator[list[ResultPoint]]:
    """Page by page, for the new spec's features. One that is new has no past results."""
    names = old.layout.names
    columns = [names.index(name) if name in names else -1 for name in new.layout.names]

    def carried(row: bytes) -> bytes:
        return np.append(np.frombuffer(row, "<f4"), np.float32("nan"))[columns].astype("<f4").tobytes()

    for start in _starts(Transaction(store, old.model), old):
        yield [
            ResultPoint(
                point.time,
                point.events,
                {n: carried(row) for n, row in point.psi.items()},
                carried(point.cusum),
            )
            for point in _page(Transaction(store, old.model), _key(old, start))
        ]


def append_results(
    transaction: Transaction, spec: ModelSpec, points: list[ResultPoint], oldest: float
) -> None:
    starts = _starts(transaction, spec)
    if starts:
        points = _page(transaction, _key(spec, starts.pop())) + points
    for first in range(0, len(points), _PAGE_POINTS):
        starts.append(points[first].time)
        transaction.put(_key(spec, starts[-1]), pack(points[first : first + _PAGE_POINTS]))
    expired = max(bisect_right(starts, oldest) - 1, 0)
    transaction.delete(_key(spec, start) for start in starts[:expired])
    transaction.put(spec.generation + _INDEX, pack(starts[expired:]))


def drop_results(transaction: Transaction, spec: ModelSpec, after: int) -> None:
    starts = _starts(transaction, spec)
    kept = bisect_right(starts, after)
    transaction.delete(_key(spec, start) for start in starts[kept:])
    if kept and (points := _page(transaction, key := _key(spec, starts[kept - 1]))):
        transaction.put(key, pack([point for point in points if point.time <= after]))
    transaction.put(spec.generation + _INDEX, pack(starts[:kept]))


def _starts(transaction: Transaction, spec: ModelSpec) -> list[int]:
    return load_packed(transaction, spec.generation + _INDEX, list[int]) or []


def _page(transaction: Transaction, key: str, *, guard: bool = True) -> list[ResultPoint]:
    return load_packed(transaction, key, list[ResultPoint], guard=guard) or []


def _key(spec: ModelSpec, start: int) -> str:
    return f"{spec.generation}{_INDEX}/{start}"
