"""The stored counters.

Each bucket is one record. As buckets close they are also merged into longer blocks, so that a window of any
length is the sum of a few records, and hourly blocks can outlive the buckets as history.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.state.block_records import Offsets, pack_blocks, pack_in_first_format, unpack_blocks
from consumer.state.evaluation import EvaluationState, read_evaluation, write_evaluation
from consumer.store.transaction import Transaction
from consumer.times import DAY
from sketches.sketch import Series, Sketch, merge
from sketches.sparse_series import SparseSeries

PREFIX = "counters/"
_DENSE_AT_ONCE = 32
_BACKLOG = 32
"""So many blocks at once are one."""


class BucketCounts(NamedTuple):
    sketch: Sketch
    offsets: Offsets


class CountedBlocks(NamedTuple):
    """Buckets, or blocks of one size, side by side."""

    numbers: Sequence[int]
    """In order."""
    series: SparseSeries
    offsets: Sequence[Offsets]

    @classmethod
    def of(cls, number: int, counts: BucketCounts) -> "CountedBlocks":
        return cls([number], SparseSeries.of(Series.stack([counts.sketch])), [counts.offsets])

    def between(self, start: int, stop: int) -> "CountedBlocks":
        """By their numbers."""
        start, stop = (bisect_left(self.numbers, end) for end in (start, max(start, stop)))
        return CountedBlocks(
            self.numbers[start:stop], self.series.between(start, stop), self.offsets[start:stop]
        )

    def merged(self, ratio: int) -> "CountedBlocks":
        """Into blocks that are so many times as long."""
        return self._gathered([number // ratio for number in self.numbers], self.series, self.offsets)

    def plus(self, later: "CountedBlocks") -> "CountedBlocks":
        series = self.series.followed_by(later.series)
        return self._gathered([*self.numbers, *later.numbers], series, [*self.offsets, *later.offsets])

    @classmethod
    def _gathered(
        cls, numbers: list[int], series: SparseSeries, offsets: Sequence[Offsets]
    ) -> "CountedBlocks":
        """Those with one number become one."""
        parts: dict[int, list[Offsets]] = {number: [] for number in sorted(set(numbers))}
        for number, own in zip(numbers, offsets, strict=True):
            parts[number].append(own)
        totals = series.totals(np.searchsorted(list(parts), numbers))
        return cls(list(parts), SparseSeries.of(totals), list(map(_joined_offsets, parts.values())))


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
        self._runs: dict[tuple[int, range], CountedBlocks] = {}
        """By size and numbers. What is evaluated is merged next, and what is merged is merged again."""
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

    def series(self, start: int, stop: int) -> SparseSeries:
        return self._run(1, range(start, stop)).series

    def total(self, start: int, stop: int) -> Sketch:
        """Exact within the longest window. Further back, the ends must be multiples of `coarse_span`."""
        found = [own.sketch for own in self.read(list(self.cover(start, stop))) if own]
        return merge(found) if found else Sketch.empty(self._spec.layout)

    def history(self, start: int, stop: int) -> tuple[int, Series]:
        """The whole blocks of history that are kept between two buckets, and where the first one begins."""
        size = self.coarse_span
        first = max(-(-start // size), self.oldest // size)
        last = min(stop, self.head.closed or 0) // size
        if last <= first:
            return first * size, Series.zeros(self._spec.layout, 0)
        return first * size, self._run(size, range(first, last)).series.dense()

    def offsets(self, start: int, stop: int) -> Offsets:
        """Where the events of these buckets lie in the topic. Other events lie among them."""
        if start < self.head.kept_from.get(1, start):
            start, stop = start - start % self.coarse_span, stop + -stop % self.coarse_span
        return _joined_offsets(own.offsets for own in self.read(list(self.cover(start, stop))) if own)

    def add(self, buckets: CountedBlocks) -> None:
        """Add to buckets and, for late events, to the blocks that those are already part of."""
        first, stop, rolled_up = buckets.numbers[0], buckets.numbers[-1] + 1, self.head.rolled_up
        for size in self.sizes:
            if size > 1 and (rolled_up is None or (stop := rolled_up - rolled_up % size) <= first):
                break
            added = buckets.between(self.head.kept_from.get(size, first // size) * size, stop)
            if added.numbers:
                self._add(size, added.merged(size) if size > 1 else added)

    def _add(self, size: int, added: CountedBlocks) -> None:
        if known := self._stored(size, added.numbers):  # In a backlog, mostly just the first.
            ends = added.numbers[0], known[0], known[-1] + 1, added.numbers[-1] + 1
            for start, stop in (ends[:2], ends[2:]):
                if start < stop:
                    self._write(size, added.between(start, stop))
            added = self._load(size, known).plus(added.between(*ends[1:3]))
        self._write(size, added)

    def close(self, stop: int, now: int, *, empty: bool = False) -> None:
        """Close the buckets up to `stop`: roll them up, and expire what is no longer needed."""
        start, rolled_up = self.head.closed, self.head.rolled_up
        assert start is not None and rolled_up is not None
        reach = rolled_up if empty else stop
        for smaller, size in pairwise(self.sizes):
            numbers, ratio = range(rolled_up // size, min(stop // size, reach // size + 1)), size // smaller
            if numbers:
                blocks = self._run(smaller, range(numbers.start * ratio, numbers.stop * ratio)).merged(ratio)
                self._write(size, blocks)
                self._runs[size, numbers] = blocks
        # Evaluation that is ahead of the wall clock may have to come back, and then needs its windows.
        aged = min(stop, max(now, stop * self._spec.bucket - DAY) // self._spec.bucket)
        for size, keep in self._kept.items():
            was = self.head.kept_from.get(size, (min(start, aged) - keep) // size)
            self.head.kept_from[size] = oldest = max(was, (aged - keep) // size)
            expired = range(was, min(oldest, reach // size + 1))
            self._transaction.delete(self._keys(size, expired))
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
        return self._stored(1, buckets)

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

    def read(self, blocks: Sequence[Block]) -> list[BucketCounts | None]:
        unread = [block for block in blocks if block not in self._decoded]
        self._decoded.update(zip(unread, self._each(unread), strict=True))
        return [self._decoded[block] for block in blocks]

    def sketches(self, blocks: Sequence[Block]) -> Iterator[Sketch | None]:
        """Unlike `read`, this holds only a few decoded at a time."""
        return (found.sketch if found else None for found in self._each(blocks))

    def write(self, block: Block, counts: BucketCounts) -> None:
        self._write(block.size, CountedBlocks.of(block.number, counts))

    def _each(self, blocks: Sequence[Block]) -> Iterator[BucketCounts | None]:
        keys = [f"{self._prefix}{size}/{number}" for size, number in blocks]
        records, at_once = self._transaction.get_many(keys), min(self._spec.buckets_at_once, _DENSE_AT_ONCE)

        def stored(keys: list[str]) -> Iterator[BucketCounts]:
            for start in range(0, len(keys), at_once):
                series, offsets = self._unpacked(keys[start : start + at_once])
                yield from map(BucketCounts, series.dense(), offsets)

        found = stored([key for key, record in zip(keys, records, strict=True) if record is not None])
        return (None if record is None else next(found) for record in records)

    def _keys(self, size: int, numbers: Iterable[int]) -> list[str]:
        prefix = f"{self._prefix}{size}/"
        return [f"{prefix}{number}" for number in numbers]

    def _stored(self, size: int, numbers: Sequence[int]) -> list[int]:
        return list(compress(numbers, self._transaction.get_many(self._keys(size, numbers))))

    def _run(self, size: int, numbers: range) -> CountedBlocks:
        if (size, numbers) not in self._runs:
            self._runs[size, numbers] = self._load(size, numbers)
        return self._runs[size, numbers]

    def _load(self, size: int, numbers: Sequence[int]) -> CountedBlocks:
        return CountedBlocks(numbers, *self._unpacked(self._keys(size, numbers)))

    def _unpacked(self, keys: Sequence[str]) -> tuple[SparseSeries, list[Offsets]]:
        layout, records = self._spec.layout, self._transaction.get_many(keys)
        try:
            return unpack_blocks(layout, records)
        except Exception:
            for key in keys:  # To name the one that is damaged.
                self._transaction.decode(key, lambda record: unpack_blocks(layout, [record]))
            raise

    def _write(self, size: int, blocks: CountedBlocks) -> None:
        """A block that holds nothing has no record."""
        series, keys = blocks.series, self._keys(size, blocks.numbers)
        holds = (series.events > 0) | (series.filled.sizes > 0)
        if self._transaction.store.is_upgraded(self._transaction.model):
            is_backlog = len(keys) >= _BACKLOG and size < self.coarse_span
            packed = pack_blocks(series, blocks.offsets, is_backlog=is_backlog)
        else:
            packed = pack_in_first_format(series, blocks.offsets)
        records = zip(keys, packed, holds.tolist(), blocks.offsets, strict=True)
        for key, record, has_counts, offsets in records:
            if has_counts or offsets:
                self._transaction.put(key, record)
        self._decoded.clear()
        self._runs = {key: run for key, run in self._runs.items() if key[0] != size}


def _block_sizes(hour: int) -> list[int]:
    """Each divides the next. For minute buckets: 1, 6, 60, 360 and 1,440."""
    sizes = [hour * 24, hour * 6, hour]
    while (size := sizes[-1]) > 1:
        sizes.append(
            size // next((ratio for ratio in range(min(size, 10), 1, -1) if size % ratio == 0), size)
        )
    return sizes[::-1]


def _joined_offsets(parts: Iterable[Offsets]) -> Offsets:
    offsets: dict[int, tuple[int, int]] = {}
    for part in parts:
        for partition, own in part.items():
            if known := offsets.get(partition):
                own = min(known[0], own[0]), max(known[1], own[1])
            offsets[partition] = own
    return offsets
