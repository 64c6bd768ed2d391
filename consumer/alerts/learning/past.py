"""What a lesson is drawn from."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from consumer.alerts.learning.troubles import Trouble, troubles
from consumer.config.parts import split_name
from consumer.config.spec import ModelSpec
from consumer.state import in_force, monitoring_log
from consumer.state.counters import Counters
from consumer.state.evaluation import read_evaluation
from consumer.state.known_events import KnownEvent, known_events
from consumer.state.learning import BEQUEST, Bequest, Lesson
from consumer.state.packing import load_packed
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from sketches.calibration.history import HistoryBuilder
from sketches.reference import Reference


class PastTraffic(Protocol):
    """Times are in milliseconds."""

    def oldest(self) -> int | None:
        """Where its history began, though the oldest of it may have expired. None if it is yet to begin."""

    def fill(self, history: HistoryBuilder, since: int, until: int) -> Iterator[None]:
        """Adds the whole blocks between two times, and yields after each few."""

    def troubles(self, since: int, until: int) -> list[Trouble]: ...

    def known_events(self) -> Sequence[KnownEvent]: ...

    def reference(self, reference_id: str) -> Reference | None: ...

    def bequest(self) -> tuple[Reference, Lesson] | None:
        """For a version with its own reference: its model's, and what that had learned by then."""


class StoredPast:
    """A transaction keeps and guards all that it has read, so each reading has its own."""

    def __init__(self, store: Store, spec: ModelSpec) -> None:
        self._store, self._spec = store, spec

    def oldest(self) -> int | None:
        head = read_evaluation(self._transaction(), self._spec)
        return None if head.first is None else max(head.whole_from, head.first * self._spec.bucket)

    def fill(self, history: HistoryBuilder, since: int, until: int) -> Iterator[None]:
        spec, block = self._spec, self._spec.history_block
        size, last = block // spec.bucket, until // block
        for start in range(-(-since // block), last, spec.buckets_at_once):
            stop = min(start + spec.buckets_at_once, last)
            first, series = Counters(self._transaction(), spec).history(start * size, stop * size)
            history.add(range(first // size, first // size + len(series)), series)
            yield

    def troubles(self, since: int, until: int) -> list[Trouble]:
        transaction = self._transaction()

        def verdict_on(incident: str) -> monitoring_log.Verdict | None:
            case = monitoring_log.find_incident(transaction, incident)
            return case.verdict if case else None

        alerts = (record.alert for record in monitoring_log.alerts_logged(transaction).values())
        own = (alert for alert in alerts if alert.own_reference == self._spec.version)
        return troubles(own, verdict_on, since, until)

    def known_events(self) -> Sequence[KnownEvent]:
        return known_events(self._transaction(), self._spec)

    def reference(self, reference_id: str) -> Reference | None:
        return _kept_reference(self._transaction(), reference_id)

    def bequest(self) -> tuple[Reference, Lesson] | None:
        model = Transaction(self._store, split_name(self._spec.model)[0])
        left = load_packed(self._transaction(), BEQUEST, Bequest)
        if left and (reference := _kept_reference(model, left.reference_id)):
            return reference, left.lesson
        # It came with the model, which then knew only what its file says.
        reference = in_force.reference_in_force(model)
        return (reference, Lesson()) if reference else None

    def _transaction(self) -> Transaction:
        return Transaction(self._store, self._spec.model)


def _kept_reference(transaction: Transaction, reference_id: str) -> Reference | None:
    is_kept = transaction.get(in_force.REFERENCES + reference_id) is not None
    return in_force.read_reference(transaction, reference_id) if is_kept else None
