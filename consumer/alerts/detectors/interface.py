"""What a detector is: it looks at evidence and says what is wrong now. It opens and closes no alert."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from consumer.state.alerts import WHOLE_MODEL, AlertTracker, Subject
from sketches.layout import ALL
from sketches.psi import Severity

Evidence = TypeVar("Evidence")


class Signal(NamedTuple):
    """Its details are worked out only if it becomes an alert."""

    subject: Subject
    severity: Severity
    onset: Callable[[], tuple[int, str | None]]
    """When it began, and the window that shows it."""
    explain: Callable[[int], tuple[str, str]]
    """A sentence on what has happened since an onset, and the kind of cause."""
    is_ebbing: bool = False
    """Back under its threshold, though not yet cleared."""

    @classmethod
    def worded(cls, subject: Subject, severity: Severity, onset: int, summary: str, cause: str) -> Self:
        return cls(subject, severity, lambda: (onset, None), lambda _: (summary, cause))


class AlertSource:
    name: ClassVar[str]
    """Public: it stands in alerts, metrics and the log."""
    aspect: ClassVar[Literal["drift", "freshness", "performance"] | None] = "drift"
    """The traffic light that its alerts colour."""

    @classmethod
    def subject(cls, feature: str = WHOLE_MODEL, segment: str = ALL) -> Subject:
        return Subject(feature, segment, cls.name)


class Detector(AlertSource, ABC, Generic[Evidence]):
    @abstractmethod
    def detect(self, evidence: Evidence) -> Iterable[Signal]:
        """Each subject that is out of order, whether or not that is news."""


def reconcile(alerts: AlertTracker, detector: Detector[Evidence], evidence: Evidence, at: int) -> None:
    """Gives each signal an alert of its own, and clears the detector's others."""
    signals = {signal.subject: signal for signal in detector.detect(evidence)}
    for subject in [s for s in alerts.open if s.detector == detector.name and s not in signals]:
        alerts.clear(subject, at)
    for subject, signal in signals.items():
        onset, known = signal.onset()[0], alerts.open.get(subject)
        summary, cause = signal.explain(onset)
        if known is None or (known.gravity, known.cause) != (signal.severity, cause):
            incident = known.incident if known else None
            alerts.fire(
                subject, signal.severity, onset=onset, at=at, summary=summary, cause=cause, incident=incident
            )
