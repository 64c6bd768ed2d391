"""The model versions that have a reference of their own, for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from consumer.outputs.reports.model import ModelReport
from consumer.outputs.view import by_reference
from driftgauge.terminal.performance import measures_table
from driftgauge.terminal.reports import window_table


def version_windows(report: ModelReport) -> Iterator[RenderableType]:
    for version, own in report.by_version.items():
        filled = ((length, window) for length, window in own.windows.items() if window.events)
        yield from (window_table(window, f"Version {version}, last {length}") for length, window in filled)


def version_performance(report: ModelReport) -> list[RenderableType]:
    if not (columns := by_reference(report)):
        return []
    return [
        Group(Text(), measures_table(columns, title="Performance by version, each against its own reference"))
    ]
