"""The one path by which events reach the store: counters and offsets together, or neither."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.counting import outliers
from consumer.counting.buckets import count_buckets
from consumer.counting.watermark import advance_clock, note_delivery
from consumer.decode.rows import Rejection, Rows, Side
from consumer.state import evaluation, in_force
from consumer.state.checkpoints import STREAMS, Checkpoint, Feed, Stream, read_checkpoints, write_checkpoint
from consumer.state.counters import BucketCounts, Counters
from consumer.state.totals import TOTALS, Totals, read_totals, write_totals
from consumer.store.transaction import Transaction
from consumer.times import SECOND

RECENT_REJECTIONS = 20

ToJoin = Callable[[Transaction, Stream, Rows], None]
"""Hands rows to the label join."""


@dataclass(frozen=True)
class Batch:
    """The messages of one feed from `before.offset` up to `after.offset`, ready to count."""

    feed: Feed
    before: Checkpoint
    after: Checkpoint
    rows: Rows
    """Without the filtered and the rejected ones."""
    filtered: int
    wants_more: bool

    @classmethod
    def of(cls, spec: ModelSpec, feed: Feed, before: Checkpoint, end: int, rows: Rows, now: int) -> "Batch":
        future, stray, wants_more = outliers.find_outliers(rows.times, before.recent, now)
        ours = rows.sides != Side.FILTERED
        timely = ~(future | stray)
        after = copy(before)
        after.offset = end
        # A message has one vote on the time, however many rows it holds.
        votes = rows.times[timely & (np.diff(rows.offsets, append=end) > 0)]
        advance_clock(after, votes, now, live_within=max(spec.lateness + spec.bucket, 10 * SECOND))
        rejections = [
            *rows.rejections,
            *(Rejection(offset, outliers.FUTURE) for offset in rows.offsets[future & ours].tolist()),
            *(Rejection(offset, outliers.STRAY) for offset in rows.offsets[stray & ours].tolist()),
        ]
        kept = rows if (timely & ours).all() else rows.take(np.flatnonzero(timely & ours))
        return cls(feed, before, after, replace(kept, rejections=rejections), int((~ours).sum()), wants_more)


class Commit:
    """Batches on their way to the store. Call it in a transaction, and again after a conflict."""

    def __init__(self, spec: ModelSpec, to_join: ToJoin | None, batches: Sequence[Batch], now: int) -> None:
        self._spec = spec
        self._to_join = to_join
        self._batches = batches
        self._now = now
        self._counted: list[dict[int, BucketCounts]] = []

    def __call__(self, transaction: Transaction) -> bool:
        """False, with nothing written, when the batches do not follow on from what the store holds."""
        feeds = [batch.feed for batch in self._batches]
        counted = self._count()
        transaction.get_many([in_force.KEY, evaluation.KEY, TOTALS, *(feed.key for feed in feeds)])

        # 1. A zombie, a retry of a commit that did land, or a store that lost its last writes stops here.
        stored = read_checkpoints(transaction, feeds, guard=True)
        if any(stored.get(batch.feed) != batch.before for batch in self._batches):
            return False
        if not in_force.is_in_force(transaction, self._spec):
            return False

        # 2. What is read is guarded, so a bucket cannot close between being found open and being added to.
        counters, totals = Counters(transaction, self._spec), read_totals(transaction)
        events: Counter[int] = Counter()
        for by_bucket in counted:
            counters.add(by_bucket)
            events.update({bucket: counts.sketch.events for bucket, counts in by_bucket.items()})
        if events:
            totals.add_events(events, counters.head.closed, self._now)
            note_delivery(totals, events, counters.head.closed, self._spec.bucket, self._now)
        for stream, rows in self._rows.items():
            if self._to_join:
                self._to_join(transaction, stream, rows)

        # 3. Every other message is accounted for in the same step as the offsets move past it.
        for batch in self._batches:
            _add_others(totals, batch)
            write_checkpoint(transaction, batch.feed, batch.after)
        write_totals(transaction, totals)
        return True

    @cached_property
    def _rows(self) -> dict[Stream, Rows]:
        parts = {s: [b.rows for b in self._batches if b.feed.stream == s and len(b.rows)] for s in STREAMS}
        return {stream: Rows.concatenate(own) for stream, own in parts.items() if own}

    def _count(self) -> Iterable[dict[int, BucketCounts]]:
        """Counted before the store is read, to keep conflicts rare, unless that takes much memory."""
        rows = self._rows.get("events")
        if self._counted or rows is None:
            return self._counted
        batches = [batch for batch in self._batches if batch.feed.stream == "events"]
        numbers = [batch.feed.partition.number for batch in batches]
        counted = count_buckets(self._spec, rows, np.repeat(numbers, [len(batch.rows) for batch in batches]))
        if np.ptp(rows.times) // self._spec.bucket >= 4 * self._spec.buckets_at_once:
            return counted
        self._counted = list(counted)
        return self._counted


def _add_others(totals: Totals, batch: Batch) -> None:
    prefix = "label_" if batch.feed.stream == "labels" else ""
    totals.filtered += 0 if prefix else batch.filtered
    for reason, count in Counter(rejection.reason for rejection in batch.rows.rejections).items():
        totals.rejected[prefix + reason] = totals.rejected.get(prefix + reason, 0) + count
    newest = sorted(batch.rows.rejections)[-RECENT_REJECTIONS:]
    totals.recent_rejections += [
        (*batch.feed.partition, offset, prefix + reason) for offset, reason in newest
    ]
    del totals.recent_rejections[:-RECENT_REJECTIONS]
