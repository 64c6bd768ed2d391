"""Incidents and their alerts, for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from consumer.outputs.reports.incidents import IncidentReport
from consumer.state.alerts import Alert
from consumer.times import written
from driftgauge.terminal.prose_table import ProseTable
from driftgauge.terminal.reports import STYLES, plain, status_text

_MOST_MOMENTS = 24


def incidents_table(incidents: Sequence[IncidentReport], timezone: str) -> RenderableType:
    """A row for each."""
    result = ProseTable("incident", "severity", "onset", "fired", "ended", ">alerts", "what happened")
    for incident in incidents:
        ended = "open" if incident.resolved_at is None else written(incident.resolved_at, timezone)
        times = written(incident.onset, timezone), written(incident.fired_at, timezone), ended
        story = Group(*_headline(incident))
        result.add_row(incident.id, _severity(incident), *times, str(len(incident.alerts)), sentence=story)
    return result


def incident_story(incident: IncidentReport, timezone: str, *, whole: bool = False) -> RenderableType:
    """Its state, its headline and its timeline, of which only the `whole` has the middle of a long one."""
    state = "open" if incident.resolved_at is None else f"ended {written(incident.resolved_at, timezone)}"
    facts = f"{state}; onset {written(incident.onset, timezone)}; points to {incident.cause}"
    if incident.verdict or not incident.expected:
        facts += f"; judged {incident.verdict}" if incident.verdict else "; no verdict"
    heading = Text.assemble((f"Incident {incident.id}  ", "bold"), _severity(incident), "  ", plain(facts))
    body = Group(*_headline(incident, "bold"), *_timeline(incident, timezone, whole))
    return Group(heading, Padding(body, (0, 0, 0, 2), expand=False))


def alerts_table(alerts: Iterable[Alert], timezone: str) -> RenderableType:
    result = ProseTable("alert", "incident", "severity", "fired", "cleared", "what happened")
    for alert in alerts:
        cleared = "open" if alert.resolved_at is None else written(alert.resolved_at, timezone)
        times = written(alert.fired_at, timezone), cleared
        result.add_row(
            alert.id, alert.incident, status_text(alert.severity), *times, sentence=plain(alert.summary)
        )
    return result


def _severity(incident: IncidentReport) -> Text:
    return status_text("expected" if incident.expected else incident.severity)


def _headline(incident: IncidentReport, style: str = "") -> Iterator[Text]:
    yield plain(incident.summary, style)
    if incident.effect:
        yield plain(f"Effect: {incident.effect}")
    if incident.cost:
        yield plain(f"Cost{' so far' * (incident.resolved_at is None)}: {incident.cost.summary}")
    if incident.expected:
        yield plain(f"In a known event, so nobody is told: {incident.expected}", "dim")


def _timeline(incident: IncidentReport, timezone: str, whole: bool) -> Iterator[RenderableType]:
    moments, half = incident.timeline, _MOST_MOMENTS // 2
    if not whole and len(moments) > _MOST_MOMENTS:
        moments = moments[:half] + moments[-half:]
    rows = ProseTable()
    for moment in moments:
        tone = "" if incident.expected else STYLES.get(moment.severity or "", "")
        text = plain(" ".join(moment.text.splitlines()) + f" ({moment.author})" * bool(moment.author))
        cells = (
            written(moment.time, timezone),
            Text(moment.kind, tone),
            moment.alert or "",
            moment.detector or "",
        )
        rows.add_row(*cells, sentence=text, style="dim" if moment.kind in ("raised", "cleared") else "")
    yield rows
    if incident.alerts_left_out or len(moments) < len(incident.timeline):
        count = f"{len(incident.alerts):,} alerts"
        yield Text(f"This is its beginning and its latest. It has {count}: `log` has them all.", "dim")
