"""A model's state, as `status`, the metrics and the page show it. What does not apply is null."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from consumer.config.expected import KnownEvent
from consumer.outputs.reports.contracts import ContractReport
from consumer.outputs.reports.incidents import IncidentReport
from consumer.outputs.reports.labels import LabelsReport, Performance
from consumer.outputs.reports.learning import LearningReport
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident
from consumer.text import listed
from consumer.times import SECOND, Duration, Instant
from sketches.columns import FeatureKind

Status: TypeAlias = Literal["ok", "yellow", "red", "insufficient"]


@dataclass(slots=True)
class BinReport:
    """Not a pydantic model, nor is a slice: a model has hundreds of each, at a fifth of the memory."""

    name: str
    reference: float
    """The bin's share of the reference."""
    current: float
    contribution: float
    """Its part of PSI."""


@dataclass
class SliceReport:
    """One feature in one slice of a segment, or in one model version."""

    status: Status
    events: int
    psi: float | None


class FeatureReport(BaseModel, SliceReport):
    kind: FeatureKind
    ks: float | None
    chi2: float | None
    chi2_p: float | None
    js: float | None
    wasserstein: float | None
    mean: float | None
    std: float | None
    missing_rate: float | None
    invalid_rate: float | None
    unseen_rate: float | None
    out_of_range_rate: float | None
    reference_mean: float | None
    reference_std: float | None
    importance: float | None = None
    """The share of the output's variance that this input accounts for."""
    of_class: str | None = None
    """The class whose probability it is."""
    yellow_at: float
    red_at: float
    bins: list[BinReport]
    """The coarse bins that hold anything, on either side."""


class WindowReport(BaseModel):
    events: int
    start: Instant | None = None
    end: Instant | None = None
    expected_events: float | None = None
    flag_rate: float | None = None
    reference_flag_rate: float | None = None
    features: dict[str, FeatureReport]
    segments: dict[str, dict[str, SliceReport]] = {}
    """By `column=value`, then by feature."""
    contracts: dict[str, ContractReport] = {}
    """By column."""
    performance: Performance | None = None
    left_out: dict[str, str] = {}
    """Columns that are not compared, each with the reason."""


class RejectedMessage(BaseModel):
    topic: str
    partition: int
    offset: int
    reason: str


class SettingsReport(BaseModel):
    """The settings in force."""

    id: str
    since: Instant | None
    values: dict[str, Any]
    """Those that are not left at their defaults."""
    replicas: dict[str, list[str]]
    """Each live one by its name, with anything in which it disagrees."""


class VersionReport(BaseModel):
    """A model version that has a reference of its own."""

    reference_id: str
    calibrated: bool
    retired: bool
    """Its reference was removed or adopted, and it only waits for the labels of its predictions."""
    events: int
    """They are among the model's."""
    outputs: list[str]
    windows: dict[str, WindowReport]
    cusum: dict[str, dict[str, float]]
    labels: LabelsReport | None


class ModelReport(BaseModel):
    events: int
    """Since the first event, like the other totals."""
    rejected: int
    late: int
    filtered: int
    lost_offsets: int
    """Offsets that Kafka's retention removed before they were read."""
    rejected_by_reason: dict[str, int]
    recent_rejections: list[RejectedMessage]
    lag: int | None
    """Offsets not yet read, at the last heartbeat."""
    heartbeat: Instant | None
    """When evaluation last ran, by the wall clock."""
    held_since: Instant | None = None
    """Since when a producer's open transaction has held messages back, by the wall clock."""
    last_event_at: Instant | None
    """When an event was last counted, by the wall clock."""
    silence_allowed_seconds: float
    """How long no traffic is still normal."""
    evaluated_until: Instant | None
    """The end of the last closed bucket, in event time."""
    stalled: bool = False
    """Events are being counted, but their timestamps close no bucket."""
    catching_up: bool = False
    """After a change of settings, counters are carried over or read again, and nothing new is judged."""
    settings: SettingsReport
    clock_skew_seconds: float = 0
    """How far a minority's clock is ahead of the time that is kept. Negative if it is behind."""
    skewed_partitions: list[int] = []
    owner: str
    timezone: str
    """In which people are shown its times."""
    score: str | None
    outputs: list[str]
    """The features that the model writes: its score and its prediction."""
    reference_id: str
    calibrated: bool
    learning: LearningReport | None = None
    """How far it has calibrated itself. Null where the reference's own calibration covers every feature."""
    versions: list[str]
    without_reference: list[str] = []
    """Those that came to share the model's reference with an earlier one."""
    by_version: dict[str, VersionReport] = {}
    windows: dict[str, WindowReport]
    """Shortest first."""
    cusum: dict[str, dict[str, float]]
    """By segment, then by feature, as a share of its threshold."""
    judged_by_cusum: set[str] = Field(default=set(), exclude=True)
    """The features that have enough events for it. Once calibrated, it needs fewer than PSI."""
    labels: LabelsReport | None
    incidents: list[IncidentReport]
    alerts: list[Alert]
    known_events: list[KnownEvent] = Field(default=[], exclude=True)
    expected_incidents: set[str] = Field(default=set(), exclude=True)
    """The ids of those in known events, also of ended ones that still have an open alert."""
    exported_incidents: list[Incident] = Field(default=[], exclude=True)
    exported_alerts: list[Alert] = Field(default=[], exclude=True)
    """What the metrics show: each for at least five minutes, as yellow if it was over unseen."""

    def describe_calibration(self) -> str:
        if self.learning:
            return self.learning.described(self.timezone, self.calibrated)
        return "calibrated" if self.calibrated else "not calibrated"

    def describe_skew(self) -> str:
        size = Duration.about(round(abs(self.clock_skew_seconds) * SECOND))
        way = "ahead of" if self.clock_skew_seconds > 0 else "behind"
        place = "partitions" if self.skewed_partitions[1:] else "partition"
        return f"Timestamps in {place} {listed(map(str, self.skewed_partitions))} are {size} {way} the rest"

    def concerns(self) -> list[Incident | Alert]:
        """What colours a light or fails an exit status: incidents and alerts, but those in known events."""
        expected = self.expected_incidents | {incident.id for incident in self.incidents if incident.expected}
        return [
            *(incident for incident in self.incidents if incident.id not in expected),
            *(alert for alert in self.alerts if alert.incident not in expected),
        ]

    def late_notes(self) -> list[Alert]:
        """The open alerts of incidents that have ended."""
        ongoing = {incident.id for incident in self.incidents if incident.resolved_at is None}
        return [alert for alert in self.alerts if alert.resolved_at is None and alert.incident not in ongoing]

    def sharing_versions(self) -> list[str]:
        """Those that are held to the model's reference."""
        return [v for v in self.versions if v not in self.by_version or self.by_version[v].retired]

    def all_windows(self) -> list[WindowReport]:
        """The model's, then those of the versions that have their own reference."""
        of_versions = (window for own in self.by_version.values() for window in own.windows.values())
        return [*self.windows.values(), *of_versions]

    def all_outputs(self) -> set[str]:
        return set(self.outputs).union(*(own.outputs for own in self.by_version.values()))

    def ordinary_windows(self) -> list[WindowReport]:
        """Those that hold no part of a known event. The others may well differ from the reference."""
        return [
            window
            for window in self.all_windows()
            if not any(
                e.since < (window.end or 0) and (window.start or 0) < e.until for e in self.known_events
            )
        ]

    def levels(self) -> set[str]:
        """Each concern's severity and each feature's status."""
        statuses = {found.status for window in self.ordinary_windows() for found in window.features.values()}
        return {*statuses, *(concern.severity for concern in self.concerns())}
