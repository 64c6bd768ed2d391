"""How far evaluation has come. Every commit checks this record, so a closed bucket is known to be closed."""

import msgspec

from consumer.config.spec import ModelSpec
from consumer.store.transaction import Transaction

KEY = "head"


class EvaluationState(msgspec.Struct):
    closed: int | None = None
    """Buckets below this number have been evaluated."""
    first: int | None = None
    filled_until: int = 0
    """The end of the last closed bucket that held an event."""
    kept_from: dict[int, int] = {}
    """For each size of block, the first one that has not expired."""
    judged_from: int | None = None
    """Earlier buckets are only being filled again: another generation has judged them."""
    readable_from: int = 0
    """A time. Earlier events cannot be counted again: they were in another topic, or read another way."""
    whole_from: int = 0
    """A time. Earlier history was carried over, and may lack features, slices or hours."""
    rewound_from: int | None = None
    """The furthest that `closed` had come when it was taken back."""
    limits: str = ""
    """What the thresholds rested on that the daily figures last noted."""

    @property
    def rolled_up(self) -> int | None:
        """Blocks that end by this bucket have been made, and are added to from then on."""
        return self.closed if self.closed is None else max(self.closed, self.rewound_from or self.closed)


def read_evaluation(transaction: Transaction, spec: ModelSpec) -> EvaluationState:
    return transaction.load(spec.generation + KEY, EvaluationState) or EvaluationState()


def write_evaluation(transaction: Transaction, spec: ModelSpec, head: EvaluationState) -> None:
    transaction.save(spec.generation + KEY, head)
