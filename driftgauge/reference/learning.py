"""Learns what is normal from a history, and sums up what the thresholds will then catch."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import BaseModel
from rich.console import Group, RenderableType

from consumer.alerts.learning.caution import WEEK
from consumer.alerts.learning.goal import goal_of
from consumer.alerts.learning.troubles import Trouble, by_feature
from consumer.alerts.thresholds import Thresholds, week_slots
from consumer.config.spec import ModelSpec
from consumer.counting.buckets import count_buckets
from consumer.decode.rows import Rows
from consumer.errors import InputError
from consumer.state.alerts import WHOLE_MODEL
from consumer.text import listed
from consumer.times import HOUR, Duration, Instant, iso, written
from driftgauge.files.rows import without_filtered
from driftgauge.terminal.reports import plain, table
from sketches.calibration.document import Calibration
from sketches.calibration.history import History, HistoryBuilder, block_length
from sketches.calibration.learning import LEAST_HISTORY_EVENTS, Calibrator
from sketches.calibration.oddities import oddities
from sketches.calibration.volume import Volume
from sketches.columns import Flags
from sketches.cusum.indicators import IndicatorKind, Indicators
from sketches.layout import ALL
from sketches.psi import YELLOW, contributions
from sketches.reference import Reference
from sketches.sketch import Series

_LEAST_DAYS = 7
_ADVISED_DAYS = 28
_LEAST_BLOCKS = 28
_LEAST_SPARED = 0.7
_MOST_NAMED = 8
_LONGEST_SAFE_BLOCK = 2 * HOUR


class HistoryTooShortError(InputError):
    """There is too little history to calibrate on."""

    def __init__(self, message: str, days_lacking: float = 0) -> None:
        super().__init__(message)
        self.days_lacking = days_lacking


class Sensitivity(BaseModel):
    """What a calibrated feature will catch, if it lasts. Null where no such shift can be caught."""

    shift_sd: float | None
    """Of a numeric feature's location, in standard deviations of its normal quantiles."""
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


class LeftOutStretch(BaseModel):
    """A period that one feature, or the volume, has not learned from."""

    feature: str
    start: Instant
    end: Instant
    incident: str | None
    """Null for what was found in the history itself."""


class CalibrationSummary(BaseModel):
    reference_id: str
    start: Instant
    end: Instant
    days: float
    events: int
    timezone: str
    false_page_every: str
    margin: float
    features: dict[str, Sensitivity]
    left_out: list[LeftOutStretch]
    warnings: list[str]
    notes: list[str] = []


@dataclass(frozen=True)
class Calibrated:
    """Print it with rich as it is."""

    reference: Reference
    summary: CalibrationSummary

    def __rich__(self) -> RenderableType:
        summary = self.summary
        heading = (
            f"Calibrated on {summary.days:.0f} days ({summary.events:,} events) "
            f"up to {written(summary.end, summary.timezone)}, "
            f"for one false page in {summary.false_page_every}."
        )
        caught = ">smallest shift caught", ">missing caught from"
        features = table("feature", *caught, "pattern", ">PSI yellow", ">PSI red")
        for name, own in summary.features.items():
            missing = f"{own.missing_share:.1%}" if own.missing_share else "none"
            pattern = "by time" if own.seasonal else "flat"
            limits = f"{own.yellow:.2f}", f"{own.red:.2f}"
            features.add_row(plain(name), own.smallest_shift, missing, pattern, *limits)
        warnings = (plain(f"warning: {warning}", "yellow") for warning in summary.warnings)
        return Group(plain(heading, "bold"), *map(plain, summary.notes), features, *warnings)


def unusual(spec: ModelSpec, exclude: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The periods not to learn from: those that were asked for, and the known events."""
    return [*exclude, *((event.since, event.until) for event in spec.expected)]


def calibrated(
    spec: ModelSpec,
    chunks: Iterable[Rows],
    exclude: Sequence[tuple[int, int]] = (),
    *,
    keep_all: bool = False,
) -> Calibrated:
    """Learn from rows in any order, but for the `unusual` periods. Raises HistoryTooShortError."""
    indicators = Indicators(spec.watched)
    # Long buckets hide the hours' pattern, and cover other hours once the clocks change.
    bucket = min(spec.settings.bucket, Duration.of(HOUR))
    counted = replace(spec, settings=spec.settings.model_copy(update={"bucket": bucket}))
    builder = HistoryBuilder(indicators, block_length(indicators, bucket), unusual(spec, exclude))
    for rows in map(without_filtered, chunks):
        # Each block is counted as its first bucket.
        rows = replace(rows, times=rows.times // builder.block * builder.block)
        for by_bucket in count_buckets(counted, rows, np.zeros(len(rows), np.int64)):
            numbers = (number * bucket // builder.block for number in by_bucket)
            builder.add(numbers, Series.stack([tally.sketch for tally in by_bucket.values()]))
    return calibrated_on(spec, builder, [] if keep_all else None)


def calibrated_on(
    spec: ModelSpec, builder: HistoryBuilder, troubles: Sequence[Trouble] | None = None
) -> Calibrated:
    """`troubles` are the incidents to leave out. Where nobody watched the history, plain ones are found."""
    settings, indicators = spec.settings, builder.indicators
    history = builder.build(partial(week_slots, timezone=settings.timezone))
    known = [event for event in spec.expected if builder.span and event.overlaps(*builder.span)]
    _require_enough(history, " outside known events" * bool(known))
    elsewhere = {(event.since, event.until) for event in spec.expected if event not in known}
    if troubles is None:
        troubles = [Trouble("", *odd, False, True) for odd in oddities(indicators, history)]
    periods = by_feature(troubles)
    history = history.without(indicators, periods)
    # A week that has lost a day or two to an incident will still do.
    is_spared = history.days_of(indicators) >= min(WEEK, _LEAST_SPARED * history.days)
    learned = Calibrator(indicators, history, replace(goal_of(spec), cells=is_spared))
    deque(learned.steps(), maxlen=0)
    traffic = replace(history, excluded=history.excluded | history.during(periods.get(WHOLE_MODEL, ())))
    traffic = traffic if traffic.days >= min(WEEK, _LEAST_SPARED * history.days) else history
    volume = Volume.learn(traffic, spec.bucket, learned.margin, settings.volume.lines)
    start, end = int(history.starts[0]), int(history.starts[-1]) + builder.block
    document = {
        "start": iso(start),
        "end": iso(end),
        "excluded": [
            [iso(first), iso(last)] for first, last in builder.exclude if (first, last) not in elsewhere
        ],
        "false_page_every": str(settings.false_page_every),
        **Calibration(learned.normal, volume, settings.timezone).to_document(),
    }
    reference = replace(spec.reference, calibration=document)
    thresholds = Thresholds(ModelSpec(spec.model, settings, reference))
    names = listed(event.described(settings.timezone) for event in known)
    summary = CalibrationSummary(
        reference_id=reference.id,
        start=start,
        end=end,
        days=round(history.days, 1),
        events=int(history.events.sum()),
        timezone=settings.timezone,
        false_page_every=str(settings.false_page_every),
        margin=round(learned.margin, 2),
        features=_sensitivities(thresholds),
        left_out=[
            LeftOutStretch(
                feature=t.feature,
                start=max(t.start, start),
                end=min(t.stop, end),
                incident=t.incident or None,
            )
            for t in troubles
        ],
        warnings=_warnings(learned, history, thresholds, is_spared),
        notes=[f"Known events were left out: {names}."] if known else [],
    )
    summary.notes += _left_out_notes(summary.left_out, settings.timezone)
    return Calibrated(reference, summary)


def _left_out_notes(left_out: Sequence[LeftOutStretch], timezone: str) -> list[str]:
    groups: dict[object, list[LeftOutStretch]] = {}
    for part in left_out:
        groups.setdefault(part.incident or (part.start, part.end), []).append(part)
    described = [_described(parts, timezone) for parts in groups.values()]
    if not described:
        return []
    more = f"; and {len(described) - _MOST_NAMED} more" if described[_MOST_NAMED:] else ""
    named = "; ".join(described[:_MOST_NAMED]) + more
    if left_out[0].incident:
        return [
            f"Incidents not judged noise were left out: {named}. `calibrate --keep-incidents` keeps them."
        ]
    return [f"What looks like an incident was left out: {named}. `calibrate --keep-incidents` keeps it."]


def _described(parts: Sequence[LeftOutStretch], timezone: str) -> str:
    start, end = min(part.start for part in parts), max(part.end for part in parts)
    period = f"from {written(start, timezone)} to {written(end, timezone)}"
    return f"{parts[0].incident or ''} in {listed((part.feature for part in parts), 3)} {period}".lstrip()


def _require_enough(history: History, where: str) -> None:
    filled, events = history.starts[history.events > 0], history.events.sum()
    days = history.days if len(filled) else 0
    lacking = 0.0
    if days < _LEAST_DAYS - 0.5:
        problem, lacking = f"{_LEAST_DAYS} days of history, and has {days:.2g}", _LEAST_DAYS - days
    elif events < LEAST_HISTORY_EVENTS:
        problem = f"{LEAST_HISTORY_EVENTS} events, and has {events}"
    elif len(filled) < _LEAST_BLOCKS:
        problem = f"events in {_LEAST_BLOCKS} buckets, and has them in {len(filled)}"
    else:
        return
    raise HistoryTooShortError(f"calibration needs {problem}{where}", lacking)


def _sensitivities(thresholds: Thresholds) -> dict[str, Sensitivity]:
    indicators, charts, normal = thresholds.indicators, thresholds.cusum.charts, thresholds.normal
    least = np.full((indicators.size, 2), np.inf)
    np.minimum.at(least, (charts.indicator, charts.side), charts.allowance)
    limits = thresholds.psi(thresholds.longest)

    def figure(value: float) -> float | None:
        return float(f"{value:.3g}") if np.isfinite(value) else None

    def of(cell: int) -> Sensitivity:
        bins, location = indicators.bins[cell], indicators.moments.start + 2 * cell
        missing = bins.start + int(np.argmax(indicators.kind[bins] == IndicatorKind.MISSING))
        either_way = np.where(np.isfinite(least).all(axis=1), least.max(axis=1), least.min(axis=1))
        deviation, top = np.sqrt(indicators.variances[location]), bins.start + np.argmax(normal.means[bins])
        varies = deviation > 0.1  # A category, or a nearly constant number, has no location to speak of.
        return Sensitivity(
            shift_sd=figure(either_way[location] / deviation) if varies else None,
            shift_share=None if varies else figure(either_way[top]),
            missing_share=figure(normal.means[missing] + least[missing, 0]),
            seasonal=bool(thresholds.seasonal[cell]),
            yellow=limits.yellow[cell],
            red=limits.red[cell],
        )

    return {name: of(cell) for cell, name in enumerate(indicators.layout.names) if normal.calibrated[cell]}


def _warnings(learned: Calibrator, history: History, thresholds: Thresholds, is_spared: Flags) -> list[str]:
    indicators, normal = learned.normal.indicators, learned.normal
    warnings = []
    if history.days < _ADVISED_DAYS - 7:
        warnings.append(
            f"{history.days:.0f} days show little of what is normal, so thresholds are less sure: "
            f"calibrate again with {_ADVISED_DAYS}"
        )
    if history.block > _LONGEST_SAFE_BLOCK and normal.pattern.any():
        warnings.append(
            f"counters of {Duration.of(history.block)} do not show the hours of the day, so a change of the "
            "clocks or a shorter bucket may page: calibrate on a file, or again after such a change"
        )
    if (holes := history.gaps).any():
        first, hours = (
            written(int(history.starts[holes][0]), thresholds.spec.settings.timezone),
            holes.sum() * history.block / HOUR,
        )
        warnings.append(f"{hours:.3g} hours without events, from {first}, were left out")
    bins = indicators.bins
    usual = normal.means[: bins.size] * bins.spread(normal.rows)
    psi = bins.sum(contributions(indicators.baseline, usual, bins))
    if skewed := [name for cell, name in enumerate(indicators.layout.names) if psi[cell] > YELLOW]:
        warnings.append(
            f"the history already differs from the reference in {listed(skewed)} (PSI above {YELLOW}), "
            "which will now count as normal"
        )
    busiest = thresholds.normal.range(thresholds.length(thresholds.longest)).events
    never_judged = normal.calibrated & ~thresholds.is_sufficient(busiest[np.newaxis])[0]
    thin = {
        "too few events to calibrate": indicators.judged & ~normal.calibrated & is_spared,
        "too few days without an incident to calibrate": ~is_spared
        & indicators.judged
        & (np.arange(indicators.cells) < indicators.shape[1]),
        f"a window of {thresholds.longest} holds too few events ever to judge": never_judged,
    }
    for problem, cells in thin.items():
        subjects = map(indicators.name, np.flatnonzero(cells).tolist())
        if names := [feature if segment == ALL else segment for feature, segment in subjects]:
            warnings.append(f"{problem} {listed(names)}")
    return warnings
