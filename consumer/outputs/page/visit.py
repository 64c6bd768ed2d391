"""One request for a view of a model: what its address means there."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from consumer.errors import UnavailableError
from consumer.labels.timeline import TimeRange
from consumer.outputs.page import charts
from consumer.outputs.page.addresses import PageAddress
from consumer.outputs.page.drawing import ChartMark
from consumer.outputs.reports.archive import Archive
from consumer.outputs.reports.log_search import LogPage, LogQuery, search
from consumer.outputs.reports.model import ModelReport, VersionReport
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.view import ModelView
from consumer.state.incidents import Incident
from consumer.text import listed
from consumer.times import wall_clock
from consumer.typed_times import read_time

Context: TypeAlias = Mapping[str, object]
"""What fills a template."""
_MOST_MARKS = 100
_MOST_WORDS = 16


class NoSuchViewError(Exception):
    """The address names what is not there. The message is for whoever followed it."""


@dataclass(frozen=True)
class Visit:
    here: PageAddress
    view: ModelView
    reporter: Reporter

    @cached_property
    def part(self) -> ModelReport | VersionReport:
        """The model, or the version with its own reference that the address names."""
        report, version = self.view.report, self.here.version
        if not version:
            return report
        return report.by_version[one_of(report.by_version, version, "version with a reference of its own")]

    @cached_property
    def archive(self) -> Archive:
        return self.archive_of(None if self.part is self.view.report else self.here.version)

    def archive_of(self, version: str | None) -> Archive:
        if self.view.store_away:
            raise UnavailableError("store", "the store is away")
        if (found := self.reporter.archive(version)) is None:
            raise NoSuchViewError(f"Version {version} has no counters of its own any more.")
        return found

    def time(self, typed: str) -> int | None:
        """`6h` is counted back from the latest events, so that it means something in a replay too."""
        report = self.view.report
        try:
            return (
                read_time(typed, report.timezone, report.evaluated_until or wall_clock()) if typed else None
            )
        except ValueError as error:
            raise NoSuchViewError(f"{error}.") from None

    @property
    def start(self) -> int | None:
        start = self.here.start
        if start and not (start.isdecimal() and len(start) < 16):
            raise NoSuchViewError(f"A list cannot start at {start!r}.")
        return int(start) if start else None

    @property
    def words(self) -> list[str]:
        return self.here.q.casefold().split()[:_MOST_WORDS]

    def log(self, wanted: LogQuery, most: int, before: int | None = None) -> LogPage:
        return search(self.archive_of(None).transaction, wanted, most, before)

    def marks(self, period: TimeRange, feature: str | None = None) -> list[ChartMark]:
        """For the charts of a period. Those of one feature have only its incidents."""
        turns = "opened", "escalated", "ended"
        entries = self.log(LogQuery((*charts.CHANGES, *turns), since=period.start), _MOST_MARKS).entries
        oldest_first = list(reversed(entries.values()))
        logged = (entry.incident for entry in oldest_first if entry.incident and entry.kind in turns)
        incidents: dict[str, Incident] = {own.id: own for own in (*logged, *self.view.report.incidents)}
        also = {own.id for own in self.view.report.incidents if feature in own.subjects}
        shown = (own for own in incidents.values() if feature in (None, own.feature) or own.id in also)
        return charts.marks(shown, oldest_first, self.view.report.known_events)


def one_of(names: Collection[str], asked: str, what: str) -> str:
    """A form sends every line break as CR LF."""
    alike = (name for name in names if name.splitlines() == asked.splitlines())
    if (found := asked if asked in names else next(alike, None)) is None:
        raise NoSuchViewError(
            f"There is no {what} called {asked!r}. There are: {listed(names, 12) or 'none'}."
        )
    return found
