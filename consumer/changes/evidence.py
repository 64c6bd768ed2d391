"""What tells a repeat where the old topic's events cannot be read: its counters, and its last times."""

from collections import defaultdict
from collections.abc import Generator
from itertools import groupby

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.counting.buckets import count_buckets
from consumer.decode.rows import Rows
from consumer.state.counters import Counters
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import MINUTE
from sketches.columns import Flags, Integers

_TELLING_TIMES = 3
"""Different ones. Batches that are each stamped with one time give fewer."""


class BlockEvidence:
    """The new topic's counts in each block of the old generation's history."""

    def __init__(self, old: ModelSpec, columns: list[str]) -> None:
        self._old, self._columns = old, columns
        self._counts: dict[int, Integers] = {}
        self._with_repeats: set[int] = set()

    def add(self, rows: Rows, repeats_at: Integers) -> None:
        old = self._old
        self._with_repeats.update(np.unique(repeats_at // old.history_block).tolist())
        columns = {name: rows.columns[name] for name in self._columns}
        starts = Rows(rows.times - rows.times % old.history_block, rows.offsets, rows.sides, columns)
        for by_bucket in count_buckets(old, starts, np.zeros(len(rows), np.int64)):
            for bucket, (sketch, _) in by_bucket.items():
                block = bucket * old.bucket // old.history_block
                self._counts[block] = self._counts.get(block, 0) + np.r_[sketch.events, sketch.counts]

    def repeated(self, store: Store, until: int) -> Generator[None, None, Integers]:
        """The edges of their times. A block that is repeated only in part goes by its neighbours.

        So does the last before `until`, where partitions had not all come equally far: to miss the few
        events that it holds besides is the smaller error.
        """
        old, within, proven = self._old, set[int](), set(self._with_repeats)
        for block, counts in self._counts.items():
            counters = Counters(Transaction(store, old.model), old)
            stored = counters.total(block * counters.coarse_span, (block + 1) * counters.coarse_span)
            surplus = counts - np.r_[stored.events, stored.counts]
            is_last = block >= (until - MINUTE) // old.history_block
            if is_last and (surplus >= 0).all() and 0 < surplus[0] < stored.events:
                within.add(block)
            elif (surplus <= 0).all():
                within.add(block)
                if counts[0] == stored.events and counts[1:].any():
                    proven.add(block)
            yield
        runs = (
            list(run) for is_within, run in groupby(sorted(self._counts), within.__contains__) if is_within
        )
        edges = [edge for run in runs if proven.intersection(run) for edge in (run[0], run[-1] + 1)]
        return np.array(edges, np.int64) * old.history_block


class FirstOffsets:
    """Where each partition first has an event that is new, or that is new unless its block is repeated."""

    def __init__(self, block: int) -> None:
        self._block = block
        self._of_new: dict[int, int] = {}
        self._of_blocks: dict[int, dict[int, int]] = defaultdict(dict)
        self._openings: dict[int, int] = {}
        self._seen_until: dict[int, int] = {}

    def add(self, partition: int, rows: Rows, is_repeat: Flags, is_earlier: Flags) -> None:
        self._openings.setdefault(partition, int(rows.offsets[0]))
        self._seen_until[partition] = int(rows.offsets[-1]) + 1
        if len(new := rows.offsets[~is_repeat & ~is_earlier]):
            self._of_new.setdefault(partition, int(new[0]))
        is_open = ~is_repeat & is_earlier
        blocks, places = np.unique(rows.times[is_open] // self._block, return_index=True)
        for block, offset in zip(blocks.tolist(), rows.offsets[is_open][places].tolist(), strict=True):
            self._of_blocks[partition].setdefault(block, offset)

    def outside(self, repeated: Integers, partition: int, unread: range) -> int:
        """`repeated` has the edges of the times that are."""
        firsts = [
            offset
            for block, offset in self._of_blocks[partition].items()
            if repeated.searchsorted(block * self._block, "right") % 2 == 0
        ]
        first = min([*firsts, self._of_new.get(partition, self._seen_until.get(partition, unread.start))])
        return unread.start if first == self._openings.get(partition) else first


class Bookmark:
    """Where counting stood in a partition that is gone, found by its last times in a mirror of it."""

    def __init__(self, times: list[int]) -> None:
        self._times, self._before = np.array(times), np.zeros(0, np.int64)
        self.is_telling = len(set(times)) >= _TELLING_TIMES
        """Whether the times are evidence by themselves."""
        self.offset: int | None = None

    def look_in(self, rows: Rows) -> None:
        is_last = np.diff(rows.offsets, append=-1) != 0  # A message has one time, however many rows it holds.
        times, length = np.r_[self._before, rows.times[is_last]], len(self._times)
        if self.offset is None and len(times) >= length:
            ends = np.flatnonzero(times[length - 1 :] == self._times[-1]) + length - 1
            for back in range(1, length):
                ends = ends[times[ends - back] == self._times[-1 - back]]
            if len(ends):
                self.offset = int(rows.offsets[is_last][ends[0] - len(self._before)]) + 1
        self._before = times[1 - length :]
