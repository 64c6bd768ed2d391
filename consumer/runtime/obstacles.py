"""The places where one model's reading stands before a batch that cannot be read."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from consumer.errors import UnavailableError
from consumer.state.checkpoints import Feed

_RETRY_SECONDS = 5.0
"""Until then the model asks for nothing there, so it holds up no model that is further on."""


class _Obstacle(NamedTuple):
    offset: int
    error: UnavailableError
    retry_at: float


class Obstacles:
    def __init__(self) -> None:
        self._met: dict[Feed, _Obstacle] = {}

    @property
    def errors(self) -> dict[Feed, UnavailableError]:
        return {feed: obstacle.error for feed, obstacle in self._met.items()}

    def meet(self, feed: Feed, offset: int, error: UnavailableError) -> None:
        self._met[feed] = _Obstacle(offset, error, time.monotonic() + _RETRY_SECONDS)

    def is_resting(self, feed: Feed) -> bool:
        return feed in self._met and time.monotonic() < self._met[feed].retry_at

    def keep_at(self, next_offsets: Mapping[Feed, int]) -> None:
        """Forget those that reading no longer stands before."""
        self._met = {feed: met for feed, met in self._met.items() if next_offsets.get(feed) == met.offset}
