"""What deploying a settings file would do, found out without writing anything."""

from collections.abc import Mapping
from contextlib import closing

from pydantic import BaseModel

from consumer.changes import switch
from consumer.changes.transition import counted_by, plan_transition
from consumer.config.settings import Settings
from consumer.config.spec import ModelSpec
from consumer.counting.commit import Batch
from consumer.errors import DamagedRecordError, InputError
from consumer.kafka.connect import open_source
from consumer.kafka.messages import Extent, Extents, Partition, Source
from consumer.runtime.mismatch import MismatchCheck
from consumer.runtime.model_consumer import decoders_of
from consumer.state import in_force
from consumer.state.checkpoints import Checkpoint, Feed
from consumer.state.in_force import InForce
from consumer.state.replicas import read_replicas
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import wall_clock
from driftgauge.project import connect_if_any
from driftgauge.topics.reading import TopicReader, newest

_SAMPLED_MESSAGES = 5000
_PATIENCE_SECONDS = 10


class ModelCheck(BaseModel):
    errors: list[str] = []
    warnings: list[str] = []
    changes: list[str] | None = None
    """None where it was not compared with what is in force."""


def check_settings(settings: Settings, *, offline: bool) -> dict[str, ModelCheck]:
    checks, specs = {name: ModelCheck() for name in settings.models}, []
    for name, own in settings.models.items():
        try:
            spec = ModelSpec.from_file(name, own)
            decoders_of(spec, settings.schema_registry)
            specs.append(spec)
        except InputError as error:
            checks[name].errors.append(str(error))
    if offline or not specs:
        return checks
    with connect_if_any(settings) as store, closing(open_source(settings.kafka, [], grouped=False)) as source:
        for spec in specs:
            try:
                checks[spec.model] = _against_service(settings, spec, store, source)
            except (InputError, DamagedRecordError) as error:
                checks[spec.model].errors.append(str(error))
    return checks


def _against_service(settings: Settings, spec: ModelSpec, store: Store | None, source: Source) -> ModelCheck:
    extents, transaction = source.extents(spec.topics), store and Transaction(store, spec.model)
    doubts = _doubts(settings, spec, source, extents)
    if not (transaction and (stored := in_force.read(transaction))):
        return ModelCheck(warnings=doubts, changes=["a new model: counting starts from the earliest offsets"])
    check = _changes(transaction, stored, spec, extents.partitions)
    # A new model may well have no traffic yet. One that is counted today has.
    old = counted_by(transaction, stored.generations[-1]) if doubts and check.changes else None
    is_worse = old and len(_doubts(settings, old, source, source.extents(old.topics))) < len(doubts)
    (check.errors if is_worse else check.warnings).extend(doubts)
    return check


def _changes(
    transaction: Transaction, stored: InForce, own: ModelSpec, extents: Mapping[Partition, Extent]
) -> ModelCheck:
    spec, warnings = switch.resolved(transaction, stored, own), []
    transition = plan_transition(transaction, stored, spec, extents)
    changes = [text for _, text in switch.describe(transaction, stored, spec, transition)]
    if spec.reference.id != own.reference.id:
        warnings.append(
            f"the file holds reference {own.reference.id}, so {spec.reference.id} takes its place"
        )
    holds = in_force.settings_id(in_force.settings_document(own.settings)), own.reference.id
    if changes and not read_replicas(transaction).is_newest(holds, stored, wall_clock()):
        warnings.append("these were in force before: they come back once no replica holds later ones")
    if stored.file_reference_id:
        changes.append("the store is upgraded, and replicas of the earlier release stop")
    return ModelCheck(warnings=warnings, changes=changes)


def _doubts(settings: Settings, spec: ModelSpec, source: Source, extents: Extents) -> list[str]:
    """Where the topics, or the latest events, do not fit the settings."""
    known = {*extents.errors, *(partition.topic for partition in extents.partitions)}
    doubts = [f"the topic {topic} does not exist" for topic in spec.topics if topic not in known]
    if doubts := doubts + [str(error) for error in extents.errors.values()]:
        return doubts
    reader = TopicReader(source, spec.settings.topic)
    decoder, batches = decoders_of(spec, settings.schema_registry)["events"], []
    for messages in reader.read(newest(reader.retained(), _SAMPLED_MESSAGES), _PATIENCE_SECONDS):
        feed, rows = Feed("events", messages.partition), decoder.decode(messages)
        batches.append(Batch.of(spec, feed, Checkpoint(0), messages.end, rows, wall_clock()))
    return list(MismatchCheck(spec).see(batches, is_all=True))
