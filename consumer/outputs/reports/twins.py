"""A cause that hits several versions opens an incident under each reference. People are told of one."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from consumer.config.model import ModelSettings
from consumer.outputs.reports.incidents import IncidentReport
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.state.incidents import Incident

_Case = TypeVar("_Case", bound=Incident)


class Twins:
    """Incidents on the same feature, with like onsets, under different references. The first red leads."""

    def __init__(self, incidents: Iterable[Incident], settings: ModelSettings) -> None:
        """Of an incident that comes twice, the later state counts."""
        self._near = min(settings.windows) + 2 * settings.bucket
        groups: list[list[Incident]] = []
        for incident in sorted({own.id: own for own in incidents}.values(), key=_precedence):
            if group := next((group for group in groups if self._belongs(incident, group)), None):
                group.append(incident)
            else:
                groups.append([incident])
        self._groups = {incident.id: group for group in groups if group[1:] for incident in group}

    def leader(self, incident_id: str) -> str:
        return self.group(incident_id)[0]

    def group(self, incident_id: str) -> list[str]:
        return [incident.id for incident in self._groups.get(incident_id, ())] or [incident_id]

    def told(self, incidents: Iterable[Incident]) -> list[Incident]:
        """Each group once, as its leader. It pages if any does, though the leader was over unseen."""
        told: dict[str, Incident] = {}
        for own in sorted(incidents, key=lambda incident: incident.severity == "red"):
            leader = self._for_all(self._groups.get(own.id, [own])[0])
            told[leader.id] = leader.model_copy(update={"severity": own.severity})
        return list(told.values())

    def stories(self, reports: Sequence[IncidentReport]) -> list[IncidentReport]:
        """Likewise, with the timelines of all. `reports` holds whole groups."""
        known, stories = {report.id: report for report in reports}, []
        for leader in (report for report in reports if self.leader(report.id) == report.id):
            others = [known[id_] for id_ in self.group(leader.id)[1:] if id_ in known]
            evidence = [moment for other in others for moment in other.timeline if moment.alert]
            changes = {
                "timeline": sorted([*leader.timeline, *evidence], key=lambda moment: moment.time),
                "alerts_left_out": sum(own.alerts_left_out for own in (leader, *others)),
            }
            stories.append(self._for_all(leader).model_copy(update=changes))
        return stories

    def evidence(self, alerts: Iterable[Alert]) -> list[Alert]:
        """Each in its leader's incident, which has a red one already."""
        return [
            alert
            if (leader := self.leader(alert.incident)) == alert.incident
            else alert.model_copy(
                update={"incident": leader, "severity": "yellow", "held_back": alert.gravity == "red"}
            )
            for alert in alerts
        ]

    def _for_all(self, leader: _Case) -> _Case:
        """It lasts until the last of its group has ended."""
        if not (group := self._groups.get(leader.id)):
            return leader
        ends = [incident.resolved_at for incident in group]
        names = (own.own_reference and f"version {own.own_reference}" for own in group[1:])
        others = " and ".join(name or "the model's other versions" for name in names)
        changes = {
            "summary": f"{leader.summary} Also in {others}, so the cause is likely shared.",
            "resolved_at": None if None in ends else max(filter(None, ends)),
            "alerts": tuple(id_ for incident in group for id_ in incident.alerts),
        }
        return leader.model_copy(update=changes)

    def _belongs(self, incident: Incident, group: Sequence[Incident]) -> bool:
        leader = group[0]
        return (
            all(other.own_reference != incident.own_reference for other in group)
            and (leader.feature, leader.expected) == (incident.feature, incident.expected)
            and (leader.feature != WHOLE_MODEL or leader.detector == incident.detector)
            and abs(leader.onset - incident.onset) <= self._near
        )


def _precedence(incident: Incident) -> tuple[bool, int, str, str]:
    """A model is evaluated before its parts, so in a tie it has been told of first."""
    return incident.severity != "red", incident.fired_at, incident.own_reference or "", incident.id
