"""When lessons are due, and what each one learns. It depends on event time and on the past alone."""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
import xxhash

from consumer.alerts.learning.caution import FIRST_LESSON, WEEK, can_learn, doubt, known, weekend_room
from consumer.alerts.learning.goal import carried, centred, evened, goal_of
from consumer.alerts.learning.past import PastTraffic
from consumer.alerts.learning.troubles import Trouble, by_feature
from consumer.alerts.thresholds import week_slots
from consumer.config.spec import ModelSpec
from consumer.state.alerts import WHOLE_MODEL
from consumer.state.learning import LearningProgress, Lesson
from consumer.times import DAY, HOUR
from sketches.calibration.document import Calibration
from sketches.calibration.history import TWO_WEEKS, History, HistoryBuilder
from sketches.calibration.learning import LEAST_HISTORY_EVENTS, Calibrator, margin
from sketches.calibration.volume import Volume
from sketches.columns import Flags, Floats
from sketches.cusum.normal_range import FULL_HISTORY, NormalRange
from sketches.layout import content_id
from sketches.seasonality import WEEKEND

FURTHEST = 35 * DAY
_CALM = 14 * DAY
_LEAST_DAYS = 1.75
_LEAST_BLOCKS = 8
_MOST_MARGIN = 3.0
"""The worst of a few days says little of a quarter's. `doubt` stands in for the rest."""
_ENOUGH_SEEN = np.array([20, 40]) * HOUR
"""Of working days, and of a weekend."""


class Learned(NamedTuple):
    progress: LearningProgress
    lesson: Lesson


class Learner:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._given = spec, spec.calibration
        self._indicators = spec.calibration.normal.indicators
        self._wanted = self._indicators.judged & ~self._given.normal.calibrated
        self._zone = self._given.timezone if self._given.volume else spec.settings.timezone
        self._reach = min(spec.retention.history, FURTHEST)

    def is_due(self, progress: LearningProgress | None, bucket: int) -> bool:
        """Before this bucket is judged. Evaluation may also have gone back in time."""
        now = bucket * self._spec.bucket
        if progress is None or progress.basis != self._basis or now < progress.at:
            return True
        return progress.due is not None and now >= progress.due

    def stop(self, progress: LearningProgress, stop: int) -> int:
        """A span must not pass the next lesson."""
        return stop if progress.due is None else min(stop, -(-progress.due // self._spec.bucket))

    def learn(
        self, before: LearningProgress | None, last: Lesson, bucket: int, past: PastTraffic
    ) -> Generator[None, None, Learned]:
        """Yields often, so that other work can have its turn."""
        spec, now, block = self._spec, bucket * self._spec.bucket, self._spec.history_block
        since, last = self._inherit(before, last, now, past)
        progress = LearningProgress(self._basis, spec.reference.id, since, now, None)
        if not (self._wanted.any() and can_learn(spec)):
            return Learned(progress, Lesson())
        oldest = past.oldest()
        progress.since = since = -(-max(since, now if oldest is None else min(oldest, now)) // block) * block
        start, events = max(since, now - self._reach), past.known_events()
        builder = HistoryBuilder(self._indicators, block, [(event.since, event.until) for event in events])
        yield from past.fill(builder, start, now)
        history = builder.build(partial(week_slots, timezone=self._zone))
        del builder
        found = past.troubles(start, now) if len(history.starts) else []
        traffic = self._traffic(last, history, found, start, now)
        normal, volume, _ = self._read(last)
        volume_days = last.volume_days if volume else 0
        if _is_enough(traffic) and _replaces(traffic.days, volume_days):
            widened = min(
                margin(int(self._indicators.judged.sum()), self._budget, traffic.days), _MOST_MARGIN
            )
            volume = Volume.learn(traffic, spec.bucket, widened, spec.settings.volume.lines)
            volume_days = traffic.days
        yield
        if volume and _is_enough(history):
            sound = self._without(_from_a_working_day(history), found)
            fresh = yield from self._normal(sound)
            if whole_volume := volume if spec.parts else self._of_model(past)[0].volume:
                fresh = evened(fresh, whole_volume, sound)
            fresh = centred(Calibration(fresh, volume, self._zone))
            normal = normal.overlaid(fresh, _replaces(fresh.days, normal.days))
        yield
        whole = np.flatnonzero(self._wanted[: self._indicators.shape[1]])
        days = normal.days[whole] if len(whole) else np.array([history.days * _is_enough(history)])
        progress.days = round(float(np.median(days)), 1)
        progress.due = self._next(since, now, days, bool(past.troubles(now - _CALM, now)))
        is_wary = (
            bool(volume) and volume_days < TWO_WEEKS and self._is_wary(traffic, now, progress.due or now)
        )
        if is_wary:  # For no longer than it has to be.
            progress.due = min(progress.due or now, now + -(-DAY // block) * block)
            is_wary = self._is_wary(traffic, now, progress.due)
        kept = ~traffic.holes
        lesson = Lesson(
            Calibration(normal, volume, self._zone).to_document() if volume else None,
            volume_days,
            is_wary,
            block,
            dict(zip(traffic.starts[kept].tolist(), traffic.events[kept].tolist(), strict=True)),
            weekend_room(self._indicators, self._without(history, found))
            if is_wary and self._is_mixed
            else {},
        )
        yield
        if volume:
            judged_by = lesson.calibration, lesson.volume_days >= WEEK, lesson.is_wary, lesson.room
            progress.lesson_id = xxhash.xxh3_64_hexdigest(msgspec.msgpack.encode(judged_by))
        return Learned(progress, lesson)

    def learn_at_once(
        self, before: LearningProgress | None, last: Lesson, bucket: int, past: PastTraffic
    ) -> Learned:
        learned = go_on(self.learn(before, last, bucket, past), lambda: True)
        assert learned
        return learned

    @cached_property
    def _basis(self) -> str:
        spec = self._spec
        shaping = {"false_page_every", "timezone", "windows", "volume", "thresholds"}
        settings = spec.settings.model_dump(mode="json", include=shaping)
        return content_id([spec.reference.id, spec.counters_id, settings, self._reach])

    @property
    def _is_mixed(self) -> bool:
        """Whether the reference holds every day of the week. One without times is taken to."""
        origin = self._spec.reference.origin
        first, last = origin.first_time, origin.last_time
        return first is None or last is None or last - first >= WEEK * DAY

    @property
    def _budget(self) -> float:
        return self._spec.settings.false_page_every / DAY

    def _inherit(
        self, before: LearningProgress | None, last: Lesson, now: int, past: PastTraffic
    ) -> tuple[int, Lesson]:
        """From when to learn, and what still holds of all that was known under another reference."""
        spec = self._spec
        if before is None:  # A promoted period is where its normal begins.
            return min(spec.reference.origin.first_time or 0, now), self._bequeathed(past) or last
        if before.reference_id == spec.reference.id:
            return min(before.since, now), last
        old = past.reference(before.reference_id)
        is_same = old is not None and old.baseline_id == spec.reference.baseline_id
        since = min(before.since, now) if is_same else now
        if old is None or not self._wanted.any() or (was := known(Calibration.of(old), last)).volume is None:
            return since, last
        if not is_same:
            volume, was = was.volume, carried(was, spec.watched)
            if was.volume is not volume:  # The earlier traffic had another level.
                last = msgspec.structs.replace(last, traffic={})
            if spec.reference.origin.sha256:  # From a training file: another model may swing in another way.
                was.normal.days[self._is_output] = _LEAST_DAYS
        volume_days = FULL_HISTORY if old.calibration else last.volume_days
        return since, msgspec.structs.replace(last, calibration=was.to_document(), volume_days=volume_days)

    def _bequeathed(self, past: PastTraffic) -> Lesson | None:
        """A version starts from what its model knows of their inputs. Its outputs are another model's."""
        was, volume_days = self._of_model(past)
        if was.volume is None or not self._wanted.any():
            return None
        was = carried(was, self._spec.watched)
        was.normal.calibrated[self._is_output] = False
        return Lesson(was.to_document(), volume_days)

    def _of_model(self, past: PastTraffic) -> tuple[Calibration, float]:
        """What a version was left, and the days behind its volume. Nothing for a model itself."""
        if self._spec.version is None or (bequest := past.bequest()) is None:
            return Calibration(NormalRange(self._indicators)), 0
        model, lesson = bequest
        return known(Calibration.of(model), lesson), FULL_HISTORY if model.calibration else lesson.volume_days

    @cached_property
    def _is_output(self) -> Flags:
        """By cell."""
        return np.tile(np.isin(self._spec.layout.names, self._spec.outputs), self._indicators.shape[0])

    def _read(self, lesson: Lesson) -> Calibration:
        """Patterns that were kept in another time zone are of no use."""
        if lesson.calibration and lesson.calibration["timezone"] == self._zone:
            return Calibration.from_document(self._indicators, lesson.calibration)
        return Calibration(NormalRange(self._indicators))

    def _traffic(self, last: Lesson, history: History, found: list[Trouble], start: int, now: int) -> History:
        """The events alone, with those from before the counters' history."""
        kept = ~(history.holes | history.during(by_feature(found).get(WHOLE_MODEL, ())))
        earlier = last.traffic if last.block == history.block else {}
        events = {time: count for time, count in earlier.items() if now - FURTHEST <= time < start}
        events |= zip(history.starts[kept].tolist(), history.events[kept].tolist(), strict=True)
        return History.of_traffic(history.block, events, partial(week_slots, timezone=self._zone))

    def _without(self, history: History, found: list[Trouble]) -> History:
        """Where too little would be left, the doubtful ones stay in. A lasting shift still is not learned."""
        indicators = self._indicators
        days = history.without(indicators, by_feature(found)).days_of(indicators)
        is_starved = days < np.clip(history.days / 2, _LEAST_DAYS, WEEK)
        starved = set(compress(indicators.layout.names, is_starved))
        plain = (trouble for trouble in found if not (trouble.is_doubtful and trouble.feature in starved))
        return history.without(indicators, by_feature(plain))

    def _normal(self, history: History) -> Generator[None, None, NormalRange]:
        goal, days = goal_of(self._spec), history.days_of(self._indicators)
        goal = replace(
            goal,
            tolerance=np.maximum(goal.tolerance, doubt(days)),
            is_anchored=True,
            most_margin=_MOST_MARGIN,
            cells=self._wanted & (days >= _LEAST_DAYS),
        )
        calibrator = Calibrator(self._indicators, history, goal)
        yield from calibrator.steps()
        return calibrator.normal

    def _next(self, since: int, now: int, days: Floats, is_restless: bool) -> int | None:
        """Daily at first, then ever less often. After four weeks, while days lack or incidents go on."""
        age, block = max(now - since, 0) // DAY, self._spec.history_block
        if (
            age >= FULL_HISTORY
            and not is_restless
            and days.min() >= 0.75 * min(self._reach / DAY, FULL_HISTORY)
        ):
            return None
        due = max(age + min(max(age // 4, 1), 7), FIRST_LESSON // DAY)
        due = min(due, FULL_HISTORY) if age < FULL_HISTORY else due
        return since + -(-due * DAY // block) * block

    def _is_wary(self, traffic: History, now: int, until: int) -> bool:
        traffic = _from_a_working_day(traffic)
        seen = np.bincount(traffic.slots[~traffic.holes] >= WEEKEND, minlength=2) * traffic.block
        coming = week_slots(np.arange(now, until, HOUR), self._zone) >= WEEKEND
        return bool((seen < _ENOUGH_SEEN)[coming.astype(np.intp)].any())


def go_on(steps: Generator[None, None, Learned], has_time: Callable[[], bool]) -> Learned | None:
    """None if time ran out first."""
    try:
        while has_time():
            next(steps)
    except StopIteration as end:
        learned: Learned = end.value
        return learned
    return None


def _from_a_working_day(history: History) -> History:
    """A weekend with nothing before it cannot be told from the time before a lasting shift."""
    later = history.since(int(np.argmax(np.r_[history.slots < WEEKEND, True])))
    return later if later.days >= _LEAST_DAYS else history


def _is_enough(history: History) -> bool:
    is_filled = (history.events > 0).sum() >= _LEAST_BLOCKS and history.events.sum() >= LEAST_HISTORY_EVENTS
    return bool(is_filled and history.days >= _LEAST_DAYS)


def _replaces(days: Floats | float, earlier: Floats | float) -> np.ndarray:
    """What was learned on more, perhaps under another reference, stands until two weeks are known anew."""
    return np.asarray(days >= np.minimum(earlier - _LEAST_DAYS, TWO_WEEKS))
