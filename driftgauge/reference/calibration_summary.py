"""What a calibration has learned, in figures and in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from rich.console import Group, RenderableType

from consumer.alerts.thresholds import Thresholds
from consumer.text import listed
from consumer.times import HOUR, Duration, Instant, written
from driftgauge.terminal.reports import plain, table
from sketches.calibration.history import History
from sketches.calibration.learning import Calibrator
from sketches.columns import Flags
from sketches.cusum.indicators import IndicatorKind
from sketches.layout import ALL
from sketches.psi import YELLOW, contributions
from sketches.reference import Reference

_ADVISED_DAYS = 28
_MOST_NAMED = 8
_LONGEST_SAFE_BLOCK = 2 * HOUR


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


def left_out_notes(left_out: Sequence[LeftOutStretch], timezone: str) -> list[str]:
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


def sensitivities(thresholds: Thresholds) -> dict[str, Sensitivity]:
    indicators, charts, normal = thresholds.indicators, thresholds.cusum.charts, thresholds.normal
    least = np.full((indicators.size, 2), np.inf)
    np.minimum.at(least, (charts.indicator, charts.side), charts.allowance)
    either_way = np.where(np.isfinite(least).all(axis=1), least.max(axis=1), least.min(axis=1))
    limits = thresholds.psi(thresholds.longest)

    def figure(value: float) -> float | None:
        return float(f"{value:.3g}") if np.isfinite(value) else None

    def of(cell: int) -> Sensitivity:
        bins, location = indicators.bins[cell], indicators.moments.start + 2 * cell
        missing = bins.start + int(np.argmax(indicators.kind[bins] == IndicatorKind.MISSING))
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


def calibration_warnings(
    learned: Calibrator, history: History, thresholds: Thresholds, is_spared: Flags
) -> list[str]:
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
