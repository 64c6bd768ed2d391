"""A change that the store has no room for waits, and the model goes on under the settings before it."""

from collections.abc import Iterator
from functools import partial

from consumer.changes.carry_counters import SeedingStep
from consumer.config.spec import ModelSpec
from consumer.state import counters, in_force, monitoring_log
from consumer.state.in_force import InForce
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.text import listed
from consumer.times import MINUTE, wall_clock

RETRY_AFTER = 10 * MINUTE
_HEADROOM = 1.1


def trial_of_room(store: Store, old: ModelSpec, new: ModelSpec) -> Iterator[SeedingStep]:
    """Takes the room of the old counters, and gives it back. New ones may start small, and grow to that."""
    keys, ballast = store.keys(old.model, old.generation + counters.PREFIX), list[str]()

    def take(transaction: Transaction, key: str, like: list[str]) -> None:
        size = sum(len(record or b"") for record in transaction.get_many(like, guard=False))
        transaction.put(key, bytes(int(size * _HEADROOM)))

    for start in range(0, len(keys), old.buckets_at_once):
        ballast.append(f"{new.generation}ballast/{start}")
        yield partial(take, key=ballast[-1], like=keys[start : start + old.buckets_at_once])
    yield partial(Transaction.delete, keys=ballast)


def postpone(transaction: Transaction, revision: bytes | None) -> None:
    """Ends the seeding, if it is still that of this revision."""
    stored = in_force.require(transaction)
    if transaction.get(in_force.KEY) == revision:
        is_news = stored.no_room_at is None
        stored.seeding, stored.no_room_at = None, wall_clock()
        in_force.write(transaction, stored)
        if is_news and (text := lack_of_room(stored)):
            monitoring_log.append(transaction, "data", text)


def lack_of_room(stored: InForce) -> str | None:
    if stored.no_room_at is None:
        return None
    change = listed(in_force.all_differences(stored.generations[-1], stored.settings, stored.reference_id))
    return (
        f"the store has no room for the counters of a change ({change}), so counting goes on as before it; "
        f"that is tried again every {RETRY_AFTER // MINUTE} minutes, and when a replica starts"
    )
