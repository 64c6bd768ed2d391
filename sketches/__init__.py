"""Drift statistics from mergeable counters. No I/O and no clock: numpy and scipy are all it needs."""

from sketches.battery import Statistics
from sketches.building import Recipe, build_from_chunks, build_reference
from sketches.reference import Reference
from sketches.sketch import Series, Sketch, merge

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
