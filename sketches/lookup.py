"""The bins of many numbers, by a table. A search mispredicts a branch at nearly every step.

Sorting first is as quick on some processors, and several times slower on others.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sketches.columns import Floats, Indices

_MOST_SLOTS = 2048
_TAIL_FENCES = 3
"""At each end, these get no slots of their own, or a long tail would crowd the rest into a few."""
_HEADROOMS = (4, 1e-2, 1e-5)
"""As shares of the range. Much of it gives even slots, and little gives slots that widen geometrically."""


class _SlotScale(NamedTuple):
    """The leading bits of a positive float rise with its value, so they serve as a slot's number."""

    offset: float
    dropped_bits: int
    first: int

    @classmethod
    def between(cls, low: float, high: float, headroom: float) -> "_SlotScale":
        offset = (high - low) * headroom - low
        least, most = (np.array([low, high]) + offset).view(np.int64).tolist()
        dropped_bits = max(((most - least) // _MOST_SLOTS).bit_length(), 1)
        return cls(offset, dropped_bits, (least >> dropped_bits) - 1)

    def of(self, values: Floats) -> Indices:
        slots = (values + self.offset).view(np.int64)
        slots >>= self.dropped_bits
        slots -= self.first
        return slots


class Lookup:
    """A slot gives the first bin that it touches, and one comparison settles nearly every value.

    Bin i starts at fence i. `search` is asked about the rest, such as NaN and all beyond the outer fences.
    """

    def __init__(self, fences: Floats, search: Callable[[Floats], Indices]) -> None:
        self._search = search
        tail = _TAIL_FENCES if len(fences) > 10 * _TAIL_FENCES else 1
        inner = fences[tail:-tail]
        choices = (_SlotScale.between(inner[0], inner[-1], headroom) for headroom in _HEADROOMS)
        self._slots = max(choices, key=lambda slots: np.count_nonzero(np.diff(slots.of(inner))))
        passed = self._slots.of(fences).searchsorted(np.arange(self._slots.of(inner)[-1] + 2))
        passed[0] = 0  # It stands for all slots below it too.
        self._upper_edges = np.append(fences[1:], np.nan)
        """Nothing compares with the last, so a value that gets there is searched for."""
        self._first_bins = ((passed - 1) % len(fences)).astype(np.min_scalar_type(len(fences)))

    def __call__(self, values: Floats) -> Indices:
        bins = self._first_bins.take(self._slots.of(values), mode="clip").astype(np.intp)
        # Nothing wraps, but that mode spares numpy a slower check of the bounds.
        bins += values >= self._upper_edges.take(bins, mode="wrap")
        if len(unsure := (~(values < self._upper_edges.take(bins, mode="wrap"))).nonzero()[0]):
            bins[unsure] = self._search(values[unsure])
        return bins
