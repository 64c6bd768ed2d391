"""`compare`, `backtest`, `build_reference` and `report`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from consumer.errors import DriftgaugeError, InputError
from consumer.outputs.reports.comparison import Comparison
from driftgauge.analysis.backtest import Backtest, run_backtest
from driftgauge.analysis.compare import run_comparison
from driftgauge.analysis.result import Report, Result
from driftgauge.api.keywords import called_with, reworded
from driftgauge.api.model_reference import ModelReference
from driftgauge.audit.report import PeriodReport, run_report
from driftgauge.columns.roles import assign_roles
from driftgauge.files.rows import open_dataset
from driftgauge.options import (
    DEFAULT_SETTINGS,
    ONLY_FOR_THE_SERVICE,
    AlertLevel,
    ColumnOptions,
    FileStyle,
    WindowOptions,
)
from driftgauge.project import load_spec
from driftgauge.reference.building import TrainingDataset
from driftgauge.reference.init import choose_settings, first_spec


class DriftError(DriftgaugeError):
    """The verdict reached the level of `fail_on`, or there was too little data for one."""

    def __init__(self, result: Result[Any], failure: str) -> None:
        super().__init__(failure)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result, str(self)), vars(self)


@dataclass(frozen=True, kw_only=True)
class _Reporting(FileStyle):
    html: Path | str | None = None
    fail_on: AlertLevel | None = None

    def passed(self, result: Result[Report]) -> Result[Report]:
        if failure := result.failure(self.fail_on):
            raise DriftError(result, failure)
        return result


@dataclass(frozen=True)
class _CompareCall(_Reporting, ColumnOptions):
    reference: object
    current: object
    settings: Path | str | None = field(default=None, kw_only=True)
    model: str | None = field(default=None, kw_only=True)
    classifier: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class _BacktestCall(_Reporting):
    data: object
    settings: Path | str = DEFAULT_SETTINGS
    model: str | None = field(default=None, kw_only=True)
    window: Sequence[str] = field(default=(), kw_only=True)
    alerts: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class _BuildCall(FileStyle, WindowOptions, ColumnOptions):
    data: object


@called_with(_CompareCall)
def compare(call: _CompareCall) -> Result[Comparison]:
    """Compare two data frames, Arrow tables, dicts of sequences or files. The first may be a reference."""
    if unused := [role for role in ONLY_FOR_THE_SERVICE if role in call.roles]:
        raise InputError(f"a comparison has no {unused[0]}: leave that column out with ignore=")
    first, second = (x.built if isinstance(x, ModelReference) else x for x in (call.reference, call.current))
    rules = call.settings, call.model
    return call.passed(
        run_comparison(first, second, call, call, call.html, *rules, classifier=call.classifier)
    )


@called_with(_BacktestCall)
def backtest(call: _BacktestCall) -> Result[Backtest]:
    """What the policy in the settings file would have raised on a time-stamped history."""
    _, spec = load_spec(Path(call.settings), call.model)
    return call.passed(run_backtest(spec, call.data, call, call.window, call.html, with_alerts=call.alerts))


@called_with(_BuildCall)
def build_reference(call: _BuildCall) -> ModelReference:
    """As `init` builds it: calibrated, and with the model's performance, where the data allows."""
    choose_settings(call, None, 0)  # Wrong windows are refused before the data is read.
    data = open_dataset(call.data, call)
    spec, _, notes = first_spec(TrainingDataset(data), assign_roles(data, call), "the model", call)
    return ModelReference(spec.reference, list(map(reworded, notes)))


def report(
    since: str | date,
    until: str | date | None = None,
    *,
    settings: Path | str = DEFAULT_SETTINGS,
    model: str | None = None,
    html: Path | str | None = None,
) -> PeriodReport:
    """The monitoring report for a period, from the store that the settings file names."""
    return run_report(Path(settings), model, str(since), None if until is None else str(until), html)
