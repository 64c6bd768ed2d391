"""Incidents that have gone without a verdict for longer than was agreed. It runs by the wall clock."""

from collections.abc import Iterator
from typing import NamedTuple

from consumer.alerts.detectors.interface import Detector, Signal
from consumer.state.incidents import Incident
from consumer.times import Duration


class Unanswered(NamedTuple):
    incident: Incident
    due: int
    """When its verdict was due, by the wall clock."""


class OverdueDetector(Detector[Unanswered | None]):
    name = "overdue"
    aspect = None  # It is about people, not about the model.

    def __init__(self, within: Duration) -> None:
        self._within = within

    def detect(self, evidence: Unanswered | None) -> Iterator[Signal]:
        """`evidence` is the incident that has been overdue the longest."""
        if evidence:
            summary = (
                f"incidents have had no verdict for {self._within}, first {evidence.incident.id} on "
                f"{evidence.incident.feature}: answer each with `driftgauge ack`"
            )
            yield Signal.worded(self.subject(), "yellow", evidence.due, summary, "process")
