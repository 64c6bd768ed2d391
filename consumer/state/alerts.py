"""Alerts, and the tracker through which they are opened and closed."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, model_validator

from consumer.config.parts import of_version, split_name
from consumer.times import Instant
from sketches.layout import content_id
from sketches.psi import Severity

WHOLE_MODEL = "(model)"
"""The feature of an alert that is about no one feature."""


class Subject(NamedTuple):
    """What an alert is about. A subject has at most one open alert, across all windows."""

    feature: str
    segment: str
    detector: str


class Lead(BaseModel):
    """An incident's headline, where that says more than the alert that opens it or turns it red."""

    model_config = ConfigDict(frozen=True)

    feature: str
    segment: str
    summary: str
    cause: str
    effect: str | None = None
    """What it did to the model's outputs."""
    expected: str | None = None
    """The note of the known event that explains it."""


class Alert(BaseModel):
    """Nothing but `resolved_at` changes once it has fired. Times are event time."""

    model_config = ConfigDict(frozen=True)

    id: str
    feature: str
    segment: str
    detector: str
    severity: Severity
    onset: Instant
    fired_at: Instant
    resolved_at: Instant | None = None
    summary: str
    """One sentence: what moved, from what to what, since when, and where most."""
    cause: str
    """The likely kind of cause, such as `defect` or `population`."""
    window: str | None = None
    measure: str | None = None
    """Of an alert on performance or the base rate: what moved, such as `accuracy`."""
    versions: tuple[str, ...] = ()
    reference_id: str
    own_reference: str | None = None
    """The model version that it is about, where that has a reference of its own."""
    incident: str
    held_back: bool = False
    """By itself it would be red, but its incident has a red alert already, or began on other evidence."""
    lead: Lead | None = None

    @model_validator(mode="before")
    @classmethod
    def _opens_an_incident(cls, fields: Any) -> Any:
        """Unless it names one to join."""
        if isinstance(fields, dict) and not fields.get("incident"):
            return fields | {"incident": content_id(["incident", fields.get("id")])[:8]}
        return fields

    @property
    def subject(self) -> Subject:
        return Subject(self.feature, self.segment, self.detector)

    @property
    def gravity(self) -> Severity:
        """The severity that its own evidence deserves."""
        return "red" if self.held_back else self.severity

    @property
    def changed_at(self) -> int:
        return self.fired_at if self.resolved_at is None else self.resolved_at

    def cleared(self, at: int) -> "Alert":
        # Evaluation may have gone back since it fired.
        return self.model_copy(update={"resolved_at": max(int(at), self.fired_at)})


class AlertTracker:
    def __init__(self, model: str, reference_id: str, open_alerts: Iterable[Alert] = ()) -> None:
        self._model, self._version = model, split_name(model)[1]
        self._reference_id = reference_id
        self.open = {alert.subject: alert for alert in open_alerts}
        self.changes: list[Alert] = []
        """Each alert as it was raised, and again as it was cleared."""

    def fire(
        self,
        subject: Subject,
        severity: Severity,
        *,
        onset: int,
        at: int,
        summary: str,
        cause: str,
        window: str | None = None,
        measure: str | None = None,
        versions: Sequence[str] = (),
        incident: str | None = None,
        lead: Lead | None = None,
    ) -> Alert:
        """Takes the place of the subject's open alert, if it has one. Without an `incident`, it opens one."""
        self.clear(subject, at)
        alert = self.open[subject] = Alert(
            id=content_id([self._model, *subject, severity, int(at)])[:8],
            **subject._asdict(),
            severity=severity,
            onset=int(onset),
            fired_at=int(at),
            summary=of_version(self._version, summary),
            cause=cause,
            window=window,
            measure=measure,
            versions=tuple(versions),
            reference_id=self._reference_id,
            own_reference=self._version,
            incident=incident or "",
            lead=lead and lead.model_copy(update={"summary": of_version(self._version, lead.summary)}),
        )
        self.changes.append(alert)
        return alert

    def clear(self, subject: Subject, at: int) -> None:
        if alert := self.open.pop(subject, None):
            self.changes.append(alert.cleared(at))
