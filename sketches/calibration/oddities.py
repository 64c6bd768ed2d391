"""Finds the plain incidents in a history: days on which a feature was unlike it is on all the others."""

from typing import NamedTuple

import numpy as np

from sketches import seasonality
from sketches.calibration.history import History, in_parts
from sketches.columns import Flags, Floats, Indices
from sketches.cusum.indicators import IndicatorKind, Indicators

_LEAST = np.r_[np.full(24, 0.9), 0.25]
"""For each hour, and for the whole day: in standard deviations, or as Cohen's h."""
_RATIO = 8.0
"""To the feature's deviation on its median day."""
_NOISE = 4.0
"""Standard errors."""
_LEAST_WEEKS = 3


class Oddity(NamedTuple):
    feature: str
    start: int
    stop: int


def oddities(indicators: Indicators, history: History) -> list[Oddity]:
    """The earliest first. One in a slice counts for its feature. Each takes in the whole of its days."""
    day = history.local_days
    days = int(day[-1]) + 1
    weekday = np.zeros(days, np.intp)
    weekday[day] = history.slots // 24

    def by_hour(values: Floats) -> Floats:
        return seasonality.totals(values, day * 24 + history.slots % 24, days * 24).reshape(days, 24, -1)

    events = by_hour(indicators.bins.sum(history.tallies[:, : indicators.bins.size]).astype(np.float64))
    distances = np.zeros((indicators.cells, len(_LEAST), days))
    wanted = indicators.usable & ~np.isin(indicators.kind, [IndicatorKind.SPREAD, IndicatorKind.TAIL])
    for which in in_parts(np.flatnonzero(wanted), max(len(day), 24 * days)):
        seen, cells = by_hour(history.tallies[:, which].astype(np.float64)), indicators.cell[which]
        deviations = np.sqrt(indicators.variances[which]).clip(0.1) * indicators.is_moment[which]
        np.maximum.at(distances, cells, _distances(seen, events[..., cells], deviations, weekday).T)
    sizes = np.concatenate([events, events.sum(axis=1, keepdims=True)], axis=1).T
    usual = _median(distances.T, sizes.T > 0).T[..., np.newaxis]
    beyond_noise = distances - _NOISE / np.sqrt(np.maximum(sizes, 1e-9))
    is_odd = (beyond_noise >= _LEAST[:, np.newaxis]) & (distances >= _RATIO * usual)
    by_feature = is_odd.any(axis=1).reshape(*indicators.shape, days).any(axis=0)
    found = (
        Oddity(name, int(history.starts[first]), int(history.starts[last - 1]) + history.block)
        for name, odd in zip(indicators.layout.names, by_feature, strict=True)
        for first, last in np.flatnonzero(np.diff(odd[day], prepend=False, append=False)).reshape(-1, 2)
    )
    return sorted(found, key=lambda oddity: oddity.start)


def _distances(seen: Floats, events: Floats, deviations: Floats, weekday: Indices) -> Floats:
    """By day, then hour or whole day, then indicator: how far it lay from the nearest of what is usual.

    That is any day, a working day or a weekend's as it may be, and its own day of the week.
    """
    hourly = _median(seen / np.maximum(events, 1), events > 0)
    daily = (seen - events * hourly).sum(axis=1, keepdims=True)  # A day may lack some of its hours.
    whole = events.sum(axis=1, keepdims=True)
    daily += whole * (events * hourly).sum(axis=(0, 1)) / np.maximum(events.sum(axis=(0, 1)), 1)
    seen, events = np.concatenate([seen, daily], axis=1), np.concatenate([events, whole], axis=1)
    means = seen / np.maximum(events, 1)
    values = np.where(deviations > 0, means / deviations.clip(1e-9), 2 * np.arcsin(np.sqrt(means.clip(0, 1))))
    distances = np.abs(values - _median(values, events > 0))
    groups = [weekday < 5, weekday >= 5, *(weekday == day for day in range(7))]
    for like in (g for place, g in enumerate(groups) if g.sum() >= (2 if place < 2 else _LEAST_WEEKS)):
        own = np.abs(values[like] - _median(values[like], events[like] > 0))
        distances[like] = np.minimum(distances[like], own)
    return distances * (events > 0)  # type: ignore[no-any-return]


def _median(values: Floats, is_known: Flags) -> Floats:
    """Along the first axis. Zero where nothing is known."""
    ordered, known = np.sort(np.where(is_known, values, np.inf), axis=0), is_known.sum(axis=0, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, axis=0)[0] for at in ((known - 1) // 2, known // 2))
    return np.where(known[0] > 0, (low + high) / 2, 0)
