"""Finds what a new topic repeats of the old one, as after mirroring or dual writes.

The old topic's latest events are looked for one by one. For those that Kafka no longer holds, or that are
too many, the evidence is the counters: a block of history that the new topic gives again is a repeat.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from consumer.changes.evidence import BlockEvidence, Bookmark, FirstOffsets
from consumer.changes.repeats import Digests, Repeats, digests, places_in, read_repeats, with_times
from consumer.changes.takeover import TrafficCurve, has_taken_over
from consumer.config.events import RegistrySettings
from consumer.config.spec import ModelSpec
from consumer.counting.clocks import last_time
from consumer.counting.outliers import NEIGHBOURS
from consumer.counting.repair import is_readable
from consumer.decode.decoders import Decoder
from consumer.decode.rows import Rows, Side
from consumer.errors import DriftgaugeError
from consumer.kafka.messages import Partition, Source
from consumer.kafka.ranges import OffsetRanges, newest, read_ranges, size
from consumer.state.checkpoints import Checkpoint, Feed, Stream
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
        self.messages_read = self.events_read = 0

    def read(
        self, left: dict[int, range], take: Callable[[int, Rows], object], marks: Mapping[int, Bookmark] = {}
    ) -> Iterator[None]:
        """Hands over the model's events, with their partition. The marks see the filtered ones too."""
        decoder = Decoder(self.settings, self.columns, self._registry)
        for batches in read_ranges(self._source, self.settings.topic, left):
            for messages in batches:
                rows = decoder.decode(messages)
                self.messages_read += messages.end - messages.start
                if mark := marks.get(messages.partition.number):
                    mark.look_in(rows)
                if len(rows := rows.take(rows.sides != Side.FILTERED)):
                    self.events_read += len(rows)
                    take(messages.partition.number, rows)
            yield


class _OldEvents(NamedTuple):
    """Events of the old topic, in the order of their digests."""

    digests: Digests
    """None at all where they are too often equal."""
    times: Integers
    is_timed: bool
    whole_from: int
    """A time. Earlier events may be lacking."""
    until: int
    is_whole: bool
    """Whether the topic was read back to its first message."""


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
        self._left: dict[int, range] = {}
        self._own_events: tuple[Integers, TrafficCurve] | None = None
        """The times of those that only the old topic has, and the new one's traffic beside them."""
        self.repeats: Repeats | None = None
        self.starts: dict[int, int] = {}
        """By partition: the first offset that may be new."""

    @property
    def compared(self) -> int:
        return self._old.messages_read + self._new.messages_read

    @property
    def left(self) -> int:
        """At most this many messages are still to be compared."""
        return size(self._left)

    def checkpoints_past_repeats(self) -> dict[Feed, Checkpoint]:
        """So that a mirror is not read a second time. Ask after `find`."""
        return {
            Feed(self._stream, p): Checkpoint(self.starts[p.number], extent.topic_id)
            for p, extent in self._extents.items()
            if self.starts[p.number] > self._unread(p).start
        }

    def was_mistake(self, counted: TrafficCurve) -> bool:
        """On going back: whether the topic that is left never had the model's traffic. Ask after `find`."""
        if self._own_events is None:
            return False
        return not has_taken_over(self._own_events[0], counted, self._own_events[1])

    def is_foreign(self) -> bool:
        """Whether the new topic lacks most of the features, as another model's does. Ask after `find`."""
        if not self._opening or self._specs[1].parts or self._specs[1].version is not None:
            return False  # Another version's events may well lack them.
        spec, rows = self._specs[1], Rows.concatenate(self._opening)
        baseline, missing = spec.watched.baseline, spec.layout.fine.at(MISSING_BIN)
        usual = baseline.counts[missing] < baseline.events / 2
        absent = count(spec.layout, rows.columns).counts[missing] == len(rows)
        return bool((absent & usual).sum() > usual.sum() / 2)

    def find(self, store: Store, *, is_going_back: bool = False) -> Iterator[None]:
        """Yields after each poll, and ends by setting `repeats` and `starts`."""
        unread = {p.number: self._unread(p) for p in self._extents}
        left = self._left = dict(unread)
        opening = {number: offsets[:_OPENING] for number, offsets in unread.items()}
        yield from self._new.read(opening, lambda _, rows: self._opening.append(rows))
        old, since = self._specs[0], min((int(own.times.min()) for own in self._opening), default=None)
        left_out = read_repeats(Transaction(store, old.model), old, self._stream) if is_going_back else None
        counted = yield from self._read_old(NEVER if is_going_back else since, left_out)

        is_found, marks = np.zeros(len(counted.times), np.bool_), self._bookmarks()
        instants = np.unique(np.r_[counted.times, counted.times + 1]) if is_going_back else counted.times[:0]
        arrivals = np.zeros(len(instants) + 1, np.int64)
        edges: dict[int, list[int]] = defaultdict(list)
        reached, newest_time = dict.fromkeys(unread, NEVER), NEVER
        blocks = BlockEvidence(old, self._columns)
        firsts = FirstOffsets(old.history_block)

        def compare(partition: int, rows: Rows) -> None:
            nonlocal newest_time
            own = digests(rows, self._columns)
            own = with_times(own, rows.times) if counted.is_timed else own
            places, is_repeat = places_in(counted.digests, own)
            is_repeat &= rows.times <= counted.until + _DISORDER
            is_found[places[is_repeat]] = True
            np.add.at(arrivals, instants.searchsorted(rows.times, "right"), 1)
            turns = np.diff(is_repeat, prepend=bool(len(edges[partition]) % 2))
            edges[partition] += rows.offsets[turns].tolist()
            stop = (marks[partition].offset if partition in marks else None) or unread[partition].stop
            is_earlier = (rows.times < counted.whole_from) & (rows.offsets < stop)
            if self._stream == "events":
                blocks.add(rows.take(is_repeat | is_earlier), rows.times[is_repeat])
            firsts.add(partition, rows, is_repeat, is_earlier)
            reached[partition] = int(np.median(rows.times[-NEIGHBOURS:]))
            newest_time = max(newest_time, int(rows.times.max()))
            if not is_repeat.any() and rows.times.min() > counted.until + _DISORDER:
                left[partition] = range(0)

        yield from self._new.read(left, compare, marks)
        for partition, own in edges.items():
            own += [unread[partition].stop] * (len(own) % 2)
        times = yield from blocks.repeated(store, counted.until)
        ends = {partition: offsets.stop for partition, offsets in unread.items()}
        is_matched = [mark.offset is not None for mark in marks.values()]
        lags = newest_time < counted.until or any(is_matched) != all(is_matched)
        if lags and not len(counted.digests) and len(times) and times[-1] > min(newest_time, counted.until):
            times[-1], ends = counted.whole_from, dict.fromkeys(ends, -NEVER)
        ends |= {partition: mark.offset for partition, mark in marks.items() if mark.offset}
        self.starts = {number: firsts.outside(times, number, offsets) for number, offsets in unread.items()}
        for partition, mark in marks.items():
            if self._stream == "labels" and mark.offset and mark.is_telling:  # They have no counters to ask.
                edges[partition], self.starts[partition] = [unread[partition].start, mark.offset], mark.offset
        self.repeats = Repeats(
            (self._new.settings.topic, next((own.topic_id for own in self._extents.values()), "")),
            {partition: np.array(own, np.int64) for partition, own in edges.items()},
            times.clip(max=counted.whole_from),
            ends,
            counted.digests[~is_found & (counted.times >= min(reached.values(), default=NEVER) - MINUTE)]
            if len(counted.digests)
            else counted.digests,
            counted.until + _DISORDER,
            self._columns,
            counted.is_timed,
        )
        # Of a mirror that was read only in part, the rest may hold a time in which it alone had the traffic.
        if is_going_back and (counted.is_whole or 2 * np.count_nonzero(~is_found) > self._old.events_read):
            self._own_events = (
                np.sort(counted.times[~is_found]),
                TrafficCurve(instants, arrivals.cumsum()[:-1]),
            )

    def _unread(self, partition: Partition) -> range:
        own, extent = self._checkpoints.get(partition), self._extents[partition]
        return range(own.offset if own and is_readable(own, extent) else extent.first, extent.end)

    def _bookmarks(self) -> dict[int, Bookmark]:
        """For the old topic's partitions that Kafka no longer has."""
        return {
            p.number: Bookmark(own.recent)
            for p, own in self._checkpoints.items()
            if p.topic == self._old.settings.topic
            and len(set(own.recent)) > 1
            and (p not in self._held or self._held[p].topic_id != own.topic_id)
        }

    def _read_old(self, since: int | None, left_out: Repeats | None) -> Generator[None, None, _OldEvents]:
        """Backwards, in portions that double, as far as the new topic's first event.

        Without the repeats that are `left_out`, which an earlier generation counted.
        """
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
            reached[partition] = min(reached[partition], int(np.median(rows.times[:NEIGHBOURS])))
            rows = left_out.removed_from(rows, partition) if left_out else rows
            contents.append(digests(rows, self._columns))
            times.append(rows.times)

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
        is_whole = not any(read_from.values())
        if not _are_distinct(found):
            return _OldEvents(found[:0], at, is_timed, until + 1, until, is_whole)
        order = np.argsort(found)
        # What was counted before the old topic's first event came from one before that.
        first = int(at.min(initial=until + 1))
        whole_from = max([first, *(began[number] + 1 for number in began if read_from[number])])
        return _OldEvents(found[order], at[order], is_timed, whole_from, until, is_whole)


def _are_distinct(found: Digests) -> bool:
    """Sorting is many times faster than the hashing in `np.unique`."""
    return int(np.count_nonzero(np.diff(np.sort(found)) == 0)) <= (1 - _DISTINCT) * len(found)
