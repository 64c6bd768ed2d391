"""Performance on the reference's own labels: what later performance is compared with."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from consumer.errors import InputError
from consumer.labels.report import Performance, Verdict
from consumer.reading.rows import Role, Rows, Side, Wanted
from consumer.settings.labels import PerformanceSettings
from consumer.state.plan import Plan
from sketches.columns import Column, Floats, Integers, Table, concatenate, row_count, take
from sketches.layout import ALL, Segment
from sketches.performance import Binary, Estimate, Multiclass, Scorer, fit_scorer
from sketches.performance.fitting import scorer_from_document
from sketches.performance.scorer import DELAYS, LABELLED, PREDICTIONS, Outputs
from sketches.performance.sequential import limit_unit, worse
from sketches.reference import Reference

LABEL = "@label"

_SAMPLE_ROWS = 500_000
_LEAST_SLICE_LABELS = 30


@dataclass(frozen=True, eq=False)
class Baseline:
    """Of a reference without labels, only the scorer is known."""

    scorer: Scorer
    counts: Mapping[str, Integers] = field(default_factory=dict)
    """For `all`, and for each slice by its name."""
    segments: tuple[Segment, ...] = ()
    chances: Floats | None = None
    """The calibrated chance of a positive in each bin of the score."""

    @classmethod
    def of(cls, reference: Reference) -> Self | None:
        if (document := reference.performance) is None:
            return None
        try:
            scorer, chances = scorer_from_document(document["scorer"]), document["chances"]
            return cls(
                scorer,
                {
                    name: np.array(row, np.int64).reshape(scorer.width)
                    for name, row in document["counts"].items()
                },
                tuple(Segment(column, tuple(values)) for column, values in document["segments"]),
                None if chances is None else np.array(chances, np.float64),
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError("the reference's performance is damaged: build the reference again") from None

    def to_document(self) -> dict[str, Any]:
        return {
            "scorer": self.scorer.to_document(),
            "counts": {name: counts.tolist() for name, counts in self.counts.items()},
            "segments": [[segment.column, list(segment.values)] for segment in self.segments],
            "chances": None if self.chances is None else self.chances.tolist(),
        }

    def counts_for(self, segment: str = ALL) -> Integers:
        """A slice that the reference hardly had is compared with the whole."""
        own = self.counts.get(segment)
        if own is not None and own[LABELLED] >= _LEAST_SLICE_LABELS:
            return own
        return self.counts.get(ALL, np.zeros(self.scorer.width, np.int64))

    def describe(
        self, counts: Integers, limits: PerformanceSettings, segment: str = ALL, *, estimate: bool = True
    ) -> Performance:
        scorer = self.scorer
        counts = scorer.without_debts(counts)
        predictions, labelled = int(counts[PREDICTIONS]), int(counts[LABELLED])
        measures = scorer.measure(counts)
        figures: dict[str, Any] = {name: found.value for name, found in measures.items()}
        if isinstance(scorer, Binary):
            figures["calibration_curve"] = scorer.calibration_curve(counts)
            if estimate and self.chances is not None:
                figures |= {f"estimated_{k}": v for k, v in scorer.estimate(counts, self.chances).items()}
        if isinstance(scorer, Multiclass):
            recalls = scorer.recalls(counts)
            figures["class_recall"] = {name: found.value for name, found in recalls.items()}
            figures["class_recall_intervals"] = _intervals(recalls)
        return Performance(
            labelled=labelled,
            coverage=min(labelled / predictions, 1) if predictions else None,
            mean_delay_seconds=int(counts[DELAYS].sum()) / labelled if labelled else None,
            verdict=_verdict(scorer.watched[0], measures, scorer.measure(self.counts_for(segment)), limits),
            intervals=_intervals(measures),
            **figures,
        )

    def performance(self, limits: PerformanceSettings) -> Performance | None:
        """Of the reference itself."""
        if not self.counts:
            return None
        found = self.describe(self.counts[ALL], limits)
        return found.model_copy(update={"verdict": "ok", "mean_delay_seconds": None})


def baseline_columns(plan: Plan) -> list[Wanted]:
    """All that `with_baseline` and `file_performance` need in their rows. The label is at `fields.label`."""
    segments = [Wanted(segment.column, "categorical") for segment in plan.reference.layout.segments]
    outputs = output_columns(plan.reference)
    named = {column.name for column in outputs}
    known = Baseline.of(plan.reference)
    label = label_column(known.scorer) if known else Wanted(LABEL, "categorical", "label")
    return [*outputs, *(column for column in segments if column.name not in named), label]


def with_baseline(plan: Plan, chunks: Callable[[], Iterable[Rows]]) -> Reference:
    """The plan's reference, with its performance on these rows. Reads `chunks()` twice."""
    reference, settings = plan.reference, plan.settings.performance
    names = [*(column.name for column in output_columns(reference)), LABEL]
    sample = _sample({name: table[name] for name in names} for table in _tables(chunks()))
    try:
        scorer = fit_scorer(
            sample.get(LABEL, []),
            *_output_values(reference, sample),
            threshold=reference.threshold,
            task=settings.task,
            positive=settings.positive,
        )
    except ValueError as error:
        raise InputError(
            f"performance cannot be measured on {plan.settings.fields.label!r}: {error}"
        ) from None
    segments = reference.layout.segments
    counts = _count(scorer, reference, segments, _tables(chunks()))
    has_scores = isinstance(scorer, Binary) and scorer.by_class(counts[ALL]).any()
    chances = scorer.calibrate(counts[ALL]) if isinstance(scorer, Binary) and has_scores else None
    return replace(reference, performance=Baseline(scorer, counts, segments, chances).to_document())


def file_performance(plan: Plan, chunks: Iterable[Rows]) -> Performance | None:
    """Of other rows, against the reference. None if the reference had no labels."""
    if (baseline := Baseline.of(plan.reference)) is None:
        return None
    counts = _count(baseline.scorer, plan.reference, (), _tables(chunks))[ALL]
    found = baseline.describe(counts, plan.settings.performance)
    return found.model_copy(update={"mean_delay_seconds": None})


def label_column(scorer: Scorer) -> Wanted:
    return Wanted(LABEL, "numeric" if scorer.task == "regression" else "categorical", "label")


def output_columns(reference: Reference) -> list[Wanted]:
    """The score and the prediction, whether or not their drift is watched."""
    roles: dict[str | None, Role] = {reference.prediction: "prediction", reference.score: "score"}
    return [Wanted(f.name, f.bins.kind, roles[f.name]) for f in reference.layout.features if f.name in roles]


def read_outputs(scorer: Scorer, reference: Reference, table: Table) -> Outputs:
    return scorer.outputs(*_output_values(reference, table))


def _output_values(reference: Reference, table: Table) -> tuple[Column | None, Column | None]:
    return table.get(reference.score or ""), table.get(reference.prediction or "")


def _tables(chunks: Iterable[Rows]) -> Iterable[Table]:
    return (take(rows.columns, rows.sides != Side.FILTERED) for rows in chunks)


def _sample(tables: Iterable[Table]) -> Table:
    """Every row of a file of usual size; of a larger one, a seeded sample."""
    random, rate, rows = np.random.default_rng(0), 1.0, 0
    parts: list[Table] = []
    for table in tables:
        parts.append(take(table, random.random(row_count(table)) < rate))
        rows += row_count(parts[-1])
        if rows > _SAMPLE_ROWS:
            parts, rate = [take(concatenate(parts), random.random(rows) < 0.5)], rate / 2
            rows = row_count(parts[0])
    return concatenate(parts) if parts else {}


def _count(
    scorer: Scorer, reference: Reference, segments: tuple[Segment, ...], tables: Iterable[Table]
) -> dict[str, Integers]:
    names = [ALL, *(name for segment in segments for name in segment.names)]
    counts = np.zeros((len(names), scorer.width), np.int64)
    for table in tables:
        truths, outputs = scorer.truths(table[LABEL]), read_outputs(scorer, reference, table)
        groups = [(np.zeros(len(truths), np.intp), 1)]
        groups += [(segment.index(table[segment.column]), len(segment.names)) for segment in segments]
        counts += np.concatenate([scorer.count_groups(truths, outputs, *group) for group in groups])
    return dict(zip(names, counts, strict=True))


def _intervals(estimates: Mapping[str, Estimate]) -> dict[str, tuple[float, float]]:
    return {name: (found.low, found.high) for name, found in estimates.items() if not np.isnan(found.low)}


def _verdict(
    measure: str, current: Mapping[str, Estimate], usual: Mapping[str, Estimate], limits: PerformanceSettings
) -> Verdict:
    now, before = current.get(measure), usual.get(measure)
    if not (now and before and (now.high < before.low or now.low > before.high)):
        return "not known yet"
    fall, unit = worse(measure) * (now.value - before.value), limit_unit(measure, before)
    return "red" if fall >= limits.red * unit else "yellow" if fall >= limits.yellow * unit else "ok"
