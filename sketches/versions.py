"""Which model versions a sketch keeps. The field may hold anything, so they have a cap."""

from collections.abc import Iterable, Mapping

import numpy as np

from sketches.columns import Integers
from sketches.layout import BinRanges

MOST_VERSIONS = 32
LEAST_EVENTS = 20
"""A name with fewer is a stray, such as a request id: it is counted, but neither judged nor shown."""


def merge_versions(parts: Iterable[Mapping[str, Integers]], features: int) -> dict[str, Integers]:
    """Up to the cap, exact in any order. Past it, the parts should come oldest first.

    Half of the places then go to the busiest, and the rest to those heard from last, strays after all others.
    By traffic alone, yesterday's versions would keep out today's, and a new one could never gather any.
    """
    merged: dict[str, Integers] = {}
    last_part: dict[str, int] = {}
    for position, part in enumerate(parts):
        for name, counts in part.items():
            # The order of the keys is all that the next merge knows of which were heard from last.
            merged[name] = merged.pop(name) + counts if name in merged else counts
            last_part[name] = position
    if len(merged) <= MOST_VERSIONS:
        return merged
    traffic = dict(zip(merged, np.array(list(merged.values())).sum(axis=1).tolist(), strict=True))
    enough = LEAST_EVENTS * features
    busiest = {name for name in busiest_first(traffic)[: MOST_VERSIONS // 2] if traffic[name] >= enough}
    ranked = sorted(
        merged, key=lambda name: (name in busiest, min(traffic[name], enough), last_part[name], traffic[name])
    )
    kept = set(ranked[-MOST_VERSIONS:])
    return {name: counts for name, counts in merged.items() if name in kept}


def without_strays(versions: Mapping[str, Integers], coarse: BinRanges) -> dict[str, Integers]:
    """In the order of their names."""
    return {
        name: versions[name]
        for name in by_name(versions)
        if events_of(versions[name], coarse) >= LEAST_EVENTS
    }


def events_of(counts: Integers, coarse: BinRanges) -> Integers:
    """Along the last axis. Requests and responses may come apart, so the fullest feature tells."""
    return coarse.sum(counts).max(axis=-1)  # type: ignore[no-any-return]


def busiest_first(traffic: Mapping[str, int]) -> list[str]:
    return sorted(traffic, key=lambda name: (-traffic[name], name))


def by_name(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (len(name), name))  # v10 follows v9.
