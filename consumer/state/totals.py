"""What has become of a model's messages, and which of its buckets are open."""

from bisect import bisect_left
from collections.abc import Collection, Mapping

import msgspec

from consumer.config.spec import ModelSpec
from consumer.store.transaction import Transaction
from consumer.times import MINUTE

TOTALS = "totals"
_STALLED_EVENTS = 200
_STALLED_AFTER = 10 * MINUTE


class Totals(msgspec.Struct):
    events: int = 0
    late: int = 0
    filtered: int = 0
    lost_offsets: int = 0
    rejected: dict[str, int] = {}
    recent_rejections: list[tuple[str, int, int, str]] = []
    """Topic, partition, offset and reason."""
    last_event_at: int | None = None
    late_commits: int = 0
    """Changes whenever a closed bucket does."""
    open_buckets: list[int] = []
    """The buckets that hold events, in order. The first few may have closed since."""

    waiting: tuple[int | None, int, int] = (None, 0, 0)
    """The first open bucket, the wall time of the first commit that found it so, and the events since."""
    slow_delivery: tuple[int, int] = (0, 0)
    """How long a batch of events took that came too late, and when that was."""
    tenure: str = ""
    """What the daily figures were last added under."""

    def note_filled(self, buckets: Collection[int], closed: int | None) -> None:
        self.open_buckets = sorted({*buckets, *self.open_buckets})
        self.open_buckets = self.open_from(closed)
        self.late_commits += closed is not None and min(buckets) < closed

    def add_events(self, by_bucket: Mapping[int, int], closed: int | None, now: int) -> None:
        events = sum(by_bucket.values())
        self.events += events
        self.last_event_at = now
        was_closed, since, waiting = self.waiting
        self.waiting = (
            (closed, since, waiting + events) if waiting and was_closed == closed else (closed, now, events)
        )
        if closed is not None and min(by_bucket) < closed:
            self.late += sum(count for bucket, count in by_bucket.items() if bucket < closed)

    def is_stalled(self, closed: int | None, usual_wait: int) -> bool:
        """Whether events keep coming while no bucket closes, as when their timestamps are stuck."""
        was_closed, since, waiting = self.waiting
        waited = (self.last_event_at or 0) - since
        return (
            was_closed == closed and waiting >= _STALLED_EVENTS and waited > 2 * usual_wait + _STALLED_AFTER
        )

    def filled_until(self, closed: int | None) -> int:
        """The end of the last bucket that is closed or holds events."""
        return max([closed or 0, *(bucket + 1 for bucket in self.open_buckets)])

    def open_from(self, closed: int | None) -> list[int]:
        return (
            self.open_buckets
            if closed is None
            else self.open_buckets[bisect_left(self.open_buckets, closed) :]
        )


def read_totals(transaction: Transaction, spec: ModelSpec, *, guard: bool = True) -> Totals:
    return transaction.load(spec.generation + TOTALS, Totals, guard=guard) or Totals()


def write_totals(transaction: Transaction, spec: ModelSpec, totals: Totals) -> None:
    transaction.save(spec.generation + TOTALS, totals)
