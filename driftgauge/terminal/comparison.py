"""A comparison of two data sets, for a terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from consumer.alerts.explanation import CONTRACT
from consumer.outputs.reports.comparison import Comparison
from consumer.outputs.reports.labels import Performance
from driftgauge.terminal.performance import costs_table, measures_table
from driftgauge.terminal.reports import plain, status_text, window_table


def comparison_tables(
    title: str, report: Comparison, performances: dict[str, Performance], reading: str | None
) -> RenderableType:
    parts = [window_table(report, title)]
    parts += [Text(), measures_table(performances)] if performances else []
    parts += costs_table("segment", report.performance_by_segment)
    parts += [plain(reading)] if reading else []
    untold = [own for own in report.breaches if own.detector != CONTRACT]  # Contracts have a table.
    parts += [Text()] if untold else []
    parts += [Text.assemble(status_text(own.severity), " ", plain(own.summary)) for own in untold]
    if report.classifier and report.classifier.status not in ("yellow", "red"):
        parts += [
            Text(),
            Text.assemble(status_text(report.classifier.status), " ", plain(report.classifier.summary)),
        ]
    return Group(*parts)
