"""Adds what the join counts to the figures of the days on which the predictions were made."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.labels.entries import Entries
from consumer.labels.grouping import distinct
from consumer.labels.layout import LabelLayout
from consumer.state import daily
from consumer.state.daily import DayLabels, LabelsRecord
from consumer.state.packing import pack
from consumer.store.transaction import Transaction
from sketches.columns import Integers
from sketches.performance.scorer import add_terms

_CELLS_AT_ONCE = 500_000


def add_to_days(
    transaction: Transaction,
    layout: LabelLayout,
    tenure: str,
    parts: Sequence[Entries] = (),
    left_out: Sequence[Entries] = (),
) -> None:
    """Of the lines, all traffic and the slices are kept."""
    spec, names, width = layout.spec, layout.names, layout.scorer.width
    parts = [p for p in parts if len(p.made) and not (isinstance(p.line, int) and p.line >= len(names))]
    parts += [part._replace(line=len(names)) for part in left_out if len(part.made)]
    lines = len(names) + 1
    if not parts:
        return
    buckets = [part.made // spec.bucket for part in parts]
    filled, starts = _days(spec, distinct(np.concatenate([distinct(own) for own in buckets])))
    positions = [np.searchsorted(starts[1:], own, side="right") for own in buckets]
    model_id, at_once = layout.model_id, max(_CELLS_AT_ONCE // (lines * width), 1)
    for first in range(0, len(filled), at_once):
        keys = [daily.day_key("labels", day, spec.version) for day in filled[first : first + at_once]]
        counts = np.zeros((len(keys), lines, width), np.int64)
        for part, own in zip(parts, positions, strict=True):
            inside = (own >= first) & (own < first + at_once)
            chosen = part.where(inside)
            add_terms(counts, (own[inside] - first) * lines + chosen.line, chosen.terms)
        transaction.get_many(keys)
        for key, added, missed in zip(keys, counts[:, :-1], counts[:, -1, :2], strict=True):
            record: LabelsRecord = daily.load(transaction, key) or {}
            stored = record.setdefault(model_id, {}).get(tenure)
            share = DayLabels.of(names, added + stored.counts(width) if stored else added)
            share.left_out = (missed + stored.left_out if stored else missed).tolist()
            record[model_id][tenure] = share
            transaction.put(key, pack(record))


def _days(spec: ModelSpec, buckets: Integers) -> tuple[list[int], Integers]:
    """The days of these rising buckets, and the first bucket of each. Few buckets need the calendar."""
    day_of = partial(daily.day_of_bucket, spec)
    numbers, days, firsts, place = buckets.tolist(), [], [], 0
    while place < len(numbers):
        days.append(day_of(numbers[place]))
        firsts.append(place)
        place = bisect_right(numbers, days[-1], place + 1, key=day_of)
    return days, buckets[firsts]
