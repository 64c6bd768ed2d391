"""How far a kind of day that has not been seen can differ from those that have.

The reference holds working days and weekends. So where the working days match it, the weekend cannot be far
from them either: it would have pulled the reference away.
"""

import numpy as np

from sketches.calibration.history import History
from sketches.columns import Floats
from sketches.cusum.indicators import IndicatorKind, Indicators
from sketches.seasonality import DAY, WEEKEND

_LEVER = 15
"""The events of working days for each one of a weekend, at most."""
_NOISE_OF_BINS = 3
"""Standard errors. A number's many bins only add what its location and spread do not show."""


def room_for_unseen_days(indicators: Indicators, history: History) -> Floats:
    """By cell, in standard deviations. Infinite without a whole working day to go by."""
    blocks = np.flatnonzero((history.slots < WEEKEND) & ~history.holes)
    # Whole days, in which the daily swing cancels. The first one alone too, since a shift may have followed.
    days = len(blocks) * history.block // DAY
    periods = (history.tallies[blocks[: own * DAY // history.block]] for own in (min(days, 1), days))
    return np.minimum(*(_room(indicators, own.sum(axis=0, dtype=np.float64)) for own in periods))


def _room(indicators: Indicators, tallies: Floats) -> Floats:
    by_cell = indicators.bins.sum(tallies[: indicators.bins.size])
    events, rows = (np.maximum(own, 1)[indicators.cell] for own in (by_cell, indicators.rows))
    means, error = indicators.means, np.sqrt(1 / events + 1 / rows)
    variances = np.where(indicators.is_moment, indicators.variances, means * (1 - means))
    apart = abs(tallies / events - means) / np.sqrt(np.maximum(variances, 1 / rows))
    is_detail = indicators.numeric[indicators.cell] & ~indicators.is_moment
    apart = (apart - _NOISE_OF_BINS * error * is_detail).clip(0) + error
    room = np.where(by_cell > 0, 0, np.inf)
    shifts = np.flatnonzero(indicators.usable & (indicators.kind < IndicatorKind.MISSING))
    np.maximum.at(room, indicators.cell[shifts], _LEVER * apart[shifts])
    return room
