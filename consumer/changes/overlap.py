"""Finds what a new topic repeats of the old one, as after mirroring or dual writes.

The old topic's latest events are looked for one by one. For those that Kafka no longer holds, or that are
too many, the evidence is the counters: a block of history that the new topic gives again is a repeat.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from consumer.changes.repeats import Digests, Repeats, digests, places_in, with_times
from consumer.config.events import RegistrySettings
from consumer.config.spec import ModelSpec
from consumer.counting.buckets import count_buckets
from consumer.counting.clocks import last_time
from consumer.counting.outliers import NEIGHBOURS
from consumer.counting.repair import is_readable
from consumer.decode.decoders import Decoder
from consumer.decode.rows import Rows, Side
from consumer.errors import DriftgaugeError
from consumer.kafka.messages import Source
from consumer.kafka.ranges import OffsetRanges, newest, read_ranges, size
from consumer.state.checkpoints import Checkpoint, Feed, Stream
from consumer.state.counters import Counters
from consumer.state.labels import NEVER
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import HOUR, MINUTE
from sketches.bins import MISSING_BIN
from sketches.columns import Integers
from sketches.counting import count

MOST_COMPARED = 1_000_000
"""Messages of the old topic. They are held in memory, and sorted between two renewals of the lease."""
_FIRST_COMPARED = 20_000
_OPENING = 200
_DISORDER = HOUR
"""How far events may lie from their place in time."""
_DISTINCT = 0.999
"""Where fewer of one topic's events differ from each other, those of two topics are equal by chance."""


class TopicAccess(NamedTuple):
    open: Callable[[], Source]
    registry: RegistrySettings | None


class _TopicPart:
    """One stream's topic, as one spec reads it."""

    def __init__(
        self, source: Source, registry: RegistrySettings | None, spec: ModelSpec, stream: Stream
    ) -> None:
        settings = spec.settings if stream == "events" else spec.settings.labels
        assert settings
        self.settings, self.columns = settings, spec.columns if stream == "events" else spec.label_columns
        self._source, self._registry = source, registry

    def read(self, left: dict[int, range], take: Callable[[int, Rows], object]) -> Iterator[None]:
        """Hands over the model's events, with their partition."""
        decoder = Decoder(self.settings, self.columns, self._registry)
        for batches in read_ranges(self._source, self.settings.topic, left):
            for messages in batches:
                rows = decoder.decode(messages)
                if len(rows := rows.take(rows.sides != Side.FILTERED)):
                    take(messages.partition.number, rows)
            yield


class _OldEvents(NamedTuple):
    """Events of the old topic, in the order of their digests."""

    digests: Digests
    times: Integers
    is_timed: bool
    whole_from: int
    """A time. Earlier events may be lacking."""
    until: int


class Overlap:
    def __init__(
        self,
        source: Source,
        registry: RegistrySettings | None,
        specs: tuple[ModelSpec, ModelSpec],
        stream: Stream,
        checkpoints: Mapping[Feed, Checkpoint],
    ) -> None:
        """`specs` are the old and the new."""
        self._specs, self._stream = specs, stream
        self._old, self._new = old, new = [_TopicPart(source, registry, spec, stream) for spec in specs]
        self._columns = [column.name for column in new.columns if column in old.columns]
        self._checkpoints = {
            feed.partition: own for feed, own in checkpoints.items() if feed.stream == stream
        }
        self._held = source.extents([old.settings.topic]).partitions
        self._extents = source.extents([new.settings.topic]).or_raise()
        self._opening: list[Rows] = []
        self.repeats: Repeats | None = None

    def is_foreign(self) -> bool:
        """Whether the new topic lacks most of the features, as another model's does. Ask after `find`."""
        if not self._opening or self._specs[1].parts or self._specs[1].version is not None:
            return False  # Another version's events may well lack them.
        spec, rows = self._specs[1], Rows.concatenate(self._opening)
        baseline, missing = spec.watched.baseline, spec.layout.fine.at(MISSING_BIN)
        usual = baseline.counts[missing] < baseline.events / 2
        absent = count(spec.layout, rows.columns).counts[missing] == len(rows)
        return bool((absent & usual).sum() > usual.sum() / 2)

    def find(self, store: Store) -> Iterator[None]:
        """Yields after each poll, and ends by setting `repeats`."""
        unread = {
            p.number: range(own.offset if own and is_readable(own, extent) else extent.first, extent.end)
            for p, extent in self._extents.items()
            for own in [self._checkpoints.get(p)]
        }
        opening = {number: offsets[:_OPENING] for number, offsets in unread.items()}
        yield from self._new.read(opening, lambda _, rows: self._opening.append(rows))
        counted = yield from self._read_old(
            min((int(own.times.min()) for own in self._opening), default=None)
        )

        left, is_found = dict(unread), np.zeros(len(counted.digests), np.bool_)
        edges: dict[int, list[int]] = defaultdict(list)
        reached = dict.fromkeys(unread, NEVER)
        blocks = _BlockEvidence(self._specs[0], self._columns)

        def compare(partition: int, rows: Rows) -> None:
            own = digests(rows, self._columns)
            own = with_times(own, rows.times) if counted.is_timed else own
            places, is_repeat = places_in(counted.digests, own)
            is_repeat &= rows.times <= counted.until + _DISORDER
            is_found[places[is_repeat]] = True
            turns = np.diff(is_repeat, prepend=bool(len(edges[partition]) % 2))
            edges[partition] += rows.offsets[turns].tolist()
            if self._stream == "events":
                blocks.add(rows.take(is_repeat | (rows.times < counted.whole_from)), rows.times[is_repeat])
            reached[partition] = int(np.median(rows.times[-NEIGHBOURS:]))
            if not is_repeat.any() and rows.times.min() > counted.until + _DISORDER:
                left[partition] = range(0)

        yield from self._new.read(left, compare)
        for partition, own in edges.items():
            own += [unread[partition].stop] * (len(own) % 2)
        times = yield from blocks.repeated(store)
        self.repeats = Repeats(
            (self._new.settings.topic, next((own.topic_id for own in self._extents.values()), "")),
            {partition: np.array(own, np.int64) for partition, own in edges.items()},
            times.clip(max=counted.whole_from),
            {partition: offsets.stop for partition, offsets in unread.items()},
            counted.digests[~is_found & (counted.times >= min(reached.values(), default=NEVER) - MINUTE)],
            counted.until + _DISORDER,
            self._columns,
            counted.is_timed,
        )

    def _read_old(self, since: int | None) -> Generator[None, None, _OldEvents]:
        """Backwards, in portions that double, as far as the new topic's first event."""
        checkpoints = {p: own for p, own in self._checkpoints.items() if p.topic == self._old.settings.topic}
        ends = {p.number: own.refill.until if own.refill else own.offset for p, own in checkpoints.items()}
        left: OffsetRanges = {
            p.number: range(extent.first, min(ends[p.number], extent.end))
            for p, extent in self._held.items()
            if p in checkpoints and checkpoints[p].topic_id == extent.topic_id
        }
        began = {p.number: last_time([own]) or NEVER for p, own in checkpoints.items()}
        read_from, reached, until = dict(ends), dict(began), max(began.values(), default=NEVER)
        contents, times = [np.zeros(0, np.uint64)], [np.zeros(0, np.int64)]

        def keep(partition: int, rows: Rows) -> None:
            contents.append(digests(rows, self._columns))
            times.append(rows.times)
            reached[partition] = min(reached[partition], int(np.median(rows.times[:NEIGHBOURS])))

        compared = 0
        while size(left) and compared < MOST_COMPARED:
            portion = newest(left, min(max(compared, _FIRST_COMPARED), MOST_COMPARED - compared))
            try:
                yield from self._old.read(dict(portion), keep)
            except DriftgaugeError:  # Its schema registry may be gone for good, and the move must go on.
                break
            began |= reached
            read_from |= {number: offsets.start for number, offsets in portion.items() if offsets}
            left = {number: own[: len(own) - len(portion[number])] for number, own in left.items()}
            compared += max(size(portion), 1)
            if since is None or all(began[number] < since - _DISORDER for number in left if left[number]):
                break

        found, at = np.concatenate(contents), np.concatenate(times)
        del contents[:], times[:]
        # Two writes of one event get different timestamps from Kafka.
        has_own_times = self._old.settings.fields.timestamp and self._new.settings.fields.timestamp
        is_timed = bool(has_own_times) or not _are_distinct(found)
        found = with_times(found, at) if is_timed else found
        if not _are_distinct(found):
            return _OldEvents(found[:0], at[:0], is_timed, until + 1, until)
        order = np.argsort(found)
        # What was counted before the old topic's first event came from one before that.
        first = int(at.min(initial=until + 1))
        whole_from = max([first, *(began[number] + 1 for number in began if read_from[number])])
        return _OldEvents(found[order], at[order], is_timed, whole_from, until)


class _BlockEvidence:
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

    def repeated(self, store: Store) -> Generator[None, None, Integers]:
        """The edges of their times. A block that is repeated only in part goes by its neighbours."""
        old, within, proven = self._old, set[int](), set(self._with_repeats)
        for block, counts in self._counts.items():
            counters = Counters(Transaction(store, old.model), old)
            stored = counters.total(block * counters.coarse_span, (block + 1) * counters.coarse_span)
            if (counts <= np.r_[stored.events, stored.counts]).all():
                within.add(block)
                if counts[0] == stored.events and counts[1:].any():
                    proven.add(block)
            yield
        runs = (
            list(run) for is_within, run in groupby(sorted(self._counts), within.__contains__) if is_within
        )
        edges = [edge for run in runs if proven.intersection(run) for edge in (run[0], run[-1] + 1)]
        return np.array(edges, np.int64) * old.history_block


def _are_distinct(found: Digests) -> bool:
    """Sorting is many times faster than the hashing in `np.unique`."""
    return int(np.count_nonzero(np.diff(np.sort(found)) == 0)) <= (1 - _DISTINCT) * len(found)
