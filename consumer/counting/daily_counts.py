"""Adds what a commit counts to the figures of its days."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.state import daily
from consumer.state.counters import CountedBlocks
from consumer.state.daily import DayCounts, EventsRecord
from consumer.state.packing import pack
from consumer.state.totals import Totals
from consumer.store.transaction import Transaction
from consumer.times import MINUTE
from sketches.columns import Integers
from sketches.sparse_series import SparseSeries
from sketches.versions import merge_versions

SHORTEST_SILENCE = 15 * MINUTE
"""Shorter ones are not kept, so a day has under a hundred."""


class DailyCounter:
    """A view for one transaction, which must also store `totals`."""

    def __init__(self, transaction: Transaction, spec: ModelSpec, totals: Totals, closed: int | None) -> None:
        self._transaction, self._spec, self._closed = transaction, spec, closed
        counted_until = totals.filled_until(closed) * spec.bucket if totals.events else None
        totals.tenure = daily.tenure_after(transaction, spec, totals.tenure, "events", counted_until)
        self._tenure = totals.tenure

    def add(self, buckets: CountedBlocks) -> dict[int, int]:
        """Returns the events by bucket."""
        numbers, day_of, start = buckets.numbers, partial(daily.day_of_bucket, self._spec), 0
        while start < len(numbers):
            day = day_of(numbers[start])
            stop = bisect_right(numbers, day, start, key=day_of)
            self._add_to(day, np.array(numbers[start:stop]), buckets.series.between(start, stop))
            start = stop
        return dict(zip(numbers, buckets.series.events.tolist(), strict=True))

    def _add_to(self, day: int, numbers: Integers, series: SparseSeries) -> None:
        layout, length, filled = self._spec.layout, self._spec.bucket, series.filled
        fine = np.bincount(filled.bins, filled.counts, layout.fine.size).astype(np.int64)
        coarse = np.vstack([layout.coarsen(fine), series.slices.sum(axis=0)])
        starts = numbers[series.events > 0] * length
        silences = (starts[1:] - starts[:-1] - length >= SHORTEST_SILENCE).nonzero()[0]
        firsts, lasts = [*starts[:1], *starts[silences + 1]], [*starts[silences], *starts[-1:]]
        busy = [(int(first), int(last) + length) for first, last in zip(firsts, lasts, strict=True)]
        with self._changing(day) as counts:
            counts.events += int(series.events.sum())
            counts.late += int(series.events[numbers < self._closed].sum()) if self._closed else 0
            counts.busy = joined_stretches([*counts.busy, *busy])
            counts.coarse = coarse if counts.coarse is None else counts.coarse + coarse
            counts.versions = merge_versions([counts.versions, *series.versions], len(layout.features))

    def reject(self, rows: Rows, prefix: str, now: int) -> None:
        """A rejected message has no time that can be trusted. It takes that of an event beside it."""
        if not rows.rejections:
            return
        offsets, reasons = zip(*rows.rejections, strict=True)
        beside = np.minimum(rows.offsets.searchsorted(offsets), len(rows) - 1)
        buckets = (rows.times[beside] if len(rows) else np.full(len(offsets), now)) // self._spec.bucket
        by_day: dict[int, Counter[str]] = {}
        for (bucket, reason), count in Counter(zip(buckets.tolist(), reasons, strict=True)).items():
            by_day.setdefault(daily.day_of_bucket(self._spec, bucket), Counter())[prefix + reason] += count
        for day, rejected in by_day.items():
            with self._changing(day) as counts:
                counts.rejected = dict(rejected + Counter(counts.rejected))

    @contextmanager
    def _changing(self, day: int) -> Iterator[DayCounts]:
        key = daily.day_key("events", day, self._spec.version)
        record: EventsRecord = daily.load(self._transaction, key) or {}
        yield record.setdefault(self._tenure, DayCounts())
        self._transaction.put(key, pack(record))


def joined_stretches(stretches: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """In order, and one for all that only a short silence parts."""
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(stretches):
        if joined and start - joined[-1][1] < SHORTEST_SILENCE:
            joined[-1] = joined[-1][0], max(joined[-1][1], stop)
        else:
            joined.append((start, stop))
    return joined
