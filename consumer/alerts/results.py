"""Past results, for charts: a dozen points for each length of the shortest window."""

import math
from bisect import bisect_right
from typing import Any

import msgspec
import numpy as np

from consumer.alerts.drift import DriftPolicy
from consumer.alerts.span import Span
from consumer.config.spec import ModelSpec
from consumer.outputs.reports.model import PastResults
from consumer.state import counters
from consumer.state.packing import pack, unpack
from consumer.store.transaction import Transaction
from sketches.columns import Floats
from sketches.psi import contributions, events_needed

_INDEX = f"{counters.PREFIX}results"
_PAGE_POINTS = 48


class _Point(msgspec.Struct, array_like=True):
    time: int
    events: int
    psi: dict[str, bytes]
    """Float32 by feature, for each window."""
    cusum: bytes


def record(
    transaction: Transaction, span: Span, policy: DriftPolicy, cusum: Floats, kept: int | None
) -> None:
    spec, layout = span.spec, span.spec.layout
    stride = max(1, min(spec.windows.values()) // 12)
    rows = np.flatnonzero((np.arange(span.start, span.stop) + 1) % stride == 0)
    if not len(rows):
        return
    baseline = layout.coarsen(spec.watched.baseline.counts)
    psi = {}
    for name, window in span.windows.items():
        counts = layout.coarsen(window.counts[rows])
        enough = layout.coarse.sum(counts) >= events_needed(
            baseline, layout.coarse, policy.limits(name).yellow[0]
        )
        psi[name] = np.where(
            enough, layout.coarse.sum(contributions(baseline, counts, layout.coarse)), np.nan
        )
    events = next(iter(span.windows.values())).events
    points = [
        _Point(
            (span.start + row + 1) * spec.bucket,
            int(events[row]),
            {name: values[i].astype("<f4").tobytes() for name, values in psi.items()},
            cusum[row].astype("<f4").tobytes(),
        )
        for i, row in enumerate(rows.tolist())
    ]
    _append(transaction, points, oldest=-math.inf if kept is None else span.stop * spec.bucket - kept)


def read(transaction: Transaction, spec: ModelSpec) -> PastResults:
    pages = transaction.get_many([_key(start) for start in _starts(transaction)], guard=False)
    points = [point for page in pages if page for point in unpack(page, list[_Point])]
    names = spec.layout.names
    unknown = np.full(len(names), np.nan, "<f4").tobytes()

    def by_feature(rows: list[bytes]) -> dict[str, list[Any]]:
        table = np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), len(names)).T.astype(float).round(5)
        return dict(zip(names, np.where(np.isnan(table), np.array(None), table).tolist(), strict=True))

    return PastResults.model_construct(
        times=[point.time for point in points],
        events=[point.events for point in points],
        psi={
            window: by_feature([point.psi.get(window, unknown) for point in points])
            for window in spec.windows
        },
        cusum=by_feature([point.cusum for point in points]),
    )


def _append(transaction: Transaction, points: list[_Point], oldest: float) -> None:
    starts = _starts(transaction)
    if starts and (last := transaction.get(_key(starts.pop()))):
        points = unpack(last, list[_Point]) + points
    for first in range(0, len(points), _PAGE_POINTS):
        starts.append(points[first].time)
        transaction.put(_key(starts[-1]), pack(points[first : first + _PAGE_POINTS]))
    expired = max(bisect_right(starts, oldest) - 1, 0)
    transaction.delete(map(_key, starts[:expired]))
    transaction.put(_INDEX, pack(starts[expired:]))


def _starts(transaction: Transaction) -> list[int]:
    index = transaction.get(_INDEX)
    return unpack(index, list[int]) if index else []


def _key(start: int) -> str:
    return f"{_INDEX}/{start}"
