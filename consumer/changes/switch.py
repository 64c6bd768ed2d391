"""Puts settings and references in force: for a replica, and for a command."""

import time
from collections.abc import Mapping
from math import inf

from consumer.alerts.evaluator import HEARTBEAT
from consumer.alerts.parked import ParkedAlerts
from consumer.changes.parts import part_changes, place_parts, retire_parts
from consumer.changes.room import lack_of_room
from consumer.changes.seeding import hand_over, new_prefix, seed
from consumer.changes.transition import Carry, Retained, Transition, counted_by, plan_transition
from consumer.config.spec import ModelSpec, Retention
from consumer.errors import InputError
from consumer.kafka.messages import Extent, Partition
from consumer.state import in_force, known_events, monitoring_log
from consumer.state.evaluation import read_evaluation
from consumer.state.in_force import Generation, InForce, Seeding
from consumer.state.monitoring_log import EntryKind, LogEntry
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, wall_clock
from sketches.reference import Reference

GRACE = 7 * DAY
"""How long what earlier settings kept stays kept."""
_TWO_ROUNDS_SECONDS = 2.5


def start(
    transaction: Transaction,
    spec: ModelSpec,
    replaced: Mapping[str, str] | None = None,
    since: int | None = None,
) -> list[LogEntry]:
    """For a model that the store does not know. If it does, nothing changes."""
    if in_force.read(transaction):
        return []
    settings = in_force.settings_document(spec.settings)
    generations = [Generation("", settings, spec.reference.id)]
    in_force.write(
        transaction,
        InForce(settings, spec.reference.id, since, generations, replaced=dict(replaced or {})),
    )
    in_force.write_reference(transaction, spec.reference)
    text = f"reference {spec.reference.id} is in force"
    if spec.version is None:  # A part has been placed.
        text += "; counting from the earliest offsets in Kafka"
    return [
        monitoring_log.append(transaction, "reference", text),
        *known_events.log_declared(transaction, {}, spec),
    ]


def resolved(transaction: Transaction, stored: InForce, spec: ModelSpec) -> ModelSpec:
    """A spec from files, with any reference that a command has put in the place of the file's."""
    successor = stored.successor(spec.reference.id)
    if successor == spec.reference.id:
        return spec
    return ModelSpec(spec.model, spec.settings, in_force.read_reference(transaction, successor))


def describe(
    transaction: Transaction, stored: InForce, spec: ModelSpec, transition: Transition
) -> list[tuple[EntryKind, str]]:
    """What deploying this spec changes, as lines for the log."""
    changes: list[tuple[EntryKind, str]] = []
    if spec.reference.id != stored.reference_id:
        old = in_force.read_reference(transaction, stored.reference_id)
        of_parts = part_changes(old, spec.reference)
        is_recalibrated = spec.reference.baseline_id == old.baseline_id and not of_parts
        text = "; ".join([f"reference {spec.reference.id} from the file replaces {old.id}", *of_parts])
        changes.append(("calibration" if is_recalibrated else "reference", text))
    if differences := in_force.differences(stored.settings, in_force.settings_document(spec.settings)):
        changes.append(("settings", "; ".join(differences)))
    return [
        *changes[:-1],
        *((kind, f"{text}; {_effect(stored, spec, transition)}") for kind, text in changes[-1:]),
    ]


def deploy(
    transaction: Transaction,
    spec: ModelSpec,
    extents: Mapping[Partition, Extent],
    mistaken_since: float = inf,
) -> list[LogEntry]:
    """Put a replica's settings and reference in force. If that sets `seeding`, any replica can go on."""
    stored = in_force.require(transaction)
    transition = plan_transition(transaction, stored, spec, extents, mistaken_since)
    if not (changes := describe(transaction, stored, spec, transition)):
        if stored.file_reference_id:
            in_force.write(transaction, stored)
        return []
    if spec.reference.id != stored.reference_id:
        is_rollback = stored.earlier[-1:] == [spec.reference.id]
        stored.earlier = stored.earlier[:-1] if is_rollback else [*stored.earlier, stored.reference_id]
    declarations = known_events.log_declared(transaction, stored.settings, spec)
    _apply(transaction, stored, spec, transition)
    return [*declarations, *(monitoring_log.append(transaction, kind, text) for kind, text in changes)]


def try_again(transaction: Transaction, no_room_at: int, extents: Mapping[Partition, Extent]) -> None:
    """The change that had no room then, unless another replica has taken it up."""
    stored = in_force.require(transaction)
    if stored.no_room_at == no_room_at and not stored.seeding:
        _begin_anew(transaction, stored, extents)


def undo_move(transaction: Transaction, extents: Mapping[Partition, Extent]) -> list[LogEntry]:
    """Once the comparison of the topics has found that it was a mistake."""
    stored = in_force.require(transaction)
    if not (stored.seeding and stored.seeding.is_mistake):
        return []
    _begin_anew(transaction, stored, extents, mistaken_since=0)
    text = "the topic that was read meanwhile had not taken over the traffic, so nothing of it is kept"
    return [monitoring_log.append(transaction, "data", text)]


def switch_reference(
    store: Store,
    model: str,
    reference: Reference | None,
    retained: Retained = None,
    *,
    kind: EntryKind,
    text: str,
    author: str,
) -> tuple[ModelSpec, str]:
    """To this reference, or without one back to the previous. Returns the new spec, and the log's line."""
    _refuse_beside_earlier_release(store, model)

    def work(transaction: Transaction) -> tuple[ModelSpec, str]:
        stored = in_force.require(transaction)
        if not (reference or stored.earlier):
            raise InputError(f"{model} has no earlier reference to go back to")
        old = stored.reference_id
        chosen = reference or in_force.read_reference(transaction, stored.earlier[-1])
        spec = ModelSpec(model, in_force.parse_settings(stored.settings), chosen)
        transition = plan_transition(transaction, stored, spec, retained)
        line = f"{text}: {chosen.id} replaces {old}; {_effect(stored, spec, transition)}"
        stored.earlier = [*stored.earlier, old] if reference else stored.earlier[:-1]
        # From now on, a replica whose file holds the old one stands for the new one.
        stored.replaced = {
            was: now for was, now in (stored.replaced | {old: chosen.id}).items() if was != chosen.id
        }
        _apply(transaction, stored, spec, transition)
        monitoring_log.append(transaction, kind, line, author=author)
        return spec, line

    spec, line = transact(store, model, work)
    for _ in seed(store, model, retained):
        pass
    obstacle = lack_of_room(in_force.require(Transaction(store, model)))
    return spec, f"{line}; but {obstacle}" if obstacle else line


def _begin_anew(
    transaction: Transaction,
    stored: InForce,
    extents: Mapping[Partition, Extent],
    mistaken_since: float = inf,
) -> None:
    reference = in_force.read_reference(transaction, stored.reference_id)
    spec = ModelSpec(transaction.model, in_force.parse_settings(stored.settings), reference)
    _begin(transaction, stored, plan_transition(transaction, stored, spec, extents, mistaken_since))


def _effect(stored: InForce, spec: ModelSpec, transition: Transition) -> str:
    carry, text = transition.carry, transition.carry.value
    if transition.earlier:
        return f"{Carry.RESUMED.value}, unless the other topic had taken over the traffic"
    if carry is Carry.KEPT:
        return text + ", and CUSUM restarts" * (spec.reference.id != stored.reference_id)
    if carry in (Carry.RESUMED, Carry.EMPTY) or not spec.settings.labels:
        return text
    return f"{text}; {'pending labels are kept' if transition.labels else 'the label join starts empty'}"


def _apply(transaction: Transaction, stored: InForce, spec: ModelSpec, transition: Transition) -> None:
    now, old = wall_clock(), counted_by(transaction, stored.generations[-1])
    if old and (retention := Retention.of(old.settings)).covering(spec.retention) != spec.retention:
        stored.grace.append((now + GRACE, retention))
    if old:
        place_parts(transaction, old, spec)
        retire_parts(transaction, stored, old, spec, now)
    stored.settings, stored.reference_id = in_force.settings_document(spec.settings), spec.reference.id
    stored.no_room_at = None
    _begin(transaction, stored, transition)
    in_force.write_reference(transaction, spec.reference)


def _begin(transaction: Transaction, stored: InForce, transition: Transition) -> None:
    """Gives the stored settings a generation, or sets out to make one."""
    old, stored.seeding = counted_by(transaction, stored.generations[-1]), None
    carry, source = transition.carry, transition.source.generation if transition.source else None
    if source and carry in (Carry.KEPT, Carry.RESUMED):
        source.settings, source.reference_id = stored.settings, stored.reference_id
    if carry in (Carry.RESUMED, Carry.EMPTY):
        chosen = source or Generation(new_prefix(), stored.settings, stored.reference_id)
        resumed = ParkedAlerts.read(transaction, chosen.prefix) or ParkedAlerts(alerts={})
        resumed.until = (read_evaluation(transaction, old).closed or 0) * old.bucket if old else 0
        hand_over(transaction, stored, chosen)
        resumed.write(transaction, chosen.prefix)
    elif source and carry is not Carry.KEPT:
        labels, history, earlier = (
            own.generation.prefix if own else None
            for own in (transition.labels, transition.history, transition.earlier)
        )
        stored.seeding = Seeding(source.prefix, labels, history, earlier)
    if not stored.seeding:
        stored.since, stored.no_room_at = wall_clock(), None
    in_force.write(transaction, stored)


def _refuse_beside_earlier_release(store: Store, model: str) -> None:
    """Writing what is in force upgrades the store, which would stop a service that is not yet upgraded."""
    transaction = Transaction(store, model)
    if in_force.require(transaction).file_reference_id:
        heartbeat = transaction.get(HEARTBEAT)
        time.sleep(_TWO_ROUNDS_SECONDS)
        later = Transaction(store, model)
        if in_force.require(later).file_reference_id and later.get(HEARTBEAT) != heartbeat:
            raise InputError(
                f"an earlier release of driftgauge is serving {model}: upgrade the service first"
            )
