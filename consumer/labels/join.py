"""The join of predictions and their labels.

Any replica leaves what it reads in the inbox, in the transaction that moves its offsets. The one that
evaluates takes it out in batches, joins it and counts it, again in one transaction.
"""

from collections import Counter
from typing import TypeVar

from consumer.config.spec import ModelSpec
from consumer.counting.watermark import LabelWatermark
from consumer.decode.rows import Rows
from consumer.labels import spells
from consumer.labels.counters import PerformanceCounters, add_to_earlier, earlier_key
from consumer.labels.daily_labels import add_to_days
from consumer.labels.entries import in_portions
from consumer.labels.inbox import Inbox, InboxRecords
from consumer.labels.layout import LabelLayout
from consumer.labels.left_out import LeftOut
from consumer.labels.matching import Matcher
from consumer.labels.pairing import earliness
from consumer.labels.runs import SortedRuns
from consumer.state import daily
from consumer.state.checkpoints import Stream
from consumer.state.labels import KEY, NEVER, InboxOffset, JoinState, LabelPace, read_join_state
from consumer.state.totals import read_totals
from consumer.store.transaction import Transaction
from consumer.times import DAY, wall_clock
from sketches.performance.baseline import Baseline

Key = TypeVar("Key")

_BATCH_ROWS = 150_000
# A search costs time in step with the records held. So a batch waits until it is a fair part of them, or
# until enough time has passed for the search to take a percent or so of it.
_FREE_TO_SEARCH = 50_000
_HELD_PER_WAITING_ROW = 8
_HELD_PER_MILLISECOND = 100


class LabelJoin:
    """Holds no state that the store does not. Each method may be run again after a conflict."""

    def __init__(self, spec: ModelSpec) -> None:
        self.layout = LabelLayout(spec)
        self._spec, self._has_topic = spec, spec.settings.labels is not None
        self._horizon = spec.retention.horizon if self._has_topic else 0
        self._earlier: dict[int, LabelLayout] = {}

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
        transaction.get_many([self._spec.generation + KEY, inbox.key], guard=False)
        state, end = self.state(transaction), inbox.end()
        counters = PerformanceCounters(transaction, self.layout, state.pages)
        runs = SortedRuns(transaction, self.layout, state.manifest, self._horizon)
        self._follow_back(state, counters, watermark)
        rejected = read_totals(transaction, self._spec, guard=False).rejected
        of_labels = sum(count for reason, count in rejected.items() if reason.startswith("label_"))
        if self._spec.version is None:
            spells.note_rejected(state.pace, of_labels, watermark.predictions)
        is_due = self._is_due(state, end, watermark.finishing)
        while is_due:
            if (arrived := inbox.collect(state.taken, end, _BATCH_ROWS)) is None:
                return None
            self._count(transaction, state, arrived, runs, counters, watermark.predictions)
            is_due = watermark.finishing and state.taken.rows < end.rows
        self._settle(state, end, watermark)
        counters.expire(watermark.predictions)
        if self._has_topic:
            for number in state.model_numbers:
                LeftOut(transaction, self.layout, state.pages, number).expire(watermark.predictions)
            oldest = state.settled - self._horizon
            runs.expire(oldest - earliness(self._horizon))
            runs.keep_under(self._spec.retention.cap, oldest)
            state.waiting = self._waiting(state, watermark.predictions)
            if state.goal is None:  # Otherwise their predictions may lie in the inbox.
                spells.note_expired(state.pace, sum(state.waiting.values()))
        return state

    def has_backlog(self, transaction: Transaction) -> bool:
        """Whether more waits than one step should take. Finishing takes all, so it must wait for that."""
        inbox = Inbox(transaction, self.layout)
        transaction.get_many([self._spec.generation + KEY, inbox.key], guard=False)
        return inbox.end().rows - self.state(transaction).taken.rows > _BATCH_ROWS

    def state(self, transaction: Transaction) -> JoinState:
        state = read_join_state(transaction, self._spec)
        is_own = state is not None and state.layout_id == self.layout.id
        return state if state and is_own else JoinState(self.layout.id, pace=LabelPace(rejected=0))

    def earlier_layouts(self, transaction: Transaction, state: JoinState) -> dict[int, LabelLayout]:
        """By the model's number."""
        for model in state.earlier:
            if model.number not in self._earlier:
                document = transaction.load(earlier_key(self.layout, model), dict, guard=False) or {}
                self._earlier[model.number] = self.layout.with_baseline(Baseline.from_document(document))
        return {model.number: self._earlier[model.number] for model in state.earlier}

    def _follow_back(
        self, state: JoinState, counters: PerformanceCounters, watermark: LabelWatermark
    ) -> None:
        """A fast clock took the join into the future, and evaluation has since come back from there."""
        now, arrivals = watermark.predictions, counters.arrivals
        reached = max(state.settled, (state.untested - 1) * self.layout.step)
        if watermark.finishing or reached <= max(now, wall_clock()):
            return
        # Labels that were too late for their own step have gathered in the first untested one.
        untested = min(state.untested, now // self.layout.step)
        arrivals.move(state.untested, untested)
        state.settled, state.goal, state.untested = min(state.settled, now), None, untested
        state.latest, state.pace.last_arrival = min(state.latest, now), min(state.pace.last_arrival, now)

    def _is_due(self, state: JoinState, end: InboxOffset, finishing: bool) -> bool:
        waiting, held = end.rows - state.taken.rows, state.manifest.rows - _FREE_TO_SEARCH
        if waiting <= 0 or waiting >= _BATCH_ROWS or finishing:
            return waiting > 0
        waited = abs(wall_clock() - state.taken_at)
        return held <= max(waiting * _HELD_PER_WAITING_ROW, waited * _HELD_PER_MILLISECOND)

    def _count(
        self,
        transaction: Transaction,
        state: JoinState,
        arrived: InboxRecords,
        runs: SortedRuns,
        counters: PerformanceCounters,
        now: int,
    ) -> None:
        earlier = self.earlier_layouts(transaction, state)
        matcher = Matcher(self.layout, state.model_number, earlier)
        unlabelled = matcher.count_inside(arrived)
        if self._has_topic:
            oldest = state.settled - self._horizon
            matcher.match(unlabelled, arrived.labels, runs, state.manifest.rate, self._horizon, oldest)
        state.tenure = daily.tenure_after(transaction, self._spec, state.tenure, "labels")
        for number, layout in (earlier | {state.model_number: self.layout}).items():
            if missed := matcher.left_out[number]:
                LeftOut(transaction, self.layout, state.pages, number).add(missed)
                add_to_days(transaction, layout, state.tenure, left_out=missed)
            model = next((model for model in state.earlier if model.number == number), None)
            for parts in in_portions(layout, matcher.to_count[number]):
                if model:
                    add_to_earlier(transaction, layout, model, parts)
                else:
                    counters.add(parts, now, state.untested)
                add_to_days(transaction, layout, state.tenure, parts)
                state.latest = max(state.latest, *(int(part.arrived.max(initial=NEVER)) for part in parts))
        self._note_pace(state, matcher, arrived, now)
        state.taken_at = wall_clock()
        state.totals = _added(state.totals, matcher.totals)
        state.waiting = _added(state.waiting, matcher.unmatched)

    def _note_pace(self, state: JoinState, matcher: Matcher, arrived: InboxRecords, now: int) -> None:
        for arrival in matcher.earlier_arrivals:
            state.pace.note_earlier(*arrival)
        state.pace.last_arrival = max(state.pace.last_arrival, matcher.last_arrival)
        # Events need not hold their labels, so one without is no fault.
        faults = matcher.totals if self._has_topic else {**matcher.totals, "missing_label": 0}
        if self._spec.version is not None:  # A part cannot tell the other versions' labels from strays.
            faults = {name: faults[name] for name in ("joined", "prediction_without_id") if name in faults}
        if weightless := matcher.weightless:
            faults = {**faults, "joined": faults.get("joined", 0) - weightless, "weightless": weightless}
        first = min(int(part["time"].min(initial=now)) for part in (arrived.labels, arrived.predictions))
        spells.note_load(state.pace, faults, len(arrived.predictions), state.manifest.rate, first)

    def _settle(self, state: JoinState, end: InboxOffset, watermark: LabelWatermark) -> None:
        passed = watermark.predictions
        if self._has_topic:
            passed = NEVER if watermark.labels is None else min(passed, watermark.labels)
            # A silent topic holds the join back for one horizon at most, or its records would pile up. Only a
            # replay may have its first labels still to come.
            is_replay = state.pace.last_arrival == NEVER and watermark.predictions < wall_clock() - DAY
            if watermark.caught_up and not is_replay:
                passed = max(passed, watermark.predictions - self._horizon)
        if state.taken.batches >= end.batches:
            state.settled, state.goal = max(state.settled, passed), None
        elif state.goal is None:
            state.goal = end.batches, passed
        elif state.taken.batches >= state.goal[0]:  # The inbox may never be empty, but this much is in.
            state.settled, state.goal = max(state.settled, state.goal[1]), (end.batches, passed)

    def _waiting(self, state: JoinState, now: int) -> dict[int, int]:
        oldest = (now - earliness(self._horizon)) // self.layout.period
        return {period: count for period, count in state.waiting.items() if period >= oldest}

    def totals(self, state: JoinState, now: int) -> dict[str, int]:
        """Labels by what became of them."""
        totals = dict(state.totals)
        always = {"joined": 0}
        if self._has_topic:
            waiting = sum(self._waiting(state, now).values())
            expired = totals.pop("unmatched", 0) - waiting
            always |= {"waiting": waiting, "duplicate": 0, "corrected": 0, "expired": expired}
        return always | dict(sorted(totals.items()))


def _added(counts: dict[Key, int], changes: Counter[Key]) -> dict[Key, int]:
    changes.update(counts)
    return {key: count for key, count in changes.items() if count}
