"""A history through the service's own pipeline."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from rich.console import Group, RenderableType
from rich.text import Text

from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.outputs.page import ModelView, render_models
from consumer.outputs.reports.model import ModelReport
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.view import telling_windows
from consumer.runtime.replay import replay
from consumer.state import monitoring_log
from consumer.state.alerts import Alert
from consumer.state.evaluation import read_evaluation
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.text import measure_figure, measure_name
from consumer.times import DAY, Duration, minute
from driftgauge.analysis.hindsight import Hindsight, hindsight
from driftgauge.analysis.result import Result, worst
from driftgauge.files.dataset import Dataset
from driftgauge.files.rows import open_dataset, read_rows
from driftgauge.options import FileStyle
from driftgauge.project import refusing
from driftgauge.terminal.performance import optional_figure, performance_table
from driftgauge.terminal.reports import (
    alerts_table,
    model_summary,
    plain,
    rough_duration,
    spaced,
    status_text,
    table,
)

_ModelReport = TypeVar("_ModelReport", bound=ModelReport)


class Noise(BaseModel):
    """How loud one choice of windows was."""

    windows: list[str]
    days: float
    pages: int
    tickets: int
    days_with_a_page: int
    share_red: float
    """Of the time, with a red alert open."""
    share_in_alarm: float
    """Of the time, with any alert open."""


class Backtest(ModelReport):
    """As `status` would show it at the end, but `incidents` and `alerts` hold them all."""

    noise: list[Noise]
    hindsight: Hindsight | None
    """The drift alerts beside the performance that followed them, where the file has labels."""


def run_backtest(
    spec: ModelSpec, source: object, style: FileStyle, other_windows: Sequence[str], html: Path | str | None
) -> Result[Backtest]:
    data = open_dataset(source, style)
    if not spec.settings.fields.timestamp:
        raise InputError(
            "a backtest needs the events' times: set fields.timestamp, or run init with --timestamp"
        )
    others = [_with_longest_window(spec, window) for window in other_windows]
    store = _replay(spec, data)
    report = Reporter(store, spec.model).report()
    assert report is not None
    noise = [_noise(spec, store), *(_noise(other, _replay(other, data)) for other in others)]
    alerts = _alerts(spec, store)
    incidents = [
        case.incident for case in monitoring_log.incidents_logged(Transaction(store, spec.model)).values()
    ]
    later = report.labels and hindsight(alerts, report.labels, spec.settings.performance.yellow)
    result = Backtest(
        **dict(report) | {"incidents": incidents, "alerts": alerts}, noise=noise, hindsight=later
    )
    # A backtest is judged by what it raised, not by where its last windows happen to stand.
    title, tables = f"Backtest of {data.short_name}", partial(backtest_tables, spec.model, result)
    return model_result(title, spec, store, result, tables, alerts_alone=True).written_to(html)


def model_result(
    title: str,
    spec: ModelSpec,
    store: Store,
    report: _ModelReport,
    tables: Callable[[], RenderableType],
    *,
    alerts_alone: bool = False,
) -> Result[_ModelReport]:
    """A feature has the figures of its shortest window with enough data, and the worst of its verdicts."""
    features = {}
    for name, (_, found) in telling_windows(report.windows).items():
        judged = {window.features[name].status for window in report.windows.values()} - {"insufficient"}
        of_windows = "insufficient" if not judged else "ok" if alerts_alone else worst(judged)
        status = worst([of_windows, *(alert.severity for alert in report.alerts if alert.feature == name)])
        features[name] = found.model_copy(update={"status": status})
    entries = list(monitoring_log.entries(Transaction(store, spec.model)))
    view = ModelView(report, Reporter(store, spec.model).history(), entries, spec.settings)
    page = partial(render_models, title, {spec.model: view})
    status = worst([*(found.status for found in features.values()), *(a.severity for a in report.alerts)])
    document = {"models": {spec.model: report}}
    return Result(title, status, features, report, report.alerts, document, tables, page)


def backtest_tables(name: str, result: Backtest) -> RenderableType:
    headings = "windows", ">days", ">pages", ">tickets", ">days with a page", ">time red", ">time in alarm"
    noise = table(*headings)
    for row in result.noise:
        figures = f"{row.days:,.1f}", str(row.pages), str(row.tickets), str(row.days_with_a_page)
        noise.add_row(", ".join(row.windows), *figures, f"{row.share_red:.1%}", f"{row.share_in_alarm:.1%}")
    note = Text("Wall-clock alerts (no traffic, stale, lag) are not covered.", "dim")
    parts = [model_summary(name, result), alerts_table(result.alerts), noise]
    if result.labels and result.hindsight:
        parts += [performance_table(result.labels), hindsight_table(result.hindsight)]
    return spaced([*parts, note])


def hindsight_table(found: Hindsight) -> RenderableType:
    name = measure_name(found.measure)
    against = "" if found.reference is None else f" (reference {name} {measure_figure(found.reference)})"
    headings = "feature", ">alerts", "first (UTC)", ">labels", f">{name} during", ">otherwise", "verdict"
    result = table(*headings, ">warning", title=f"Drift beside performance{against}")
    for signal in found.signals:
        counts = str(signal.alerts), minute(signal.first_fired_at), f"{signal.labelled:,}"
        figures = optional_figure(signal.during), optional_figure(signal.otherwise)
        verdict = status_text(signal.verdict), rough_duration(signal.lead_seconds)
        result.add_row(plain(signal.feature), *counts, *figures, *verdict)
    signals = result if found.signals else Text("No drift alert to set beside performance.")
    unforeseen = Text(f"Performance fell with no drift alert open: {', '.join(found.unforeseen)}.", "yellow")
    return Group(signals, unforeseen) if found.unforeseen else signals


def _replay(spec: ModelSpec, data: Dataset) -> Store:
    return replay(spec, read_rows(data, spec, spec.columns))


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
    head, alerts = read_evaluation(Transaction(store, spec.model), spec), _alerts(spec, store)
    start, end = (head.first or 0) * spec.bucket, (head.closed or 0) * spec.bucket
    pages = [alert for alert in alerts if alert.severity == "red"]
    return Noise(
        windows=list(spec.windows),
        days=(end - start) / DAY,
        pages=len(pages),
        tickets=len(alerts) - len(pages),
        days_with_a_page=len({alert.fired_at // DAY for alert in pages}),
        share_red=_time_open(pages, end) / max(end - start, 1),
        share_in_alarm=_time_open(alerts, end) / max(end - start, 1),
    )


def _time_open(alerts: Sequence[Alert], end: int) -> int:
    total, covered = 0, None
    for fired, resolved in sorted((alert.fired_at, min(alert.resolved_at or end, end)) for alert in alerts):
        start = fired if covered is None else max(fired, covered)
        total += max(resolved - start, 0)
        covered = max(start, resolved)
    return total
