"""Where the true outcomes arrive, and when performance becomes an alert."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from consumer.config.cost import CostSettings
from consumer.config.events import EventSettings, Fields
from consumer.config.section import Section
from consumer.times import Duration

MOST_STEPS = 20_000


class LabelTopic(EventSettings):
    topic: str = "labels"
    """The topic that labels arrive on."""
    fields: Fields = Field(default_factory=Fields, validate_default=True)
    """Of these, a label has `id` and `label`, by default under those names, and perhaps a `timestamp`."""
    horizon: Duration = Duration("30d")
    """How long a prediction waits for its label."""
    cap: int = Field(default=5_000_000, ge=100)
    """The most predictions held for the join. Past it, a sample is held, chosen by a hash of the id."""

    @field_validator("fields")
    @classmethod
    def _with_usual_names(cls, fields: Fields) -> Fields:
        return fields.model_copy(update={"id": fields.id or "id", "label": fields.label or "label"})

    @field_validator("horizon")
    @classmethod
    def _is_positive(cls, horizon: Duration) -> Duration:
        if horizon <= 0:
            raise ValueError("the horizon must be at least 1s")
        return horizon


class PerformanceSettings(Section):
    task: Literal["binary", "multiclass", "regression"] | None = None
    """Default: worked out from the reference. One with labels keeps the task that it was built with."""
    positive: str | int | bool | None = None
    """The positive label of a binary task. Default: the reference's. One with labels must agree."""
    yellow: float = Field(default=0.02, gt=0, lt=1)
    """The fall in AUC or accuracy that opens a ticket. For a regression, the relative rise in MAE."""
    red: float = Field(default=0.05, gt=0, lt=1)
    """The fall that pages."""
    base_rate_shift: float = Field(default=0.25, gt=0)
    """The shift that opens a ticket, as a share of the rarer outcome's rate or of a label's deviation."""
    step: Duration = Duration("1h")
    """Arriving labels are tested in steps of this length, rounded up to whole buckets."""
    windows: list[Duration] = Field(default=[], max_length=8)
    """Windows of prediction time. Default: 7d and 30d, and twice the horizon when labels have a topic."""
    lasting_drift: Duration | None = None
    """How long the score or a key feature may drift before a review. Default: the longest drift window."""
    revalidate_after: Duration | None = Duration("365d")
    """Call for a review when the same labelled reference has been in use for this long. Null: never."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.red < self.yellow:
            raise ValueError("red must not be below yellow")
        if self.step <= 0:
            raise ValueError("step must be at least 1s")
        for window in self.windows:
            if not 0 < window <= MOST_STEPS * self.step:
                raise ValueError(
                    f"the window {window} must hold from 1 to {MOST_STEPS:,} steps of {self.step}"
                )
        return self


class LabelSettings(Section):
    labels: LabelTopic | None = None
    """For labels that arrive later, on a topic of their own."""
    performance: PerformanceSettings = PerformanceSettings()
    """How performance is measured and judged, for a model with labels."""
    cost: CostSettings | None = None
    """What the model's errors cost."""
