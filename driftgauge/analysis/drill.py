"""A fire drill: faults are injected into the end of a file's traffic, and the real policy is run on each."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from consumer.alerts.detectors.volume import VolumeDetector
from consumer.alerts.drift import DriftPolicy
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows, Side
from consumer.errors import InputError
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.state.incidents import Incident
from consumer.state.learning import Lesson
from consumer.times import DAY, HOUR, SECOND, Duration, Instant
from driftgauge.analysis.drill_faults import faults, is_unchanged
from driftgauge.analysis.pupil import Pupil
from driftgauge.analysis.simulation import Simulation
from driftgauge.analysis.workers import in_workers
from driftgauge.terminal.progress import tracked
from sketches.calibration.document import narrowed_document
from sketches.columns import Integers, Table, take
from sketches.counting import count_groups
from sketches.sketch import Series
from sketches.windows import BucketsInMemory, EarlierBuckets

_MOST_VALUES = 40_000_000
_MOST_BUCKETS = 40_000
_DELAY = 4 * HOUR
_STAGES = 24, 256, 1024, 4096
"""In buckets from the onset."""


class FaultResult(BaseModel):
    """Delays are medians over the trials, in seconds from the onset; null where most trials missed it."""

    paged: int
    """In how many trials."""
    alerted: int
    """With a page or a ticket."""
    seconds_to_page: float | None
    seconds_to_alert: float | None
    summary: str | None
    """The headline of one of the incidents."""


class Drill(BaseModel):
    calibrated: bool
    onsets: list[Instant]
    horizon_seconds: float
    features: dict[str, dict[str, FaultResult]]
    """By feature, then by fault. A fault that would change no value is left out."""


class _Notification(NamedTuple):
    time: int
    is_page: bool
    summary: str


def run_drill(
    spec: ModelSpec,
    chunks: Iterable[Rows],
    features: Sequence[str] = (),
    trials: int = 3,
    horizon: int | None = None,
) -> Drill:
    """`chunks` come in time order. The horizon, in milliseconds, is by default twice the longest window."""
    names = [feature.name for feature in spec.layout.inputs]
    if unknown := [name for name in features if name not in names]:
        raise InputError(f"{unknown[0]!r} is not a watched feature")
    warm_up = max(spec.windows.values())
    length = -(-horizon // spec.bucket) if horizon else 2 * warm_up
    spread = max(DAY // spec.bucket, trials)  # So that trials begin at different times of day.
    if warm_up + spread + length > _MOST_BUCKETS:
        spread = warm_up
    if warm_up + spread + length > _MOST_BUCKETS:
        raise InputError(
            f"a drill holds up to {_MOST_BUCKETS:,} buckets: use longer ones, or a shorter --horizon"
        )
    pupil = Pupil(spec)
    rows = _latest(chunks, (warm_up + spread + length) * spec.bucket, pupil.show)
    start, stop = int(rows.times[0]) // spec.bucket, int(rows.times[-1]) // spec.bucket + 1
    if stop - start < (least := 2 * min(spec.windows.values())):
        raise InputError(
            f"a drill needs traffic for twice the shortest window, {Duration.of(least * spec.bucket)}, "
            f"and the file's last {_MOST_VALUES:,} values span {Duration.of((stop - start) * spec.bucket)}"
        )
    warm_up = min(warm_up, (stop - start) // 2)
    length = min(length, stop - start - warm_up)
    room = min(spread, stop - start - warm_up - length)
    onsets = sorted({stop - length - room * trial // trials for trial in range(trials)})
    pupil.show(rows.take(rows.times < onsets[0] * spec.bucket))
    lesson = pupil.lesson()
    traffic = _DrillTraffic(DriftPolicy(spec, lesson), lesson, rows, start, stop, onsets, length)
    watched = [*(features or names), *([] if features else [WHOLE_MODEL])]
    results = zip(watched, in_workers(traffic.drill, watched), strict=True)
    steps = ((result, i / len(watched)) for i, result in enumerate(results, 1))
    return Drill(
        calibrated=bool(traffic.policy.calibrated.any()),
        onsets=[onset * spec.bucket for onset in onsets],
        horizon_seconds=length * spec.bucket / SECOND,
        features=dict(tracked(steps, "Drilling")),
    )


def _latest(chunks: Iterable[Rows], duration: int, let_go: Callable[[Rows], None]) -> Rows:
    """The earlier ones are passed to `let_go`, in their order."""
    held: deque[Rows] = deque()
    values = 0
    for chunk in chunks:
        if len(rows := chunk.take(chunk.sides == Side.WHOLE)):
            held.append(rows)
            values += len(rows) * len(rows.columns)
            while len(held) > 1 and (values > _MOST_VALUES or held[0].times[-1] <= rows.times[-1] - duration):
                values -= len(held[0]) * len(held[0].columns)
                let_go(held.popleft())
    if not held:
        raise InputError("the file holds no events of this model")
    rows = Rows.concatenate(list(held))
    is_kept = rows.times > rows.times[-1] - duration
    let_go(rows.take(~is_kept))
    return rows.take(is_kept)


@dataclass(frozen=True)
class _DrillTraffic:
    """The traffic of buckets `start` to `stop`. A fault lasts from an onset for `length` buckets."""

    policy: DriftPolicy
    lesson: Lesson
    rows: Rows
    start: int
    stop: int
    onsets: list[int]
    length: int

    def drill(self, name: str) -> dict[str, FaultResult]:
        spec = self._narrowed(name)
        columns = {feature.name: self.rows.columns[feature.name] for feature in spec.layout.inputs}
        clean = _count(spec, self.rows.times, columns, self.start, self.stop)
        buckets = BucketsInMemory(spec.layout, self.start, clean)
        simulation, forks = Simulation(spec, self.start, self.policy.narrowed(spec, self.lesson)), []
        for stop in [*self.onsets, self.stop]:
            simulation.run(buckets, stop)
            forks.append(simulation.fork())
        found: dict[str, list[list[_Notification]]] = {}
        for onset, fork in zip(self.onsets, forks, strict=False):
            period = onset * spec.bucket, (onset + self.length) * spec.bucket
            part = slice(*np.searchsorted(self.rows.times, period))
            earlier = fork.policy.earlier(buckets, onset)
            for fault, times, spoiled in _spoiled(spec, name, self.rows.times[part], take(columns, part)):
                told = self._trial(fork.fork(), clean, earlier, times, spoiled, name, simulation.incidents)
                found.setdefault(fault, []).append(told)
        trials = len(self.onsets)
        return {fault: self._outcome(name, runs) for fault, runs in found.items() if len(runs) == trials}

    def _narrowed(self, name: str) -> ModelSpec:
        """Watches one feature, which is far quicker, and holds it to the same thresholds as before."""
        spec, charts = self.policy.thresholds.spec, self.policy.thresholds.cusum.charts
        settings, joint = spec.settings, spec.layout.joint
        joint = joint if joint and name in joint.columns else None
        kept = {spec.layout.names[0] if name == WHOLE_MODEL else name, *settings.segments}
        kept.update(*([joint.columns, joint.sources] if joint else []))
        own = {feature: limits for feature, limits in settings.thresholds.features.items() if feature in kept}
        is_kept = np.array([feature in kept for feature in spec.layout.names])
        fewer = len(charts) / max(is_kept[charts.cell % len(is_kept)].sum(), 1)
        changes = {
            "ignore": [feature.name for feature in spec.reference.layout.inputs if feature.name not in kept],
            "joint": bool(joint),
            "key_features": [],
            "importance": {feature: own for feature, own in settings.importance.items() if feature in kept},
            "contracts": {column: own for column, own in settings.contracts.items() if column == name},
            "thresholds": settings.thresholds.model_copy(update={"features": own}),
            "false_page_every": Duration(
                f"{min(round(settings.false_page_every * fewer / HOUR), 10**9 - 1)}h"
            ),
        }
        calibration = self._calibration and narrowed_document(self._calibration, kept)
        reference = replace(spec.reference, calibration=calibration)
        return replace(spec, settings=settings.model_copy(update=changes), reference=reference)

    @cached_property
    def _calibration(self) -> Mapping[str, Any] | None:
        return self.policy.thresholds.spec.reference.calibration

    def _trial(
        self,
        simulation: Simulation,
        clean: Series,
        earlier: EarlierBuckets,
        times: Integers,
        columns: Table,
        name: str,
        anyway: Mapping[str, Incident],
    ) -> list[_Notification]:
        """What the fault sends, up to its first page. Most come early, so buckets are counted in stages."""
        spec, onset = simulation.spec, simulation.closed
        series = clean.between(0, onset - self.start)
        touched: set[str] = set()
        told: list[_Notification] = []

        def has_paged(raised: list[Alert]) -> bool:
            touched.update(alert.incident for alert in raised if _is_about(spec, alert, name))
            incidents = simulation.incidents
            told[:] = sorted(n for id_ in touched for n in _notifications(incidents[id_], anyway.get(id_)))
            return any(notification.is_page for notification in told)

        for stop in sorted({onset + min(stage, self.length) for stage in (*_STAGES, self.length)}):
            series = Series.concatenate([series, _count(spec, times, columns, simulation.closed, stop)])
            simulation.run(BucketsInMemory(spec.layout, self.start, series), stop, has_paged, earlier)
            if has_paged([]):
                break
        return told

    def _outcome(self, name: str, runs: list[list[_Notification]]) -> FaultResult:
        may_page = self.policy.thresholds.may_page(name)
        pages = [[told for told in run if told.is_page and may_page] for run in runs]

        def delay(runs: list[list[_Notification]]) -> float | None:
            fired = np.array([run[0].time if run else np.inf for run in runs])
            delays = fired - np.array(self.onsets) * self.policy.thresholds.spec.bucket
            return float(median) / SECOND if np.isfinite(median := np.median(delays)) else None

        return FaultResult(
            paged=sum(map(bool, pages)),
            alerted=sum(map(bool, runs)),
            seconds_to_page=delay(pages),
            seconds_to_alert=delay(runs),
            summary=next((run[0].summary for run in (*pages, *runs) if run), None),
        )


def _notifications(incident: Incident, clean: Incident | None) -> Iterator[_Notification]:
    """Those that the clean traffic does not send too. An alert that merely joins an incident tells nobody."""
    if clean is None and not incident.expected:
        yield _Notification(incident.opened_at, False, incident.summary)
    pages_anyway = clean and clean.severity == "red" and clean.fired_at <= incident.fired_at
    if incident.severity == "red" and not pages_anyway:
        yield _Notification(incident.fired_at, True, incident.summary)


def _spoiled(
    spec: ModelSpec, name: str, times: Integers, columns: Table
) -> Iterator[tuple[str, Integers, Table]]:
    if name == WHOLE_MODEL:
        yield "halved", times[::2], take(columns, slice(None, None, 2))
        yield "delayed", times + _DELAY, columns
    elif len(times):
        progress = (times - times[0]) / max(times[-1] - times[0], 1)
        for fault, spoil in faults(columns[name], progress, is_joint=spec.settings.joint):
            if not is_unchanged(columns[name], column := spoil()):
                yield fault, times, {**columns, name: column}


def _is_about(spec: ModelSpec, alert: Alert, name: str) -> bool:
    if name == WHOLE_MODEL:
        return alert.detector == VolumeDetector.name
    return alert.feature == name or alert.feature in (spec.layout.joint.sources if spec.layout.joint else ())


def _count(spec: ModelSpec, times: Integers, columns: Table, start: int, stop: int) -> Series:
    bounds = np.searchsorted(times, np.arange(start, stop + 1) * spec.bucket)
    return count_groups(spec.layout, take(columns, slice(bounds[0], bounds[-1])), np.diff(bounds))
