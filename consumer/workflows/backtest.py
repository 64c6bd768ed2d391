"""A history through the service's own pipeline."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError
from rich.console import RenderableType
from rich.text import Text

from consumer.errors import InputError
from consumer.evaluation.report import ModelReport
from consumer.evaluation.reporter import Reporter
from consumer.labels.hindsight import Hindsight, hindsight
from consumer.labels.outcomes import Outcomes
from consumer.outputs.page import ModelView, render_models
from consumer.outputs.performance_tables import hindsight_table, performance_table
from consumer.outputs.terminal import alerts_table, model_summary, spaced, table
from consumer.reading.files.data_file import DataFile
from consumer.service.replay import replay
from consumer.settings.load import describe
from consumer.settings.model import ModelSettings
from consumer.state import journal
from consumer.state.alerts import Alert
from consumer.state.head import read_head
from consumer.state.plan import Plan
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import DAY, Duration
from consumer.workflows.file_rows import read_rows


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
    plan: Plan, data: DataFile, other_windows: Sequence[str] = (), html: Path | None = None
) -> Backtest:
    if not plan.settings.fields.timestamp:
        raise InputError(
            "a backtest needs the events' times: set fields.timestamp, or run init with --timestamp"
        )
    others = [_with_longest_window(plan, window) for window in other_windows]
    store = _replay(plan, data)
    reporter = Reporter(store, plan.model)
    report = reporter.report()
    assert report is not None
    noise = [_noise(plan, store), *(_noise(other, _replay(other, data)) for other in others)]
    alerts = _alerts(plan, store)
    later = report.labels and hindsight(alerts, report.labels, plan.settings.performance.yellow)
    result = Backtest(**dict(report) | {"alerts": alerts}, noise=noise, hindsight=later)
    if html:
        entries = list(journal.entries(Transaction(store, plan.model)))
        view = ModelView(result, reporter.history(), entries, plan.settings)
        html.write_text(render_models(f"Backtest of {data.path.name}", {plan.model: view}), "utf-8")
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


def _replay(plan: Plan, data: DataFile) -> Store:
    outcomes = Outcomes.of(plan)
    return replay(plan, read_rows(data, plan, plan.wanted + (outcomes.wanted if outcomes else [])))


def _with_longest_window(plan: Plan, window: str) -> Plan:
    try:
        longest = Duration(window)
        windows = [*(shorter for shorter in plan.settings.windows if shorter < longest), longest]
        settings = ModelSettings.model_validate(plan.settings.model_dump(mode="json") | {"windows": windows})
    except ValueError as error:
        raise InputError(
            f"--window: {describe(error) if isinstance(error, ValidationError) else error}"
        ) from None
    return Plan(plan.model, settings, plan.reference)


def _alerts(plan: Plan, store: Store) -> list[Alert]:
    entries = journal.entries(Transaction(store, plan.model))
    return list({entry.alert.id: entry.alert for entry in entries if entry.alert}.values())


def _noise(plan: Plan, store: Store) -> Noise:
    head, alerts = read_head(Transaction(store, plan.model)), _alerts(plan, store)
    start, end = (head.first or 0) * plan.bucket, (head.closed or 0) * plan.bucket
    pages = [alert for alert in alerts if alert.severity == "red"]
    return Noise(
        windows=list(plan.windows),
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
