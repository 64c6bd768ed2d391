"""Finds the features that may tell the time of day, by their values alone: names can be anything."""

import numpy as np

from sketches.bins import VALID, Bins, CategoricalBins, NumericBins
from sketches.columns import Flags, Integers
from sketches.reference import Reference

_HOURS = 24
_DAYS = (_HOURS, 24 * 60, 2400, 24 * 3600)
"""In hours, in minutes, as a clock's digits, and in seconds."""
_FEWEST_VALUES = 7
_FULLEST = 0.3


def may_tell_time(reference: Reference) -> Flags:
    """By feature."""
    layout, counts = reference.layout, reference.baseline.counts
    by_feature = ((own.bins, counts[layout.fine[i]][VALID]) for i, own in enumerate(layout.features))
    return np.array([_is_an_hour(*own) or _spans_a_day(*own) for own in by_feature], np.bool_)


def _is_an_hour(bins: Bins, counts: Integers) -> bool:
    """Or its sine. That is 7 to 24 values from -1 to 24, of which none prevails."""
    is_even = _FEWEST_VALUES <= np.count_nonzero(counts) <= _HOURS and counts.max() <= _FULLEST * counts.sum()
    return bool(is_even and _fits_a_clock(bins))


def _spans_a_day(bins: Bins, counts: Integers) -> bool:
    """From zero up to the evening, with its median in the daytime, as no skewed amount has."""
    if not isinstance(bins, NumericBins) or round(bins.edges[0]) < 0:
        return False
    median = np.take(bins.edges, np.searchsorted(np.cumsum(counts), counts.sum() / 2), mode="clip")
    return any(0.75 * day < round(bins.edges[-1]) <= day and 0.35 < median / day < 0.75 for day in _DAYS)


def _fits_a_clock(bins: Bins) -> bool:
    if isinstance(bins, NumericBins):
        return round(bins.edges[0]) >= -1 and round(bins.edges[-1]) <= _HOURS
    return isinstance(bins, CategoricalBins) and all(
        len(level) <= 2 and level.isdecimal() and int(level) <= _HOURS for level in bins.levels
    )
