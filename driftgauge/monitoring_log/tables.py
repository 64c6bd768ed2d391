"""The monitoring log and its review, for a terminal."""

from collections.abc import Iterable, Mapping

from rich.console import Group, RenderableType
from rich.text import Text

from consumer.times import written
from driftgauge.monitoring_log.entries import LogLine
from driftgauge.monitoring_log.known_events import KnownEventLine
from driftgauge.monitoring_log.review import Review
from driftgauge.terminal.prose_table import ProseTable
from driftgauge.terminal.reports import counted, plain, status_text, table


def log_table(lines: Iterable[LogLine], timezones: Mapping[str, str]) -> RenderableType:
    """An incident's turns stand out, and its alerts recede under them."""
    result = ProseTable("written", "event time", "model", "incident", "kind", "by", "text")
    for line in lines:
        times = (written(time, timezones[line.model]) for time in (line.time, line.event_time))
        said = plain(": ".join(filter(None, (line.verdict, " ".join(line.text.splitlines())))))
        if line.cost:
            said.append_text(plain(f" Cost, as known now: {line.cost.summary}"))
        incident, kind, style = plain(line.incident_id or ""), str(line.kind), ""
        if line.incident:
            level = "expected" if line.incident.expected else line.incident.severity
            incident = Text.assemble(incident, " ", status_text(level))
        elif line.alert:
            kind, style = f"  {line.kind} {line.alert.id}", "dim"
        result.add_row(
            *times, plain(line.model), incident, kind, plain(line.author), sentence=said, style=style
        )
    return result if result.rows else plain("No entries.")


def review_table(model: str, review: Review, timezone: str) -> RenderableType:
    if review.since is None:
        return plain(f"{model}: nothing is logged yet.")
    result = table(
        "feature", "detector", ">incidents", ">red alerts", ">yellow", "verdicts", ">unanswered", ""
    )
    for record in review.fired:
        subject = plain(record.feature), record.detector
        fired = map(str, (record.incidents, record.red, record.yellow))
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in record.verdicts.items())
        advice = plain("mostly noise: calibrate, or raise its threshold" * record.mostly_noise, "yellow")
        result.add_row(*subject, *fired, verdicts, str(record.unanswered), advice)
    tally = review.incidents
    counts = {"paged": tally.pages, "stayed tickets": tally.tickets, "expected": tally.expected}
    counts |= {f"judged {verdict}": count for verdict, count in tally.verdicts.items()}
    told = (
        counted({what: n for what, n in (counts | {"unanswered": tally.unanswered}).items() if n}) or "none"
    )
    parts = [plain(f"{model}: incidents since {written(review.since, timezone)}: {told}", "bold")]
    if review.never_fired:
        parts.append(plain(f"Never fired: {', '.join(review.never_fired)}."))
        parts.append(plain("`driftgauge drill` shows whether a fault in them would be caught.", "dim"))
    return Group(parts[0], *([result] if review.fired else []), *parts[1:])


def known_events_table(lines: Iterable[KnownEventLine], timezone: str) -> RenderableType:
    result = table("id", "since", "until", "declared by", "note")
    for line in lines:
        times = written(line.since, timezone), written(line.until, timezone)
        result.add_row(line.id, *times, line.source, plain(line.note))
    return result
