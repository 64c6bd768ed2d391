"""What the counters of a period do not say, and its costs depend on."""

from dataclasses import dataclass
from typing import NamedTuple

from consumer.labels.layout import LabelLayout
from consumer.labels.left_out import LeftOut, scales
from consumer.labels.timeline import TimeRange
from consumer.state.labels import NEVER, JoinState
from consumer.store.transaction import Transaction
from sketches.columns import Integers


class Circumstances(NamedTuple):
    is_defect: bool = False
    """The scores cannot be trusted."""
    per_prediction: float = 1.0
    per_label: float = 1.0
    """How many cases each one that was counted stands for."""


USUAL = Circumstances()


@dataclass(frozen=True)
class ModelCircumstances:
    """Of the model that serves, or of an earlier one."""

    transaction: Transaction
    layout: LabelLayout
    state: JoinState
    number: int

    def during(self, period: TimeRange, whole: Integers) -> Circumstances:
        """`whole` holds the period's counters for all traffic. The sample takes as much of each slice."""
        if not self.layout.spec.settings.cost:
            return USUAL
        left_out = LeftOut(self.transaction, self.layout, self.state.pages, self.number).during(period)
        is_defect = any(
            period.overlaps(TimeRange(drift.onset, drift.resolved_at or -NEVER))
            for drift in self.state.drifts.values()
            if drift.defect_from is not None
        )
        return Circumstances(is_defect, *scales(left_out, whole))
