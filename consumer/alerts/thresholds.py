"""The thresholds in force for drift: from a model's settings, its reference and its calibration together."""

from functools import cached_property, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from consumer.alerts.learning.caution import calibration_in_force, may_swing, volume_lines
from consumer.alerts.tally import TallyScales
from consumer.config.policy import ThresholdSettings
from consumer.config.spec import ModelSpec
from consumer.state.alerts import WHOLE_MODEL
from consumer.state.learning import Lesson
from consumer.times import DAY, HOUR, MINUTE, to_datetime
from sketches.calibration.time_of_day import may_tell_time
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.cusum.charts import TOLERANCE
from sketches.cusum.detector import PATIENCE, Cusum
from sketches.psi import YELLOW, events_needed
from sketches.reference import Reference
from sketches.seasonality import envelope

_LEAST_IN_SLICE = 50
_THINNEST = 0.25
"""With less of its usual traffic than this, and too little for PSI, a model is not judged."""
_LEAST_EVENTS = 5
GLITCH = 30 * MINUTE
"""What lasts this long is no glitch, so long buckets need not wait for three of their kind."""
_LONGEST_COOL_DOWN = 6 * HOUR
_MARGIN = 128
_FURTHEST = 90 * DAY
_QUARTER_HOUR = 15 * MINUTE
_STRETCHES = np.geomspace(1, 1 / 256, 33).round(6)
"""The shares of a week's events for which an envelope is worked out."""
_DENSEST = 4
"""A backlog may come from traffic this many times its pattern, and so from that much less of the week."""


class PsiThresholds(NamedTuple):
    """PSI thresholds. Row 0 is the whole population, the other rows are the slices; columns are features."""

    yellow: Floats
    red: Floats


def configured_thresholds(reference: Reference, thresholds: ThresholdSettings | None = None) -> PsiThresholds:
    """The thresholds of the settings, or the default ones, without any calibration."""
    layout, thresholds = reference.layout, thresholds or ThresholdSettings()
    pairs = np.array([thresholds.of(name, name in reference.scores) for name in layout.names])
    return PsiThresholds(*(np.tile(level, (1 + len(layout.slices), 1)) for level in pairs.T))


def week_slots(instants: Integers, timezone: str) -> Indices:
    """The hour of the local week, from 0 at Monday's midnight."""
    quarters, position = np.unique(instants // _QUARTER_HOUR, return_inverse=True)
    return np.array([_week_slot(quarter, timezone) for quarter in quarters.tolist()], np.intp)[position]


@lru_cache(maxsize=4096)
def _week_slot(quarter: int, timezone: str) -> int:
    moment = to_datetime(quarter * _QUARTER_HOUR).astimezone(ZoneInfo(timezone))
    return 24 * moment.weekday() + moment.hour


class Thresholds:
    """Arrays are by cell, as in `sketches.cusum.indicators`. Each is worked out when it is first needed."""

    def __init__(self, spec: ModelSpec, lesson: Lesson | None = None) -> None:
        self.spec, lesson = spec, lesson or Lesson()
        self.normal, self.volume, self._timezone = calibration_in_force(spec, lesson)
        self.volume_lines = volume_lines(spec, lesson)
        self.may_swing = ~self.normal.calibrated & may_swing(spec)
        """By the hour, in a way that has not been learned."""
        self.indicators = self.normal.indicators
        self.patience = min(PATIENCE, -(-GLITCH // spec.bucket))
        self.shortest, *_ = spec.windows
        *_, self.longest = spec.windows
        self.cool_down = min(spec.windows[self.shortest], -(-_LONGEST_COOL_DOWN // spec.bucket))
        """The calm buckets after which CUSUM's alerts end."""
        self.echo = spec.windows[self.longest] + spec.windows[self.shortest]
        """For this many buckets after a fault, windows still hold its events."""
        self.lookback = max(*spec.windows.values(), min(spec.retention.history, _FURTHEST) // spec.bucket)
        """How many buckets back a shift may be dated."""
        self._expected: tuple[int, Floats] = 0, np.zeros(0)
        self._scales: dict[tuple[int, bool, bool], TallyScales] = {}
        self.has_pattern = bool(self.normal.pattern.any())

    def is_review(self, bucket: int) -> bool:
        """Whether open alerts are looked at again as it closes: twice in a cool-down."""
        return bucket % -(-self.cool_down // 2) == 0

    def expected_means(self, start: int, stop: int) -> Floats:
        """By bucket and indicator. A long bucket's is the mean over its parts, weighted by their traffic."""
        buckets = np.arange(start, stop)
        if not self._has_parts:
            return self.normal.expected(week_slots(buckets * self.spec.bucket, self._timezone))
        slots, shares, events = self._parts(buckets)
        weights = np.where(events.any(axis=1, keepdims=True), events, shares)
        weights /= weights.sum(axis=1, keepdims=True)
        means = np.zeros((len(buckets), self.indicators.size))
        for slot, weight in zip(slots.T, weights.T, strict=True):
            means += weight[:, np.newaxis] * self.normal.expected(slot)
        return means

    def usual_means(self, start: int, stop: int) -> Floats:
        """By indicator, over all of these buckets. Some events must be expected in them."""
        buckets = np.arange(start, stop)
        if self._has_parts:
            slots, _, events = self._parts(buckets)
        else:
            slots, events = week_slots(buckets * self.spec.bucket, self._timezone), self.expected_in(buckets)
        by_slot = np.bincount(slots.ravel(), events.ravel() / events.sum())
        means: Floats = (by_slot[:, np.newaxis] * self.normal.expected(np.arange(len(by_slot)))).sum(0)
        return means

    def expected_events(self, start: int, stop: int) -> Floats | None:
        """By bucket."""
        if self.volume is None:
            return None
        first, known = self._expected
        if not first <= start <= stop <= first + len(known):
            first = start - _MARGIN  # Evaluation goes on from here, and looks back.
            known = self.expected_in(np.arange(first, stop + _MARGIN))
            self._expected = first, known
        return known[start - first : stop - first]

    def expected_in(self, buckets: Integers) -> Floats:
        assert self.volume
        if self._has_parts:
            *_, events = self._parts(buckets)
            return events.sum(axis=1).round(6)  # type: ignore[no-any-return]
        return self.volume.expected(week_slots(buckets * self.spec.bucket, self._timezone), self.spec.bucket)

    @cached_property
    def _has_parts(self) -> bool:
        return self.spec.bucket > self.normal.resolution

    def _parts(self, buckets: Integers) -> tuple[Indices, Floats, Floats]:
        """For each block of the pattern that a bucket meets: its slot, the share inside, and those events."""
        assert self.volume
        length, block = self.spec.bucket, self.normal.resolution
        begins = buckets[:, np.newaxis] * length
        starts = (begins // block + np.arange(-(-length // block) + 1)) * block
        shares = (np.minimum(starts + block, begins + length) - np.maximum(starts, begins)).clip(0) / block
        slots = week_slots(starts.ravel(), self._timezone)
        events = shares * self.volume.expected(slots, block).reshape(shares.shape)
        return slots.reshape(shares.shape), shares, events

    def envelope(self, events: Floats) -> tuple[Floats, Floats]:
        """The lowest and highest means that are normal for so many events in a row, at any time of the week.

        An hour's may lie anywhere in the pattern, but those of whole days lie near its middle.
        """
        sizes, bounds = self._envelopes
        low, high = bounds[:, (sizes > events[..., np.newaxis] / _DENSEST).sum(axis=-1)]
        return low, high

    @cached_property
    def _envelopes(self) -> tuple[Floats, Floats]:
        """For ever fewer events, down to none. Each includes those for more."""
        assert self.volume
        hourly = self.volume.hourly
        sizes = np.r_[hourly.sum() * _STRETCHES, 0]
        low, high = np.stack([envelope(self.normal.pattern, hourly, size) for size in sizes], axis=1)
        return sizes, self.normal.means + np.array([np.minimum.accumulate(low), np.maximum.accumulate(high)])

    @cached_property
    def may_tell_time(self) -> Flags:
        return np.tile(may_tell_time(self.spec.watched), self.indicators.shape[0])

    @cached_property
    def seasonal(self) -> Flags:
        return np.bincount(self.indicators.cell, np.abs(self.normal.pattern).sum(axis=0)) > 0

    @cached_property
    def configured(self) -> PsiThresholds:
        yellow, red = configured_thresholds(self.spec.watched, self.spec.settings.thresholds)
        return PsiThresholds(yellow.ravel(), red.ravel())

    def may_page(self, feature: str) -> bool:
        key, about = self.spec.settings.key_features, {feature, *self.spec.layout.sources(feature)}
        return not key or not about.isdisjoint([*key, *self.spec.outputs, WHOLE_MODEL])

    def length(self, window: str) -> int:
        return self.spec.windows[window] * self.spec.bucket

    def psi(self, window: str) -> PsiThresholds:
        learned = self.normal.range(self.length(window))
        return PsiThresholds(
            np.maximum(self.configured.yellow, learned.yellow), np.maximum(self.configured.red, learned.red)
        )

    @cached_property
    def enough(self) -> Floats:
        """The events that a window needs before CUSUM or a defect is believed."""
        threshold, indicators = np.maximum(self.configured.yellow, YELLOW), self.indicators
        needed = events_needed(indicators.baseline, indicators.bins, threshold, exact_reference=True)
        return np.where(indicators.judged, needed, np.inf)

    @cached_property
    def enough_for_psi(self) -> Floats:
        """The same for PSI in the longest window, which also shows the reference's own noise."""
        needed = events_needed(self.indicators.baseline, self.indicators.bins, self.psi(self.longest).yellow)
        return np.maximum(needed, self.enough)

    @cached_property
    def usual_events(self) -> float:
        """In the longest window, on average. Infinite until that is learned."""
        return float(self.volume.hourly.mean()) * self.length(self.longest) / HOUR if self.volume else np.inf

    @property
    def is_thin(self) -> bool:
        """Whether the usual traffic gives no feature a PSI."""
        return bool((self.usual_events < self.enough[: self.indicators.shape[1]]).all())

    @cached_property
    def enough_for_cusum(self) -> Floats:
        """Traffic that is thin by nature never fills a window. CUSUM adds it up for as long as it takes."""
        is_known = self.normal.calibrated & (np.arange(self.indicators.cells) < self.indicators.shape[1])
        usual = max(_THINNEST * self.usual_events, _LEAST_EVENTS)
        return np.where(is_known, np.minimum(self.enough, usual), self.enough)

    def is_sufficient(self, events: Integers | Floats) -> Flags:
        """For CUSUM, by bucket and cell. It weighs its own evidence, so a thin slice will do."""
        slices, features = self.indicators.shape
        enough = self.enough_for_cusum
        whole = np.tile(events[:, :features] >= enough[:features], slices)
        return (events >= enough) | (whole & (events >= _LEAST_IN_SLICE) & self.indicators.judged)

    @cached_property
    def tolerance(self) -> Floats:
        """Whoever raises a feature's yellow threshold wants CUSUM to bear more of it too."""
        return TOLERANCE + (np.sqrt(self.configured.yellow) - np.sqrt(YELLOW)).clip(0)  # type: ignore[no-any-return]

    @cached_property
    def cusum(self) -> Cusum:
        budget = self.spec.settings.false_page_every / self.spec.bucket
        return Cusum(
            self.spec.watched, budget, tolerance=self.tolerance, patience=self.patience, normal=self.normal
        )

    @cached_property
    def version_charts(self) -> Indices:
        """A model version has only the whole population's coarse bins."""
        return np.flatnonzero(self.cusum.charts.indicator < self.spec.layout.coarse.size)

    def scales(self, cell: int, of_defects: bool, is_slice: bool) -> TallyScales:
        if (key := (cell, of_defects, is_slice)) not in self._scales:
            self._scales[key] = TallyScales.of(self.indicators, *key)
        return self._scales[key]

    @cached_property
    def borne(self) -> Floats:
        """By indicator: the lasting shift that is of no interest, in standard deviations."""
        return (
            np.maximum(self.normal.tolerance, self.tolerance[self.indicators.cell]) * self.indicators.scales
        )
