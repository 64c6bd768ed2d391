"""The one record that says what the labels' other records hold. Only `advance` writes it."""

import msgspec

from consumer.alerts.performance import DriftEpisode
from consumer.labels.inbox import InboxOffset
from consumer.labels.runs import RunManifest
from consumer.store.transaction import Transaction

KEY = "labels/head"
NEVER = -(2**60)


class JoinState(msgspec.Struct):
    scheme: str
    taken: InboxOffset = msgspec.field(default_factory=InboxOffset)
    taken_at: int = 0
    """By the wall clock, which decides when work is done, but never what comes of it."""
    goal: tuple[int, int] | None = None
    """Once this many parcels are taken, everything before this time has been counted."""
    settled: int = NEVER
    """Everything before this time has been counted, but for late messages."""
    latest: int = NEVER
    shelf: RunManifest = msgspec.field(default_factory=RunManifest)
    pages: dict[str, set[int]] = {}
    totals: dict[str, int] = {}
    waiting: dict[int, int] = {}
    """Labels whose prediction may still come, by the period of their time."""
    untested: int = NEVER
    """The first step that has not been tested."""
    watch: str = ""
    started: int | None = None
    drifts: dict[str, DriftEpisode] = {}


def read_join_state(transaction: Transaction) -> JoinState | None:
    record = transaction.get(KEY)
    return msgspec.msgpack.decode(record, type=JoinState) if record else None


def write_join_state(transaction: Transaction, head: JoinState) -> None:
    if head != read_join_state(transaction):
        transaction.put(KEY, msgspec.msgpack.encode(head))
