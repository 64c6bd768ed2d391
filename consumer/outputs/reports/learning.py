"""How far a model has calibrated itself."""

from pydantic import BaseModel

from consumer.alerts.learning.caution import can_learn
from consumer.alerts.readings import PolicyReadings
from consumer.config.spec import ModelSpec
from consumer.state.learning import LearningProgress
from consumer.text import listed
from consumer.times import Instant, written
from sketches.cusum.normal_range import FULL_HISTORY


class LearningReport(BaseModel):
    days: float
    """Of history behind the thresholds in force."""
    days_wanted: int = FULL_HISTORY
    is_complete: bool
    next_at: Instant | None
    """When it learns again, in event time."""
    waiting: list[str]
    """The features that are not calibrated yet."""
    is_thin: bool = False
    """The windows are too short for PSI at the traffic that it has learned."""

    def described(self, timezone: str, is_partly_calibrated: bool) -> str:
        thin = "; too few events for PSI in these `windows`, so CUSUM alone judges it"
        return self._progress(timezone, is_partly_calibrated) + thin * self.is_thin

    def _progress(self, timezone: str, is_partly_calibrated: bool) -> str:
        when = f" on {written(self.next_at, timezone)}" if self.next_at else " from its first two days"
        if not self.days:
            some = f" for {listed(self.waiting, 3)}" if is_partly_calibrated else ""
            return f"not calibrated{some} yet: it learns{when}"
        but = f" but for {listed(self.waiting, 3)}" if self.waiting else ""
        if self.is_complete:
            return f"calibrated by itself on {self.days:.0f} days{but}"
        days = f"{self.days:.0f}{f' of {self.days_wanted}' * (self.days < self.days_wanted)} days"
        return f"calibrated by itself on {days}{but}: it learns again{when}"


def learning_report(
    spec: ModelSpec, readings: PolicyReadings, progress: LearningProgress | None
) -> LearningReport | None:
    layout = spec.layout
    if not (readings.needs_lessons and can_learn(spec)):
        return None
    return LearningReport(
        days=progress.days if progress else 0,
        is_complete=progress is not None and progress.due is None,
        next_at=progress.due if progress else None,
        waiting=[name for name, is_done in layout.by_compared(readings.calibrated[0]).items() if not is_done],
        is_thin=bool(readings.calibrated.any()) and readings.is_thin,
    )
