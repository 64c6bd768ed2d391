import pytest

from consumer.counting.commit import Batch, Commit
from consumer.evaluation.evaluator import Evaluator, Horizon
from consumer.evaluation.reporter import Reporter
from consumer.reading.messages import Partition
from consumer.state import in_force, journal
from consumer.state.progress import Feed, Position, read_positions, write_position
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction, transact
from consumer.times import wall_clock
from tests import traffic

FEED = Feed("events", Partition("predictions", 0))


class Bench:
    """The commit and the evaluation of one model, a step at a time, under a clock that the test sets."""

    def __init__(self, store, **settings):
        self.store, self.now = store, wall_clock()
        self.start(traffic.plan(**settings))
        transact(store, "fraud", lambda transaction: write_position(transaction, FEED, Position(0)))

    def start(self, plan):
        told = in_force.adopt(self.store, plan)
        self.follow()
        return told

    def follow(self):
        self.plan = in_force.require_plan(self.transaction())
        self._evaluator = Evaluator(self.plan, None)

    def transaction(self):
        return Transaction(self.store, "fraud")

    def prepare(self, data):
        position, rows = read_positions(self.transaction(), [FEED], guard=False)[FEED], traffic.as_rows(data)
        batch = Batch.of(self.plan, FEED, position, position.offset + len(rows), rows, self.now)
        return Commit(self.plan, None, [batch], self.now)

    def count(self, data):
        assert transact(self.store, "fraud", self.prepare(data))

    def step(self, transaction, until, caught_up=True):
        return self._evaluator.step(
            transaction, Horizon({}, until + self.plan.lateness, caught_up=caught_up), self.now
        )

    def close(self, until, caught_up=True):
        while transact(
            self.store, "fraud", lambda transaction: self.step(transaction, until, caught_up)
        ).more:
            pass

    def report(self):
        return Reporter(self.store, "fraud").report()

    def journal(self):
        return list(journal.entries(self.transaction()))


@pytest.fixture(scope="session")
def bench():
    """`bench(store, **settings)`; the store is a new one in memory unless given."""
    return lambda store=None, **settings: Bench(store or open_store(":memory:", "test"), **settings)
