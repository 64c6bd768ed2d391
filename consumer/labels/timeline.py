"""The labels that alerts rest on, by the step in which their predictions were made.

They wait in `Arrivals` until the step in which they came is tested, and only then enter the `LabelTimeline`.
So a test never sees a label from its own future, however far the join has run ahead.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from consumer.labels.entries import Entries
from consumer.labels.grouping import distinct
from consumer.labels.layout import LabelLayout
from consumer.labels.pages import SparsePages
from consumer.labels.sparse import SparseCounts
from consumer.state.labels import NEVER
from sketches.columns import Indices, Integers
from sketches.performance.scorer import LABELLED

_STEPS_IN_PAGE = 16


class TimeRange(NamedTuple):
    """Of prediction time. It does not include `stop`."""

    start: int
    stop: int

    def overlaps(self, other: "TimeRange") -> bool:
        return self.start < other.stop and other.start < self.stop

    def widened(self, step: int) -> "TimeRange":
        """To whole steps."""
        return TimeRange(self.start // step * step, -(-self.stop // step) * step)

    def without(self, others: Iterable["TimeRange"]) -> list["TimeRange"]:
        left, start = [], self.start
        for other in sorted(others):
            left.append(TimeRange(start, min(other.start, self.stop)))
            start = max(start, other.stop)
        return [part for part in [*left, TimeRange(start, self.stop)] if part.start < part.stop]


ALWAYS = TimeRange(NEVER, -NEVER)


@dataclass(frozen=True)
class StepPages(SparsePages):
    """Cells are numbered by step of prediction, line and counter."""

    layout: LabelLayout

    @property
    def cells_in_step(self) -> int:
        return self.layout.lines * self.layout.scorer.width

    def by_line(self, counts: SparseCounts) -> Integers:
        total = np.zeros(self.cells_in_step, np.int64)
        np.add.at(total, counts.cells % len(total), counts.values)
        return total.reshape(self.layout.lines, -1)

    def within(self, counts: SparseCounts, period: TimeRange) -> SparseCounts:
        """The steps that begin in the period."""
        cells = (-(-time // self.layout.step) * self.cells_in_step for time in period)
        return counts.between(*(min(max(cell, NEVER), -NEVER) for cell in cells))

    def within_any(self, counts: SparseCounts, periods: Iterable[TimeRange]) -> SparseCounts:
        """The periods may overlap."""
        outside = ALWAYS.without(periods)
        return SparseCounts.joined(self.within(counts, period) for period in ALWAYS.without(outside))

    def converted(self, counts: SparseCounts, source: LabelLayout) -> SparseCounts:
        """From another layout of the same model. What fits no one step goes to step 0, long past."""
        scorer, (rows, old_cell) = self.layout.scorer, np.divmod(counts.cells, source.scorer.width)
        steps, old_line = np.divmod(rows, source.lines)
        line = _inverse(self.layout.lines_in(source), source.lines)[old_line]
        cell = _inverse(scorer.cells_in(source.scorer), source.scorer.width)[old_cell]
        steps = steps * source.step // self.layout.step * (self.layout.step % source.step == 0)
        cells = (steps * self.layout.lines + line) * scorer.width + cell
        return SparseCounts.summed([SparseCounts(cells, counts.values).where((line >= 0) & (cell >= 0))])


class Arrivals(StepPages):
    """A page for each step in which labels came, or predictions were made, until it has been tested."""

    def add(self, parts: Sequence[Entries], untested: int = NEVER) -> None:
        """Labels that are too late for their step's test join the first step that is still to be tested."""
        if not (parts := [part for part in parts if len(part.made)]):
            return
        length = self.layout.step
        arrived = [np.maximum(part.arrived // length, untested) for part in parts]
        steps, step_places = _ranked(arrived)
        lags, lag_places = _ranked([p.made // length - own for p, own in zip(parts, arrived, strict=True)])
        scorer, size = self.layout.scorer, self.cells_in_step
        amounts: list[tuple[Any, Integers | int]] = []
        for part, step, lag in zip(parts, step_places, lag_places, strict=True):
            start = (step * len(lags) + lag) * size + part.line * scorer.width
            tested = part.terms if scorer.stakes else filter(scorer.is_tested, part.terms)
            amounts += [(start + term.cell, term.amount) for term in tested]
        added = {}
        for place, counts in SparseCounts.summed(amounts).paged(len(lags) * size).items():
            rows, cells = np.divmod(counts.cells, size)
            made = steps[place] + lags[rows - place * len(lags)]
            added[int(steps[place])] = SparseCounts(made * size + cells, counts.values)
        self.add_pages(added)

    def move(self, page: int, to: int) -> None:
        if page in self.pages and page != to:
            self.add_pages({to: next(self.load([page]))})
            self.forget({page})

    def take_over(self, source: StepPages, pages: Sequence[int]) -> None:
        for page, counts in zip(pages, source.load(pages), strict=True):
            step = page * source.layout.step // self.layout.step
            self.add_pages({step: self.converted(counts, source.layout)})


@dataclass(frozen=True)
class LabelTimeline(StepPages):
    """Counters of the steps that have been tested."""

    _read: dict[int, SparseCounts] = field(default_factory=dict, init=False)
    _totals: dict[int, SparseCounts] = field(default_factory=dict, init=False)
    _unsorted: list[SparseCounts] = field(default_factory=list, init=False)
    _changed: set[int] = field(default_factory=set, init=False)

    @property
    def kept_from(self) -> int:
        """Predictions before this time may have been let go of."""
        return min(self.pages) * _STEPS_IN_PAGE * self.layout.step if self.pages else NEVER

    def add(self, counts: SparseCounts) -> None:
        self._unsorted.append(counts)

    def save(self, oldest: int) -> None:
        """Lets go of the predictions before that time."""
        self._sort()
        first = oldest // self.layout.step // _STEPS_IN_PAGE
        for page in (page for page in self._changed if page >= first):
            self.put(page, self._read[page])
        self.forget_before(first)

    def total(self, period: TimeRange) -> Integers:
        """By line."""
        total = self.by_line(SparseCounts())
        for page in self._pages_of(period):
            counts = self.within(self._read[page], period)
            if len(counts.cells) < len(self._read[page].cells):
                total += self.by_line(counts)
                continue
            if page not in self._totals:
                self._totals[page] = SparseCounts.of(self.by_line(counts))
            total.ravel()[self._totals[page].cells] += self._totals[page].values
        return total

    def stored_total(self, periods: Sequence[TimeRange]) -> Integers:
        """By line, of what has been saved. It holds one page at a time, so the periods may be years long."""
        length, total = _STEPS_IN_PAGE * self.layout.step, self.by_line(SparseCounts())
        spans = {page: TimeRange(page * length, (page + 1) * length) for page in self.pages}
        for counts in self.load([page for page, span in spans.items() if any(map(span.overlaps, periods))]):
            total += self.by_line(self.within_any(counts, periods))
        return total

    def labelled(self, period: TimeRange, line: int = 0) -> TimeRange | None:
        """From the first step in it that has labels to the last."""
        starts, _ = self.labels_by_step(period, line)
        return TimeRange(int(starts[0]), int(starts[-1]) + self.layout.step) if len(starts) else None

    def labels_by_step(self, period: TimeRange, line: int = 0) -> tuple[Integers, Integers]:
        """The start of each step that has any, and their number."""
        counts = self._of(period, line)
        counts = counts.where(counts.cells % self.layout.scorer.width == LABELLED)
        return counts.cells // self.cells_in_step * self.layout.step, counts.values

    def blocks(
        self, period: TimeRange, line: int, least: float, most: int
    ) -> tuple[list[TimeRange], Integers]:
        """Up to `most` runs of steps with about `least` labels or more, and the line's counters in each."""
        counts, width, length = self._of(period, line), self.layout.scorer.width, self.layout.step
        steps, cells = counts.cells // self.cells_in_step, counts.cells % width
        filled, labels = steps[cells == LABELLED], counts.values[cells == LABELLED].clip(0)
        if not len(filled):
            return [], np.zeros((0, width), np.int64)
        size = max(least, labels.sum() / most if len(filled) > most else 0)
        firsts = np.flatnonzero(np.diff((np.cumsum(labels) - labels) // size, prepend=-1))
        starts, stops = filled[firsts], filled[np.r_[firsts[1:], len(filled)] - 1] + 1
        found, inside = np.zeros((len(starts), width), np.int64), (steps >= starts[0]) & (steps < stops[-1])
        block = np.searchsorted(starts, steps[inside], side="right") - 1
        np.add.at(found.ravel(), block * width + cells[inside], counts.values[inside])
        return list(map(TimeRange, (starts * length).tolist(), (stops * length).tolist())), found

    def take_over(self, source: StepPages, pages: Sequence[int]) -> None:
        for counts in source.load(pages):
            self.add_pages(self.converted(counts, source.layout).paged(_STEPS_IN_PAGE * self.cells_in_step))

    def _of(self, period: TimeRange, line: int) -> SparseCounts:
        parts, width = [], self.layout.scorer.width
        for page in self._pages_of(period):
            steps = np.arange(page * _STEPS_IN_PAGE, (page + 1) * _STEPS_IN_PAGE)
            parts.append(self._read[page].runs(steps * self.cells_in_step + line * width, width))
        return self.within(SparseCounts.joined(parts), period)

    def _pages_of(self, period: TimeRange) -> list[int]:
        """They are read, and up to date."""
        self._sort()
        first, last = (time // self.layout.step // _STEPS_IN_PAGE for time in period)
        pages = sorted(page for page in self.pages | self._changed if first <= page <= last)
        self._fetch(pages)
        return pages

    def _sort(self) -> None:
        if not self._unsorted:
            return
        added = SparseCounts.summed(self._unsorted).paged(_STEPS_IN_PAGE * self.cells_in_step)
        self._fetch(added)
        for page, counts in added.items():
            self._read[page] = SparseCounts.summed([self._read[page], counts])
            self._totals.pop(page, None)
        self._changed.update(added)
        self._unsorted.clear()

    def _fetch(self, pages: Iterable[int]) -> None:
        unread = [page for page in pages if page not in self._read]
        self._read.update(zip(unread, self.load(unread), strict=True))


def _inverse(places: Indices, size: int) -> Indices:
    """For each of `size` places, the position that names it; negative where none does."""
    found = np.full(size, -1)
    found[places[places >= 0]] = np.flatnonzero(places >= 0)
    return found


def _ranked(parts: Sequence[Integers]) -> tuple[Integers, list[Integers]]:
    """The numbers that occur, and the place of each among them."""
    found = np.unique(np.concatenate([distinct(part) for part in parts]))
    has_gaps = found[-1] - found[0] >= len(found)
    return found, [np.searchsorted(found, part) if has_gaps else part - found[0] for part in parts]
