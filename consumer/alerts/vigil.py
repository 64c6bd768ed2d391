"""What evaluation notes of itself, for reports: when it lapsed, and which thresholds it judged by."""

from consumer.alerts.drift import DriftPolicy
from consumer.config.spec import ModelSpec
from consumer.state import daily
from consumer.state.daily import Lapse, LimitsInForce
from consumer.state.evaluation import EvaluationState
from consumer.state.packing import pack
from consumer.store.transaction import Transaction
from consumer.times import MINUTE

SHORTEST_LAPSE = 2 * MINUTE
"""A restart or a rebalance takes less."""


def note_lapses(transaction: Transaction, *lapses: Lapse | None) -> None:
    """Each is kept with the day on which it ended."""
    for lapse in lapses:
        if lapse and lapse.stop - lapse.start >= SHORTEST_LAPSE:
            key = daily.day_key("lapses", daily.day_of(lapse.stop, "UTC"))
            transaction.put(key, pack([*(daily.load(transaction, key) or []), lapse]))


class LimitsNoter:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec, (self._terms_id, self._terms) = spec, daily.terms_of(spec)

    def note(self, transaction: Transaction, head: EvaluationState, policy: DriftPolicy) -> None:
        """Before the next bucket is judged. The caller stores `head`."""
        if head.limits == (basis := f"{self._terms_id}-{policy.lesson_id}"):
            return
        head.limits, since = basis, (head.closed or 0) * self._spec.bucket
        windows = {name: (*policy.limits(name),) for name in self._spec.windows}
        limits = LimitsInForce(self._terms_id, since, windows, policy.calibrated)
        transaction.put(f"{daily.PREFIX}terms/{self._terms_id}", pack(self._terms))
        transaction.put(f"{daily.PREFIX}limits/{self._terms_id}-{since}", pack(limits))
