"""Makes a new generation from an earlier one, in steps that are each small enough for one transaction.

Each attempt writes under a prefix of its own, and only its last step puts that prefix in force. One that
crashes, or is overtaken, leaves only keys for the sweep.
"""

import secrets
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from consumer.alerts.active import ActiveAlerts
from consumer.alerts.evaluator import Heartbeat, read_heartbeat, write_heartbeat
from consumer.alerts.parked import ParkedAlerts
from consumer.changes.carry_counters import CounterCarrier, SeedingStep
from consumer.changes.carry_labels import carry_labels, were_misread
from consumer.changes.overlap import Overlap, TopicAccess
from consumer.changes.remade import adopt, remade_streams
from consumer.changes.repeats import read_repeats, write_repeats
from consumer.changes.room import postpone, trial_of_room
from consumer.changes.takeover import counted_traffic
from consumer.changes.transition import Carry, Retained, carry_between, kept_generations
from consumer.config.spec import ModelSpec
from consumer.errors import StoreFullError, UnavailableError
from consumer.state import in_force
from consumer.state.checkpoints import Stream, all_checkpoints
from consumer.state.in_force import Generation, InForce
from consumer.state.totals import read_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, wall_clock

GENERATIONS = "generation/"
_PROGRESS = "seeded"
_REPEATS_KEPT = DAY
"""Once evaluation is this far past a move, later generations need not know of it."""


def new_prefix() -> str:
    return f"{GENERATIONS}{secrets.token_hex(4)}/"


def seed(store: Store, model: str, retained: Retained, kafka: TopicAccess | None = None) -> Iterator[None]:
    """Yields after each step. It ends early if what is in force changes, or if the store has no room.

    Counting again needs to know what Kafka holds, and another topic has to be read. Without that, it is left
    to a replica.
    """
    first = Transaction(store, model)
    stored, revision = in_force.require(first), first.get(in_force.KEY)
    if not (seeding := stored.seeding):
        return
    grace = tuple(retention for _, retention in stored.grace)
    kept = {own.generation.prefix: own for own in kept_generations(first, stored)}
    old, labels, history = (
        None if prefix is None else replace(kept[prefix].spec, grace=grace)
        for prefix in (seeding.source, seeding.labels, seeding.history)
    )
    assert old is not None
    reference = in_force.read_reference(first, stored.reference_id)
    new = ModelSpec(model, in_force.parse_settings(stored.settings), reference, None, new_prefix(), grace)
    if seeding.topic_ids:  # The settings may be those of a change that waits for room.
        new = replace(old, generation=new.generation)
    if retained is None and carry_between(old, new) is Carry.REFILLED:
        return
    earlier: dict[Stream, ModelSpec] = {"events": old, "labels": labels} if labels else {"events": old}
    moved = [stream for stream, spec in earlier.items() if _has_moved(stream, spec, new, retained)]
    remade = [s for s in remade_streams(all_checkpoints(first, old), retained or {}) if s not in moved]
    if (moved or remade or seeding.topic_ids) and kafka is None:
        return
    overlaps: list[Overlap] = []

    def compare(stream: Stream, specs: tuple[ModelSpec, ModelSpec]) -> Generator[SeedingStep, None, Overlap]:
        assert kafka
        transaction = Transaction(store, model)
        checkpoints = all_checkpoints(transaction, old)
        if stream == "labels" and were_misread(transaction, *specs):
            checkpoints = {}
        with closing(kafka.open()) as source:
            overlaps.append(overlap := Overlap(source, kafka.registry, specs, stream, checkpoints))
            for _ in overlap.find(store, is_going_back=seeding.earlier is not None and stream in moved):
                yield partial(_beat, compared=sum(own.compared for own in overlaps), left=overlap.left)
        return overlap

    def steps() -> Iterator[SeedingStep]:
        for stream in remade:
            overlap = yield from compare(stream, (old, old))
            assert overlap.repeats
            yield partial(adopt, spec=old, stream=stream, repeats=overlap.repeats, starts=overlap.starts)
        if seeding.topic_ids:
            yield _go_on
            return
        moves: dict[Stream, Overlap] = {}
        for stream in moved:
            moves[stream] = yield from compare(stream, (earlier[stream], new))
        returning = None if seeding.earlier is None else kept[seeding.earlier]
        if (
            returning
            and moves
            and all(own.was_mistake(counted_traffic(store, returning, s)) for s, own in moves.items())
        ):
            yield _note_mistake
            return
        yield from trial_of_room(store, old, new)
        counters = CounterCarrier(store, old, new)
        source_kept = kept[seeding.source]
        is_foreign = moves["events"].is_foreign() if "events" in moves else source_kept.generation.is_foreign
        if labels:
            yield from carry_labels(store, labels, new)
            if were_misread(Transaction(store, model), labels, new):
                counters.checkpoints = {
                    f: own for f, own in counters.checkpoints.items() if f.stream != "labels"
                }
        for stream, spec in earlier.items():
            repeats = read_repeats(Transaction(store, model), spec, stream)
            if stream in moves:
                repeats = moves[stream].repeats
                counters.checkpoints |= moves[stream].checkpoints_past_repeats()
            if repeats and (stream in moved or source_kept.until < repeats.awaited_until + _REPEATS_KEPT):
                yield partial(write_repeats, spec=new, stream=stream, repeats=repeats)
        yield from counters.steps(retained or {}, history)
        yield partial(_finish, old=old, new=new, is_foreign=is_foreign)

    def take(transaction: Transaction, number: int, step: SeedingStep) -> bool:
        """A store that has lost the earlier steps fails this one."""
        progress = new.generation + _PROGRESS
        if transaction.get(in_force.KEY) != revision or (transaction.load(progress, int) or 0) != number:
            return False
        step(transaction)
        transaction.save(progress, number + 1)
        return True

    try:
        for number, step in enumerate(steps()):
            if not transact(store, model, partial(take, number=number, step=step)):
                return
            yield
    except StoreFullError:
        transact(store, model, partial(_abandon, prefix=new.generation))
        transact(store, model, partial(postpone, revision=revision))
    except UnavailableError:
        with suppress(UnavailableError):  # Or attempt after attempt would fill the store.
            transact(store, model, partial(_abandon, prefix=new.generation))
        raise


def _has_moved(stream: Stream, old: ModelSpec, new: ModelSpec, retained: Retained) -> bool:
    """To a topic that may exist."""
    before, after = (spec.settings if stream == "events" else spec.settings.labels for spec in (old, new))
    if not (before and after) or before.topic == after.topic:
        return False
    return retained is None or any(partition.topic == after.topic for partition in retained)


def _beat(transaction: Transaction, compared: int, left: int) -> None:
    """Only for getting further than any attempt before, so one that is stuck, or keeps failing, is stale."""
    last = read_heartbeat(transaction)
    if compared > (last.compared if last else 0):
        write_heartbeat(transaction, Heartbeat(wall_clock(), left, compared=compared), "behind")


def _note_mistake(transaction: Transaction) -> None:
    stored = in_force.require(transaction)
    assert stored.seeding
    stored.seeding.is_mistake = True
    in_force.write(transaction, stored)


def _go_on(transaction: Transaction) -> None:
    stored = in_force.require(transaction)
    stored.since, stored.seeding = wall_clock(), None
    in_force.write(transaction, stored)


def _finish(transaction: Transaction, old: ModelSpec, new: ModelSpec, is_foreign: bool) -> None:
    stored, events = in_force.require(transaction), read_totals(transaction, new).events
    # A source that was out of use has to catch up, and so has its copy.
    if parked := ParkedAlerts.read(transaction, old.generation):
        parked.until = max([parked.until, *(own.until for own in kept_generations(transaction, stored))])
        parked.write(transaction, new.generation)
    made = Generation(new.generation, stored.settings, stored.reference_id, events, is_foreign=is_foreign)
    hand_over(transaction, stored, made)
    stored.since, stored.seeding, stored.no_room_at = wall_clock(), None, None
    in_force.write(transaction, stored)


def _abandon(transaction: Transaction, prefix: str) -> None:
    """Unless its last step did land. Deleting its progress fails any step that is still on its way."""
    if all(generation.prefix != prefix for generation in in_force.require(transaction).generations):
        transaction.get(prefix + _PROGRESS)
        transaction.delete(transaction.store.keys(transaction.model, prefix))


def hand_over(transaction: Transaction, stored: InForce, generation: Generation) -> None:
    """Makes this the generation in use. The one before stops where it is, with its open alerts."""
    current = stored.generations[-1]
    if not ParkedAlerts.read(transaction, current.prefix):
        shown = ActiveAlerts.read(transaction).of_model
        ParkedAlerts(alerts={alert.id: alert for alert in shown}).write(transaction, current.prefix)
    current.left_at, generation.left_at = wall_clock(), None
    stored.generations = [
        *(other for other in stored.generations if other.prefix != generation.prefix),
        generation,
    ]
