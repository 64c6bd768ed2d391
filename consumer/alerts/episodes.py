"""What the drift policy remembers of its incidents and alerts. Times are bucket numbers."""

from collections.abc import Callable
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from consumer.alerts.detectors import DRIFT
from consumer.alerts.detectors.psi import PsiDetector
from consumer.alerts.detectors.worsening import Step
from consumer.alerts.explanation import OF_DEFECTS
from consumer.alerts.hysteresis import RED, level_of
from consumer.alerts.thresholds import Thresholds
from consumer.state.alerts import Alert, AlertTracker, Subject

Stale: TypeAlias = Callable[[Subject], bool]
"""The subjects whose evidence the detectors are to forget."""


class Episode(msgspec.Struct):
    """An incident, as the drift policy knows it."""

    id: str
    leader: Subject
    onset: int
    noticed: int
    is_red: bool = False
    cause: str = ""
    is_defect: bool = False
    """It paged for a defect, and has had a surge of defective values. Its cause ends with that surge."""
    is_expected: bool = False
    features: dict[str, int] = {}
    """The last bucket in which each was known to be part of it."""
    is_paced: bool = False
    """It has had an alert that ends soon after its cause does."""
    over: int | None = None
    """When the last of those ended."""
    ended: int | None = None
    """When its last alert did. Windows hold its events for a while longer."""

    def rebucketed(self, old: int, new: int) -> "Episode":
        def moved(bucket: int) -> int:
            return bucket * old // new

        return replace(
            self,
            onset=moved(self.onset),
            noticed=moved(self.noticed),
            features={name: moved(seen) for name, seen in self.features.items()},
            over=self.over and moved(self.over),
            ended=self.ended and moved(self.ended),
        )


class Muted(msgspec.Struct):
    """A signal that only repeats what is known: of the whole population, or of a cause that has ended."""

    subject: Subject
    until: int
    level: int = RED
    """The highest that is muted."""
    repeats_whole: bool = False


class DispatchState(msgspec.Struct):
    episodes: list[Episode] = []
    levels: list[tuple[Subject, int]] = []
    """Of each open alert, as its detector saw it. The alert may have been judged milder, or graver."""
    lingering: list[Subject] = []
    """Their charts have calmed, as a marginal shift's often do, but the counters do not show them normal."""
    silenced: list[Muted] = []
    deferred: list[Subject] = []
    """Their ticket waits for a page that seems to be on its way."""
    steps: list[Step] = []
    is_idle: bool = False
    """There is nothing to look at again until a level changes."""

    def rebucketed(self, old: int, new: int) -> "DispatchState":
        """From buckets of one length to another. What was muted is muted again when it shows."""
        steps = [replace(step, onset=step.onset * old // new) for step in self.steps]
        return DispatchState(
            [episode.rebucketed(old, new) for episode in self.episodes],
            self.levels,
            self.lingering,
            steps=steps,
        )


class Episodes:
    """The state beside the open alerts, kept in step with them."""

    def __init__(self, thresholds: Thresholds, alerts: AlertTracker, state: DispatchState) -> None:
        self._thresholds, self.alerts, self.state = thresholds, alerts, state
        self.levels = {s: level_of(alert.gravity) for s, alert in self.open.items()} | dict(state.levels)
        self.by_id = {episode.id: episode for episode in state.episodes}
        self.stale: set[Subject] = set()

    @property
    def open(self) -> dict[Subject, Alert]:
        return {subject: alert for subject, alert in self.alerts.open.items() if subject.detector in DRIFT}

    def members(self, episode: Episode) -> list[Alert]:
        return sorted((a for a in self.open.values() if a.incident == episode.id), key=lambda a: a.subject)

    def told(self, episode: Episode | None) -> set[str]:
        """The features that other incidents account for."""
        return {alert.feature for alert in self.open.values() if not episode or alert.incident != episode.id}

    def resume(self, bucket: int) -> Stale | None:
        """Take in what became of the alerts since the last decision: a person may have closed them."""
        for subject in [subject for subject in self.levels if subject not in self.alerts.open]:
            self.retire(subject, bucket)
            for episode in self.by_id.values():
                if episode.ended is None and not self.members(episode):
                    episode.features[subject.feature] = bucket
        for alert in sorted(self.open.values(), key=lambda a: (a.gravity != "red", a.fired_at, a.id)):
            if alert.incident not in self.by_id:
                self.lead(alert)
        return self.conclude(bucket) if self.stale else None

    def lead(self, alert: Alert) -> Episode:
        """From the alert that opens an incident, or turns it red."""
        length, is_red = self._thresholds.spec.bucket, alert.gravity == "red"
        episode = Episode(
            alert.incident, alert.subject, alert.onset // length, alert.fired_at // length - 1, is_red
        )
        episode.cause = alert.cause
        episode.is_expected = bool(alert.lead and alert.lead.expected is not None)
        if earlier := self.by_id.get(episode.id):
            episode.features = earlier.features
        self.by_id[episode.id] = episode
        return episode

    def clear(self, subject: Subject, bucket: int) -> None:
        if (alert := self.alerts.open.get(subject)) and (episode := self.by_id.get(alert.incident)):
            episode.features[subject.feature] = bucket
        self.alerts.clear(subject, (bucket + 1) * self._thresholds.spec.bucket)
        self.levels.pop(subject, None)
        self.state.lingering = [other for other in self.state.lingering if other != subject]

    def retire(self, subject: Subject, bucket: int) -> None:
        """Only new events may raise it again, so it waits until its window has none of the old."""
        self.clear(subject, bucket)
        self.stale.add(subject)
        thresholds, self.state.steps = self._thresholds, [s for s in self.state.steps if s.subject != subject]
        windows = {PsiDetector.name: thresholds.longest} | dict.fromkeys(OF_DEFECTS, thresholds.shortest)
        if window := windows.get(subject.detector):
            self.state.silenced.append(Muted(subject, bucket + thresholds.spec.windows[window]))

    def conclude(self, bucket: int, *, is_idle: bool = False) -> Stale | None:
        """Bring the state up to date, for storing."""
        state, echo, stale = self.state, self._thresholds.echo, self.stale
        for episode in self.by_id.values():
            episode.ended = None if self.members(episode) else episode.ended or bucket
        self.by_id = {id_: e for id_, e in self.by_id.items() if e.ended is None or bucket < e.ended + echo}
        state.episodes, state.levels = list(self.by_id.values()), sorted(self.levels.items())
        state.is_idle, self.stale = is_idle and not (state.episodes or state.silenced), set()
        return stale.__contains__ if stale else None
