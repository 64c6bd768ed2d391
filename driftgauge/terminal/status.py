"""A model's state for a terminal, with its open incidents first."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from consumer.outputs.reports.model import ModelReport
from consumer.outputs.view import open_incidents
from consumer.times import written
from driftgauge.terminal.incidents import alerts_table, incident_story
from driftgauge.terminal.performance import performance_table
from driftgauge.terminal.reports import model_summary, plain, spaced, table, window_table
from driftgauge.terminal.versions import version_performance, version_windows


def status_tables(name: str, report: ModelReport) -> RenderableType:
    parts = [Group(model_summary(name, report), *_settings_lines(report)), *_incidents(report)]
    parts += [window_table(window, f"Last {length}") for length, window in report.windows.items()]
    parts += version_windows(report)
    if report.recent_rejections:
        parts.append(_rejections_table(report))
    performance = [performance_table(report.labels, report.timezone)] if report.labels else []
    return Group(spaced(parts), *performance, *version_performance(report))


def _incidents(report: ModelReport) -> Iterator[RenderableType]:
    yield from (incident_story(incident, report.timezone) for incident in open_incidents(report))
    if not report.incidents:
        yield Text("No open incident.", "green")
    if late := report.late_notes():
        yield Group(
            Text("What labels show of incidents that have ended", "bold"), alerts_table(late, report.timezone)
        )


def _settings_lines(report: ModelReport) -> list[Text]:
    settings, count = report.settings, len(report.settings.replicas)
    since = f" since {written(settings.since, report.timezone)}" if settings.since else ""
    running = f"; {count} replica{'s' * (count > 1)} running" if count else ""
    lines = [Text(f"settings {settings.id} in force{since}{running}", "dim")]
    for replica, notes in settings.replicas.items():
        lines += [plain(f"Replica {replica}: {note}.", "yellow") for note in notes]
    if report.catching_up:
        lines.append(Text("Catching up after a change of settings.", "yellow"))
    return lines


def _rejections_table(report: ModelReport) -> RenderableType:
    result = table("topic", ">partition", ">offset", "reason", title="Latest rejections")
    for message in report.recent_rejections[-5:]:
        result.add_row(plain(message.topic), str(message.partition), str(message.offset), message.reason)
    return result
