"""How far back a new generation counts Kafka's events again."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from consumer.changes.transition import source_of
from consumer.config.spec import ModelSpec
from consumer.kafka.messages import Extent, Partition
from consumer.state.block_records import Offsets
from consumer.state.counters import Counters
from consumer.state.totals import read_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction

_MOST_MESSAGES = 20_000_000
"""Unless the longest window holds more. Nothing is judged meanwhile, so it must end in minutes."""


class RefillStart(NamedTuple):
    time: int
    """Where a block of history begins, for both generations."""
    offsets: dict[int, int] | None
    """By partition. None if not even the latest block can be read again."""


def common_block(old: ModelSpec, new: ModelSpec) -> int:
    return math.lcm(old.history_block, new.history_block)


def refill_start(
    store: Store, old: ModelSpec, new: ModelSpec, retained: Mapping[Partition, Extent]
) -> RefillStart:
    source = Transaction(store, old.model)
    counters = Counters(source, old)
    head, oldest = counters.head, counters.oldest * old.bucket
    held_from = {p.number: extent.first for p, extent in retained.items() if p.topic == old.settings.topic}
    closed, step = (head.closed or 0) * old.bucket, common_block(old, new)

    def offsets(start: int, stop: int) -> Offsets:
        """In a transaction of its own, so that the records are not all held at once."""
        return Counters(Transaction(store, old.model), old).offsets(start // old.bucket, stop // old.bucket)

    def is_readable(start: int, found: Offsets) -> bool:
        is_held = all(first >= held_from.get(partition, 0) for partition, (first, _) in found.items())
        return is_held and start >= head.readable_from

    since = closed // step * step
    open_buckets = read_totals(source, old).open_from(head.closed)
    parts = [offsets(since, closed), *(offsets(b * old.bucket, (b + 1) * old.bucket) for b in open_buckets)]
    if source_of(old.settings) != source_of(new.settings) or not all(is_readable(since, p) for p in parts):
        return RefillStart(since, None)
    messages = 0
    while since > oldest:
        earlier = offsets(since - step, since)
        messages += sum(last + 1 - first for first, last in earlier.values())
        is_enough = messages > _MOST_MESSAGES and closed - since >= max(new.settings.windows)
        if is_enough or not is_readable(since - step, earlier):
            break
        parts.append(earlier)
        since -= step
    firsts = sorted(((p, first) for part in parts for p, (first, _) in part.items()), reverse=True)
    return RefillStart(since, dict(firsts))
