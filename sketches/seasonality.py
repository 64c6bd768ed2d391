"""Daily and weekly patterns.

Time is a *slot*: the hour of the local week, from 0 at Monday's midnight. A pattern is the sum of two terms,
one for the hour of a working day or of a weekend day, and one for the day of the week.
"""

from typing import NamedTuple

import numpy as np

from sketches.columns import Floats, Indices

HOUR = 3_600_000
DAY = 24 * HOUR
SLOTS = 168
HOURS = 48
TERMS = HOURS + 7
WEEKEND = 5 * 24
"""Its first slot."""
PATTERN_MARGIN = 1.5
"""How much the error of a pattern that is an hour or a day off is enlarged, when a history is replayed."""

_WEEK = np.arange(SLOTS)
_MUST_GAIN = 0.98
"""A richer pattern is taken only if it cuts the error on days that it has not seen to this share."""


def hour_term(slots: Indices) -> Indices:
    return slots % 24 + 24 * (slots >= WEEKEND)


def offsets(pattern: Floats, slots: Indices) -> Floats:
    """How far the pattern lies from the mean in each slot. Terms are along the pattern's first axis."""
    return pattern[hour_term(slots)] + pattern[HOURS + slots // 24]


def delayed(pattern: Floats, hours: int) -> Floats:
    by_hour = np.roll(pattern[:HOURS].reshape(2, 24, -1), hours, axis=1)
    return np.concatenate([by_hour.reshape(HOURS, -1), pattern[HOURS:]])


def envelope(pattern: Floats, hourly: Floats, events: float) -> Floats:
    """The lowest and the highest mean offset of any run of hours that holds about so many events."""
    weights = np.tile(np.maximum(hourly, 1e-3), 2)
    sizes = np.r_[0, np.cumsum(weights)]
    sums = np.zeros((len(sizes), pattern.shape[1]))
    np.cumsum(weights[:, np.newaxis] * np.tile(offsets(pattern, _WEEK), (2, 1)), axis=0, out=sums[1:])
    stops = (sizes.searchsorted(sizes[_WEEK] + events, "right") - 1).clip(_WEEK + 1, _WEEK + SLOTS)
    means = (sums[stops] - sums[_WEEK]) / (sizes[stops] - sizes[_WEEK])[:, np.newaxis]
    return np.array([means.min(axis=0), means.max(axis=0)])


def an_hour_off(slots: Indices) -> list[Indices]:
    return [(slots + hours) % SLOTS for hours in (-1, 1)]


def totals(values: Floats, groups: Indices, count: int) -> Floats:
    """The sum of the rows in each group."""
    order = np.argsort(groups, kind="stable")
    present, starts = np.unique(groups[order], return_index=True)
    sums = np.zeros((count, *values.shape[1:]))
    sums[present] = np.add.reduceat(values[order], starts, axis=0)
    return sums


class Fit(NamedTuple):
    means: Floats
    pattern: Floats
    held_out: Floats
    """By fold and slot: what the other folds expect."""


def fit(tallies: Floats, events: Floats, slots: Indices, fold: Indices) -> Fit:
    """For each column the simplest that predicts best: flat, by hour, by hour and weekend, or by day too."""
    count = int(fold.max()) + 1
    sums, sizes = (
        totals(values, fold * SLOTS + slots, count * SLOTS).reshape(count, SLOTS, -1)
        for values in (tallies, events)
    )
    all_sums, all_sizes = sums.sum(axis=0), sizes.sum(axis=0)
    others = [_patterns(all_sums - sums[k], all_sizes - sizes[k]) for k in range(count)]
    means, patterns = _patterns(all_sums, all_sizes)
    best, least = Fit(means, patterns[0], np.zeros(sums.shape)), np.full(len(means), np.inf)
    for richness, pattern in enumerate(patterns):
        expected = np.array([mean + offsets(fitted[richness], _WEEK) for mean, fitted in others])
        error = ((sums - sizes * expected) ** 2 / np.maximum(sizes, 1)).sum(axis=(0, 1))
        better = error < _MUST_GAIN * least
        best = Fit(means, np.where(better, pattern, best.pattern), np.where(better, expected, best.held_out))
        least = np.where(better, error, least)
    return best


def _patterns(sums: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """From totals by slot: the means, and four patterns of rising richness."""
    means = sums.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
    patterns = np.zeros((4, TERMS, len(means)))

    def term(richness: int, groups: Indices, count: int) -> Floats:
        left = sums - sizes * (means + offsets(patterns[richness], _WEEK))
        return totals(left, groups, count) / (totals(sizes, groups, count) + 1)

    # Long buckets start in few hours of the day, and in others once the clocks change.
    seen = np.flatnonzero(totals(sizes, _WEEK % 24, 24).any(axis=1))
    hours = np.arange(24)
    between = np.zeros((24, 24))
    for hour in seen:
        between[:, hour] = np.interp(hours, seen, seen == hour, period=24)
    patterns[1:, :HOURS] = np.tile(between @ term(0, _WEEK % 24, 24), (2, 1))
    patterns[2:, :HOURS] += (between @ term(1, hour_term(_WEEK), HOURS).reshape(2, 24, -1)).reshape(HOURS, -1)
    patterns[3, HOURS:] = term(2, _WEEK // 24, 7)
    return means, patterns
