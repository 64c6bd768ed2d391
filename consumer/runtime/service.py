"""The main loop: read, and about once a second commit and evaluate, whatever comes and goes around it."""

import secrets
import socket
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Protocol

from consumer.config.kafka import KafkaSettings
from consumer.config.parts import split_name
from consumer.config.settings import Settings
from consumer.errors import DriftgaugeError, UnavailableError
from consumer.kafka.connect import open_source
from consumer.kafka.messages import Partition, Source
from consumer.outputs.http import serve
from consumer.outputs.view import Problems, problem_lines
from consumer.runtime.backoff import Backoff
from consumer.runtime.dead_letters import DeadLetters
from consumer.runtime.logs import log
from consumer.runtime.model_consumer import ModelConsumer
from consumer.runtime.parts import PartSupervisors
from consumer.runtime.readers import Readers
from consumer.runtime.rereading import Rereader
from consumer.runtime.signals import stop_on_signals
from consumer.runtime.supervisor import Replica, Supervisor
from consumer.store.interface import Store
from consumer.times import SECOND, wall_clock

_ROUND_SECONDS = 1.0
_ROUND_CELLS = 1_500_000
"""A round starts early once this many values wait, which bounds the memory that a backlog takes."""
_POLL_MS = 400
_QUIET_MESSAGES = 100
_FIRST_CONTACT_SECONDS = 10.0
_STUCK_SECONDS = 120.0
_LEAST_LEASE = 6 * SECOND


class OpenSource(Protocol):
    def __call__(self, settings: KafkaSettings, topics: Collection[str], *, grouped: bool) -> Source: ...


class Service:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        *,
        until_caught_up: bool = False,
        open_source: OpenSource = open_source,
        config: Path | None = None,
    ) -> None:
        """Raises if no model at all can be started. One that cannot is read from `config` again."""
        self.stopping = threading.Event()
        self.failures: dict[str, DriftgaugeError] = {}
        """With `until_caught_up`, once it has run: the models that could not work, while others did."""
        self._kafka = settings.kafka
        self._listen, self._runbook_url = settings.listen, settings.alerting.runbook_url
        self._store = store
        self._open_source = open_source
        self._until_caught_up = until_caught_up
        self._dead_letters = DeadLetters(settings.kafka)
        name = f"{socket.gethostname()}/{secrets.token_hex(2)}"
        lease = max(settings.kafka.session_timeout, _LEAST_LEASE)
        replica = Replica(
            name,
            lease,
            store,
            settings.schema_registry,
            lambda: open_source(settings.kafka, [], grouped=False),
            self._dead_letters.send,
            until_caught_up,
            Rereader(config).model if config else None,
        )
        models = settings.models | settings.broken
        self._models = [Supervisor(replica, model, own) for model, own in models.items()]
        """With their parts, once those are known."""
        self._parts = {model: PartSupervisors(replica, model) for model in self._models}
        if all(faults := [model.fault for model in self._models]) and faults[0]:
            raise faults[0]
        self._readers: Readers | None = None
        self._topics: set[str] = set()
        self._absent_topics: set[str] = set()
        self._assigned: set[Partition] = set()
        self._committed: dict[Partition, int] = {}
        self._problems: Problems = {model: {"startup": "starting"} for model in settings.names}
        self._failing_since: dict[Supervisor, float] = dict.fromkeys(self._models, time.monotonic())
        """Of the models that have never worked."""
        self._last_turn = time.monotonic()

    def problems(self) -> Problems:
        return self._problems

    def is_alive(self) -> bool:
        return time.monotonic() - self._last_turn < _STUCK_SECONDS

    @contextmanager
    def serving(self) -> Iterator[str]:
        """Serve HTTP, and take SIGTERM and Ctrl-C as a request to stop. Yields the page's address."""
        stop_on_signals(self.stopping)
        models = [model.model for model in self._parts]
        with serve(
            self._listen, self._store, models, self.problems, self.is_alive, self._runbook_url
        ) as address:
            log.info("the page is at http://%s/ and the metrics at http://%s/metrics", address, address)
            yield f"http://{address}/"

    def run(self) -> None:
        kafka = Backoff()
        try:
            while not self.stopping.is_set():
                self._last_turn = time.monotonic()
                if kafka.is_waiting:
                    self.stopping.wait(_POLL_MS / 1000)
                    continue
                with kafka.attempt():
                    is_idle = self._round()
                    self._report(None)
                    self._read(_ROUND_SECONDS if is_idle else 0)
                self._report(kafka.error)
                if self._until_caught_up:
                    self._stop_when_done(kafka.error)
            if not kafka.error:
                with kafka.attempt():  # What is not committed now is read again at the next start.
                    self._round(last=True)
        finally:
            for model in self._models:
                model.close()
            self._dead_letters.close()
            if self._readers:
                self._readers.close()

    def _round(self, *, last: bool = False) -> bool:
        """Commit and evaluate every model. True when nothing is left to do but read."""
        looked = []
        for model in self._each_supervisor():
            self._last_turn = time.monotonic()  # A model may wait seconds for a store that hangs.
            if (not model.errors if last else not self.stopping.is_set()) and model.look():
                looked.append(model)
        self._models = list(self._each_supervisor())
        readers, asked = self._connect(), self._topics.union(*(model.asked_topics for model in self._models))
        observed_at, extents = wall_clock(), readers.group.extents(asked)
        self._note_absent(asked - {*extents.errors, *(partition.topic for partition in extents.partitions)})
        self._assigned = set(readers.group.assignment())
        idle = [model.advance(extents, self._assigned, observed_at, last=last) for model in looked]
        if self._until_caught_up and all(model.is_finished for model in self._models):
            self.stopping.set()
        readers.follow(want for model in self._models for want in model.wants())
        self._tell_group(readers)
        return all(idle)

    def _each_supervisor(self) -> Iterator[Supervisor]:
        """Lazily, so that a model's look at the store decides which parts come after it."""
        for model, parts in self._parts.items():
            yield model
            yield from parts.follow()

    def _stop_when_done(self, shared: UnavailableError | None) -> None:
        """Once each model has finished or failed. Raises if all have failed."""
        failures: dict[str, DriftgaugeError] = {}
        for model in self._models:
            errors = [shared, *model.errors] if shared else model.errors
            if not errors:
                self._failing_since.pop(model, None)
            has_given_up = time.monotonic() - self._failing_since.get(model, inf) > _FIRST_CONTACT_SECONDS
            if model.fault or has_given_up:
                failures.setdefault(split_name(model.model)[0], model.fault or errors[0])
            elif not model.is_finished:
                return
        if len(failures) == len(self._parts):
            raise next(iter(failures.values()))
        self.failures = failures
        self.stopping.set()

    @property
    def _consumers(self) -> list[ModelConsumer]:
        return [model.consumer for model in self._models if model.consumer]

    def _read(self, seconds: float) -> None:
        """Until the next round is due."""
        readers, deadline = self._connect(), time.monotonic() + seconds
        while not self.stopping.is_set():
            batches = readers.poll(_POLL_MS if seconds else 0)
            for messages in batches:
                for model in self._models:
                    model.accept(messages)
            is_drained = all(consumer.is_drained for consumer in self._consumers)
            if (
                time.monotonic() >= deadline
                or sum(consumer.cells_held for consumer in self._consumers) >= _ROUND_CELLS
                or set(readers.group.assignment()) != self._assigned
                or (self._until_caught_up and is_drained and batches)
            ):
                return
            if is_drained and 0 < sum(len(messages.records) for messages in batches) < _QUIET_MESSAGES:
                self.stopping.wait(_POLL_MS / 1000)  # A fetch for every single event would keep a core busy.

    def _connect(self) -> Readers:
        topics = {topic for model in self._models for topic in model.topics or model.own_topics[:1]}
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
            sorted((own for consumer in self._consumers for own in consumer.stored_offsets()), reverse=True)
        )
        if slowest != self._committed:
            readers.group.commit(slowest)
            self._committed = slowest

    def _note_absent(self, topics: set[str]) -> None:
        for topic in sorted(topics - self._absent_topics):
            log.warning("the topic %s does not exist: waiting for it", topic)
        self._absent_topics = topics

    def _report(self, shared: UnavailableError | None) -> None:
        """Logs each change once, not each attempt, and not once for each model."""
        of_all = {shared.dependency: str(shared)} if shared else {}
        problems = {
            model.model: {k: v for own in (*parts.running, model) for k, v in own.problems.items()} | of_all
            for model, parts in self._parts.items()
        }
        before, now = problem_lines(self._problems), problem_lines(problems)
        for dependency, line in now:
            if (dependency, line) not in before:
                log.error("%s; trying again", line, extra={"dependency": dependency})
        if before and not now:
            log.info("ready: reading %s", ", ".join(sorted(self._topics)))
        self._problems = problems
