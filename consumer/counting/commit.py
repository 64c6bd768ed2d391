"""The one path by which events reach the store: counters and offsets together, or neither."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.counting import outliers
from consumer.counting.buckets import count_runs
from consumer.counting.clocks import advance_clock
from consumer.counting.daily_counts import DailyCounter
from consumer.counting.watermark import live_within, note_delivery
from consumer.decode.rows import Rejection, Rows, Side
from consumer.state import evaluation, in_force
from consumer.state.checkpoints import STREAMS, Checkpoint, Feed, Stream, read_checkpoints, write_checkpoint
from consumer.state.counters import CountedBlocks, Counters
from consumer.state.totals import TOTALS, Totals, read_totals, write_totals
from consumer.store.transaction import Transaction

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
    refilled: int = 0
    """How many of the rows, from the first, only fill buckets: the totals and the join have them."""

    def for_join(self, spec: ModelSpec) -> Rows:
        """The new rows, and those of a part: the join may hold these as the model's own, and must learn."""
        if not self.refilled:
            return self.rows
        wanted = np.arange(len(self.rows)) >= self.refilled
        if spec.settings.labels and (is_own := spec.is_own(self.rows.columns)) is not None:
            wanted |= ~is_own & (not spec.settings.fields.label)  # A label in the event has been counted.
        return self.rows.take(wanted)

    @classmethod
    def of(cls, spec: ModelSpec, feed: Feed, before: Checkpoint, end: int, rows: Rows, now: int) -> "Batch":
        future, stray, wants_more = outliers.find_outliers(rows.times, before.recent, now)
        ours = (rows.sides != Side.FILTERED) & (not spec.is_retired or feed.stream == "labels")
        if spec.version is not None and (is_own := spec.is_own(rows.columns)) is not None:
            ours &= is_own
        timely = ~(future | stray)
        after = copy(before)
        after.offset = end
        # A message has one vote on the time, however many rows it holds.
        votes = rows.times[timely & (np.diff(rows.offsets, append=end) > 0)]
        advance_clock(after, votes, now, live_within(spec))
        rejections = [
            *rows.rejections,
            *(Rejection(offset, outliers.FUTURE) for offset in rows.offsets[future & ours].tolist()),
            *(Rejection(offset, outliers.STRAY) for offset in rows.offsets[stray & ours].tolist()),
        ]
        kept, filtered, until = timely & ours, ~ours, 0
        if before.refill:
            until, since = before.refill
            after.refill = before.refill if end < until else None
            is_new = rows.offsets >= until
            kept, filtered = kept & (is_new | (rows.times >= since)), filtered & is_new
            rejections = [rejection for rejection in rejections if rejection.offset >= until]
        rows = replace(rows if kept.all() else rows.take(np.flatnonzero(kept)), rejections=rejections)
        return cls(
            feed, before, after, rows, int(filtered.sum()), wants_more, int(rows.offsets.searchsorted(until))
        )


class Commit:
    """Batches on their way to the store. Call it in a transaction, and again after a conflict."""

    def __init__(self, spec: ModelSpec, to_join: ToJoin | None, batches: Sequence[Batch], now: int) -> None:
        self._spec = spec
        self._to_join = to_join
        self._batches = batches
        self._now = now
        self._counted: list[CountedBlocks] = []

    def __call__(self, transaction: Transaction) -> bool:
        """False, with nothing written, when the batches do not follow on from what the store holds."""
        spec, feeds, counted = self._spec, [batch.feed for batch in self._batches], self._count()
        own = spec.generation + evaluation.KEY, spec.generation + TOTALS, *(feed.key(spec) for feed in feeds)
        transaction.get_many([in_force.KEY, *own])

        # 1. A zombie, a retry of a commit that did land, or a store that lost its last writes stops here.
        stored = read_checkpoints(transaction, spec, feeds, guard=True)
        if any(stored.get(batch.feed) != batch.before for batch in self._batches):
            return False
        if not in_force.is_in_force(transaction, spec):
            return False

        # 2. What is read is guarded, so a bucket cannot close between being found open and being added to.
        counters, totals = Counters(transaction, spec), read_totals(transaction, spec)
        days = DailyCounter(transaction, spec, totals, counters.head.closed)
        refills = any(batch.refilled for batch in self._batches)
        filled: set[int] = set()
        new: Counter[int] = Counter()
        for buckets in counted:
            counters.add(buckets)
            filled.update(buckets.numbers)
            if not refills:
                new.update(days.add(buckets))
        for buckets in self._count_new() if refills else ():
            new.update(days.add(buckets))
        if filled:
            totals.note_filled(filled, counters.head.closed)
        if new:
            totals.add_events(new, counters.head.closed, self._now)
            note_delivery(totals, new, counters.head.closed, spec.bucket, self._now)
        for stream in STREAMS:
            for_join = (b.for_join(spec) for b in self._batches if b.feed.stream == stream)
            parts = [rows for rows in for_join if len(rows)]
            if parts and self._to_join:
                self._to_join(transaction, stream, Rows.concatenate(parts))

        # 3. Every other message is accounted for in the same step as the offsets move past it.
        for batch in self._batches:
            _add_others(totals, days, batch, self._now)
            write_checkpoint(transaction, spec, batch.feed, batch.after)
        write_totals(transaction, spec, totals)
        return True

    def _count_new(self) -> Iterator[CountedBlocks]:
        """Without the rows that only fill buckets."""
        for batch in self._batches:
            if batch.feed.stream == "events" and len(rows := batch.rows.take(slice(batch.refilled, None))):
                yield from count_runs(self._spec, rows, np.full(len(rows), batch.feed.partition.number))

    def _count(self) -> Iterable[CountedBlocks]:
        """Counted before the store is read, to keep conflicts rare, unless that takes much memory."""
        batches = [batch for batch in self._batches if batch.feed.stream == "events" and len(batch.rows)]
        if self._counted or not batches:
            return self._counted
        rows = Rows.concatenate([batch.rows for batch in batches])
        numbers = [batch.feed.partition.number for batch in batches]
        counted = count_runs(self._spec, rows, np.repeat(numbers, [len(batch.rows) for batch in batches]))
        if np.ptp(rows.times) // self._spec.bucket >= self._spec.sparse_at_once:
            return counted
        self._counted = list(counted)
        return self._counted


def _add_others(totals: Totals, days: DailyCounter, batch: Batch, now: int) -> None:
    prefix = "label_" if batch.feed.stream == "labels" else ""
    days.reject(batch.rows, prefix, now)
    totals.filtered += 0 if prefix else batch.filtered
    for reason, count in Counter(rejection.reason for rejection in batch.rows.rejections).items():
        totals.rejected[prefix + reason] = totals.rejected.get(prefix + reason, 0) + count
    newest = sorted(batch.rows.rejections)[-RECENT_REJECTIONS:]
    totals.recent_rejections += [
        (*batch.feed.partition, offset, prefix + reason) for offset, reason in newest
    ]
    del totals.recent_rejections[:-RECENT_REJECTIONS]
