"""Finds the features that may tell the time of day, by their values alone: names can be anything."""

import numpy as np

from sketches.bins import VALID, Bins, CategoricalBins, NumericBins
from sketches.columns import Flags
from sketches.reference import Reference

_HOURS = 24
_FEWEST_VALUES = 7
_FULLEST = 0.3


def may_tell_time(reference: Reference) -> Flags:
    """By feature: an hour, or its sine. That is 7 to 24 values from -1 to 24, of which none prevails."""
    layout, found = reference.layout, []
    for position, feature in enumerate(layout.features):
        counts = reference.baseline.counts[layout.fine[position]][VALID]
        is_even = np.count_nonzero(counts) >= _FEWEST_VALUES and counts.max() <= _FULLEST * counts.sum()
        found.append(is_even and np.count_nonzero(counts) <= _HOURS and _fits_a_clock(feature.bins))
    return np.array(found, np.bool_)


def _fits_a_clock(bins: Bins) -> bool:
    if isinstance(bins, NumericBins):
        return round(bins.edges[0]) >= -1 and round(bins.edges[-1]) <= _HOURS
    return isinstance(bins, CategoricalBins) and all(
        len(level) <= 2 and level.isdecimal() and int(level) <= _HOURS for level in bins.levels
    )
