"""One data set against another, or against a reference."""

import re
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeGuard

import numpy as np
from rich.console import Group, RenderableType

from consumer.config.columns import VERSION, ColumnSpec, output_columns
from consumer.config.events import EventSettings
from consumer.config.labels import PerformanceSettings
from consumer.config.model import ModelSettings
from consumer.config.reference_file import load_reference
from consumer.errors import InputError
from consumer.outputs.page import render_comparison
from consumer.outputs.reports.labels import Performance
from consumer.outputs.reports.model import WindowReport
from consumer.outputs.reports.performance import reference_performance
from consumer.outputs.reports.windows import window_report
from driftgauge.analysis.result import Result, worst
from driftgauge.columns.roles import IGNORED, assign_roles, role_columns, with_version
from driftgauge.files.dataset import Dataset
from driftgauge.files.rows import DatasetRows, open_dataset
from driftgauge.files.source import quoted
from driftgauge.options import ColumnOptions, FileStyle
from driftgauge.project import refusing
from driftgauge.reference.building import TrainingDataset, build
from driftgauge.reference.enrichment import with_performance
from driftgauge.reference.performance import baseline_columns, file_performance
from driftgauge.reference.traffic import TrafficRecorder
from driftgauge.terminal.performance import measures_table
from driftgauge.terminal.progress import note
from driftgauge.terminal.reports import window_table
from sketches.columns import Categories
from sketches.counting import count_groups
from sketches.performance.baseline import Baseline
from sketches.reference import FORMAT, Reference
from sketches.sketch import Sketch

_FIXED_BY_A_REFERENCE = ("score", "prediction", "categorical", "numeric", "pair", "bins", "threshold")


def run_comparison(
    first: object, second: object, options: ColumnOptions, style: FileStyle, html: Path | str | None
) -> Result[WindowReport]:
    """Each is a table or a path. The first may also be a reference, or its file."""
    if isinstance(second, Reference) or is_reference_file(second):
        what = "the current data" if isinstance(second, Reference) else second
        raise InputError(f"{what} is a reference: it goes first, and a data file second")
    current, source = open_dataset(second, style, "the current table"), "the reference"
    if is_reference_file(first):
        source, first = str(first), load_reference(Path(first))
    if isinstance(first, Reference):
        _refuse_fixed_options(first, options)
        reference, options, ignored = first, with_version(options), options.ignore
    else:
        data = open_dataset(first, style, "the reference table")
        training, roles = TrainingDataset(data), assign_roles(data, options)
        reference, _ = build(training, EventSettings(fields=roles.fields), roles.columns, lasting=False)
        source, options, ignored = data.name, roles.options, []
        if options.label and output_columns(reference):
            reference = with_performance(reference, ModelSettings(reference=""), training)
    with refusing(f"{source}: "):
        watched = reference.select(ignored, options.segment, options.joint)
    report = _measure(watched, current, options)
    performances = _performances(reference, current, options.label)
    report.performance = performances.get("current")
    known = {current.find(name) for name in (*reference.layout.names, *reference.left_out)}
    new = [name for name in current.first_names if name not in known and not name.startswith("(column ")]
    report.left_out |= dict.fromkeys(ignored, IGNORED) | dict.fromkeys(new, "not in the reference")
    _explain_invalid(report, current)
    return _result(f"{current.short_name} against {Path(source).name}", report, performances).written_to(html)


def _result(title: str, report: WindowReport, performances: dict[str, Performance]) -> Result[WindowReport]:
    # A thin slice is usual, and does not make the whole `insufficient`.
    levels: list[str] = [part.status for parts in report.segments.values() for part in parts.values()]
    levels = [level for level in levels if level != "insufficient"]
    levels += [part.status for part in report.features.values()]
    status = worst([*levels, report.performance.verdict] if report.performance else levels)
    tables, page = partial(_tables, title, report, performances), partial(render_comparison, title, report)
    return Result(title, status, report.features, report, [], [], report, tables, page)


def _tables(title: str, report: WindowReport, performances: dict[str, Performance]) -> RenderableType:
    drift = window_table(report, title)
    return Group(drift, "", measures_table(performances)) if performances else drift


def _performances(reference: Reference, data: Dataset, label: str | None) -> dict[str, Performance]:
    """Of the reference and of the current data, where the reference has labels."""
    baseline, limits = Baseline.of(reference), PerformanceSettings()
    if baseline is None:
        if label:
            note("the label is only left out: performance needs labels in the reference, and a score")
        return {}
    events = EventSettings().with_fields(label=label or role_columns(reference).get("label"))
    rows = DatasetRows(data, events, baseline_columns(reference), lenient=True).in_file_order()
    usual, current = reference_performance(baseline, limits), file_performance(reference, rows, limits)
    return {name: found for name, found in {"reference": usual, "current": current}.items() if found}


def is_reference_file(path: object) -> TypeGuard[str | PathLike[str]]:
    if not (isinstance(path, str | PathLike) and Path(path).is_file()):  # A look would use a pipe up.
        return False
    with Path(path).open("rb") as file:
        return bool(re.search(rb'"format":\s*"%b"' % FORMAT.encode(), file.read(512)))


def _refuse_fixed_options(reference: Reference, options: ColumnOptions) -> None:
    for name in _FIXED_BY_A_REFERENCE:
        harmless = getattr(ColumnOptions(), name) or None, getattr(reference, name, None)
        if (getattr(options, name) or None) not in harmless:
            raise InputError(f"--{name} has no effect on a reference file: give it to `init` instead")


def _measure(reference: Reference, data: Dataset, options: ColumnOptions) -> WindowReport:
    wanted = [ColumnSpec(feature.name, feature.bins.kind) for feature in reference.layout.inputs]
    if options.model_version:
        data.require(options.model_version, purpose="for --model-version")
        wanted.append(ColumnSpec(VERSION, "categorical", "version"))
    events = EventSettings().with_fields(timestamp=options.timestamp, version=options.model_version)
    source = DatasetRows(data, events, wanted, lenient=True)
    source.note_absent_features()
    sketch, recorder = Sketch.empty(reference.layout), TrafficRecorder()
    for rows in source.in_file_order():
        versions = rows.columns.get(VERSION)
        assert versions is None or isinstance(versions, Categories)
        sketch += count_groups(reference.layout, rows.columns, np.array([len(rows)]), versions)[0]
        recorder.add(rows.times)
    source.note_unreadable_times("are still compared")
    report = window_report(reference, sketch, version_column=options.model_version)
    if traffic := recorder.traffic():
        report.start, report.end = traffic.first, traffic.last
    return report


def _explain_invalid(report: WindowReport, data: Dataset) -> None:
    """So many invalid values are more often the file's spelling than the data's fault."""
    for name, feature in report.features.items():
        column = data.find(name) if feature.kind == "numeric" and (feature.invalid_rate or 0) > 0.2 else None
        if column:
            cells = data.sample.columns[column]
            for example in cells.filter(np.isinf(data.numbers(column, cells)))[:1].to_pylist():
                share = f"{feature.invalid_rate:.0%} of {quoted(name)}"
                data.note(f"{share} is not a number, such as {quoted(example)}")
