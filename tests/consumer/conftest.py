from contextlib import ExitStack
from itertools import count

import pytest

from consumer.alerts.evaluator import Evaluator
from consumer.counting.commit import Batch, Commit
from consumer.counting.watermark import Watermark
from consumer.kafka.messages import Partition
from consumer.outputs.reports.reporter import Reporter
from consumer.state import in_force, monitoring_log
from consumer.state.checkpoints import Checkpoint, Feed, read_checkpoints, write_checkpoint
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction, transact
from consumer.times import wall_clock
from tests import traffic
from tests.changes import deploy_spec
from tests.deployment import Deployment

FEED = Feed("events", Partition("predictions", 0))


class Bench:
    """The commit and the evaluation of one model, a step at a time, under a clock that the test sets."""

    def __init__(self, store, **settings):
        self.store, self.now = store, wall_clock()
        self.start(traffic.spec(**settings))
        transact(store, "fraud", lambda t: write_checkpoint(t, self.spec, FEED, Checkpoint(0)))

    def start(self, spec):
        _, logged = deploy_spec(self.store, spec)
        self.follow()
        return logged

    def follow(self):
        self.spec = in_force.require_spec(self.transaction())
        self._evaluator = Evaluator(self.spec, None)

    def transaction(self):
        return Transaction(self.store, "fraud")

    def prepare(self, data):
        position = read_checkpoints(self.transaction(), self.spec, [FEED], guard=False)[FEED]
        rows = traffic.as_rows(data)
        batch = Batch.of(self.spec, FEED, position, position.offset + len(rows), rows, self.now)
        return Commit(self.spec, None, [batch], self.now)

    def count(self, data):
        assert transact(self.store, "fraud", self.prepare(data))

    def step(self, transaction, until, caught_up=True):
        return self._evaluator.step(
            transaction, Watermark({}, until + self.spec.lateness, caught_up=caught_up), self.now
        )

    def close(self, until, caught_up=True):
        while transact(
            self.store, "fraud", lambda transaction: self.step(transaction, until, caught_up)
        ).more:
            pass

    def report(self):
        return Reporter(self.store, "fraud").report()

    def log(self):
        return list(monitoring_log.entries(self.transaction()))


@pytest.fixture(scope="session")
def bench():
    """`bench(store, **settings)`; the store is a new one in memory unless given."""
    return lambda store=None, **settings: Bench(store or open_store(":memory:", "test"), **settings)


@pytest.fixture
def deploy(tmp_path, kafka, redis_server):
    """`deploy(topic, ...)` gives a `Deployment` on the shared servers, unless others are named."""
    numbers = count()
    with ExitStack() as deployments:

        def create(topic, address=kafka.address, store=redis_server.url, **options):
            return deployments.enter_context(
                Deployment(tmp_path / f"{next(numbers)}", address, store, topic, **options)
            )

        yield create
