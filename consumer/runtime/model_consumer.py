"""One model on one replica: from messages, through the commit, to evaluation."""

import logging
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf

from consumer.alerts.evaluator import Evaluator, Watermark
from consumer.config.events import RegistrySettings
from consumer.config.spec import ModelSpec
from consumer.counting.commit import Batch, Commit
from consumer.counting.repair import is_readable, repair
from consumer.counting.watermark import WatermarkTracker, last_time
from consumer.decode.decoders import make_decoder
from consumer.decode.rows import Decoder, Rejection, Rows
from consumer.kafka.messages import Extent, Messages, Partition
from consumer.labels.join import LabelJoin
from consumer.runtime.backoff import Backoff
from consumer.runtime.cursor import Cursor
from consumer.runtime.logs import log
from consumer.runtime.mismatch import MismatchCheck
from consumer.state import checkpoints, evaluation, in_force, monitoring_log
from consumer.state.checkpoints import Checkpoint, Feed, Stream
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import SECOND, wall_clock

SendDeadLetters = Callable[[str, Sequence[Messages], Sequence[Rejection]], None]

_MOST_OPEN_BUCKETS = 2000
_EVALUATION_SECONDS = 0.5
_TRUNCATION_PATIENCE = 10 * SECOND


class Stages:
    """Everything that is made from a plan, and replaced with it."""

    def __init__(self, spec: ModelSpec, registry: RegistrySettings | None) -> None:
        self.spec = spec
        self.outcomes = LabelJoin.of(spec)
        self.evaluator = Evaluator(spec, self.outcomes)
        self.mismatch = MismatchCheck(spec)
        self.topics: dict[Stream, str] = {"events": spec.settings.topic}
        wanted = spec.columns
        self.decoders: dict[Stream, Decoder] = {"events": make_decoder(spec.settings, wanted, registry)}
        if self.outcomes and (labels := spec.settings.labels):
            self.topics["labels"] = labels.topic
            self.decoders["labels"] = make_decoder(labels, spec.label_columns, registry)


class ModelConsumer:
    """A round is `look`, `place`, `commit` and `evaluate`, in that order. `accept` comes between rounds."""

    def __init__(self, store: Store, spec: ModelSpec, registry: RegistrySettings | None, grace: int) -> None:
        self.stages = Stages(spec, registry)
        self.cursors: dict[Feed, Cursor] = {}
        self.positions: dict[Feed, Checkpoint] = {}
        self.extents: dict[Feed, Extent] = {}
        self.troubles = {"store": Backoff(), "registry": Backoff()}
        """What this model cannot use now. Other models go on: they may be on another shard, or plain JSON."""
        self._file_id = spec.reference.id
        self._store = store
        self._model = spec.model
        self._registry = registry
        self._log = logging.LoggerAdapter(log, {"model": spec.model})
        self._frontiers = {stream: WatermarkTracker(grace) for stream in ("events", "labels")}
        self._crowded_from: float = inf
        self._read_until: dict[Stream, float] = {}
        self._patience = 0
        self._beyond_end_since: dict[Feed, int] = {}

    def look(self) -> None:
        """Follow the store. This comes before asking Kafka, so that no offset is newer than its extent."""
        if self.stages.spec.revision is None:
            self._tell(in_force.adopt(self._store, self.stages.spec, self._file_id))
        transaction = Transaction(self._store, self._model)
        transaction.get_many(
            [in_force.KEY, evaluation.KEY, checkpoints.TOTALS, *(feed.key for feed in self.extents)]
        )
        spec = in_force.spec_in_force(transaction, self.stages.spec)
        if spec is None:
            text = "the store was emptied: rebuilding from what Kafka still holds; the earlier log is lost"
            self._tell(
                [transact(self._store, self._model, partial(monitoring_log.append, kind="data", text=text))]
            )
            self.stages = Stages(replace(self.stages.spec, revision=None), self._registry)
            return self.look()
        if spec is not self.stages.spec:
            self.stages, self.cursors = Stages(spec, self._registry), {}
        self.positions = checkpoints.read_checkpoints(transaction, list(self.extents), guard=False)
        totals = checkpoints.read_totals(transaction)
        crowded = totals.open_from(evaluation.read_evaluation(transaction).closed)[_MOST_OPEN_BUCKETS:]
        self._crowded_from = crowded[0] * spec.bucket + spec.lateness if crowded else inf
        self._patience = totals.patience(wall_clock())
        return None

    def place(self, extents: Mapping[Partition, Extent], assigned: Collection[Partition]) -> bool:
        """Give each assigned partition a cursor at its stored offset. False if that needs another round."""
        looked_at = self.extents
        self.extents = {
            Feed(stream, partition): extent
            for stream, topic in self.stages.topics.items()
            for partition, extent in extents.items()
            if partition.topic == topic
        }
        cursors, placed = {}, self.extents.keys() <= looked_at.keys()
        for feed, extent in self.extents.items():
            if feed.partition not in assigned or feed not in looked_at:
                continue
            position = self.positions.get(feed)
            if position and is_readable(position, extent):
                self._beyond_end_since.pop(feed, None)
                cursor = self.cursors.get(feed)
                cursors[feed] = cursor if cursor and cursor.stored == position else Cursor(position)
            elif not self._may_come_back(feed, position, extent):
                placed = False
                if text := transact(
                    self._store, self._model, partial(repair, feed=feed, seen=position, extent=extent)
                ):
                    self._log.warning("%s", text)
        self.cursors = cursors
        self._limit_reading()
        return placed

    def wants(self) -> Iterable[tuple[Partition, int]]:
        return (
            (feed.partition, cursor.next) for feed, cursor in self.cursors.items() if self._is_reading(feed)
        )

    def accept(self, messages: Messages) -> None:
        for stream, decoder in self.stages.decoders.items():
            cursor = self.cursors.get(feed := Feed(stream, messages.partition))
            if cursor and messages.start <= cursor.next < messages.end and self._is_reading(feed):
                unread, keep = messages.since(cursor.next), bool(self.stages.spec.settings.dead_letter_topic)
                with self.troubles["registry"].attempt():
                    cursor.add(unread, decoder.decode(unread), keep_messages=keep)

    def _is_reading(self, feed: Feed) -> bool:
        """A partition that has run far ahead waits, so that open buckets stay few."""
        if self.troubles["store"].error or self.troubles["registry"].is_waiting:
            return False
        clock = self.cursors[feed].stored.clock
        return clock is None or clock < self._read_until[feed.stream]

    def _limit_reading(self) -> None:
        """Predictions and labels wait for each other too, or a replay would fill the join's cap."""
        self._read_until = {"events": self._crowded_from, "labels": inf}
        if labels := self.stages.spec.settings.labels:
            unread = (
                self.positions.get(feed)
                for feed, extent in self.extents.items()
                if self.offset(feed) < extent.end
            )
            slowest = min((p.clock for p in unread if p and p.clock is not None), default=inf)
            self._read_until = {
                stream: min(end, slowest + labels.horizon) for stream, end in self._read_until.items()
            }

    def commit(self, send_dead_letters: SendDeadLetters, *, last: bool = False) -> None:
        spec, now = self.stages.spec, wall_clock()
        batches = []
        for feed, cursor in self.cursors.items():
            if not cursor.rows:
                continue
            cursor.rows = [Rows.concatenate(cursor.rows)]
            batch = Batch.of(spec, feed, cursor.stored, cursor.next, cursor.rows[0], now)
            if (
                batch.wants_more
                and cursor.next < self.extents[feed].end
                and not (cursor.was_deferred or last)
            ):
                cursor.was_deferred = True
                continue
            batches.append(batch)
            if spec.settings.dead_letter_topic and batch.rows.rejections:
                send_dead_letters(spec.settings.dead_letter_topic, cursor.messages, batch.rows.rejections)
        if not batches:
            return
        landed = transact(self._store, self._model, Commit(spec, self.stages.outcomes, batches, now))
        for batch in batches:
            self.positions[batch.feed] = batch.after if landed else batch.before
            self.cursors[batch.feed] = Cursor(self.positions[batch.feed])
        for problem in self.stages.mismatch.see(batches, is_all=not self.lag) if landed else ():
            self._log.warning("%s", problem)

    def is_evaluator(self, assigned: Collection[Partition]) -> bool:
        """Any replica could evaluate safely. To spare the work, the owner of one partition does."""
        partitions = sorted(feed.partition for feed in self.extents if feed.stream == "events")
        return not partitions or partitions[zlib.crc32(self._model.encode()) % len(partitions)] in assigned

    def evaluate(self, observed_at: int, *, finishing: bool = False) -> bool:
        """Close what can be closed. True when time ran out first."""
        times, caught_up = {}, True
        for stream, tracker in self._frontiers.items():
            ends = {feed: extent.end for feed, extent in self.extents.items() if feed.stream == stream}
            positions = {feed: self.positions[feed] for feed in ends if self._is_current(feed)}
            passed = tracker.observe(ends, positions, observed_at, self._patience)
            times[stream] = last_time(positions.values()) if finishing else passed.time
            caught_up &= passed.caught_up
        horizon = Watermark(
            self.positions, times["events"], times["labels"], caught_up or finishing, finishing, self.lag
        )
        deadline = time.monotonic() + _EVALUATION_SECONDS
        while True:
            step = transact(
                self._store, self._model, lambda t: self.stages.evaluator.step(t, horizon, wall_clock())
            )
            self._tell(step.logged)
            if not step.more or time.monotonic() > deadline:
                return step.more

    def offset(self, feed: Feed) -> int:
        """How far the feed has been counted, in the topic as it is now."""
        return self.positions[feed].offset if self._is_current(feed) else self.extents[feed].first

    @property
    def lag(self) -> int:
        return sum(max(extent.end - self.offset(feed), 0) for feed, extent in self.extents.items())

    def _is_current(self, feed: Feed) -> bool:
        return is_readable(self.positions.get(feed), self.extents[feed])

    def _may_come_back(self, feed: Feed, position: Checkpoint | None, extent: Extent) -> bool:
        """A broker that has just restarted may report an end that is too low for a moment."""
        if position is None or position.topic_id != extent.topic_id or position.offset <= extent.end:
            return False
        now = wall_clock()
        return now - self._beyond_end_since.setdefault(feed, now) < _TRUNCATION_PATIENCE

    def _tell(self, entries: Iterable[monitoring_log.LogEntry]) -> None:
        for entry in entries:
            extra = {"model": self._model}
            if entry.alert is None:
                log.log(
                    logging.WARNING if entry.kind == "data" else logging.INFO, "%s", entry.text, extra=extra
                )
                continue
            extra |= {"alert": entry.alert.id, "severity": entry.alert.severity}
            level = logging.WARNING if entry.kind == "raised" else logging.INFO
            log.log(
                level,
                "%s alert %s %s: %s",
                entry.alert.severity,
                entry.alert.id,
                entry.kind,
                entry.text,
                extra=extra,
            )
