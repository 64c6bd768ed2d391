"""Closes buckets and applies the policy to each exactly once, whichever replica does it."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from consumer.alerts import active, parked
from consumer.alerts.detectors import DRIFT, ON_LABELS
from consumer.alerts.detectors.interface import reconcile
from consumer.alerts.detectors.overdue import OverdueDetector
from consumer.alerts.detectors.volume import VolumeDetector
from consumer.alerts.drift import POLICY
from consumer.alerts.learning.stored import StoredLearning
from consumer.alerts.performance import PerformancePolicy
from consumer.alerts.readings import READINGS, store_readings
from consumer.alerts.result_points import record_results
from consumer.alerts.rewind import rewind
from consumer.alerts.span import Span
from consumer.alerts.vigil import SHORTEST_LAPSE, LimitsNoter, note_lapses
from consumer.config.parts import split_name
from consumer.config.spec import ModelSpec
from consumer.counting.watermark import Skew, Watermark
from consumer.errors import DamagedRecordError
from consumer.labels.join import LabelJoin
from consumer.state import evaluation, in_force, known_events, monitoring_log
from consumer.state.alerts import WHOLE_MODEL, Alert, AlertTracker
from consumer.state.checkpoints import Checkpoint, Feed, read_checkpoints
from consumer.state.counters import Counters
from consumer.state.daily import Lapse, LapseKind
from consumer.state.learning import PROGRESS
from consumer.state.totals import TOTALS, read_totals
from consumer.store.transaction import Transaction
from consumer.times import DAY
from sketches.layout import ALL

HEARTBEAT = "heartbeat"
VERSIONS = "versions"
_KNOWN_VERSIONS = 50
_EVENTS_OF_A_VERSION = 20
_LONGEST_SILENCE = 8 * DAY
_MOST_SILENT_BUCKETS = 12_000


class Heartbeat(msgspec.Struct):
    at: int
    lag: int
    skew: Skew = msgspec.field(default_factory=Skew)
    held_since: int | None = None
    compared: int = 0
    """How many messages a comparison of topics has read, while that takes the place of evaluation."""
    lapse: Lapse | None = None
    """One that is going on."""


def read_heartbeat(transaction: Transaction) -> Heartbeat | None:
    """A damaged one counts as none, since the next evaluation replaces it."""
    try:
        return transaction.load(HEARTBEAT, Heartbeat)
    except DamagedRecordError:
        return None


def write_heartbeat(transaction: Transaction, beat: Heartbeat, lapse: LapseKind | None) -> None:
    """The one before it tells of the lapses that have ended. A part's are its model's."""
    last, start = read_heartbeat(transaction), beat.at
    if last and last.lapse and last.lapse.kind == lapse and beat.at - last.at < SHORTEST_LAPSE:
        start = last.lapse.start
    elif last and split_name(transaction.model)[1] is None:
        note_lapses(transaction, last.lapse, Lapse("down", last.at, beat.at))
    transaction.save(HEARTBEAT, msgspec.structs.replace(beat, lapse=lapse and Lapse(lapse, start, beat.at)))


@dataclass(frozen=True)
class Evaluation:
    more: bool = False
    """Further buckets are ready to close, or further labels to join."""
    logged: tuple[monitoring_log.LogEntry, ...] = ()


class Evaluator:
    def __init__(self, spec: ModelSpec, join: LabelJoin | None, *, keep_all_results: bool = False) -> None:
        self._spec, self._join = spec, join
        self._performance = PerformancePolicy(join, keep_all_labels=keep_all_results) if join else None
        self._label_segments = join.layout.names if join else []
        self._results_kept = None if keep_all_results else spec.retention.history
        self._learning, self._limits = StoredLearning(spec), LimitsNoter(spec)
        self._silence = max(
            *spec.windows.values(), min(_LONGEST_SILENCE // spec.bucket, _MOST_SILENT_BUCKETS)
        )

    @property
    def learning(self) -> StoredLearning:
        return self._learning

    def step(self, transaction: Transaction, watermark: Watermark, now: int) -> Evaluation:
        """Close the next span of buckets, if there is one, and keep the alerts' wall-clock duties."""
        spec = self._spec
        own = (
            spec.generation + key for key in (evaluation.KEY, TOTALS, POLICY, PROGRESS, READINGS, parked.KEY)
        )
        transaction.get_many([in_force.KEY, active.KEY, known_events.KEY, HEARTBEAT, *own], guard=False)
        if not in_force.is_in_force(transaction, spec):
            return Evaluation()
        counters, shown = Counters(transaction, spec), active.ActiveAlerts.read(transaction)
        resumed = parked.ParkedAlerts.read(transaction, spec.generation)
        alerts = AlertTracker(spec.model, spec.reference.id, (resumed or shown).open)
        before = counters.head.closed
        if reopened := watermark.to_reopen(spec, before, now):
            transaction.delete([spec.generation + POLICY])  # Its onsets and incidents lie in the future.
            return Evaluation(more=True, logged=(rewind(transaction, spec, counters, reopened),))
        target = watermark.first_open_bucket(spec, read_totals(transaction, spec, guard=False), before, now)
        logged = [] if target is None else self._close(transaction, counters, alerts, target, now)
        closed = counters.head.closed
        if closed != before and _has_rewound(transaction, spec, watermark.checkpoints):
            transaction.discard()
            return Evaluation()
        more = closed is not None and target is not None and closed < target
        # A version that has yet to serve closes nothing, and the labels of others must not pile up.
        reached = target if closed is None and spec.version is not None else closed
        more = more or bool(reached is not None and self._join and self._join.has_backlog(transaction))
        labels = None if reached is None else watermark.for_labels(spec, reached, more)
        if self._performance and labels and not self._performance.advance(transaction, alerts, labels):
            transaction.discard()
            return Evaluation(more=True)

        until = max(closed or 0, counters.head.judged_from or 0) * spec.bucket
        caught_up = watermark.caught_up and not more
        for alert in [alert for alert in alerts.open.values() if not self._is_watched(transaction, alert)]:
            alerts.clear(alert.subject, max(until, alert.fired_at))
        changes = alerts.changes
        if resumed:
            resumed.alerts |= {alert.id: alert for alert in changes}
            resumed.write(transaction, spec.generation)
            is_back = caught_up or until > resumed.until + spec.retention.window
            changes = resumed.news(transaction, spec, shown.of_model, until) if is_back else []
        logged += self._tell(transaction, shown, changes, now, caught_up)
        totals = read_totals(transaction, spec, guard=False)
        is_stalled = totals.is_stalled(closed, spec.bucket + spec.lateness)
        beat = Heartbeat(now, watermark.lag, watermark.skew, watermark.held_since)
        write_heartbeat(transaction, beat, "behind" if not caught_up else "stalled" if is_stalled else None)
        store_readings(transaction, spec, closed, lambda: self._learning.policy(transaction))
        return Evaluation(more, tuple(logged))

    def _is_watched(self, transaction: Transaction, alert: Alert) -> bool:
        """An alert on what the settings no longer watch could never clear by itself."""
        spec, segment = self._spec, alert.segment
        if alert.detector in ON_LABELS:
            return segment in self._label_segments
        if spec.is_retired and alert.detector in DRIFT:
            return False
        is_version = spec.settings.fields.version and segment.startswith(spec.version_segment(""))
        is_counted = is_version or segment == ALL or segment in spec.layout.slices
        if alert.detector == VolumeDetector.name:
            return self._learning.watches_volume(transaction)
        return bool(is_counted and (alert.feature == WHOLE_MODEL or alert.feature in spec.layout.names))

    def _tell(
        self,
        transaction: Transaction,
        shown: active.ActiveAlerts,
        changes: list[Alert],
        now: int,
        caught_up: bool,
    ) -> list[monitoring_log.LogEntry]:
        """Announce the changes, with any to the alert on overdue verdicts."""
        spec, within = self._spec, self._spec.settings.response.yellow.within
        overdue = AlertTracker(spec.model, spec.reference.id, shown.open)
        reconcile(overdue, OverdueDetector(within), shown.longest_overdue(transaction, within, now), now)
        return shown.announce(transaction, [*changes, *overdue.changes], now, caught_up)

    def _close(
        self, transaction: Transaction, counters: Counters, alerts: AlertTracker, target: int, now: int
    ) -> list[monitoring_log.LogEntry]:
        state = counters.head
        filled = read_totals(transaction, self._spec, guard=False).open_from(state.closed)
        next_filled = min([*filled[:1], target])
        quiet_from = state.filled_until + self._silence
        if state.closed is None:
            if next_filled == target:
                return []
            state.closed = state.first = state.filled_until = quiet_from = next_filled
            read_totals(transaction, self._spec)  # No earlier bucket may be filled meanwhile.
        elif quiet_from <= state.closed < next_filled:
            read_totals(transaction, self._spec)  # Nor may a skipped one.
            counters.close(next_filled, now, empty=True)
            return []
        stop = state.closed + self._spec.sparse_at_once
        if stop % counters.coarse_span < self._spec.sparse_at_once // 2:
            stop -= stop % counters.coarse_span  # What is read to be judged then serves to make blocks too.
        stop = min(stop, target)
        if state.closed < quiet_from < next_filled:
            stop = min(stop, quiet_from)
        is_judged = state.judged_from is None or state.closed >= state.judged_from
        stop = stop if is_judged else min(stop, state.judged_from or stop)
        logged: list[monitoring_log.LogEntry] = []
        if is_judged and stop > state.closed:
            stop, logged = self._learning.prepare(transaction, state.closed, stop)
        if stop <= state.closed:
            return []

        policy = self._learning.policy(transaction)
        span = policy.span(counters, state.closed, stop)
        cusum = np.full((stop - state.closed, len(self._spec.layout.names)), np.nan)
        if is_judged:
            key = self._spec.generation + POLICY
            saved, events = (
                transaction.decode(key, policy.checked),
                known_events.known_events(transaction, self._spec),
            )
            saved, cusum = policy.advance(saved, span, alerts, events)
            transaction.put(key, saved)
            self._limits.note(transaction, state, policy)
        record_results(transaction, span, policy, cusum, self._results_kept)
        logged += self._note_versions(transaction, span)
        if len(rows := np.flatnonzero(span.series.filled.sizes)):
            state.filled_until = span.start + int(rows[-1]) + 1
        counters.close(stop, now)
        return logged

    def _note_versions(self, transaction: Transaction, span: Span) -> list[monitoring_log.LogEntry]:
        """Log each model version once it has served more than a few stray events."""
        if not self._spec.settings.fields.version:
            return []
        known = transaction.load(VERSIONS, list[str]) or []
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
                transaction.save(VERSIONS, known[-_KNOWN_VERSIONS:])
        return logged


def _has_rewound(transaction: Transaction, spec: ModelSpec, seen: Mapping[Feed, Checkpoint]) -> bool:
    """Whether the store lost writes after the checkpoints were read, and so perhaps before the buckets were.

    A loss after this check changes the buckets' tokens, and fails the commit.
    """
    now = read_checkpoints(Transaction(transaction.store, transaction.model), spec, list(seen), guard=False)
    return any(feed not in now or now[feed].offset < checkpoint.offset for feed, checkpoint in seen.items())
