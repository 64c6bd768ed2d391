"""Adds what a commit counts to the figures of its days."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.state import daily
from consumer.state.counters import BucketCounts
from consumer.state.daily import DayCounts, EventsRecord
from consumer.state.packing import pack
from consumer.state.totals import Totals
from consumer.store.transaction import Transaction
from consumer.times import MINUTE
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

    def add(self, by_bucket: Mapping[int, BucketCounts]) -> Counter[int]:
        """Returns the events by bucket."""
        spec, layout, closed = self._spec, self._spec.layout, self._closed
        for day, group in groupby(sorted(by_bucket), lambda bucket: daily.day_of_bucket(spec, bucket)):
            sketches = {bucket: by_bucket[bucket].sketch for bucket in group}
            whole = layout.coarsen(np.sum([sketch.counts for sketch in sketches.values()], axis=0))
            coarse = np.vstack([whole, np.sum([sketch.slices for sketch in sketches.values()], axis=0)])
            filled = [(b * spec.bucket, (b + 1) * spec.bucket) for b, own in sketches.items() if own.events]
            with self._changing(day) as counts:
                counts.events += sum(sketch.events for sketch in sketches.values())
                counts.late += sum(own.events for b, own in sketches.items() if closed and b < closed)
                counts.busy = joined_stretches([*counts.busy, *filled])
                counts.coarse = coarse if counts.coarse is None else counts.coarse + coarse
                versions = [counts.versions, *(sketch.versions for sketch in sketches.values())]
                counts.versions = dict(merge_versions(versions, len(layout.features)))
        return Counter({bucket: counts.sketch.events for bucket, counts in by_bucket.items()})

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
