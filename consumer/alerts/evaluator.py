"""Closes buckets and applies the policy to each exactly once, whichever replica does it."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from consumer.alerts import active
from consumer.alerts.detectors.interface import reconcile
from consumer.alerts.detectors.overdue import OverdueDetector
from consumer.alerts.drift import DriftPolicy, record_results
from consumer.alerts.performance import PerformancePolicy
from consumer.alerts.span import Span
from consumer.config.spec import ModelSpec
from consumer.counting.watermark import Watermark
from consumer.labels.join import LabelJoin
from consumer.state import evaluation, in_force, monitoring_log
from consumer.state.alerts import AlertTracker
from consumer.state.checkpoints import Checkpoint, Feed, read_checkpoints
from consumer.state.counters import PREFIX, Counters
from consumer.state.totals import TOTALS, read_totals
from consumer.store.transaction import Transaction
from consumer.times import DAY

POLICY = f"{PREFIX}policy"
HEARTBEAT = "heartbeat"

_VERSIONS = "versions"
_KNOWN_VERSIONS = 50
_EVENTS_OF_A_VERSION = 20
_LONGEST_SILENCE = 8 * DAY
_MOST_SILENT_BUCKETS = 12_000


class Heartbeat(msgspec.Struct):
    at: int
    lag: int


@dataclass(frozen=True)
class Evaluation:
    more: bool = False
    """Further buckets are ready to close."""
    logged: tuple[monitoring_log.LogEntry, ...] = ()


class Evaluator:
    def __init__(self, spec: ModelSpec, join: LabelJoin | None, *, keep_all_results: bool = False) -> None:
        self._spec = spec
        self._performance = PerformancePolicy(join) if join else None
        self._results_kept = None if keep_all_results else spec.settings.history
        self._policy = DriftPolicy(spec)
        self._silence = max(
            *spec.windows.values(), min(_LONGEST_SILENCE // spec.bucket, _MOST_SILENT_BUCKETS)
        )

    def step(self, transaction: Transaction, watermark: Watermark, now: int) -> Evaluation:
        """Close the next span of buckets, if there is one, and keep the alerts' wall-clock duties."""
        spec = self._spec
        transaction.get_many([in_force.KEY, evaluation.KEY, active.KEY, TOTALS, POLICY], guard=False)
        if not in_force.is_in_force(transaction, spec):
            return Evaluation()
        counters, shown = Counters(transaction, spec), active.ActiveAlerts.read(transaction)
        alerts = AlertTracker(spec.model, spec.reference.id, shown.open)
        before = counters.head.closed
        target = watermark.first_open_bucket(spec, read_totals(transaction, guard=False), before, now)
        logged = [] if target is None else self._close(transaction, counters, alerts, target)
        closed = counters.head.closed
        if closed != before and _has_rewound(transaction, watermark.checkpoints):
            transaction.discard()
            return Evaluation()
        more = closed is not None and target is not None and closed < target
        labels = None if closed is None else watermark.for_labels(spec, closed, more)
        if self._performance and labels and not self._performance.advance(transaction, alerts, labels):
            transaction.discard()
            return Evaluation(more=True)
        within = spec.settings.response.yellow.within
        reconcile(alerts, OverdueDetector(within), shown.longest_overdue(transaction, within, now), now)
        logged += [monitoring_log.record_alert(transaction, alert) for alert in alerts.changes]
        shown.update(alerts.changes, now, watermark.caught_up and not more)
        shown.write(transaction)
        transaction.save(HEARTBEAT, Heartbeat(now, watermark.lag))
        return Evaluation(more, tuple(logged))

    def _close(
        self, transaction: Transaction, counters: Counters, alerts: AlertTracker, target: int
    ) -> list[monitoring_log.LogEntry]:
        state = counters.head
        filled = read_totals(transaction, guard=False).open_from(state.closed)
        next_filled = min([*filled[:1], target])
        quiet_from = state.filled_until + self._silence
        if state.closed is None:
            if next_filled == target:
                return []
            state.closed = state.first = state.filled_until = quiet_from = next_filled
            read_totals(transaction)  # No earlier bucket may be filled meanwhile.
        elif quiet_from <= state.closed < next_filled:
            read_totals(transaction)  # Nor may a skipped one.
            counters.close(next_filled, empty=True)
            return []
        stop = min(target, state.closed + self._spec.buckets_at_once)
        if state.closed < quiet_from < next_filled:
            stop = min(stop, quiet_from)
        if stop <= state.closed:
            return []

        span = Span(self._spec, counters, state.closed, stop)
        saved, cusum = self._policy.advance(transaction.get(POLICY), span, alerts)
        transaction.put(POLICY, saved)
        record_results(transaction, span, self._policy, cusum, self._results_kept)
        logged = self._note_versions(transaction, span)
        if len(rows := np.flatnonzero(span.series.counts.any(axis=1))):
            state.filled_until = span.start + int(rows[-1]) + 1
        counters.close(stop)
        return logged

    def _note_versions(self, transaction: Transaction, span: Span) -> list[monitoring_log.LogEntry]:
        """Log each model version once it has served more than a few stray events."""
        if not self._spec.settings.fields.version:
            return []
        known = transaction.load(_VERSIONS, list[str]) or []
        logged = []
        for version, counts in next(iter(span.windows.values())).versions.items():
            served = np.flatnonzero(self._spec.layout.coarse.sum(counts).max(axis=1) >= _EVENTS_OF_A_VERSION)
            if version not in known and len(served):
                known.append(version)
                time = (span.start + int(served[0])) * self._spec.bucket
                logged.append(
                    monitoring_log.append(
                        transaction, "version", f"model version {version} is serving", event_time=time
                    )
                )
                transaction.save(_VERSIONS, known[-_KNOWN_VERSIONS:])
        return logged


def _has_rewound(transaction: Transaction, seen: Mapping[Feed, Checkpoint]) -> bool:
    """Whether the store lost writes after the checkpoints were read, and so perhaps before the buckets were.

    A loss after this check changes the buckets' tokens, and fails the commit.
    """
    now = read_checkpoints(Transaction(transaction.store, transaction.model), list(seen), guard=False)
    return any(feed not in now or now[feed].offset < checkpoint.offset for feed, checkpoint in seen.items())
