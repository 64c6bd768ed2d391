"""Keeps a model's drift policy in step with the lesson in the store, and gives lessons when they are due."""

import time
from collections.abc import Generator

from consumer.alerts.drift import POLICY, DriftPolicy
from consumer.alerts.learning.learner import Learned, Learner, go_on
from consumer.alerts.learning.past import StoredPast
from consumer.config.spec import ModelSpec
from consumer.state import monitoring_log
from consumer.state.learning import LESSON, PROGRESS, LearningProgress, Lesson, read_lesson, read_progress
from consumer.state.packing import pack
from consumer.store.transaction import Transaction

_SECONDS_AT_ONCE = 0.25


class StoredLearning:
    """What it holds is only a cache: another replica, or a restart, works out the same."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._learner = spec, Learner(spec)
        self._policy = DriftPolicy(spec)
        self._under_way: tuple[object, Generator[None, None, Learned]] | None = None

    def policy(self, transaction: Transaction) -> DriftPolicy:
        progress = read_progress(transaction, self._spec)
        if (lesson_id := progress.lesson_id if progress else "") != self._policy.lesson_id:
            lesson = read_lesson(transaction, self._spec) if lesson_id else Lesson()
            self._policy = DriftPolicy(self._spec, lesson, lesson_id)
        return self._policy

    def prepare(
        self, transaction: Transaction, start: int, stop: int
    ) -> tuple[int, list[monitoring_log.LogEntry]]:
        """How far a span from `start` may go. No further while a lesson is under way: ask again."""
        progress, logged = read_progress(transaction, self._spec), []
        if progress is None or self._learner.is_due(progress, start):
            if (learned := self._go_on(transaction, progress, start)) is None:
                return start, []
            logged, progress = self._put_in_force(transaction, progress, learned), learned.progress
        return self._learner.stop(progress, stop), logged

    def _go_on(
        self, transaction: Transaction, before: LearningProgress | None, bucket: int
    ) -> Learned | None:
        spec, under_way, self._under_way = self._spec, self._under_way, None
        if under_way is None or under_way[0] != (before, bucket):
            last = read_lesson(transaction, spec) if before else Lesson()
            steps = self._learner.learn(before, last, bucket, StoredPast(transaction.store, spec))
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
            self._policy = DriftPolicy(spec, lesson, progress.lesson_id)
            if saved := transaction.decode(spec.generation + POLICY, old.checked):
                transaction.put(spec.generation + POLICY, self._policy.taking_over(saved, old))
        is_first = progress.days and not (before and before.days)
        is_last = progress.days and progress.due is None and before and before.due is not None
        if not (is_first or is_last):
            return []
        text = (
            f"calibrated itself on {progress.days:.0f} days{'' if progress.due is None else ', and goes on'}"
        )
        return [monitoring_log.append(transaction, "calibration", text, event_time=progress.at)]
