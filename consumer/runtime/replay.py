"""The service's own pipeline, fed from memory: what a backtest runs on."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter

from consumer.changes import switch
from consumer.config.spec import ModelSpec
from consumer.counting.commit import Batch
from consumer.counting.watermark import replay_watermark
from consumer.decode.rows import Rows
from consumer.kafka.messages import Partition
from consumer.runtime.pipeline import Pipeline
from consumer.state import in_force
from consumer.state.checkpoints import STREAMS, Checkpoint, Feed, Stream, write_checkpoint
from consumer.store.interface import Store
from consumer.store.memory_store import MemoryStore
from consumer.store.transaction import transact
from consumer.times import wall_clock

_FEEDS: dict[Stream, Feed] = {stream: Feed(stream, Partition("file", 0)) for stream in STREAMS}


def replay(
    spec: ModelSpec, chunks: Iterable[Rows], labels: Iterable[Rows] = (), beside: Store | None = None
) -> Store:
    """A store in memory, as the service would leave it after these rows. A part goes `beside` its model."""
    run = Replay(spec, beside, keep_all_results=True)
    run.feed(chunks, labels)
    run.evaluate(finishing=True)
    return run.store


class Replay:
    def __init__(
        self, spec: ModelSpec, store: Store | None = None, *, keep_all_results: bool = False
    ) -> None:
        """A store of its own, in memory, keeps all past results, for a report on the whole history."""
        self.store = store or MemoryStore()
        transact(self.store, spec.model, partial(switch.start, spec=spec))
        spec = self.spec = transact(self.store, spec.model, in_force.require_spec)
        self._pipeline = Pipeline(self.store, spec, keep_all_results=keep_all_results or not store)
        self._checkpoints = {feed: Checkpoint(0) for feed in _FEEDS.values()}
        for feed, checkpoint in self._checkpoints.items():
            transact(
                self.store, spec.model, partial(write_checkpoint, spec=spec, feed=feed, checkpoint=checkpoint)
            )

    def feed(self, chunks: Iterable[Rows], labels: Iterable[Rows] = ()) -> None:
        """Both come in time order."""
        for _, stream, rows in heapq.merge(
            _timed("events", chunks), _timed("labels", labels), key=itemgetter(0)
        ):
            self.count(rows, stream)
            self.evaluate()

    def count(self, rows: Rows, stream: Stream = "events") -> None:
        feed, now = _FEEDS[stream], wall_clock()
        before = self._checkpoints[feed]
        end = before.offset + len(rows) + len(rows.rejections)
        batch = Batch.of(self.spec, feed, before, end, rows, now)
        self._pipeline.commit([batch], now)
        self._checkpoints[feed] = batch.after

    def evaluate(self, *, finishing: bool = False) -> None:
        events, labels = self._checkpoints.values()
        for _ in self._pipeline.evaluate(replay_watermark(events, labels, finishing)):
            pass


def _timed(stream: Stream, chunks: Iterable[Rows]) -> Iterator[tuple[int, Stream, Rows]]:
    return ((int(rows.times[0]) if len(rows) else 0, stream, rows) for rows in chunks)
