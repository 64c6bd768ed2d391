"""One model on one replica: reads its partitions from their checkpoints, and feeds its pipeline."""

import logging
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf

from consumer.config.events import RegistrySettings
from consumer.config.spec import ModelSpec
from consumer.counting.commit import Batch
from consumer.counting.repair import is_readable, repair
from consumer.counting.watermark import (
    GRACE,
    Watermark,
    WatermarkTracker,
    delivery_allowance,
    last_time,
    partition_clock,
)
from consumer.decode.decoders import Decoder
from consumer.decode.rows import Rejection, Rows
from consumer.errors import DriftgaugeError, UnavailableError
from consumer.kafka.messages import Extent, Messages, Partition
from consumer.runtime.backoff import Backoff
from consumer.runtime.cursor import Cursor
from consumer.runtime.logs import log, log_entries
from consumer.runtime.mismatch import MismatchCheck
from consumer.runtime.pipeline import Pipeline
from consumer.state import evaluation, in_force, monitoring_log
from consumer.state.checkpoints import STREAMS, Checkpoint, Feed, Stream, read_checkpoints
from consumer.state.totals import TOTALS, read_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import SECOND, wall_clock

SendDeadLetters = Callable[[str, Sequence[Messages], Sequence[Rejection]], None]

_MOST_OPEN_BUCKETS = 2000
_EVALUATION_SECONDS = 0.5
_TRUNCATION_PATIENCE = 10 * SECOND


class ModelConsumer:
    """A round is `look`, then `advance`. Between rounds, `accept` takes messages."""

    def __init__(
        self, store: Store, spec: ModelSpec, registry: RegistrySettings | None, until_caught_up: bool
    ) -> None:
        self.model = spec.model
        self.is_finished = False
        """With `until_caught_up`: all that the topics held at the start has been evaluated."""
        self._store, self._registry, self._until_caught_up = store, registry, until_caught_up
        self._file_id = spec.reference.id
        self._log = logging.LoggerAdapter(log, {"model": spec.model})
        self._backoffs = {"store": Backoff(), "registry": Backoff()}
        self._trackers = {stream: WatermarkTracker(0 if until_caught_up else GRACE) for stream in STREAMS}
        self._checkpoints: dict[Feed, Checkpoint] = {}
        self._extents: dict[Feed, Extent] = {}
        self._goals: dict[Feed, int] | None = None
        self._crowded_from: float = inf
        self._read_until: dict[Stream, float] = {}
        self._allowance = 0
        self._beyond_end_since: dict[Feed, int] = {}
        self._follow(spec)

    def _follow(self, spec: ModelSpec) -> None:
        self._spec, self._pipeline, self._mismatch = spec, Pipeline(self._store, spec), MismatchCheck(spec)
        self._cursors: dict[Feed, Cursor] = {}
        self._topics: dict[Stream, str] = {"events": spec.settings.topic}
        self._decoders: dict[Stream, Decoder] = {
            "events": Decoder(spec.settings, spec.columns, self._registry)
        }
        if labels := spec.settings.labels:
            self._topics["labels"] = labels.topic
            self._decoders["labels"] = Decoder(labels, spec.label_columns, self._registry)

    @property
    def topics(self) -> Collection[str]:
        return self._topics.values()

    @property
    def errors(self) -> list[UnavailableError]:
        """What this model cannot use now. Other models go on: they may be on another shard, or plain JSON."""
        return [backoff.error for backoff in self._backoffs.values() if backoff.error]

    @property
    def is_drained(self) -> bool:
        return all(cursor.next >= self._extents[feed].end for feed, cursor in self._cursors.items())

    @property
    def cells_held(self) -> int:
        return sum(cursor.cells for cursor in self._cursors.values())

    def stored_offsets(self) -> Iterable[tuple[Partition, int]]:
        return ((feed.partition, cursor.stored.offset) for feed, cursor in self._cursors.items())

    def look(self) -> bool:
        """Follow the store, if it answers. It comes before asking Kafka, so no offset is past its extent."""
        if not self._backoffs["store"].is_waiting:
            with self._backoffs["store"].attempt(is_proof=False):  # A full store can still be read.
                self._look()
                return True
        return False

    def advance(
        self,
        extents: Mapping[Partition, Extent],
        assigned: Collection[Partition],
        observed_at: int,
        send_dead_letters: SendDeadLetters,
        *,
        last: bool,
    ) -> bool:
        """Commit what was read, and evaluate. False if another round should follow at once."""
        is_idle = True
        with self._backoffs["store"].attempt():
            is_idle = self._place(extents, assigned)
            self._commit(send_dead_letters, last=last)
            finishing = self._until_caught_up and self._has_caught_up()
            if not last and (finishing or self._is_evaluator(assigned)):
                has_more = self._evaluate(observed_at, finishing=finishing)
                self.is_finished = finishing and not has_more
                is_idle &= not has_more
        return is_idle

    def _has_caught_up(self) -> bool:
        """With the ends that the topics had at the start, so that steady traffic cannot keep it running."""
        if not any(feed.stream == "events" for feed in self._extents):
            raise DriftgaugeError(f"the topic {self._topics['events']} does not exist")
        goals = self._goals = self._goals or {feed: extent.end for feed, extent in self._extents.items()}
        return all(
            feed in self._checkpoints and self._offset(feed) >= min(goals.get(feed, 0), extent.end)
            for feed, extent in self._extents.items()
        )

    def _look(self) -> None:
        if self._spec.revision is None:
            log_entries(self.model, in_force.adopt(self._store, self._spec, self._file_id))
        transaction = Transaction(self._store, self.model)
        transaction.get_many([in_force.KEY, evaluation.KEY, TOTALS, *(feed.key for feed in self._extents)])
        spec = in_force.spec_in_force(transaction, self._spec)
        if spec is None:
            text = "the store was emptied: rebuilding from what Kafka still holds; the earlier log is lost"
            log_entries(
                self.model,
                [transact(self._store, self.model, partial(monitoring_log.append, kind="data", text=text))],
            )
            self._follow(replace(self._spec, revision=None))
            return self._look()
        if spec is not self._spec:
            self._follow(spec)
        self._checkpoints = read_checkpoints(transaction, list(self._extents), guard=False)
        totals = read_totals(transaction)
        crowded = totals.open_from(evaluation.read_evaluation(transaction).closed)[_MOST_OPEN_BUCKETS:]
        self._crowded_from = crowded[0] * spec.bucket + spec.lateness if crowded else inf
        self._allowance = delivery_allowance(totals, wall_clock())
        return None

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
        for feed, extent in self._extents.items():
            if feed.partition not in assigned or feed not in looked_at:
                continue
            checkpoint = self._checkpoints.get(feed)
            if checkpoint and is_readable(checkpoint, extent):
                self._beyond_end_since.pop(feed, None)
                cursor = self._cursors.get(feed)
                cursors[feed] = cursor if cursor and cursor.stored == checkpoint else Cursor(checkpoint)
            elif not self._may_come_back(feed, checkpoint, extent):
                placed = False
                if text := transact(
                    self._store, self.model, partial(repair, feed=feed, seen=checkpoint, extent=extent)
                ):
                    self._log.warning("%s", text)
        self._cursors = cursors
        self._limit_reading()
        return placed

    def wants(self) -> Iterable[tuple[Partition, int]]:
        return (
            (feed.partition, cursor.next) for feed, cursor in self._cursors.items() if self._is_reading(feed)
        )

    def accept(self, messages: Messages) -> None:
        for stream, decoder in self._decoders.items():
            cursor = self._cursors.get(feed := Feed(stream, messages.partition))
            if cursor and messages.start <= cursor.next < messages.end and self._is_reading(feed):
                unread, keep = messages.since(cursor.next), bool(self._spec.settings.dead_letter_topic)
                with self._backoffs["registry"].attempt():
                    cursor.add(unread, decoder.decode(unread), keep_messages=keep)

    def _is_reading(self, feed: Feed) -> bool:
        """A partition that has run far ahead waits, so that open buckets stay few."""
        if self._backoffs["store"].error or self._backoffs["registry"].is_waiting:
            return False
        clock = partition_clock(self._cursors[feed].stored)
        return clock is None or clock < self._read_until[feed.stream]

    def _limit_reading(self) -> None:
        """Predictions and labels wait for each other too, or a replay would fill the join's cap."""
        self._read_until = {"events": self._crowded_from, "labels": inf}
        if labels := self._spec.settings.labels:
            unread = (
                self._checkpoints.get(feed)
                for feed, extent in self._extents.items()
                if self._offset(feed) < extent.end
            )
            slowest = min(
                (clock for p in unread if p and (clock := partition_clock(p)) is not None), default=inf
            )
            self._read_until = {
                stream: min(end, slowest + labels.horizon) for stream, end in self._read_until.items()
            }

    def _commit(self, send_dead_letters: SendDeadLetters, *, last: bool = False) -> None:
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
        for problem in self._mismatch.see(batches, is_all=not self._lag) if landed else ():
            self._log.warning("%s", problem)

    def _is_evaluator(self, assigned: Collection[Partition]) -> bool:
        """Any replica could evaluate safely. To spare the work, the owner of one partition does."""
        partitions = sorted(feed.partition for feed in self._extents if feed.stream == "events")
        return not partitions or partitions[zlib.crc32(self.model.encode()) % len(partitions)] in assigned

    def _evaluate(self, observed_at: int, *, finishing: bool = False) -> bool:
        """Close what can be closed. True when time ran out first."""
        times, caught_up = {}, True
        for stream, tracker in self._trackers.items():
            ends = {feed: extent.end for feed, extent in self._extents.items() if feed.stream == stream}
            checkpoints = {feed: self._checkpoints[feed] for feed in ends if self._is_current(feed)}
            passed = tracker.observe(ends, checkpoints, observed_at, self._allowance)
            times[stream] = last_time(checkpoints.values()) if finishing else passed.time
            caught_up &= passed.caught_up
        watermark = Watermark(
            self._checkpoints, times["events"], times["labels"], caught_up or finishing, finishing, self._lag
        )
        deadline = time.monotonic() + _EVALUATION_SECONDS
        for done in self._pipeline.evaluate(watermark):
            log_entries(self.model, done.logged)
            if time.monotonic() > deadline:
                return done.more
        return False

    def _offset(self, feed: Feed) -> int:
        """How far the feed has been counted, in the topic as it is now."""
        return self._checkpoints[feed].offset if self._is_current(feed) else self._extents[feed].first

    @property
    def _lag(self) -> int:
        return sum(max(extent.end - self._offset(feed), 0) for feed, extent in self._extents.items())

    def _is_current(self, feed: Feed) -> bool:
        return is_readable(self._checkpoints.get(feed), self._extents[feed])

    def _may_come_back(self, feed: Feed, checkpoint: Checkpoint | None, extent: Extent) -> bool:
        """A broker that has just restarted may report an end that is too low for a moment."""
        if checkpoint is None or checkpoint.topic_id != extent.topic_id or checkpoint.offset <= extent.end:
            return False
        now = wall_clock()
        return now - self._beyond_end_since.setdefault(feed, now) < _TRUNCATION_PATIENCE
