"""The one record that says what the labels' other records hold."""

from typing import Literal, TypeAlias

import msgspec

from consumer.config.spec import ModelSpec
from consumer.store.transaction import Transaction
from sketches.performance.sequential import Level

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
    home: str = ""
    """For a run that generations share: what its keys begin with. Only a sweep deletes it."""

    def keys(self, own_home: str) -> tuple[str, str]:
        """Of its ids, and of the rest of its rows."""
        start = f"{self.home or own_home}run/{self.number}"
        return f"{start}/ids", f"{start}/rows"


class RunManifest(msgspec.Struct):
    runs: list[Run] = []
    made: int = 0
    rate: float = 1.0
    extra_fields: dict[str, int] = {}
    """Those of earlier models, for which the records of predictions keep room."""

    @property
    def rows(self) -> int:
        return sum(run.rows for run in self.runs)

    @property
    def lowest_rate(self) -> float:
        return min([self.rate, *(run.rate for run in self.runs)])


class DriftEpisode(msgspec.Struct):
    """An alert on buckets, remembered for as long as labels may tell of the predictions made during it."""

    feature: str
    onset: int
    lasting_from: int
    """When it calls for a review."""
    resolved_at: int | None
    defect_from: int | None = None
    """When it was found to be a likely data defect in an input."""
    incident: str = ""
    fired_at: int = 0
    opens: bool = False
    """It is the first of its incident."""
    is_expected: bool = False
    is_red: bool = False

    def is_open(self, since: int | None, at: int) -> bool:
        return since is not None and since <= at and (self.resolved_at is None or at < self.resolved_at)


class EarlierModel(msgspec.Struct):
    """A model that was retrained. Its predictions still get their labels, against its own baseline."""

    number: int
    reference_id: str
    until: int
    pages: set[int] = set()
    step_pages: dict[str, set[int]] = {}
    told: list[tuple[int, int]] = []
    """Predictions whose harm is part of another incident."""
    has_fallen: bool = False
    levels: dict[str, Level] = {}
    """What a promotion had accepted."""
    swings: dict[str, float] = {}


class DrySpell(msgspec.Struct):
    """A run of labels of which hardly any joined, or of predictions of which hardly any had an id."""

    faults: dict[str, int] = {}
    expired: int = 0
    """At least so many of the faults named `unmatched` are past waiting."""
    sound: int = 0
    predictions: int = 0
    steps: int = 0
    """Tested ones, in which predictions were made."""
    since: int | None = None
    """The first fault."""


class LabelPace(msgspec.Struct):
    """How labels usually arrive. A silence counts only the steps in which predictions were made."""

    labels: int = 0
    delay: float = 0.0
    """A moving mean, in milliseconds."""
    longest_silence: int = 0
    silence: int = 0
    """Since the last tested step that had labels."""
    last_arrival: int = NEVER
    """Of a label that joined, tested or not."""
    of_earlier: dict[int, tuple[int, int]] = {}
    """Labels for earlier models and their delays in seconds, by the untested step of their arrival."""
    without_joins: DrySpell = msgspec.field(default_factory=DrySpell)
    without_ids: DrySpell = msgspec.field(default_factory=DrySpell)
    rejected: int | None = None
    """The label topic's rejected messages, when last counted. Format 1 never did."""
    is_missed: bool = False
    """An alert on missing labels is open."""
    excused_until: int = NEVER

    def note_earlier(self, step: int, labels: int, seconds: int) -> None:
        before = self.of_earlier.get(step, (0, 0))
        self.of_earlier[step] = before[0] + labels, before[1] + seconds

    def excuse(self, until: int) -> None:
        """The alert was closed by hand, so only what happens from now on can raise it again."""
        self.excused_until, self.without_joins, self.without_ids = until, DrySpell(), DrySpell()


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
    pace: LabelPace = msgspec.field(default_factory=LabelPace)
    model_number: int = 0
    """How many retrainings the join has lived through."""
    earlier: list[EarlierModel] = []
    tenure: str = ""
    """What the daily figures were last added under."""

    @property
    def model_numbers(self) -> list[int]:
        return [*(model.number for model in self.earlier), self.model_number]

    def home(self, generation: str) -> str:
        return f"{generation}labels/{self.layout_id}/"


def read_join_state(transaction: Transaction, spec: ModelSpec) -> JoinState | None:
    return transaction.load(spec.generation + KEY, JoinState)


def write_join_state(transaction: Transaction, spec: ModelSpec, state: JoinState) -> None:
    if state != read_join_state(transaction, spec):
        transaction.save(spec.generation + KEY, state)
