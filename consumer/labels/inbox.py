"""Where every replica leaves what it has read, for the one that evaluates to join and count.

Leaving a parcel touches one small record besides the parcel itself, so the join adds no conflicts.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from consumer.labels.layout import LabelLayout, Records
from consumer.store.transaction import Transaction
from sketches.columns import Floats

_PARCEL_ROWS = 50_000
_PARCELS_AT_ONCE = 2000


class InboxOffset(msgspec.Struct):
    """A place in the inbox: how much came before it."""

    parcels: int = 0
    rows: int = 0


class _InboxBatch(msgspec.Struct, array_like=True):
    predictions: bytes = b""
    truths: bytes = b""
    labels: bytes = b""


class InboxRecords(NamedTuple):
    predictions: Records
    truths: Floats
    """The label inside each prediction's own event."""
    labels: Records


class Inbox:
    def __init__(self, transaction: Transaction, scheme: LabelLayout) -> None:
        self._transaction = transaction
        self._scheme = scheme
        self.key = f"{scheme.prefix}inbox"

    def end(self, *, guard: bool = False) -> InboxOffset:
        record = self._transaction.get(self.key, guard=guard)
        return msgspec.msgpack.decode(record, type=InboxOffset) if record else InboxOffset()

    def leave_predictions(self, facts: Records, truths: Floats) -> None:
        for start in range(0, len(facts), _PARCEL_ROWS):
            part = slice(start, start + _PARCEL_ROWS)
            inside = truths[part].astype(self._scheme.scorer.precision)
            self._leave(_InboxBatch(facts[part].tobytes(), inside.tobytes()), len(inside))

    def leave_labels(self, facts: Records) -> None:
        for start in range(0, len(facts), _PARCEL_ROWS):
            part = facts[start : start + _PARCEL_ROWS]
            self._leave(_InboxBatch(labels=part.tobytes()), len(part))

    def collect(self, taken: InboxOffset, end: InboxOffset, rows: int) -> InboxRecords | None:
        """Take about this many rows out, and move `taken` past them. None if the store has lost them."""
        scheme, parcels, stop = self._scheme, list[_InboxBatch](), min(taken.rows + rows, end.rows)
        while taken.rows < stop and len(parcels) < _PARCELS_AT_ONCE:
            usual = (end.rows - taken.rows) / (end.parcels - taken.parcels)
            count = int(np.clip((stop - taken.rows) / usual, 1, 8 if usual > 1000 else 64))
            keys = [f"{self.key}/{number}" for number in range(taken.parcels, end.parcels)[:count]]
            for key, record in zip(keys, self._transaction.get_many(keys), strict=True):
                if record is None:
                    return None
                if taken.rows < stop:
                    parcels.append(parcel := msgspec.msgpack.decode(record, type=_InboxBatch))
                    taken.parcels += 1
                    taken.rows += len(parcel.predictions) // scheme.prediction_type.itemsize
                    taken.rows += len(parcel.labels) // scheme.label_type.itemsize
                    self._transaction.delete([key])
        return InboxRecords(
            np.frombuffer(b"".join(parcel.predictions for parcel in parcels), scheme.prediction_type),
            np.frombuffer(b"".join(parcel.truths for parcel in parcels), scheme.scorer.precision).astype(
                float
            ),
            np.frombuffer(b"".join(parcel.labels for parcel in parcels), scheme.label_type),
        )

    def _leave(self, parcel: _InboxBatch, rows: int) -> None:
        end = self.end(guard=True)
        self._transaction.put(f"{self.key}/{end.parcels}", msgspec.msgpack.encode(parcel))
        self._transaction.put(self.key, msgspec.msgpack.encode(InboxOffset(end.parcels + 1, end.rows + rows)))
