"""Reads a model's state from the store. Needs nothing else, so every replica and `status` agree."""

import threading

import msgspec

from consumer.alerts import active, results
from consumer.alerts.drift import DriftPolicy
from consumer.alerts.evaluator import HEARTBEAT, POLICY, Heartbeat
from consumer.config.spec import ModelSpec
from consumer.labels.join import LabelJoin
from consumer.outputs.reports.model import ModelReport, PastResults, RejectedMessage, WindowReport
from consumer.outputs.reports.windows import window_report
from consumer.state import checkpoints, evaluation, in_force
from consumer.state.counters import Counters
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
    def spec(self) -> ModelSpec | None:
        """As of the last report."""
        return self._view.spec if self._view else None

    def report(self) -> ModelReport | None:
        """None for a model that has never run."""
        with self._lock:
            for attempts_left in reversed(range(_ATTEMPTS)):
                transaction = Transaction(self._store, self._model)
                transaction.get_many(
                    [in_force.KEY, evaluation.KEY, checkpoints.TOTALS, active.KEY, HEARTBEAT, POLICY]
                )
                spec = in_force.spec_in_force(transaction, self.spec)
                if spec is None:
                    return None
                if self._view is None or self._view.spec is not spec:
                    self._view = _View(spec)
                if self._view.refresh(transaction, insist=not attempts_left):
                    break
            assert self._view is not None
            return self._view.report(transaction)

    def history(self) -> PastResults:
        transaction = Transaction(self._store, self._model)
        spec = in_force.spec_in_force(transaction, self.spec)
        return results.read(transaction, spec) if spec else PastResults(times=[], events=[], psi={}, cusum={})


class _View:
    """Keeps the windows, which change only when a bucket closes or a late event comes."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self._policy = DriftPolicy(spec)
        self._outcomes = LabelJoin.of(spec)
        self._as_of: tuple[bytes | None, int] | None = None
        self._windows: dict[str, WindowReport] = {}
        self._versions: list[str] = []

    def refresh(self, transaction: Transaction, insist: bool) -> bool:
        """False when buckets closed during the reading, since that expires the oldest ones."""
        spec = self.spec
        as_of = transaction.get(evaluation.KEY), checkpoints.read_totals(transaction).late_commits
        if as_of == self._as_of:
            return True
        counters = Counters(transaction, spec)
        closed = counters.head.closed
        sketches = {
            name: Sketch.empty(spec.layout) if closed is None else counters.total(closed - size, closed)
            for name, size in spec.windows.items()
        }
        steady = Transaction(transaction.store, transaction.model).get(evaluation.KEY) == as_of[0]
        if not (steady or insist):
            return False
        self._as_of = as_of if steady else None
        self._versions = list(
            dict.fromkeys(version for sketch in sketches.values() for version in sketch.versions)
        )
        self._windows = {}
        for name, sketch in sketches.items():
            window = window_report(
                spec.watched, sketch, self._policy.limits(name), spec.settings.fields.version
            )
            if closed is not None:
                start = closed - spec.windows[name]
                window.start, window.end = start * spec.bucket, closed * spec.bucket
                window.expected_events = self._policy.expected_events(start, closed)
            self._windows[name] = window
        return True

    def report(self, transaction: Transaction) -> ModelReport:
        spec, outcomes = self.spec, self._outcomes
        totals, alerts = checkpoints.read_totals(transaction), active.ActiveAlerts.read(transaction)
        closed = evaluation.read_evaluation(transaction).closed
        until = None if closed is None else closed * spec.bucket
        record = transaction.get(HEARTBEAT)
        heartbeat = msgspec.msgpack.decode(record, type=Heartbeat) if record else None
        windows = dict(self._windows)
        for name, window in windows.items():
            if outcomes and window.start is not None and window.end is not None:
                performance = outcomes.performance(transaction, window.start, window.end)
                windows[name] = window.model_copy(update={"performance": performance})
        gap = spec.reference.origin.longest_gap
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
            stalled=totals.is_stalled(closed, spec.bucket + spec.lateness),
            owner=spec.settings.owner,
            score=spec.reference.score,
            outputs=spec.outputs,
            reference_id=spec.reference.id,
            calibrated=spec.reference.calibration is not None,
            versions=self._versions,
            windows=windows,
            cusum={
                segment: dict(zip(spec.layout.names, row, strict=True))
                for segment, row in zip([ALL, *spec.layout.slices], cusum, strict=True)
            },
            labels=outcomes.report(transaction, until) if outcomes and until is not None else None,
            alerts=alerts.open,
            exported_alerts=alerts.exported(wall_clock()),
        )
