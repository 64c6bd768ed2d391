"""Carries checkpoints, totals, counters and past results over to a new generation."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from consumer.alerts.drift import carried_policy
from consumer.alerts.evaluator import POLICY
from consumer.changes.transition import Carry, carry_between
from consumer.config.spec import ModelSpec
from consumer.state.checkpoints import Checkpoint, Refill, all_checkpoints, write_checkpoint
from consumer.state.counters import Block, BucketCounts, Counters, Offsets
from consumer.state.evaluation import EvaluationState, read_evaluation, write_evaluation
from consumer.state.results import append_results, carried_results
from consumer.state.totals import read_totals, write_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import wall_clock
from sketches.projection import Projection

SeedingStep: TypeAlias = Callable[[Transaction], object]
"""It may be run again after a conflict."""

_MOST_REFILLED = 20_000_000
"""Messages, unless the longest window holds more. Nothing is judged meanwhile, so it must end in minutes."""


def carry_counters(
    store: Store, old: ModelSpec, new: ModelSpec, first_offsets: Mapping[int, int]
) -> Iterator[SeedingStep]:
    source = Transaction(store, old.model)
    checkpoints, totals = all_checkpoints(source, old), read_totals(source, old)
    state, carry = read_evaluation(source, old), carry_between(old, new)
    results_until = math.inf
    if carry is Carry.COPIED:
        yield partial(write_evaluation, spec=new, head=state)
        yield from _copied(store, old, new)
    elif carry is Carry.REFILLED:
        since, starts = _refillable(store, old, new, first_offsets)
        yield from _history_before(store, old, new, since)
        results_until = since
        for feed, own in checkpoints.items():
            is_read = feed.stream == "events" and feed.partition.topic == old.settings.topic
            until = own.refill.until if own.refill else own.offset
            if is_read and (start := starts.get(feed.partition.number, own.offset)) < until:
                checkpoints[feed] = Checkpoint(start, own.topic_id, refill=Refill(until, since))
    else:
        # Never later than now, so that a fresh start also undoes a clock that had run ahead.
        judged = max(state.closed or 0, state.judged_from or 0) * old.bucket
        closed = None if state.closed is None else min(judged, wall_clock()) // new.bucket
        yield partial(write_evaluation, spec=new, head=EvaluationState(closed, closed, closed or 0))
        results_until = (closed or 0) * new.bucket
        for own in checkpoints.values():
            own.offset, own.refill = own.refill.until if own.refill else own.offset, None
    if carry is not Carry.COPIED:
        totals.open_buckets = []
    for page in carried_results(store, old, new):
        if points := [point for point in page if point.time <= results_until]:
            yield partial(append_results, spec=new, points=points, oldest=-math.inf)
    if policy := source.decode(old.generation + POLICY, partial(carried_policy, old=old, new=new)):
        yield partial(Transaction.put, key=new.generation + POLICY, payload=policy)
    yield partial(write_totals, spec=new, totals=totals)

    def write_checkpoints(transaction: Transaction) -> None:
        for feed, checkpoint in checkpoints.items():
            write_checkpoint(transaction, new, feed, checkpoint)

    yield write_checkpoints


def _copied(store: Store, old: ModelSpec, new: ModelSpec) -> Iterator[SeedingStep]:
    project = Projection(old.layout, new.layout)
    blocks = Counters(Transaction(store, old.model), old).blocks()

    def copy(transaction: Transaction, part: Sequence[Block]) -> None:
        target = Counters(transaction, new)
        for block, counts in zip(part, Counters(transaction, old).read(part), strict=True):
            target.write(block, counts and BucketCounts(project(counts.sketch), counts.offsets))

    for start in range(0, len(blocks), old.buckets_at_once):
        yield partial(copy, part=blocks[start : start + old.buckets_at_once])


def _refillable(
    store: Store, old: ModelSpec, new: ModelSpec, first_offsets: Mapping[int, int]
) -> tuple[int, dict[int, int]]:
    """The time from which Kafka's events are counted again, and where they begin in each partition."""

    def offsets(start: int, stop: int) -> Offsets:
        return Counters(Transaction(store, old.model), old).offsets(start, stop)

    source = Transaction(store, old.model)
    state, totals = read_evaluation(source, old), read_totals(source, old)
    step = math.lcm(old.history_block, new.history_block) // old.bucket
    since = (state.closed or 0) // step * step
    starts: dict[int, int] = {}
    messages = 0

    def include(found: Offsets) -> None:
        for partition, (first, _) in found.items():
            starts[partition] = max(min(first, starts.get(partition, first)), first_offsets.get(partition, 0))

    include(offsets(since, state.closed or 0))
    for bucket in totals.open_from(state.closed):
        include(offsets(bucket, bucket + 1))
    oldest = Counters(source, old).oldest
    while state.closed is not None and since > oldest:
        earlier = offsets(since - step, since)
        messages += sum(last + 1 - first for first, last in earlier.values())
        is_in_window = (state.closed - since) * old.bucket < max(new.settings.windows)
        is_retained = all(
            first >= first_offsets.get(partition, 0) for partition, (first, _) in earlier.items()
        )
        if not is_retained or (messages > _MOST_REFILLED and not is_in_window):
            break
        include(earlier)
        since -= step
    return since * old.bucket, starts


def _history_before(store: Store, old: ModelSpec, new: ModelSpec, until: int) -> Iterator[SeedingStep]:
    """Before the refill, counts are known by the hour. A longer block cannot be split, and stays behind."""
    project, counters = Projection(old.layout, new.layout), Counters(Transaction(store, old.model), old)
    if (closed := counters.head.closed) is None:
        return
    size, fits = counters.coarse_span, new.history_block % old.history_block == 0
    numbers = range(counters.oldest // size, until // old.history_block) if fits else range(0)

    def begin(transaction: Transaction) -> None:
        target = Counters(transaction, new)
        first = numbers.start * old.history_block if numbers else until
        target.start_history(first // new.bucket, until // new.bucket)
        target.head.first = max(first, (counters.head.first or 0) * old.bucket) // new.bucket
        target.head.judged_from = -(-max(closed, counters.head.judged_from or 0) * old.bucket // new.bucket)
        write_evaluation(transaction, new, target.head)

    def carry(transaction: Transaction, part: range) -> None:
        target, blocks = Counters(transaction, new), [Block(size, number) for number in part]
        for number, counts in zip(part, Counters(transaction, old).read(blocks), strict=True):
            if counts:
                bucket = number * old.history_block // new.bucket
                target.add({bucket: BucketCounts(project(counts.sketch), counts.offsets)})

    yield begin
    for start in range(0, len(numbers), old.buckets_at_once):
        yield partial(carry, part=numbers[start : start + old.buckets_at_once])
