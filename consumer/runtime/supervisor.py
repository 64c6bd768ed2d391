"""One model on one replica: follows what is in force, and keeps the model's failures to itself."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

from consumer.changes import switch
from consumer.changes.overlap import TopicAccess
from consumer.changes.parts import running_parts
from consumer.changes.remade import ask_for_comparison
from consumer.changes.seeding import seed
from consumer.changes.sweep import sweep
from consumer.config.events import RegistrySettings
from consumer.config.model import ModelSettings
from consumer.config.reference_file import shared
from consumer.config.spec import ModelSpec
from consumer.errors import (
    BriefWaitError,
    DamagedRecordError,
    DriftgaugeError,
    InputError,
    UnavailableError,
    as_fault,
)
from consumer.kafka.messages import Extents, Messages, Partition, Source
from consumer.runtime.backoff import Backoff
from consumer.runtime.budget import MemoryBudget
from consumer.runtime.claim import Claim
from consumer.runtime.logs import log, log_entries
from consumer.runtime.model_consumer import ModelConsumer, SendDeadLetters, decoders_of
from consumer.state import in_force, monitoring_log, replicas
from consumer.state.in_force import InForce
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import wall_clock

_SEEDING_SECONDS = 0.5
_SWEEP_SECONDS = 3600.0


@dataclass(frozen=True)
class Replica:
    """What all the models of one process share."""

    name: str
    lease: int
    store: Store
    registry: RegistrySettings | None
    open_source: Callable[[], Source]
    """One outside the consumer group."""
    send_dead_letters: SendDeadLetters
    until_caught_up: bool
    reread: Callable[[str], ModelSettings] | None = None
    """A model's settings, as its files stand now."""
    budget: MemoryBudget = field(default_factory=MemoryBudget)


class Supervisor:
    """A round is `look`, then `advance`. Between rounds, `accept` takes messages."""

    def __init__(
        self,
        replica: Replica,
        model: str,
        settings: ModelSettings | InputError,
        part: ModelSpec | None = None,
    ) -> None:
        """A part is given its spec, where a model reads its file.

        With an error in place of its settings, a model goes on under those in force, if it has any.
        """
        self.model, self._replica, self._store, self._settings = model, replica, replica.store, settings
        self.consumer: ModelConsumer | None = None
        """None while this replica cannot count under what is in force."""
        self.is_finished = False
        """With `until_caught_up`: all that the topics held at the start has been evaluated."""
        self.fault: DriftgaugeError | None = None
        """The latest failure, if waiting will not mend it."""
        self._claim = Claim(replica.store, model, replica.name, replica.lease)
        self._backoffs = {"reference": Backoff(), "store": Backoff(), "registry": Backoff()}
        self._topic_errors: list[UnavailableError] = []
        self.parts: dict[str, ModelSpec] = {}
        """Those that should run beside it, by version."""
        self._own, self._is_retired = part, bool(part and part.is_retired)
        self._stored: InForce | None = None
        self._revision: bytes | None = None
        self._last_spec: ModelSpec | None = None
        self._seeding: Iterator[None] | None = None
        self._seeded: ModelSettings | None = None
        """The settings of the generation that is being made."""
        self._sweep_at, self._parts_until = 0.0, inf
        if part is None:
            self._load()

    @property
    def topics(self) -> set[str]:
        """Those that are read."""
        return set(self.consumer.topics) if self.consumer else set()

    @property
    def own_topics(self) -> list[str]:
        """The events', then any labels'. None if the own settings cannot be read."""
        return [] if isinstance(self._settings, InputError) else self._settings.topics

    @property
    def asked_topics(self) -> set[str]:
        """Those whose extents a deploy or a seeding needs."""
        return {*self.own_topics, *self._awaited_topics}

    @property
    def _awaited_topics(self) -> list[str]:
        return self._seeded.topics if self._seeded else self.own_topics

    @property
    def errors(self) -> list[UnavailableError]:
        """What this model cannot use now."""
        return [*self._topic_errors, *(backoff.error for backoff in self._backoffs.values() if backoff.error)]

    @property
    def problems(self) -> dict[str, str]:
        """One line for each dependency, and for settings that cannot come into force."""
        lines = {error.dependency: str(error) for error in self.errors}
        obstacle = self._claim.obstacle
        return lines | ({"settings": f"{self.model}: {obstacle}"} if obstacle else {})

    def look(self) -> bool:
        """Follow the store, if it answers. It comes before asking Kafka, so no offset is past its extent."""
        if self._own is None and not self._backoffs["reference"].is_waiting:
            self._load(self._replica.reread)
        if not self._backoffs["store"].is_waiting:
            with self._contained("store", is_proof=False):  # A full store can still be read.
                return self._look()
        return False

    def advance(
        self, extents: Extents, share: Collection[Partition], observed_at: int, *, last: bool
    ) -> bool:
        """Commit what was read, and evaluate. False if another round should follow at once."""
        consumer, stored, is_idle = self.consumer, self._stored, True
        assert stored is not None
        topics = self.topics or set(self._awaited_topics[:1])
        self._topic_errors = [error for topic, error in extents.errors.items() if topic in topics]
        existing = [partition for partition in extents.partitions if partition.topic in topics]
        share = [partition for partition in share if partition.topic in topics]
        with self._contained("store"):
            is_reading = consumer or stored.seeding
            asked = self.topics | self.asked_topics
            own = {
                partition: extent
                for partition, extent in extents.partitions.items()
                if partition.topic in asked
            }
            if not last and self._claim.renew(stored, own, share if is_reading else None):
                return False
            assigned = self._claim.partitions(existing, share)
            if stored.seeding:
                is_first = self._claim.is_first(stored.seeding.topic_ids)
                return last or bool(self._topic_errors) or not is_first or self._seed(extents)
            if consumer:
                is_idle = consumer.commit(extents, assigned, self._replica.send_dead_letters, last=last)
                if not last and (topic_ids := consumer.remade_topics(self._claim.is_seen)):
                    ask = partial(ask_for_comparison, spec=consumer.spec, topic_ids=topic_ids)
                    transact(self._store, self.model, ask)
                    return False
                self._claim.note(*consumer.notes)
                for obstacle in consumer.obstacles.errors.values():
                    self._topic_errors.append(obstacle)
                    if not isinstance(obstacle, BriefWaitError):
                        self.fault = obstacle
                finishing = self._replica.until_caught_up and self._has_caught_up(consumer, extents)
                if not last and (finishing or consumer.is_evaluator(assigned)):
                    with self._replica.budget.evaluating(consumer):
                        has_more = consumer.evaluate(observed_at, finishing=finishing)
                    self.is_finished, is_idle = finishing and not has_more, is_idle and not has_more
                    self._sweep()
        return is_idle

    def wants(self) -> Iterable[tuple[Partition, int]]:
        return self.consumer.wants() if self.consumer and self._can_read else ()

    def accept(self, messages: Messages) -> None:
        if (consumer := self.consumer) and consumer.awaits(messages) and self._can_read:
            with self._contained("registry"):
                consumer.accept(messages)
            if self._replica.budget.must_commit(consumer):
                with self._contained("store"):
                    consumer.commit_rows(self._replica.send_dead_letters)

    @property
    def _can_read(self) -> bool:
        return not (self._backoffs["store"].error or self._backoffs["registry"].is_waiting)

    def close(self) -> None:
        if not self._backoffs["store"].error:
            self._claim.release()

    def _load(self, reread: Callable[[str], ModelSettings] | None = None) -> None:
        """Until it has once succeeded. The mistake may lie in the settings as well as in the reference."""
        with self._contained("reference"):
            if reread:
                self._settings = reread(self.model)
            if isinstance(self._settings, InputError):
                raise InputError(str(self._settings))
            own = ModelSpec.from_file(self.model, self._settings)
            decoders_of(own, self._replica.registry)
            reference = shared(own.reference, own.reference.id)
            # Made anew, to let go of the calibration: only the spec in force judges anything.
            self._own, self._revision = replace(own, reference=reference, was_checked=True), None

    def _look(self) -> bool:
        transaction = Transaction(self._store, self.model)
        transaction.get_many([in_force.KEY, replicas.KEY, *(self.consumer.keys if self.consumer else ())])
        if (revision := transaction.get(in_force.KEY)) is None:
            return self._start() and self._look()
        if revision != self._revision or wall_clock() >= self._parts_until:
            try:
                self._follow(transaction)
            except DamagedRecordError as error:
                self._restore_reference(error)
                return False
            self._revision = revision
        self._claim.see(transaction)
        if self.consumer:
            self.consumer.look(transaction)
        return True

    def _start(self) -> bool:
        """On an empty store. If it was emptied, what was in force is put back, a promotion included."""
        if (spec := self._last_spec or self._own) is None:
            return False
        links = self._stored.replaced if self._stored else {}
        replaced = {
            old: spec.reference.id
            for old in links
            if self._stored and self._stored.successor(old) == spec.reference.id
        }

        def start(transaction: Transaction) -> list[monitoring_log.LogEntry]:
            text = "the store was emptied: rebuilding from what Kafka still holds; the earlier log is lost"
            is_news = self._stored and not transaction.get(in_force.KEY)
            emptied = [monitoring_log.append(transaction, "data", text)] if is_news else []
            return emptied + switch.start(transaction, spec, replaced, wall_clock())

        log_entries(self.model, transact(self._store, self.model, start))
        return True

    def _follow(self, transaction: Transaction) -> None:
        self.consumer, self._seeding, self._sweep_at, self.is_finished = None, None, 0.0, False
        stored = self._stored = in_force.require(transaction)
        self._claim.compare(transaction, self._own, stored)
        self._seeded, now = None, wall_clock()
        self._parts_until = min(
            (own.until for own in stored.retired.values() if own.until > now), default=inf
        )
        try:
            if stored.seeding:
                made = stored.generations[-1] if stored.seeding.topic_ids else stored
                self._seeded = in_force.parse_settings(made.settings)
                return
            self._last_spec = spec = in_force.require_spec(transaction)
            spec = replace(spec, is_retired=True, was_checked=True) if self._is_retired else spec
            self.parts = running_parts(transaction, spec, now)
            self.consumer = ModelConsumer(
                self._store, spec, self._replica.registry, self._replica.until_caught_up
            )
            self._replica.budget.admit(self.consumer)
        except InputError as error:  # Their holder reads for this replica, and if it goes, so do they.
            self._claim.note(f"it cannot count under the settings in force: {error}")

    def _restore_reference(self, error: DamagedRecordError) -> None:
        """A reference's id is a hash of its content, so the file's can stand in. Other damage is raised."""
        own = self._own
        if own is None or error.key != in_force.REFERENCES + own.reference.id:
            raise error
        transact(self._store, self.model, lambda t: in_force.write_reference(t, own.reference))
        log.warning(
            "the record %s was damaged, and is restored from the file", error.key, extra={"model": self.model}
        )

    def _seed(self, extents: Extents) -> bool:
        """For a while, so that other models get their turn. It always asks for another round."""
        if self._stored and self._stored.seeding and self._stored.seeding.is_mistake:
            undo = partial(switch.undo_move, extents=extents.partitions)
            log_entries(self.model, transact(self._store, self.model, undo))
            return False
        kafka = TopicAccess(self._replica.open_source, self._replica.registry)
        steps = self._seeding or seed(self._store, self.model, extents.partitions, kafka)
        deadline = time.monotonic() + _SEEDING_SECONDS
        self._seeding = None  # An attempt that fails begins again.
        if any(time.monotonic() > deadline for _ in steps):
            self._seeding = steps
        return False

    def _sweep(self) -> None:
        if time.monotonic() >= self._sweep_at:
            transact(self._store, self.model, lambda transaction: sweep(transaction, wall_clock()))
            self._sweep_at = time.monotonic() + _SWEEP_SECONDS

    def _has_caught_up(self, consumer: ModelConsumer, extents: Extents) -> bool:
        known = {*extents.errors, *(partition.topic for partition in extents.partitions)}
        for topic in set(self.own_topics[:1]) - known:
            self.fault = DriftgaugeError(f"the topic {topic} does not exist")
        return not self._topic_errors and consumer.has_caught_up() and self._claim.has_lost_or_won()

    @contextmanager
    def _contained(self, dependency: str, *, is_proof: bool = True) -> Iterator[None]:
        """Whatever goes wrong becomes this model's error, and is tried again. The other models go on."""
        backoff = self._backoffs[dependency]
        with backoff.attempt(is_proof=is_proof):
            try:
                yield
            except UnavailableError:
                raise
            except Exception as error:
                self.fault = as_fault(self.model, error)
                if self.fault is not error and backoff.error is None:
                    log.exception("unexpected failure", extra={"model": self.model})
                raise UnavailableError(dependency, str(self.fault)) from None
