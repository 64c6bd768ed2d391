"""A model whose topics are arrays, so that a generation that comes back can read them again."""

from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

import numpy as np

from consumer.counting.commit import Batch
from consumer.counting.watermark import replay_watermark
from consumer.kafka.messages import Extent, Partition
from consumer.runtime.pipeline import Pipeline
from consumer.state.checkpoints import Checkpoint, Feed, read_checkpoints, write_checkpoint
from consumer.store.transaction import Transaction, transact
from consumer.times import iso
from driftgauge.audit.report import model_period
from tests.changes import deploy_spec

FEEDS = Feed("events", Partition("predictions", 0)), Feed("labels", Partition("labels", 0))
_WITH_CLOCKS = (
    *("changes.switch", "changes.seeding", "changes.carry_counters", "labels.join", "runtime.pipeline"),
    *("state.daily", "state.monitoring_log"),
)


class Watched(ExitStack):
    """Messages arrive in the order of their rows. `now` is the wall clock, while this is entered."""

    def __init__(self, store, spec, events, labels, now):
        super().__init__()
        self.store, self.topics, self.now = store, dict(zip(FEEDS, (events, labels), strict=True)), now
        self.ends = dict.fromkeys(FEEDS, 0)
        for module in _WITH_CLOCKS:
            self.enter_context(mock.patch(f"consumer.{module}.wall_clock", lambda: self.now))
        self.deploy(spec)

    def deploy(self, spec):
        self.now += 1000
        extents = {feed.partition: Extent(0, end, None, end) for feed, end in self.ends.items()}
        self.spec, _ = deploy_spec(self.store, spec, extents)
        self.pipeline = Pipeline(self.store, self.spec)

    def checkpoint(self, feed):
        def read(transaction):
            if feed not in (found := read_checkpoints(transaction, self.spec, [feed], guard=True)):
                write_checkpoint(transaction, self.spec, feed, Checkpoint(0))
            return found.get(feed, Checkpoint(0))

        return transact(self.store, self.spec.model, read)

    def run_until(self, now, finishing=False):
        """Each batch is also committed a second time, as by a zombie or a retry."""
        self.now = now
        for feed, rows in self.topics.items():
            self.ends[feed] = end = int(np.maximum.accumulate(rows.times).searchsorted(now))
            while (before := self.checkpoint(feed)).offset < end:
                stop = min(before.offset + 4000, end)
                rejections = [own for own in rows.rejections if before.offset <= own.offset < stop]
                kept = np.setdiff1d(np.arange(before.offset, stop), [own.offset for own in rejections])
                part = replace(rows.take(kept), rejections=rejections)
                batches = [Batch.of(self.spec, feed, before, stop, part, now)]
                assert [self.pipeline.commit(batches, now) for _ in range(2)] == [True, False]
        watermark = replay_watermark(*map(self.checkpoint, FEEDS), finishing)
        list(self.pipeline.evaluate(watermark._replace(caught_up=True)))

    def transaction(self):
        return Transaction(self.store, self.spec.model)

    def report(self, since, until=None):
        return model_period(self.store, self.spec.model, iso(since), until and iso(until), self.now)
