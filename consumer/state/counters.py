"""The stored counters.

Each bucket is one record. As buckets close they are also merged into longer blocks, so that a window of any
length is the sum of a few records, and hourly blocks can outlive the buckets as history.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.state.evaluation import EvaluationState, read_evaluation, write_evaluation
from consumer.state.packing import pack, unpack
from consumer.store.transaction import Transaction
from consumer.times import DAY
from sketches.sketch import Series, Sketch, merge

PREFIX = "counters/"
Offsets: TypeAlias = Mapping[int, tuple[int, int]]
"""The first and last offset of some events, by partition."""


class _Stored(NamedTuple):
    events: int
    counts: np.ndarray
    filled_sums: np.ndarray
    """An empty bin's sum is zero, and small buckets are mostly empty."""
    moments: np.ndarray
    slices: np.ndarray
    versions: Mapping[str, np.ndarray]
    offsets: Offsets


class BucketCounts(NamedTuple):
    sketch: Sketch
    offsets: Offsets


class Block(NamedTuple):
    """The buckets from `size × number` up to `size × (number + 1)`."""

    size: int
    number: int


class Counters:
    """A view for one transaction. Whatever it reads, the transaction guards."""

    def __init__(self, transaction: Transaction, spec: ModelSpec) -> None:
        self._transaction = transaction
        self._spec = spec
        self._prefix = f"{spec.generation}{PREFIX}{spec.counters_id}/"
        self._decoded: dict[Block, BucketCounts | None] = {}
        self.head = read_evaluation(transaction, spec)
        self.coarse_span = spec.history_block // spec.bucket
        """The buckets in one block of history."""
        self.sizes = _block_sizes(self.coarse_span)

    @property
    def oldest(self) -> int:
        """The first bucket of the oldest block of history."""
        size = self.coarse_span
        return max(self.head.kept_from.get(size, 0), (self.head.first or 0) // size) * size

    @property
    def oldest_whole(self) -> int:
        """Like `oldest`, for history to learn from."""
        return max(self.oldest, -(-self.head.whole_from // self._spec.history_block) * self.coarse_span)

    def series(self, start: int, stop: int) -> Series:
        return self._stack([Block(1, number) for number in range(start, stop)])

    def total(self, start: int, stop: int) -> Sketch:
        """Exact within the longest window. Further back, the ends must be multiples of `coarse_span`."""
        return (_combine(self.read(list(self.cover(start, stop)))) or self._empty).sketch

    def history(self, start: int, stop: int) -> tuple[int, Series]:
        """The whole blocks of history that are kept between two buckets, and where the first one begins."""
        size = self.coarse_span
        first = max(-(-start // size), self.oldest // size)
        last = min(stop, self.head.closed or 0) // size
        return first * size, self._stack([Block(size, number) for number in range(first, last)])

    def offsets(self, start: int, stop: int) -> Offsets:
        """Where the events of these buckets lie in the topic. Other events lie among them."""
        if start < self.head.kept_from.get(1, start):
            start, stop = start - start % self.coarse_span, stop + -stop % self.coarse_span
        return (_combine(self.read(list(self.cover(start, stop)))) or self._empty).offsets

    def add(self, found: Mapping[int, BucketCounts]) -> None:
        """Add to buckets and, for late events, to the blocks that those are already part of."""
        rolled_up = self.head.rolled_up
        additions: dict[Block, list[BucketCounts]] = {}
        for bucket, part in found.items():
            for size in self.sizes:
                number = bucket // size
                if size > 1 and (rolled_up is None or (number + 1) * size > rolled_up):
                    break
                if number >= self.head.kept_from.get(size, number):
                    additions.setdefault(Block(size, number), []).append(part)
        for (block, added), stored in zip(additions.items(), self.read(list(additions)), strict=True):
            self.write(block, _combine([stored, *added]))
        self._decoded.clear()

    def close(self, stop: int, now: int, *, empty: bool = False) -> None:
        """Close the buckets up to `stop`: roll them up, and expire what is no longer needed."""
        start, rolled_up = self.head.closed, self.head.rolled_up
        assert start is not None and rolled_up is not None
        reach = rolled_up if empty else stop
        for smaller, size in pairwise(self.sizes):
            for number in range(rolled_up // size, min(stop // size, reach // size + 1)):
                parts = range(number * size // smaller, (number + 1) * size // smaller)
                self.write(Block(size, number), _combine(self.read([Block(smaller, part) for part in parts])))
        # Evaluation that is ahead of the wall clock may have to come back, and then needs its windows.
        aged = min(stop, max(now, stop * self._spec.bucket - DAY) // self._spec.bucket)
        for size, keep in self._kept.items():
            was = self.head.kept_from.get(size, (min(start, aged) - keep) // size)
            self.head.kept_from[size] = oldest = max(was, (aged - keep) // size)
            expired = range(was, min(oldest, reach // size + 1))
            self._transaction.delete(self._key(Block(size, number)) for number in expired)
        self.head.closed = stop
        write_evaluation(self._transaction, self._spec, self.head)

    def blocks(self) -> list[Block]:
        """All that are stored. Slow, since it lists the model's keys."""
        keys = self._transaction.store.keys(self._spec.model, self._prefix)
        return [Block(*map(int, key.split("/")[-2:])) for key in keys]

    def start_history(self, first: int, closed: int) -> None:
        """For a new generation: the buckets between these two will be known only as blocks of history."""
        kept_from = {size: (first if size >= self.coarse_span else closed) // size for size in self.sizes}
        self.head = EvaluationState(closed, first, closed, kept_from)

    def reopen(self, start: int) -> None:
        """Open the buckets from `start` again. Blocks are not made anew, since their parts may be gone."""
        head = self.head
        head.rewound_from = head.rolled_up
        head.closed = head.filled_until = start
        head.first = min(start, head.first or start)
        head.judged_from = head.judged_from and min(start, head.judged_from)
        for size, keep in self._kept.items():
            head.kept_from[size] = min(head.kept_from.get(size, start), (start - keep) // size)
        write_evaluation(self._transaction, self._spec, head)

    def filled(self, buckets: range) -> list[int]:
        records = self._transaction.get_many([self._key(Block(1, number)) for number in buckets])
        return [number for number, record in zip(buckets, records, strict=True) if record]

    @cached_property
    def _kept(self) -> dict[int, int]:
        """For how many buckets each size of block is kept."""
        longest = -(-self._spec.retention.window // self._spec.bucket)
        history = self._spec.retention.history // self._spec.bucket
        return {
            size: max(longest, larger, history if size >= self.coarse_span else 0)
            for size, larger in zip(self.sizes, [*self.sizes[1:], 0], strict=True)
        }

    def cover(self, start: int, stop: int) -> Iterator[Block]:
        """The fewest stored blocks that make up a range of buckets."""
        sealed = min(stop, start if self.head.closed is None else self.head.closed)
        while start < stop:
            size = next((s for s in reversed(self.sizes) if start % s == 0 and start + s <= sealed), 1)
            yield Block(size, start // size)
            start += size

    def _stack(self, blocks: Sequence[Block]) -> Series:
        found = self.read(blocks)
        if not any(found):
            return Series.zeros(self._spec.layout, len(blocks))
        return Series.stack([(part or self._empty).sketch for part in found])

    @cached_property
    def _empty(self) -> BucketCounts:
        return BucketCounts(Sketch.empty(self._spec.layout), {})

    def _key(self, block: Block) -> str:
        return f"{self._prefix}{block.size}/{block.number}"

    def read(self, blocks: Sequence[Block]) -> list[BucketCounts | None]:
        unread = [block for block in blocks if block not in self._decoded]
        keys = list(map(self._key, unread))
        for block, key, record in zip(unread, keys, self._transaction.get_many(keys), strict=True):
            self._decoded[block] = None if record is None else self._transaction.decode(key, _decode)
        return [self._decoded[block] for block in blocks]

    def sketches(self, blocks: Sequence[Block]) -> Iterator[Sketch | None]:
        """Unlike `read`, this holds only one decoded at a time."""
        keys = list(map(self._key, blocks))
        self._transaction.get_many(keys)
        for key in keys:
            found = self._transaction.decode(key, _decode)
            yield found.sketch if found else None

    def write(self, block: Block, part: BucketCounts | None) -> None:
        self._decoded[block] = part
        if part:
            self._transaction.put(self._key(block), _encode(part))


def _block_sizes(hour: int) -> list[int]:
    """Each divides the next. For minute buckets: 1, 6, 60, 360 and 1,440."""
    sizes = [hour * 24, hour * 6, hour]
    while (size := sizes[-1]) > 1:
        sizes.append(
            size // next((ratio for ratio in range(min(size, 10), 1, -1) if size % ratio == 0), size)
        )
    return sizes[::-1]


def _combine(parts: Iterable[BucketCounts | None]) -> BucketCounts | None:
    found = [part for part in parts if part]
    if len(found) < 2:
        return found[0] if found else None
    offsets: dict[int, tuple[int, int]] = {}
    for part in found:
        for partition, (first, last) in part.offsets.items():
            low, high = offsets.get(partition, (first, last))
            offsets[partition] = min(low, first), max(high, last)
    return BucketCounts(merge([part.sketch for part in found]), offsets)


def _encode(part: BucketCounts) -> bytes:
    sketch = part.sketch
    sums = sketch.sums[sketch.counts > 0]
    return pack(
        _Stored(
            sketch.events, sketch.counts, sums, sketch.moments, sketch.slices, sketch.versions, part.offsets
        )
    )


def _decode(record: bytes) -> BucketCounts:
    stored = unpack(record, _Stored)
    sums = np.zeros(len(stored.counts))
    sums[stored.counts > 0] = stored.filled_sums
    sketch = Sketch(stored.events, stored.counts, sums, stored.moments, stored.slices, stored.versions)
    return BucketCounts(sketch, stored.offsets)
