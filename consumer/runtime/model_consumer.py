"""Reads one model's partitions from their checkpoints, and feeds its pipeline."""

import logging
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from math import inf

from consumer.alerts.evaluator import HEARTBEAT, read_heartbeat
from consumer.alerts.learning.stored import StoredLearning
from consumer.changes.remade import remade_streams
from consumer.changes.repeats import read_repeats
from consumer.config.events import RegistrySettings
from consumer.config.parts import split_name
from consumer.config.spec import ModelSpec
from consumer.counting.buckets import bucket_cells
from consumer.counting.clocks import partition_clock
from consumer.counting.commit import Batch
from consumer.counting.repair import is_readable, repair
from consumer.counting.watermark import (
    GRACE,
    Watermark,
    WatermarkTracker,
    delivery_allowance,
    live_within,
)
from consumer.decode.decoders import Decoder
from consumer.decode.rows import Rejection, Rows
from consumer.kafka.messages import Extent, Extents, Messages, Partition
from consumer.runtime.cursor import Cursor
from consumer.runtime.logs import log, log_entries
from consumer.runtime.mismatch import MismatchCheck
from consumer.runtime.obstacles import Obstacles
from consumer.runtime.pipeline import Pipeline
from consumer.state import evaluation
from consumer.state.checkpoints import STREAMS, Checkpoint, Feed, Stream, read_checkpoints
from consumer.state.totals import TOTALS, read_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import SECOND, wall_clock

SendDeadLetters = Callable[[str, Sequence[Messages], Sequence[Rejection]], None]

_MOST_OPEN_BUCKETS = 2000
_EVALUATION_SECONDS = 0.5
_TRUNCATION_PATIENCE = 10 * SECOND


def decoders_of(spec: ModelSpec, registry: RegistrySettings | None) -> dict[Stream, Decoder]:
    columns = [] if spec.is_retired else spec.columns
    decoders: dict[Stream, Decoder] = {"events": Decoder(spec.settings, columns, registry)}
    if labels := spec.settings.labels:
        decoders["labels"] = Decoder(labels, spec.label_columns, registry)
    return decoders


class ModelConsumer:
    """For one spec. A round is `look`, `commit` and `evaluate`. Between rounds, `accept` takes messages."""

    def __init__(
        self, store: Store, spec: ModelSpec, registry: RegistrySettings | None, until_caught_up: bool
    ) -> None:
        self._store, self._spec, self._decoders = store, spec, decoders_of(spec, registry)
        self._pipeline, self._mismatch = Pipeline(store, spec), MismatchCheck(spec)
        self._topics: dict[Stream, str] = {"events": spec.settings.topic}
        if labels := spec.settings.labels:
            self._topics["labels"] = labels.topic
        self._repeats = {
            stream: read_repeats(Transaction(store, spec.model), spec, stream) for stream in STREAMS
        }
        self._log = logging.LoggerAdapter(log, {"model": spec.model})
        self._trackers = {stream: WatermarkTracker(0 if until_caught_up else GRACE) for stream in STREAMS}
        self._cursors: dict[Feed, Cursor] = {}
        self._checkpoints: dict[Feed, Checkpoint] = {}
        self._extents: dict[Feed, Extent] = {}
        self._unreadable: set[Stream] = set()
        self.obstacles = Obstacles()
        self._goals: dict[Feed, int] | None = None
        self._crowded_from: float = inf
        self._read_until: dict[Stream, float] = {}
        self._allowance = 0
        self._beyond_end_since: dict[Feed, int] = {}
        self._remade: dict[Stream, str] = {}
        self._returned_at: int | None = None
        self._held_since: dict[tuple[Feed, int], int] = {}
        """By the offset at which an open transaction begins."""

    @property
    def spec(self) -> ModelSpec:
        return self._spec

    @property
    def learning(self) -> StoredLearning:
        return self._pipeline.learning

    @property
    def topics(self) -> Collection[str]:
        return self._topics.values()

    @property
    def keys(self) -> list[str]:
        """What `look` reads."""
        spec = self._spec
        return [
            spec.generation + evaluation.KEY,
            spec.generation + TOTALS,
            HEARTBEAT,
            *(feed.key(spec) for feed in self._extents),
        ]

    @property
    def is_drained(self) -> bool:
        return all(map(self.obstacles.is_resting, self._unread()))

    @property
    def cells_held(self) -> int:
        return sum(cursor.cells for cursor in self._cursors.values())

    def stored_offsets(self) -> Iterable[tuple[Partition, int]]:
        return ((feed.partition, cursor.stored.offset) for feed, cursor in self._cursors.items())

    def look(self, transaction: Transaction) -> None:
        spec = self._spec
        self._checkpoints = read_checkpoints(transaction, spec, list(self._extents), guard=False)
        totals = read_totals(transaction, spec)
        crowded = totals.open_from(evaluation.read_evaluation(transaction, spec).closed)[_MOST_OPEN_BUCKETS:]
        self._crowded_from = crowded[0] * spec.bucket + spec.lateness if crowded else inf
        if heartbeat := read_heartbeat(transaction):
            self._crowded_from += max(heartbeat.skew.ahead, 0)  # A fast clock would wait for ever.
        self._allowance = delivery_allowance(totals, wall_clock())

    def commit(
        self,
        extents: Extents,
        assigned: Collection[Partition],
        send_dead_letters: SendDeadLetters,
        *,
        last: bool,
    ) -> bool:
        """Count what was read. False if another round should follow at once."""
        is_placed = self._place(extents.partitions, assigned)
        self.obstacles.keep_at(self._unread())
        self._unreadable = {stream for stream, topic in self._topics.items() if topic in extents.errors}
        self._unreadable.update(self._remade, (feed.stream for feed in self.obstacles.errors))
        self.commit_rows(send_dead_letters, last=last)
        return is_placed

    def remade_topics(self, is_seen: Callable[[str], bool]) -> Collection[str]:
        """The ids of topics that have changed under their name, once it is time to go over to them.

        The id before the last change may come from a replica that a rollout has yet to replace, or from a
        broker that has not heard of the change. So going back waits until nobody sees the later one.
        """
        ids, now = set(self._remade.values()), wall_clock()
        later = {own.topic_id for own in self._checkpoints.values() if own.replaced_topic_id in ids}
        if not later or any(map(is_seen, later)):
            self._returned_at = None
            return () if later else ids
        self._returned_at = self._returned_at or now
        return ids if now - self._returned_at >= _TRUNCATION_PATIENCE else ()

    @property
    def notes(self) -> list[str]:
        return [
            f"its cluster's {self._topics[stream]} is not the topic that is counted, so it does not read it"
            for stream in self._remade
        ]

    def has_caught_up(self) -> bool:
        """With the ends that the topics had at the start, so that steady traffic cannot keep it running."""
        goals = self._goals = self._goals or {feed: extent.end for feed, extent in self._extents.items()}
        if self._remade:
            return False
        return any(feed.stream == "events" for feed in self._extents) and all(
            feed in self._checkpoints and self._offset(feed) >= min(goals.get(feed, 0), extent.end)
            for feed, extent in self._extents.items()
        )

    def _place(self, extents: Mapping[Partition, Extent], assigned: Collection[Partition]) -> bool:
        """Give each assigned partition a cursor at its stored offset. False if that needs another round."""
        looked_at = self._extents
        self._extents = {
            Feed(stream, partition): extent
            for stream, topic in self._topics.items()
            for partition, extent in extents.items()
            if partition.topic == topic
        }
        cursors, placed = {}, self._extents.keys() <= looked_at.keys()
        self._remade = remade_streams(self._checkpoints, extents)
        for feed, extent in self._extents.items():
            if feed.partition not in assigned or feed not in looked_at or feed.stream in self._remade:
                continue
            checkpoint = self._checkpoints.get(feed)
            if checkpoint and is_readable(checkpoint, extent):
                self._beyond_end_since.pop(feed, None)
                cursor = self._cursors.get(feed)
                cursors[feed] = cursor if cursor and cursor.stored == checkpoint else Cursor(checkpoint)
            elif not self._may_come_back(feed, checkpoint, extent):
                placed = False
                if text := transact(
                    self._store,
                    self._spec.model,
                    partial(repair, spec=self._spec, feed=feed, seen=checkpoint, extent=extent),
                ):
                    self._log.warning("%s", text)
        self._cursors = cursors
        self._limit_reading()
        return placed

    def wants(self) -> Iterable[tuple[Partition, int]]:
        return (
            (feed.partition, cursor.next)
            for feed, cursor in self._cursors.items()
            if self._is_reading(feed) and not self.obstacles.is_resting(feed)
        )

    def awaits(self, messages: Messages) -> list[Feed]:
        """The feeds that these messages continue, or bring to a stop."""
        if messages.partition.topic not in self._topics.values():  # Every model is asked about every batch.
            return []
        feeds = (Feed(stream, messages.partition) for stream in self._decoders)
        known = (feed for feed in feeds if feed in self._cursors and self._is_reading(feed))
        reach = messages.end + bool(messages.obstacle)
        return [feed for feed in known if messages.start <= self._cursors[feed].next < reach]

    def accept(self, messages: Messages) -> None:
        for feed in self.awaits(messages):
            cursor, keep = self._cursors[feed], bool(self._spec.settings.dead_letter_topic)
            unread, rows = self._decoders[feed.stream].decode_ready(messages.since(cursor.next))
            if cursor.next < unread.end:
                repeats = self._repeats[feed.stream]
                if repeats and repeats.topic == (feed.partition.topic, cursor.stored.topic_id):
                    rows = repeats.removed_from(rows, feed.partition.number)
                cursor.add(unread, rows, keep_messages=keep)
                cursor.cells += bucket_cells(self._spec, rows) if feed.stream == "events" else 0
            if unread.obstacle:
                self.obstacles.meet(feed, unread.end, unread.obstacle)

    def _unread(self) -> dict[Feed, int]:
        """Where reading stands, in the feeds that hold more."""
        return {feed: own.next for feed, own in self._cursors.items() if own.next < self._extents[feed].end}

    def _is_reading(self, feed: Feed) -> bool:
        """A partition that has run far ahead waits, so that open buckets stay few."""
        clock = partition_clock(self._cursors[feed].stored)
        return clock is None or clock < self._read_until[feed.stream]

    def _limit_reading(self) -> None:
        """Predictions and labels wait for each other too, or a replay would fill the join's cap."""
        self._read_until = {"events": self._crowded_from, "labels": inf}
        if self._spec.settings.labels:
            unread = (
                self._checkpoints.get(feed)
                for feed, extent in self._extents.items()
                if self._offset(feed) < extent.end
            )
            slowest = min(
                (clock for p in unread if p and (clock := partition_clock(p)) is not None), default=inf
            )
            self._read_until = {
                stream: min(end, slowest + self._spec.retention.horizon)
                for stream, end in self._read_until.items()
            }

    def commit_rows(self, send_dead_letters: SendDeadLetters, *, last: bool = False) -> None:
        """Between rounds too: nothing lands unless it follows on from the store's checkpoints."""
        spec, now = self._spec, wall_clock()
        batches = []
        for feed, cursor in self._cursors.items():
            if not cursor.rows:
                continue
            cursor.rows = [Rows.concatenate(cursor.rows)]
            batch = Batch.of(spec, feed, cursor.stored, cursor.next, cursor.rows[0], now)
            if (
                batch.wants_more
                and cursor.next < self._extents[feed].end
                and not (cursor.was_deferred or last)
            ):
                cursor.was_deferred = True
                continue
            batches.append(batch)
            if spec.settings.dead_letter_topic and batch.rows.rejections:
                send_dead_letters(spec.settings.dead_letter_topic, cursor.messages, batch.rows.rejections)
        if not batches:
            return
        landed = self._pipeline.commit(batches, now)
        for batch in batches:
            self._checkpoints[batch.feed] = batch.after if landed else batch.before
            self._cursors[batch.feed] = Cursor(self._checkpoints[batch.feed])
        for mismatch in self._mismatch.see(batches, is_all=not self._lag) if landed else ():
            self._log.warning("%s", mismatch.text)

    def is_evaluator(self, assigned: Collection[Partition]) -> bool:
        """Any replica could evaluate safely. To spare the work, the owner of one partition does."""
        partitions = sorted(feed.partition for feed in self._extents if feed.stream == "events")
        model = split_name(self._spec.model)[0]  # A model and its parts are evaluated together.
        if "events" in self._unreadable:
            return False  # A heartbeat would say that the model is watched.
        return not partitions or partitions[zlib.crc32(model.encode()) % len(partitions)] in assigned

    def evaluate(self, observed_at: int, *, finishing: bool = False) -> bool:
        """Close what can be closed. True when time ran out first."""
        passed, tolerance = {}, live_within(self._spec)
        for stream, tracker in self._trackers.items():
            # What an open transaction holds back has yet to be read, and its buckets wait for it.
            ends = {feed: own.high_watermark for feed, own in self._extents.items() if feed.stream == stream}
            checkpoints = {feed: self._checkpoints[feed] for feed in ends if self._is_current(feed)}
            passed[stream] = tracker.observe(
                ends, checkpoints, observed_at, self._allowance, tolerance=tolerance, finishing=finishing
            )
            if stream in self._unreadable:
                passed[stream] = passed[stream]._replace(caught_up=False)
        watermark = Watermark.of(self._checkpoints, passed["events"], passed["labels"], finishing, self._lag)
        held = [(feed, own.end) for feed, own in self._extents.items() if own.end < own.high_watermark]
        self._held_since = {place: self._held_since.get(place, observed_at) for place in held}
        watermark = watermark._replace(held_since=min(self._held_since.values(), default=None))
        deadline = time.monotonic() + _EVALUATION_SECONDS
        for done in self._pipeline.evaluate(watermark):
            log_entries(self._spec.model, done.logged)
            if time.monotonic() > deadline or self.learning.is_waiting:
                return done.more
        return False

    def _offset(self, feed: Feed) -> int:
        """How far the feed has been counted, in the topic as it is now."""
        return self._checkpoints[feed].offset if self._is_current(feed) else self._extents[feed].first

    @property
    def _lag(self) -> int:
        return sum(
            max(extent.high_watermark - self._offset(feed), 0) for feed, extent in self._extents.items()
        )

    def _is_current(self, feed: Feed) -> bool:
        return is_readable(self._checkpoints.get(feed), self._extents[feed])

    def _may_come_back(self, feed: Feed, checkpoint: Checkpoint | None, extent: Extent) -> bool:
        """A broker that has just restarted may report an end that is too low for a moment."""
        if checkpoint is None or checkpoint.topic_id != extent.topic_id or checkpoint.offset <= extent.end:
            return False
        now = wall_clock()
        return now - self._beyond_end_since.setdefault(feed, now) < _TRUNCATION_PATIENCE
