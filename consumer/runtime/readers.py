"""Reads each partition once for all models, with a second reader for a model that is far behind."""

from collections.abc import Callable, Iterable

from consumer.kafka.messages import Messages, Partition, Source

_FAR_BEHIND = 20_000
"""Offsets. Nearer than this, the others wait the moment that it takes to catch up."""


class Readers:
    def __init__(self, group: Source, open_backfill: Callable[[], Source]) -> None:
        self.group = group
        self._open_backfill = open_backfill
        self._backfill: Source | None = None

    def follow(self, wants: Iterable[tuple[Partition, int]]) -> None:
        leading: dict[Partition, int] = {}
        behind: dict[Partition, int] = {}
        for partition, offset in sorted(wants, reverse=True):
            is_near = leading.get(partition, offset) - offset <= _FAR_BEHIND
            (leading if is_near else behind)[partition] = offset
        self.group.follow(leading)
        if behind:
            self._backfill = self._backfill or self._open_backfill()
            self._backfill.follow(behind)
        elif self._backfill:
            self._backfill.close()
            self._backfill = None

    def poll(self, timeout_ms: int) -> list[Messages]:
        if self._backfill is None:
            return self.group.poll(timeout_ms)
        return self._backfill.poll(timeout_ms) + self.group.poll(0)

    def close(self) -> None:
        for source in filter(None, (self._backfill, self.group)):
            source.close()
