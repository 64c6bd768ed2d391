"""Indicators: the sums over a bucket's events that CUSUM watches, for every feature in every slice at once.

A *cell* is one feature in one row: row 0 is the whole population, and the other rows are the slices.
Indicators lie in one flat array, in four parts:

1. a count for each coarse bin of each cell;
2. the location and the spread of each cell, as sums of normal quantiles and of their squares;
3. a count for each tail of each feature, in row 0 only, since slices have no fine bins;
4. likewise a count for each region of an embedding or a text.

Weights are whole multiples of a binary fraction, so every sum is exact whatever its order.
"""

from enum import IntEnum
from functools import cached_property
from typing import Protocol

import numpy as np

from sketches.bins import MISSING_BIN, UNSEEN_BIN, VALID, NumericBins, normal_quantiles
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.layout import ALL, BinRanges
from sketches.reference import Reference
from sketches.regions import Region, RegionBins
from sketches.sparse_series import FilledBins, SparseSeries

LEAST_ROWS = 100
"""A slice with fewer rows in the reference is not judged."""

_GRID = 1024
_OTHER_UNIT = 8
"""Values this many times above or below the median, and in a 1% tail, suggest another unit."""


class IndicatorKind(IntEnum):
    BIN = 0
    LOCATION = 1
    SPREAD = 2
    TAIL = 3
    MISSING = 4
    INVALID = 5
    UNSEEN = 6
    OUT_OF_RANGE = 7
    OTHER_UNIT = 8


_TAILS = [IndicatorKind.TAIL, IndicatorKind.TAIL, IndicatorKind.OUT_OF_RANGE, IndicatorKind.OTHER_UNIT] * 2


class Counted(Protocol):
    """A sketch or a series."""

    @property
    def counts(self) -> Integers: ...

    @property
    def slices(self) -> Integers: ...


class Indicators:
    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self.layout = layout = reference.layout
        self.segments = [ALL, *layout.slices]
        self.shape = rows, features = len(self.segments), len(layout.features)
        self.cells = rows * features
        self.bins = BinRanges(np.tile(layout.coarse.ends - layout.coarse.starts, rows).tolist())
        """Where each cell's coarse bins lie among the indicators."""
        self.baseline = self.coarse(reference.baseline)
        self.rows: Integers = self.bins.sum(self.baseline)
        """Each cell's rows in the reference."""
        self.moments = slice(self.bins.size, self.bins.size + 2 * self.cells)
        of_tails = np.repeat(np.arange(features), len(_TAILS))
        self._regions = [
            (position, region)
            for position, feature in enumerate(layout.features)
            if isinstance(feature.bins, RegionBins)
            for region in feature.bins.regions
        ]
        of_regions = np.array([position for position, _ in self._regions], np.intp)
        self.cell: Indices = np.r_[self.bins.owner, np.repeat(np.arange(self.cells), 2), of_tails, of_regions]
        self.size = len(self.cell)
        self.first_region = self.size - len(of_regions)

    def name(self, cell: int) -> tuple[str, str]:
        """The cell's feature and segment."""
        row, feature = divmod(cell, self.shape[1])
        return self.layout.names[feature], self.segments[row]

    def cell_of(self, feature: str, segment: str) -> int:
        """A segment that is no slice, such as a model version, is compared with the whole population."""
        row = self.segments.index(segment) if segment in self.segments else 0
        return row * self.shape[1] + self.layout.names.index(feature)

    @cached_property
    def numeric(self) -> Flags:
        """By cell."""
        return np.tile([name in self.layout.numeric for name in self.layout.names], self.shape[0])

    @cached_property
    def is_input(self) -> Flags:
        """By cell: read from events, as against derived from other features."""
        inputs = {feature.name for feature in self.layout.inputs}
        return np.tile([name in inputs for name in self.layout.names], self.shape[0])

    @cached_property
    def judged(self) -> Flags:
        """By cell. A segment's own column is constant within its slices, and a contract cannot drift."""
        columns = [None, *(segment.column for segment in self.layout.segments for _ in segment.names)]
        own = np.array([name == column for column in columns for name in self.layout.names])
        whole = np.arange(self.cells) < self.shape[1]
        own |= np.tile([name in self.layout.contracts for name in self.layout.names], self.shape[0])
        return ~own & (self.rows >= np.where(whole, 1, LEAST_ROWS))  # type: ignore[no-any-return]

    @cached_property
    def kind(self) -> Integers:
        coarse = np.full(self.layout.coarse.size, IndicatorKind.BIN, np.int64)
        for end, feature in zip(self.layout.coarse.ends, self.layout.features, strict=True):
            coarse[end + MISSING_BIN : end] = IndicatorKind.MISSING, IndicatorKind.INVALID
            if not isinstance(feature.bins, NumericBins) and not feature.bins.open_ended:
                coarse[end + UNSEEN_BIN] = IndicatorKind.UNSEEN
        moments = np.tile([IndicatorKind.LOCATION, IndicatorKind.SPREAD], self.cells)
        tails, regions = np.tile(_TAILS, self.shape[1]), np.full(len(self._regions), IndicatorKind.TAIL)
        return np.concatenate([np.tile(coarse, self.shape[0]), moments, tails, regions])

    @cached_property
    def is_moment(self) -> Flags:
        """By indicator. The others are counts, so their means are shares."""
        return np.isin(self.kind, [IndicatorKind.LOCATION, IndicatorKind.SPREAD])

    @cached_property
    def usable(self) -> Flags:
        """By indicator. Only numeric features have a location, a spread and tails."""
        position = np.arange(self.size)
        is_any_kinds = (position < self.bins.size) | (position >= self.first_region)
        return self.judged[self.cell] & (self.numeric[self.cell] | is_any_kinds)

    @cached_property
    def means(self) -> Floats:
        """Each indicator's mean for one event of the reference."""
        return self.tally(self.reference.baseline) / np.maximum(self.rows, 1)[self.cell]

    @cached_property
    def variances(self) -> Floats:
        """By indicator, for one event of the reference. Only locations and spreads have one here."""
        variances = np.zeros(self.size)
        rows = np.maximum(self.rows, 1)
        by_power = variances[self.moments].reshape(self.cells, 2).T
        by_power[:] = self.bins.sum(self.baseline * (self._coarse_weights / _GRID) ** 2) / rows
        fine = self.reference.baseline.counts * (self._fine_weights / _GRID) ** 2
        by_power[:, : self.shape[1]] = self.layout.fine.sum(fine) / rows[: self.shape[1]]
        return variances

    def coarse(self, counted: Counted) -> Integers:
        """The first part of the indicators. `bins.sum` of it is each cell's number of events."""
        slices = counted.slices.reshape(*counted.counts.shape[:-1], self.bins.size - self.layout.coarse.size)
        return np.concatenate([self.layout.coarsen(counted.counts), slices], axis=-1)

    def counts(self, counted: Counted | SparseSeries) -> Integers:
        """The indicators without their second part, along the last axis: all those that count events."""
        filled, (is_rare, rare) = _filled(counted), self._rare_columns
        rows, whole, width = filled.shape[0], self.layout.coarse.size, self.size - 2 * self.cells
        starts, weights = filled.row_starts(width + 1), filled.counts.astype(np.float64)
        sums = np.bincount(starts + self._coarse_of.take(filled.bins), weights, rows * (width + 1))
        counts = sums.astype(np.int64)
        few = np.flatnonzero(is_rare.take(filled.bins))
        columns = rare.take(filled.bins[few], axis=0) + starts[few, np.newaxis]
        np.add.at(counts, columns.ravel(), filled.counts[few].repeat(rare.shape[1]))
        counts = counts.reshape(rows, width + 1)[:, :width]
        counts[:, whole : self.bins.size] = counted.slices.reshape(rows, self.bins.size - whole)
        return counts.reshape(*counted.slices.shape[:-2], width)

    def tail_bins(self, indicator: int) -> range:
        """The fine bins that a tail counts, among its feature's."""
        first = self.layout.fine.starts[self.cell[indicator]]
        return range(*(self._tail_ranges[:, indicator - self.moments.stop] - first).tolist())

    def region(self, indicator: int) -> Region:
        return self._regions[indicator - self.first_region][1]

    @cached_property
    def scales(self) -> Floats:
        """By indicator: see `Region.scale`."""
        return np.r_[np.ones(self.first_region), [region.scale for _, region in self._regions]]  # type: ignore[no-any-return]

    @cached_property
    def _coarse_of(self) -> Indices:
        """By fine bin."""
        return self.layout.coarse_starts.searchsorted(np.arange(self.layout.fine.size), "right") - 1

    @cached_property
    def _rare_columns(self) -> tuple[Flags, Indices]:
        """By fine bin: whether it is in a tail or a region, and in which, as columns of `counts`.

        The column after the last pads them to one width.
        """
        starts = self.layout.fine.starts
        members = [np.arange(*ends) for ends in self._tail_ranges.T.tolist()]
        members += [starts[position] + np.array(region.bins, np.intp) for position, region in self._regions]
        bins = np.concatenate(members)
        order = np.argsort(bins, kind="stable")
        bins, columns = bins[order], self.bins.size + BinRanges(list(map(len, members))).owner[order]
        rank = np.arange(len(bins)) - bins.searchsorted(bins)
        table = np.full((self.layout.fine.size, rank.max(initial=0) + 1), self.size - 2 * self.cells)
        table[bins, rank] = columns
        return table[:, 0] < self.size - 2 * self.cells, table

    @cached_property
    def of_cell(self) -> list[Indices]:
        """Each cell's usable indicators."""
        usable = np.flatnonzero(self.usable)
        ends = np.cumsum(np.bincount(self.cell[usable], minlength=self.cells))
        return np.split(usable[np.argsort(self.cell[usable], kind="stable")], ends[:-1])

    def tally(self, counted: Counted | SparseSeries, counts: Integers | None = None) -> Floats:
        """All indicators, along the last axis. Give its `counts` if they are at hand."""
        counts = self.counts(counted) if counts is None else counts
        filled, features, coarse = _filled(counted), self.shape[1], counts[..., : self.bins.size]
        tallies = np.empty((*counts.shape[:-1], self.size))
        tallies[..., : self.bins.size] = coarse
        tallies[..., self.moments.stop :] = counts[..., self.bins.size :]
        moments, cells = tallies[..., self.moments], self.layout.fine.owner.take(filled.bins)
        cells += filled.row_starts(features)
        for power in range(2):
            if self.layout.slices:
                moments[..., power::2] = self.bins.sum(coarse * self._coarse_weights[power])
            weighted = self._fine_weights[power].take(filled.bins) * filled.counts
            whole = np.bincount(cells, weighted, filled.shape[0] * features)
            moments[..., power : 2 * features : 2] = whole.reshape(*counts.shape[:-1], features)
        moments /= _GRID
        return tallies

    def distributions(self, cells: Indices) -> tuple[Floats, Floats]:
        """For numeric cells, all in row 0 or all in slices: each bin's share, and both its weights.

        Both are padded with zeros to one width. An empty bin takes half a row.
        """
        if cells[0] < self.shape[1]:
            ranges, counts, weights = self.layout.fine, self.reference.baseline.counts, self._fine_weights
        else:
            ranges, counts, weights = self.bins, self.baseline, self._coarse_weights
        at = ranges.starts[cells, np.newaxis] + np.arange((ranges.ends - ranges.starts)[cells].max())
        inside = at < ranges.ends[cells, np.newaxis]
        at = np.where(inside, at, 0)
        rows = np.maximum(counts[at], 0.5) * inside
        return rows / rows.sum(axis=1, keepdims=True), (weights[:, at] * inside / _GRID).swapaxes(0, 1)

    @cached_property
    def _fine_weights(self) -> Floats:
        return _weights(self.layout.fine, self.reference.baseline.counts, self.numeric[: self.shape[1]])

    @cached_property
    def _coarse_weights(self) -> Floats:
        return _weights(self.bins, self.baseline, self.numeric)

    @cached_property
    def _tail_ranges(self) -> Indices:
        """The first fine bin of each tail, and the one after its last."""
        ranges = np.zeros((self.shape[1], len(_TAILS), 2), np.intp)
        for position, feature in enumerate(self.layout.features):
            if isinstance(feature.bins, NumericBins):
                fine = self.layout.fine[position]
                counts = self.reference.baseline.counts[fine][VALID]
                ranges[position] = fine.start + _tails(feature.bins, counts)
        return ranges.reshape(-1, 2).T


def _filled(counted: Counted | SparseSeries) -> FilledBins:
    return counted.filled if isinstance(counted, SparseSeries) else FilledBins.of(counted.counts)


def _weights(ranges: BinRanges, counts: Integers, numeric: Flags) -> Floats:
    """Centred on the valid values, so that a surge of missing ones is not also read as a shift."""
    weights = np.zeros((2, ranges.size))
    for run in map(ranges.__getitem__, np.flatnonzero(numeric).tolist()):
        valid = counts[run][VALID]
        z = normal_quantiles(counts[run])[VALID]
        for power, values in enumerate([z, z * z / 2]):
            weights[power, run][VALID] = values - (values * valid).sum() / max(valid.sum(), 1)
    return np.rint(weights * _GRID)


def _tails(bins: NumericBins, valid: Integers) -> Indices:
    shares = valid / max(valid.sum(), 1)
    # A little over 1% and 0.1%, because the edges were cut at those quantiles of a sample.
    low, high = (np.searchsorted(np.cumsum(s), [0.0125, 0.0015]).clip(1) for s in (shares, shares[::-1]))
    edges = np.array(bins.edges)
    median = edges.take(np.searchsorted(np.cumsum(shares), 0.5), mode="clip")
    far_low = far_high = 0
    if edges.take(low[0], mode="clip") >= -1e-9 and median > 1e-9:
        far_low = min(low[0], (edges <= median / _OTHER_UNIT).sum())
        far_high = min(high[0], (edges >= median * _OTHER_UNIT).sum())
    lower = [(0, size) for size in (*low, 1, far_low)]
    upper = [(len(valid) - size, len(valid)) for size in (*high, 1, far_high)]
    return np.array(lower + upper, np.intp)
