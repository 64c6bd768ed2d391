"""Closes buckets and applies the policy to each exactly once, whichever replica does it."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from consumer.alerts import active, results
from consumer.alerts.drift import DriftPolicy
from consumer.alerts.span import Span
from consumer.config.spec import ModelSpec
from consumer.labels.join import LabelJoin, Progress
from consumer.state import checkpoints, evaluation, in_force, monitoring_log
from consumer.state.alerts import AlertTracker
from consumer.state.checkpoints import Checkpoint, Feed
from consumer.state.counters import PREFIX, Counters
from consumer.store.transaction import Transaction
from consumer.times import DAY

POLICY = f"{PREFIX}policy"
HEARTBEAT = "heartbeat"

_VERSIONS = "versions"
_KNOWN_VERSIONS = 50
_EVENTS_OF_A_VERSION = 20
_BUCKETS_AHEAD = 10
_LONGEST_SILENCE = 8 * DAY
_MOST_SILENT_BUCKETS = 12_000


class Heartbeat(msgspec.Struct):
    at: int
    lag: int


@dataclass(frozen=True)
class Watermark:
    """How far the topics have been read."""

    positions: Mapping[Feed, Checkpoint]
    """What the times below were worked out from."""
    events: int | None
    labels: int | None = None
    caught_up: bool = False
    finishing: bool = False
    lag: int = 0


@dataclass(frozen=True)
class Evaluation:
    more: bool = False
    """Further buckets are ready to close."""
    logged: tuple[monitoring_log.LogEntry, ...] = ()


class Evaluator:
    def __init__(
        self, spec: ModelSpec, outcomes: LabelJoin | None, *, keep_all_results: bool = False
    ) -> None:
        self._spec = spec
        self._outcomes = outcomes
        self._results_kept = None if keep_all_results else spec.settings.history
        self._policy = DriftPolicy(spec)
        self._silence = max(
            *spec.windows.values(), min(_LONGEST_SILENCE // spec.bucket, _MOST_SILENT_BUCKETS)
        )

    def step(self, transaction: Transaction, horizon: Watermark, now: int) -> Evaluation:
        """Close the next span of buckets, if there is one, and keep the alerts' wall-clock duties."""
        spec = self._spec
        transaction.get_many(
            [in_force.KEY, evaluation.KEY, active.KEY, checkpoints.TOTALS, POLICY], guard=False
        )
        if not in_force.is_in_force(transaction, spec):
            return Evaluation()
        counters, alerts = Counters(transaction, spec), active.ActiveAlerts.read(transaction)
        book = AlertTracker(spec.model, spec.reference.id, alerts.open)
        before = counters.head.closed
        target = self._target(transaction, horizon, before, now)
        logged = [] if target is None else self._close(transaction, counters, book, target)
        closed = counters.head.closed
        if closed != before and _has_rewound(transaction, horizon.positions):
            transaction.discard()
            return Evaluation()
        more = closed is not None and target is not None and closed < target
        if self._outcomes and closed is not None:
            labels = None if horizon.labels is None else horizon.labels - spec.lateness
            self._outcomes.advance(
                transaction, book, Progress(closed * spec.bucket, labels, horizon.finishing and not more)
            )
        alerts.check_overdue(transaction, spec, book, now)
        logged += [monitoring_log.record_alert(transaction, alert) for alert in book.changes]
        alerts.update(book.changes, now, horizon.caught_up and not more)
        alerts.write(transaction)
        transaction.put(HEARTBEAT, msgspec.msgpack.encode(Heartbeat(now, horizon.lag)))
        return Evaluation(more, tuple(logged))

    def _target(
        self, transaction: Transaction, horizon: Watermark, closed: int | None, now: int
    ) -> int | None:
        """The first bucket that must stay open."""
        spec = self._spec
        if horizon.events is None:
            return None
        filled = checkpoints.read_totals(transaction, guard=False).open_from(closed)
        if horizon.finishing:
            return max(
                (b + 1 for b in filled if b * spec.bucket <= horizon.events + spec.lateness), default=None
            )
        # A burst of early timestamps must not close buckets that have yet to happen. A stream that keeps
        # ahead of the wall clock, as local times east of Greenwich do, is believed.
        present = now // spec.bucket
        keeps_ahead = (closed or 0) > present or sum(b > present for b in filled) >= _BUCKETS_AHEAD
        return ((horizon.events if keeps_ahead else min(horizon.events, now)) - spec.lateness) // spec.bucket

    def _close(
        self, transaction: Transaction, counters: Counters, book: AlertTracker, target: int
    ) -> list[monitoring_log.LogEntry]:
        state = counters.head
        filled = checkpoints.read_totals(transaction, guard=False).open_from(state.closed)
        next_filled = min([*filled[:1], target])
        quiet_from = state.filled_until + self._silence
        if state.closed is None:
            if next_filled == target:
                return []
            state.closed = state.first = state.filled_until = quiet_from = next_filled
            checkpoints.read_totals(transaction)  # No earlier bucket may be filled meanwhile.
        elif quiet_from <= state.closed < next_filled:
            checkpoints.read_totals(transaction)  # Nor may a skipped one.
            counters.close(next_filled, empty=True)
            return []
        stop = min(target, state.closed + self._spec.buckets_at_once)
        if state.closed < quiet_from < next_filled:
            stop = min(stop, quiet_from)
        if stop <= state.closed:
            return []

        span = Span(self._spec, counters, state.closed, stop)
        saved, cusum = self._policy.advance(transaction.get(POLICY), span, book)
        transaction.put(POLICY, saved)
        results.record(transaction, span, self._policy, cusum, self._results_kept)
        logged = self._note_versions(transaction, span)
        if len(rows := np.flatnonzero(span.series.counts.any(axis=1))):
            state.filled_until = span.start + int(rows[-1]) + 1
        counters.close(stop)
        return logged

    def _note_versions(self, transaction: Transaction, span: Span) -> list[monitoring_log.LogEntry]:
        """Log each model version once it has served more than a few stray events."""
        if not self._spec.settings.fields.version:
            return []
        known = msgspec.msgpack.decode(transaction.get(_VERSIONS) or b"\x90", type=list[str])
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
                transaction.put(_VERSIONS, msgspec.msgpack.encode(known[-_KNOWN_VERSIONS:]))
        return logged


def _has_rewound(transaction: Transaction, seen: Mapping[Feed, Checkpoint]) -> bool:
    """Whether the store lost writes after the positions were read, and so perhaps before the buckets were.

    A loss after this check changes the buckets' tokens, and fails the commit.
    """
    now = checkpoints.read_checkpoints(
        Transaction(transaction.store, transaction.model), list(seen), guard=False
    )
    return any(feed not in now or now[feed].offset < position.offset for feed, position in seen.items())
