"""Performance on labelled rows: the reference's own, and others against it."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from consumer.config.columns import (
    LABEL,
    ColumnSpec,
    input_columns,
    label_column,
    output_columns,
    stake_columns,
)
from consumer.config.labels import PerformanceSettings
from consumer.decode.rows import Rows, Side
from consumer.errors import InputError
from driftgauge.project import refusing
from sketches.columns import Integers, Table, category, take
from sketches.layout import ALL
from sketches.performance import Binary
from sketches.performance.baseline import Baseline, count_labelled
from sketches.performance.stakes import Stakes
from sketches.reference import Reference


def baseline_columns(reference: Reference, stakes: Stakes | None = None) -> list[ColumnSpec]:
    """All that `with_baseline` and `labelled_counts` need in their rows. `stakes` are for a new baseline."""
    outputs, known = output_columns(reference), Baseline.of(reference)
    segments = [segment.column for segment in reference.layout.segments]
    sliced = (c for c in input_columns(reference) if c.name in segments and c not in outputs)
    columns = [*outputs, *sliced, label_column(reference, known.scorer if known else None)]
    return columns + stake_columns(known.scorer.stakes if known else stakes, columns)


def with_baseline(
    reference: Reference,
    chunks: Callable[[], Iterable[Rows]],
    settings: PerformanceSettings,
    label: str = "label",
    positive: str | None = None,
    amounts: tuple[str, ...] = (),
) -> Reference:
    """The reference, with its performance on these rows. `label` is what the user calls that column."""
    named = settings.positive if positive is None else positive
    try:
        baseline = Baseline.fit(reference, lambda: _tables(chunks()), LABEL, settings.task, named, amounts)
    except ValueError as error:
        raise InputError(f"performance cannot be measured on {label!r}: {error}") from None
    taken = baseline.scorer.classes[1] if isinstance(baseline.scorer, Binary) else None
    return replace(reference, performance=baseline.to_document(), positive=taken)


def with_positive(reference: Reference, positive: str | None) -> Reference:
    """For a reference that gets no new labels. One that has had some cannot change its positive class."""
    if positive is None:
        return reference
    if reference.probabilities:
        raise InputError(f"--positive has no effect with {len(reference.probabilities)} classes")
    if known := Baseline.of(reference):
        with refusing(f"--positive {positive} has no effect on this reference: "):
            known.require_positive(positive)
        return reference
    return replace(reference, positive=category(positive))


def labelled_counts(baseline: Baseline, watched: Reference, chunks: Iterable[Rows]) -> dict[str, Integers]:
    """Of the whole, and of each slice that is watched."""
    validated = {segment.column: segment for segment in baseline.segments}
    segments = tuple(validated.get(segment.column, segment) for segment in watched.layout.segments)
    return count_labelled(baseline.scorer, watched, _tables(chunks), LABEL, segments)


def _tables(chunks: Iterable[Rows]) -> Iterable[Table]:
    return (take(rows.columns, rows.sides != Side.FILTERED) for rows in chunks)


def reading_of_outputs(reference: Reference) -> str | None:
    """Says which label is the positive one, and which way the score points."""
    baseline = Baseline.of(reference)
    if baseline is None or not isinstance(scorer := baseline.scorer, Binary):
        return f"The positive class is {reference.positive!r}." if reference.positive else None
    text = f"The positive class is {scorer.classes[1]!r}"
    if not scorer.edges:
        return f"{text}."
    if scorer.is_backwards(baseline.counts[ALL]):
        return f"{text}. Its labels show that {reference.score} is read backwards: build the reference again."
    text += f", and {reference.score} {'falls' if scorer.falls else 'rises'} as it gets likelier"
    if scorer.threshold is None or reference.prediction:
        return f"{text}."
    return f"{text}: a case is flagged {'below' if scorer.falls else 'from'} {scorer.threshold:g}."
