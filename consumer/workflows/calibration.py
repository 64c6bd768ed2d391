"""Calibration of a model, from rows or from stored counters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import BaseModel
from rich.console import Group, RenderableType

from consumer.counting.tallies import tallies
from consumer.errors import InputError
from consumer.outputs.terminal import minute, plain, table
from consumer.policy.yardstick import CALIBRATION_VERSION, Yardstick, week_slots
from consumer.reading.rows import Rows
from consumer.state.plan import Plan
from consumer.times import DAY, HOUR, Instant, iso
from sketches.history import History, Timeline, block_length
from sketches.learning import LEAST_EVENTS, Goal, Lesson
from sketches.psi import YELLOW, psi
from sketches.reference import Reference
from sketches.scores import Kind, Scores
from sketches.sketch import Series

_LEAST_DAYS = 7
_ADVISED_DAYS = 28
_LEAST_BLOCKS = 28
_USUAL_WINDOWS = (HOUR, 6 * HOUR, DAY, 7 * DAY)
"""Learned besides the settings' own, so that trying other windows needs no new calibration."""
_MOST_NAMED = 4


class HistoryTooShortError(InputError):
    """There is too little history to calibrate on."""


class Sensitivity(BaseModel):
    """What a calibrated feature will catch, if it lasts. Null where no such shift can be caught."""

    shift_sd: float | None
    """Of a numeric feature's location, in standard deviations of its normal scores."""
    shift_share: float | None
    """Of the share of a categorical feature's most common value."""
    missing_share: float | None
    seasonal: bool
    yellow: float
    """The PSI thresholds of the longest window."""
    red: float

    @property
    def smallest_shift(self) -> str:
        if self.shift_share:
            return f"{100 * self.shift_share:.1f} points"
        return f"{self.shift_sd:.2f} sd" if self.shift_sd else "none"


class Summary(BaseModel):
    reference_id: str
    start: Instant
    end: Instant
    days: float
    events: int
    timezone: str
    false_page_every: str
    margin: float
    features: dict[str, Sensitivity]
    warnings: list[str]


@dataclass(frozen=True)
class Calibrated:
    """Print it with rich as it is."""

    reference: Reference
    summary: Summary

    def __rich__(self) -> RenderableType:
        summary = self.summary
        heading = (
            f"Calibrated on {summary.days:.0f} days ({summary.events:,} events) "
            f"up to {minute(summary.end)} UTC, for one false page in {summary.false_page_every}."
        )
        features = table(
            "feature", ">smallest shift caught", ">missing caught from", "pattern", ">PSI yellow", ">PSI red"
        )
        for name, own in summary.features.items():
            features.add_row(
                plain(name),
                own.smallest_shift,
                f"{own.missing_share:.1%}" if own.missing_share else "none",
                "by time" if own.seasonal else "flat",
                f"{own.yellow:.2f}",
                f"{own.red:.2f}",
            )
        warnings = (plain(f"warning: {warning}", "yellow") for warning in summary.warnings)
        return Group(plain(heading, "bold"), features, *warnings)


def calibrated(plan: Plan, chunks: Iterable[Rows], exclude: Sequence[tuple[int, int]] = ()) -> Calibrated:
    """Learn from rows in any order, but for the excluded periods. Raises HistoryTooShortError."""
    scores = Scores(plan.watched)
    history = History(scores, block_length(scores, plan.bucket), exclude)
    for rows in chunks:
        # Each block is counted as its first bucket.
        rows = replace(rows, times=rows.times // history.block * history.block)
        for by_bucket in tallies(plan, rows, np.zeros(len(rows), np.int64)):
            numbers = (bucket * plan.bucket // history.block for bucket in by_bucket)
            history.add(numbers, Series.stack([tally.sketch for tally in by_bucket.values()]))
    return calibrated_on(plan, history)


def calibrated_on(plan: Plan, history: History) -> Calibrated:
    settings = plan.settings
    timeline = history.timeline(partial(week_slots, timezone=settings.timezone))
    _require_enough(timeline)
    windows = [*settings.windows, *_USUAL_WINDOWS]
    goal = Goal(settings.false_page_every, plan.bucket, windows, Yardstick(plan).tolerance)
    lesson = Lesson(history.scores, timeline, goal)
    start, end = int(timeline.starts[0]), int(timeline.starts[-1]) + history.block
    document = {
        "version": CALIBRATION_VERSION,
        "start": iso(start),
        "end": iso(end),
        "excluded": [[iso(first), iso(last)] for first, last in history.exclude],
        "false_page_every": str(settings.false_page_every),
        "timezone": settings.timezone,
        "volume": lesson.volume.to_document(),
        "normal": lesson.normal.to_document(),
    }
    reference = replace(plan.reference, calibration=document)
    yardstick = Yardstick(Plan(plan.model, settings, reference))
    summary = Summary(
        reference_id=reference.id,
        start=start,
        end=end,
        days=round(timeline.days, 1),
        events=int(timeline.events.sum()),
        timezone=settings.timezone,
        false_page_every=str(settings.false_page_every),
        margin=round(lesson.margin, 2),
        features=_sensitivities(yardstick),
        warnings=_warnings(lesson, timeline, yardstick),
    )
    return Calibrated(reference, summary)


def _require_enough(timeline: Timeline) -> None:
    filled, events = timeline.starts[timeline.events > 0], timeline.events.sum()
    days = timeline.days if len(filled) else 0
    if days < _LEAST_DAYS - 0.5:
        problem = f"{_LEAST_DAYS} days of history, and has {days:.2g}"
    elif events < LEAST_EVENTS:
        problem = f"{LEAST_EVENTS} events, and has {events}"
    elif len(filled) < _LEAST_BLOCKS:
        problem = f"events in {_LEAST_BLOCKS} buckets, and has them in {len(filled)}"
    else:
        return
    raise HistoryTooShortError(f"calibration needs {problem}")


def _sensitivities(yardstick: Yardstick) -> dict[str, Sensitivity]:
    scores, charts, normal = yardstick.scores, yardstick.cusum.charts, yardstick.normal
    least = np.full((scores.size, 2), np.inf)
    np.minimum.at(least, (charts.score, charts.side), charts.allowance)
    limits = yardstick.limits(yardstick.longest)

    def figure(value: float) -> float | None:
        return float(f"{value:.3g}") if np.isfinite(value) else None

    def of(cell: int) -> Sensitivity:
        bins, location = scores.bins[cell], scores.moments.start + 2 * cell
        missing = bins.start + int(np.argmax(scores.kind[bins] == Kind.MISSING))
        either_way = np.where(np.isfinite(least).all(axis=1), least.max(axis=1), least.min(axis=1))
        deviation, top = np.sqrt(scores.variances[location]), bins.start + np.argmax(normal.means[bins])
        varies = deviation > 0.1  # A category, or a nearly constant number, has no location to speak of.
        return Sensitivity(
            shift_sd=figure(either_way[location] / deviation) if varies else None,
            shift_share=None if varies else figure(either_way[top]),
            missing_share=figure(normal.means[missing] + least[missing, 0]),
            seasonal=bool(yardstick.seasonal[cell]),
            yellow=limits.yellow[cell],
            red=limits.red[cell],
        )

    return {name: of(cell) for cell, name in enumerate(scores.layout.names) if normal.calibrated[cell]}


def _warnings(lesson: Lesson, timeline: Timeline, yardstick: Yardstick) -> list[str]:
    scores, normal = lesson.normal.scores, lesson.normal
    warnings = []
    if timeline.days < _ADVISED_DAYS - 7:
        warnings.append(
            f"{timeline.days:.0f} days show little of what is normal, so thresholds are less sure: "
            f"calibrate again with {_ADVISED_DAYS}"
        )
    if lesson.odd_days:
        days = [iso(odd.day * DAY)[:10] for odd in lesson.odd_days]
        moved = dict.fromkeys(name for odd in lesson.odd_days for name in odd.features)
        options = " ".join(f"--exclude {day}" for day in days[: 2 * _MOST_NAMED])
        warnings.append(
            f"{_some(days)} may hold an incident in {_some(list(moved))}, whose like will now count as "
            f"normal: if so, run `driftgauge calibrate` with {options}"
        )
    if (holes := timeline.gaps).any():
        first = minute(int(timeline.starts[holes][0]))
        warnings.append(
            f"{holes.sum() * timeline.block / HOUR:.3g} hours without events, from {first} UTC, were left out"
        )
    skewed = [
        name
        for cell, name in enumerate(scores.layout.names)
        if psi(scores.baseline[scores.bins[cell]], normal.means[scores.bins[cell]] * normal.rows[cell])
        > YELLOW
    ]
    if skewed:
        warnings.append(
            f"the history already differs from the reference in {_some(skewed)} (PSI above {YELLOW}), "
            "which will now count as normal"
        )
    busiest = yardstick.normal.range(yardstick.length(yardstick.longest)).events
    thin = {
        "too few events to calibrate": scores.judged & ~normal.calibrated,
        f"a window of {yardstick.longest} holds too few events ever to judge": normal.calibrated
        & ~yardstick.is_sufficient(busiest[np.newaxis])[0],
    }
    for problem, cells in thin.items():
        names = dict.fromkeys(scores.name(c)[c >= scores.shape[1]] for c in np.flatnonzero(cells).tolist())
        if names:
            warnings.append(f"{problem} {_some(list(names))}")
    return warnings


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
