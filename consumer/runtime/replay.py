"""The service's own commit and evaluation, fed from memory: what a backtest runs on."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter

from consumer.alerts.evaluator import Evaluator, Watermark
from consumer.config.spec import ModelSpec
from consumer.counting.commit import Batch, Commit
from consumer.counting.watermark import last_time
from consumer.decode.rows import Rows
from consumer.kafka.messages import Partition
from consumer.labels.join import LabelJoin
from consumer.state import in_force
from consumer.state.checkpoints import Checkpoint, Feed, Stream, write_checkpoint
from consumer.store.connect import open_store
from consumer.store.interface import Store
from consumer.store.transaction import transact
from consumer.times import wall_clock

_FEEDS: dict[Stream, Feed] = {stream: Feed(stream, Partition("file", 0)) for stream in ("events", "labels")}


def replay(spec: ModelSpec, chunks: Iterable[Rows], labels: Iterable[Rows] = ()) -> Store:
    """A store in memory, as the service would leave it after these rows."""
    run = Replay(spec)
    run.feed(chunks, labels)
    run.evaluate(finishing=True)
    return run.store


class Replay:
    def __init__(self, spec: ModelSpec, store: Store | None = None) -> None:
        """A store of its own, in memory, keeps all past results, for a report on the whole history."""
        self.store = store or open_store(":memory:", "replay")
        in_force.adopt(self.store, spec)
        self._spec = transact(self.store, spec.model, in_force.require_spec)
        self._outcomes = LabelJoin.of(self._spec)
        self._evaluator = Evaluator(self._spec, self._outcomes, keep_all_results=store is None)
        self._positions = {feed: Checkpoint(0) for feed in _FEEDS.values()}
        for feed, position in self._positions.items():
            transact(self.store, spec.model, partial(write_checkpoint, feed=feed, position=position))

    def feed(self, chunks: Iterable[Rows], labels: Iterable[Rows] = ()) -> None:
        """Both come in time order."""
        for _, stream, rows in heapq.merge(
            _timed("events", chunks), _timed("labels", labels), key=itemgetter(0)
        ):
            self.count(rows, stream)
            self.evaluate()

    def count(self, rows: Rows, stream: Stream = "events") -> None:
        feed, now = _FEEDS[stream], wall_clock()
        before = self._positions[feed]
        batch = Batch.of(
            self._spec, feed, before, before.offset + len(rows) + len(rows.rejections), rows, now
        )
        transact(self.store, self._spec.model, Commit(self._spec, self._outcomes, [batch], now))
        self._positions[feed] = batch.after

    def evaluate(self, *, finishing: bool = False) -> None:
        events, labels = (last_time([p]) if finishing else p.clock for p in self._positions.values())
        step = partial(
            self._evaluator.step,
            horizon=Watermark({}, events, labels, finishing, finishing),
            now=wall_clock(),
        )
        while transact(self.store, self._spec.model, step).more:
            pass


def _timed(stream: Stream, chunks: Iterable[Rows]) -> Iterator[tuple[int, Stream, Rows]]:
    return ((int(rows.times[0]) if len(rows) else 0, stream, rows) for rows in chunks)
