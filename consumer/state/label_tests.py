"""What the tests on labels remember from one step to the next."""

from typing import NamedTuple

import msgspec

from consumer.state.alerts import Alert
from consumer.state.labels import NEVER
from sketches.performance.sequential import Level, PerformanceState
from sketches.performance.swing import Measured

SWINGS = "labels/swings"


class MeasuredPeriods(msgspec.Struct):
    """What swings are learned from. Both go by the length of a period, and last by its start."""

    labels: dict[int, dict[int, int]] = {}
    series: dict[int, dict[str, dict[int, Measured]]] = {}


class AcceptedLevels(NamedTuple):
    period: tuple[int, int]
    """The one that was promoted."""
    levels: dict[str, Level]


class RaisedOnLabels(NamedTuple):
    """An alert that was open after the last step."""

    id: str
    detector: str
    segment: str
    earliest: int
    latest: int
    """The bounds of its onset."""


class PerformanceMemory(msgspec.Struct):
    id: str
    started: int
    """When this baseline came into use."""
    charts: PerformanceState
    oldest: int = NEVER
    """Earlier predictions are forgotten."""
    told: dict[str, list[tuple[int, int]]] = {}
    """By detector: predictions whose harm has been told and is over. Their labels are not tested."""
    raised: list[RaisedOnLabels] = []
    examined: dict[str, int] = {}
    """When to look again at each question that is costly to answer."""
    awaited: dict[str, int] = {}
    """Since when an alarm has been held for each kind of evidence."""
    is_undecided: bool = False
    """The next step is tested even if nothing arrives in it."""
    reviewed: tuple[int, int] = (0, NEVER)
    """How many labels the open review rests on, and when their predictions began."""
    validated: int | None = None
    """When the review of the model's age was last closed by hand."""
    swings: dict[str, float] = {}
    learned_at: int = NEVER
    accepted: list[AcceptedLevels] = []
    """By the latest promotions."""
    levels: dict[str, Level] = {}
    """Those that the charts are at."""

    def bounds(self, alert: Alert) -> tuple[int, int]:
        """Of its onset."""
        known = ((own.earliest, own.latest) for own in self.raised if own.id == alert.id)
        return next(known, (alert.onset, alert.onset))
