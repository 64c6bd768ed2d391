"""Alerts, and the tracker through which they are opened and closed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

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
    versions: tuple[str, ...] = ()
    reference_id: str

    @property
    def subject(self) -> Subject:
        return Subject(self.feature, self.segment, self.detector)


class AlertTracker:
    def __init__(self, model: str, reference_id: str, open_alerts: Iterable[Alert] = ()) -> None:
        self._model = model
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
        versions: Sequence[str] = (),
    ) -> Alert:
        """Takes the place of the subject's open alert, if it has one."""
        self.clear(subject, at)
        alert = self.open[subject] = Alert(
            id=content_id([self._model, *subject, severity, int(at)])[:8],
            **subject._asdict(),
            severity=severity,
            onset=int(onset),
            fired_at=int(at),
            summary=summary,
            cause=cause,
            window=window,
            versions=tuple(versions),
            reference_id=self._reference_id,
        )
        self.changes.append(alert)
        return alert

    def clear(self, subject: Subject, at: int) -> None:
        if alert := self.open.pop(subject, None):
            # Evaluation may have gone back since it fired.
            self.changes.append(alert.model_copy(update={"resolved_at": max(int(at), alert.fired_at)}))
