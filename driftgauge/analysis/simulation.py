"""The policy over buckets in memory, with no store: for drills, benchmarks and notebooks."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from consumer.alerts.drift import DriftPolicy
from consumer.alerts.learning.learner import FURTHEST, Learned, Learner
from consumer.alerts.learning.troubles import Trouble, troubles
from consumer.alerts.ledger import IncidentLedger
from consumer.alerts.span import Span
from consumer.config.spec import ModelSpec
from consumer.state.alerts import Alert, AlertTracker
from consumer.state.incidents import Incident
from consumer.state.known_events import KnownEvent
from consumer.state.learning import Lesson
from sketches.calibration.history import HistoryBuilder
from sketches.reference import Reference
from sketches.sketch import Series, Sketch, merge
from sketches.windows import Buckets


@dataclass
class _RememberedPast:
    """What a store would have kept for lessons."""

    spec: ModelSpec
    start: int
    earlier: Reference | None = None
    blocks: dict[int, Sketch] = field(default_factory=dict)
    alerts: dict[str, Alert] = field(default_factory=dict)

    def keep(self, span: Span) -> None:
        size = self.spec.history_block // self.spec.bucket
        series = span.series.dense()
        for block in range(span.start // size, (span.stop - 1) // size + 1):
            first = block * size - span.start
            part = series.between(max(first, 0), first + size).total()
            self.blocks[block] = merge([self.blocks[block], part]) if block in self.blocks else part
            self.blocks.pop(block - FURTHEST // self.spec.history_block - 1, None)

    def oldest(self) -> int:
        return self.start * self.spec.bucket

    def fill(self, history: HistoryBuilder, since: int, until: int) -> Iterator[None]:
        numbers = [n for n in range(-(-since // history.block), until // history.block) if n in self.blocks]
        for start in range(0, len(numbers), self.spec.buckets_at_once):
            part = numbers[start : start + self.spec.buckets_at_once]
            history.add(part, Series.stack([self.blocks[number] for number in part]))
            yield

    def troubles(self, since: int, until: int) -> list[Trouble]:
        return troubles(self.alerts.values(), lambda _: None, since, until)

    def known_events(self) -> Sequence[KnownEvent]:
        return self.spec.expected

    def reference(self, reference_id: str) -> Reference | None:
        return self.earlier if self.earlier and self.earlier.id == reference_id else None

    def bequest(self) -> None:
        """No model runs beside it."""


class Simulation:
    def __init__(self, spec: ModelSpec, start: int, lesson: Lesson | None = None) -> None:
        """It calibrates itself as the service would, unless it is given a `lesson` to keep to."""
        self.spec = spec
        self.policy = DriftPolicy(spec, lesson)
        self.closed = start
        """The next bucket to evaluate."""
        self.saved: bytes | None = None
        self.tracker = AlertTracker(spec.model, "")
        self.learned: Learned | None = None
        self._learner = None if lesson else Learner(spec)
        self._past = _RememberedPast(spec, start)
        self._ledger = IncidentLedger()

    def run(self, buckets: Buckets, stop: int) -> list[Alert]:
        """Evaluate up to `stop`, and return the alerts raised on the way, as they stand at the end."""
        known = len(self.tracker.changes)
        while self.closed < stop:
            end = self._prepare(min(self.closed + self.spec.buckets_at_once, stop))
            before = len(self.tracker.changes)
            span = self.policy.span(buckets, self.closed, end)
            self.saved, _ = self.policy.advance(self.saved, span, self.tracker, self.spec.expected)
            if self.learned and self.learned.progress.due is not None:
                self._past.keep(span)
                self._past.alerts |= {alert.id: alert for alert in self.tracker.changes[before:]}
            self.closed = span.stop
        changes = [
            news for news in self._ledger.enter(self.tracker.changes[known:]) if isinstance(news, Alert)
        ]
        latest = {alert.id: alert for alert in changes}
        return [latest[alert.id] for alert in changes if alert.resolved_at is None]

    def deploy(self, spec: ModelSpec) -> None:
        """Goes on with other settings, or another reference, and with counters that start afresh."""
        self.spec, self.policy, self._learner = spec, DriftPolicy(spec), Learner(spec)
        self._past = _RememberedPast(spec, self.closed, self._past.spec.reference, alerts=self._past.alerts)

    def _prepare(self, stop: int) -> int:
        """Gives the lesson that is due, and says how far the span may go."""
        if self._learner is None:
            return stop
        progress, lesson = self.learned or (None, Lesson())
        if progress is None or self._learner.is_due(progress, self.closed):
            progress, lesson = self.learned = self._learner.learn_at_once(
                progress, lesson, self.closed, self._past
            )
            if progress.lesson_id != self.policy.lesson_id:
                old, self.policy = self.policy, DriftPolicy(self.spec, lesson, progress.lesson_id)
                self.saved = self.saved and self.policy.taking_over(self.saved, old)
        return self._learner.stop(progress, stop)

    @property
    def incidents(self) -> dict[str, Incident]:
        """All so far, by id."""
        return self._ledger.incidents

    def fork(self) -> "Simulation":
        """A copy that can go on with other buckets."""
        other, alerts = copy(self), self.tracker.open.values()
        other.tracker = AlertTracker(self.spec.model, "", alerts)
        other._past = replace(self._past, blocks=dict(self._past.blocks), alerts=dict(self._past.alerts))
        other._ledger = IncidentLedger(alerts, self.incidents.values())
        return other
