"""One subject's indicators over a stretch of buckets, beside what is usual for that stretch."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sketches.columns import Flags, Floats, Indices
from sketches.cusum.indicators import IndicatorKind, Indicators


class TallyScales(NamedTuple):
    """A subject's indicators, and how each is read."""

    indicators: Indices
    deviations: Floats
    """Of one event's part in a sum. Zero for an indicator that counts events."""
    is_spread: Flags
    may_fall: Flags
    """Whether a fall means anything. A tail or a defect is watched for a rise alone."""

    @classmethod
    def of(cls, indicators: Indicators, cell: int, of_defects: bool, is_slice: bool) -> "TallyScales":
        own = indicators.of_cell[cell]
        if not is_slice:  # A model version has coarse bins alone.
            own = own[own < indicators.bins.size]
        elif of_defects:
            own = own[indicators.kind[own] >= IndicatorKind.MISSING]
        is_spread, may_fall = indicators.kind[own] == IndicatorKind.SPREAD, own < indicators.moments.stop
        return cls(own, np.sqrt(indicators.variances[own]), is_spread, may_fall & (not of_defects))


@dataclass
class Tally:
    scales: TallyScales
    seen: Floats
    usual: Floats
    """Sums over the events, like `seen`."""
    events: float

    def __sub__(self, later: "Tally") -> "Tally":
        return Tally(
            self.scales, self.seen - later.seen, self.usual - later.usual, self.events - later.events
        )

    @property
    def indicators(self) -> Indices:
        return self.scales.indicators

    @cached_property
    def shifts(self) -> Floats:
        """Of all the indicators."""
        parts = self.seen, self.usual, self.scales.deviations, self.scales.is_spread
        return np.array(list(map(self._shift, *(part.tolist() for part in parts))))

    def shift(self, place: int) -> float:
        """On a scale where each has the standard error 1/√events: for a share, that is Cohen's h."""
        deviation, is_spread = self.scales.deviations.item(place), self.scales.is_spread.item(place)
        return self._shift(self.seen.item(place), self.usual.item(place), deviation, is_spread)

    @property
    def shift_variances(self) -> Floats:
        """By indicator: the square of its shift's standard error, given how these events have spread.

        A location varies the more, the wider the values lie. A feature that was constant has no scale for a
        location or a spread, so only its bins can show anything.
        """
        of_one_event, deviations = np.ones(len(self.seen)), self.scales.deviations
        for spread in np.flatnonzero(self.scales.is_spread).tolist():
            location = spread - 1
            if usual := deviations[location] ** 2:
                mean, added_half_square = self.seen[[location, spread]] / self.events
                of_one_event[location] = max((usual + 2 * added_half_square - mean**2) / usual, 1)
            else:
                of_one_event[[location, spread]] = math.inf
        return of_one_event / self.events

    @property
    def strongest(self) -> int:
        """A place in `indicators`."""
        return int(np.argmax(np.where(self.scales.may_fall, np.abs(self.shifts), self.shifts)))

    @property
    def shares(self) -> tuple[float, float]:
        """Of the strongest indicator: its usual one, and the one seen."""
        return max(self.usual[self.strongest], 0) / self.events, self.seen[self.strongest] / self.events

    def _shift(self, seen: float, usual: float, deviation: float, is_spread: bool) -> float:
        if (events := self.events) <= 0:
            return 0.0
        if deviation > 0:
            shift = (seen / events - usual / events) / max(deviation, 1e-9)
            if is_spread and shift > 0:  # A sum of squares varies the more, the more it has grown.
                shift = math.log1p(2**0.5 * shift) / 2**0.5
        else:
            shift = 0.0 if seen == usual else _angle(seen, events) - _angle(usual, events)
        return round(shift * 1e9) / 1e9  # So that the last digit of a machine's functions decides nothing.


def _angle(count: float, events: float) -> float:
    """With Anscombe's correction, without which a share of none or all would seem too sure."""
    within = 0 if count < 0 else events if count > events else count
    return 2 * math.asin(math.sqrt((within + 3 / 8) / (events + 3 / 4)))
