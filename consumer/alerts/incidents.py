"""From the drift detectors' signals to alerts, with one page for one cause. Times here are bucket numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from consumer.alerts.detectors import ON_BUCKETS
from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.interface import Signal
from consumer.alerts.detectors.psi import PsiDetector
from consumer.alerts.detectors.quality import QualityDetector
from consumer.alerts.explanation import DriftEvidence
from consumer.alerts.hysteresis import RED, YELLOW
from consumer.alerts.scan import ClosedBucket
from consumer.alerts.thresholds import Thresholds
from consumer.state.alerts import WHOLE_MODEL, Alert, AlertTracker, Subject
from consumer.text import listed
from sketches.joint import DISTANCE
from sketches.layout import ALL

_ONSET_ERROR = 2


class Onset(NamedTuple):
    bucket: int
    noticed: int

    def is_near(self, other: "Onset") -> bool:
        """The longer a shift took to show, the less sure its onset."""
        slowest = max(self.noticed - self.bucket, other.noticed - other.bucket)
        return abs(self.bucket - other.bucket) <= _ONSET_ERROR + slowest // 2


@dataclass
class Page:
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
    incidents: list[Page] = field(default_factory=list)
    muted: list[Muted] = field(default_factory=list)
    due: int | None = 0
    """When to decide again, even if no level changes."""

    def rebucketed(self, old: int, new: int) -> "IncidentState":
        """From buckets of one length to another. What was muted is muted again when it shows."""

        def converted(incident: Page) -> Page:
            onset = Onset(*(bucket * old // new for bucket in incident.onset))
            return replace(incident, onset=onset, until=incident.until and incident.until * old // new)

        return IncidentState(list(map(converted, self.incidents)))


class Dispatcher:
    def __init__(self, thresholds: Thresholds, alerts: AlertTracker, state: IncidentState) -> None:
        self._thresholds, self._alerts, self._state = thresholds, alerts, state
        self._spec = thresholds.spec
        self._shortest = self._spec.windows[thresholds.shortest]
        self._echo = self._spec.windows[thresholds.longest] + self._shortest
        """For this long after a fault, windows still hold its events."""
        self._derived = self._spec.layout.joint.sources if self._spec.layout.joint else {}

    def is_due(self, bucket: int) -> bool:
        return self._state.due is not None and bucket >= self._state.due

    def levels(self) -> dict[Subject, int]:
        return {subject: self._shown(subject) for subject in self._alerts.open}

    def decide(self, closed: ClosedBucket, signals: Mapping[Subject, Signal]) -> None:
        """Bring the alerts in line with the signals that are on as a bucket closes."""
        state, bucket = self._state, closed.number
        levels = {
            s: RED if signal.severity == "red" and self._thresholds.may_page(s.feature) else YELLOW
            for s, signal in signals.items()
        }
        self._settle(bucket, levels, signals)
        muted = {entry.subject for entry in state.muted}
        waiting = [s for s, level in levels.items() if level != self._shown(s) and s not in muted]
        if waiting:
            self._raise(closed, {s: signals[s] for s in waiting}, levels)
        ends = [*(entry.until for entry in state.muted), *(incident.until for incident in state.incidents)]
        state.due = min((end for end in ends if end is not None), default=None)

    def _settle(self, bucket: int, levels: Mapping[Subject, int], signals: Mapping[Subject, Signal]) -> None:
        """End what is over."""
        state = self._state
        for entry in state.muted:
            if self._repeats_whole(entry.subject, entry.level):
                entry.until = bucket + self._echo
        state.muted = [e for e in state.muted if bucket < e.until and 0 < levels.get(e.subject, 0) <= e.level]
        for subject in [s for s in self._alerts.open if s.detector in ON_BUCKETS and s not in levels]:
            self._alerts.clear(subject, (bucket + 1) * self._spec.bucket)
        for incident in state.incidents:
            incident.followers = [s for s in incident.followers if levels.get(s) == RED]
            if incident.until is None and levels.get(incident.leader) != RED:
                incident.until = bucket + self._echo
            ebbing = incident.followers and all(signals[s].is_ebbing for s in incident.followers)
            if ebbing and incident.until is not None:
                incident.until = max(incident.until, bucket + 1)
        state.incidents = [i for i in state.incidents if i.until is None or bucket < i.until]

    def _raise(
        self, closed: ClosedBucket, signals: Mapping[Subject, Signal], levels: Mapping[Subject, int]
    ) -> None:
        bucket, evidence, length = closed.number, closed.since, self._spec.bucket
        began = {subject: signal.onset() for subject, signal in signals.items()}
        onsets = {
            subject: self._onset(subject, time // length, bucket) for subject, (time, _) in began.items()
        }
        strength = evidence(max(onset.bucket for onset in onsets.values())).strength
        order = sorted(onsets, key=lambda s: (-levels[s], self._rank(s), -strength(s), _tie_break(s)))
        for subject in order:
            level, onset = levels[subject], onsets[subject]
            if level > self._shown(subject) and self._repeats_whole(subject, level):
                self._state.muted.append(Muted(subject, level, bucket + self._echo))
                continue
            others: list[str] = []
            if level == RED and (known := self._incident_of(subject, onset, bucket)):
                known.followers.append(subject)
                known.features = list(dict.fromkeys([*known.features, subject.feature]))
                level = YELLOW
                if subject in self._alerts.open:
                    continue
            elif level == RED:
                others = self._moved_with(subject, {s: onsets[s] for s in order}, evidence(onset.bucket))
                self._state.incidents.append(Page(subject, onset, [subject.feature, *others]))
            sentence, cause = signals[subject].explain(onset.bucket * length)
            kin = [a for a in self._alerts.open.values() if self._onset_of(a).is_near(onset)]
            self._alerts.fire(
                subject,
                "red" if level == RED else "yellow",
                onset=onset.bucket * length,
                at=(bucket + 1) * length,
                summary=f"{sentence}; also moved: {listed(others)}." if others else f"{sentence}.",
                cause=cause,
                window=began[subject][1],
                versions=evidence(onset.bucket).versions,
                incident=kin[0].incident if kin and not others and level != RED else None,
            )

    def _onset(self, subject: Subject, began: int, bucket: int) -> Onset:
        """A slow detector's onset is as sure as that of a quick one which saw the same."""
        if known := self._echoed_by(subject):
            return known.onset
        earlier = [self._onset_of(a) for a in self._alerts.open.values() if a.feature == subject.feature]
        return Onset(began, min([bucket, *(seen.noticed for seen in earlier if seen.noticed >= began)]))

    def _onset_of(self, alert: Alert) -> Onset:
        return Onset(alert.onset // self._spec.bucket, alert.fired_at // self._spec.bucket - 1)

    def _moved_with(
        self, leader: Subject, rising: Mapping[Subject, Onset], evidence: DriftEvidence
    ) -> list[str]:
        earlier = [
            (subject, self._onset_of(alert))
            for subject, alert in sorted(self._alerts.open.items())
            if subject.detector in ON_BUCKETS and alert.severity == "yellow"
        ]
        near = [s.feature for s, onset in [*rising.items(), *earlier] if onset.is_near(rising[leader])]
        known = {subject.feature for subject in self._alerts.open}
        near += [name for name in evidence.about_as_strong(leader) if name not in known]
        return [name for name in dict.fromkeys(near) if name not in (leader.feature, WHOLE_MODEL, DISTANCE)]

    def _echoed_by(self, subject: Subject) -> Page | None:
        """PSI lags, so on a feature that a page has named it only repeats what is known."""
        named = (
            incident for incident in reversed(self._state.incidents) if subject.feature in incident.features
        )
        return next(named, None) if subject.detector == PsiDetector.name else None

    def _incident_of(self, subject: Subject, onset: Onset, bucket: int) -> Page | None:
        for incident in reversed(self._state.incidents):
            # A slice's shift shows in the whole too, given time.
            covers = subject.feature == incident.leader.feature and subject.segment in (
                incident.leader.segment,
                ALL,
            )
            same = subject.detector == CusumDetector.name and covers and incident.until is None
            paged = incident.onset.noticed
            was_under_way = onset.bucket <= paged and bucket <= paged + self._shortest
            if same or was_under_way or onset.is_near(incident.onset):
                return incident
        return self._echoed_by(subject)

    def _shown(self, subject: Subject) -> int:
        """The level that the open alerts account for."""
        if (alert := self._alerts.open.get(subject)) is None:
            return 0
        follows = any(subject in incident.followers for incident in self._state.incidents)
        return RED if alert.gravity == "red" or follows else YELLOW

    def _repeats_whole(self, subject: Subject, level: int) -> bool:
        """A shift in the whole population shows in every slice, which is no news."""
        wholes = (Subject(subject.feature, ALL, detector) for detector in ON_BUCKETS)
        return subject.segment != ALL and any(self._shown(whole) >= level for whole in wholes)

    def _rank(self, subject: Subject) -> int:
        """Causes come before their effects."""
        if subject.feature in self._spec.outputs:
            return 2
        if subject.feature in self._derived:
            return 3 if subject.feature == DISTANCE else 1
        return -1 if subject.feature == WHOLE_MODEL else 0


def _tie_break(subject: Subject) -> tuple[bool, bool, Subject]:
    return subject.segment != ALL, subject.detector != QualityDetector.name, subject
