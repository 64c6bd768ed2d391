"""`compare`, `backtest` and `drill`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from driftgauge.cli.common import (
    AsJson,
    FailOn,
    Model,
    SettingsFile,
    exit_if_failed,
    show,
    with_option_groups,
)
from driftgauge.options import DEFAULT_SETTINGS, ONLY_FOR_THE_SERVICE, ColumnOptions, FileStyle

Html = Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained report.")]


@with_option_groups(*ONLY_FOR_THE_SERVICE)
def compare(
    reference: Annotated[Path, Argument(help="A data file, or a reference file that `init` wrote.")],
    current: Annotated[Path, Argument(help="A data file, such as CSV or Parquet, or a folder.")],
    columns: ColumnOptions,
    style: FileStyle,
    config: Annotated[
        Path | None,
        Option("-c", "--config", metavar="FILE", help="Judge by a model's settings in this file."),
    ] = None,
    model: Model = None,
    classifier: Annotated[
        bool, Option("--classifier", help="Also test whether a classifier can tell the files apart.")
    ] = False,
    html: Html = None,
    as_json: AsJson = False,
    fail_on: FailOn = None,
) -> None:
    """Compare two files, once. Needs no settings."""
    from driftgauge.analysis.compare import run_comparison

    result = run_comparison(reference, current, columns, style, html, config, model, classifier=classifier)
    show(as_json, result.to_dict(), result)
    exit_if_failed([result.failure(fail_on)])


@with_option_groups()
def backtest(
    data: Annotated[Path, Argument(help="A time-stamped data file, or a folder of them.")],
    style: FileStyle,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    window: Annotated[
        list[str] | None, Option(help="Also try this as the longest window, such as 6h. Repeats.")
    ] = None,
    alerts: Annotated[
        bool, Option("--alerts", help="Show each incident's timeline, with its alerts.")
    ] = False,
    html: Html = None,
    as_json: AsJson = False,
    fail_on: FailOn = None,
) -> None:
    """Show the incidents that the policy would have opened on a history."""
    from driftgauge.analysis.backtest import run_backtest
    from driftgauge.project import load_spec

    result = run_backtest(load_spec(config, model)[1], data, style, window or [], html, with_alerts=alerts)
    show(as_json, result.to_dict(), result)
    exit_if_failed([result.failure(fail_on)])


@with_option_groups()
def drill(
    data: Annotated[Path, Argument(help="A time-stamped file of normal traffic. Its last days are used.")],
    style: FileStyle,
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Model = None,
    feature: Annotated[list[str] | None, Option(help="Drill only this feature. Repeats.")] = None,
    trials: Annotated[int, Option(min=1, max=50, help="How often to try each fault.")] = 3,
    horizon: Annotated[
        str | None, Option(help="How long a fault may go unseen. Default: twice the longest window.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Inject faults into a file's traffic, and show which are caught and how soon."""
    from consumer.config.columns import input_columns
    from consumer.times import Duration
    from driftgauge.analysis.drill import run_drill
    from driftgauge.analysis.drill_table import drill_table
    from driftgauge.files.rows import open_dataset, read_rows
    from driftgauge.project import load_spec, refusing

    with refusing("--horizon: "):
        length = Duration(horizon) if horizon else None
    _, spec = load_spec(config, model)
    chunks = read_rows(open_dataset(data, style), spec, input_columns(spec.watched))
    result = run_drill(spec, chunks, feature or [], trials, length)
    show(as_json, {"models": {spec.model: result}}, drill_table(result))
