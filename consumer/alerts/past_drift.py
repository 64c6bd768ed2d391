"""Drift as it stood when a label arrived. Its own evaluation may be weeks further on."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from consumer.config.spec import ModelSpec
from consumer.state.alerts import Alert
from consumer.state.labels import NEVER, DriftEpisode


class PastIncident(NamedTuple):
    id: str
    beginnings: list[DriftEpisode]
    """Its first alert, and each defect. The onsets of its other alerts are too unsure to match harm with."""
    resolved_at: int | None
    is_expected: bool
    has_paged: bool


def incidents_at(drifts: Iterable[DriftEpisode], at: int) -> dict[str, PastIncident]:
    by_incident = defaultdict(list)
    for drift in drifts:
        if drift.fired_at <= at:
            by_incident[drift.incident].append(drift)
    found = {}
    for id_, own in by_incident.items():
        end = max(-NEVER if drift.resolved_at is None else drift.resolved_at for drift in own)
        beginnings = [drift for drift in own if drift.opens or drift.defect_from is not None]
        is_expected = all(drift.is_expected for drift in beginnings)
        found[id_] = PastIncident(
            id_, beginnings, end if end <= at else None, is_expected, any(drift.is_red for drift in own)
        )
    return found


def note_episodes(
    drifts: dict[str, DriftEpisode], changes: list[Alert], spec: ModelSpec, closed_at: Callable[[str], int]
) -> None:
    """`changes` holds the alerts on buckets that were raised or cleared, and then all that are open."""
    for id_ in [id_ for id_, drift in drifts.items() if not drift.incident]:
        del drifts[id_]  # Of store format 1. One that is still open is noted anew.
    for alert in changes:
        if alert.id not in drifts:
            drifts[alert.id] = _episode(alert, list(drifts.values()), spec)
        drifts[alert.id].resolved_at = alert.resolved_at
    for id_ in drifts.keys() - {alert.id for alert in changes}:
        if drifts[id_].resolved_at is None:  # It was closed by hand.
            drifts[id_].resolved_at = closed_at(id_)


def still_needed(drifts: dict[str, DriftEpisode], oldest: int) -> dict[str, DriftEpisode]:
    recent = {id_ for id_, d in drifts.items() if d.resolved_at is None or d.resolved_at > oldest}
    incidents = {drifts[id_].incident for id_ in recent}
    return {id_: d for id_, d in drifts.items() if id_ in recent or (d.opens and d.incident in incidents)}


def _episode(alert: Alert, known: list[DriftEpisode], spec: ModelSpec) -> DriftEpisode:
    """An onset may lie far back, so the alert itself must last a little, unless it carries on another."""
    lasting = spec.settings.lasting_drift
    if alert.feature not in (*(spec.settings.key_features or spec.layout.names), *spec.outputs):
        lasting_from = -NEVER
    elif any((drift.feature, drift.resolved_at) == (alert.feature, alert.fired_at) for drift in known):
        lasting_from = alert.fired_at
    else:
        lasting_from = max(alert.onset + lasting, alert.fired_at + lasting // 4)
    is_input = alert.feature in spec.layout.names and alert.feature not in spec.outputs
    return DriftEpisode(
        alert.feature,
        alert.onset,
        lasting_from,
        resolved_at=None,
        defect_from=alert.fired_at
        if is_input and (alert.cause, alert.gravity) == ("defect", "red")
        else None,
        incident=alert.incident,
        fired_at=alert.fired_at,
        opens=all(drift.incident != alert.incident for drift in known),
        is_expected=bool(alert.lead and alert.lead.expected is not None),
        is_red=alert.gravity == "red",
    )
