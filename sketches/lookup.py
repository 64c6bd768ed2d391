"""`searchsorted` by a table. A search of unsorted values mispredicts a branch at nearly every step."""

import numpy as np

from sketches.columns import Floats, Indices

_SLOTS = 2048
_SEARCH = -1
_LEAST_VALUES = 500
"""For fewer, the further calls cost more than they save."""


class Lookup:
    """Scaling values into slots keeps their order, so only those in a slot with a fence need a search."""

    def __init__(self, fences: Floats) -> None:
        """They are sorted, and the last is NaN."""
        self._fences = fences
        # Leaves out the far ends, or a long tail would crowd most fences into a few slots.
        self._low, high = np.quantile(fences[1:-2], [0.04, 0.96])
        self._scale = (_SLOTS - 1) / max(high - self._low, 1e-300)
        slots = self._slots(fences)
        self._table = np.searchsorted(slots, np.arange(_SLOTS)).astype(np.int16)
        self._table[slots] = _SEARCH

    def __call__(self, values: Floats) -> Indices:
        """How many fences each value reaches."""
        if len(values) < _LEAST_VALUES:
            return self._fences.searchsorted(values, side="right")
        found = self._table.take(self._slots(values)).astype(np.intp)
        unsure = np.flatnonzero(found == _SEARCH)
        found[unsure] = self._fences.searchsorted(values[unsure], side="right")
        return found

    def _slots(self, values: Floats) -> Indices:
        """NaN takes the last."""
        with np.errstate(over="ignore"):
            scaled = (values - self._low) * self._scale
        return np.fmin(scaled, _SLOTS - 1, out=scaled).clip(0, out=scaled).astype(np.intp)  # type: ignore[no-any-return]
