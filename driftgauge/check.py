"""What deploying a settings file would do, found out without writing anything."""

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import compress, takewhile

import numpy as np
from pydantic import BaseModel, Field

from consumer.changes import switch
from consumer.changes.remade import remade_streams
from consumer.changes.room import lack_of_room
from consumer.changes.transition import counted_by, plan_transition
from consumer.config.idle import dormant
from consumer.config.kafka import KafkaSettings
from consumer.config.parts import of_version
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.counting.commit import Batch
from consumer.errors import DamagedRecordError, InputError
from consumer.kafka.connect import open_source
from consumer.kafka.messages import Extent, Extents, Messages, Partition, Source
from consumer.kafka.ranges import newest, read_ranges
from consumer.runtime.mismatch import Mismatch, MismatchCheck
from consumer.runtime.model_consumer import decoders_of
from consumer.state import in_force
from consumer.state.checkpoints import Checkpoint, Feed, all_checkpoints
from consumer.state.in_force import InForce
from consumer.state.replicas import held_ids, read_replicas
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.text import listed
from consumer.times import wall_clock
from driftgauge.export.differences import Deployed
from driftgauge.project import connect_if_any
from driftgauge.topics.reading import TopicReader

_SAMPLED_MESSAGES = 5000
_TOPICS_AT_ONCE = 4
_PATIENCE_SECONDS = 10


class ModelCheck(BaseModel):
    errors: list[str] = []
    warnings: list[str] = []
    changes: list[str] | None = None
    """None where it was not compared with what is in force."""
    differs: bool = Field(default=False, exclude=True)
    """The files hold other settings, or another reference, than those in force."""


class _Topics(ExitStack):
    """Models that share a topic, and a model's versions, are tried on one reading of it."""

    def __init__(self, kafka: KafkaSettings, topics: Iterable[str]) -> None:
        """`topics` are those that will be asked for, in about that order."""
        super().__init__()
        self._unread = list(dict.fromkeys(topics))
        self._sources = [
            self.enter_context(closing(open_source(kafka, [], grouped=False)))
            for _ in self._unread[:_TOPICS_AT_ONCE]
        ]
        self._read: dict[str, Future[list[Messages]]] = {}
        self.extents = self._sources[0].extents

    def latest(self, topic: str) -> list[Messages]:
        """Reading is mostly waiting, so the next topics are read too. A failure waits for its turn."""
        if topic not in self._read:
            unread = [topic, *(other for other in self._unread if other != topic)]
            self._unread = unread[len(self._sources) :]
            self._read = dict(list(self._read.items())[-_TOPICS_AT_ONCE:])
            with ThreadPoolExecutor(_TOPICS_AT_ONCE) as pool:
                for source, own in zip(self._sources, unread, strict=False):
                    self._read[own] = pool.submit(_latest, source, own)
        return self._read[topic].result()


def _latest(source: Source, topic: str) -> list[Messages]:
    left = dict(newest(TopicReader(source, topic).retained(), _SAMPLED_MESSAGES))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    polls = takewhile(lambda _: time.monotonic() < deadline, read_ranges(source, topic, left))
    return [messages for batches in polls for messages in batches]


def check_settings(settings: Settings, *, offline: bool) -> dict[str, ModelCheck]:
    checks, specs = {name: ModelCheck() for name in settings.models}, []
    checks |= {name: ModelCheck(errors=[str(error)]) for name, error in settings.broken.items()}
    for name, own in settings.models.items():
        try:
            spec = ModelSpec.from_file(name, own)
            decoders_of(spec, settings.schema_registry)
            specs.append(spec)
            checks[name].warnings = _of_the_files(spec) if offline else []
        except InputError as error:
            checks[name].errors.append(str(error))
    if offline or not specs:
        return checks
    specs.sort(key=lambda spec: spec.settings.topics)
    names = (topic for spec in specs for topic in spec.settings.topics)
    with connect_if_any(settings) as store, _Topics(settings.kafka, names) as topics:
        for spec in specs:
            try:
                checks[spec.model] = _against_service(settings, spec, store, topics)
            except (InputError, DamagedRecordError) as error:
                checks[spec.model].errors.append(str(error))
    return checks


def _against_service(settings: Settings, spec: ModelSpec, store: Store | None, topics: _Topics) -> ModelCheck:
    extents = topics.extents(spec.settings.topics)
    transaction = store and Transaction(store, spec.model)
    mismatches = _mismatches(settings, spec, topics, extents)
    if not (transaction and (stored := in_force.read(transaction))):
        return ModelCheck(
            warnings=[*(mismatch.text for mismatch in mismatches), *_of_the_files(spec)],
            changes=["a new model: counting starts from the earliest offsets"],
        )
    check = _changes(transaction, stored, spec, extents.partitions)
    # A new model may well have no traffic yet. One that is counted today must not lose what works.
    old = counted_by(transaction, stored.generations[-1]) if mismatches and check.changes else None
    known = _mismatches(settings, old, topics, topics.extents(old.settings.topics)) if old else mismatches
    for mismatch in mismatches:
        is_known = any(other.covers(mismatch) for other in known)
        (check.warnings if is_known else check.errors).append(mismatch.text)
    return check


def _changes(
    transaction: Transaction, stored: InForce, own: ModelSpec, extents: Mapping[Partition, Extent]
) -> ModelCheck:
    spec = switch.resolved(transaction, stored, own)
    warnings = _of_the_files(spec)
    transition = plan_transition(transaction, stored, spec, extents)
    changes = [text for _, text in switch.describe(transaction, stored, spec, transition)]
    deployed = Deployed(transaction, stored)
    successor = deployed.settled(spec.reference)
    differs = successor.id != deployed.reference().id or bool(deployed.differences(own.settings))
    if successor.id != own.reference.id:
        warnings.append(
            f"the file holds reference {own.reference.id}, so {successor.id} takes its place; "
            "`driftgauge export` writes it there"
        )
    if no_room := lack_of_room(stored):
        warnings.append(no_room)
    holds = held_ids(own)
    if changes and not read_replicas(transaction).is_newest(holds, stored, wall_clock()):
        warnings.append("these were in force before: they come back once no replica holds later ones")
    counted = counted_by(transaction, stored.generations[-1])
    if counted and remade_streams(all_checkpoints(transaction, counted), extents):
        changes.append("a topic has another id, as in another cluster; what it repeats is not counted again")
    if stored.file_reference_id:
        changes.append("the store is upgraded, and replicas of the earlier release stop")
    return ModelCheck(warnings=warnings, changes=changes, differs=differs)


def _of_the_files(spec: ModelSpec) -> list[str]:
    return [*dormant(spec.settings, spec.reference), *_uncalibrated(spec)]


def _uncalibrated(spec: ModelSpec) -> list[str]:
    """What a calibrated model watches without having learned it. One thin slice of a segment is no news."""
    if spec.reference.calibration is None:
        return []
    normal, layout = spec.calibration.normal, spec.layout
    judged, calibrated = (
        cells.reshape(normal.indicators.shape) for cells in (normal.indicators.judged, normal.calibrated)
    )
    columns = np.array([segment.column for segment in layout.segments for _ in segment.names], object)
    features = list(compress(layout.names, judged[0] & ~calibrated[0]))
    learned = set(columns[calibrated[1:].any(axis=1)])
    segments = [column for column in columns[judged[1:].any(axis=1)] if column not in learned]
    return [
        f"not calibrated, so less sensitive for its first days: the {kind}{'s' * (len(set(names)) > 1)} "
        f"{listed(names)}; "
        "it calibrates itself, or run `driftgauge calibrate` on a file"
        for kind, names in (("feature", features), ("segment", segments))
        if names
    ]


def _mismatches(settings: Settings, spec: ModelSpec, topics: _Topics, extents: Extents) -> list[Mismatch]:
    """Where the topics, or their latest messages, do not fit the settings."""
    decoders = decoders_of(spec, settings.schema_registry)
    found, batches = [], []
    for (stream, decoder), topic in zip(decoders.items(), spec.settings.topics, strict=True):
        if topic in extents.errors:
            found.append(Mismatch(stream, str(extents.errors[topic])))
        elif all(partition.topic != topic for partition in extents.partitions):
            found.append(Mismatch(stream, f"the topic {topic} does not exist"))
        else:
            for messages in topics.latest(topic):
                feed, (rows, troubles) = Feed(stream, messages.partition), decoder.decode_now(messages)
                waits = {Mismatch(stream, str(one)) for one in troubles.values() if not one.is_absent}
                found += sorted(waits.difference(found))
                batches.append(Batch.of(spec, feed, Checkpoint(0), messages.end, rows, wall_clock()))
    found += MismatchCheck(spec).see(batches, is_all=True)
    for version, part in spec.parts.items():
        own = (m for m in _mismatches(settings, part, topics, extents) if m.columns)
        found += [m._replace(text=of_version(version, m.text)) for m in own]
    return found
