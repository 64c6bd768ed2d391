"""One model's way from rows to alerts. The service and a replay differ only in what feeds it."""

from collections.abc import Iterator, Sequence

from consumer.alerts.evaluator import Evaluation, Evaluator
from consumer.config.spec import ModelSpec
from consumer.counting.commit import Batch, Commit
from consumer.counting.watermark import Watermark
from consumer.labels.join import LabelJoin
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import wall_clock


class Pipeline:
    def __init__(self, store: Store, spec: ModelSpec, *, keep_all_results: bool = False) -> None:
        self._spec, self._store = spec, store
        self._join = LabelJoin(spec) if spec.baseline else None
        self._evaluator = Evaluator(spec, self._join, keep_all_results=keep_all_results)
        self.learning = self._evaluator.learning

    def commit(self, batches: Sequence[Batch], now: int) -> bool:
        """Count the batches. False, with nothing written, unless they follow on from the checkpoints."""
        commit = Commit(self._spec, self._join.receive if self._join else None, batches, now)
        return transact(self._store, self._spec.model, commit)

    def evaluate(self, watermark: Watermark) -> Iterator[Evaluation]:
        """Close the buckets that the watermark has passed, and raise their alerts, a span at a time."""

        def step(transaction: Transaction) -> Evaluation:
            return self._evaluator.step(transaction, watermark, wall_clock())

        done = Evaluation(more=True)
        while done.more:
            done = transact(self._store, self._spec.model, step)
            yield done
