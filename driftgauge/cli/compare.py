"""`driftgauge compare`."""

from pathlib import Path
from typing import Annotated

import typer

from driftgauge.cli import file_options as options
from driftgauge.cli.common import AsJson, FailOn, console, exit_on_drift, print_json


def compare(
    reference: Annotated[Path, typer.Argument(help="A data file, or a reference file that `init` wrote.")],
    current: Annotated[Path, typer.Argument(help="A data file: CSV, JSON Lines or Parquet.")],
    timestamp: options.Timestamp = None,
    score: options.Score = None,
    prediction: options.Prediction = None,
    label: options.Label = None,
    id_: options.Id = None,
    model_version: options.ModelVersion = None,
    segment: options.Segment = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    bins: options.Bins = 10,
    threshold: options.Threshold = None,
    joint: options.Joint = False,
    pair: options.Pair = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = "utf-8",
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained report.")] = None,
    as_json: AsJson = False,
    fail_on: FailOn = None,
) -> None:
    """Compare two files, once. Needs no settings."""
    from driftgauge.analysis.compare import compare_files
    from driftgauge.columns.roles import ColumnOptions

    choices = ColumnOptions(
        timestamp=timestamp,
        score=score,
        prediction=prediction,
        label=label,
        id=id_,
        version=model_version,
        segments=segment or [],
        ignore=ignore or [],
        categorical=categorical or [],
        numeric=numeric or [],
        pairs=options.pairs(pair),
        joint=joint,
        bins=bins,
        threshold=threshold,
    )
    report, performances = compare_files(
        reference, current, choices, options.file_style(decimal, date_order, encoding)
    )
    title = f"{current.name} against {reference.name}"
    if html:
        from consumer.outputs.page import render_comparison

        html.write_text(render_comparison(title, report), "utf-8")
    if as_json:
        print_json(report)
    else:
        from driftgauge.terminal.performance import measures_table
        from driftgauge.terminal.reports import window_table

        console().print(window_table(report, title))
        if performances:
            console().print("", measures_table(performances))
    slices = [feature for features in report.segments.values() for feature in features.values()]
    levels: list[str] = [feature.status for feature in (*report.features.values(), *slices)]
    exit_on_drift(fail_on, [*levels, report.performance.verdict] if report.performance else levels)
