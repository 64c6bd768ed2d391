"""Carries a normal range over to another reference, as after a promotion or a retraining.

The level is the new reference's. How far each feature swings around it is taken to be as before. Numeric
bins are matched by their ranks, so the lowest tenth swings as the lowest tenth did, and categories by name.
"""

import numpy as np

from sketches import seasonality
from sketches.bins import VALID, NumericBins
from sketches.columns import Floats, Indices
from sketches.cusum.indicators import Indicators
from sketches.cusum.normal_range import NormalRange, WindowRange
from sketches.psi import contributions

_MOST_SCALED = 3.0


def transferred(old: NormalRange, indicators: Indicators) -> NormalRange:
    """For each cell that both have, with a feature of the same kind."""
    new, before = NormalRange(indicators), old.indicators
    new.ranges = {length: WindowRange.zeros(indicators) for length in old.ranges}
    cells = {before.name(cell): cell for cell in np.flatnonzero(old.calibrated).tolist()}
    for cell in np.flatnonzero(indicators.judged).tolist():
        source = cells.get(indicators.name(cell))
        if source is not None and before.numeric[source] == indicators.numeric[cell]:
            _transfer(old, source, new, cell)
    return new


def without_season(normal: NormalRange, slots: Indices, events: Floats) -> NormalRange:
    """For means that were measured on so many events in each of these slots, and not on whole weeks."""
    by_slot = np.bincount(slots, events, seasonality.SLOTS) / max(events.sum(), 1e-9)
    terms = seasonality.offsets(np.eye(seasonality.TERMS), np.arange(seasonality.SLOTS))
    moved, indicators, bins = normal.copied(), normal.indicators, normal.indicators.bins
    moved.means -= (by_slot @ terms @ normal.pattern).round(9)
    moved.means = np.where(indicators.is_moment, moved.means, moved.means.clip(0, 1))
    # PSI is still against the reference, so that much of it is no news.
    usual = moved.means[: bins.size] * bins.spread(normal.rows)
    apart = np.sqrt(bins.sum(contributions(indicators.baseline, usual, bins)).clip(0)) * normal.calibrated
    for limits in moved.ranges.values():
        for limit in (limits.yellow, limits.red):
            limit[:] = (np.sqrt(limit) + apart) ** 2
    return moved


def _transfer(old: NormalRange, source: int, new: NormalRange, cell: int) -> None:
    was, own = old.indicators.of_cell[source], new.indicators.of_cell[cell]
    flows = _flows(old, source, new, cell)
    old_bins = flows.shape[1]
    like = was[np.r_[flows.argmax(axis=1), old_bins : len(was)]]
    new.pattern[:, own] = np.c_[
        old.pattern[:, was[:old_bins]] @ (flows / old.means[was[:old_bins]].clip(1e-9)).T,
        old.pattern[:, was[old_bins:]],
    ]
    # A share's swings grow with its standard deviation.
    shares = (normal.means[at].clip(1e-3, 1 - 1e-3) for normal, at in ((new, own), (old, like)))
    scale = np.sqrt(np.divide(*(share * (1 - share) for share in shares))).clip(max=_MOST_SCALED)
    scale[new.indicators.is_moment[own]] = 1
    new.calibrated[cell], new.days[cell] = True, old.days[source]
    new.tolerance[own], new.slack[own] = old.tolerance[like], old.slack[like] * scale
    new.peaks[own] = old.peaks[like] * scale[:, np.newaxis, np.newaxis]
    for known, limits in zip(old.ranges.values(), new.ranges.values(), strict=True):
        limits.yellow[cell], limits.red[cell] = known.yellow[source], known.red[source]
        limits.events[cell] = known.events[source]
        surges = (known.shares[like] - old.means[like]).clip(0)
        limits.shares[own] = (surges > 0) * (new.means[own] + surges)


def _flows(old: NormalRange, source: int, new: NormalRange, cell: int) -> Floats:
    """By new and old bin: the share of all events that is in both. A bin's twin is never at zero."""
    (before, was), (after, now) = (
        (
            own.indicators.layout.features[at % own.indicators.shape[1]].bins,
            own.means[own.indicators.bins[at]],
        )
        for own, at in ((old, source), (new, cell))
    )
    flows = np.zeros((len(now), len(was)))
    if not isinstance(after, NumericBins):
        places = {name: place for place, name in enumerate(before.coarse_names)}
        for row, name in enumerate(after.coarse_names):
            if name in places:
                flows[row, places[name]] = min(now[row], _MOST_SCALED * was[places[name]]) + 1e-12
        return flows
    old_ranks, ranks = (np.r_[0, np.cumsum(s[VALID])] / max(s[VALID].sum(), 1e-9) for s in (was, now))
    overlap = np.minimum.outer(ranks[1:], old_ranks[1:]) - np.maximum.outer(ranks[:-1], old_ranks[:-1])
    flows[VALID, VALID] = overlap.clip(0) * now[VALID].sum()
    flows[VALID.stop :, VALID.stop :] = np.diag(np.minimum(now[VALID.stop :], was[VALID.stop :]) + 1e-12)
    return flows
