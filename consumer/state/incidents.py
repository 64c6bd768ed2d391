"""Incidents: one for each cause. People are told of these, and alerts are their evidence."""

from typing import Literal, NamedTuple, TypeAlias

from pydantic import BaseModel, ConfigDict

from consumer.times import Instant
from sketches.psi import Severity

Turn: TypeAlias = Literal["opened", "escalated", "ended"]


class Incident(BaseModel):
    """Times are event time. The headline is fixed when it opens, and again by its red alert."""

    model_config = ConfigDict(frozen=True)

    id: str
    severity: Severity
    """The highest that it has reached."""
    onset: Instant
    opened_at: Instant
    fired_at: Instant
    """When it reached its severity."""
    resolved_at: Instant | None = None
    summary: str
    effect: str | None = None
    """What it did to the model's outputs or performance."""
    cause: str
    feature: str
    segment: str
    detector: str
    expected: str | None = None
    """The note of the known event that explains it. Nobody is told of such an incident."""
    own_reference: str | None = None
    """The model version that it is about, where that has a reference of its own."""
    evidence: Literal["events", "labels"]
    """What it began on. It lasts as long as an alert on that does."""
    leading_alert: str
    """The one that turned it red, or else the first."""
    red_alert: str | None = None
    """The first that deserved red, of those on what it began on. The others are held back."""
    alerts: tuple[str, ...]


class IncidentChange(NamedTuple):
    incident: Incident
    turn: Turn | None
    """None where people need not hear of it."""
