"""One data set against another, or against a reference."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from consumer.alerts.thresholds import configured_thresholds
from consumer.config.columns import LABEL, VERSION, ColumnSpec, output_columns
from consumer.config.events import EventSettings
from consumer.config.model import ModelSettings
from consumer.config.parts import own_settings, without_features
from consumer.config.reference_file import load_reference
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.errors import InputError
from consumer.outputs.page import render_comparison
from consumer.outputs.page.selection import drifted_slices
from consumer.outputs.reports.comparison import Breach, ClassifierTest, Comparison
from consumer.outputs.reports.distributions import Yardstick
from consumer.outputs.reports.labels import Performance
from consumer.outputs.reports.model import WindowReport
from consumer.outputs.reports.performance import performance_report, reference_performance
from driftgauge.analysis import gate
from driftgauge.analysis.compare_options import (
    refuse_fixed_options,
    refuse_idle_positive,
    require_for_classifier,
)
from driftgauge.analysis.result import Result, refuse_overwriting
from driftgauge.analysis.wild_errors import hidden_falls
from driftgauge.columns.inference import columns_of
from driftgauge.columns.roles import IGNORED, role_columns, with_version
from driftgauge.files.dataset import Dataset
from driftgauge.files.finding import FileColumns
from driftgauge.files.rows import DatasetRows, open_dataset, without_filtered
from driftgauge.files.source import quoted
from driftgauge.options import ColumnOptions, FileStyle
from driftgauge.project import is_reference_file, load_model, refusing
from driftgauge.reference.building import build
from driftgauge.reference.enrichment import with_performance
from driftgauge.reference.init import roles_under
from driftgauge.reference.performance import (
    baseline_columns,
    labelled_counts,
    reading_of_outputs,
    with_positive,
)
from driftgauge.reference.traffic import TrafficRecorder
from driftgauge.terminal.comparison import comparison_tables
from driftgauge.terminal.progress import note
from sketches.columns import Categories
from sketches.counting import count_groups
from sketches.layout import ALL
from sketches.performance.baseline import Baseline
from sketches.reference import Reference
from sketches.sketch import Sketch

_MOST_SLICES = 15


def run_comparison(
    first: object,
    second: object,
    options: ColumnOptions,
    style: FileStyle,
    html: Path | str | None,
    config: Path | str | None = None,
    model: str | None = None,
    *,
    classifier: bool = False,
) -> Result[Comparison]:
    """Each is a table or a path. The first may also be a reference, or its file. `config` holds the rules."""
    if isinstance(second, Reference) or is_reference_file(second):
        what = "the current data" if isinstance(second, Reference) else second
        raise InputError(f"{what} is a reference: it goes first, and a data file second")
    refuse_overwriting(html, first, second)
    model, settings = _rules(config, model)
    current, source = open_dataset(second, style, "the current table"), "the reference"
    if is_reference_file(first):
        source, first = str(first), load_reference(Path(first))
    if classifier:
        require_for_classifier(first)
    if isinstance(first, Reference):
        refuse_fixed_options(first, options)
        reference, settings = first, own_settings(settings, first)
        options = with_version(replace(options, segment=options.segment or settings.segments))
        ignored = [*options.ignore, *settings.ignore]
    else:
        data = open_dataset(first, style, "the reference table")
        reference, options, settings = _built(data, options, settings, has_file=bool(config))
        source, ignored = data.name, []
    reference = with_positive(reference, options.positive)
    refuse_idle_positive(reference, options)
    with refusing(f"{source}: "):
        reference.select(ignored, options.segment, options.joint or settings.joint)
    spec = _spec(model, settings, reference, options, ignored)
    rows = _CurrentRows(current, settings if config else None, reference, options)
    window, sketch = _measure(spec, rows)
    performances, sliced, harm = _performances(spec, rows, options.label)
    window.performance = performances.get("current")
    known = {current.find(name) for name in reference.left_out} | rows.known
    names = columns_of(current) if current.is_nested else current.first_names
    new = [name for name in names if name not in known and not name.startswith("(column ")]
    window.left_out |= dict.fromkeys(ignored, IGNORED) | dict.fromkeys(new, "not in the reference")
    _explain_invalid(window, current)
    test = None
    if classifier:
        test = _classified(spec, _CurrentRows(data, settings if config else None, reference, options), rows)
    breaches = [
        *gate.broken_contracts(window),
        *gate.defects(spec, sketch),
        *gate.grown_regions(spec, sketch),
    ]
    report = gate.judged(window, [*breaches, *harm, *gate.changed_relations(test)], test)
    report.performance_by_segment = sliced
    title = f"{current.short_name} against {Path(source).name}"
    return _result(title, spec, sketch, report, performances).written_to(html)


def _result(
    title: str, spec: ModelSpec, sketch: Sketch, report: Comparison, performances: dict[str, Performance]
) -> Result[Comparison]:
    reading, features = reading_of_outputs(spec.reference), report.features
    sliced = report.performance_by_segment
    tables = partial(comparison_tables, title, report, performances, reading)
    slices = [_yardstick(spec).distribution(sketch, *own) for own in drifted_slices(report)[:_MOST_SLICES]]
    for own in slices:  # A breach may have made it graver.
        own.status = report.segments[own.segment][own.feature].status
    watched = baseline.scorer.watched if (baseline := Baseline.of(spec.reference)) else ()
    usual = {n: reference_performance(baseline, spec.settings.performance, n) for n in sliced if baseline}
    page = partial(render_comparison, title, report, performances, slices, reading, watched, usual)
    has_verdict = any(feature.status != "insufficient" for feature in features.values())
    causes = [own.summary for own in report.breaches if own.segment != ALL or own.feature not in features]
    if report.performance and report.performance.verdict in ("yellow", "red"):
        causes.append(f"performance is {report.performance.verdict}")
    return Result(title, report.status, features, report, [], [], report, tables, page, has_verdict, causes)


def _rules(config: Path | str | None, model: str | None) -> tuple[str, ModelSettings]:
    if config is None:
        if model is not None:
            raise InputError("--model has no effect alone: name its settings with -c")
        return "the model", ModelSettings(reference="")
    settings, name = load_model(Path(config), model)
    return name, settings.models[name]


def _built(
    data: Dataset, asked: ColumnOptions, settings: ModelSettings, *, has_file: bool
) -> tuple[Reference, ColumnOptions, ModelSettings]:
    """With the options as the data spells them, and settings that find its columns."""
    asked = replace(asked, ignore=[*asked.ignore, *filter(data.find, settings.ignore)])
    roles, training = roles_under(settings, data, asked)
    settings = settings.model_copy(update={"fields": roles.fields}) if has_file else settings
    reference, _ = build(training, EventSettings(fields=roles.fields), roles.columns, lasting=False)
    if roles.options.label and output_columns(reference):
        reference = with_performance(reference, settings, training, asked.positive)
    return reference, roles.options, settings


def _spec(
    model: str, settings: ModelSettings, reference: Reference, options: ColumnOptions, ignored: Sequence[str]
) -> ModelSpec:
    """The service's view of the two, without what only makes sense over time."""
    own = {
        "fields": EventSettings()
        .with_fields(
            version=options.model_version or settings.fields.version,
            weight=options.weight or settings.fields.weight,
        )
        .fields,
        "labels": None,
        "ignore": ignored,
        "segments": options.segment,
        "joint": options.joint or settings.joint,
    }
    settings = without_features(settings, options.ignore).model_copy(update=own)
    return ModelSpec(
        model, settings, replace(reference, calibration=None, versions={})
    ).without_idle_settings()


class _CurrentRows:
    """The current data. With settings, its columns are found as a backtest finds them."""

    def __init__(
        self, data: Dataset, settings: ModelSettings | None, reference: Reference, options: ColumnOptions
    ) -> None:
        if options.model_version:
            data.require(options.model_version, purpose="for --model-version")
        self._data, self._found = data, FileColumns.of(data, settings, reference) if settings else None
        label = options.label or role_columns(reference).get("label")
        named = {"timestamp": options.timestamp, "version": options.model_version, "label": label}
        named["weight"] = options.weight or role_columns(reference).get("weight")
        self._events = settings or EventSettings().with_fields(**named)
        if self._found:
            self._found.roles |= {r: name for r, own in named.items() if own and (name := data.find(own))}
        self.known = {data.find(name) for name in reference.layout.names}
        """The columns that are no news."""

    def of(self, wanted: Sequence[ColumnSpec]) -> DatasetRows:
        source = DatasetRows(self._data, self._events, wanted, self._found, lenient=True)
        self.known |= source.names if self._found else {self._data.find(column.name) for column in wanted}
        return source


def _measure(spec: ModelSpec, current: _CurrentRows) -> tuple[WindowReport, Sketch]:
    source = current.of(spec.drift_columns)
    source.note_absent_features()
    sketch, recorder = Sketch.empty(spec.layout), TrafficRecorder()
    for rows in map(without_filtered, source.in_file_order()):
        versions = rows.columns.get(VERSION)
        assert versions is None or isinstance(versions, Categories)
        sketch += count_groups(spec.layout, rows.columns, np.array([len(rows)]), versions)[0]
        recorder.add(rows.times)
    source.note_unreadable_times("are still compared")
    report = _yardstick(spec).report(sketch)
    if traffic := recorder.traffic():
        report.start, report.end = traffic.first, traffic.last
    return report, sketch


def _classified(spec: ModelSpec, *sides: _CurrentRows) -> ClassifierTest:
    from driftgauge.analysis.classifier import binned_sample, classifier_test  # Slow to import.

    chunks = (map(without_filtered, side.of(spec.drift_columns).in_file_order()) for side in sides)
    return classifier_test(
        spec.layout, *(binned_sample(spec.layout, (r.columns for r in own)) for own in chunks)
    )


def _yardstick(spec: ModelSpec) -> Yardstick:
    limits = configured_thresholds(spec.watched, spec.settings.thresholds)
    return Yardstick(spec.watched, limits, spec.settings.fields.version, least_events=1)


def _performances(
    spec: ModelSpec, current: _CurrentRows, label: str | None
) -> tuple[dict[str, Performance], dict[str, Performance], list[Breach]]:
    """Of the reference and of the current data, then of its slices, where the reference has labels."""
    baseline, limits = Baseline.of(spec.reference), spec.settings.performance
    cost = spec.settings.cost
    if baseline is None or (usual := reference_performance(baseline, limits, cost=cost)) is None:
        if label:
            note("the label is only left out: performance needs labels in the reference, and a score")
        return {}, {}, []
    unknown: list[int] = []

    def noting_unknown(rows: Rows) -> Rows:
        unknown.append(int(np.isinf(baseline.scorer.truths(rows.columns[LABEL])).sum()))
        return rows

    def chunks() -> Iterator[Rows]:
        yield from map(without_filtered, current.of(baseline_columns(spec.reference)).in_file_order())

    counts = labelled_counts(baseline, spec.watched, map(noting_unknown, chunks()))
    found = {name: performance_report(baseline, own, limits, name, cost=cost) for name, own in counts.items()}
    for own in found.values():
        own.mean_delay_seconds = None
    undecided = {name: counts[name] for name, own in found.items() if own.verdict == "not known yet"}
    breaches = [
        *gate.falls(baseline, {name: own for name, own in counts.items() if name != ALL}, limits),
        *hidden_falls(baseline, spec.watched, undecided, chunks(), limits),
        *gate.label_shifts(baseline, counts[ALL], limits),
        *gate.unmeasured(baseline.scorer, counts[ALL], sum(unknown)),
    ]
    return {"reference": usual, "current": found.pop(ALL)}, found, breaches


def _explain_invalid(report: WindowReport, data: Dataset) -> None:
    """So many invalid values are more often the file's spelling than the data's fault."""
    for name, feature in report.features.items():
        column = data.find(name) if feature.kind == "numeric" and (feature.invalid_rate or 0) > 0.2 else None
        if column:
            cells = data.sample.columns[column]
            for example in cells.filter(np.isinf(data.numbers(column, cells)))[:1].to_pylist():
                share = f"{feature.invalid_rate:.0%} of {quoted(name)}"
                data.note(f"{share} is not a number, such as {quoted(example)}")
