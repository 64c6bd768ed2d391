"""How far a measure swings from one period to the next, beyond the chance of independent labels.

Only differences between neighbours count, so the level is never learned. The two largest are left out, since
a step makes them, and so is the slope of a ramp.
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from sketches.columns import Floats

_OF_A_STEP = 2
_SURPRISING, _BY_CHANCE = 2.706, 0.1
"""A squared difference, in variances, and how often independent labels pass it."""
_LEAST_SURPRISES = 0.2
"""A few incidents in a quiet history are no swing."""
_DOUBT = 6e-3
_CAP, _MEAN_UNDER_CAP = 4.0, 0.9205
"""Huber's scale: no difference counts for more than two deviations."""
_ROUNDS = 16
_LATEST = 14


class Measured(NamedTuple):
    labels: int
    value: float
    variance: float
    """Were the labels independent."""


def shows_bursts(histories: Sequence[Sequence[Measured]]) -> bool:
    """Whether any is surely too restless for independent labels. Each has equal periods, in order."""
    for periods in (own for own in histories if len(own) > _OF_A_STEP + 1):
        changes, chance = _changes(periods)
        centred = changes - median(changes.tolist())
        ratios = np.sort(np.minimum(changes**2, centred**2) / chance)[:-_OF_A_STEP]
        surprises = int((ratios > _SURPRISING).sum())
        is_common = surprises >= _LEAST_SURPRISES * len(ratios)
        if is_common and bdtrc(surprises - 1, len(ratios), _BY_CHANCE) < _DOUBT / len(histories):
            return True
    return False


def swing_of(periods: Sequence[Measured]) -> float:
    """Over a number of labels, it is the variance that bursts add to their measure."""
    if len(periods) <= _OF_A_STEP + 1:
        return 0.0
    changes, chance = _changes(periods)
    squares = (changes - median(changes.tolist())) ** 2
    # The two largest are taken to be like the next, since to drop them would understate a true swing.
    squares = np.minimum(squares, np.sort(squares)[-_OF_A_STEP - 1])
    low, high = 0.0, float(squares.max())
    for _ in range(_ROUNDS):
        extra = (low + high) / 2
        is_too_small = np.minimum(squares / (chance + 2 * extra), _CAP).mean() > _MEAN_UNDER_CAP
        low, high = (extra, high) if is_too_small else (low, extra)
    return low * median(own.labels for own in periods[-_LATEST:])


def widened(error: float, swing: float, labels: float) -> float:
    """The standard error of a figure on so many labels, given that of independent ones."""
    return math.sqrt(error**2 + swing / labels)


def _changes(periods: Sequence[Measured]) -> tuple[Floats, Floats]:
    """From each period to the next, with the variance that chance gives them."""
    _, values, variances = np.array(periods, np.float64).T
    return np.diff(values), variances[1:] + variances[:-1]
