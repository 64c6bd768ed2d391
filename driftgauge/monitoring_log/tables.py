"""The monitoring log and its review, for a terminal."""

from collections.abc import Iterable

from rich.console import Group, RenderableType

from consumer.times import minute, written
from driftgauge.monitoring_log.entries import LogLine
from driftgauge.monitoring_log.known_events import KnownEventLine
from driftgauge.monitoring_log.review import Review
from driftgauge.terminal.reports import STYLES, plain, table


def log_table(lines: Iterable[LogLine]) -> RenderableType:
    result = table("written (UTC)", "event time", "model", "kind", "alert", "by", "text")
    for line in lines:
        alert = line.alert
        text = " ".join(line.text.splitlines())
        times = minute(line.time), minute(line.event_time)
        about = plain(f"{alert.id} {alert.severity}", STYLES[alert.severity]) if alert else ""
        said = plain(": ".join(filter(None, (line.verdict, text))))
        result.add_row(*times, line.model, line.kind, about, plain(line.author), said)
    return result if result.row_count else plain("No entries.")


def review_table(model: str, review: Review) -> RenderableType:
    if review.since is None:
        return plain(f"{model}: nothing is logged yet.")
    result = table("feature", "detector", ">red", ">yellow", "verdicts", ">unanswered", "")
    for record in review.fired:
        subject, fired = (plain(record.feature), record.detector), (str(record.red), str(record.yellow))
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in record.verdicts.items())
        advice = plain("mostly noise: calibrate, or raise its threshold" * record.mostly_noise, "yellow")
        result.add_row(*subject, *fired, verdicts, str(record.unanswered), advice)
    parts = [plain(f"{model}: alerts since {minute(review.since)} UTC", "bold")]
    if review.never_fired:
        parts.append(plain(f"Never fired: {', '.join(review.never_fired)}."))
        parts.append(plain("`driftgauge drill` shows whether a fault in them would be caught.", "dim"))
    return Group(parts[0], result if review.fired else plain("None."), *parts[1:])


def known_events_table(lines: Iterable[KnownEventLine], timezone: str) -> RenderableType:
    result = table("id", "since", "until", "declared by", "note")
    for line in lines:
        times = written(line.since, timezone), written(line.until, timezone)
        result.add_row(line.id, *times, line.source, plain(line.note))
    return result
