"""Makes a new generation from an earlier one, in steps that are each small enough for one transaction.

Each attempt writes under a prefix of its own, and only its last step puts that prefix in force. One that
crashes, or is overtaken, leaves only keys for the sweep.
"""

import secrets
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from consumer.alerts.active import ActiveAlerts
from consumer.alerts.parked import ParkedAlerts
from consumer.changes.carry_counters import SeedingStep, carry_counters
from consumer.changes.carry_labels import carry_labels
from consumer.changes.transition import counted_by
from consumer.config.spec import ModelSpec
from consumer.state import in_force
from consumer.state.in_force import Generation, InForce
from consumer.state.totals import read_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import wall_clock

GENERATIONS = "generation/"
_PROGRESS = "seeded"


def new_prefix() -> str:
    return f"{GENERATIONS}{secrets.token_hex(4)}/"


def seed(store: Store, model: str) -> Iterator[None]:
    """Yields after each step. It ends early, having changed nothing, if what is in force changes."""
    first = Transaction(store, model)
    stored, revision = in_force.require(first), first.get(in_force.KEY)
    if not (seeding := stored.seeding):
        return
    source = next(generation for generation in stored.generations if generation.prefix == seeding.source)
    old, reference = counted_by(first, source), in_force.read_reference(first, stored.reference_id)
    assert old is not None
    grace = tuple(retention for _, retention in stored.grace)
    old = replace(old, grace=grace)
    new = ModelSpec(model, in_force.parse_settings(stored.settings), reference, None, new_prefix(), grace)

    def finish(transaction: Transaction) -> None:
        final, events = in_force.require(transaction), read_totals(transaction, new).events
        # A source that was out of use has to catch up, and so has its copy.
        if parked := ParkedAlerts.read(transaction, source.prefix):
            parked.write(transaction, new.generation)
        hand_over(transaction, final, Generation(new.generation, final.settings, final.reference_id, events))
        final.seeding = None
        in_force.write(transaction, final)

    def steps() -> Iterator[SeedingStep]:
        yield from carry_labels(store, old, new)
        yield from carry_counters(store, old, new, seeding.first_offsets)
        yield finish

    def take(transaction: Transaction, number: int, step: SeedingStep) -> bool:
        """A store that has lost the earlier steps fails this one."""
        progress = new.generation + _PROGRESS
        if transaction.get(in_force.KEY) != revision or (transaction.load(progress, int) or 0) != number:
            return False
        step(transaction)
        transaction.save(progress, number + 1)
        return True

    for number, step in enumerate(steps()):
        if not transact(store, model, partial(take, number=number, step=step)):
            return
        yield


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
