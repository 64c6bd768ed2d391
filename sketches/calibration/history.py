"""A history of indicators to learn from, in memory that does not grow with its length or its events."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sketches import seasonality
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.cusum.indicators import Indicators
from sketches.seasonality import DAY, HOUR
from sketches.sketch import Series

Periods: TypeAlias = Sequence[tuple[int, int]]
"""Each from one time up to another."""

NUMBERS_AT_ONCE = 400_000
TWO_WEEKS = 13
"""Days: enough to see each day of the week twice, if the first or the last is cut short."""

_MOST_NUMBERS = 6_000_000
_LEAST_KEPT = 35 * DAY
_LONGEST_SILENCE = 8 * DAY
_STRAY_SHARE = 0.001
_EVENTS_OF_A_GAP = 20
_BY_BLOCK = "starts", "slots", "tallies", "events", "excluded"
_PARTS_OF_AN_HOUR = (60, 30, 12, 6, 4, 2, 1)


@dataclass(frozen=True)
class History:
    """Blocks in time order. Empty ones are included, except in a silence of more than eight days."""

    block: int
    """In milliseconds, like `starts`."""
    starts: Integers
    slots: Indices
    tallies: NDArray[np.float32]
    """By block and indicator."""
    events: Integers
    excluded: Flags
    spoiled: tuple[Flags, Indices] | None = None
    """By block and feature: left out for that feature alone. With each indicator's feature."""

    @classmethod
    def of_traffic(
        cls, block: int, events: Mapping[int, int], slots: Callable[[Integers], Indices]
    ) -> "History":
        """Without indicators, from the events in the blocks that begin at some times. The rest are holes."""
        starts = np.arange(min(events, default=0), max(events, default=-1) + 1, block)
        counts = np.array([events.get(start, -1) for start in starts.tolist()], np.int64)
        return cls(
            block, starts, slots(starts), np.zeros((len(starts), 0), np.float32), counts.clip(0), counts < 0
        )

    def since(self, row: int) -> "History":
        spoiled = self.spoiled and (self.spoiled[0][row:], self.spoiled[1])
        return replace(self, **{name: getattr(self, name)[row:] for name in _BY_BLOCK}, spoiled=spoiled)

    def during(self, periods: Periods) -> Flags:
        return _touching(self.starts, self.block, periods)

    def without(self, indicators: Indicators, periods: Mapping[str, Periods]) -> "History":
        """Leaves out some periods of single features, whose trouble says nothing of the others."""
        spoiled = np.array([self.during(periods.get(name, ())) for name in indicators.layout.names]).T
        if not spoiled.any():
            return self
        owners = indicators.cell % indicators.shape[1]
        spoiled |= self.spoiled[0] if self.spoiled else False
        return replace(self, tallies=self.tallies * ~spoiled[:, owners], spoiled=(spoiled, owners))

    def days_of(self, indicators: Indicators) -> Floats:
        """By cell."""
        lost = self.spoiled[0][~self.holes].sum(axis=0) if self.spoiled else np.zeros(indicators.shape[1])
        return np.tile(self.days - lost * self.block / DAY, indicators.shape[0])

    @cached_property
    def local_days(self) -> Indices:
        """The day of each block, from zero."""
        return np.cumsum(np.r_[False, (np.diff(self.slots // 24) != 0) | (np.diff(self.starts) > DAY)])

    @cached_property
    def gaps(self) -> Flags:
        """The empty hours that are an outage or a hole in the file, as against a quiet night."""
        kept = ~self.excluded
        _, first, hour = np.unique(self.starts[kept] // HOUR, return_index=True, return_inverse=True)
        events, slots = np.bincount(hour, self.events[kept]), self.slots[kept][first]
        usual = _group_means(events, seasonality.hour_term(slots))
        if kept.sum() * self.block >= TWO_WEEKS * DAY:
            usual = np.minimum(usual, _group_means(events, slots))
        silence = np.cumsum(events > 0)
        missed = np.bincount(silence, usual * (events == 0))[silence]
        gaps = np.zeros(len(kept), bool)
        gaps[kept] = ((events == 0) & (missed >= _EVENTS_OF_A_GAP))[hour]
        return gaps

    @cached_property
    def holes(self) -> Flags:
        return self.excluded | self.gaps

    @property
    def days(self) -> float:
        return float((~self.holes).sum() * self.block / DAY)

    @cached_property
    def folds(self) -> Indices:
        """Parts to hold out in turn: weeks or, where there are not two of those, days."""
        days: Indices = (np.cumsum(~self.holes) - 1).clip(0) * self.block // DAY
        return days // 7 % 4 if self.days >= TWO_WEEKS else days % 7

    def windows(self, values: NDArray[np.float32], blocks: int) -> Iterator[Floats]:
        """The sums over rolling windows, some at a time. Those with holes are left out: they are skewed."""
        ends = np.arange(blocks, len(values) + 1, max(min(blocks // 12, HOUR // self.block), 1))
        ends = ends[rolling(self.holes.astype(np.float64), blocks)[ends - blocks] <= 0.1 * blocks]
        spoiled, owners = self.spoiled or (self.holes[:, np.newaxis], np.zeros(values.shape[1], np.intp))
        is_whole = rolling(spoiled.astype(np.float64), blocks) <= 0.1 * blocks
        window, first, last = np.zeros(values.shape[1]), 0, 0
        step = max(NUMBERS_AT_ONCE // len(window), 1)
        for part in (ends[start : start + step] for start in range(0, len(ends), step)):
            windows = np.zeros((len(part), len(window)))
            for row, end in enumerate(part.tolist()):
                window += values[last:end].sum(axis=0, dtype=np.float64)
                window -= values[first : end - blocks].sum(axis=0, dtype=np.float64)
                windows[row], first, last = window, end - blocks, end
            yield windows * is_whole[part - blocks][:, owners[: len(window)]]


def block_length(indicators: Indicators, bucket: int) -> int:
    """The shortest whole number of buckets of which five weeks can be held. An hour is always fine."""
    lengths = [-(-HOUR // parts // bucket) * bucket for parts in _PARTS_OF_AN_HOUR]
    return next((n for n in lengths if _LEAST_KEPT // n * indicators.size <= _MOST_NUMBERS), lengths[-1])


class HistoryBuilder:
    """Takes blocks in any order, and any of them more than once. Of a long history it keeps the end."""

    def __init__(self, indicators: Indicators, block: int, exclude: Periods = ()) -> None:
        """Block b begins at b × `block` milliseconds. One that touches an excluded period is passed over."""
        self.indicators, self.block, self.exclude = indicators, block, exclude
        self._room = max(_MOST_NUMBERS // indicators.size, _LEAST_KEPT // block)
        self._tallies: dict[int, NDArray[np.float32]] = {}
        self._events: dict[int, int] = {}
        self.span: tuple[int, int] | None = None
        """The times between which it was given events, excluded or not."""

    def add(self, numbers: Iterable[int], series: Series) -> None:
        tallies, blocks = self.indicators.tally(series).astype(np.float32), np.fromiter(numbers, np.int64)
        is_filled = tallies.any(axis=1) | (series.events > 0)  # Another version's events are only volume.
        if len(starts := blocks[is_filled] * self.block):
            ends = [int(starts.min()), int(starts.max()) + self.block, *(self.span or ())]
            self.span = min(ends), max(ends)
        for row in np.flatnonzero(is_filled & ~self._is_excluded(blocks)).tolist():
            number = int(blocks[row])
            self._tallies[number] = self._tallies.get(number, 0) + tallies[row]
            self._events[number] = self._events.get(number, 0) + int(series.events[row])
        if len(self._tallies) > 1.25 * self._room:
            for number in sorted(self._tallies)[: -self._room]:
                del self._tallies[number], self._events[number]

    def build(self, slots: Callable[[Integers], Indices]) -> History:
        """`slots` gives the hour of the week at each of some times."""
        filled = np.array(sorted(self._tallies), np.int64)
        counts = np.array([self._events[number] for number in filled.tolist()], np.int64)
        island = np.cumsum(self._steps(filled)[::-1] == 0)[::-1]
        is_stray = np.bincount(island, counts)[island] < _STRAY_SHARE * counts.sum()  # Wrong timestamps.
        filled = filled[~is_stray]
        lengths = self._steps(filled).clip(1)
        kept = np.cumsum(lengths[::-1])[::-1] <= self._room
        filled, lengths = filled[kept], lengths[kept]
        rows = np.cumsum(lengths) - lengths
        numbers = np.repeat(filled - rows, lengths) + np.arange(lengths.sum())
        tallies = np.zeros((len(numbers), self.indicators.size), np.float32)
        events = np.zeros(len(numbers), np.int64)
        for row, number in zip(rows.tolist(), filled.tolist(), strict=True):
            tallies[row], events[row] = self._tallies[number], self._events[number]
        starts = numbers * self.block
        return History(self.block, starts, slots(starts), tallies, events, self._is_excluded(numbers))

    def _steps(self, numbers: Integers) -> Integers:
        """From each block to the next. Zero at the end, and before a long silence."""
        steps = np.diff(numbers, append=numbers[-1:])
        return np.where((steps - 1) * self.block > _LONGEST_SILENCE, 0, steps)

    def _is_excluded(self, numbers: Integers) -> Flags:
        return _touching(numbers * self.block, self.block, self.exclude)


def in_parts(columns: Indices, rows: int) -> Iterator[Indices]:
    """As many at a time as keep the arrays small."""
    step = max(NUMBERS_AT_ONCE // rows, 1)
    return (columns[start : start + step] for start in range(0, len(columns), step))


def _touching(starts: Integers, block: int, periods: Periods) -> Flags:
    touching = np.zeros(len(starts), bool)
    for start, stop in periods:
        touching |= (starts < stop) & (starts + block > start)
    return touching


def rolling(values: Floats, length: int) -> Floats:
    """The sums of all runs of `length` rows."""
    sums = np.cumsum(np.concatenate([np.zeros_like(values[:1]), values]), axis=0)
    return sums[length:] - sums[:-length]


def _group_means(values: NDArray[np.generic], groups: Indices) -> Floats:
    return np.bincount(groups, values.astype(np.float64))[groups] / np.bincount(groups)[groups]
