"""What a reference knows besides its bins: the model's performance, and the normal range."""

from consumer.config.columns import ColumnSpec, input_columns, output_columns
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.outputs.reports.performance import reference_performance
from consumer.text import measure_name
from consumer.times import DAY
from driftgauge.columns.roles import role_columns
from driftgauge.files.time_order import roughly_in_time_order
from driftgauge.reference.building import TrainingData, TrainingDataset
from driftgauge.reference.learning import HistoryTooShortError, calibrated
from driftgauge.reference.performance import (
    baseline_columns,
    reading_of_outputs,
    with_baseline,
    with_positive,
)
from sketches.performance.baseline import CHALLENGER, Baseline
from sketches.performance.stakes import Stakes
from sketches.reference import Reference

_WORTH_A_PASS = 4 * DAY


def with_baselines(
    model: str,
    settings: ModelSettings,
    reference: Reference,
    training: TrainingData,
    *,
    is_first: bool = True,
    positive: str | None = None,
) -> tuple[ModelSpec, list[str]]:
    """A spec whose reference knows both, where the data allows, and what to tell the user."""
    notes = []
    has_new_labels = "label" in role_columns(reference) and not reference.performance
    if has_new_labels and output_columns(reference):
        # Before the spec is made: without a baseline, it would guess the task and might refuse the settings.
        reference = with_performance(reference, settings, training, positive)
        baseline = Baseline.of(reference)
        if found := baseline and reference_performance(baseline, settings.performance):
            figures = ((name, getattr(found, name)) for name in ("auc", "accuracy", "mae"))
            measures = (f"{measure_name(name)} {value:.4g}" for name, value in figures if value is not None)
            notes.append(f"On {found.labelled:,} labels: {', '.join(measures)}.")
    elif has_new_labels:
        notes.append("The label is left out and not used: performance needs --score or --prediction.")
    reference = with_positive(reference, positive)
    notes += filter(None, [reading_of_outputs(reference)])
    spec = ModelSpec(model, settings, reference).without_idle_settings()
    spec, learned = _with_calibration(spec, training, is_first)
    return spec, notes + learned


def with_performance(
    reference: Reference, settings: ModelSettings, training: TrainingData, positive: str | None = None
) -> Reference:
    roles, amounts = role_columns(reference), settings.cost.amounts if settings.cost else ()
    label, columns = (
        roles["label"],
        baseline_columns(reference, Stakes(1.0 if "weight" in roles else None, amounts)),
    )
    if reference.score and "challenger" in roles:
        columns.append(ColumnSpec(CHALLENGER, "numeric", "challenger"))
    events = settings.with_fields(label=label, weight=roles.get("weight"), challenger=roles.get("challenger"))
    return with_baseline(
        reference, lambda: training.rows(events, columns), settings.performance, label, positive, amounts
    )


def _with_calibration(spec: ModelSpec, training: TrainingData, is_first: bool) -> tuple[ModelSpec, list[str]]:
    first, last = spec.reference.origin.first_time, spec.reference.origin.last_time
    try:
        if first is None or last is None:
            raise HistoryTooShortError("calibration needs a column of times")
        if last - first < _WORTH_A_PASS:
            raise HistoryTooShortError("calibration needs a week of history")
        everything = training.rows(spec.settings, input_columns(spec.watched))
        chunks = (rows.take((rows.times >= first) & (rows.times <= last)) for rows in everything)
        is_file = isinstance(training, TrainingDataset)  # Sorting would write a topic's events to disk.
        result = calibrated(spec, roughly_in_time_order(chunks) if is_file else chunks)
    except HistoryTooShortError as error:
        if not is_first:
            kept = "What a running model knows of its swings carries over, and it goes on calibrating itself."
            return spec, [f"This data gives no calibration ({error}). {kept}"]
        return spec, [
            f"The model is uncalibrated ({error}), and calibrates itself after two days of traffic. "
            "Until then defects and a lasting red PSI page, and only a large shift opens a ticket."
        ]
    summary = result.summary
    heading = f"Calibrated on {summary.days:.0f} days, for one false page in {summary.false_page_every}."
    shifts = ", ".join(f"{name} {own.smallest_shift}" for name, own in summary.features.items())
    warnings = (f"Warning: {warning}." for warning in summary.warnings)
    notes = [heading, *summary.notes, f"Smallest shifts caught: {shifts}.", *warnings]
    return ModelSpec(spec.model, spec.settings, result.reference), notes
