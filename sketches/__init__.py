"""Drift statistics from mergeable counters. No I/O and no clock: numpy and scipy are all it needs."""

from sketches.building import Recipe, build_from_chunks, build_reference
from sketches.reference import Reference
from sketches.sketch import Series, Sketch, merge
from sketches.statistics import Statistics

__all__ = [
    "Recipe",
    "Reference",
    "Series",
    "Sketch",
    "Statistics",
    "build_from_chunks",
    "build_reference",
    "merge",
]
