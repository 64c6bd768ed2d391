"""Tickets that have gone without a verdict for longer than was agreed. It runs by the wall clock."""

from collections.abc import Iterator
from typing import NamedTuple

from consumer.alerts.detectors.interface import Detector, Signal
from consumer.state.alerts import Alert
from consumer.times import Duration


class Unanswered(NamedTuple):
    alert: Alert
    due: int
    """When its verdict was due, by the wall clock."""


class OverdueDetector(Detector[Unanswered | None]):
    name = "overdue"
    aspect = None  # It is about people, not about the model.

    def __init__(self, within: Duration) -> None:
        self._within = within

    def detect(self, evidence: Unanswered | None) -> Iterator[Signal]:
        """`evidence` is the ticket that has been overdue the longest."""
        if evidence:
            summary = (
                f"yellow alerts have had no disposition for {self._within}, first {evidence.alert.id} on "
                f"{evidence.alert.feature}: answer each with `driftgauge ack`"
            )
            yield Signal.worded(self.subject(), "yellow", evidence.due, summary, "process")
