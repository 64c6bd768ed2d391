"""Keeps a model's drift policy in step with the lesson in the store, and gives lessons when they are due."""

import time
from collections.abc import Generator
from copy import copy
from dataclasses import dataclass

from consumer.alerts.drift import POLICY, DriftPolicy
from consumer.alerts.learning.compressible import Compressible
from consumer.alerts.learning.learner import Learned, Learner, go_on
from consumer.alerts.learning.past import StoredPast
from consumer.config.spec import ModelSpec
from consumer.state import monitoring_log
from consumer.state.learning import LESSON, PROGRESS, LearningProgress, Lesson, read_lesson, read_progress
from consumer.state.packing import pack
from consumer.store.transaction import Transaction

_SECONDS_AT_ONCE = 0.25


@dataclass
class _Taught:
    """Megabytes of arrays, which are needed only when a bucket closes."""

    spec: ModelSpec
    """A copy, so that the calibration is held here alone."""
    learner: Learner
    policy: DriftPolicy


class StoredLearning:
    """What it holds is only a cache: another replica, or a restart, works out the same."""

    def __init__(self, spec: ModelSpec) -> None:
        self.may_begin_lesson = True
        """Otherwise one that is due waits, and so does the bucket."""
        self.is_waiting = False
        self._spec, own = spec, copy(spec)
        shared = *vars(spec).values(), spec.layout, spec.layout.fine, spec.layout.coarse
        self._taught = Compressible(_Taught(own, Learner(own), DriftPolicy(own)), shared)
        self._under_way: tuple[object, Generator[None, None, Learned]] | None = None
        self._watches_volume: tuple[str, bool] | None = None

    @property
    def is_in_lesson(self) -> bool:
        return self._under_way is not None

    def rest(self) -> None:
        """Take little memory until the policy is next needed. A lesson under way will begin again."""
        self._under_way = None
        self._taught.compress()

    def policy(self, transaction: Transaction) -> DriftPolicy:
        taught = self._taught.value
        if (lesson_id := self._lesson_id(transaction)) != taught.policy.lesson_id:
            lesson = read_lesson(transaction, self._spec) if lesson_id else Lesson()
            taught.policy = DriftPolicy(taught.spec, lesson, lesson_id)
        return taught.policy

    def watches_volume(self, transaction: Transaction) -> bool:
        """It is asked in every round, so the answer must not end a rest."""
        lesson_id = self._lesson_id(transaction)
        if self._watches_volume is None or self._watches_volume[0] != lesson_id:
            self._watches_volume = lesson_id, self.policy(transaction).watches_volume
        return self._watches_volume[1]

    def prepare(
        self, transaction: Transaction, start: int, stop: int
    ) -> tuple[int, list[monitoring_log.LogEntry]]:
        """How far a span from `start` may go. No further while a lesson is under way: ask again."""
        if self.is_waiting and not self.may_begin_lesson:
            return start, []
        progress, logged = read_progress(transaction, self._spec), []
        learner, self.is_waiting = self._taught.value.learner, False
        if progress is None or learner.is_due(progress, start):
            self.is_waiting = not self.may_begin_lesson
            if self.is_waiting or (learned := self._go_on(transaction, progress, start)) is None:
                return start, []
            logged, progress = self._put_in_force(transaction, progress, learned), learned.progress
        self._under_way = None  # Another replica may have given that lesson.
        return learner.stop(progress, stop), logged

    def _lesson_id(self, transaction: Transaction) -> str:
        progress = read_progress(transaction, self._spec)
        return progress.lesson_id if progress else ""

    def _go_on(
        self, transaction: Transaction, before: LearningProgress | None, bucket: int
    ) -> Learned | None:
        spec, under_way, self._under_way = self._spec, self._under_way, None
        if under_way is None or under_way[0] != (before, bucket):
            last = read_lesson(transaction, spec) if before else Lesson()
            steps = self._taught.value.learner.learn(
                before, last, bucket, StoredPast(transaction.store, spec)
            )
            under_way = (before, bucket), steps
        deadline = time.monotonic() + _SECONDS_AT_ONCE
        learned = go_on(under_way[1], lambda: time.monotonic() < deadline)
        self._under_way = None if learned else under_way
        return learned

    def _put_in_force(
        self, transaction: Transaction, before: LearningProgress | None, learned: Learned
    ) -> list[monitoring_log.LogEntry]:
        spec, old, (progress, lesson) = self._spec, self.policy(transaction), learned
        transaction.save(spec.generation + PROGRESS, progress)
        transaction.put(spec.generation + LESSON, pack(lesson))
        if progress.lesson_id != old.lesson_id:
            taught = self._taught.value
            taught.policy = DriftPolicy(taught.spec, lesson, progress.lesson_id)
            if saved := transaction.decode(spec.generation + POLICY, old.checked):
                transaction.put(spec.generation + POLICY, taught.policy.taking_over(saved, old))
        is_first = progress.days and not (before and before.days)
        is_last = progress.days and progress.due is None and before and before.due is not None
        if not (is_first or is_last):
            return []
        text = (
            f"calibrated itself on {progress.days:.0f} days{'' if progress.due is None else ', and goes on'}"
        )
        return [monitoring_log.append(transaction, "calibration", text, event_time=progress.at)]
