"""Everything that the pipeline asks of delayed labels.

Any replica leaves what it reads in the inbox, in the transaction that moves its offsets. The one that
evaluates takes it out in batches, joins it, counts it and tests it, again in one transaction.
"""

from collections import Counter
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from consumer.alerts.performance import DETECTORS, PerformanceMemory, PerformancePolicy
from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.labels.counters import PerformanceCounters
from consumer.labels.inbox import Inbox, InboxOffset, InboxRecords
from consumer.labels.layout import LabelLayout
from consumer.labels.matching import Matcher
from consumer.labels.pairing import earliness
from consumer.labels.runs import SortedRuns
from consumer.outputs.reports import performance
from consumer.outputs.reports.labels import LabelsReport, Performance
from consumer.state.alerts import AlertTracker
from consumer.state.labels import KEY, NEVER, JoinState, read_join_state, write_join_state
from consumer.state.packing import pack, unpack
from consumer.store.transaction import Transaction
from consumer.times import wall_clock

Key = TypeVar("Key")

_BATCH_ROWS = 150_000
_BATCHES_AT_ONCE = 2
# A search costs time in step with the facts held. So a batch waits until it is a fair part of them, or
# until enough time has passed for the search to take a percent or so of it.
_FREE_TO_SEARCH = 50_000
_HELD_PER_WAITING_ROW = 8
_HELD_PER_MILLISECOND = 100


class Progress(NamedTuple):
    """Event times before which everything has been counted, but for late messages."""

    predictions: int
    """Drift has been evaluated up to here."""
    labels: int | None
    """None without a label topic, or while nothing is known of it."""
    finishing: bool
    """The input has ended, as in a backtest: settle what is left."""


class LabelJoin:
    """Holds no state that the store does not. Each method may be run again after a conflict."""

    def __init__(self, spec: ModelSpec) -> None:
        self._scheme = LabelLayout(spec)
        self._topic = spec.settings.labels
        self._last_report: tuple[object, LabelsReport] | None = None

    @classmethod
    def of(cls, spec: ModelSpec) -> "LabelJoin | None":
        """None for a model without labels, which pays nothing."""
        return cls(spec) if spec.baseline else None

    def count_predictions(self, transaction: Transaction, rows: Rows) -> None:
        """Called in the transaction that counts these rows and moves their offsets."""
        Inbox(transaction, self._scheme).leave_predictions(*self._scheme.predictions(rows))

    def count_labels(self, transaction: Transaction, rows: Rows) -> None:
        """The same, for rows of the label topic. `rows.times` is when each label arrived."""
        Inbox(transaction, self._scheme).leave_labels(self._scheme.labels(rows))

    def advance(self, transaction: Transaction, book: AlertTracker, progress: Progress) -> None:
        """Called after each span of the drift policy, and about once a second when there is none."""
        inbox = Inbox(transaction, self._scheme)
        transaction.get_many([KEY, inbox.key], guard=False)
        head, end = self._own_head(transaction, book, progress.predictions), inbox.end()
        counters = PerformanceCounters(transaction, self._scheme, head.pages)
        runs = SortedRuns(transaction, self._scheme, head.shelf, self._topic.horizon if self._topic else 0)
        batches = 0
        while self._is_due(head, end, batches, progress.finishing):
            if (delivery := inbox.collect(head.taken, end, _BATCH_ROWS)) is None:
                transaction.discard()  # Another replica took it, or the store went back in time.
                return
            self._count(head, delivery, runs, counters, progress.predictions)
            batches += 1
        self._settle(head, end, progress)
        self._watch.note_drift(head.drifts, book)
        self._test(transaction, head, counters, book, progress)
        counters.expire(progress.predictions)
        if self._topic:
            oldest = head.settled - self._topic.horizon
            runs.expire(oldest - earliness(self._topic.horizon))
            runs.keep_under(self._topic.cap, oldest)
            head.waiting = self._waiting(head, progress.predictions)
        write_join_state(transaction, head)

    def performance(self, transaction: Transaction, start: int, stop: int) -> Performance | None:
        """For the predictions of one drift window, between two event times."""
        buckets = PerformanceCounters(transaction, self._scheme, self._head(transaction).pages).buckets
        return performance.describe(
            self._scheme, buckets.total(start // buckets.span, stop // buckets.span)[0]
        )

    def report(self, transaction: Transaction, now: int) -> LabelsReport | None:
        """`now` is the event time that drift has been evaluated up to."""
        scheme, head = self._scheme, self._head(transaction)
        state = transaction.get(KEY), now
        if self._last_report is None or self._last_report[0] != state:
            counters, stop = PerformanceCounters(transaction, scheme, head.pages), -(-now // scheme.period)
            report = LabelsReport(
                headline=scheme.scorer.watched[0],
                reference=performance.reference_performance(scheme.baseline, scheme.limits),
                windows=performance.windows(scheme, counters, stop),
                history=performance.history(scheme, counters, stop, now),
                totals=self._totals(head, now),
                sampling_rate=head.shelf.lowest_rate,
            )
            self._last_report = state, report
        return self._last_report[1]

    @cached_property
    def _watch(self) -> PerformancePolicy:
        return PerformancePolicy(self._scheme)

    def _head(self, transaction: Transaction) -> JoinState:
        head = read_join_state(transaction)
        return head if head and head.scheme == self._scheme.id else JoinState(self._scheme.id)

    def _own_head(self, transaction: Transaction, book: AlertTracker, now: int) -> JoinState:
        """Other bins leave nothing behind. Another baseline keeps the counters, and starts the tests anew."""
        stored, head = read_join_state(transaction), self._head(transaction)
        if stored and stored.scheme != head.scheme:
            keys = transaction.store.keys(transaction.model, "labels/")
            transaction.delete(key for key in keys if not key.startswith(self._scheme.prefix))
        if head.watch != self._watch.id:
            head.watch, head.started = self._watch.id, None
            for subject in [subject for subject in book.open if subject.detector in DETECTORS]:
                book.clear(subject, max(now, book.open[subject].fired_at))
        return head

    def _is_due(self, head: JoinState, end: InboxOffset, batches: int, finishing: bool) -> bool:
        waiting, held = end.rows - head.taken.rows, head.shelf.rows - _FREE_TO_SEARCH
        if waiting <= 0 or finishing:
            return waiting > 0
        if waiting >= _BATCH_ROWS or batches:
            return batches < _BATCHES_AT_ONCE and (waiting >= _BATCH_ROWS // 2 or held <= 0)
        waited = abs(wall_clock() - head.taken_at)
        return held <= max(waiting * _HELD_PER_WAITING_ROW, waited * _HELD_PER_MILLISECOND)

    def _count(
        self,
        head: JoinState,
        delivery: InboxRecords,
        runs: SortedRuns,
        counters: PerformanceCounters,
        now: int,
    ) -> None:
        join = Matcher(self._scheme)
        unlabelled = join.count_inside(delivery)
        if topic := self._topic:
            oldest = head.settled - topic.horizon
            join.match(unlabelled, delivery.labels, runs, head.shelf.rate, topic.horizon, oldest)
        counters.add(join.entries, now, head.untested)
        head.latest = max([head.latest, *(int(part.arrived.max(initial=NEVER)) for part in join.entries)])
        head.taken_at = wall_clock()
        head.totals, head.waiting = _added(head.totals, join.totals), _added(head.waiting, join.unmatched)

    def _settle(self, head: JoinState, end: InboxOffset, progress: Progress) -> None:
        passed = progress.predictions
        if self._topic:
            passed = NEVER if progress.labels is None else min(passed, progress.labels)
        if head.taken.parcels >= end.parcels:
            head.settled, head.goal = max(head.settled, passed), None
        elif head.goal is None:
            head.goal = end.parcels, passed
        elif head.taken.parcels >= head.goal[0]:  # The inbox may never be empty, but this much is in.
            head.settled, head.goal = max(head.settled, head.goal[1]), (end.parcels, passed)

    def _test(
        self,
        transaction: Transaction,
        head: JoinState,
        counters: PerformanceCounters,
        book: AlertTracker,
        progress: Progress,
    ) -> None:
        """Visit, in order, the settled steps in which labels arrived or a trigger began or ended."""
        watch, length, key = self._watch, self._scheme.step, f"{self._scheme.prefix}watch"
        until = max(progress.predictions, head.latest + 1) if progress.finishing else head.settled
        stop = -(-until // length) if progress.finishing else until // length
        filled = {step for step in counters.arrivals.pages if step < stop}
        if stop <= head.untested or (head.started is None and not filled):
            return
        record = None if head.started is None else transaction.get(key)
        memory = (
            unpack(record, PerformanceMemory) if record else watch.start(min(filled, default=stop) * length)
        )
        # Beyond the last prediction, nothing is known of drift.
        drifts = [
            drift if drift.lasting_from <= progress.predictions else replace(drift, lasting_from=-NEVER)
            for drift in head.drifts.values()
        ]
        turns = [watch.due(memory.started), *(t for d in drifts for t in (d.lasting_from, d.resolved_at))]
        turning = {(time - 1) // length for time in turns if time is not None}
        arrivals = counters.arrivals.read(NEVER, stop)
        for step in sorted(filled | {step for step in turning if head.untested <= step < stop}):
            counts = next(arrivals)[1][0] if step in filled else None
            watch.test(memory, counts, drifts, book, step * length, min((step + 1) * length, until))
        transaction.put(key, pack(memory))
        counters.arrivals.forget_before(stop)
        head.untested, head.started = stop, memory.started
        head.drifts = {k: d for k, d in head.drifts.items() if d.resolved_at is None or d.resolved_at > until}

    def _waiting(self, head: JoinState, now: int) -> dict[int, int]:
        oldest = (now - earliness(self._topic.horizon if self._topic else 0)) // self._scheme.period
        return {period: count for period, count in head.waiting.items() if period >= oldest}

    def _totals(self, head: JoinState, now: int) -> dict[str, int]:
        totals = dict(head.totals)
        always = {"joined": 0}
        if self._topic:
            waiting = sum(self._waiting(head, now).values())
            expired = totals.pop("unmatched", 0) - waiting
            always |= {"waiting": waiting, "duplicate": 0, "corrected": 0, "expired": expired}
        return always | dict(sorted(totals.items()))


def _added(counts: dict[Key, int], changes: Counter[Key]) -> dict[Key, int]:
    changes.update(counts)
    return {key: count for key, count in changes.items() if count}
