"""Performance on labelled rows: the reference's own, and others against it."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from consumer.config.columns import LABEL, ColumnSpec, label_column, output_columns
from consumer.config.labels import PerformanceSettings
from consumer.decode.rows import Rows, Side
from consumer.errors import InputError
from consumer.outputs.reports.labels import Performance
from consumer.outputs.reports.performance import performance_report
from sketches.columns import Table, take
from sketches.layout import ALL
from sketches.performance.baseline import Baseline, count_labelled
from sketches.reference import Reference


def baseline_columns(reference: Reference) -> list[ColumnSpec]:
    """All that `with_baseline` and `file_performance` need in their rows."""
    outputs, known = output_columns(reference), Baseline.of(reference)
    segments = [segment.column for segment in reference.layout.segments]
    named = {column.name for column in outputs}
    label = label_column(known.scorer) if known else ColumnSpec(LABEL, "categorical", "label")
    return [*outputs, *(ColumnSpec(name, "categorical") for name in segments if name not in named), label]


def with_baseline(
    reference: Reference,
    chunks: Callable[[], Iterable[Rows]],
    settings: PerformanceSettings,
    label: str = "label",
) -> Reference:
    """The reference, with its performance on these rows. `label` is what the user calls that column."""
    try:
        baseline = Baseline.fit(reference, lambda: _tables(chunks()), LABEL, settings.task, settings.positive)
    except ValueError as error:
        raise InputError(f"performance cannot be measured on {label!r}: {error}") from None
    return replace(reference, performance=baseline.to_document())


def file_performance(
    reference: Reference, chunks: Iterable[Rows], limits: PerformanceSettings
) -> Performance | None:
    """None if the reference had no labels."""
    if (baseline := Baseline.of(reference)) is None:
        return None
    counts = count_labelled(baseline.scorer, reference, _tables(chunks), LABEL)[ALL]
    return performance_report(baseline, counts, limits).model_copy(update={"mean_delay_seconds": None})


def _tables(chunks: Iterable[Rows]) -> Iterable[Table]:
    return (take(rows.columns, rows.sides != Side.FILTERED) for rows in chunks)
