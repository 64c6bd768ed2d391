"""Periods in which shifts of population and volume are expected: the settings' and those of `expect`."""

from consumer.config.expected import MOST_KNOWN_EVENTS, KnownEvent
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.store.transaction import Transaction

__all__ = ["KEY", "KnownEvent", "add", "declared", "known_events", "remove", "stored"]

KEY = "expected"


def known_events(transaction: Transaction, spec: ModelSpec) -> list[KnownEvent]:
    """The earliest first. It reads one record, `KEY`, which a caller may fetch along with others."""
    return sorted({*declared(spec), *stored(transaction)})


def declared(spec: ModelSpec) -> list[KnownEvent]:
    """Those of the settings alone."""
    return list(spec.expected)


def stored(transaction: Transaction) -> list[KnownEvent]:
    return transaction.load(KEY, list[KnownEvent]) or []


def add(transaction: Transaction, event: KnownEvent, now: int) -> None:
    """When there is no room, the one that ended first is forgotten."""
    events = [other for other in stored(transaction) if other != event]
    if len(events) >= MOST_KNOWN_EVENTS:
        oldest = min(events, key=lambda other: other.until)
        if oldest.until > now:
            raise InputError(f"{len(events)} known events have yet to end, which is the limit: withdraw one")
        events.remove(oldest)
    transaction.save(KEY, sorted([*events, event]))


def remove(transaction: Transaction, event: KnownEvent) -> None:
    transaction.save(KEY, [other for other in stored(transaction) if other != event])
