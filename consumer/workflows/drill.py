"""A fire drill: faults are injected into the end of a file's traffic, and the real policy is run on each."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from pydantic import BaseModel

from consumer.errors import InputError
from consumer.outputs.progress import tracked
from consumer.policy.detectors import VOLUME
from consumer.policy.rehearsal import Rehearsal
from consumer.policy.yardstick import Yardstick
from consumer.reading.rows import Rows, Side
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.state.plan import Plan
from consumer.times import DAY, HOUR, SECOND, Duration, Instant
from consumer.workflows.drill_faults import faults, is_unchanged
from sketches.columns import Integers, Table, take
from sketches.counting import count_groups
from sketches.sketch import Series
from sketches.windows import BucketsInMemory

_MOST_VALUES = 40_000_000
_MOST_BUCKETS = 40_000
_DELAY = 4 * HOUR


class Outcome(BaseModel):
    """Delays are medians over the trials, in seconds from the onset; null where most trials missed it."""

    paged: int
    """In how many trials."""
    alerted: int
    """With a page or a ticket."""
    seconds_to_page: float | None
    seconds_to_alert: float | None
    summary: str | None
    """What one of the alerts said."""


class Drill(BaseModel):
    calibrated: bool
    onsets: list[Instant]
    horizon_seconds: float
    features: dict[str, dict[str, Outcome]]
    """By feature, then by fault. A fault that would change no value is left out."""


def run_drill(
    plan: Plan,
    chunks: Iterable[Rows],
    features: Sequence[str] = (),
    trials: int = 3,
    horizon: int | None = None,
) -> Drill:
    """`chunks` come in time order. The horizon, in milliseconds, is by default twice the longest window."""
    names = [feature.name for feature in plan.layout.inputs]
    if unknown := [name for name in features if name not in names]:
        raise InputError(f"{unknown[0]!r} is not a watched feature")
    warm_up = max(plan.windows.values())
    length = -(-horizon // plan.bucket) if horizon else 2 * warm_up
    spread = max(DAY // plan.bucket, trials)  # So that trials begin at different times of day.
    if warm_up + spread + length > _MOST_BUCKETS:
        spread = warm_up
    if warm_up + spread + length > _MOST_BUCKETS:
        raise InputError(
            f"a drill holds up to {_MOST_BUCKETS:,} buckets: use longer ones, or a shorter --horizon"
        )
    rows = _latest(chunks, (warm_up + spread + length) * plan.bucket)
    start, stop = (
        (int(rows.times[0]) // plan.bucket, int(rows.times[-1]) // plan.bucket + 1) if len(rows) else (0, 0)
    )
    if stop - start < (least := 2 * min(plan.windows.values())):
        raise InputError(
            f"a drill needs traffic for twice the shortest window, {Duration.of(least * plan.bucket)}, "
            f"and the file's last {_MOST_VALUES:,} values span {Duration.of((stop - start) * plan.bucket)}"
        )
    warm_up = min(warm_up, (stop - start) // 2)
    length = min(length, stop - start - warm_up)
    room = min(spread, stop - start - warm_up - length)
    onsets = sorted({stop - length - room * trial // trials for trial in range(trials)})
    ground = _Ground(Yardstick(plan), rows, start, stop, onsets, length)
    watched = [*(features or names), *([] if features else [WHOLE_MODEL])]
    steps = (((i + 1) / len(watched), name, ground.drill(name)) for i, name in enumerate(watched))
    return Drill(
        calibrated=plan.reference.calibration is not None,
        onsets=[onset * plan.bucket for onset in onsets],
        horizon_seconds=length * plan.bucket / SECOND,
        features={name: found for _, name, found in tracked(steps, "Drilling", itemgetter(0))},
    )


def _latest(chunks: Iterable[Rows], duration: int) -> Rows:
    held: deque[Rows] = deque()
    values = 0
    for chunk in chunks:
        if len(rows := chunk.take(chunk.sides == Side.WHOLE)):
            held.append(rows)
            values += len(rows) * len(rows.columns)
            while len(held) > 1 and (values > _MOST_VALUES or held[0].times[-1] <= rows.times[-1] - duration):
                values -= len(held[0]) * len(held.popleft().columns)
    if not held:
        raise InputError("the file holds no events of this model")
    rows = Rows.concatenate(list(held))
    return rows.take(rows.times > rows.times[-1] - duration)


@dataclass(frozen=True)
class _Ground:
    """The traffic of buckets `start` to `stop`. A fault lasts from an onset for `length` buckets."""

    yardstick: Yardstick
    rows: Rows
    start: int
    stop: int
    onsets: list[int]
    length: int

    def drill(self, name: str) -> dict[str, Outcome]:
        plan = self._narrowed(name)
        columns = {feature.name: self.rows.columns[feature.name] for feature in plan.layout.inputs}
        clean = _count(plan, self.rows.times, columns, self.start, self.stop)
        rehearsal, forks = Rehearsal(plan, self.start), []
        for stop in [*self.onsets, self.stop]:
            rehearsal.run(BucketsInMemory(plan.layout, self.start, clean), stop)
            forks.append(rehearsal.fork())
        anyway = {alert.id for alert in rehearsal.book.changes}
        found: dict[str, list[list[Alert]]] = {}
        for onset, fork in zip(self.onsets, forks, strict=False):
            part = slice(
                *np.searchsorted(self.rows.times, [onset * plan.bucket, (onset + self.length) * plan.bucket])
            )
            for fault, times, spoiled in _spoiled(plan, name, self.rows.times[part], take(columns, part)):
                alerts = self._trial(fork.fork(), clean, times, spoiled, name, anyway)
                found.setdefault(fault, []).append(alerts)
        return {
            fault: self._outcome(name, runs) for fault, runs in found.items() if len(runs) == len(self.onsets)
        }

    def _narrowed(self, name: str) -> Plan:
        """Watches one feature, which is far quicker, and holds it to the same thresholds as before."""
        plan = self.yardstick.plan
        settings, joint = plan.settings, plan.layout.joint
        related = joint.columns if joint and name in joint.columns else ()
        kept = {plan.layout.names[0] if name == WHOLE_MODEL else name, *related, *settings.segments}
        own = {feature: limits for feature, limits in settings.thresholds.features.items() if feature in kept}
        changes = {
            "ignore": [feature.name for feature in plan.reference.layout.inputs if feature.name not in kept],
            "joint": bool(related),
            "key_features": [],
            "thresholds": settings.thresholds.model_copy(update={"features": own}),
        }
        narrow = replace(plan, settings=settings.model_copy(update=changes))
        fewer = len(self.yardstick.cusum.charts) / max(len(Yardstick(narrow).cusum.charts), 1)
        budget = Duration(f"{min(round(settings.false_page_every * fewer / HOUR), 10**9 - 1)}h")
        return replace(plan, settings=narrow.settings.model_copy(update={"false_page_every": budget}))

    def _trial(
        self,
        rehearsal: Rehearsal,
        clean: Series,
        times: Integers,
        columns: Table,
        name: str,
        anyway: set[str],
    ) -> list[Alert]:
        """The fault's alerts, up to its first page. Most come early, so the buckets are counted in stages."""
        plan, onset = rehearsal.plan, rehearsal.closed
        series = clean.between(0, onset - self.start)
        alerts: list[Alert] = []
        for stop in sorted({onset + max(self.length // parts, 1) for parts in (32, 8, 3, 1)}):
            series = Series.concatenate([series, _count(plan, times, columns, rehearsal.closed, stop)])
            raised = rehearsal.run(BucketsInMemory(plan.layout, self.start, series), stop)
            alerts += [alert for alert in raised if alert.id not in anyway and _is_about(plan, alert, name)]
            if any(alert.severity == "red" for alert in alerts):
                break
        return alerts

    def _outcome(self, name: str, runs: list[list[Alert]]) -> Outcome:
        pages = [
            [a for a in alerts if a.severity == "red" and self.yardstick.may_page(name)] for alerts in runs
        ]

        def delay(runs: list[list[Alert]]) -> float | None:
            onsets = (onset * self.yardstick.plan.bucket for onset in self.onsets)
            delays = [
                run[0].fired_at - onset if run else np.inf for run, onset in zip(runs, onsets, strict=True)
            ]
            return float(median) / SECOND if np.isfinite(median := np.median(delays)) else None

        return Outcome(
            paged=sum(map(bool, pages)),
            alerted=sum(map(bool, runs)),
            seconds_to_page=delay(pages),
            seconds_to_alert=delay(runs),
            summary=next((alerts[0].summary for alerts in (*pages, *runs) if alerts), None),
        )


def _spoiled(plan: Plan, name: str, times: Integers, columns: Table) -> Iterator[tuple[str, Integers, Table]]:
    if name == WHOLE_MODEL:
        yield "halved", times[::2], take(columns, slice(None, None, 2))
        yield "delayed", times + _DELAY, columns
    elif len(times):
        progress = (times - times[0]) / max(times[-1] - times[0], 1)
        for fault, spoil in faults(columns[name], progress, is_joint=plan.settings.joint):
            if not is_unchanged(columns[name], column := spoil()):
                yield fault, times, {**columns, name: column}


def _is_about(plan: Plan, alert: Alert, name: str) -> bool:
    if name == WHOLE_MODEL:
        return alert.detector == VOLUME
    return alert.feature == name or alert.feature in (plan.layout.joint.sources if plan.layout.joint else ())


def _count(plan: Plan, times: Integers, columns: Table, start: int, stop: int) -> Series:
    bounds = np.searchsorted(times, np.arange(start, stop + 1) * plan.bucket)
    return count_groups(plan.layout, take(columns, slice(bounds[0], bounds[-1])), np.diff(bounds))
