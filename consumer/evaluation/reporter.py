"""Reads a model's state from the store. Needs nothing else, so every replica and `status` agree."""

import threading

import msgspec

from consumer.evaluation import board, history
from consumer.evaluation.evaluator import HEARTBEAT, POLICY, Heartbeat
from consumer.evaluation.report import History, ModelReport, RejectedMessage, WindowReport
from consumer.evaluation.windows import window_report
from consumer.labels.outcomes import Outcomes
from consumer.policy.drift import DriftPolicy
from consumer.state import head, in_force, progress
from consumer.state.ledger import Ledger
from consumer.state.plan import Plan
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import HOUR, MINUTE, SECOND, wall_clock
from sketches.layout import ALL
from sketches.sketch import Sketch

_ATTEMPTS = 5
_SILENCE_WITHOUT_TIMES = HOUR
_LEAST_SILENCE = 15 * MINUTE


class Reporter:
    def __init__(self, store: Store, model: str) -> None:
        self._store = store
        self._model = model
        self._lock = threading.Lock()
        self._view: _View | None = None

    @property
    def plan(self) -> Plan | None:
        """As of the last report."""
        return self._view.plan if self._view else None

    def report(self) -> ModelReport | None:
        """None for a model that has never run."""
        with self._lock:
            for attempts_left in reversed(range(_ATTEMPTS)):
                transaction = Transaction(self._store, self._model)
                transaction.get_many([in_force.KEY, head.KEY, progress.TOTALS, board.KEY, HEARTBEAT, POLICY])
                plan = in_force.plan_in_force(transaction, self.plan)
                if plan is None:
                    return None
                if self._view is None or self._view.plan is not plan:
                    self._view = _View(plan)
                if self._view.refresh(transaction, insist=not attempts_left):
                    break
            assert self._view is not None
            return self._view.report(transaction)

    def history(self) -> History:
        transaction = Transaction(self._store, self._model)
        plan = in_force.plan_in_force(transaction, self.plan)
        return history.read(transaction, plan) if plan else History(times=[], events=[], psi={}, cusum={})


class _View:
    """Keeps the windows, which change only when a bucket closes or a late event comes."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._policy = DriftPolicy(plan)
        self._outcomes = Outcomes.of(plan)
        self._as_of: tuple[bytes | None, int] | None = None
        self._windows: dict[str, WindowReport] = {}
        self._versions: list[str] = []

    def refresh(self, transaction: Transaction, insist: bool) -> bool:
        """False when buckets closed during the reading, since that expires the oldest ones."""
        plan = self.plan
        as_of = transaction.get(head.KEY), progress.read_totals(transaction).late_commits
        if as_of == self._as_of:
            return True
        ledger = Ledger(transaction, plan)
        closed = ledger.head.closed
        sketches = {
            name: Sketch.empty(plan.layout) if closed is None else ledger.total(closed - size, closed)
            for name, size in plan.windows.items()
        }
        steady = Transaction(transaction.store, transaction.model).get(head.KEY) == as_of[0]
        if not (steady or insist):
            return False
        self._as_of = as_of if steady else None
        self._versions = list(
            dict.fromkeys(version for sketch in sketches.values() for version in sketch.versions)
        )
        self._windows = {}
        for name, sketch in sketches.items():
            window = window_report(
                plan.watched, sketch, self._policy.limits(name), plan.settings.fields.version
            )
            if closed is not None:
                start = closed - plan.windows[name]
                window.start, window.end = start * plan.bucket, closed * plan.bucket
                window.expected_events = self._policy.expected_events(start, closed)
            self._windows[name] = window
        return True

    def report(self, transaction: Transaction) -> ModelReport:
        plan, outcomes = self.plan, self._outcomes
        totals, alerts = progress.read_totals(transaction), board.Board.read(transaction)
        closed = head.read_head(transaction).closed
        until = None if closed is None else closed * plan.bucket
        record = transaction.get(HEARTBEAT)
        heartbeat = msgspec.msgpack.decode(record, type=Heartbeat) if record else None
        windows = dict(self._windows)
        for name, window in windows.items():
            if outcomes and window.start is not None and window.end is not None:
                performance = outcomes.performance(transaction, window.start, window.end)
                windows[name] = window.model_copy(update={"performance": performance})
        gap = plan.reference.origin.longest_gap
        cusum = self._policy.cusum(transaction.get(POLICY)).tolist()
        return ModelReport(
            events=totals.events,
            rejected=sum(totals.rejected.values()),
            late=totals.late,
            filtered=totals.filtered,
            lost_offsets=totals.lost_offsets,
            rejected_by_reason=dict(sorted(totals.rejected.items())),
            recent_rejections=[
                RejectedMessage(topic=topic, partition=partition, offset=offset, reason=reason)
                for topic, partition, offset, reason in totals.recent_rejections
            ],
            lag=heartbeat.lag if heartbeat else None,
            heartbeat=heartbeat.at if heartbeat else None,
            last_event_at=totals.last_event_at,
            silence_allowed_seconds=(_SILENCE_WITHOUT_TIMES if gap is None else max(2 * gap, _LEAST_SILENCE))
            / SECOND,
            evaluated_until=until,
            stalled=totals.is_stalled(closed, plan.bucket + plan.lateness),
            owner=plan.settings.owner,
            score=plan.reference.score,
            outputs=list(plan.outputs),
            reference_id=plan.reference.id,
            calibrated=plan.reference.calibration is not None,
            versions=self._versions,
            windows=windows,
            cusum={
                segment: dict(zip(plan.layout.names, row, strict=True))
                for segment, row in zip([ALL, *plan.layout.slices], cusum, strict=True)
            },
            labels=outcomes.report(transaction, until) if outcomes and until is not None else None,
            alerts=alerts.open,
            exported_alerts=alerts.exported(wall_clock()),
        )
