"""What a reference's own events teach besides its bins: the normal range, and the performance."""

from consumer.state.plan import Plan
from consumer.times import DAY
from consumer.workflows.building import Training
from consumer.workflows.calibration import HistoryTooShortError, calibrated

_WORTH_A_PASS = 4 * DAY


def with_lessons(plan: Plan, training: Training) -> tuple[Plan, list[str]]:
    """The plan with a reference that knows them, and what to tell the user."""
    return _with_calibration(plan, training)


def _with_calibration(plan: Plan, training: Training) -> tuple[Plan, list[str]]:
    first, last = plan.reference.origin.first_time, plan.reference.origin.last_time
    try:
        if first is None or last is None:
            raise HistoryTooShortError("calibration needs a column of times")
        if last - first < _WORTH_A_PASS:
            raise HistoryTooShortError("calibration needs a week of history")
        chunks = training.rows(plan.settings, plan.wanted)
        result = calibrated(
            plan, (rows.take((rows.times >= first) & (rows.times <= last)) for rows in chunks)
        )
    except HistoryTooShortError as error:
        return plan, [
            f"The model is uncalibrated ({error}): CUSUM opens tickets only, and a lasting red PSI pages. "
            "Run `driftgauge calibrate` when there is history."
        ]
    summary = result.summary
    heading = f"Calibrated on {summary.days:.0f} days, for one false page in {summary.false_page_every}."
    warnings = (f"Warning: {warning}." for warning in summary.warnings)
    return Plan(plan.model, plan.settings, result.reference), [heading, *warnings]
