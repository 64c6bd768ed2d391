"""Past the cap the join counts a sample. This counts the rest, so that totals can be scaled up."""

from collections.abc import Sequence

import numpy as np

from consumer.labels.counters import CounterPages, PerformanceCounters
from consumer.labels.entries import Entries
from consumer.labels.layout import OF_A_PART, LabelLayout, Records
from consumer.labels.timeline import TimeRange
from consumer.store.transaction import Transaction
from sketches.columns import Floats, Integers
from sketches.performance.scorer import LABELLED, PREDICTIONS, Term, fixed_point

_UNIT = 2.0**-20
_SHAPE = 256, 1, 2
"""The cells are PREDICTIONS and LABELLED."""


def left_out_entries(records: Records, cell: int, cases: Floats | float) -> Entries:
    """So many cases for each of these predictions."""
    amounts = fixed_point((records["decision"] != OF_A_PART) * cases, _UNIT)
    return Entries(records["time"], records["time"], 0, [Term(cell, amounts)]).where(amounts != 0)


def scales(left_out: Integers, counted: Integers) -> list[float]:
    """How many cases a prediction that was counted stands for, and a label."""
    found = 1 + _UNIT * left_out.clip(0) / np.maximum(counted[[PREDICTIONS, LABELLED]], 1)
    return list(found.tolist())


class LeftOut:
    """Of one model, by the time of the prediction. Under the cap nothing is stored."""

    def __init__(
        self, transaction: Transaction, layout: LabelLayout, pages: dict[str, set[int]], model_number: int
    ) -> None:
        def series(kind: str, span: int) -> CounterPages:
            name = f"left_out/{model_number}/{kind}"
            own = pages.setdefault(name, set())
            return CounterPages(transaction, f"{layout.prefix}{name}/", own, span, _SHAPE)

        self._layout = layout
        self.buckets, self.steps = series("bucket", layout.spec.bucket), series("step", layout.step)

    def add(self, parts: Sequence[Entries]) -> None:
        for series in self.buckets, self.steps:
            series.add(parts)

    def expire(self, now: int) -> None:
        history = PerformanceCounters.periods_of_history * self._layout.period
        for series, kept in (self.buckets, self._layout.spec.retention.window), (self.steps, history):
            series.expire(now - kept)

    def during(self, period: TimeRange) -> Integers:
        """Of whole steps or buckets."""
        series = self.steps if period == period.widened(self.steps.span) else self.buckets
        return series.total(period.start // series.span, period.stop // series.span)[0]  # type: ignore[no-any-return]
