"""Carries a normal range over to another reference, as after a promotion or a retraining.

The level is the new reference's. How far each feature swings around it is taken to be as before. Numeric
bins are matched by their ranks, so the lowest tenth swings as the lowest tenth did, and categories by name.

A reference of a few hours or days holds their part of the pattern. Its *season* weighs the pattern's terms.
"""

import numpy as np

from sketches.bins import VALID, Bins, NumericBins
from sketches.columns import Floats
from sketches.cusum.indicators import IndicatorKind, Indicators
from sketches.cusum.normal_range import NormalRange, WindowRange
from sketches.psi import contributions
from sketches.regions import RegionBins

_MOST_SCALED = 3.0
_SLIGHT = 1e-12
_ROUGH = IndicatorKind.SPREAD, IndicatorKind.TAIL, IndicatorKind.OUT_OF_RANGE, IndicatorKind.OTHER_UNIT
"""Their patterns depend on the level that they are measured from, so they bear a season's error."""
_ROUGHNESS = 2.0
_MARGIN = 2.0


def transferred(old: NormalRange, indicators: Indicators, season: Floats) -> NormalRange:
    """For each cell that both have, with a feature of the same kind."""
    new, before, offsets = NormalRange(indicators), old.indicators, season @ old.pattern
    new.ranges = {length: WindowRange.zeros(indicators) for length in old.ranges}
    cells = {before.name(cell): cell for cell in np.flatnonzero(old.calibrated).tolist()}
    for cell in np.flatnonzero(indicators.judged).tolist():
        source = cells.get(indicators.name(cell))
        if source is not None and _are_alike(_bins(old, source), _bins(new, cell)):
            _transfer(old, source, new, cell, offsets)
    return new


def without_season(normal: NormalRange, season: Floats) -> NormalRange:
    """With means that hold for whole weeks."""
    moved, indicators, bins = normal.copied(), normal.indicators, normal.indicators.bins
    moved.means -= (season @ normal.pattern).round(9)
    moved.means = np.where(indicators.is_moment, moved.means, moved.means.clip(0, 1))
    # PSI is still against the reference, so that much of it is no news.
    usual = moved.means[: bins.size] * bins.spread(normal.rows)
    apart = np.sqrt(bins.sum(contributions(indicators.baseline, usual, bins)).clip(0)) * normal.calibrated
    for limits in moved.ranges.values():
        for limit, margin in ((limits.yellow, _MARGIN), (limits.red, _MARGIN**2)):
            limit[:] = (np.sqrt(limit) + np.sqrt(margin) * apart) ** 2
    return moved


def _are_alike(before: Bins, after: Bins) -> bool:
    """Regions that were placed anew have nothing in common with the old ones."""
    return before == after if isinstance(after, RegionBins) else before.kind == after.kind


def _transfer(old: NormalRange, source: int, new: NormalRange, cell: int, offsets: Floats) -> None:
    was, own = old.indicators.of_cell[source], new.indicators.of_cell[cell]
    old_bins, bins = old.indicators.bins[source], new.indicators.bins[cell]
    then = (old.means + offsets)[old_bins].clip(0)
    flows = _flows(_bins(old, source), then, _bins(new, cell), new.means[bins])
    others = was[len(then) :]
    like = np.r_[was[flows.argmax(axis=1)], others]
    new.pattern[:, own] = np.c_[
        old.pattern[:, old_bins] @ (flows / then.clip(1e-4)).T, old.pattern[:, others]
    ]
    # A share's swings grow with its standard deviation.
    now, before = (normal.means[at].clip(1e-3, 1 - 1e-3) for normal, at in ((new, own), (old, like)))
    scale = np.sqrt(now * (1 - now) / (before * (1 - before))).clip(max=_MOST_SCALED)
    scale[new.indicators.is_moment[own]] = 1
    off_centre = abs(offsets[old.indicators.moments.start + 2 * source])
    roughness = np.where(np.isin(new.indicators.kind[own], _ROUGH), _ROUGHNESS, 1 / _ROUGHNESS)
    new.calibrated[cell], new.days[cell] = True, old.days[source]
    new.tolerance[own] = np.hypot(old.tolerance[like], roughness * off_centre)
    new.slack[own] = old.slack[like] * scale
    new.peaks[own] = _for_every_chart(old.peaks[like]) * scale[:, np.newaxis, np.newaxis]
    for known, limits in zip(old.ranges.values(), new.ranges.values(), strict=True):
        limits.yellow[cell], limits.red[cell] = known.yellow[source], known.red[source]
        limits.events[cell] = known.events[source]
        surges = (known.shares[like] - old.means[like]).clip(0)
        limits.shares[own] = (surges > 0) * (new.means[own] + surges)


def _for_every_chart(peaks: Floats) -> Floats:
    """A bin that has grown can fall further than any chart asked. A milder shift's threshold stands in."""
    for gap in range(1, peaks.shape[-1]):
        peaks[..., gap] = np.where(peaks[..., gap] > 0, peaks[..., gap], peaks[..., gap - 1])
    return np.where(peaks > 0, peaks, peaks[:, ::-1])  # Or else that of the other direction.


def _bins(normal: NormalRange, cell: int) -> Bins:
    return normal.indicators.layout.features[cell % normal.indicators.shape[1]].bins


def _flows(before: Bins, was: Floats, after: Bins, now: Floats) -> Floats:
    """By new and old bin: the share of all events that is in both. A bin's namesake is never at zero."""
    flows, places = np.zeros((len(now), len(was))), {name: i for i, name in enumerate(before.coarse_names)}
    for row, name in enumerate(after.coarse_names):
        if name in places:
            flows[row, places[name]] = min(now[row], _MOST_SCALED * was[places[name]]) + _SLIGHT
    if isinstance(after, NumericBins):
        old_ranks, ranks = (np.r_[0, np.cumsum(s[VALID])] / max(s[VALID].sum(), _SLIGHT) for s in (was, now))
        overlap = np.minimum.outer(ranks[1:], old_ranks[1:]) - np.maximum.outer(ranks[:-1], old_ranks[:-1])
        flows[VALID, VALID] = overlap.clip(0) * now[VALID].sum()
    return flows
