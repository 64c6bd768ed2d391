"""What happened?"""

from consumer.labels.timeline import TimeRange
from consumer.outputs.page import charts, runbook
from consumer.outputs.page.drawing import Chart, ChartMark
from consumer.outputs.page.visit import Context, NoSuchViewError, Visit
from consumer.outputs.reports.before_and_during import before_and_during
from consumer.outputs.reports.incidents import IncidentReport
from consumer.outputs.reports.log_search import LogQuery
from consumer.outputs.reports.study import around, course
from consumer.state import monitoring_log
from consumer.state.alerts import Alert
from sketches.layout import ALL

_MOST_CHANGES = 100
_UNREAD: dict[str, object] = {"alerts": (), "changes": (), "unsearched": 0, "evidence": None, "drawn": ()}


def incident_view(visit: Visit) -> Context:
    """An open incident is shown as it was last known even while the store is away."""
    known = [own for own in visit.view.report.incidents if own.id == visit.here.incident]
    incident = known[0] if known else _looked_up(visit)
    steps = [runbook.steps(severity) for severity in dict.fromkeys((incident.severity, "red"))]
    context = {"tab": "incidents", "incident": incident, "steps": steps} | _UNREAD
    return context if visit.view.store_away else context | _from_the_store(visit, incident)


def _looked_up(visit: Visit) -> IncidentReport:
    """By its own id, an alert's, or that of its twin in another version."""
    asked = visit.here.incident
    named = monitoring_log.find_alert(visit.archive_of(None).transaction, asked)
    if not (stories := visit.reporter.incidents([named.alert.incident if named else asked])):
        older = f" It is an alert from before there were incidents: {named.alert.summary}" if named else ""
        raise NoSuchViewError(f"There is no incident {asked!r}.{older}")
    return stories[0]


def _from_the_store(visit: Visit, incident: IncidentReport) -> dict[str, object]:
    report, of_model = visit.view.report, visit.archive_of(None)
    ids = list(dict.fromkeys(moment.alert for moment in incident.timeline if moment.alert))
    alerts = monitoring_log.alerts_of(of_model.transaction, ids)
    end = max(incident.resolved_at or report.evaluated_until or 0, incident.onset + 1)
    period = around(of_model, TimeRange(incident.onset, end))
    changes = visit.log(LogQuery(charts.CHANGES, since=period.start, until=end + 1), _MOST_CHANGES)
    entries = [entry for entry in reversed(changes.entries.values()) if entry.incident_id is None]
    found = {"alerts": alerts, "changes": entries, "unsearched": changes.rest}
    if incident.own_reference and incident.own_reference not in report.by_version:
        return found  # Its version's counters are gone.
    archive = visit.archive_of(incident.own_reference)
    own = [alert for alert in alerts if alert.own_reference == incident.own_reference]
    onset = ChartMark(incident.onset, incident.onset, "ink", "Onset")
    marks = [*charts.marks([incident], entries, report.known_events), onset]
    return found | {
        "watched": archive.join.layout.scorer.watched if archive.join else (),
        "evidence": before_and_during(archive, incident, own),
        "drawn": _charts(visit, incident, own, period, marks),
    }


def _charts(
    visit: Visit, incident: IncidentReport, alerts: list[Alert], period: TimeRange, marks: list[ChartMark]
) -> list[Chart | None]:
    archive, report = visit.archive_of(incident.own_reference), visit.view.report
    part = report.by_version[incident.own_reference] if incident.own_reference else report
    names, zone = archive.spec.layout.names, report.timezone
    segment = incident.segment if archive.yardstick(period).is_segment(incident.segment) else ALL
    feature = incident.feature if incident.feature in names else (archive.spec.outputs or names)[0]
    found = course(archive, feature, segment, period)
    distribution, traffic = charts.course(found, marks, zone, brief=True)
    if contract := archive.spec.layout.contracts.get(feature):
        distribution = charts.violations(found, contract.tolerance, marks, zone)
    subjects = [name for name in incident.subjects if name in names][: charts.MOST_LINES]
    psi = charts.drift(
        archive.results(period, subjects), part.windows, [incident, *alerts], marks, zone, brief=True
    )
    drawn = [distribution, *psi, traffic]
    if part.labels:
        points = [p for p in part.labels.history if period.start <= p.time and (p.start or 0) <= period.stop]
        harm = list(charts.performance(part.labels.watched, points, part.labels.reference, marks, zone))
        drawn = [*harm, *drawn] if incident.evidence == "labels" else [*drawn, *harm]
    return drawn
