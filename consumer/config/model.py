"""One model's settings."""

from typing import Self

from pydantic import Field, model_validator

from consumer.config.events import EventSettings
from consumer.config.labels import MOST_STEPS, LabelSettings
from consumer.config.oncall import OnCallSettings
from consumer.config.policy import PolicySettings
from consumer.times import Duration

MOST_BUCKETS_IN_WINDOW = 50_000


class ModelSettings(OnCallSettings, LabelSettings, PolicySettings, EventSettings):
    reference: str
    """The reference file, relative to the file that names it."""
    bucket: Duration = Duration("1m")
    """Events are counted, and alerts decided, in steps of this much event time."""
    windows: list[Duration] = Field(default=[Duration("1h"), Duration("24h")], min_length=1, max_length=8)
    """The rolling windows. Each is a whole number of buckets."""
    lateness: Duration | None = None
    """How far out of order events may be before they count as late. Default: one bucket."""
    history: Duration = Duration("35d")
    """How long hourly counters and past results are kept, for calibration, promotion and charts."""
    segments: list[str] = []
    """Categorical features to slice by. Each slice is compared with its own slice of the reference."""
    ignore: list[str] = []
    """Features of the reference that are not to be watched."""
    joint: bool = False
    """Also watch for drift between the numeric features, which no single one shows."""
    dead_letter_topic: str | None = None
    """Copy each rejected message to this topic, with its reason and origin in headers."""

    @property
    def label_step(self) -> int:
        return -(-self.performance.step // self.bucket) * self.bucket

    @property
    def topics(self) -> list[str]:
        """The events', then any labels'."""
        return [own.topic for own in (self, self.labels) if own]

    @property
    def performance_windows(self) -> list[Duration]:
        usual = [
            Duration("7d"),
            Duration("30d"),
            *([Duration.of(2 * self.labels.horizon)] if self.labels else []),
        ]
        fitting = [window for window in usual if window <= MOST_STEPS * self.label_step]
        return sorted({*(self.performance.windows or fitting or [Duration("1h")])})

    @property
    def lasting_drift(self) -> int:
        asked = self.performance.lasting_drift
        return max(self.windows) if asked is None else asked

    @model_validator(mode="after")
    def _windows_fit_buckets(self) -> Self:
        if self.bucket <= 0:
            raise ValueError("bucket must be at least 1s")
        for window in self.windows:
            if window <= 0 or window % self.bucket:
                raise ValueError(f"the window {window} is not a whole number of buckets of {self.bucket}")
            if window // self.bucket > MOST_BUCKETS_IN_WINDOW:
                raise ValueError(
                    f"the window {window} has over {MOST_BUCKETS_IN_WINDOW:,} buckets: use a longer bucket"
                )
        if len(set(self.windows)) < len(self.windows):
            raise ValueError("two windows have the same length")
        read = self.topic, self.labels and self.labels.topic
        if self.dead_letter_topic and self.dead_letter_topic in read:
            raise ValueError("dead_letter_topic must not be a topic that is read")
        return self
