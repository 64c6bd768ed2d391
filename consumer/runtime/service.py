"""The main loop: read, and about once a second commit and evaluate, whatever comes and goes around it."""

import signal
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

from consumer.config.kafka import KafkaSettings
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.counting.watermark import GRACE
from consumer.errors import DriftgaugeError, UnavailableError
from consumer.kafka.connect import open_source
from consumer.kafka.messages import Partition, Source
from consumer.outputs.http import serve
from consumer.runtime.backoff import Backoff
from consumer.runtime.dead_letters import DeadLetters
from consumer.runtime.logs import log
from consumer.runtime.model_consumer import ModelConsumer
from consumer.runtime.readers import Readers
from consumer.state.checkpoints import Feed
from consumer.store.interface import Store
from consumer.times import wall_clock

_ROUND_SECONDS = 1.0
_ROUND_CELLS = 1_500_000
"""A round starts early once this many values wait, which bounds the memory that a backlog takes."""
_POLL_MS = 400
_QUIET_MESSAGES = 100
_FIRST_CONTACT_SECONDS = 10.0
_STUCK_SECONDS = 120.0


class OpenSource(Protocol):
    def __call__(self, settings: KafkaSettings, topics: Collection[str], *, grouped: bool) -> Source: ...


class Service:
    def __init__(
        self,
        settings: Settings,
        specs: Sequence[ModelSpec],
        store: Store,
        *,
        until_caught_up: bool = False,
        open_source: OpenSource = open_source,
    ) -> None:
        self.stopping = threading.Event()
        self._kafka = settings.kafka
        self._listen = settings.listen
        self._store = store
        self._open_source = open_source
        self._until_caught_up = until_caught_up
        grace = 0 if until_caught_up else GRACE
        self._pipelines = [ModelConsumer(store, spec, settings.schema_registry, grace) for spec in specs]
        self._dead_letters = DeadLetters(settings.kafka)
        self._readers: Readers | None = None
        self._topics: set[str] = set()
        self._absent_topics: set[str] = set()
        self._assigned: set[Partition] = set()
        self._committed: dict[Partition, int] = {}
        self._goals: dict[ModelConsumer, dict[Feed, int]] = {}
        self._problems: dict[str, str] = {"startup": "starting"}
        self._last_turn = time.monotonic()

    def problems(self) -> Mapping[str, str]:
        """Why the service is not ready, by dependency."""
        return self._problems

    def is_alive(self) -> bool:
        return time.monotonic() - self._last_turn < _STUCK_SECONDS

    @contextmanager
    def serving(self) -> Iterator[str]:
        """Serve HTTP, and take SIGTERM and Ctrl-C as a request to stop. Yields the page's address."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stopping.set())
        models = [pipeline.stages.spec.model for pipeline in self._pipelines]
        with serve(self._listen, self._store, models, self.problems, self.is_alive) as address:
            log.info("the page is at http://%s/ and the metrics at http://%s/metrics", address, address)
            yield f"http://{address}/"

    def run(self) -> None:
        started, has_connected, kafka = time.monotonic(), False, Backoff()
        try:
            while not self.stopping.is_set():
                self._last_turn = time.monotonic()
                if kafka.is_waiting:
                    self.stopping.wait(_POLL_MS / 1000)
                    continue
                with kafka.attempt():
                    is_idle = self._round()
                    self._report(self._errors())
                    self._read(_ROUND_SECONDS if is_idle else 0)
                self._report(errors := self._errors(kafka))
                has_connected |= not errors
                if (
                    self._until_caught_up
                    and not has_connected
                    and self._last_turn - started > _FIRST_CONTACT_SECONDS
                ):
                    raise errors[0]
            if not self._problems:
                with kafka.attempt():  # What is not committed now is read again at the next start.
                    self._round(last=True)
        finally:
            self._dead_letters.close()
            if self._readers:
                self._readers.close()

    def _round(self, *, last: bool = False) -> bool:
        """Commit and evaluate every model. True when nothing is left to do but read."""
        looked = []
        for pipeline in self._pipelines:
            self._last_turn = time.monotonic()  # Each model may wait seconds for a store that hangs.
            if not pipeline.troubles["store"].is_waiting and (last or not self.stopping.is_set()):
                with pipeline.troubles["store"].attempt(is_proof=False):  # A full store can still be read.
                    pipeline.look()
                    looked.append(pipeline)
        readers = self._connect()
        observed_at, extents = wall_clock(), readers.group.extents(self._topics)
        self._note_absent(self._topics - {partition.topic for partition in extents})
        self._assigned = set(readers.group.assignment())
        is_idle, finished = True, 0
        for pipeline in looked:
            with pipeline.troubles["store"].attempt():
                is_idle &= pipeline.place(extents, self._assigned)
                pipeline.commit(self._dead_letters.send, last=last)
                finishing = self._until_caught_up and self._has_caught_up(pipeline)
                if not last and (finishing or pipeline.is_evaluator(self._assigned)):
                    has_more = pipeline.evaluate(observed_at, finishing=finishing)
                    is_idle &= not has_more
                    finished += finishing and not has_more
        if finished == len(self._pipelines):
            self.stopping.set()
        readers.follow(want for pipeline in self._pipelines for want in pipeline.wants())
        self._tell_group(readers)
        return is_idle

    def _errors(self, *others: Backoff) -> list[UnavailableError]:
        troubles = [
            *(trouble for pipeline in self._pipelines for trouble in pipeline.troubles.values()),
            *others,
        ]
        return [trouble.error for trouble in troubles if trouble.error]

    def _read(self, seconds: float) -> None:
        """Until the next round is due."""
        readers, deadline = self._connect(), time.monotonic() + seconds
        while not self.stopping.is_set():
            batches = readers.poll(_POLL_MS if seconds else 0)
            for messages in batches:
                for pipeline in self._pipelines:
                    pipeline.accept(messages)
            cursors = [
                (p.extents[feed].end, cursor) for p in self._pipelines for feed, cursor in p.cursors.items()
            ]
            is_drained = all(cursor.next >= end for end, cursor in cursors)
            if (
                time.monotonic() >= deadline
                or sum(cursor.cells for _, cursor in cursors) >= _ROUND_CELLS
                or set(readers.group.assignment()) != self._assigned
                or (self._until_caught_up and is_drained and batches)
            ):
                return
            if is_drained and 0 < sum(len(messages.records) for messages in batches) < _QUIET_MESSAGES:
                self.stopping.wait(_POLL_MS / 1000)  # A fetch for every single event would keep a core busy.

    def _connect(self) -> Readers:
        topics = {topic for pipeline in self._pipelines for topic in pipeline.stages.topics.values()}
        if self._readers and topics != self._topics:
            self._readers.close()
            self._readers = None
        if self._readers is None:
            self._topics = topics
            group = self._open_source(self._kafka, topics, grouped=True)
            self._readers = Readers(group, lambda: self._open_source(self._kafka, topics, grouped=False))
        return self._readers

    def _tell_group(self, readers: Readers) -> None:
        """Lag tools see the model that is furthest behind."""
        offsets = (
            (feed.partition, c.stored.offset) for p in self._pipelines for feed, c in p.cursors.items()
        )
        slowest = dict(sorted(offsets, reverse=True))
        if slowest != self._committed:
            readers.group.commit(slowest)
            self._committed = slowest

    def _has_caught_up(self, pipeline: ModelConsumer) -> bool:
        """With the ends that the topics had at the start, so that steady traffic cannot keep it running."""
        if (topic := pipeline.stages.topics["events"]) in self._absent_topics:
            raise DriftgaugeError(f"the topic {topic} does not exist")
        goals = self._goals.setdefault(
            pipeline, {feed: extent.end for feed, extent in pipeline.extents.items()}
        )
        return all(
            feed in pipeline.positions and pipeline.offset(feed) >= min(goals.get(feed, 0), extent.end)
            for feed, extent in pipeline.extents.items()
        )

    def _note_absent(self, topics: set[str]) -> None:
        for topic in sorted(topics - self._absent_topics):
            log.warning("the topic %s does not exist: waiting for it", topic)
        self._absent_topics = topics

    def _report(self, errors: Sequence[UnavailableError]) -> None:
        """Logs each change once, not each attempt."""
        problems = {error.dependency: str(error) for error in errors}
        for dependency, problem in problems.items():
            if problem != self._problems.get(dependency):
                log.error("%s; trying again", problem, extra={"dependency": dependency})
        if self._problems and not problems:
            log.info("ready: reading %s", ", ".join(sorted(self._topics)))
        self._problems = problems
