"""Which label belongs to which prediction: a function of the records alone, never of the order of reading.

A label belongs to the latest prediction with its id at or before its own time, within the horizon. Failing
that, it belongs to the next one within a day, since clocks and loggers differ. Of a prediction's labels the
latest counts; each is added when it arrives, and the one that it corrects is taken back at that moment.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from consumer.labels.layout import Records
from consumer.times import DAY, SECOND
from sketches.columns import Flags, Floats, Indices, Integers

_FEW_PARTS = 8
_TIME_BITS = 44
_TIME_ZERO = 2**42


class Pairs(NamedTuple):
    predictions: Records
    truths: Floats
    arrivals: Integers
    delays: Integers
    """Seconds, for a prediction's first label. Zero for a correction."""

    def take(self, rows: Indices) -> "Pairs":
        return Pairs(self.predictions.take(rows), self.truths[rows], self.arrivals[rows], self.delays[rows])

    def where(self, kept: Flags) -> "Pairs":
        return self if kept.all() else self.take(np.flatnonzero(kept))


class Pairing(NamedTuple):
    added: Pairs
    taken_back: Pairs
    totals: dict[str, int]
    unmatched: Integers
    """The times of the labels without a prediction."""
    witnesses: Records
    """Predictions that own a label which a later prediction would claim, were they forgotten first."""


def earliness(horizon: int) -> int:
    """How long before its prediction a label may be stamped."""
    return min(horizon, DAY)


def pair(
    predictions: Records, labels: Records, ids: NDArray[np.uint64], horizon: int, oldest: int
) -> Pairing:
    """`ids` holds every id of these records once, in order. Predictions before `oldest` have expired."""
    predictions, labels = _in_order(predictions), _in_order(labels)
    after = np.searchsorted(_keys(predictions, ids), _keys(labels, ids), side="right")
    # One place more at each end, which no label's id matches.
    their_ids, their_times = (np.pad(predictions[name], 1) for name in ("id", "time"))
    own_ids, times = labels["id"], labels["time"]
    has_earlier = (their_ids[after] == own_ids) & (times - their_times[after] <= horizon)
    has_later = (their_ids[after + 1] == own_ids) & (their_times[after + 1] - times <= earliness(horizon))
    owner = after - has_earlier
    matched = (has_earlier | has_later) & (their_times[owner + 1] >= oldest)
    witnesses = predictions.take(np.unique(owner[has_earlier & has_later]))

    owner, truths = owner[matched], labels["truth"][matched].astype(np.float64)
    made = their_times[owner + 1]
    arrivals = np.maximum(times[matched], made)
    is_first = np.diff(owner, prepend=-1) != 0
    corrects = ~is_first & (truths != np.roll(truths, 1))
    new, fixes = np.flatnonzero(is_first | corrects), np.flatnonzero(corrects)
    delays = is_first * ((arrivals - made) // SECOND)
    return Pairing(
        Pairs(predictions.take(owner[new]), truths[new], arrivals[new], delays[new]),
        Pairs(predictions.take(owner[fixes]), truths[fixes - 1], arrivals[fixes], delays[fixes]),
        {"joined": len(new) - len(fixes), "corrected": len(fixes), "duplicate": len(owner) - len(new)},
        times[~matched],
        witnesses,
    )


def joined(parts: Iterable[Records], kind: np.dtype[np.void]) -> Records:
    """End to end, and many times faster than numpy's own way with records."""
    return np.frombuffer(b"".join(part.data for part in parts), kind)


def where(records: Records, kept: NDArray[np.bool_]) -> Records:
    return records if kept.all() else records.take(np.flatnonzero(kept))


def by_id(records: Records) -> Records:
    ids = np.ascontiguousarray(records["id"])
    if not (falls := np.count_nonzero(ids[1:] < ids[:-1])):
        return records
    # The stable sort merges parts that are in order, which is quickest while they are few.
    return records.take(np.argsort(ids, kind="stable" if falls < _FEW_PARTS else None))


def _in_order(records: Records) -> Records:
    """By id, then time, then content, so that no tie is left to chance."""
    records = by_id(records)
    repeats = records["id"][1:] == records["id"][:-1]
    if repeats.any():
        places = np.flatnonzero(np.r_[repeats, False] | np.r_[False, repeats])
        records, tied = records.copy(), records.take(places)
        records[places] = tied.take(np.lexsort([tied[name] for name in reversed(records.dtype.names or ())]))
    return records


def _keys(records: Records, ids: NDArray[np.uint64]) -> NDArray[np.uint64]:
    keys = np.searchsorted(ids, records["id"]).astype(np.uint64) << np.uint64(_TIME_BITS)
    keys |= (records["time"] + _TIME_ZERO).clip(0, 2**_TIME_BITS - 1).astype(np.uint64)
    return keys
