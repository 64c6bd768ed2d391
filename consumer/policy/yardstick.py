"""What a model's traffic is measured against: its settings, its reference and its calibration together."""

from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from scipy.special import chdtri

from consumer.errors import InputError
from consumer.settings.policy import Thresholds
from consumer.state.alerts import WHOLE_MODEL
from consumer.state.plan import Plan
from consumer.times import HOUR, MINUTE, to_datetime
from sketches.charts import TOLERANCE
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.cusum import PATIENCE, Cusum
from sketches.normal import Normal
from sketches.psi import YELLOW
from sketches.reference import Reference
from sketches.scores import Scores
from sketches.volume import Volume

_LEAST_IN_SLICE = 50
CALIBRATION_VERSION = 1
_GLITCH = 30 * MINUTE
"""What lasts this long is no glitch, so long buckets need not wait for three of their kind."""
_LONGEST_COOL_DOWN = 6 * HOUR
_QUARTER_HOUR = 15 * MINUTE


class Limits(NamedTuple):
    """PSI thresholds. Row 0 is the whole population, the other rows are the slices; columns are features."""

    yellow: Floats
    red: Floats


def default_limits(reference: Reference, thresholds: Thresholds | None = None) -> Limits:
    """The thresholds of the settings, or the default ones, without any calibration."""
    layout, thresholds = reference.layout, thresholds or Thresholds()
    pairs = np.array([thresholds.of(name, name == reference.score) for name in layout.names])
    return Limits(*(np.tile(level, (1 + len(layout.slices), 1)) for level in pairs.T))


def week_slots(instants: Integers, timezone: str) -> Indices:
    """The hour of the local week, from 0 at Monday's midnight."""
    zone = ZoneInfo(timezone)
    quarters, position = np.unique(instants // _QUARTER_HOUR, return_inverse=True)
    moments = (to_datetime(quarter * _QUARTER_HOUR).astimezone(zone) for quarter in quarters.tolist())
    return np.array([24 * moment.weekday() + moment.hour for moment in moments], np.intp)[position]


class Yardstick:
    """Arrays are by cell, as in `sketches.scores`. Each is worked out when it is first needed."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.scores = Scores(plan.watched)
        self.calibration = plan.reference.calibration
        self.patience = min(PATIENCE, -(-_GLITCH // plan.bucket))
        self.shortest, *_ = plan.windows
        *_, self.longest = plan.windows
        self.cool_down = min(plan.windows[self.shortest], -(-_LONGEST_COOL_DOWN // plan.bucket))
        """The calm buckets after which CUSUM's alerts end."""

    @cached_property
    def _learned(self) -> tuple[Normal, Volume | None, str]:
        document = self.calibration
        if document is None:
            return Normal(self.scores), None, self.plan.settings.timezone
        try:
            if document["version"] != CALIBRATION_VERSION:
                raise ValueError("another release wrote it")
            normal = Normal.from_document(self.scores, document["normal"])
            return normal, Volume.from_document(document["volume"]), ZoneInfo(document["timezone"]).key
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"the calibration of {self.plan.model} cannot be used ({error}): run `driftgauge calibrate`"
            ) from None

    @property
    def normal(self) -> Normal:
        return self._learned[0]

    @property
    def volume(self) -> Volume | None:
        return self._learned[1]

    def slots(self, start: int, stop: int) -> Indices:
        return week_slots(np.arange(start, stop) * self.plan.bucket, self._learned[2])

    def expected_events(self, start: int, stop: int) -> Floats | None:
        """By bucket."""
        return self.volume.expected(self.slots(start, stop), self.plan.bucket) if self.volume else None

    @cached_property
    def seasonal(self) -> Flags:
        return np.bincount(self.scores.cell, np.abs(self.normal.pattern).sum(axis=0)) > 0

    @cached_property
    def configured(self) -> Limits:
        yellow, red = default_limits(self.plan.watched, self.plan.settings.thresholds)
        return Limits(yellow.ravel(), red.ravel())

    def may_page(self, feature: str) -> bool:
        key, joint = self.plan.settings.key_features, self.plan.layout.joint
        about = {feature, *(joint.sources.get(feature, ()) if joint else ())}
        return not key or not about.isdisjoint([*key, *self.plan.outputs, WHOLE_MODEL])

    def length(self, window: str) -> int:
        return self.plan.windows[window] * self.plan.bucket

    def limits(self, window: str) -> Limits:
        learned = self.normal.range(self.length(window))
        return Limits(
            np.maximum(self.configured.yellow, learned.yellow), np.maximum(self.configured.red, learned.red)
        )

    @cached_property
    def noise(self) -> Floats:
        """The PSI that chance exceeds once in a thousand windows, times the events in the window."""
        filled = self.scores.bins.sum((self.scores.baseline > 0).astype(np.int64))
        return chdtri(np.maximum(filled - 1, 1), 0.001).round(6)  # type: ignore[no-any-return]

    @cached_property
    def enough(self) -> Floats:
        """The events that a window needs before CUSUM or a defect is believed: 279, for ten bins."""
        least = self.noise / np.maximum(self.configured.yellow, YELLOW)
        return np.where(self.scores.judged, least, np.inf)

    def is_sufficient(self, events: Integers | Floats) -> Flags:
        """For CUSUM, by bucket and cell. It weighs its own evidence, so a thin slice will do."""
        slices, features = self.scores.shape
        whole = np.tile(events[:, :features] >= self.enough[:features], slices)
        return (events >= self.enough) | (whole & (events >= _LEAST_IN_SLICE) & self.scores.judged)

    @cached_property
    def tolerance(self) -> Floats:
        """Whoever raises a feature's yellow threshold wants CUSUM to bear more of it too."""
        return TOLERANCE + (np.sqrt(self.configured.yellow) - np.sqrt(YELLOW)).clip(0)  # type: ignore[no-any-return]

    @cached_property
    def cusum(self) -> Cusum:
        budget = self.plan.settings.false_page_every / self.plan.bucket
        return Cusum(
            self.plan.watched, budget, tolerance=self.tolerance, patience=self.patience, normal=self.normal
        )
