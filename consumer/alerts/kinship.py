"""Which incident a drift signal belongs to. Times are bucket numbers."""

from consumer.alerts.closed_bucket import ClosedBucket
from consumer.alerts.detectors.psi import PsiDetector
from consumer.alerts.detectors.worsening import WorseningDetector
from consumer.alerts.episodes import Episode, Episodes
from consumer.alerts.lookback import Trace
from consumer.state.alerts import WHOLE_MODEL, Subject

_ONSET_ERROR = 2


class Kinship:
    """As one bucket closes."""

    def __init__(self, closed: ClosedBucket, episodes: Episodes) -> None:
        self._closed, self._thresholds = closed, closed.scan.thresholds
        self._episodes, self._alerts = episodes.by_id, episodes.open.values()

    def earliest_onset(self, feature: str) -> int:
        """What came before belongs to an incident that has ended."""
        if feature == WHOLE_MODEL:  # Traffic would seem to have been lost since before the model began.
            return self._closed.number
        ends = (e.features.get(feature, 0) for e in self._episodes.values() if e.ended is not None)
        return max([self._closed.horizon, *ends])

    def episode_of(self, subject: Subject, trace: Trace, is_plain_defect: bool) -> Episode | None:
        """Of those that may share its cause, the one from whose onset the evidence is strongest."""
        named = [e for e in self._episodes.values() if self._is_recent(e, subject.feature)]
        # PSI lags. On a feature that an incident has named it repeats that, unless it alone saw a new step.
        in_window = list(filter(self._is_in_window, named))
        if subject.detector == PsiDetector.name and in_window:
            latest = max(in_window, key=lambda e: (e.noticed, e.id))
            is_told = latest.is_paced or latest.ended is not None or trace.onset <= latest.noticed
            if is_told or trace.may_date_from(latest.onset):
                return latest
        episodes = [episode for episode in self._episodes.values() if not episode.is_expected]
        if subject.detector == WorseningDetector.name:  # It has long been off, so that tells nothing.
            near = self._thresholds.cool_down + _ONSET_ERROR
            kin = [e for e in episodes if abs(e.onset - trace.onset) <= near]
        elif (
            not (kin := [e for e in episodes if self._began_with(e, trace, is_plain_defect)])
            and not is_plain_defect
        ):
            is_quiet = all(alert.feature != subject.feature for alert in self._alerts)
            kin = [e for e in named if is_quiet and e.ended is None and not e.is_expected]  # It comes back.
        if subject.detector == PsiDetector.name:
            kin = list(filter(self._is_in_window, kin))
        # A cause that is still at work after its incident ended has come anew.
        recent = self._closed.number + 1 - self._thresholds.cool_down
        kin = [e for e in kin if e.ended is None or trace.is_over(max(e.ended, recent))]
        return max(kin, key=lambda e: (trace.evidence_since(e.onset), e.id), default=None)

    def _is_in_window(self, episode: Episode) -> bool:
        """Whether the longest window still holds some of its events."""
        turned_over = self._closed.number - self._thresholds.spec.windows[self._thresholds.longest]
        return episode.ended is None or (episode.over or episode.ended) > turned_over

    def _is_recent(self, episode: Episode, feature: str) -> bool:
        is_open = any((alert.incident, alert.feature) == (episode.id, feature) for alert in self._alerts)
        seen = episode.features.get(feature)
        return is_open or (seen is not None and self._closed.number < seen + self._thresholds.echo)

    def _began_with(self, episode: Episode, trace: Trace, is_plain_defect: bool) -> bool:
        # The longer a shift took to show, the less sure its onset.
        slowest = max(episode.noticed - episode.onset, self._closed.number - trace.onset)
        if abs(trace.onset - episode.onset) <= _ONSET_ERROR + slowest // 6:
            return True
        if trace.onset > episode.onset:
            was_under_way = trace.onset <= episode.noticed >= self._closed.number - self._thresholds.cool_down
            is_prompt = episode.noticed - episode.onset <= self._thresholds.cool_down
            return (was_under_way and (is_prompt or not is_plain_defect)) or trace.may_date_from(
                episode.onset
            )
        if trace.stepped_at(episode.onset):
            return True
        leader = episode.leader
        is_watched = leader.feature in (*self._thresholds.spec.layout.names, WHOLE_MODEL)
        return is_watched and Trace(self._closed, leader, episode.onset, episode.noticed + 1).may_date_from(
            trace.onset
        )
