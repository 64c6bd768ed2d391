"""The join of predictions and their labels.

Any replica leaves what it reads in the inbox, in the transaction that moves its offsets. The one that
evaluates takes it out in batches, joins it and counts it, again in one transaction.
"""

from collections import Counter
from typing import TypeVar

from consumer.config.spec import ModelSpec
from consumer.counting.watermark import LabelWatermark
from consumer.decode.rows import Rows
from consumer.labels.counters import PerformanceCounters
from consumer.labels.inbox import Inbox, InboxRecords
from consumer.labels.layout import LabelLayout
from consumer.labels.matching import Matcher
from consumer.labels.pairing import earliness
from consumer.labels.runs import SortedRuns
from consumer.state.checkpoints import Stream
from consumer.state.labels import KEY, NEVER, InboxOffset, JoinState, read_join_state
from consumer.store.transaction import Transaction
from consumer.times import wall_clock

Key = TypeVar("Key")

_BATCH_ROWS = 150_000
_BATCHES_AT_ONCE = 2
# A search costs time in step with the records held. So a batch waits until it is a fair part of them, or
# until enough time has passed for the search to take a percent or so of it.
_FREE_TO_SEARCH = 50_000
_HELD_PER_WAITING_ROW = 8
_HELD_PER_MILLISECOND = 100


class LabelJoin:
    """Holds no state that the store does not. Each method may be run again after a conflict."""

    def __init__(self, spec: ModelSpec) -> None:
        self.layout = LabelLayout(spec)
        self._topic = spec.settings.labels

    def receive(self, transaction: Transaction, stream: Stream, rows: Rows) -> None:
        """Called in the transaction that moves these rows' offsets. A label's time is when it arrived."""
        inbox = Inbox(transaction, self.layout)
        if stream == "events":
            inbox.leave_predictions(*self.layout.predictions(rows))
        else:
            inbox.leave_labels(self.layout.labels(rows))

    def advance(self, transaction: Transaction, watermark: LabelWatermark) -> JoinState | None:
        """The state to store. None if another replica took the inbox, or the store went back in time."""
        inbox = Inbox(transaction, self.layout)
        transaction.get_many([KEY, inbox.key], guard=False)
        stored, state, end = read_join_state(transaction), self.state(transaction), inbox.end()
        if stored and stored.layout_id != state.layout_id:
            keys = transaction.store.keys(transaction.model, "labels/")
            transaction.delete(key for key in keys if not key.startswith(self.layout.prefix))
        counters = PerformanceCounters(transaction, self.layout, state.pages)
        runs = SortedRuns(transaction, self.layout, state.manifest, self._topic.horizon if self._topic else 0)
        batches = 0
        while self._is_due(state, end, batches, watermark.finishing):
            if (arrived := inbox.collect(state.taken, end, _BATCH_ROWS)) is None:
                return None
            self._count(state, arrived, runs, counters, watermark.predictions)
            batches += 1
        self._settle(state, end, watermark)
        counters.expire(watermark.predictions)
        if self._topic:
            oldest = state.settled - self._topic.horizon
            runs.expire(oldest - earliness(self._topic.horizon))
            runs.keep_under(self._topic.cap, oldest)
            state.waiting = self._waiting(state, watermark.predictions)
        return state

    def state(self, transaction: Transaction) -> JoinState:
        state = read_join_state(transaction)
        return state if state and state.layout_id == self.layout.id else JoinState(self.layout.id)

    def _is_due(self, state: JoinState, end: InboxOffset, batches: int, finishing: bool) -> bool:
        waiting, held = end.rows - state.taken.rows, state.manifest.rows - _FREE_TO_SEARCH
        if waiting <= 0 or finishing:
            return waiting > 0
        if waiting >= _BATCH_ROWS or batches:
            return batches < _BATCHES_AT_ONCE and (waiting >= _BATCH_ROWS // 2 or held <= 0)
        waited = abs(wall_clock() - state.taken_at)
        return held <= max(waiting * _HELD_PER_WAITING_ROW, waited * _HELD_PER_MILLISECOND)

    def _count(
        self,
        state: JoinState,
        arrived: InboxRecords,
        runs: SortedRuns,
        counters: PerformanceCounters,
        now: int,
    ) -> None:
        matcher = Matcher(self.layout)
        unlabelled = matcher.count_inside(arrived)
        if topic := self._topic:
            oldest = state.settled - topic.horizon
            matcher.match(unlabelled, arrived.labels, runs, state.manifest.rate, topic.horizon, oldest)
        counters.add(matcher.entries, now, state.untested)
        state.latest = max(
            [state.latest, *(int(part.arrived.max(initial=NEVER)) for part in matcher.entries)]
        )
        state.taken_at = wall_clock()
        state.totals, state.waiting = (
            _added(state.totals, matcher.totals),
            _added(state.waiting, matcher.unmatched),
        )

    def _settle(self, state: JoinState, end: InboxOffset, watermark: LabelWatermark) -> None:
        passed = watermark.predictions
        if self._topic:
            passed = NEVER if watermark.labels is None else min(passed, watermark.labels)
        if state.taken.batches >= end.batches:
            state.settled, state.goal = max(state.settled, passed), None
        elif state.goal is None:
            state.goal = end.batches, passed
        elif state.taken.batches >= state.goal[0]:  # The inbox may never be empty, but this much is in.
            state.settled, state.goal = max(state.settled, state.goal[1]), (end.batches, passed)

    def _waiting(self, state: JoinState, now: int) -> dict[int, int]:
        oldest = (now - earliness(self._topic.horizon if self._topic else 0)) // self.layout.period
        return {period: count for period, count in state.waiting.items() if period >= oldest}

    def totals(self, state: JoinState, now: int) -> dict[str, int]:
        """Labels by what became of them."""
        totals = dict(state.totals)
        always = {"joined": 0}
        if self._topic:
            waiting = sum(self._waiting(state, now).values())
            expired = totals.pop("unmatched", 0) - waiting
            always |= {"waiting": waiting, "duplicate": 0, "corrected": 0, "expired": expired}
        return always | dict(sorted(totals.items()))


def _added(counts: dict[Key, int], changes: Counter[Key]) -> dict[Key, int]:
    changes.update(counts)
    return {key: count for key, count in changes.items() if count}
