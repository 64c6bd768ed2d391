"""The policy over buckets in memory, with no store: for drills, benchmarks and notebooks."""

from collections.abc import Callable, Iterator, Sequence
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
from sketches.windows import Buckets, EarlierBuckets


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
    def __init__(self, spec: ModelSpec, start: int, policy: DriftPolicy | None = None) -> None:
        """It calibrates itself as the service would, unless it is given a `policy` to keep to."""
        self.spec = spec
        self.policy = policy or DriftPolicy(spec)
        self.closed = start
        """The next bucket to evaluate."""
        self.saved: bytes | None = None
        self.tracker = AlertTracker(spec.model, "")
        self.learned: Learned | None = None
        self._learner = None if policy else Learner(spec)
        self._past = _RememberedPast(spec, start)
        self._ledger = IncidentLedger()

    def run(
        self,
        buckets: Buckets,
        stop: int,
        is_enough: Callable[[list[Alert]], bool] | None = None,
        earlier: EarlierBuckets | None = None,
    ) -> list[Alert]:
        """Evaluate up to `stop`, and return the alerts raised on the way, as they stand at the end.

        `is_enough` is shown the alerts as they are raised, and may end the simulation for good.
        Forks that go on from one bucket may share what is `earlier`.
        """
        changes: list[Alert] = []
        entered, has_ended = len(self.tracker.changes), False

        def enter() -> bool:
            nonlocal entered, has_ended
            if news := self.tracker.changes[entered:]:
                alerts = [own for own in self._ledger.enter(news) if isinstance(own, Alert)]
                changes.extend(alerts)
                entered += len(news)
                has_ended = bool(is_enough and is_enough([a for a in alerts if a.resolved_at is None]))
            return has_ended

        while self.closed < stop and not has_ended:
            end = self._prepare(min(self.closed + self.spec.buckets_at_once, stop))
            before = len(self.tracker.changes)
            if earlier is None or earlier.stop != self.closed:
                earlier = self.policy.earlier(buckets, self.closed)
            span = Span(self.spec, buckets, earlier, end)
            self.saved, _ = self.policy.advance(
                self.saved, span, self.tracker, self.spec.expected, enter if is_enough else lambda: False
            )
            if self.learned and self.learned.progress.due is not None:
                self._past.keep(span)
                self._past.alerts |= {alert.id: alert for alert in self.tracker.changes[before:]}
            self.closed = span.stop
        enter()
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
