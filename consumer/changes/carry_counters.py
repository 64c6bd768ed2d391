"""Carries checkpoints, totals, counters and past results over to a new generation."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from msgspec import structs

from consumer.alerts.drift import POLICY, carried_policy
from consumer.changes.refill import common_block, refill_start
from consumer.changes.transition import Carry, carry_between, source_of
from consumer.config.spec import ModelSpec
from consumer.kafka.messages import Extent, Partition
from consumer.state.checkpoints import Checkpoint, Refill, all_checkpoints, write_checkpoint
from consumer.state.counters import Block, BucketCounts, CountedBlocks, Counters
from consumer.state.evaluation import EvaluationState, read_evaluation, write_evaluation
from consumer.state.learning import LESSON, PROGRESS
from consumer.state.results import append_results, carried_results
from consumer.state.totals import read_totals, write_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import wall_clock
from sketches.projection import Projection

SeedingStep: TypeAlias = Callable[[Transaction], object]
"""It may be run again after a conflict."""


class CounterCarrier:
    def __init__(self, store: Store, old: ModelSpec, new: ModelSpec) -> None:
        self._store, self._old, self._new = store, old, new
        self._source = Transaction(store, old.model)
        self._head, self._totals = read_evaluation(self._source, old), read_totals(self._source, old)
        self.checkpoints = all_checkpoints(self._source, old)
        self._results_until = math.inf

    def steps(self, retained: Mapping[Partition, Extent], history: ModelSpec | None) -> Iterator[SeedingStep]:
        """`history` is a generation with the new bins, for when the old one has others."""
        old, new = self._old, self._new
        match carry_between(old, new):
            case Carry.COPIED:
                yield from self._copy()
            case Carry.REFILLED:
                yield from self._refill(retained)
            case _:
                yield from self._restart(history)
        for page in carried_results(self._store, old, new):
            if points := [point for point in page if point.time <= self._results_until]:
                yield partial(append_results, spec=new, points=points, oldest=-math.inf)
        if policy := self._source.decode(old.generation + POLICY, partial(carried_policy, old=old, new=new)):
            yield partial(Transaction.put, key=new.generation + POLICY, payload=policy)
        keys = [old.generation + key for key in (PROGRESS, LESSON)]
        for key, record in zip((PROGRESS, LESSON), self._source.get_many(keys), strict=True):
            if record:
                yield partial(Transaction.put, key=new.generation + key, payload=record)
        yield self._finish

    def _finish(self, transaction: Transaction) -> None:
        write_totals(transaction, self._new, self._totals)
        for feed, checkpoint in self.checkpoints.items():
            write_checkpoint(transaction, self._new, feed, checkpoint)

    def _copy(self) -> Iterator[SeedingStep]:
        old, new = self._old, self._new
        head = structs.replace(self._head, readable_from=_readable_from(self._source, old, new))
        yield partial(write_evaluation, spec=new, head=head)

        def write(target: Counters, block: Block, counts: BucketCounts) -> None:
            target.write(block, counts)

        yield from _projected(old, new, Counters(self._source, old).blocks(), write)

    def _refill(self, retained: Mapping[Partition, Extent]) -> Iterator[SeedingStep]:
        old, new = self._old, self._new
        since, starts = refill_start(self._store, old, new, retained)
        self._results_until = since
        rest = [] if starts is not None else _blocks_since(self._source, old, since)
        self._totals.open_buckets = sorted({_bucket_of(block, old, new) for block in rest})
        yield from _history(self._source, old, new, since, rest)
        for feed, own in self.checkpoints.items() if starts is not None else ():
            is_read = feed.stream == "events" and feed.partition.topic == old.settings.topic
            until = own.refill.until if own.refill else own.offset
            if is_read and (start := (starts or {}).get(feed.partition.number, own.offset)) < until:
                self.checkpoints[feed] = Checkpoint(start, own.topic_id, refill=Refill(until, since))

    def _restart(self, history: ModelSpec | None) -> Iterator[SeedingStep]:
        head, new = self._head, self._new
        # Never later than now, so that a fresh start also undoes a clock that had run ahead.
        judged = min(max(head.closed or 0, head.judged_from or 0) * self._old.bucket, wall_clock())
        closed = None if head.closed is None else judged // new.bucket
        whole = None if closed is None else self._first_whole_bucket(judged)
        self._results_until, self._totals.open_buckets = (closed or 0) * new.bucket, []
        for own in self.checkpoints.values():
            own.offset, own.refill = own.refill.until if own.refill else own.offset, None
        earlier = history and (read_evaluation(self._source, history).closed or 0) * history.bucket
        if not (history and closed and earlier and earlier <= self._results_until):
            head = EvaluationState(closed, closed, closed or 0, judged_from=whole)
            head.whole_from = (whole or 0) * new.bucket
            yield partial(write_evaluation, spec=new, head=head)
            return
        since = earlier - earlier % common_block(history, new)
        buckets = {b: _bucket_of(b, history, new) for b in _blocks_since(self._source, history, since)}
        rest = [block for block, bucket in buckets.items() if bucket < closed]
        yield from _history(self._source, history, new, since, rest)

        def skip_to_the_present(transaction: Transaction) -> None:
            target = Counters(transaction, new)
            target.head.filled_until, target.head.judged_from = closed, whole
            # The time between was another model's, and would teach a calibration that traffic stops.
            target.head.readable_from = closed * new.bucket
            target.head.whole_from = (whole or closed) * new.bucket
            target.close(max((buckets[b] + 1 for b in rest), default=since // new.bucket), wall_clock())
            target.close(closed, wall_clock(), empty=True)

        yield skip_to_the_present

    def _first_whole_bucket(self, judged: int) -> int | None:
        """Open buckets leave their events behind in the old bins, and would look like lost traffic."""
        old = self._old
        latest = min(judged + old.retention.window, wall_clock())  # A stray time must not blind the model.
        starts = [bucket * old.bucket for bucket in self._totals.open_buckets]
        ends = [start + old.bucket for start in starts if judged <= start <= latest]
        return -(-max(ends) // self._new.bucket) if ends else None


def _history(
    source: Transaction, old: ModelSpec, new: ModelSpec, until: int, rest: Sequence[Block]
) -> Iterator[SeedingStep]:
    """Blocks of history up to a time, and the `rest` as open buckets. Each goes where it begins."""
    counters = Counters(source, old)
    head, hours = counters.head, range(counters.oldest // counters.coarse_span, until // old.history_block)
    is_exact = Projection(old.layout, new.layout).is_whole and new.history_block % old.history_block == 0
    judged = max(head.closed or 0, head.judged_from or 0) * old.bucket
    if rest and new.bucket < old.bucket:
        judged += old.bucket  # An open bucket's events all land in its first part.

    def begin(transaction: Transaction) -> None:
        target = Counters(transaction, new)
        if head.closed is not None:
            first = min(hours.start * old.history_block, until)
            target.start_history(first // new.bucket, until // new.bucket)
            target.head.first = max(first, (head.first or 0) * old.bucket) // new.bucket
            target.head.judged_from = -(-judged // new.bucket)
        target.head.readable_from = _readable_from(source, old, new)
        target.head.whole_from = max(head.whole_from, 0 if is_exact else judged if rest else until)
        write_evaluation(transaction, new, target.head)

    def add(target: Counters, block: Block, counts: BucketCounts) -> None:
        target.add(CountedBlocks.of(_bucket_of(block, old, new), counts))

    yield begin
    yield from _projected(old, new, [*(Block(counters.coarse_span, hour) for hour in hours), *rest], add)


def _projected(
    old: ModelSpec,
    new: ModelSpec,
    blocks: Sequence[Block],
    put: Callable[[Counters, Block, BucketCounts], None],
) -> Iterator[SeedingStep]:
    project, is_same_topic = Projection(old.layout, new.layout), old.settings.topic == new.settings.topic

    def carry(transaction: Transaction, part: Sequence[Block]) -> None:
        target = Counters(transaction, new)
        for block, counts in zip(part, Counters(transaction, old).read(part), strict=True):
            if counts:
                put(
                    target,
                    block,
                    BucketCounts(project(counts.sketch), counts.offsets if is_same_topic else {}),
                )

    for start in range(0, len(blocks), old.buckets_at_once):
        yield partial(carry, part=blocks[start : start + old.buckets_at_once])


def _blocks_since(source: Transaction, spec: ModelSpec, since: int) -> list[Block]:
    """Open buckets included."""
    counters = Counters(source, spec)
    open_buckets = read_totals(source, spec).open_from(counters.head.closed)
    closed = counters.cover(since // spec.bucket, counters.head.closed or 0)
    return [*closed, *(Block(1, bucket) for bucket in open_buckets)]


def _bucket_of(block: Block, old: ModelSpec, new: ModelSpec) -> int:
    return block.size * block.number * old.bucket // new.bucket


def _readable_from(source: Transaction, old: ModelSpec, new: ModelSpec) -> int:
    head = read_evaluation(source, old)
    if source_of(old.settings) == source_of(new.settings):
        return head.readable_from
    return read_totals(source, old).filled_until(head.closed) * old.bucket
