"""Where every replica leaves what it has read, for the one that evaluates to join and count.

Leaving a batch touches one small record besides the batch itself, so the join adds no conflicts.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from consumer.labels.layout import LabelLayout, Records
from consumer.state.labels import InboxOffset
from consumer.store.transaction import Transaction
from sketches.columns import Floats

_BATCH_ROWS = 50_000
_BATCHES_AT_ONCE = 2000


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
    def __init__(self, transaction: Transaction, layout: LabelLayout) -> None:
        self._transaction = transaction
        self._layout = layout
        self.key = f"{layout.prefix}inbox"

    def end(self, *, guard: bool = False) -> InboxOffset:
        return self._transaction.load(self.key, InboxOffset, guard=guard) or InboxOffset()

    def leave_predictions(self, records: Records, truths: Floats) -> None:
        for start in range(0, len(records), _BATCH_ROWS):
            part = slice(start, start + _BATCH_ROWS)
            inside = truths[part].astype(self._layout.scorer.precision)
            self._leave(_InboxBatch(records[part].tobytes(), inside.tobytes()), len(inside))

    def leave_labels(self, records: Records) -> None:
        for start in range(0, len(records), _BATCH_ROWS):
            part = records[start : start + _BATCH_ROWS]
            self._leave(_InboxBatch(labels=part.tobytes()), len(part))

    def collect(self, taken: InboxOffset, end: InboxOffset, rows: int) -> InboxRecords | None:
        """Take about this many rows out, and move `taken` past them. None if the store has lost them."""
        layout, batches, stop = self._layout, list[_InboxBatch](), min(taken.rows + rows, end.rows)
        while taken.rows < stop and len(batches) < _BATCHES_AT_ONCE:
            usual = (end.rows - taken.rows) / (end.batches - taken.batches)
            count = int(np.clip((stop - taken.rows) / usual, 1, 8 if usual > 1000 else 64))
            keys = [f"{self.key}/{number}" for number in range(taken.batches, end.batches)[:count]]
            for key, record in zip(keys, self._transaction.get_many(keys), strict=True):
                if record is None:
                    return None
                if taken.rows < stop and (batch := self._transaction.load(key, _InboxBatch)):
                    batches.append(batch)
                    taken.batches += 1
                    taken.rows += len(batch.predictions) // layout.prediction_type.itemsize
                    taken.rows += len(batch.labels) // layout.label_type.itemsize
                    self._transaction.delete([key])
        return InboxRecords(
            np.frombuffer(b"".join(batch.predictions for batch in batches), layout.prediction_type),
            np.frombuffer(b"".join(batch.truths for batch in batches), layout.scorer.precision).astype(float),
            np.frombuffer(b"".join(batch.labels for batch in batches), layout.label_type),
        )

    def _leave(self, batch: _InboxBatch, rows: int) -> None:
        end = self.end(guard=True)
        self._transaction.save(f"{self.key}/{end.batches}", batch)
        self._transaction.save(self.key, InboxOffset(end.batches + 1, end.rows + rows))
