"""From the drift detectors' signals to alerts, each in the incident of its cause. Times are in buckets."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

import msgspec

from consumer.alerts.detectors import DRIFT
from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.interface import Signal
from consumer.alerts.detectors.psi import PsiDetector
from consumer.alerts.detectors.worsening import Step, WorseningDetector
from consumer.alerts.episodes import Episode, Kinship
from consumer.alerts.explanation import QUALITY
from consumer.alerts.headline import headline
from consumer.alerts.hysteresis import RED, YELLOW
from consumer.alerts.lookback import Trace
from consumer.alerts.relevance import Judgement, Relevance
from consumer.alerts.scan import ClosedBucket
from consumer.alerts.thresholds import Thresholds
from consumer.state.alerts import Alert, AlertTracker, Lead, Subject
from sketches.layout import ALL

Stale: TypeAlias = Callable[[Subject], bool]
"""The subjects whose evidence the detectors are to forget."""


class Muted(msgspec.Struct):
    """A signal that only repeats what is known: of the whole population, or of a cause that has ended."""

    subject: Subject
    level: int
    until: int


class DispatchState(msgspec.Struct):
    episodes: list[Episode] = []
    levels: list[tuple[Subject, int]] = []
    """Of each open alert, as its detector saw it. The alert may have been judged milder, or graver."""
    lingering: list[Subject] = []
    """Their charts have calmed, as a marginal shift's often do, but the counters do not show them normal."""
    silenced: list[Muted] = []
    steps: list[Step] = []
    is_idle: bool = False
    """There is nothing to look at again until a level changes."""

    def rebucketed(self, old: int, new: int) -> "DispatchState":
        """From buckets of one length to another. What was muted is muted again when it shows."""
        steps = [msgspec.structs.replace(step, onset=step.onset * old // new) for step in self.steps]
        return DispatchState(
            [episode.rebucketed(old, new) for episode in self.episodes],
            self.levels,
            self.lingering,
            [],
            steps,
        )


class _Candidate(NamedTuple):
    signal: Signal
    trace: Trace
    window: str | None


class Dispatcher:
    def __init__(
        self, thresholds: Thresholds, relevance: Relevance, alerts: AlertTracker, state: DispatchState
    ) -> None:
        self._thresholds, self._relevance, self._alerts, self._state = thresholds, relevance, alerts, state
        self._length = thresholds.spec.bucket
        self._levels = {s: _level(alert.gravity) for s, alert in self._open.items()} | dict(state.levels)
        self._episodes = {episode.id: episode for episode in state.episodes}
        self._stale: set[Subject] = set()

    @property
    def levels(self) -> dict[Subject, int]:
        """What the detectors hold, by the open alerts."""
        return {s: level for s, level in self._levels.items() if s not in self._state.lingering}

    def resume(self, bucket: int) -> Stale | None:
        """Take in what became of the alerts since the last decision: a person may have closed them."""
        for subject in [subject for subject in self._levels if subject not in self._alerts.open]:
            self._retire(subject, bucket)
        for alert in sorted(self._open.values(), key=lambda a: (a.gravity != "red", a.fired_at, a.id)):
            if alert.incident not in self._episodes:
                self._lead(alert)
        return self._conclude(bucket) if self._stale else None

    def is_due(self, bucket: int) -> bool:
        is_review = not self._state.is_idle and bucket % self._thresholds.review_every == 0
        return is_review or bucket in self._relevance.event_ends

    def decide(self, closed: ClosedBucket, found: Iterable[Signal]) -> Stale | None:
        """Bring the alerts in line with the signals that are on as a bucket closes."""
        bucket = closed.number
        turns = (
            turn for e in self._episodes.values() for turn in (e.noticed, e.over, e.ended) if turn is not None
        )
        is_settled = all(bucket >= turn + self._thresholds.echo for turn in turns)
        signals = {signal.subject: signal for signal in found}
        lasting = {
            s: alert
            for s, alert in self._open.items()
            if s in signals or s.detector == WorseningDetector.name
        }
        signals |= {
            s.subject: s for s in WorseningDetector(self._state.steps, lasting, is_settled).detect(closed)
        }
        calm = [alert for subject, alert in sorted(self._open.items()) if subject not in signals]
        self._state.lingering = [alert.subject for alert in calm if self._lingers(closed, alert)]
        for alert in [alert for alert in calm if alert.subject not in self._state.lingering]:
            self._clear(alert.subject, bucket)
        self._unmute(signals, bucket)
        for episode in list(self._episodes.values()):
            self._wind_down(closed, episode)
        waiting = [signal for signal in signals.values() if self._is_waiting(signal, bucket)]
        for candidate in self._in_order(closed, [self._dated(closed, signal) for signal in waiting]):
            self._raise(closed, candidate)
        if bucket in self._relevance.event_ends:
            return self._end_known_event(bucket)
        return self._conclude(bucket, is_idle=not signals)

    @property
    def _open(self) -> dict[Subject, Alert]:
        return {subject: alert for subject, alert in self._alerts.open.items() if subject.detector in DRIFT}

    def _members(self, episode: Episode) -> list[Alert]:
        return sorted((a for a in self._open.values() if a.incident == episode.id), key=lambda a: a.subject)

    def _conclude(self, bucket: int, *, is_idle: bool = False) -> Stale | None:
        for episode in self._episodes.values():
            episode.ended = (
                None if self._members(episode) else bucket if episode.ended is None else episode.ended
            )
        state, echo, stale = self._state, self._thresholds.echo, self._stale
        self._episodes = {
            id_: e for id_, e in self._episodes.items() if e.ended is None or bucket < e.ended + echo
        }
        state.episodes, state.levels = list(self._episodes.values()), sorted(self._levels.items())
        state.is_idle, self._stale = is_idle and not (state.episodes or state.silenced), set()
        return stale.__contains__ if stale else None

    def _lingers(self, closed: ClosedBucket, alert: Alert) -> bool:
        spec = self._thresholds.spec
        is_counted = (
            alert.feature in spec.layout.names and alert.segment in self._thresholds.indicators.segments
        )
        if alert.detector != CusumDetector.name or not is_counted or self._levels[alert.subject] != RED:
            return False
        is_known = alert.subject in self._state.lingering and closed.number % self._thresholds.review_every
        return bool(is_known) or not self._trace(closed, alert).is_back_to_normal()

    def _trace(self, closed: ClosedBucket, alert: Alert) -> Trace:
        """By what set it off, while the counters still hold that."""
        stop = alert.fired_at // self._length
        return Trace(
            closed, alert.subject, alert.onset // self._length, stop if stop > closed.horizon + 1 else None
        )

    def _clear(self, subject: Subject, bucket: int) -> None:
        if (alert := self._alerts.open.get(subject)) and (episode := self._episodes.get(alert.incident)):
            episode.features[subject.feature] = bucket
        self._alerts.clear(subject, (bucket + 1) * self._length)
        self._levels.pop(subject, None)
        self._state.lingering = [other for other in self._state.lingering if other != subject]

    def _retire(self, subject: Subject, bucket: int) -> None:
        """Only new events may raise it again, so it waits until its window has none of the old."""
        self._clear(subject, bucket)
        self._stale.add(subject)
        self._state.steps = [step for step in self._state.steps if step.subject != subject]
        shortest = self._thresholds.spec.windows[self._thresholds.shortest]
        if reach := {PsiDetector.name: self._thresholds.echo - shortest, QUALITY: shortest}.get(
            subject.detector
        ):
            self._state.silenced.append(Muted(subject, RED, bucket + reach))

    def _end_known_event(self, bucket: int) -> Stale:
        """What it left in the charts must not fire later. What outlasts it will be found anew."""
        for episode in [episode for episode in self._episodes.values() if episode.is_expected]:
            for alert in self._members(episode):
                self._retire(alert.subject, bucket)
        self._conclude(bucket)
        kept = set(self._open)
        return lambda subject: subject not in kept and subject.detector != QUALITY

    def _unmute(self, signals: Mapping[Subject, Signal], bucket: int) -> None:
        for entry in self._state.silenced:
            if self._repeats_whole(entry.subject, entry.level):
                entry.until = bucket + self._thresholds.echo
        self._state.silenced = [
            entry
            for entry in self._state.silenced
            if bucket < entry.until and (entry.subject in signals or entry.subject.segment == ALL)
        ]

    def _wind_down(self, closed: ClosedBucket, episode: Episode) -> None:
        """Once its cause is over, slow alerts end if the latest events are normal, or go their own way."""
        members, bucket = self._members(episode), closed.number
        is_paced = any(self._paces(episode, alert.subject) for alert in members)
        episode.is_paced |= is_paced
        if is_paced if episode.is_paced else not episode.is_red or any(a.gravity == "red" for a in members):
            episode.over = None
            return
        if episode.over is None:
            episode.over = bucket
        elif bucket % self._thresholds.review_every:
            return
        for alert in members if episode.is_paced else ():
            if self._trace(closed, alert).is_over(episode.over + 1 - self._thresholds.cool_down):
                self._retire(alert.subject, bucket)
        left = self._members(episode)
        is_mended = episode.is_defect and all(alert.feature != episode.leader.feature for alert in left)
        is_mild = episode.is_red and all(alert.gravity == "yellow" for alert in left)
        if left and (is_mended or is_mild) and bucket >= episode.over + self._thresholds.echo:
            for alert in left:
                self._clear(alert.subject, bucket)
            del self._episodes[episode.id]

    def _paces(self, episode: Episode, subject: Subject) -> bool:
        """Whether its alert ends soon after the cause does."""
        if episode.is_defect:
            return subject.detector == QUALITY
        return subject.detector != PsiDetector.name and self._levels[subject] == RED

    def _is_waiting(self, signal: Signal, bucket: int) -> bool:
        subject, level = signal.subject, _level(signal.severity)
        if subject in self._stale or any(
            e.subject == subject and level <= e.level for e in self._state.silenced
        ):
            return False
        if (alert := self._alerts.open.get(subject)) is None:
            return not signal.is_ebbing
        is_review = bucket % self._thresholds.review_every == 0 and alert.gravity == "yellow"
        return level != self._levels[subject] or (is_review and self._relevance.may_rise(subject, level))

    def _dated(self, closed: ClosedBucket, signal: Signal) -> _Candidate:
        subject, (began, window) = signal.subject, signal.onset()
        known, latest = self._alerts.open.get(subject), closed.number
        if known and _level(signal.severity) <= self._levels[subject]:
            return _Candidate(signal, Trace(closed, subject, known.onset // self._length), window)
        trace = Trace(closed, subject, began // self._length)
        if subject.detector == PsiDetector.name:  # It has been breaching for half its window.
            latest -= self._thresholds.spec.windows[self._thresholds.longest] // 2
        if subject.detector != WorseningDetector.name:
            trace = trace.refined(self._kinship(closed).earliest_onset(subject.feature), latest)
        return _Candidate(signal, trace, window)

    def _kinship(self, closed: ClosedBucket) -> Kinship:
        return Kinship(closed, self._episodes.values(), self._open.values())

    def _in_order(self, closed: ClosedBucket, candidates: list[_Candidate]) -> list[_Candidate]:
        """Whichever comes first leads."""

        def order(candidate: _Candidate) -> tuple[object, ...]:
            subject = candidate.signal.subject
            precedence = *self._relevance.precedence(subject, evidence), -evidence.strength(subject)
            is_slow = subject.detector in (PsiDetector.name, WorseningDetector.name)
            rest = subject.segment != ALL, subject.detector != QUALITY, subject
            return -_level(candidate.signal.severity), is_slow, *precedence, *rest

        if not candidates:
            return []
        evidence = closed.since(max(candidate.trace.onset for candidate in candidates))
        return sorted(candidates, key=order)

    def _raise(self, closed: ClosedBucket, candidate: _Candidate) -> None:
        signal, trace, _ = candidate
        subject, level, bucket = signal.subject, _level(signal.severity), closed.number
        known, evidence = self._alerts.open.get(subject), closed.since(trace.onset)
        if known and level <= self._levels[subject]:
            judgement = self._relevance.review(subject, level, evidence, bucket)
            if judgement.level == _level(known.gravity) or self._is_echo(
                known, self._episodes[known.incident]
            ):
                self._levels[subject] = level
                return
            episode: Episode | None = self._episodes[known.incident]
        else:
            is_plain_defect = self._relevance.is_plain_defect(subject, evidence)
            episode = self._kinship(closed).episode_of(subject, trace, is_plain_defect)
            judgement = self._relevance.judge(subject, level, evidence, bucket, self._told(episode))
            if known and (judgement.level == YELLOW or (episode and self._is_echo(known, episode))):
                self._levels[subject] = level
                return
        if judgement.event and episode is None:
            episode = next((e for e in self._episodes.values() if e.is_expected and e.ended is None), None)
        elif episode and episode.is_expected and not judgement.event:
            episode = None
        if known or not self._is_set_aside(subject, judgement, episode, bucket):
            self._fire(closed, candidate, judgement, episode if episode and episode.ended is None else None)

    def _is_echo(self, alert: Alert, episode: Episode) -> bool:
        """PSI rises and falls through its thresholds long after a quicker alert has paged."""
        is_follower = alert.detector == PsiDetector.name and alert.subject != episode.leader
        return is_follower and episode.is_red and episode.is_paced

    def _is_set_aside(
        self, subject: Subject, judgement: Judgement, episode: Episode | None, bucket: int
    ) -> bool:
        """As an echo of the whole population, of a known event or of an incident that has ended."""
        if self._repeats_whole(subject, judgement.level):
            self._state.silenced.append(Muted(subject, RED, bucket + self._thresholds.echo))
            return True
        if judgement.event and self._relevance.has_ended(judgement.event, bucket):
            return True
        is_slow = subject.detector == PsiDetector.name
        if episode is None or self._members(episode) or not (is_slow or episode.ended is not None):
            return False
        self._retire(subject, episode.over or episode.ended or bucket)
        return True

    def _fire(
        self, closed: ClosedBucket, candidate: _Candidate, judgement: Judgement, episode: Episode | None
    ) -> None:
        signal, trace, window = candidate
        subject, level, evidence = signal.subject, _level(signal.severity), closed.since(trace.onset)
        sentence, cause = signal.explain(evidence.start * self._length)
        if judgement.level < level and cause == "defect" and self._thresholds.may_page(subject.feature):
            cause = "population"  # The defect was a guess.
        lead, features = None, list[str]()
        if episode is None or (judgement.level == RED and not episode.is_red):
            own = Lead(feature=subject.feature, segment=subject.segment, summary=sentence, cause=cause)
            named = [alert.feature for alert in self._members(episode)] if episode else []
            lead, features = headline(self._relevance, evidence, subject, own, named, self._told(episode))
            lead = lead.model_copy(update={"expected": judgement.event and judgement.event.note})
        alert = self._alerts.fire(
            subject,
            "red" if judgement.level == RED else "yellow",
            onset=evidence.start * self._length,
            at=(closed.number + 1) * self._length,
            summary=lead.summary if lead and lead.feature == subject.feature else f"{sentence}.",
            cause=cause,
            window=window,
            versions=evidence.versions,
            incident=episode.id if episode else None,
            lead=lead,
        )
        self._levels[subject] = level
        if lead:
            self._lead(alert).features |= dict.fromkeys(features, closed.number)

    def _told(self, episode: Episode | None) -> set[str]:
        """The features that other incidents account for."""
        return {alert.feature for alert in self._open.values() if not episode or alert.incident != episode.id}

    def _lead(self, alert: Alert) -> Episode:
        """From the alert that opens an incident, or turns it red."""
        onset, is_red = alert.onset // self._length, alert.gravity == "red"
        episode = Episode(alert.incident, alert.subject, onset, self._raised(alert), is_red)
        episode.is_defect = is_red and (alert.detector, alert.cause) == (QUALITY, "defect")
        episode.is_expected = bool(alert.lead and alert.lead.expected is not None)
        if earlier := self._episodes.get(episode.id):
            episode.features = earlier.features
        self._episodes[episode.id] = episode
        return episode

    def _raised(self, alert: Alert) -> int:
        return alert.fired_at // self._length - 1

    def _repeats_whole(self, subject: Subject, level: int) -> bool:
        """A shift of the whole shows in every slice. But only its like can stand for a defect."""
        detectors = [subject.detector] if subject.detector in (QUALITY, WorseningDetector.name) else DRIFT
        wholes = (self._alerts.open.get(Subject(subject.feature, ALL, detector)) for detector in detectors)
        return subject.segment != ALL and any(whole and _level(whole.gravity) >= level for whole in wholes)


def _level(severity: str) -> int:
    return RED if severity == "red" else YELLOW
