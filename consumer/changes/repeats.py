"""The messages of a topic that were counted already, from the topic that was read before it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows, identifiers
from consumer.state.checkpoints import Stream
from consumer.state.packing import load_packed, pack
from consumer.store.transaction import Transaction
from sketches.columns import Categories, Flags, Indices, Integers

Digests: TypeAlias = NDArray[np.uint64]


class Repeats(msgspec.Struct):
    """Stretches are given by their edges, in order: each begins at one, and ends before the next."""

    topic: tuple[str, str]
    """Its name and id."""
    offsets: dict[int, np.ndarray]
    """By partition: the stretches whose events were found one by one."""
    times: np.ndarray
    """The stretches in which both topics gave the same counters."""
    compared_until: dict[int, int]
    """By partition. Later messages are repeats only if they are awaited."""
    awaited: np.ndarray
    """The digests of counted events that a mirror which lags may yet deliver, in order."""
    awaited_until: int
    """An event time."""
    columns: list[str]
    is_timed: bool
    """Like `columns`: what the digests are made of."""

    def removed_from(self, rows: Rows, partition: int) -> Rows:
        edges = self.offsets.get(partition, np.zeros(0, np.int64))
        is_compared = rows.offsets < self.compared_until.get(partition, 0)
        is_repeat = _within(edges, rows.offsets) | (is_compared & _within(self.times, rows.times))
        may_be_awaited = ~is_compared & (rows.times <= self.awaited_until)
        if may_be_awaited.any() and rows.columns.keys() >= set(self.columns):
            found = digests(rows, self.columns)
            found = with_times(found, rows.times) if self.is_timed else found
            is_repeat |= may_be_awaited & places_in(self.awaited, found)[1]
        rejections = [own for own in rows.rejections if not _within(edges, np.array(own.offset))]
        return replace(rows.take(~is_repeat) if is_repeat.any() else rows, rejections=rejections)


def read_repeats(transaction: Transaction, spec: ModelSpec, stream: Stream) -> Repeats | None:
    return load_packed(transaction, _key(spec, stream), Repeats, guard=False)


def write_repeats(transaction: Transaction, spec: ModelSpec, stream: Stream, repeats: Repeats) -> None:
    transaction.put(_key(spec, stream), pack(repeats))


def digests(rows: Rows, columns: Sequence[str]) -> Digests:
    """Of the values as they are read, so that a copy in another format has the same."""
    found = rows.sides.astype(np.uint64)
    for column in (rows.columns[name] for name in columns):
        if isinstance(column, Categories):
            values = identifiers(column.levels)[column.codes]
        elif column.dtype == np.uint64:
            values = column
        else:
            with np.errstate(over="ignore"):  # Avro and Protobuf often hold only single precision.
                values = np.nan_to_num(column.astype(np.float32) + 0, nan=np.inf).view(np.uint32)
        if values.ndim > 1:  # An embedding, or the descriptors of a text.
            values = values @ _mixed(np.arange(values.shape[1], dtype=np.uint64))
        found = _mixed(found ^ values)
    return found


def with_times(found: Digests, times: Integers) -> Digests:
    return _mixed(found ^ times.astype(np.uint64))


def places_in(ordered: Digests, wanted: Digests) -> tuple[Indices, Flags]:
    """Where each lies, and whether it is there at all."""
    places = ordered.searchsorted(wanted)
    return places, places < ordered.searchsorted(wanted, "right")


def _mixed(values: Digests) -> Digests:
    """SplitMix64's step, which spreads each bit over all the others."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values


def _within(edges: Integers, values: Integers) -> Flags:
    return np.asarray(edges.searchsorted(values, "right") % 2, np.bool_)


def _key(spec: ModelSpec, stream: Stream) -> str:
    return f"{spec.generation}repeats/{stream}"
