"""What all kinds of bins share: fine ones to count in, and coarse ones that are runs of those."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from sketches.columns import Column, Indices


class NestedBins(ABC):
    @property
    @abstractmethod
    def size(self) -> int:
        """The number of fine bins."""

    @property
    @abstractmethod
    def coarse_starts(self) -> list[int]:
        """The first fine bin of each coarse bin."""

    @abstractmethod
    def index(self, column: Column) -> Indices:
        """The fine bin of each value."""

    @cached_property
    def coarse_of(self) -> Indices:
        """The coarse bin of each fine one."""
        return np.searchsorted(self.coarse_starts, np.arange(self.size), side="right") - 1

    def coarse_index(self, column: Column) -> Indices:
        """The coarse bin of each value."""
        return self.coarse_of.take(self.index(column))
