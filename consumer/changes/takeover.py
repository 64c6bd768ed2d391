"""Tells a topic that took over the model's traffic from one that was read by mistake.

Traffic that moves is missing from the topic that it left. Staging, or a sister model, only comes on top.
"""

from typing import NamedTuple

import numpy as np

from consumer.changes.transition import Kept
from consumer.counting.clocks import last_time
from consumer.state.checkpoints import Stream, all_checkpoints
from consumer.state.counters import Counters
from consumer.state.totals import read_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import DAY
from sketches.columns import Integers

_STRAGGLERS = 0.1
_PARTLY_GONE = 2 / 3
_ALIKE = 2
"""Amounts within this factor of each other count as the same traffic."""


class TrafficCurve(NamedTuple):
    """How many events a topic had before each time. It is linear between them."""

    times: Integers
    events: Integers

    def between(self, start: int, stop: int) -> float:
        return float(np.ptp(np.interp([start, stop], self.times, self.events)))

    def mean(self, length: int, before: int) -> float:
        first = int(self.times[0])
        return self.between(first, before) * length / max(before - first, 1)

    def usual(self, start: int, stop: int, before: int) -> float:
        """By the same hours of an earlier week or day, where it reaches back that far."""
        for season in (7 * DAY, DAY):
            shift = -((before - stop) // season) * season
            if start - shift >= self.times[0]:
                return self.between(start - shift, stop - shift)
        return self.mean(stop - start, before)


def counted_traffic(store: Store, kept: Kept, stream: Stream) -> TrafficCurve:
    """Of events by the hour, and of labels as a whole."""
    spec, transaction = kept.spec, Transaction(store, kept.spec.model)
    checkpoints = [own for feed, own in all_checkpoints(transaction, spec).items() if feed.stream == stream]
    until = (last_time(checkpoints) or 0) + 1
    began = min((own.began for own in checkpoints if own.began), default=0)
    if stream == "labels":
        return TrafficCurve(np.array([min(began, until), until]), np.array([0, kept.joined]))
    counters = Counters(transaction, spec)
    size, end = counters.coarse_span, read_totals(transaction, spec).filled_until(counters.head.closed)
    first = max(counters.oldest, began // spec.history_block * size if counters.head.closed is None else 0)
    starts = range(first, end, size)
    # Each in a transaction of its own, so that the records are not all held at once.
    events = [Counters(Transaction(store, spec.model), spec).total(b, b + size).events for b in starts]
    times = np.array([*starts, end]) * spec.bucket
    is_first_hour = times[0] <= began < times[0] + spec.history_block
    return TrafficCurve(times.clip(began if is_first_hour else None, until), np.cumsum([0, *events]))


def has_taken_over(own: Integers, counted: TrafficCurve, unread: TrafficCurve) -> bool:
    """`own` has the times, in order, of the events that only the other topic holds.

    The curves are those of the earlier topic: up to the move, and since.
    """
    if not len(own):
        return False
    first, start, stop = (int(own[int(len(own) * share)]) for share in (0.02, 0.25, 0.75))
    moved_at, stop = int(counted.times[-1]), stop + 1
    before = min(first, moved_at)

    def others(start: int, stop: int) -> int:
        return int(np.ptp(own.searchsorted([start, stop])))

    gained, beside = others(start, stop), others(first, moved_at) if first < moved_at else 0
    was_as_busy = beside * (stop - start) * _ALIKE > gained * (moved_at - first) > 0
    lost_beside = counted.usual(first, moved_at, before) - counted.between(first, moved_at) if beside else 0
    if was_as_busy and lost_beside * _ALIKE < beside:
        return False
    kept = counted.between(start, stop) + unread.between(start, stop)
    usual, mean = counted.usual(start, stop, before), counted.mean(stop - start, before)
    if kept <= _STRAGGLERS * min(max(usual, mean), gained):
        return True
    return kept < _PARTLY_GONE * usual and 1 / _ALIKE < gained / (usual - kept) < _ALIKE
