"""From the detectors' levels to alerts, with one page for one cause. Times here are bucket numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from consumer.alerts.explanation import DriftEvidence
from consumer.alerts.hysteresis import RED, YELLOW
from consumer.alerts.thresholds import Thresholds
from consumer.alerts.tracks import CUSUM, DETECTORS, PSI, QUALITY
from consumer.state.alerts import WHOLE_MODEL, Alert, AlertTracker, Subject
from sketches.joint import DISTANCE
from sketches.layout import ALL
from sketches.windows import Buckets

_ONSET_ERROR = 2


class Signal(NamedTuple):
    level: int
    pressing: bool
    origin: Callable[[], tuple[int, str | None]]
    """The onset, and the window that shows it."""


class Onset(NamedTuple):
    bucket: int
    noticed: int

    def is_near(self, other: "Onset") -> bool:
        """The longer a shift took to show, the less sure its onset."""
        slowest = max(self.noticed - self.bucket, other.noticed - other.bucket)
        return abs(self.bucket - other.bucket) <= _ONSET_ERROR + slowest // 2


@dataclass
class Incident:
    """A page, and what it stands for."""

    leader: Subject
    onset: Onset
    features: list[str]
    followers: list[Subject] = field(default_factory=list)
    """They would have paged, and are yellow instead."""
    until: int | None = None
    """Set when the page ends. What outlasts this bucket is free to page for itself."""


@dataclass
class Muted:
    """A slice's signal that only repeats an alert about the whole population."""

    subject: Subject
    level: int
    until: int


@dataclass
class IncidentState:
    incidents: list[Incident] = field(default_factory=list)
    muted: list[Muted] = field(default_factory=list)
    due: int | None = 0
    """When to decide again, even if no level changes."""


class Dispatcher:
    def __init__(
        self, thresholds: Thresholds, buckets: Buckets, book: AlertTracker, told: IncidentState
    ) -> None:
        self._thresholds, self._buckets, self._book, self._told = thresholds, buckets, book, told
        self._spec = thresholds.spec
        self._shortest = self._spec.windows[thresholds.shortest]
        self._echo = self._spec.windows[thresholds.longest] + self._shortest
        """For this long after a fault, windows still hold its events."""
        self._derived = self._spec.layout.joint.sources if self._spec.layout.joint else {}

    def is_due(self, bucket: int) -> bool:
        return self._told.due is not None and bucket >= self._told.due

    def decide(self, bucket: int, signals: Mapping[Subject, Signal]) -> None:
        """Bring the book in line with the signals that are on as `bucket` closes."""
        told = self._told
        levels = {
            s: signal.level if self._thresholds.may_page(s.feature) else YELLOW
            for s, signal in signals.items()
        }
        self._settle(bucket, levels, signals)
        muted = {entry.subject for entry in told.muted}
        waiting = [s for s, level in levels.items() if level != self._shown(s) and s not in muted]
        if waiting:
            self._raise(bucket, {s: signals[s].origin() for s in waiting}, levels)
        ends = [*(entry.until for entry in told.muted), *(incident.until for incident in told.incidents)]
        told.due = min((end for end in ends if end is not None), default=None)

    def _settle(self, bucket: int, levels: Mapping[Subject, int], signals: Mapping[Subject, Signal]) -> None:
        """End what is over."""
        told = self._told
        for entry in told.muted:
            if self._repeats_whole(entry.subject, entry.level):
                entry.until = bucket + self._echo
        told.muted = [e for e in told.muted if bucket < e.until and 0 < levels.get(e.subject, 0) <= e.level]
        for subject in [s for s in self._book.open if s.detector in DETECTORS and s not in levels]:
            self._book.clear(subject, (bucket + 1) * self._spec.bucket)
        for incident in told.incidents:
            incident.followers = [s for s in incident.followers if levels.get(s) == RED]
            if incident.until is None and levels.get(incident.leader) != RED:
                incident.until = bucket + self._echo
            ebbing = incident.followers and not any(signals[s].pressing for s in incident.followers)
            if ebbing and incident.until is not None:
                incident.until = max(incident.until, bucket + 1)
        told.incidents = [i for i in told.incidents if i.until is None or bucket < i.until]

    def _raise(
        self, bucket: int, origins: Mapping[Subject, tuple[int, str | None]], levels: Mapping[Subject, int]
    ) -> None:
        evidence = cache(partial(DriftEvidence, self._thresholds, self._buckets, stop=bucket + 1))
        onsets = {subject: self._onset(subject, began, bucket) for subject, (began, _) in origins.items()}
        strength = evidence(max(onset.bucket for onset in onsets.values())).strength
        order = sorted(onsets, key=lambda s: (-levels[s], self._rank(s), -strength(s), _tie_break(s)))
        for subject in order:
            level, onset = levels[subject], onsets[subject]
            if level > self._shown(subject) and self._repeats_whole(subject, level):
                self._told.muted.append(Muted(subject, level, bucket + self._echo))
                continue
            others: list[str] = []
            if level == RED and (known := self._incident_of(subject, onset, bucket)):
                known.followers.append(subject)
                known.features = list(dict.fromkeys([*known.features, subject.feature]))
                level = YELLOW
                if subject in self._book.open:
                    continue
            elif level == RED:
                others = self._moved_with(subject, {s: onsets[s] for s in order}, evidence(onset.bucket))
                self._told.incidents.append(Incident(subject, onset, [subject.feature, *others]))
            summary, cause = evidence(onset.bucket).explain(subject, onset.bucket, others)
            self._book.fire(
                subject,
                "red" if level == RED else "yellow",
                onset=onset.bucket * self._spec.bucket,
                at=(bucket + 1) * self._spec.bucket,
                summary=summary,
                cause=cause,
                window=origins[subject][1],
                versions=evidence(onset.bucket).versions,
            )

    def _onset(self, subject: Subject, began: int, bucket: int) -> Onset:
        """A slow detector's onset is as sure as that of a quick one which saw the same."""
        if known := self._echoed_by(subject):
            return known.onset
        alerts = [self._onset_of(a) for a in self._book.open.values() if a.feature == subject.feature]
        return Onset(began, min([bucket, *(seen.noticed for seen in alerts if seen.noticed >= began)]))

    def _onset_of(self, alert: Alert) -> Onset:
        return Onset(alert.onset // self._spec.bucket, alert.fired_at // self._spec.bucket - 1)

    def _moved_with(
        self, leader: Subject, rising: Mapping[Subject, Onset], evidence: DriftEvidence
    ) -> list[str]:
        earlier = [
            (subject, self._onset_of(alert))
            for subject, alert in sorted(self._book.open.items())
            if subject.detector in DETECTORS and alert.severity == "yellow"
        ]
        near = [s.feature for s, onset in [*rising.items(), *earlier] if onset.is_near(rising[leader])]
        known = {subject.feature for subject in self._book.open}
        near += [name for name in evidence.about_as_strong(leader) if name not in known]
        return [name for name in dict.fromkeys(near) if name not in (leader.feature, WHOLE_MODEL, DISTANCE)]

    def _echoed_by(self, subject: Subject) -> Incident | None:
        """PSI lags, so on a feature that a page has named it only repeats what is known."""
        named = (
            incident for incident in reversed(self._told.incidents) if subject.feature in incident.features
        )
        return next(named, None) if subject.detector == PSI else None

    def _incident_of(self, subject: Subject, onset: Onset, bucket: int) -> Incident | None:
        for incident in reversed(self._told.incidents):
            # A slice's shift shows in the whole too, given time.
            covers = subject.feature == incident.leader.feature and subject.segment in (
                incident.leader.segment,
                ALL,
            )
            same = subject.detector == CUSUM and covers and incident.until is None
            paged = incident.onset.noticed
            was_under_way = onset.bucket <= paged and bucket <= paged + self._shortest
            if same or was_under_way or onset.is_near(incident.onset):
                return incident
        return self._echoed_by(subject)

    def _shown(self, subject: Subject) -> int:
        """The level that the book accounts for."""
        if (alert := self._book.open.get(subject)) is None:
            return 0
        follows = any(subject in incident.followers for incident in self._told.incidents)
        return RED if alert.severity == "red" or follows else YELLOW

    def _repeats_whole(self, subject: Subject, level: int) -> bool:
        """A shift in the whole population shows in every slice, which is no news."""
        wholes = (Subject(subject.feature, ALL, detector) for detector in DETECTORS)
        return subject.segment != ALL and any(self._shown(whole) >= level for whole in wholes)

    def _rank(self, subject: Subject) -> int:
        """Causes come before their effects."""
        if subject.feature in self._spec.outputs:
            return 2
        if subject.feature in self._derived:
            return 3 if subject.feature == DISTANCE else 1
        return -1 if subject.feature == WHOLE_MODEL else 0


def _tie_break(subject: Subject) -> tuple[bool, bool, Subject]:
    return subject.segment != ALL, subject.detector != QUALITY, subject
