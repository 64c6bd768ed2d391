"""Sketches side by side, without their empty bins. Work on thin buckets then goes by events, not by bins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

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
    def sizes(self) -> Indices:
        """By row."""
        return self.bounds[1:] - self.bounds[:-1]

    @cached_property
    def bins(self) -> Indices:
        return self.places - self.row_starts(self.shape[1])

    def row_starts(self, width: int) -> Indices:
        """For each count: where its row would begin in a flattened table of this width."""
        return self.spread(np.arange(self.shape[0]) * width)

    def spread(self, by_row: Indices) -> Indices:
        return by_row.repeat(self.sizes)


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

    def followed_by(self, later: "SparseSeries") -> "SparseSeries":
        (rows, width), own, others = self.filled.shape, self.filled, later.filled
        places = np.concatenate([own.places, others.places + rows * width])
        filled = FilledBins((rows + len(later), width), places, np.concatenate([own.counts, others.counts]))
        events, sums, moments, slices = (
            np.concatenate([getattr(self, name), getattr(later, name)])
            for name in ("events", "sums", "moments", "slices")
        )
        return SparseSeries(events, filled, sums, moments, slices, [*self.versions, *later.versions])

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

    def totals(self, groups: Indices) -> Series:
        """One sketch for each group. `groups` numbers each sketch's, from zero and without a gap."""
        filled, order, sizes = self.filled, groups.argsort(kind="stable"), np.bincount(groups)
        shape, starts = (len(sizes), filled.shape[1]), sizes.cumsum() - sizes
        places = filled.places + filled.spread((groups - np.arange(len(self))) * shape[1])
        counts, sums = (np.bincount(places, own, shape[0] * shape[1]) for own in (filled.counts, self.sums))
        versions: list[Mapping[str, Integers]] = [{}] * len(sizes)
        if any(self.versions):
            members = ([self.versions[i] for i in own.tolist()] for own in np.split(order, starts[1:]))
            versions = [merge_versions(own, self.moments.shape[-1]) for own in members]
        slices = np.empty((len(sizes), *self.slices.shape[1:]), np.int64)
        if slices.size:  # `reduceat` is slow across rows.
            for total, own in zip(slices, np.split(order, starts[1:]), strict=True):
                self.slices[own].sum(axis=0, out=total)
        return Series(
            np.add.reduceat(self.events[order], starts),
            counts.astype(np.int64).reshape(shape),
            sums.astype(np.float64, copy=False).reshape(shape),
            merged_moments(self.moments[order], starts, groups[order]),
            slices,
            versions,
        )
