"""The service's own commit and evaluation, fed from memory: what a backtest runs on."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial

from consumer.counting.commit import Batch, Commit
from consumer.evaluation.evaluator import Evaluator, Horizon
from consumer.evaluation.frontier import last_time
from consumer.labels.outcomes import Outcomes
from consumer.reading.messages import Partition
from consumer.reading.rows import Rows
from consumer.state import in_force
from consumer.state.plan import Plan
from consumer.state.progress import Feed, Position, write_position
from consumer.store.connect import open_store
from consumer.store.interface import Store
from consumer.store.transaction import transact
from consumer.times import wall_clock

_EVENTS = Feed("events", Partition("file", 0))
_LABELS = Feed("labels", Partition("file", 0))


def replay(plan: Plan, chunks: Iterable[Rows], labels: Iterable[Rows] = ()) -> Store:
    """A store in memory, as the service would leave it after these rows. Both come in time order."""
    store = open_store(":memory:", "replay")
    in_force.adopt(store, plan)
    plan = transact(store, plan.model, in_force.require_plan)
    outcomes = Outcomes.of(plan)
    evaluator = Evaluator(plan, outcomes, keep_all_results=True)
    positions = {_EVENTS: Position(0), _LABELS: Position(0)}
    for feed, position in positions.items():
        transact(store, plan.model, partial(write_position, feed=feed, position=position))

    def evaluate(horizon: Horizon) -> None:
        while transact(store, plan.model, partial(evaluator.step, horizon=horizon, now=wall_clock())).more:
            pass

    for _, feed, rows in heapq.merge(
        _timed(_EVENTS, chunks), _timed(_LABELS, labels), key=lambda item: item[0]
    ):
        before, now = positions[feed], wall_clock()
        batch = Batch.of(plan, feed, before, before.offset + len(rows) + len(rows.rejections), rows, now)
        transact(store, plan.model, Commit(plan, outcomes, [batch], now))
        positions[feed] = batch.after
        evaluate(Horizon({}, positions[_EVENTS].clock, positions[_LABELS].clock))
    events_end, labels_end = (last_time({feed: position}) for feed, position in positions.items())
    evaluate(Horizon({}, events_end, labels_end, caught_up=True, finishing=True))
    return store


def _timed(feed: Feed, chunks: Iterable[Rows]) -> Iterator[tuple[int, Feed, Rows]]:
    return ((int(rows.times[0]) if len(rows) else 0, feed, rows) for rows in chunks)
