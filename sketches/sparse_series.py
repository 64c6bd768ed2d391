"""Sketches side by side, without their empty bins. Work on thin buckets then goes by events, not by bins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from sketches.columns import Floats, Indices, Integers
from sketches.sketch import Series, merged_moments
from sketches.versions import merge_versions


@dataclass(frozen=True, eq=False)
class FilledBins:
    """The counts that are not zero in a table of sketches by fine bins, row after row."""

    shape: tuple[int, int]
    places: Indices
    """In the flattened table."""
    counts: Integers

    @classmethod
    def of(cls, table: Integers) -> "FilledBins":
        table = table.reshape(-1, table.shape[-1])
        places = np.flatnonzero(table != 0)  # numpy searches flags much faster than numbers.
        return cls((len(table), table.shape[1]), places, table.take(places))

    @cached_property
    def bounds(self) -> Indices:
        """Where each row begins, and where the last ends."""
        return self.places.searchsorted(np.arange(self.shape[0] + 1) * self.shape[1])

    @cached_property
    def bins(self) -> Indices:
        return self.places - self.row_starts(self.shape[1])

    def row_starts(self, width: int) -> Indices:
        """For each count: where its row would begin in a flattened table of this width."""
        return self.spread(np.arange(self.shape[0]) * width)

    def spread(self, by_row: Indices) -> Indices:
        return by_row.repeat(self.bounds[1:] - self.bounds[:-1])


@dataclass(frozen=True, eq=False)
class SparseSeries:
    """The fields of a `Series`, but that `sums` go with the filled bins."""

    events: Integers
    filled: FilledBins
    sums: Floats
    moments: Floats
    slices: Integers
    versions: Sequence[Mapping[str, Integers]]

    @classmethod
    def of(cls, series: Series) -> "SparseSeries":
        filled = FilledBins.of(series.counts)
        sums = series.sums.take(filled.places)
        return cls(series.events, filled, sums, series.moments, series.slices, series.versions)

    def __len__(self) -> int:
        return len(self.events)

    def dense(self) -> Series:
        counts, sums = np.zeros(self.filled.shape, np.int64), np.zeros(self.filled.shape)
        counts.ravel()[self.filled.places], sums.ravel()[self.filled.places] = self.filled.counts, self.sums
        return Series(self.events, counts, sums, self.moments, self.slices, self.versions)

    def between(self, start: int, stop: int) -> "SparseSeries":
        if (start, stop) == (0, len(self)):
            return self
        rows, own = slice(start, stop), slice(*self.filled.bounds[[start, stop]])
        width = self.filled.shape[1]
        places = self.filled.places[own] - start * width
        filled = FilledBins((stop - start, width), places, self.filled.counts[own])
        return SparseSeries(
            self.events[rows],
            filled,
            self.sums[own],
            self.moments[rows],
            self.slices[rows],
            self.versions[rows],
        )

    def totals(self, starts: Indices) -> Series:
        """One sketch for each run of sketches. These begin at `starts`, which rise from zero."""
        filled, shape = self.filled, (len(starts), self.filled.shape[1])
        bounds = np.append(starts, len(self))
        runs = np.arange(len(starts)).repeat(bounds[1:] - starts)
        places = filled.places + filled.spread((runs - np.arange(len(self))) * shape[1])
        counts, sums = (np.bincount(places, own, shape[0] * shape[1]) for own in (filled.counts, self.sums))
        versions: list[Mapping[str, Integers]] = [{}] * len(starts)
        if any(self.versions):
            features = self.moments.shape[-1]
            versions = [merge_versions(self.versions[a:b], features) for a, b in pairwise(bounds.tolist())]
        return Series(
            np.add.reduceat(self.events, starts),
            counts.astype(np.int64).reshape(shape),
            sums.astype(np.float64, copy=False).reshape(shape),
            merged_moments(self.moments, starts, runs),
            np.add.reduceat(self.slices, starts),
            versions,
        )
