"""A history through the service's own pipeline."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from rich.console import Group, RenderableType
from rich.text import Text

from consumer.alerts.thresholds import Thresholds
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.outputs.page import FinishedRun, render_run
from consumer.outputs.reports.before_and_during import BeforeAndDuring, before_and_during
from consumer.outputs.reports.incidents import IncidentReport, all_incidents
from consumer.outputs.reports.model import ModelReport
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.reports.twins import Twins
from consumer.outputs.view import ModelView, gravest_first, telling_windows
from consumer.runtime.replay import replay
from consumer.state import monitoring_log
from consumer.state.alerts import Alert
from consumer.state.evaluation import read_evaluation
from consumer.state.results import PastResults
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.text import listed, measure_figure, measure_name
from consumer.times import DAY, Duration, written
from driftgauge.analysis.hindsight import Hindsight, IncidentHindsight, hindsight
from driftgauge.analysis.result import Result, refuse_overwriting, worst
from driftgauge.files.dataset import Dataset
from driftgauge.files.finding import FileColumns
from driftgauge.files.rows import open_dataset, read_rows
from driftgauge.options import FileStyle
from driftgauge.project import refusing
from driftgauge.terminal.incidents import incident_story, incidents_table
from driftgauge.terminal.performance import optional_figure, performance_table
from driftgauge.terminal.reports import (
    model_summary,
    plain,
    rough_duration,
    spaced,
    status_text,
    table,
)
from driftgauge.terminal.versions import version_performance
from sketches.derived.contract import Contract
from sketches.layout import ALL

_ModelReport = TypeVar("_ModelReport", bound=ModelReport)
_MOST_WITH_EVIDENCE = 10


class Noise(BaseModel):
    """How loud one choice of windows was."""

    windows: list[str]
    days: float
    pages: int
    tickets: int
    """Incidents, each by the highest severity that it reached."""
    expected: int
    """Incidents in known events, which count nowhere else."""
    days_with_a_page: int
    share_red: float
    """Of the time, with a red incident open."""
    share_in_alarm: float
    """Of the time, with any incident open."""


class Backtest(ModelReport):
    """As `status` would show it at the end, but `incidents` and `alerts` hold them all."""

    noise: list[Noise]
    hindsight: Hindsight | None
    """The incidents beside the performance of their predictions, where the file has labels."""


def run_backtest(
    spec: ModelSpec,
    source: object,
    style: FileStyle,
    other_windows: Sequence[str],
    html: Path | str | None,
    *,
    with_alerts: bool = False,
) -> Result[Backtest]:
    refuse_overwriting(html, source)
    data = open_dataset(source, style)
    spec = _with_labels_inside(spec, data)
    others = [_with_longest_window(spec, window) for window in other_windows]
    store = _replay(spec, data)
    reporter = Reporter(store, spec.model)
    report = reporter.report()
    assert report is not None
    noise = [_noise(spec, store), *(_noise(other, _replay(other, data)) for other in others)]
    alerts = _alerts(spec, store)
    transaction = Transaction(store, spec.model)
    # Only the model's own performance is set beside incidents, so those of its parts stay out.
    own = [incident for incident in all_incidents(transaction) if incident.own_reference is None]
    later = report.labels and hindsight(
        transaction, spec, own, [a for a in alerts if a.own_reference is None]
    )
    incidents, twins = told_incidents(spec, store)
    alerts = twins.evidence(alerts)
    result = Backtest(
        **dict(report) | {"incidents": incidents, "alerts": alerts}, noise=noise, hindsight=later
    )
    # A backtest is judged by what it raised, not by where its last windows happen to stand.
    title, tables = (
        f"Backtest of {data.short_name}",
        partial(backtest_tables, spec.model, result, with_alerts),
    )
    return model_result(title, spec, store, reporter, result, tables, alerts_alone=True).written_to(html)


def _with_labels_inside(spec: ModelSpec, data: Dataset) -> ModelSpec:
    """A file may hold the labels that live events get from a topic."""
    settings = spec.settings
    if not settings.labels or settings.fields.label:
        return spec
    if not FileColumns.of(data, settings, spec.reference).roles["label"]:
        return spec
    return replace(spec, settings=settings.with_fields(label=settings.labels.fields.label))


def model_result(
    title: str,
    spec: ModelSpec,
    store: Store,
    reporter: Reporter,
    report: _ModelReport,
    tables: Callable[[], RenderableType],
    *,
    alerts_alone: bool = False,
) -> Result[_ModelReport]:
    """A feature has the figures of its shortest window with enough data, and the worst of its verdicts."""
    features, concerns = {}, report.concerns()
    # The features of a version that is not serving lack no verdict.
    served = [w for w in report.all_windows() if any(found.events for found in w.features.values())]
    shown = served if served and report.by_version else list(report.windows.values())
    for name, (_, found) in telling_windows({str(i): w for i, w in enumerate(shown)}).items():
        judged, ordinary = (
            {window.features[name].status for window in windows if name in window.features} - {"insufficient"}
            for windows in (shown, report.ordinary_windows())
        )
        of_windows = "insufficient" if not judged else "ok" if alerts_alone else worst(ordinary)
        about = name, Contract(name).name
        status = worst([of_windows, *(concern.severity for concern in concerns if concern.feature in about)])
        features[name] = found.model_copy(update={"status": status})
    entries = list(monitoring_log.entries(Transaction(store, spec.model)))
    history = reporter.history()
    run = FinishedRun(ModelView(report, entries, spec.settings), history, _evidence(reporter, report))
    page = partial(render_run, title, spec.model, run)
    status = worst([*(found.status for found in features.values()), *(c.severity for c in concerns)])
    document = {"models": {spec.model: report}}
    has_verdict = any(f.status != "insufficient" for f in features.values()) or _was_judged(
        spec, report, history
    )
    evidence = report.incidents, report.alerts
    return Result(title, status, features, report, *evidence, document, tables, page, has_verdict)


def _was_judged(spec: ModelSpec, report: ModelReport, history: PastResults) -> bool:
    """The last windows may be thin where earlier ones were not. Calibrated, CUSUM adds thin traffic up."""
    past = (psi for window in history.psi.values() for series in window.values() for psi in series)
    return any(psi is not None for psi in past) or bool(
        report.calibrated and report.events >= Thresholds(spec).enough.min()
    )


def _evidence(reporter: Reporter, report: ModelReport) -> dict[str, BeforeAndDuring]:
    """For the gravest incidents whose counters are still kept."""
    found = {}
    for incident in gravest_first(report.incidents)[:_MOST_WITH_EVIDENCE]:
        archive, version = reporter.archive(incident.own_reference), incident.own_reference
        alerts = [a for a in report.alerts if a.id in incident.alerts and a.own_reference == version]
        if archive and (own := before_and_during(archive, incident, alerts)):
            found[incident.id] = own
    return found


def backtest_tables(name: str, result: Backtest, with_alerts: bool) -> RenderableType:
    headings = "windows", ">days", ">pages", ">tickets", ">days with a page", ">time red", ">time in alarm"
    noise = table(*headings)
    for row in result.noise:
        figures = f"{row.days:,.1f}", str(row.pages), str(row.tickets), str(row.days_with_a_page)
        noise.add_row(", ".join(row.windows), *figures, f"{row.share_red:.1%}", f"{row.share_in_alarm:.1%}")
    note = Text("Wall-clock alerts (no traffic, stale, lag) are not covered.", "dim")
    parts = [model_summary(name, result), *_incidents(result, with_alerts), noise]
    if result.labels and result.hindsight:
        parts += [
            performance_table(result.labels, result.timezone),
            hindsight_table(result.hindsight, result.timezone),
        ]
    return spaced([*parts, *version_performance(result), note])


def hindsight_table(found: Hindsight, timezone: str) -> RenderableType:
    headings = "incident", "feature", "predictions", ">labels", "during (95%)", ">otherwise", ">reference"
    result = table(*headings, "verdict", ">warning", title="Incidents beside performance")
    for signal in found.signals:
        place = signal.feature if signal.segment == ALL else f"{signal.feature} in {signal.segment}"
        periods = (" to ".join(written(time, timezone) for time in period) for period in signal.periods)
        result.add_row(
            signal.incident,
            plain(place),
            listed(periods, 2),
            f"{signal.labelled:,}",
            _during(signal),
            *map(optional_figure, (signal.otherwise, signal.reference)),
            status_text(signal.verdict),
            rough_duration(signal.lead_seconds),
        )
    signals = result if found.signals else Text("No drift to set beside performance.")
    unforeseen = Text(
        f"Performance fell with no drift behind it, by these alerts: {', '.join(found.unforeseen)}.", "yellow"
    )
    return Group(signals, unforeseen) if found.unforeseen else signals


def _during(signal: IncidentHindsight) -> str:
    interval = " to ".join(map(measure_figure, signal.intervals.get("during", ())))
    return f"{measure_name(signal.measure)} {optional_figure(signal.during)} ({interval})" if interval else ""


def _incidents(result: Backtest, with_alerts: bool) -> list[RenderableType]:
    if not result.incidents:
        return [Text("No incidents.", "green")]
    if with_alerts:
        return [incident_story(incident, result.timezone, whole=True) for incident in result.incidents]
    return [incidents_table(result.incidents, result.timezone)]


def _replay(spec: ModelSpec, data: Dataset) -> Store:
    store = replay(spec, read_rows(data, spec, spec.columns))
    for part in spec.parts.values():
        replay(part, read_rows(data, part, part.columns), beside=store)
    return store


def told_incidents(spec: ModelSpec, store: Store) -> tuple[list[IncidentReport], Twins]:
    """All so far, with one for a cause that hit several versions."""
    incidents = all_incidents(Transaction(store, spec.model))
    twins = Twins(incidents, spec.settings)
    return twins.stories(incidents), twins


def _with_longest_window(spec: ModelSpec, window: str) -> ModelSpec:
    with refusing("--window: "):
        longest = Duration(window)
        windows = [*(shorter for shorter in spec.settings.windows if shorter < longest), longest]
        settings = ModelSettings.model_validate(spec.settings.model_dump(mode="json") | {"windows": windows})
    return ModelSpec(spec.model, settings, spec.reference)


def _alerts(spec: ModelSpec, store: Store) -> list[Alert]:
    entries = monitoring_log.entries(Transaction(store, spec.model))
    return list({entry.alert.id: entry.alert for entry in entries if entry.alert}.values())


def _noise(spec: ModelSpec, store: Store) -> Noise:
    transaction = Transaction(store, spec.model)
    head, incidents = read_evaluation(transaction, spec), told_incidents(spec, store)[0]
    start, end = (head.first or 0) * spec.bucket, (head.closed or 0) * spec.bucket
    told = [incident for incident in incidents if not incident.expected]
    pages = [incident for incident in told if incident.severity == "red"]
    return Noise(
        windows=list(spec.windows),
        days=(end - start) / DAY,
        pages=len(pages),
        tickets=len(told) - len(pages),
        expected=len(incidents) - len(told),
        days_with_a_page=len({page.fired_at // DAY for page in pages}),
        share_red=_covered(((i.fired_at, i.resolved_at) for i in pages), end) / max(end - start, 1),
        share_in_alarm=_covered(((i.opened_at, i.resolved_at) for i in told), end) / max(end - start, 1),
    )


def _covered(periods: Iterable[tuple[int, int | None]], end: int) -> int:
    total, covered = 0, None
    for began, ended in sorted((began, min(ended or end, end)) for began, ended in periods):
        start = began if covered is None else max(began, covered)
        total += max(ended - start, 0)
        covered = max(start, ended)
    return total
