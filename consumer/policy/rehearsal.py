"""The policy over buckets in memory, with no store: for drills, benchmarks and notebooks."""

from copy import copy

from consumer.policy.drift import DriftPolicy
from consumer.policy.span import Span
from consumer.state.alerts import Alert, AlertBook
from consumer.state.plan import Plan
from sketches.windows import Buckets


class Rehearsal:
    def __init__(self, plan: Plan, start: int) -> None:
        self.plan = plan
        self.policy = DriftPolicy(plan)
        self.closed = start
        """The next bucket to evaluate."""
        self.saved: bytes | None = None
        self.book = AlertBook(plan.model, "")

    def run(self, buckets: Buckets, stop: int) -> list[Alert]:
        """Evaluate up to `stop`, and return the alerts raised on the way, as they stand at the end."""
        known = len(self.book.changes)
        while self.closed < stop:
            span = Span(self.plan, buckets, self.closed, min(self.closed + self.plan.buckets_at_once, stop))
            self.saved, _ = self.policy.advance(self.saved, span, self.book)
            self.closed = span.stop
        changes = self.book.changes[known:]
        latest = {alert.id: alert for alert in changes}
        return [latest[alert.id] for alert in changes if alert.resolved_at is None]

    def fork(self) -> "Rehearsal":
        """A copy that can go on with other buckets."""
        other = copy(self)
        other.book = AlertBook(self.plan.model, "", self.book.open.values())
        return other
