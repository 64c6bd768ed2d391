"""Reads a model's state from the store. Needs nothing else, so every replica and `status` agree."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from consumer.alerts import active, parked
from consumer.alerts.drift import POLICY
from consumer.alerts.evaluator import HEARTBEAT, read_heartbeat
from consumer.alerts.readings import READINGS, PolicyReadings, read_readings, readings_basis
from consumer.config.parts import part_name
from consumer.config.spec import ModelSpec
from consumer.labels.join import LabelJoin
from consumer.outputs.reports import performance
from consumer.outputs.reports.archive import Archive
from consumer.outputs.reports.incidents import IncidentReport, incident_reports, oldest_first
from consumer.outputs.reports.learning import learning_report
from consumer.outputs.reports.model import ModelReport, RejectedMessage, SettingsReport, WindowReport
from consumer.outputs.reports.parts import strangers, with_parts
from consumer.outputs.reports.twins import Twins
from consumer.outputs.reports.windows import window_report
from consumer.state import evaluation, in_force, known_events, labels, monitoring_log, replicas
from consumer.state.counters import Counters
from consumer.state.incidents import Incident
from consumer.state.learning import PROGRESS, read_progress
from consumer.state.results import PastResults, read_results
from consumer.state.totals import TOTALS, read_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import HOUR, MINUTE, SECOND, wall_clock
from sketches.layout import ALL
from sketches.sketch import Sketch
from sketches.versions import without_strays

T = TypeVar("T")

_ATTEMPTS = 5
_OF_THE_MODEL = (
    in_force.KEY,
    active.KEY,
    HEARTBEAT,
    replicas.KEY,
    known_events.KEY,
    monitoring_log.LENGTH,
)
_SILENCE_WITHOUT_TIMES = HOUR
_LEAST_SILENCE = 15 * MINUTE


class Reporter:
    """Safe to share between threads."""

    def __init__(self, store: Store, model: str) -> None:
        self._store, self._model = store, model
        self._lock = threading.Lock()
        self._cache: dict[str, tuple[object, Any]] = {}
        self._parts: dict[str, Reporter] = {}
        self.spec: ModelSpec | None = None
        """As of the last report."""

    def report(self) -> ModelReport | None:
        """None for a model that has never run."""
        with self._lock:
            for _ in range(_ATTEMPTS):
                transaction = Transaction(self._store, self._model)
                transaction.get_many([*_OF_THE_MODEL, *self._keys()])
                if (spec := in_force.spec_in_force(transaction, self.spec)) is None:
                    return None
                if spec is not self.spec:
                    self.spec, self._cache = spec, {}
                    transaction.get_many(self._keys())
                report = self._report(transaction, spec)
                # Buckets that close during the reading expire the oldest ones.
                if Transaction(self._store, self._model).get(
                    spec.generation + evaluation.KEY
                ) == transaction.get(spec.generation + evaluation.KEY):
                    break
            assert spec is not None
            return self._with_parts(transaction, spec, report)

    def _with_parts(self, transaction: Transaction, spec: ModelSpec, report: ModelReport) -> ModelReport:
        retired = (v for v, own in in_force.require(transaction).retired.items() if wall_clock() < own.until)
        self._parts = {
            version: self._parts.get(version) or Reporter(self._store, part_name(self._model, version))
            for version in (*spec.parts, *retired)
        }
        parts = {version: found for version, own in self._parts.items() if (found := own.report())}
        return with_parts(transaction, spec, report, parts, self._entries(transaction)) if parts else report

    def history(self) -> PastResults:
        transaction = Transaction(self._store, self._model)
        spec = in_force.spec_in_force(transaction, self.spec)
        return read_results(transaction, spec) if spec else PastResults(times=[], events=[], psi={}, cusum={})

    def latest_entries(self) -> list[monitoring_log.LogEntry]:
        with self._lock:
            return self._entries(Transaction(self._store, self._model))

    def incidents(self, ids: Iterable[str]) -> list[IncidentReport]:
        """Open or ended, in the order given, with one for a cause that hit several versions."""
        transaction = Transaction(self._store, self._model)
        found = incident_reports(transaction, ids, self.spec)
        twins = self._twins(found)
        return twins.stories(
            incident_reports(transaction, (id_ for own in found for id_ in twins.group(own.id)), self.spec)
        )

    def unanswered(self) -> list[Incident]:
        """Those that have ended without a verdict, newest first."""
        with self._lock:
            transaction = Transaction(self._store, self._model)
            found = self._cached(
                "unanswered", monitoring_log.length(transaction), lambda: _awaiting(transaction)
            )
            parts = list(self._parts.values())
        found = [*found, *(incident for part in parts for incident in part.unanswered())]
        twins = self._twins(found) if parts else None
        told = (own for own in found if not twins or twins.leader(own.id) == own.id)
        return sorted(told, key=lambda incident: incident.opened_at, reverse=True)

    def archive(self, version: str | None = None) -> Archive | None:
        """As of the last report: the model's own, or that of a version with its own reference."""
        if version is not None:
            return part.archive() if (part := self._parts.get(version)) else None
        with self._lock:
            if self.spec is None:
                return None
            transaction, spec = Transaction(self._store, self._model), self.spec
            transaction.get_many(self._keys())
            return Archive(transaction, spec, self._readings(transaction, spec), self._join(spec))

    def _twins(self, incidents: Sequence[Incident]) -> Twins:
        assert self.spec
        lately = (entry.incident for entry in self.latest_entries() if entry.incident)
        return Twins([*lately, *incidents], self.spec.settings)

    def _join(self, spec: ModelSpec) -> LabelJoin | None:
        return self._cached("join", None, lambda: LabelJoin(spec) if spec.baseline else None)

    def _readings(self, transaction: Transaction, spec: ModelSpec) -> PolicyReadings:
        closed = evaluation.read_evaluation(transaction, spec).closed
        basis = readings_basis(transaction, spec, closed)
        return self._cached("readings", basis, lambda: read_readings(transaction, spec, closed))

    def _entries(self, transaction: Transaction) -> list[monitoring_log.LogEntry]:
        length = monitoring_log.length(transaction)
        return self._cached("log", length, lambda: monitoring_log.latest(transaction))

    def _incidents(self, transaction: Transaction, shown: active.ActiveAlerts) -> list[IncidentReport]:
        """Those that are open, or have an open alert. All but their cost changes only with the log."""
        ids = [*(incident.id for incident in shown.open_incidents), *(alert.incident for alert in shown.open)]
        spec, own = self.spec, (evaluation.KEY, labels.KEY)
        costs = [transaction.get(spec.generation + key) for key in own] if spec and spec.settings.cost else []
        as_of = monitoring_log.length(transaction), ids, costs
        return self._cached(
            "incidents", as_of, lambda: oldest_first(incident_reports(transaction, ids, spec))
        )

    def _keys(self) -> list[str]:
        """Fetched together, so that they are of one moment."""
        own = evaluation.KEY, TOTALS, POLICY, PROGRESS, READINGS, parked.KEY, labels.KEY
        return [(self.spec.generation if self.spec else "") + key for key in own]

    def _cached(self, part: str, as_of: object, compute: Callable[[], T]) -> T:
        """The one cache of reports: a part is worked out again when what it rests on has changed."""
        if part not in self._cache or self._cache[part][0] != as_of:
            self._cache[part] = as_of, compute()
        return self._cache[part][1]  # type: ignore[no-any-return]

    def _report(self, transaction: Transaction, spec: ModelSpec) -> ModelReport:
        readings, join = self._readings(transaction, spec), self._join(spec)
        totals, alerts = read_totals(transaction, spec), active.ActiveAlerts.read(transaction)
        state, stored = evaluation.read_evaluation(transaction, spec), in_force.require(transaction)
        closed, is_resumed = state.closed, transaction.get(spec.generation + parked.KEY) is not None
        until = None if closed is None else closed * spec.bucket
        heartbeat, settings = read_heartbeat(transaction), stored.generations[-1].settings
        as_of = transaction.get(spec.generation + evaluation.KEY), totals.late_commits
        windows, versions = self._cached(
            "windows", as_of, lambda: _windows(Counters(transaction, spec), spec, readings)
        )
        labelled = None
        if join and until is not None:
            labelled, windows = self._cached(
                "labels",
                (as_of, transaction.get(spec.generation + labels.KEY)),
                lambda: (
                    performance.labels_report(transaction, join, until),
                    _with_performance(transaction, join, windows),
                ),
            )
        silence = _silence_allowed(transaction, spec, totals.last_event_at)
        if heartbeat and heartbeat.compared:  # Nothing can be counted while topics are being compared.
            silence += heartbeat.at - (totals.last_event_at or heartbeat.at)
        incidents, longest = self._incidents(transaction, alerts), next(reversed(windows.values()))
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
            held_since=heartbeat.held_since if heartbeat else None,
            last_event_at=totals.last_event_at,
            silence_allowed_seconds=silence / SECOND,
            evaluated_until=until,
            stalled=totals.is_stalled(closed, spec.bucket + spec.lateness),
            catching_up=bool(stored.seeding) or is_resumed or _is_refilling(spec, state),
            settings=SettingsReport(
                id=self._cached("settings", settings, lambda: in_force.settings_id(settings)),
                since=stored.since,
                values={key: value for key, value in settings.items() if key != "reference"},
                replicas={
                    name: own.notes
                    for name, own in replicas.read_replicas(transaction).alive(wall_clock()).items()
                },
            ),
            clock_skew_seconds=round(heartbeat.skew.ahead / SECOND) if heartbeat else 0,
            skewed_partitions=list(heartbeat.skew.partitions) if heartbeat else [],
            owner=spec.settings.owner,
            timezone=spec.settings.timezone,
            score=spec.reference.score,
            outputs=spec.outputs,
            reference_id=stored.generations[-1].reference_id,
            calibrated=spec.reference.is_calibrated or bool(readings.calibrated.any()),
            learning=learning_report(spec, readings, read_progress(transaction, spec)),
            versions=versions,
            without_reference=self._cached(
                "strangers", versions, lambda: strangers(transaction, spec, versions)
            ),
            windows=windows,
            cusum={
                segment: spec.layout.by_compared(row)
                for segment, row in zip([ALL, *spec.layout.slices], readings.cusum.tolist(), strict=True)
            },
            judged_by_cusum=readings.judged_by_cusum(
                spec, {n: own.events for n, own in longest.features.items()}
            ),
            labels=labelled,
            incidents=[incident for incident in incidents if incident.resolved_at is None],
            alerts=alerts.open,
            known_events=known_events.known_events(transaction, spec),
            expected_incidents={incident.id for incident in incidents if incident.expected},
            exported_incidents=alerts.exported_incidents(wall_clock()),
            exported_alerts=alerts.exported(wall_clock()),
        )


def _awaiting(transaction: Transaction) -> list[Incident]:
    shown = active.ActiveAlerts.read(transaction)
    transaction.get_many([f"incident/{id_}" for id_ in shown.awaiting])
    return [incident for incident in shown.unanswered(transaction) if incident.resolved_at is not None]


def _is_refilling(spec: ModelSpec, state: evaluation.EvaluationState) -> bool:
    """Longer buckets close later, so the last few that were judged may have to wait for new events."""
    waiting = 1 + -(-spec.lateness // spec.bucket)
    return (state.closed or 0) + waiting < (state.judged_from or 0)


def usual_silence(spec: ModelSpec) -> int:
    """How long no traffic is still normal."""
    gap = spec.reference.origin.longest_gap
    return _SILENCE_WITHOUT_TIMES if gap is None else max(2 * gap, _LEAST_SILENCE)


def _silence_allowed(transaction: Transaction, spec: ModelSpec, last_event_at: int | None) -> int:
    """A silence that runs into a known event, such as maintenance, is timed from the end of that."""
    usual = usual_silence(spec)
    if last_event_at is None:
        return usual
    until = last_event_at + usual
    for event in known_events.known_events(transaction, spec):
        until = max(until, event.until + usual) if event.since <= until else until
    return until - last_event_at


def _windows(
    counters: Counters, spec: ModelSpec, readings: PolicyReadings
) -> tuple[dict[str, WindowReport], list[str]]:
    """With the model versions that they hold."""
    closed, windows, versions = counters.head.closed, {}, dict[str, object]()
    for name, size in spec.windows.items():
        sketch = Sketch.empty(spec.layout) if closed is None else counters.total(closed - size, closed)
        versions |= without_strays(sketch.versions, spec.layout.coarse)
        window = windows[name] = window_report(
            spec.watched, sketch, readings.limits(name), spec.settings.fields.version
        )
        if closed is not None:
            window.start, window.end = (closed - size) * spec.bucket, closed * spec.bucket
            window.expected_events = readings.expected_events[name]
    return windows, list(versions)


def _with_performance(
    transaction: Transaction, join: LabelJoin, windows: dict[str, WindowReport]
) -> dict[str, WindowReport]:
    found = (performance.between(transaction, join, w.start or 0, w.end or 0) for w in windows.values())
    return {
        name: windows[name].model_copy(update={"performance": own})
        for name, own in zip(windows, found, strict=True)
    }
