"""Which incident the harm that labels show belongs to."""

from consumer.alerts.detectors.base_rate import BaseRateDetector
from consumer.alerts.detectors.on_labels import LabelStep
from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.alerts.harm import Harm, HarmSearch
from consumer.alerts.past_drift import PastIncident
from consumer.labels.timeline import TimeRange
from consumer.state.alerts import Subject
from consumer.state.known_events import KnownEvent
from consumer.state.labels import DriftEpisode
from sketches.performance.sequential import SHIFTS

_ON_CHARTS = PerformanceDetector.name, BaseRateDetector.name


def drift_behind(step: LabelStep, search: HarmSearch, harm: Harm) -> PastIncident | None:
    """The incident that began when the harm did. One after which performance was still normal did not."""
    distances = {
        incident.id: abs(drift.onset - harm.period.start)
        for incident in step.incidents.values()
        for drift in incident.beginnings
        if _began_with(step, drift, search, harm, incident.resolved_at)
        and _was_harmed(search, harm, incident)
    }
    # Of two, an open one can still be acted on.
    order = sorted(distances, key=lambda id_: (step.incidents[id_].resolved_at is not None, distances[id_]))
    return step.incidents[order[0]] if order else None


def event_behind(step: LabelStep, harm: Harm) -> KnownEvent | None:
    """The known event in which it may have begun. Of several, the one that ends last."""
    during = (
        own for own in step.events if own.since < min(harm.latest, step.at) and harm.period.start < own.until
    )
    return max(during, key=lambda event: event.until, default=None)


def kindred_incident(step: LabelStep, subject: Subject, search: HarmSearch, harm: Harm) -> str | None:
    """Of an open alert on labels that tells of the same cause."""
    alerts = [
        alert
        for alert in step.open_alerts.values()
        if alert.detector in _ON_CHARTS
        and not ((drift := step.incidents.get(alert.incident)) and (drift.is_expected or drift.resolved_at))
    ]
    alerts.sort(key=lambda alert: (alert.subject != subject, -alert.onset, alert.subject))
    for alert in alerts:
        earliest, latest = step.memory.bounds(alert)
        if earliest <= harm.latest and harm.earliest <= latest:
            return alert.incident
    paged = {alert.incident for alert in alerts if alert.gravity == "red"}
    for alert in (alert for alert in alerts if alert.detector == PerformanceDetector.name):
        # A slow decay shows in one slice or measure after another, and turns its own ticket red.
        is_red = search.chart.severity == "red"
        if alert.incident in step.incidents or (is_red and alert.incident in paged):
            is_new = search.is_step_down(alert.onset, harm)
        else:
            is_new = is_red and search.is_further_fall(alert.onset, harm)
        if not is_new:
            return alert.incident
    return None


def _began_with(
    step: LabelStep, drift: DriftEpisode, search: HarmSearch, harm: Harm, end: int | None
) -> bool:
    """The longer a drift took to show, the less sure its onset."""
    doubt = step.layout.step + min((drift.fired_at - drift.onset) // 2, *step.layout.spec.settings.windows)
    if drift.onset >= harm.earliest - doubt:
        return drift.onset <= harm.latest + doubt
    # A weak harm may be dated too late. Then it ends with the incident, or what lies between is not normal.
    is_within = end is not None and harm.period.stop <= end
    if is_within and search.chart.measure in SHIFTS:
        return True  # A shift that is over calls for nothing, so no cause can be hidden.
    may_be_late = is_within or search.shows(TimeRange(drift.onset, harm.period.start))
    return may_be_late and not search.is_step_down(drift.onset, harm)


def _was_harmed(search: HarmSearch, harm: Harm, incident: PastIncident) -> bool:
    """A weak harm has a wide choice of onsets, and a short incident among them proves nothing."""
    if incident.resolved_at is None or harm.period.stop <= incident.resolved_at:
        return True
    if harm.fall is None:
        return sum(harm.period) // 2 < incident.resolved_at
    return search.shows(TimeRange(harm.period.start, incident.resolved_at))
