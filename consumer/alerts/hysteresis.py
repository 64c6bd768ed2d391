"""Persistence and hysteresis: from breaches, bucket by bucket, to levels that last."""

from dataclasses import dataclass

import numpy as np

from sketches.columns import Flags, Integers
from sketches.psi import Severity

YELLOW, RED = 1, 2
CLEARS_AT = 0.8
"""The share of its threshold under which an alert ends."""


def level_of(severity: Severity) -> int:
    return RED if severity == "red" else YELLOW


@dataclass(frozen=True)
class Hysteresis:
    """A yellow and a red latch for each cell. Every array is shaped (2, cells)."""

    on: np.ndarray
    breached: np.ndarray
    """For how many buckets in a row."""
    calmed: np.ndarray

    @classmethod
    def at(cls, levels: Integers) -> "Hysteresis":
        on = np.array([levels >= YELLOW, levels >= RED])
        return cls(on, np.zeros(on.shape, np.int64), np.zeros(on.shape, np.int64))

    @property
    def levels(self) -> Integers:
        return np.where(self.on[1], RED, self.on[0])

    @property
    def idle(self) -> bool:
        return not (self.on.any() or self.breached.any())

    def advance(
        self, breach: Flags, calm: Flags, heard: Flags, fire_after: int, clear_after: int, at_once: Flags
    ) -> tuple["Hysteresis", Integers]:
        """The state after some buckets, and the level of each cell in each bucket.

        `breach` and `calm` are by bucket, latch and cell. Only a bucket in which a cell is `heard` from
        counts toward clearing it: silence ends nothing. A breach in a bucket marked `at_once` fires alone.
        """
        levels = np.zeros(heard.shape, np.int64)
        after = Hysteresis.at(levels[0])
        cells = np.flatnonzero(breach.any(axis=(0, 1)) | self.on.any(axis=0))
        if not len(cells):
            return after, levels
        breach, calm = breach[..., cells], calm[..., cells] & ~breach[..., cells]
        worth = np.where(at_once, fire_after, 1)[:, np.newaxis, np.newaxis]
        breached = _streak(breach * worth, ~breach, self.breached[:, cells])
        calmed = _streak(calm & heard[:, np.newaxis, cells], ~calm, self.calmed[:, cells])
        on = _streak(breached >= fire_after, calmed >= clear_after, self.on[:, cells]) > 0
        levels[:, cells] = np.where(on[:, 1], RED, on[:, 0])
        after.on[:, cells] = on[-1]
        after.breached[:, cells] = breached[-1].clip(max=fire_after)
        after.calmed[:, cells] = calmed[-1] * on[-1]
        return after, levels


def _streak(counts: Flags | Integers, resets: Flags, carried: Integers) -> Integers:
    """How many buckets have counted since the last reset."""
    total = carried + np.cumsum(counts, axis=0)
    return total - np.maximum.accumulate(total * resets, axis=0)
