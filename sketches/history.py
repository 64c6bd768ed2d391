"""A history of scores to learn from, in memory that does not grow with its length or its events."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketches.columns import Flags, Integers
from sketches.scores import Scores
from sketches.seasons import DAY, HOUR
from sketches.sketch import Series

_MOST_NUMBERS = 6_000_000
_LEAST_KEPT = 35 * DAY
_LONGEST_SILENCE = 8 * DAY
_PARTS_OF_AN_HOUR = (60, 30, 12, 6, 4, 2, 1)


class Timeline(NamedTuple):
    """Blocks in time order. Empty ones are included, except in a silence of more than eight days."""

    starts: Integers
    """In milliseconds."""
    tallies: NDArray[np.float32]
    """By block and score."""
    events: Integers
    excluded: Flags


def block_length(scores: Scores, bucket: int) -> int:
    """The shortest whole number of buckets of which five weeks can be held. An hour is always fine."""
    lengths = [-(-HOUR // parts // bucket) * bucket for parts in _PARTS_OF_AN_HOUR]
    return next((n for n in lengths if _LEAST_KEPT // n * scores.size <= _MOST_NUMBERS), lengths[-1])


class History:
    """Takes blocks in any order, and any of them more than once. Of a long history it keeps the end."""

    def __init__(self, scores: Scores, block: int) -> None:
        self.scores = scores
        self.block = block
        """In milliseconds. Block b begins at b × block."""
        self.room = max(_MOST_NUMBERS // scores.size, _LEAST_KEPT // block)
        self._tallies: dict[int, NDArray[np.float32]] = {}
        self._events: dict[int, int] = {}

    def add(self, numbers: Iterable[int], series: Series) -> None:
        tallies = self.scores.tally(series).astype(np.float32)
        for number, tally, events in zip(numbers, tallies, series.events.tolist(), strict=True):
            if tally.any():
                self._tallies[number] = self._tallies.get(number, 0) + tally
                self._events[number] = self._events.get(number, 0) + events
        if len(self._tallies) > 1.25 * self.room:
            for number in sorted(self._tallies)[: -self.room]:
                del self._tallies[number], self._events[number]

    def timeline(self, exclude: Sequence[tuple[int, int]] = ()) -> Timeline:
        """Blocks that touch an excluded period are emptied."""

        def is_excluded(numbers: Integers) -> Flags:
            touches = [(numbers * self.block < b) & ((numbers + 1) * self.block > a) for a, b in exclude]
            return np.any([np.zeros(len(numbers), bool), *touches], axis=0)  # type: ignore[no-any-return]

        filled = np.array(sorted(self._tallies), np.int64)
        filled = filled[~is_excluded(filled)]
        gaps = np.diff(filled, append=filled[-1:] + 1)
        lengths = np.where((gaps - 1) * self.block > _LONGEST_SILENCE, 1, gaps)
        kept = np.cumsum(lengths[::-1])[::-1] <= self.room
        filled, lengths = filled[kept], lengths[kept]
        rows = np.cumsum(lengths) - lengths
        numbers = np.repeat(filled - rows, lengths) + np.arange(lengths.sum())
        tallies = np.zeros((len(numbers), self.scores.size), np.float32)
        events = np.zeros(len(numbers), np.int64)
        for row, number in zip(rows.tolist(), filled.tolist(), strict=True):
            tallies[row], events[row] = self._tallies[number], self._events[number]
        return Timeline(numbers * self.block, tallies, events, is_excluded(numbers))
