"""Performance counters in the store, by slot of time and by line (the whole, a slice, the challenger)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from consumer.labels.entries import Entries
from consumer.labels.layout import LabelLayout
from consumer.labels.pages import SparsePages
from consumer.labels.sparse import SparseCounts
from consumer.labels.timeline import Arrivals, LabelTimeline
from consumer.state.labels import EarlierModel
from consumer.store.transaction import Transaction
from sketches.columns import Integers

_SLOTS_IN_PAGE = 32


@dataclass(frozen=True)
class CounterPages(SparsePages):
    """A page for each run of slots of time."""

    span: int
    """The length of a slot."""
    shape: tuple[int, int, int]
    """Of a page: slots, lines and cells."""

    def add(self, parts: Sequence[Entries]) -> None:
        """Each row goes to the slot of its prediction."""
        (_, height, width), size = self.shape, math.prod(self.shape)
        amounts: list[tuple[Any, Integers | int]] = []
        for part in parts:
            start = (part.made // self.span * height + part.line) * width
            amounts += [(start + term.cell, term.amount) for term in part.terms]
        paged = SparseCounts.summed(amounts).paged(size)
        self.add_pages({page: own._replace(cells=own.cells - page * size) for page, own in paged.items()})

    def add_counts(self, times: Integers, counts: Integers) -> None:
        """Counters by line and cell, each to the slot of its time."""
        pages, slots = np.divmod(times // self.span, self.shape[0])
        added = {page: np.zeros(self.shape, np.int64) for page in set(pages.tolist())}
        for page, slot, own in zip(pages.tolist(), slots, counts, strict=True):
            added[page][slot] += own
        self.add_pages({page: SparseCounts.of(own) for page, own in added.items()})

    def read(self, start: int, stop: int) -> Iterator[tuple[int, Integers]]:
        """Runs of slots: the number of the first, and counters by slot, line and cell."""
        slots = self.shape[0]
        pages = sorted(page for page in self.pages if start // slots <= page and page * slots < stop)
        for page, (cells, values) in zip(pages, self.load(pages), strict=True):
            counts = np.zeros(self.shape, np.int64)
            counts.ravel()[cells] = values
            first = max(start, page * slots)
            yield first, counts[first - page * slots : stop - page * slots]

    def total(self, start: int, stop: int) -> Integers:
        return sum(
            (counts.sum(axis=0) for _, counts in self.read(start, stop)), np.zeros(self.shape[1:], np.int64)
        )

    def expire(self, time: int) -> None:
        """Lets go of the pages that lie wholly before that time."""
        self.forget_before(time // self.span // self.shape[0])


class PerformanceCounters:
    """The same entries, kept several ways. Whoever stores `pages` must guard it: it vouches for them all."""

    periods_of_history = 4096

    def __init__(self, transaction: Transaction, layout: LabelLayout, pages: dict[str, set[int]]) -> None:
        def series(name: str, span: int, slots: int, height: int) -> CounterPages:
            shape = slots, height, layout.scorer.width
            return CounterPages(
                transaction, f"{layout.prefix}{name}/", pages.setdefault(name, set()), span, shape
            )

        spec = layout.spec
        self.buckets = series("bucket", spec.bucket, _SLOTS_IN_PAGE, 1)
        """The whole population, for the drift windows."""
        self.periods = series("period", layout.period, 1, layout.lines)
        self.history = series("history", layout.period, _SLOTS_IN_PAGE, 1)
        self.arrivals, self.timeline = _steps(transaction, layout, layout.prefix, pages)
        self._kept = [
            (self.buckets, -(-spec.retention.window // spec.bucket)),
            (self.periods, -(-spec.retention.performance_window // layout.period)),
            (self.history, self.periods_of_history),
        ]

    def add(self, parts: Sequence[Entries], now: int, untested: int) -> None:
        self.arrivals.add(parts, untested)
        whole = [part for part in parts if part.is_whole]
        for series, kept in self._kept:
            oldest = (now // series.span - kept) * series.span
            own = parts if series is self.periods else whole
            series.add([part.where(part.made >= oldest) for part in own])

    def expire(self, now: int) -> None:
        for series, kept in self._kept:
            series.expire(now - kept * series.span)


def earlier_history(transaction: Transaction, layout: LabelLayout, model: EarlierModel) -> CounterPages:
    """What reports show of an earlier model: the whole population, by period. `layout` has its baseline."""
    shape = _SLOTS_IN_PAGE, 1, layout.scorer.width
    return CounterPages(transaction, f"{earlier_key(layout, model)}/", model.pages, layout.period, shape)


def earlier_steps(
    transaction: Transaction, layout: LabelLayout, model: EarlierModel
) -> tuple[Arrivals, LabelTimeline]:
    """What alerts on an earlier model rest on. `layout` has its baseline."""
    return _steps(transaction, layout, f"{earlier_key(layout, model)}/", model.step_pages)


def add_to_earlier(
    transaction: Transaction, layout: LabelLayout, model: EarlierModel, parts: Sequence[Entries]
) -> None:
    whole = [part for part in parts if part.is_whole]
    earlier_history(transaction, layout, model).add(whole)
    earlier_steps(transaction, layout, model)[0].add(whole)


def earlier_key(layout: LabelLayout, model: EarlierModel) -> str:
    """Of the record that holds its baseline."""
    return f"{layout.prefix}earlier/{model.number}"


def _steps(
    transaction: Transaction, layout: LabelLayout, prefix: str, pages: dict[str, set[int]]
) -> tuple[Arrivals, LabelTimeline]:
    return (
        Arrivals(transaction, f"{prefix}arrival/", pages.setdefault("arrival", set()), layout),
        LabelTimeline(transaction, f"{prefix}timeline/", pages.setdefault("timeline", set()), layout),
    )
