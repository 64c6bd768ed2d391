"""Takes the level out of a history, so that only what came back is learned: a skew, a step or a ramp is not.

The level is a running median of the daily means. It leaves no trace of a series that only rises or only
falls, and its window narrows toward both ends, so that this holds for the last day too.
"""

import numpy as np

from sketches import seasonality
from sketches.calibration.history import History
from sketches.columns import Flags, Floats, Indices

_REACH = 5
"""Working days on either side."""
_ROUNDS = 3
_SHORT = 7
"""Days. In fewer, the day that a step cuts in two would pass for a swing."""
_PLAIN_STEP = 0.5
"""The share that it explains of what the hours leave."""
_ZONES = 9
"""Hours by which a weekend may be off, where no time zone is set."""


def anchored(history: History, tallies: Floats, events: Floats, means: Floats) -> Floats:
    """Some indicators' tallies, by block, as they would be if they swung around these means."""
    day, hour = history.local_days, history.slots % 24
    if history.days < _SHORT:
        tallies = tallies - events * _step(tallies, events, history.slots)
    days = int(day[-1]) + 1
    by_day, by_hour = seasonality.totals(events, day, days), seasonality.totals(events, hour, 24)
    hourly = np.zeros(by_hour.shape)
    for _ in range(_ROUNDS):  # A day that is cut short must not be judged by the hours that it holds.
        daily = seasonality.totals(tallies - events * hourly[hour], day, days) / np.maximum(by_day, 1)
        hourly = seasonality.totals(tallies - events * daily[day], hour, 24) / np.maximum(by_hour, 1)
    is_weekend = np.bincount(day, history.slots >= seasonality.WEEKEND) > 0
    swings = tallies - events * _levels(daily, by_day > 0, is_weekend)[day]
    return swings + events * (means - swings.sum(axis=0) / np.maximum(events.sum(axis=0), 1))  # type: ignore[no-any-return]


def _step(tallies: Floats, events: Floats, slots: Indices) -> Floats:
    """By block: the one lasting step that fits best beside a pattern by hour, or zero if none is plain.

    One at the turn of a weekend may be the weekend itself, which has to be learned.
    """
    hour = slots % 24
    by_hour = np.maximum(seasonality.totals(events, hour, 24), 1)[hour]
    left = tallies - events * seasonality.totals(tallies, hour, 24)[hour] / by_hour
    later = np.zeros(events.shape)
    for own in np.unique(hour):
        later[hour == own] = _from_here_on(events[hour == own])
    # Least squares for every onset at once: what the pattern cannot explain of a step, and of the tallies.
    size, moved = _from_here_on(events * (1 - (2 * later - events) / by_hour)).clip(1), _from_here_on(left)
    gain = moved**2 / size
    onset = gain.round(6).argmax(axis=0)
    is_plain = gain.max(axis=0) > _PLAIN_STEP * (left**2 / np.maximum(events, 1)).sum(axis=0)
    sides = ((slots[onset] + hours) % seasonality.SLOTS for hours in (-_ZONES, _ZONES))
    is_plain &= np.equal(*(side >= seasonality.WEEKEND for side in sides))
    height = (moved / size)[onset, np.arange(len(onset))] * is_plain
    return (np.arange(len(events))[:, np.newaxis] >= onset) * height  # type: ignore[no-any-return]


def _from_here_on(values: Floats) -> Floats:
    return np.cumsum(values[::-1], axis=0)[::-1]


def _levels(daily: Floats, is_seen: Flags, is_weekend: Flags) -> Floats:
    """A weekend keeps what sets it apart from the working days on both sides."""
    is_guide = is_seen & ~is_weekend[:, np.newaxis]
    is_guide |= is_seen & ~is_guide.any(axis=0)
    levels = _held(daily, is_guide)
    working = np.flatnonzero(is_guide.any(axis=1))
    filled = levels[working]
    for place, day in enumerate(working.tolist()):
        reach = min(_REACH, place, len(working) - 1 - place)
        levels[day] = np.median(filled[place - reach : place + reach + 1], axis=0)
    before, after = _held(levels, is_guide), _held(levels[::-1], is_guide[::-1])[::-1]
    return daily.clip(np.minimum(before, after), np.maximum(before, after))


def _held(values: Floats, is_known: Flags) -> Floats:
    """The last known value of each column, or at its beginning the first."""
    rows = np.where(is_known, np.arange(len(values))[:, np.newaxis], is_known.argmax(axis=0))
    return np.take_along_axis(values, np.maximum.accumulate(rows, axis=0), axis=0)
