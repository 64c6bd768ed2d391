"""From the drift detectors' signals to alerts, each in the incident of its cause. Times are in buckets."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from consumer.alerts.closed_bucket import ClosedBucket
from consumer.alerts.detectors import DRIFT
from consumer.alerts.detectors.interface import Signal
from consumer.alerts.detectors.psi import PsiDetector
from consumer.alerts.detectors.worsening import WorseningDetector
from consumer.alerts.endings import Endings
from consumer.alerts.episodes import Episode, Episodes, Muted, Stale
from consumer.alerts.explanation import CONTRACT, QUALITY
from consumer.alerts.headline import headline, stranger_note
from consumer.alerts.hysteresis import RED, level_of
from consumer.alerts.kinship import Kinship
from consumer.alerts.lookback import Trace
from consumer.alerts.relevance import Judgement, Relevance
from consumer.alerts.thresholds import Thresholds
from consumer.state.alerts import WHOLE_MODEL, Alert, Lead, Subject
from sketches.layout import ALL


class _Candidate(NamedTuple):
    signal: Signal
    trace: Trace
    window: str | None


class Dispatcher:
    def __init__(self, thresholds: Thresholds, relevance: Relevance, episodes: Episodes) -> None:
        self._thresholds, self._relevance, self._episodes = thresholds, relevance, episodes
        self._alerts, self._state, self._levels = episodes.alerts, episodes.state, episodes.levels
        self._length = thresholds.spec.bucket

    @property
    def levels(self) -> dict[Subject, int]:
        """What the detectors hold, by the open alerts."""
        return {s: level for s, level in self._levels.items() if s not in self._state.lingering}

    def is_due(self, bucket: int) -> bool:
        is_review = not self._state.is_idle and self._thresholds.is_review(bucket)
        return is_review or bool(self._state.deferred) or bucket in self._relevance.event_ends

    def decide(self, closed: ClosedBucket, found: Iterable[Signal]) -> Stale | None:
        """Bring the alerts in line with the signals that are on as a bucket closes."""
        bucket, signals = closed.number, {signal.subject: signal for signal in found}
        if closed.has_left:  # No event will ever end its alerts.
            signals = {subject: own for subject, own in signals.items() if subject.feature == WHOLE_MODEL}
            for subject in sorted(s for s in self._episodes.open if s.feature != WHOLE_MODEL):
                self._episodes.retire(subject, bucket)
        signals |= {signal.subject: signal for signal in self._worsening(signals, bucket).detect(closed)}
        endings = Endings(closed, self._episodes)
        endings.settle(signals)
        self._unmute(signals, bucket)
        waiting = [signal for signal in signals.values() if self._is_waiting(signal, bucket)]
        candidates, self._state.deferred = [self._dated(closed, signal) for signal in waiting], []
        awaits_page = any(self._may_page_soon(closed, candidate) for candidate in candidates)
        for candidate in self._in_order(closed, candidates):
            self._raise(closed, candidate, awaits_page)
        if bucket in self._relevance.event_ends:
            return endings.end_known_event()
        return self._episodes.conclude(bucket, is_idle=not signals)

    def _worsening(self, signals: Mapping[Subject, Signal], bucket: int) -> WorseningDetector:
        turns = (turn for e in self._episodes.by_id.values() for turn in (e.noticed, e.over, e.ended) if turn)
        is_settled = all(bucket >= turn + self._thresholds.echo for turn in turns)
        alerts = self._episodes.open.items()
        lasting = {s: alert for s, alert in alerts if s in signals or s.detector == WorseningDetector.name}
        return WorseningDetector(self._state.steps, lasting, is_settled)

    def _unmute(self, signals: Mapping[Subject, Signal], bucket: int) -> None:
        kept = [
            entry for entry in self._state.silenced if entry.subject in signals or not entry.repeats_whole
        ]
        for entry in kept:
            if entry.repeats_whole and self._repeats_whole(entry.subject, entry.level):
                entry.until = bucket + self._thresholds.echo
        self._state.silenced = [entry for entry in kept if bucket < entry.until]

    def _is_waiting(self, signal: Signal, bucket: int) -> bool:
        subject, level = signal.subject, level_of(signal.severity)
        is_muted = any(entry.subject == subject and level <= entry.level for entry in self._state.silenced)
        if is_muted or subject in self._episodes.stale:
            return False
        if (alert := self._alerts.open.get(subject)) is None:
            return not signal.is_ebbing or subject in self._state.deferred
        is_review = self._thresholds.is_review(bucket) and alert.gravity == "yellow"
        has_paged = self._episodes.by_id[alert.incident].is_red
        may_rise = is_review and self._relevance.may_rise(subject, level, has_paged=has_paged)
        return level != self._levels[subject] or may_rise

    def _dated(self, closed: ClosedBucket, signal: Signal) -> _Candidate:
        subject, (began, window) = signal.subject, signal.onset()
        known, latest = self._alerts.open.get(subject), closed.number
        if known and level_of(signal.severity) <= self._levels[subject]:
            return _Candidate(signal, Trace(closed, subject, known.onset // self._length), window)
        trace = Trace(closed, subject, began // self._length)
        if subject.detector == PsiDetector.name:  # It has been breaching for half its window.
            latest -= self._thresholds.spec.windows[self._thresholds.longest] // 2
        if subject.detector not in (WorseningDetector.name, CONTRACT):  # These know their own onsets.
            trace = trace.refined(Kinship(closed, self._episodes).earliest_onset(subject.feature), latest)
        return _Candidate(signal, trace, window)

    def _may_page_soon(self, closed: ClosedBucket, candidate: _Candidate) -> bool:
        """`quality` reads a window, which a defect takes some time to fill."""
        subject, onset = candidate.signal.subject, candidate.trace.onset
        is_young = closed.number + 1 - onset < self._thresholds.cool_down and subject not in self._alerts.open
        return is_young and self._relevance.is_surging(subject, closed.since(onset))

    def _in_order(self, closed: ClosedBucket, candidates: list[_Candidate]) -> list[_Candidate]:
        """Whichever comes first leads."""

        def order(candidate: _Candidate) -> tuple[object, ...]:
            subject = candidate.signal.subject
            # What a feature did to all outputs ranks it, and its strength then tells where it moved.
            rank = self._relevance.precedence(subject._replace(segment=ALL), evidence)
            is_slow = subject.detector in (PsiDetector.name, WorseningDetector.name)
            rest = subject.segment != ALL, subject.detector != QUALITY, subject
            return -level_of(candidate.signal.severity), is_slow, *rank, -evidence.strength(subject), *rest

        if not candidates:
            return []
        evidence = closed.since(max(candidate.trace.onset for candidate in candidates))
        return sorted(candidates, key=order)

    def _raise(self, closed: ClosedBucket, candidate: _Candidate, awaits_page: bool) -> None:
        signal, trace, _ = candidate
        subject, level, bucket = signal.subject, level_of(signal.severity), closed.number
        known, evidence, episodes = self._alerts.open.get(subject), closed.since(trace.onset), self._episodes
        episode: Episode | None
        if known and level <= self._levels[subject]:
            episode = episodes.by_id[known.incident]
            judgement = self._relevance.review(subject, level, evidence, bucket)
        else:
            is_plain_defect = self._relevance.is_plain_defect(subject, evidence)
            episode = Kinship(closed, episodes).episode_of(subject, trace, is_plain_defect)
            if episode is None and known and trace.onset * self._length < known.fired_at:  # No new step.
                episode = episodes.by_id[known.incident]
            judgement = self._relevance.judge(subject, level, evidence, bucket, episodes.told(episode))
        if known and (
            judgement.level == level_of(known.gravity) or (episode and self._is_echo(known, episode))
        ):
            self._levels[subject] = level
            return
        if judgement.event and episode is None:
            episode = next((e for e in episodes.by_id.values() if e.is_expected and e.ended is None), None)
        elif episode and episode.is_expected and not judgement.event:
            episode = None
        if awaits_page and judgement.level < RED and not (known or episode or judgement.event):
            self._state.deferred.append(subject)
        elif known or not self._is_set_aside(signal, judgement, episode, bucket):
            self._fire(closed, candidate, judgement, episode if episode and episode.ended is None else None)

    def _is_echo(self, alert: Alert, episode: Episode) -> bool:
        """PSI rises and falls through its thresholds long after a quicker alert has paged."""
        is_follower = alert.detector == PsiDetector.name and alert.subject != episode.leader
        return is_follower and episode.is_red and episode.is_paced

    def _is_set_aside(
        self, signal: Signal, judgement: Judgement, episode: Episode | None, bucket: int
    ) -> bool:
        """As an echo of the whole population, of a known event or of an incident that has ended."""
        subject, level = signal.subject, level_of(signal.severity)
        if self._repeats_whole(subject, RED if judgement.is_local else judgement.level):
            self._state.silenced.append(
                Muted(subject, bucket + self._thresholds.echo, level, repeats_whole=True)
            )
            return True
        if judgement.event and self._relevance.has_ended(judgement.event, bucket):
            return True
        is_slow = subject.detector == PsiDetector.name
        if episode is None or self._episodes.members(episode) or not (is_slow or episode.ended is not None):
            return False
        self._episodes.retire(subject, episode.over or episode.ended or bucket)
        return True

    def _fire(
        self, closed: ClosedBucket, candidate: _Candidate, judgement: Judgement, episode: Episode | None
    ) -> None:
        signal, trace, window = candidate
        subject, level, evidence = signal.subject, level_of(signal.severity), closed.since(trace.onset)
        sentence, cause = signal.explain(evidence.start * self._length)
        if judgement.level < level and cause == "defect" and self._thresholds.may_page(subject.feature):
            cause = "population"  # The defect was a guess.
        lead, features = None, list[str]()
        if episode is None or (judgement.level == RED and not episode.is_red):
            own = Lead(feature=subject.feature, segment=subject.segment, summary=sentence, cause=cause)
            named = [alert.feature for alert in self._episodes.members(episode)] if episode else []
            lead, features = headline(
                self._relevance, evidence, subject, own, named, self._episodes.told(episode)
            )
            summary = lead.summary + stranger_note(closed, evidence, lead)
            expected = judgement.event and judgement.event.note
            lead = lead.model_copy(update={"summary": summary, "expected": expected})
        leads = lead and (lead.feature, lead.segment) == (subject.feature, subject.segment)
        alert = self._alerts.fire(
            subject,
            "red" if judgement.level == RED else "yellow",
            onset=evidence.start * self._length,
            at=(closed.number + 1) * self._length,
            summary=lead.summary if lead and leads else f"{sentence}.",
            cause=cause,
            window=window,
            versions=evidence.versions,
            incident=episode.id if episode else None,
            lead=lead,
        )
        self._levels[subject] = level
        if lead:
            self._episodes.lead(alert).features |= dict.fromkeys(features, closed.number)

    def _repeats_whole(self, subject: Subject, level: int) -> bool:
        """A shift of the whole shows in every slice. But only its like can stand for a defect."""
        detectors = [subject.detector] if subject.detector in (QUALITY, WorseningDetector.name) else DRIFT
        wholes = (self._alerts.open.get(Subject(subject.feature, ALL, detector)) for detector in detectors)
        return subject.segment != ALL and any(whole and level_of(whole.gravity) >= level for whole in wholes)
