"""Performance as `status`, the metrics and the page show it."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, Field

from consumer.outputs.reports.loss import CostReport
from consumer.times import Instant

PerformanceStatus: TypeAlias = Literal["ok", "yellow", "red", "not known yet"]


class Performance(BaseModel):
    """Of the predictions made in one window. What does not apply is null."""

    labelled: int
    coverage: float | None = None
    """The share of the predictions that have a label."""
    mean_delay_seconds: float | None = None
    verdict: PerformanceStatus = "not known yet"
    """The worst of the watched measures. It is not known while the labels are too few to tell."""
    auc: float | None = None
    """With class probabilities, the mean over the classes of each one's against the rest."""
    average_precision: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    brier: float | None = None
    log_loss: float | None = None
    calibration_error: float | None = None
    base_rate: float | None = None
    mae: float | None = None
    rmse: float | None = None
    bias: float | None = None
    mean_label: float | None = None
    estimated_auc: float | None = None
    """From the scores alone: blind to a change in the relation between inputs and outcome."""
    estimated_accuracy: float | None = None
    intervals: dict[str, tuple[float, float]] = {}
    """95% intervals, by the name of the measure."""
    class_recall: dict[str, float] = {}
    class_recall_intervals: dict[str, tuple[float, float]] = {}
    confusion: dict[str, dict[str, int | float]] = {}
    """Of a multiclass model: labels, or their weights, by their class and then by the predicted one."""
    calibration_curve: list[tuple[float, float, int]] = []
    """Mean score, share of positives and labels, for each group of scores."""
    effective_labels: int | None = None
    """With sample weights: how many labels of equal weight would tell as much."""
    unweighted: int | None = None
    """Labels whose weight is missing, negative or absurd. They are left out of every measure."""
    cost: CostReport | None = None


class PerformanceWindow(BaseModel):
    overall: Performance
    segments: dict[str, Performance] = {}
    challenger: Performance | None = None
    holdout: Performance | None = None
    champion: Performance | None = None
    """The live model, on just the rows that the challenger scored."""
    treated: Performance | None = None
    """The rows outside the holdout."""
    findings: list[str] = []
    """Sentences: a challenger that is ahead, a sign of a feedback loop, labels that are one-sided."""

    def shared_measure(self, headline: str) -> str:
        """To compare populations by. A challenger that only names a class has no AUC."""
        rival = self.challenger
        return "accuracy" if rival and rival.class_recall else headline


class PerformancePoint(BaseModel):
    time: Instant
    """The end of a period of prediction time."""
    performance: Performance
    start: Instant | None = None


class EarlierModelReport(BaseModel):
    """A model from before a retraining. Its predictions' labels are held to its own reference."""

    reference_id: str
    until: Instant
    headline: str
    reference: Performance | None
    overall: Performance


class LabelsReport(BaseModel):
    headline: str
    """The measure that alerts watch, such as `auc`."""
    watched: list[str] = Field(default=[], exclude=True)
    """All that they watch."""
    reference: Performance | None
    windows: dict[str, PerformanceWindow]
    history: list[PerformancePoint] = []
    earlier: list[EarlierModelReport] = []
    totals: dict[str, int] = {}
    """Labels by what became of them, such as joined, waiting, duplicate, corrected and expired."""
    sampling_rate: float = 1.0
    """Under 1 while the join is past its cap."""
