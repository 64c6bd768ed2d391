"""What a plan means for labels: the columns to read, the records to hold, and the lines of counters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from consumer.errors import InputError
from consumer.labels.baseline import LABEL, Baseline, label_column, output_columns, read_outputs
from consumer.reading.rows import Rows, Side, Wanted
from consumer.settings.labels import MOST_STEPS
from consumer.state.plan import Plan
from consumer.times import HOUR, Duration
from sketches.bins import CategoricalBins, NumericBins
from sketches.columns import Categories, Flags, Floats, Table, label, number
from sketches.layout import ALL, content_id
from sketches.performance import Binary, Multiclass, Scorer
from sketches.performance.binary import YES
from sketches.performance.fitting import binary_classes, regression_for, with_score_bins
from sketches.performance.scorer import Outputs, Task

Facts: TypeAlias = NDArray[Any]
"""Records of predictions or of labels. Both start with an id and a time, and hold no feature's value."""

ID, CHALLENGER, HOLDOUT = "@id", "@challenger", "@holdout"
NO_SLICE = 255
IS_NOVEL, IS_HOLDOUT = 1, 2
_STEPS_IN_PERIOD = 6
_LONG_PERIOD = 6 * HOUR

NOVEL_LINE, HOLDOUT_LINE, CHAMPION_LINE, CHALLENGER_LINE = range(-4, 0)
"""After the whole and its slices: rows with a category that the reference never saw; the holdout; and the
live model and the challenger, on the rows that the challenger scored."""


class Scheme:
    def __init__(self, plan: Plan) -> None:
        settings, topic = plan.settings, plan.settings.labels
        self.plan = plan
        self.limits = settings.performance
        if not output_columns(plan.reference):
            raise InputError(
                f"the labels of {plan.model} have nothing to be compared with: "
                "build its reference with --score or --prediction"
            )
        if topic and not settings.fields.id:
            raise InputError(f"the labels of {plan.model} are joined by the prediction's id: set fields.id")
        self.baseline = Baseline.of(plan.reference) or Baseline(_scorer_without_labels(plan))
        self.scorer = self.baseline.scorer
        if self.limits.task not in (None, self.scorer.task):
            raise InputError(
                f"the reference of {plan.model} was built for a {self.scorer.task} task: "
                "build it again, or leave performance.task out"
            )
        # The baseline's slices outlive a promotion of the drift reference, which may order them anew.
        validated = {segment.column: segment for segment in self.baseline.segments}
        self.segments = [
            validated.get(segment.column) or replace(segment, values=tuple(sorted(segment.values)))
            for segment in plan.layout.segments
        ]
        self.names = [ALL, *(name for segment in self.segments for name in segment.names)]
        self.lines = len(self.names) - NOVEL_LINE
        self.step = -(-self.limits.step // plan.bucket) * plan.bucket
        self.period = self.step * min(max(_LONG_PERIOD // self.step, 1), _STEPS_IN_PERIOD)
        self.id = content_id([self.scorer.to_document(), self.names, int(plan.bucket), int(self.step)])
        self.prefix = f"labels/{self.id}/"

        usual = [Duration("7d"), Duration("30d"), *([Duration.of(2 * topic.horizon)] if topic else [])]
        fitting = [window for window in usual if window <= MOST_STEPS * self.step]
        windows = sorted({*(self.limits.windows or fitting or [Duration("1h")])})
        self.windows = {str(window): -(-window // self.period) for window in windows}
        """In periods."""

        number, start = self.scorer.precision, [("id", "<u8"), ("time", "<i8")]
        self.label_type = np.dtype([*start, ("offset", "<u4"), ("truth", number)])
        outputs = [("score", number), ("decision", "<i2"), ("rival_score", number), ("rival_decision", "<i2")]
        slices = [(f"slice{i}", "u1") for i in range(len(self.segments))]
        self.prediction_type = np.dtype([*start, *outputs, ("marks", "u1"), *slices])

    @property
    def wanted(self) -> list[Wanted]:
        plan, fields = self.plan, self.plan.settings.fields
        kind = "categorical" if self._has_rival_classes else "numeric"
        optional = [
            (fields.label, label_column(self.scorer)),
            (plan.settings.labels, Wanted(ID, "id", "id")),
            (fields.challenger, Wanted(CHALLENGER, kind, "challenger")),  # type: ignore[arg-type]
            (fields.holdout, Wanted(HOLDOUT, "categorical", "holdout")),
        ]
        ignored = [
            column for column in output_columns(plan.reference) if column.name not in plan.layout.names
        ]
        return ignored + [column for is_set, column in optional if is_set]

    def predictions(self, rows: Rows) -> tuple[Facts, Floats]:
        """With the label that each event holds itself: NaN for none."""
        if (rows.sides == Side.REQUEST).any():
            rows = rows.take(rows.sides != Side.REQUEST)
        columns, facts = rows.columns, np.zeros(len(rows), self.prediction_type)
        facts["id"], facts["time"] = columns.get(ID, 0), rows.times
        facts["score"], facts["decision"] = read_outputs(self.scorer, self.plan.reference, columns)
        facts["rival_score"], facts["rival_decision"] = self._rival(columns)
        facts["marks"] = IS_NOVEL * self._is_novel(columns, len(rows))
        if isinstance(holdout := columns.get(HOLDOUT), Categories):
            facts["marks"][
                np.array([level.lower() in YES for level in holdout.levels], bool)[holdout.codes]
            ] |= IS_HOLDOUT
        for i, segment in enumerate(self.segments):  # A response on its own does not say where it belongs.
            facts[f"slice{i}"] = np.where(
                rows.sides == Side.RESPONSE, NO_SLICE, segment.index(columns[segment.column])
            )
        return facts, self.scorer.truths(columns[LABEL]) if LABEL in columns else np.full(len(rows), np.nan)

    def labels(self, rows: Rows) -> Facts:
        facts = np.zeros(len(rows), self.label_type)
        facts["id"], facts["time"], facts["offset"] = rows.columns[ID], rows.times, rows.offsets
        facts["truth"] = self.scorer.truths(rows.columns[LABEL])
        return facts

    @property
    def _has_rival_classes(self) -> bool:
        """A challenger is a class where the live model has no score."""
        return isinstance(self.scorer, Multiclass) or (
            isinstance(self.scorer, Binary) and not self.scorer.edges
        )

    def _rival(self, columns: Table) -> Outputs | tuple[float, int]:
        if CHALLENGER not in columns:
            return np.nan, -1
        column = columns[CHALLENGER]
        return (
            self.scorer.outputs(prediction=column) if self._has_rival_classes else self.scorer.outputs(column)
        )

    def _is_novel(self, columns: Table, rows: int) -> Flags:
        novel = np.zeros(rows, bool)
        for feature in self.plan.layout.inputs:
            bins, column = feature.bins, columns[feature.name]
            if isinstance(bins, CategoricalBins) and isinstance(column, Categories) and not bins.open_ended:
                unseen = bins.index_levels(column.levels) == bins.size - 3
                if unseen.any() and feature.name not in self.plan.outputs:
                    novel |= unseen[column.codes]
        return novel


def _scorer_without_labels(plan: Plan) -> Scorer:
    """From the model's outputs, using little of their distribution, which a promotion changes."""
    reference, settings = plan.reference, plan.settings.performance
    bins = {feature.name: feature.bins for feature in reference.layout.features}
    score, prediction = bins.get(reference.score or ""), bins.get(reference.prediction or "")
    classes = (
        sorted((*prediction.levels, *prediction.rare)) if isinstance(prediction, CategoricalBins) else []
    )
    task = settings.task or _guess_task(plan, classes)
    try:
        if task == "multiclass":
            if not classes:
                raise ValueError("a multiclass task needs a prediction column that is categorical")
            return Multiclass(tuple(classes))
        if task == "regression":
            output = prediction or score
            values = output.edges if isinstance(output, NumericBins) else [*map(number, classes)]
            return regression_for(np.array(values))
        decisions = prediction.levels if isinstance(prediction, CategoricalBins) else ()
        scorer = _binary_without_labels(decisions, settings.positive, reference.threshold)
    except ValueError as error:
        raise InputError(f"performance cannot be measured for {plan.model}: {error}") from None
    if not isinstance(score, NumericBins):
        return scorer
    is_probability = score.edges[0] > -1e-6 and score.edges[-1] < 1 + 1e-6
    return with_score_bins(scorer, np.linspace(0, 1, 101) if is_probability else np.array(score.edges))


def _binary_without_labels(decisions: Sequence[str], positive: object, threshold: float | None) -> Binary:
    """`decisions` come commonest first. Labels are spelled like them, unless `positive` is none of them."""
    ranked = {level: -rank for rank, level in enumerate(decisions)}
    if positive is None or label(positive) in ranked:
        return Binary(binary_classes(ranked, positive), threshold=threshold)
    verdicts = tuple(zip(binary_classes(ranked), (0, 1), strict=True)) if ranked else ()
    return Binary(binary_classes({}, positive), threshold=threshold, verdicts=verdicts)


def _guess_task(plan: Plan, classes: Sequence[str]) -> Task:
    if plan.settings.performance.positive is not None:
        return "binary"
    if classes:
        return "multiclass" if len(classes) > 2 else "binary"
    return "regression" if plan.reference.threshold is None else "binary"
