"""A history through the service's own pipeline."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError
from rich.console import RenderableType
from rich.text import Text

from consumer.config.model import ModelSettings
from consumer.config.settings import describe
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.outputs.page import ModelView, render_models
from consumer.outputs.reports.model import ModelReport
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import replay
from consumer.state import monitoring_log
from consumer.state.alerts import Alert
from consumer.state.evaluation import read_evaluation
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import DAY, Duration
from driftgauge.analysis.hindsight import Hindsight, hindsight
from driftgauge.files.data_file import DataFile
from driftgauge.files.rows import read_rows
from driftgauge.terminal.performance import hindsight_table, performance_table
from driftgauge.terminal.reports import alerts_table, model_summary, spaced, table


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
    """As `status` would show it at the end, but `alerts` holds them all."""

    noise: list[Noise]
    hindsight: Hindsight | None
    """The drift alerts beside the performance that followed them, where the file has labels."""


def run_backtest(
    spec: ModelSpec, data: DataFile, other_windows: Sequence[str] = (), html: Path | None = None
) -> Backtest:
    if not spec.settings.fields.timestamp:
        raise InputError(
            "a backtest needs the events' times: set fields.timestamp, or run init with --timestamp"
        )
    others = [_with_longest_window(spec, window) for window in other_windows]
    store = _replay(spec, data)
    reporter = Reporter(store, spec.model)
    report = reporter.report()
    assert report is not None
    noise = [_noise(spec, store), *(_noise(other, _replay(other, data)) for other in others)]
    alerts = _alerts(spec, store)
    later = report.labels and hindsight(alerts, report.labels, spec.settings.performance.yellow)
    result = Backtest(**dict(report) | {"alerts": alerts}, noise=noise, hindsight=later)
    if html:
        entries = list(monitoring_log.entries(Transaction(store, spec.model)))
        view = ModelView(result, reporter.history(), entries, spec.settings)
        html.write_text(render_models(f"Backtest of {data.path.name}", {spec.model: view}), "utf-8")
    return result


def backtest_tables(name: str, result: Backtest) -> RenderableType:
    noise = table(
        "windows", ">days", ">pages", ">tickets", ">days with a page", ">time red", ">time in alarm"
    )
    for row in result.noise:
        figures = f"{row.days:,.1f}", str(row.pages), str(row.tickets), str(row.days_with_a_page)
        noise.add_row(", ".join(row.windows), *figures, f"{row.share_red:.1%}", f"{row.share_in_alarm:.1%}")
    note = Text("Wall-clock alerts (no traffic, stale, lag) are not covered.", "dim")
    parts = [model_summary(name, result), alerts_table(result.alerts), noise]
    if result.labels and result.hindsight:
        parts += [performance_table(result.labels), hindsight_table(result.hindsight)]
    return spaced([*parts, note])


def _replay(spec: ModelSpec, data: DataFile) -> Store:
    return replay(spec, read_rows(data, spec, spec.columns))


def _with_longest_window(spec: ModelSpec, window: str) -> ModelSpec:
    try:
        longest = Duration(window)
        windows = [*(shorter for shorter in spec.settings.windows if shorter < longest), longest]
        settings = ModelSettings.model_validate(spec.settings.model_dump(mode="json") | {"windows": windows})
    except ValueError as error:
        raise InputError(
            f"--window: {describe(error) if isinstance(error, ValidationError) else error}"
        ) from None
    return ModelSpec(spec.model, settings, spec.reference)


def _alerts(spec: ModelSpec, store: Store) -> list[Alert]:
    entries = monitoring_log.entries(Transaction(store, spec.model))
    return list({entry.alert.id: entry.alert for entry in entries if entry.alert}.values())


def _noise(spec: ModelSpec, store: Store) -> Noise:
    head, alerts = read_evaluation(Transaction(store, spec.model)), _alerts(spec, store)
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
