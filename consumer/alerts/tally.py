"""One subject's indicators over a stretch of buckets, beside what is usual for that stretch."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sketches.columns import Flags, Floats, Indices


@dataclass(frozen=True)
class Tally:
    indicators: Indices
    seen: Floats
    usual: Floats
    """Sums over the events, like `seen`."""
    events: float
    deviations: Floats
    """Of one event's part in a sum. Zero for an indicator that counts events."""
    is_spread: Flags
    may_fall: Flags
    """Whether a fall means anything. A tail or a defect is watched for a rise alone."""

    def __sub__(self, later: "Tally") -> "Tally":
        seen, usual, events = self.seen - later.seen, self.usual - later.usual, self.events - later.events
        return replace(self, seen=seen, usual=usual, events=events)

    @cached_property
    def shifts(self) -> Floats:
        """On a scale where each has the standard error 1/√events: for a share, that is Cohen's h."""
        if self.events <= 0:
            return np.zeros(len(self.seen))
        seen, usual = self.seen / self.events, self.usual / self.events
        of_shares = self._angle(self.seen) - self._angle(self.usual)
        of_sums = (seen - usual) / self.deviations.clip(1e-9)
        # A sum of squares varies the more, the more it has grown.
        of_sums = np.where(
            self.is_spread & (of_sums > 0), np.log1p(2**0.5 * of_sums.clip(0)) / 2**0.5, of_sums
        )
        shifts: Floats = np.where(self.deviations > 0, of_sums, of_shares)
        return shifts.round(9)

    @property
    def strongest(self) -> int:
        """A place in `indicators`."""
        return int(np.argmax(np.where(self.may_fall, np.abs(self.shifts), self.shifts)))

    @property
    def shares(self) -> tuple[float, float]:
        """Of the strongest indicator: its usual one, and the one seen."""
        return max(self.usual[self.strongest], 0) / self.events, self.seen[self.strongest] / self.events

    def _angle(self, counts: Floats) -> Floats:
        """With Anscombe's correction, without which a share of none or all would seem too sure."""
        angles: Floats = 2 * np.arcsin(np.sqrt((counts.clip(0, self.events) + 3 / 8) / (self.events + 3 / 4)))
        return angles
