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
from consumer.errors import UnavailableError
from consumer.kafka.connect import open_source
from consumer.kafka.messages import Partition, Source
from consumer.outputs.http import serve
from consumer.runtime.backoff import Backoff
from consumer.runtime.dead_letters import DeadLetters
from consumer.runtime.logs import log
from consumer.runtime.model_consumer import ModelConsumer
from consumer.runtime.readers import Readers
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
        self._models = [
            ModelConsumer(store, spec, settings.schema_registry, until_caught_up) for spec in specs
        ]
        self._dead_letters = DeadLetters(settings.kafka)
        self._readers: Readers | None = None
        self._topics: set[str] = set()
        self._absent_topics: set[str] = set()
        self._assigned: set[Partition] = set()
        self._committed: dict[Partition, int] = {}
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
        models = [model.model for model in self._models]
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
        for model in self._models:
            self._last_turn = time.monotonic()  # Each model may wait seconds for a store that hangs.
            if (last or not self.stopping.is_set()) and model.look():
                looked.append(model)
        readers = self._connect()
        observed_at, extents = wall_clock(), readers.group.extents(self._topics).or_raise()
        self._note_absent(self._topics - {partition.topic for partition in extents})
        self._assigned = set(readers.group.assignment())
        idle = [
            model.advance(extents, self._assigned, observed_at, self._dead_letters.send, last=last)
            for model in looked
        ]
        if all(model.is_finished for model in self._models):
            self.stopping.set()
        readers.follow(want for model in self._models for want in model.wants())
        self._tell_group(readers)
        return all(idle)

    def _errors(self, *others: Backoff) -> list[UnavailableError]:
        errors = [error for model in self._models for error in model.errors]
        return errors + [backoff.error for backoff in others if backoff.error]

    def _read(self, seconds: float) -> None:
        """Until the next round is due."""
        readers, deadline = self._connect(), time.monotonic() + seconds
        while not self.stopping.is_set():
            batches = readers.poll(_POLL_MS if seconds else 0)
            for messages in batches:
                for model in self._models:
                    model.accept(messages)
            is_drained = all(model.is_drained for model in self._models)
            if (
                time.monotonic() >= deadline
                or sum(model.cells_held for model in self._models) >= _ROUND_CELLS
                or set(readers.group.assignment()) != self._assigned
                or (self._until_caught_up and is_drained and batches)
            ):
                return
            if is_drained and 0 < sum(len(messages.records) for messages in batches) < _QUIET_MESSAGES:
                self.stopping.wait(_POLL_MS / 1000)  # A fetch for every single event would keep a core busy.

    def _connect(self) -> Readers:
        topics = {topic for model in self._models for topic in model.topics}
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
        slowest = dict(
            sorted((own for model in self._models for own in model.stored_offsets()), reverse=True)
        )
        if slowest != self._committed:
            readers.group.commit(slowest)
            self._committed = slowest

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
