"""The report as one page: its charts, and the rows of its longer tables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from heapq import nlargest
from importlib.metadata import version
from typing import NamedTuple

from consumer.alerts.active import OVERDUE
from consumer.config.expected import KnownEvent
from consumer.outputs.page import charts, formats
from consumer.outputs.page.drawing import Chart, ChartLine, ChartMark, Plot
from consumer.outputs.page.rendering import render
from consumer.outputs.reports.model import SliceReport
from consumer.state import daily
from driftgauge.audit import summary
from driftgauge.audit.days import DRIFTED, DayReport
from driftgauge.audit.gaps import MEANINGS
from driftgauge.audit.model import ModelPeriod
from driftgauge.audit.performance import PeriodPerformance
from driftgauge.audit.terms import ThresholdsInForce

_MOST_NAMED = 3


class FeatureDays(NamedTuple):
    name: str
    statuses: Counter[str]
    highest: float | None
    day: date | None
    segments: list[str]
    """In which it drifted."""


class ContractDays(NamedTuple):
    events: int
    violations: int
    broken: list[date]


def render_period(models: Mapping[str, ModelPeriod], left_out: Mapping[str, str], made_at: int) -> str:
    return render(
        "report.html",
        title="Monitoring report",
        sheets={name: Sheet(period) for name, period in models.items()},
        left_out=left_out,
        made_at=made_at,
        release=version("driftgauge"),
        summary=summary,
        meanings=MEANINGS,
    )


@dataclass(frozen=True)
class Sheet:
    period: ModelPeriod

    @cached_property
    def features(self) -> list[FeatureDays]:
        """The worst first."""
        seen: dict[str, list[tuple[date, SliceReport]]] = {}
        segments: dict[str, dict[str, None]] = {}
        for report in self.period.days:
            for name, found in _worst_features(report).items():
                seen.setdefault(name, []).append((report.day, found))
            for segment, drifted in (pair for own in report.drift for pair in own.segments.items()):
                for name in drifted:
                    segments.setdefault(name, {})[segment] = None
        rows = []
        for name, days in seen.items():
            judged = [
                (own.psi, day) for day, own in days if own.status != "insufficient" and own.psi is not None
            ]
            statuses = Counter[str](own.status for _, own in days)
            highest, day = max(judged, default=(None, None))
            rows.append(FeatureDays(name, statuses, highest, day, [*segments.get(name, ())]))
        return sorted(
            rows, key=lambda r: (r.statuses["red"], r.statuses["yellow"], r.highest or 0), reverse=True
        )

    @cached_property
    def contracts(self) -> dict[str, ContractDays]:
        found: dict[str, ContractDays] = {}
        for report in self.period.days:
            for column, own in (pair for drift in report.drift for pair in drift.contracts.items()):
                events, violations, broken = found.get(column, ContractDays(0, 0, []))
                broken = sorted({*broken, *[report.day] * (own.status == "red")})
                found[column] = ContractDays(events + own.events, violations + own.violations, broken)
        return found

    def drift_charts(self) -> list[Chart | None]:
        """A day without figures is a break in each line."""
        reports, zone = {own.day.toordinal(): own for own in self.period.days}, self.period.timezone
        if len(reports) < 2:
            return []
        days = sorted({near for day in reports for near in (day, min(day + 1, max(reports)))})
        by_day = [_worst_features(reports[day]) if day in reports else {} for day in days]

        def psi(name: str) -> list[float | None]:
            found = (own.get(name) for own in by_day)
            return [own.psi if own and own.status != "insufficient" else None for own in found]

        worst = enumerate(self.features[: charts.MOST_LINES])
        lines = [ChartLine(row.name, psi(row.name), f"c{i}") for i, row in worst]
        events = ChartLine("events", [reports[day].events if day in reports else None for day in days])
        plots = [
            Plot("PSI by day", lines, "all traffic", marks=self._marks, figure=formats.fixed, rooted=True),
            Plot("Events by day", [events], marks=self._marks, from_zero=True),
        ]
        times = [daily.day_start(day + 1, zone) for day in days]  # As in every chart, a period is at its end.
        heads = [str(date.fromordinal(day)) for day in days]
        return [plot.over_time(times, zone, heads) for plot in plots]

    def performance_charts(self, found: PeriodPerformance) -> list[Chart | None]:
        zone = self.period.timezone
        return [
            *charts.performance(found.watched, found.days, found.reference, self._marks, zone),
            charts.coverage(found.days, zone),
            charts.calibration(found.overall, "the whole period"),
        ]

    @staticmethod
    def highest(report: DayReport) -> tuple[str, float] | None:
        judged = {n: own.psi for n, own in _worst_features(report).items() if own.status != "insufficient"}
        return max(((name, psi or 0) for name, psi in judged.items()), key=lambda own: own[1], default=None)

    @staticmethod
    def drifted(report: DayReport) -> list[str]:
        """Broken contracts, then the few features that moved most, in all traffic or in a segment."""
        found = {name: own for name, own in _worst_features(report).items() if own.status in DRIFTED}
        whole = {name: own.status for name, own in found.items()}
        for segment, features in (pair for own in report.drift for pair in own.segments.items()):
            graver = (name for name, own in features.items() if whole.get(name) not in ("red", own.status))
            found |= {f"{name} in {segment}": features[name] for name in graver}
        broken = (name for own in report.drift for name, one in own.contracts.items() if one.status == "red")
        names = nlargest(_MOST_NAMED, found, key=lambda name: found[name].psi or 0)
        return [
            *(f"contract on {name}" for name in dict.fromkeys(broken)),
            *(f"{name} ({formats.fixed(found[name].psi, 2)})" for name in names),
            *[f"{len(found) - len(names):,} more"] * (len(found) > len(names)),
        ]

    @staticmethod
    def alike(
        thresholds: ThresholdsInForce,
    ) -> Iterator[tuple[list[str], bool, Sequence[tuple[float, float]]]]:
        """The features that share their thresholds, whether those were learned, and each window's pair."""
        groups: dict[tuple[bool, tuple[tuple[float, float], ...]], list[str]] = {}
        for name in next(iter(thresholds.psi.values())):
            pairs = tuple((round(own[name][0], 3), round(own[name][1], 3)) for own in thresholds.psi.values())
            groups.setdefault((name in thresholds.calibrated, pairs), []).append(name)
        return ((names, *key) for key, names in groups.items())

    @cached_property
    def _marks(self) -> list[ChartMark]:
        known = [KnownEvent(**dict(own)) for own in self.period.known_events]
        of_the_data = [own for own in self.period.incidents if own.detector != OVERDUE.detector]
        return charts.marks(of_the_data, self.period.log, known)


def _worst_features(report: DayReport) -> dict[str, SliceReport]:
    """Of a day that had several references, a feature's gravest verdict."""
    found = [pair for own in report.drift for pair in own.features.items()]
    order = ("insufficient", "ok", "yellow", "red")
    return dict(sorted(found, key=lambda pair: (order.index(pair[1].status), pair[1].psi or 0)))
