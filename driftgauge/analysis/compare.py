"""One file against another, or against a reference file."""

import re
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from consumer.config.columns import ColumnSpec, output_columns
from consumer.config.events import EventSettings, Fields
from consumer.config.model import ModelSettings
from consumer.config.reference_file import load_reference
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.outputs.reports.labels import Performance
from consumer.outputs.reports.model import WindowReport
from consumer.outputs.reports.performance import reference_performance
from consumer.outputs.reports.windows import window_report
from driftgauge.columns.roles import IGNORED, ColumnOptions, assign_roles, with_version
from driftgauge.files.data_file import DataFile
from driftgauge.files.rows import FileRows, open_file
from driftgauge.files.source import FileStyle, quoted
from driftgauge.reference.building import TrainingFile, build
from driftgauge.reference.learning import label_column, with_performance
from driftgauge.reference.performance import baseline_columns, file_performance
from driftgauge.reference.traffic import TrafficRecorder
from driftgauge.terminal.progress import note
from sketches.columns import Categories
from sketches.counting import count_groups
from sketches.performance.baseline import Baseline
from sketches.reference import FORMAT, Reference
from sketches.sketch import Sketch

_FIXED_BY_A_REFERENCE = ("score", "prediction", "categorical", "numeric", "pairs", "bins", "threshold")
_VERSION = "@version"


class Comparison(NamedTuple):
    window: WindowReport
    performances: dict[str, Performance]
    """Of the reference and of the current file, where the reference has labels."""


def compare_files(
    reference_path: Path, current_path: Path, choices: ColumnOptions, style: FileStyle
) -> Comparison:
    if is_reference_file(current_path):
        raise InputError(f"{current_path} is a reference: it goes first, and a data file second")
    current = open_file(current_path, style)
    if is_reference_file(reference_path):
        reference = _stored_reference(reference_path, choices)
        choices, ignored = with_version(choices), choices.ignore
    else:
        data = open_file(reference_path, style)
        cast = assign_roles(data, choices)
        reference, _ = build(
            TrainingFile(data), EventSettings(fields=cast.fields), cast.blueprint, lasting=False
        )
        choices, ignored = cast.choices, []
        if choices.label and output_columns(reference):
            reference = with_performance(_spec(reference), TrainingFile(data)).reference
    try:
        watched = reference.select(ignored, choices.segments, choices.joint)
    except ValueError as error:
        raise InputError(f"{reference_path}: {error}") from None
    report = _measure(watched, current, choices)
    performances = _performances(reference, current, choices.label)
    report.performance = performances.get("current")
    known = {current.find(name) for name in (*reference.layout.names, *reference.left_out)}
    new = [name for name in current.first_names if name not in known and not name.startswith("(column ")]
    report.left_out |= dict.fromkeys(ignored, IGNORED) | dict.fromkeys(new, "not in the reference")
    _explain_invalid(report, current)
    return Comparison(report, performances)


def _performances(reference: Reference, data: DataFile, label: str | None) -> dict[str, Performance]:
    baseline = Baseline.of(reference)
    if baseline is None:
        if label:
            note("the label is only left out: performance needs labels in the reference, and a score")
        return {}
    spec = _spec(reference, label or label_column(reference))
    rows = FileRows(data, spec.settings, baseline_columns(spec.reference), lenient=True).in_file_order()
    found = {
        "reference": reference_performance(baseline, spec.settings.performance),
        "current": file_performance(spec.reference, rows, spec.settings.performance),
    }
    return {name: performance for name, performance in found.items() if performance}


def _spec(reference: Reference, label: str | None = None) -> ModelSpec:
    return ModelSpec(
        "compare", ModelSettings(reference="", fields=Fields.model_construct(label=label)), reference
    )


def is_reference_file(path: Path) -> bool:
    if not path.is_file():  # A look into a pipe would use it up.
        return False
    with path.open("rb") as file:
        return bool(re.search(rb'"format":\s*"%b"' % FORMAT.encode(), file.read(512)))


def _stored_reference(path: Path, choices: ColumnOptions) -> Reference:
    reference = load_reference(path)
    for field in fields(choices):
        given = getattr(choices, field.name) or None
        if field.name in _FIXED_BY_A_REFERENCE and given not in (
            field.default or None,
            getattr(reference, field.name, None),
        ):
            option = field.name.replace("pairs", "pair")
            raise InputError(f"--{option} has no effect on a reference file: give it to `init` instead")
    return reference


def _measure(reference: Reference, data: DataFile, choices: ColumnOptions) -> WindowReport:
    wanted = [ColumnSpec(feature.name, feature.bins.kind) for feature in reference.layout.inputs]
    if choices.version:
        data.require(choices.version, purpose="for --model-version")
        wanted.append(ColumnSpec(_VERSION, "categorical", "version"))
    events = EventSettings(
        fields=Fields.model_construct(timestamp=choices.timestamp, version=choices.version)
    )
    source = FileRows(data, events, wanted, lenient=True)
    source.note_absent_features()
    sketch, recorder = Sketch.empty(reference.layout), TrafficRecorder()
    for rows in source.in_file_order():
        versions = rows.columns.get(_VERSION)
        assert versions is None or isinstance(versions, Categories)
        sketch += count_groups(reference.layout, rows.columns, np.array([len(rows)]), versions)[0]
        recorder.add(rows.times)
    source.note_unreadable_times("are still compared")
    report = window_report(reference, sketch, version_column=choices.version)
    if timeline := recorder.timeline():
        report.start, report.end = timeline.first, timeline.last
    return report


def _explain_invalid(report: WindowReport, data: DataFile) -> None:
    """So many invalid values are more often the file's spelling than the data's fault."""
    for name, feature in report.features.items():
        column = data.find(name) if feature.kind == "numeric" and (feature.invalid_rate or 0) > 0.2 else None
        if column:
            cells = data.sample.columns[column]
            for example in cells.filter(np.isinf(data.numbers(column, cells)))[:1].to_pylist():
                data.note(
                    f"{feature.invalid_rate:.0%} of {quoted(name)} is not a number, such as {quoted(example)}"
                )
