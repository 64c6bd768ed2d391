"""The one record that says what the labels' other records hold. Only `advance` writes it."""

import msgspec

from consumer.labels.inbox import Mark
from consumer.labels.runs import Shelf
from consumer.labels.watch import Drift
from consumer.store.transaction import Transaction

KEY = "labels/head"
NEVER = -(2**60)


class Head(msgspec.Struct):
    scheme: str
    taken: Mark = msgspec.field(default_factory=Mark)
    taken_at: int = 0
    """By the wall clock, which decides when work is done, but never what comes of it."""
    goal: tuple[int, int] | None = None
    """Once this many parcels are taken, everything before this time has been counted."""
    settled: int = NEVER
    """Everything before this time has been counted, but for late messages."""
    latest: int = NEVER
    shelf: Shelf = msgspec.field(default_factory=Shelf)
    pages: dict[str, set[int]] = {}
    totals: dict[str, int] = {}
    waiting: dict[int, int] = {}
    """Labels whose prediction may still come, by the period of their time."""
    untested: int = NEVER
    """The first step that has not been tested."""
    watch: str = ""
    started: int | None = None
    drifts: dict[str, Drift] = {}


def read_head(transaction: Transaction) -> Head | None:
    record = transaction.get(KEY)
    return msgspec.msgpack.decode(record, type=Head) if record else None


def write_head(transaction: Transaction, head: Head) -> None:
    if head != read_head(transaction):
        transaction.put(KEY, msgspec.msgpack.encode(head))
