"""The one record that says what the labels' other records hold."""

from typing import Literal, TypeAlias

import msgspec

from consumer.store.transaction import Transaction

KEY = "labels/head"
NEVER = -(2**60)


class InboxOffset(msgspec.Struct):
    """A place in the inbox: how much came before it."""

    batches: int = msgspec.field(default=0, name="parcels")
    rows: int = 0


RecordKind: TypeAlias = Literal["predictions", "labels"]


class Run(msgspec.Struct, array_like=True):
    number: int
    kind: RecordKind
    rows: int
    last: int
    """It is kept as long as a record of this time is needed."""
    rate: float
    """The share of all ids that it sampled."""


class RunManifest(msgspec.Struct):
    runs: list[Run] = []
    made: int = 0
    rate: float = 1.0

    @property
    def rows(self) -> int:
        return sum(run.rows for run in self.runs)

    @property
    def lowest_rate(self) -> float:
        return min([self.rate, *(run.rate for run in self.runs)])


class DriftEpisode(msgspec.Struct):
    """A drift alert, remembered until the labels of its time have been tested."""

    feature: str
    onset: int
    lasting_from: int
    resolved_at: int | None
    defect_from: int | None = None
    """When it paged as a likely data defect in an input."""

    def is_open(self, since: int | None, at: int) -> bool:
        return since is not None and since <= at and (self.resolved_at is None or at < self.resolved_at)


class JoinState(msgspec.Struct):
    layout_id: str = msgspec.field(name="scheme")
    taken: InboxOffset = msgspec.field(default_factory=InboxOffset)
    taken_at: int = 0
    """By the wall clock, which decides when work is done, but never what comes of it."""
    goal: tuple[int, int] | None = None
    """Once this many batches are taken, everything before this time has been counted."""
    settled: int = NEVER
    """Everything before this time has been counted, but for late messages."""
    latest: int = NEVER
    manifest: RunManifest = msgspec.field(default_factory=RunManifest, name="shelf")
    pages: dict[str, set[int]] = {}
    totals: dict[str, int] = {}
    waiting: dict[int, int] = {}
    """Labels whose prediction may still come, by the period of their time."""
    untested: int = NEVER
    """The first step that has not been tested."""
    baseline_id: str = msgspec.field(default="", name="watch")
    started: int | None = None
    drifts: dict[str, DriftEpisode] = {}


def read_join_state(transaction: Transaction) -> JoinState | None:
    return transaction.load(KEY, JoinState)


def write_join_state(transaction: Transaction, state: JoinState) -> None:
    if state != read_join_state(transaction):
        transaction.save(KEY, state)
