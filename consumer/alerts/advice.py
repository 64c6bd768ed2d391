"""What the evidence says should be done about a model. It only advises."""

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from numpy.typing import NDArray

from consumer.labels.layout import CHALLENGER_LINE, CHAMPION_LINE, HOLDOUT_LINE, NOVEL_LINE, LabelLayout
from consumer.text import capitalised, measure_figure, measure_name
from sketches.layout import ALL, POOLED
from sketches.performance import Binary, Estimate, Probabilities, Scorer
from sketches.performance.estimates import Z
from sketches.performance.scorer import LABELLED
from sketches.performance.sequential import PerformanceChart, worse
from sketches.performance.swing import widened

Recommendation: TypeAlias = Literal["investigate", "recalibrate", "refit", "rebuild", "retire"]
RECOMMENDATIONS: tuple[Recommendation, ...] = get_args(Recommendation)
"""From the mildest to the gravest."""
ONE_SIDED = "labels exist almost only for cases that the model let through"
MISREAD_CHALLENGER = (
    "the challenger is not measured, since its scores have another scale or direction: "
    "build the reference from labelled rows that hold them"
)

SURE = 3.3
"""Standard errors. The evidence is looked at again and again, so the usual two would not do."""
_LEAST_LABELS = 30
_MISPLACED = 0.1
_OUTSIDE = 0.8


class Advice(NamedTuple):
    recommendation: Recommendation
    reason: str


class Gap(NamedTuple):
    """How much worse a measure is than another, in the unit of the limits."""

    measure: str
    now: Estimate
    before: Estimate
    unit: float = 1.0

    @classmethod
    def between(
        cls, scorer: Scorer, measure: str, counts: NDArray[Any], others: NDArray[Any], swing: float = 0
    ) -> "Gap | None":
        labels = scorer.effective_labels(counts)
        if min(labels, scorer.effective_labels(others)) < _LEAST_LABELS:
            return None
        now, before = (scorer.glance(scorer.without_debts(own)).get(measure) for own in (counts, others))
        if now and before and not math.isnan(now.error + before.error):
            now = now._replace(error=widened(now.error, swing, labels))
            return cls(measure, now, before, scorer.limit_unit(before.value))
        return None

    @property
    def size(self) -> float:
        return worse(self.measure) * (self.now.value - self.before.value) / self.unit

    @property
    def error(self) -> float:
        return math.hypot(self.now.error, self.before.error) / self.unit

    def is_beyond(self, limit: float, errors: float = SURE) -> bool:
        return self.size >= max(limit, errors * self.error)

    def __str__(self) -> str:
        now, before = measure_figure(self.now.value), measure_figure(self.before.value)
        return f"{measure_name(self.measure)} {now} against {before}"


class PerformanceEvidence:
    """Counters by line, read against the reference."""

    def __init__(
        self, layout: LabelLayout, counts: NDArray[Any], charts: Iterable[PerformanceChart] = ()
    ) -> None:
        self._layout = layout
        self._scorer = layout.scorer
        self._counts = counts
        self._headline = layout.scorer.watched[0]
        if isinstance(scorer := layout.scorer, Probabilities):  # AUC waits for labels of nearly every class.
            self._headline = "auc" if "auc" in scorer.glance(scorer.without_debts(counts[0])) else "accuracy"
        self._yellow = layout.limits.yellow
        self._charts = {layout.names[own.line]: own for own in charts if own.measure == self._headline}

    def advise(self, failing: Iterable[int]) -> Advice:
        """`failing` holds the lines in which the headline measure has set off an alarm.

        Such a line needs less proof than the whole, but these labels must still bear the alarm out.
        """
        if lead := self._challenger_lead():
            return Advice("retire", lead)
        overall = self._gap(self._counts[0])
        gaps = {line: self._gap(self._counts[line], self._layout.names[line]) for line in failing}
        fallen = {line: gap for line, gap in gaps.items() if gap and gap.is_beyond(self._yellow, Z)}
        fallen |= {0: overall} if overall and overall.is_beyond(self._yellow) else {}
        if carrier := self._new_rows_carry_loss(overall if 0 in fallen else None):
            return Advice("rebuild", carrier)
        if (not fallen or self._scorer.task == "regression") and (moved := self._calibration_moved(overall)):
            return Advice("recalibrate", moved)
        if fallen:
            line, gap = max(fallen.items(), key=lambda own: (own[0] == 0, own[1].size))
            what = "ranking" if self._headline == "auc" else "performance"
            place = f" in {self._layout.names[line]}" if line else ""
            warning = f"; take care: {ONE_SIDED}, so a refit on them would be biased" * self._is_one_sided()
            return Advice("refit", f"{what} has fallen{place}, {gap}{warning}")
        if overall is None:
            return Advice("investigate", "there is no evidence of harm, and too few labels to tell")
        return Advice("investigate", f"no sure loss in the model itself, {overall}")

    def findings(self) -> list[str]:
        found = [
            self._backwards(),
            MISREAD_CHALLENGER * self.is_challenger_misread(),
            self._challenger_lead(),
            self._feedback(),
            ONE_SIDED * self._is_one_sided(),
        ]
        return [f"{capitalised(text)}." for text in found if text]

    def is_challenger_misread(self) -> bool:
        """Its scores lie beyond the live score's bins, or run against them."""
        if not (isinstance(scorer := self._scorer, Binary) and self._counts[CHALLENGER_LINE, LABELLED]):
            return False
        live, rival = map(scorer.without_debts, self._counts[[CHAMPION_LINE, CHALLENGER_LINE]])
        theirs, its = (scorer.by_class(own).sum(axis=0) for own in (live, rival))
        is_outside = its[[0, -1]].sum() > _OUTSIDE * its.sum() and theirs[[0, -1]].sum() < theirs.sum() / 2
        return bool(is_outside or (scorer.is_backwards(rival) and not scorer.is_backwards(live)))

    def _gap(self, counts: NDArray[Any], segment: str = ALL) -> Gap | None:
        usual, chart = self._layout.baseline.counts_for(segment), self._charts.get(segment)
        return Gap.between(self._scorer, self._headline, counts, usual, chart.swing if chart else 0)

    def _backwards(self) -> str | None:
        """A reference without labels cannot know which way the score points, and 0.1.0 never looked."""
        scorer, counts = self._scorer, self._layout.baseline.counts.get(ALL, self._counts[0])
        if isinstance(scorer, Binary) and scorer.is_backwards(scorer.without_debts(counts)):
            return "the labels show that the score is read backwards: build the reference from labelled rows"
        return None

    def _challenger_lead(self) -> str | None:
        """The two are taken as independent, which on the same labels errs towards the live model."""
        live, rival = self._counts[[CHAMPION_LINE, CHALLENGER_LINE]]
        measure = "accuracy" if self._scorer.task == "multiclass" else self._headline  # It names a class.
        gap = Gap.between(self._scorer, measure, live, rival)
        if gap and gap.is_beyond(self._yellow):
            return f"the challenger wins on the same labels, where the live model has {gap}"
        return None

    def _feedback(self) -> str | None:
        holdout = self._counts[HOLDOUT_LINE]
        for measure in (self._headline, "base_rate", "mean_label"):
            gap = Gap.between(self._scorer, measure, holdout, self._counts[0] - holdout)
            if gap and (gap.is_beyond(0) or gap._replace(now=gap.before, before=gap.now).is_beyond(0)):
                return f"the holdout has {gap} in the rest: the model's decisions may be shaping its labels"
        return None

    def _is_one_sided(self) -> bool:
        return isinstance(self._scorer, Binary) and self._scorer.lacks_flagged_labels(self._counts[0])

    def _new_rows_carry_loss(self, fall: Gap | None) -> str | None:
        whole, usual = self._counts[0], self._layout.baseline.counts
        candidates = {"rows with categories that the reference never saw": self._counts[NOVEL_LINE]}
        for name, counts in zip(self._layout.names, self._counts, strict=False):
            if name.endswith(f"={POOLED}") and name in usual:
                share = usual[name][LABELLED] / usual[ALL][LABELLED]
                if counts[LABELLED] >= 3 * share * whole[LABELLED]:
                    candidates[f"new values in {name}"] = counts
        for name, counts in candidates.items():
            new = self._gap(counts)
            rest = new and self._gap(whole - counts)
            if new is None or (rest and rest.is_beyond(self._yellow)):
                continue
            elsewhere = rest.size if rest else 0
            stands_out = new.is_beyond(self._yellow) and elsewhere < new.size / 3
            if stands_out or (fall and elsewhere < fall.size / 3):
                others = f", and {measure_figure(rest.now.value)} in the rest" if rest else ""
                return f"{name} carry the loss, with {new}{others}"
        return None

    def _calibration_moved(self, overall: Gap | None) -> str | None:
        """Only while the model still orders its cases as well as it did."""
        scorer, baseline, limits = self._scorer, self._layout.baseline, self._layout.limits
        if overall is None:
            return None
        counts, usual = scorer.without_debts(self._counts[0]), baseline.counts[ALL]
        if scorer.task == "regression":
            now, before = scorer.measure(counts), scorer.measure(usual)
            spread, usual_spread = (
                math.sqrt(max(m["rmse"].value ** 2 - m["bias"].value ** 2, 0)) for m in (now, before)
            )
            added = now["rmse"].value - before["rmse"].value
            if overall.is_beyond(limits.yellow) and spread - usual_spread < added / 3:
                return f"the errors have shifted more than spread, {Gap('bias', now['bias'], before['bias'])}"
            return None
        if not isinstance(scorer, Binary) or baseline.chances is None:
            return None
        holds = overall.size + 2 * overall.now.error < limits.red
        moved = scorer.miscalibration(counts, baseline.chances, scorer.effective_labels(usual))
        if not (holds and moved and moved.value >= max(_MISPLACED, SURE * moved.error)):
            return None
        negatives, positives = scorer.by_class(counts)
        labels = negatives + positives
        due, seen = labels @ baseline.chances / labels.sum(), positives.sum() / labels.sum()
        return (
            f"ranking holds, {overall}, but calibration has moved: "
            f"the scores stand for {due:.1%} positives and {seen:.1%} came"
        )
