"""Asks the partitions' leaders for offsets, such that one that is away holds up the others only once."""

from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait

from consumer.kafka.client import ANSWER_SECONDS, Admin, Mark, OffsetAnswers
from consumer.kafka.messages import Partition

_MARKS = (Mark.FIRST, Mark.HIGH_WATERMARK, Mark.LAST_STABLE)
"""In this order, messages that arrive between two questions do not look held back by a transaction."""


class Leaders:
    def __init__(self) -> None:
        self._silent: dict[int, Future[OffsetAnswers | None]] = {}  # With a question that nobody waits for.

    def is_silent(self, leader: int) -> bool:
        return leader in self._silent

    def ask(
        self, admin: Admin, partitions: Mapping[int, Collection[Partition]]
    ) -> dict[int, list[OffsetAnswers]]:
        """Of each leader that answers: the first offsets, the high watermarks and the last stable offsets."""
        for leader, probe in list(self._silent.items()):
            if probe.done() and probe.result() is not None:
                del self._silent[leader]
            elif probe.done() and leader in partitions:
                self._silent[leader] = admin.offsets(leader, partitions[leader], Mark.FIRST)
        asked = {
            leader: [admin.offsets(leader, led, mark) for mark in _MARKS]
            for leader, led in partitions.items()
            if leader not in self._silent
        }
        futures = [future for own in asked.values() for future in own]
        if not wait(futures, ANSWER_SECONDS / 2).done:
            wait(futures, ANSWER_SECONDS / 2)  # All are slow, so patience holds nobody up.
        answers = {}
        for leader, own in asked.items():
            results = [result for future in own if future.done() and (result := future.result()) is not None]
            if len(results) == len(_MARKS):
                answers[leader] = results
            else:
                self._silent[leader] = own[-1]
        return answers
