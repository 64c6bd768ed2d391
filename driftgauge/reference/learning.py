"""What a reference's own events teach besides its bins: the normal range, and the performance."""

from consumer.config.columns import output_columns
from consumer.config.spec import ModelSpec
from consumer.outputs.reports.labels import Performance
from consumer.outputs.reports.performance import reference_performance
from consumer.times import DAY
from driftgauge.columns.roles import NOT_FEATURES
from driftgauge.files.time_order import in_time_order
from driftgauge.reference.building import TrainingData, TrainingFile
from driftgauge.reference.calibration import HistoryTooShortError, calibrated
from driftgauge.reference.performance import baseline_columns, with_baseline
from sketches.performance.baseline import Baseline
from sketches.reference import Reference

_WORTH_A_PASS = 4 * DAY


def with_baselines(spec: ModelSpec, training: TrainingData) -> tuple[ModelSpec, list[str]]:
    """The plan with a reference that knows them, and what to tell the user."""
    notes = []
    has_new_labels = label_column(spec.reference) and not spec.reference.performance
    if has_new_labels and output_columns(spec.reference):
        spec = with_performance(spec, training)
        baseline = Baseline.of(spec.reference)
        if found := baseline and reference_performance(baseline, spec.settings.performance):
            notes.append(_performance_line(found))
    elif has_new_labels:
        notes.append("The label is left out and not used: performance needs --score or --prediction.")
    spec, learned = _with_calibration(spec, training)
    return spec, notes + learned


def label_column(reference: Reference) -> str | None:
    """What the reference's data called its labels."""
    return next(
        (name for name, reason in reference.left_out.items() if reason == NOT_FEATURES["label"]), None
    )


def with_performance(spec: ModelSpec, training: TrainingData) -> ModelSpec:
    label, columns = label_column(spec.reference), baseline_columns(spec.reference)
    events = spec.settings.model_copy(
        update={"fields": spec.settings.fields.model_copy(update={"label": label})}
    )
    reference = with_baseline(
        spec.reference, lambda: training.rows(events, columns), events.performance, label or ""
    )
    return ModelSpec(spec.model, spec.settings, reference)


def _performance_line(found: Performance) -> str:
    figures = {"AUC": found.auc, "accuracy": found.accuracy, "MAE": found.mae}
    listed = ", ".join(f"{name} {value:.4g}" for name, value in figures.items() if value is not None)
    return f"On {found.labelled:,} labels: {listed}."


def _with_calibration(spec: ModelSpec, training: TrainingData) -> tuple[ModelSpec, list[str]]:
    first, last = spec.reference.origin.first_time, spec.reference.origin.last_time
    try:
        if first is None or last is None:
            raise HistoryTooShortError("calibration needs a column of times")
        if last - first < _WORTH_A_PASS:
            raise HistoryTooShortError("calibration needs a week of history")
        everything = training.rows(spec.settings, spec.drift_columns)
        chunks = (rows.take((rows.times >= first) & (rows.times <= last)) for rows in everything)
        # In a shuffled file every chunk touches every hour, which costs far more than sorting.
        result = calibrated(spec, in_time_order(chunks) if isinstance(training, TrainingFile) else chunks)
    except HistoryTooShortError as error:
        return spec, [
            f"The model is uncalibrated ({error}): CUSUM opens tickets only, and a lasting red PSI pages. "
            "Run `driftgauge calibrate` when there is history."
        ]
    summary = result.summary
    heading = f"Calibrated on {summary.days:.0f} days, for one false page in {summary.false_page_every}."
    shifts = ", ".join(f"{name} {own.smallest_shift}" for name, own in summary.features.items())
    warnings = (f"Warning: {warning}." for warning in summary.warnings)
    return ModelSpec(spec.model, spec.settings, result.reference), [
        heading,
        f"Smallest shifts caught: {shifts}.",
        *warnings,
    ]
