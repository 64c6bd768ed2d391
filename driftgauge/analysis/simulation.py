"""The policy over buckets in memory, with no store: for drills, benchmarks and notebooks."""

from copy import copy

from consumer.alerts.drift import DriftPolicy
from consumer.alerts.ledger import IncidentLedger
from consumer.alerts.span import Span
from consumer.config.spec import ModelSpec
from consumer.state.alerts import Alert, AlertTracker
from consumer.state.incidents import Incident
from sketches.windows import Buckets


class Simulation:
    def __init__(self, spec: ModelSpec, start: int) -> None:
        self.spec = spec
        self.policy = DriftPolicy(spec)
        self.closed = start
        """The next bucket to evaluate."""
        self.saved: bytes | None = None
        self.tracker = AlertTracker(spec.model, "")
        self._ledger = IncidentLedger()

    def run(self, buckets: Buckets, stop: int) -> list[Alert]:
        """Evaluate up to `stop`, and return the alerts raised on the way, as they stand at the end."""
        known = len(self.tracker.changes)
        while self.closed < stop:
            span = Span(self.spec, buckets, self.closed, min(self.closed + self.spec.buckets_at_once, stop))
            self.saved, _ = self.policy.advance(self.saved, span, self.tracker, self.spec.expected)
            self.closed = span.stop
        changes = [
            news for news in self._ledger.enter(self.tracker.changes[known:]) if isinstance(news, Alert)
        ]
        latest = {alert.id: alert for alert in changes}
        return [latest[alert.id] for alert in changes if alert.resolved_at is None]

    @property
    def incidents(self) -> dict[str, Incident]:
        """All so far, by id."""
        return self._ledger.incidents

    def fork(self) -> "Simulation":
        """A copy that can go on with other buckets."""
        other, alerts = copy(self), self.tracker.open.values()
        other.tracker = AlertTracker(self.spec.model, "", alerts)
        other._ledger = IncidentLedger(alerts, self.incidents.values())
        return other
