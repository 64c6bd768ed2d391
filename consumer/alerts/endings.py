"""When drift alerts end: sooner than their detectors say once the cause is over, and later if it is not."""

from collections.abc import Container

from consumer.alerts.closed_bucket import ClosedBucket
from consumer.alerts.detectors.cusum import CusumDetector
from consumer.alerts.detectors.psi import PsiDetector
from consumer.alerts.episodes import Episode, Episodes, Stale
from consumer.alerts.explanation import OF_DEFECTS
from consumer.alerts.hysteresis import RED
from consumer.alerts.lookback import Trace
from consumer.state.alerts import Alert, Subject


class Endings:
    """As one bucket closes."""

    def __init__(self, closed: ClosedBucket, episodes: Episodes) -> None:
        self._closed, self._episodes, self._thresholds = closed, episodes, closed.scan.thresholds
        self._bucket = closed.number

    def settle(self, signals: Container[Subject]) -> None:
        episodes = self._episodes
        calm = [alert for subject, alert in sorted(episodes.open.items()) if subject not in signals]
        episodes.state.lingering = [alert.subject for alert in calm if self._lingers(alert)]
        for alert in [alert for alert in calm if alert.subject not in episodes.state.lingering]:
            episodes.clear(alert.subject, self._bucket)
        for episode in list(episodes.by_id.values()):
            if self._is_over(episode):
                self._wind_down(episode)

    def end_known_event(self) -> Stale:
        """What it left in the charts must not fire later. What outlasts it will be found anew."""
        episodes = self._episodes
        for episode in [episode for episode in episodes.by_id.values() if episode.is_expected]:
            for alert in episodes.members(episode):
                episodes.retire(alert.subject, self._bucket)
        episodes.conclude(self._bucket)
        kept = set(episodes.open)
        return lambda subject: subject not in kept and subject.detector not in OF_DEFECTS

    def _lingers(self, alert: Alert) -> bool:
        indicators = self._thresholds.indicators
        is_counted = alert.feature in indicators.layout.names and alert.segment in indicators.segments
        if (
            alert.detector != CusumDetector.name
            or not is_counted
            or self._episodes.levels[alert.subject] != RED
        ):
            return False
        is_known = alert.subject in self._episodes.state.lingering and not self._thresholds.is_review(
            self._bucket
        )
        return is_known or not self._trace(alert).is_back_to_normal()

    def _is_over(self, episode: Episode) -> bool:
        """By the alerts that end soon after their cause, or else by the red ones. Notes since when."""
        members = self._episodes.members(episode)
        if episode.is_red and episode.cause == "defect":
            episode.is_defect |= any(alert.detector in OF_DEFECTS for alert in members)
        is_paced = any(self._paces(episode, alert.subject) for alert in members)
        episode.is_paced |= is_paced
        goes_on = (
            is_paced if episode.is_paced else not episode.is_red or any(a.gravity == "red" for a in members)
        )
        episode.over = None if goes_on else episode.over or self._bucket
        return not goes_on

    def _paces(self, episode: Episode, subject: Subject) -> bool:
        if episode.is_defect:
            return subject.detector in OF_DEFECTS
        return subject.detector != PsiDetector.name and self._episodes.levels[subject] == RED

    def _wind_down(self, episode: Episode) -> None:
        """Slow alerts end if the latest events are normal. In time, the others go their own way."""
        episodes, bucket, over = self._episodes, self._bucket, episode.over or self._bucket
        if bucket > over and not self._thresholds.is_review(bucket):
            return
        for alert in episodes.members(episode) if episode.is_paced else ():
            if self._trace(alert).is_over(over + 1 - self._thresholds.cool_down):
                episodes.retire(alert.subject, bucket)
        left = episodes.members(episode)
        is_mended = episode.is_defect and all(alert.feature != episode.leader.feature for alert in left)
        is_mild = episode.is_red and all(alert.gravity == "yellow" for alert in left)
        if left and (is_mended or is_mild) and bucket >= over + self._thresholds.echo:
            for alert in left:
                episodes.clear(alert.subject, bucket)
            del episodes.by_id[episode.id]

    def _trace(self, alert: Alert) -> Trace:
        """By what set it off, while the counters still hold that."""
        closed, length = self._closed, self._thresholds.spec.bucket
        stop = alert.fired_at // length
        return Trace(
            closed, alert.subject, alert.onset // length, stop if stop > closed.horizon + 1 else None
        )
