"""What a reference's own events teach besides its bins: the normal range, and the performance."""

from consumer.labels.baseline import Baseline, baseline_columns, output_columns, with_baseline
from consumer.labels.report import Performance
from consumer.state.plan import Plan
from consumer.times import DAY
from consumer.workflows.building import Training, TrainingFile
from consumer.workflows.calibration import HistoryTooShortError, calibrated
from consumer.workflows.columns import NOT_FEATURES
from consumer.workflows.time_order import in_time_order
from sketches.reference import Reference

_WORTH_A_PASS = 4 * DAY


def with_lessons(plan: Plan, training: Training) -> tuple[Plan, list[str]]:
    """The plan with a reference that knows them, and what to tell the user."""
    notes = []
    has_new_labels = label_column(plan.reference) and not plan.reference.performance
    if has_new_labels and output_columns(plan.reference):
        plan = with_performance(plan, training)
        baseline = Baseline.of(plan.reference)
        if found := baseline and baseline.performance(plan.settings.performance):
            notes.append(_performance_line(found))
    elif has_new_labels:
        notes.append("The label is left out and not used: performance needs --score or --prediction.")
    plan, learned = _with_calibration(plan, training)
    return plan, notes + learned


def label_column(reference: Reference) -> str | None:
    """What the reference's data called its labels."""
    return next(
        (name for name, reason in reference.left_out.items() if reason == NOT_FEATURES["label"]), None
    )


def with_performance(plan: Plan, training: Training) -> Plan:
    fields = plan.settings.fields.model_copy(update={"label": label_column(plan.reference)})
    labelled = Plan(plan.model, plan.settings.model_copy(update={"fields": fields}), plan.reference)
    reference = with_baseline(labelled, lambda: training.rows(labelled.settings, baseline_columns(labelled)))
    return Plan(plan.model, plan.settings, reference)


def _performance_line(found: Performance) -> str:
    figures = {"AUC": found.auc, "accuracy": found.accuracy, "MAE": found.mae}
    listed = ", ".join(f"{name} {value:.4g}" for name, value in figures.items() if value is not None)
    return f"On {found.labelled:,} labels: {listed}."


def _with_calibration(plan: Plan, training: Training) -> tuple[Plan, list[str]]:
    first, last = plan.reference.origin.first_time, plan.reference.origin.last_time
    try:
        if first is None or last is None:
            raise HistoryTooShortError("calibration needs a column of times")
        if last - first < _WORTH_A_PASS:
            raise HistoryTooShortError("calibration needs a week of history")
        everything = training.rows(plan.settings, plan.wanted)
        chunks = (rows.take((rows.times >= first) & (rows.times <= last)) for rows in everything)
        # In a shuffled file every chunk touches every hour, which costs far more than sorting.
        result = calibrated(plan, in_time_order(chunks) if isinstance(training, TrainingFile) else chunks)
    except HistoryTooShortError as error:
        return plan, [
            f"The model is uncalibrated ({error}): CUSUM opens tickets only, and a lasting red PSI pages. "
            "Run `driftgauge calibrate` when there is history."
        ]
    summary = result.summary
    heading = f"Calibrated on {summary.days:.0f} days, for one false page in {summary.false_page_every}."
    shifts = ", ".join(f"{name} {own.smallest_shift}" for name, own in summary.features.items())
    warnings = (f"Warning: {warning}." for warning in summary.warnings)
    return Plan(plan.model, plan.settings, result.reference), [
        heading,
        f"Smallest shifts caught: {shifts}.",
        *warnings,
    ]
