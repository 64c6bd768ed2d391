"""From columns to sketches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sketches.bins import INVALID_BIN, MISSING_BIN, VALID, Bins, CategoricalBins, NumericBins
from sketches.columns import INVALID, MISSING, Categories, Column, Floats, Indices, Integers, Table, row_count
from sketches.layout import Layout
from sketches.sketch import Series, Sketch
from sketches.versions import MOST_VERSIONS

_SORT_FROM_ROWS = 400
"""In a group this large, sorting the values and searching for the edges beats searching for each value."""


def count(layout: Layout, table: Table) -> Sketch:
    """One sketch of a whole table."""
    return count_groups(layout, table, np.array([row_count(table)]))[0]


def count_groups(layout: Layout, table: Table, sizes: Integers, versions: Categories | None = None) -> Series:
    """One sketch for each run of `sizes[i]` consecutive rows. Features that `table` lacks are not counted."""
    table = layout.derive(table)
    series = Series.zeros(layout, len(sizes))
    series.events[:] = sizes
    ends = np.cumsum(sizes).tolist()
    group = np.repeat(np.arange(len(sizes)), sizes)
    sort = len(group) >= _SORT_FROM_ROWS * len(sizes)
    for position, feature in enumerate(layout.features):
        if feature.name not in table:
            continue
        column, bins, fine = table[feature.name], feature.bins, layout.fine[position]
        counts, sums, moments = series.counts[:, fine], series.sums[:, fine], series.moments[:, :, position]
        if isinstance(column, Categories) and len(sizes) == 1:
            assert isinstance(bins, CategoricalBins)
            by_level = np.bincount(column.codes, minlength=len(column.levels))
            np.add.at(counts[0], bins.index_levels(column.levels), by_level)
        elif isinstance(bins, NumericBins) and sort:
            for i, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
                _count_sorted(bins, np.sort(np.asarray(column)[start:end]), counts[i], sums[i], moments[i])
        else:
            _count_each(bins, column, group, counts, sums, moments)
    return _count_slices(layout, table, group, versions, series)


def _count_sorted(bins: NumericBins, values: Floats, counts: Integers, sums: Floats, moments: Floats) -> None:
    bounds = values.searchsorted(bins.fences)
    starts, (stop, present) = bounds[VALID], bounds[MISSING_BIN:]
    first = starts[0]
    counts[VALID] = bounds[1:-1] - starts
    counts[MISSING_BIN], counts[INVALID_BIN] = len(values) - present, present - (stop - first)
    if stop > first:
        filled = counts[VALID].nonzero()[0]
        sums[filled] = by_bin = np.add.reduceat(values[:stop], starts[filled])
        mean = by_bin.sum() / (stop - first)
        deviations = values[first:stop]
        deviations -= mean
        moments[:] = stop - first, mean, np.einsum("i,i", deviations, deviations)


def _count_each(
    bins: Bins, column: Column, group: Indices, counts: Integers, sums: Floats, moments: Floats
) -> None:
    index = bins.index(column)
    cell = group * bins.size + index
    counts[:] = np.bincount(cell, minlength=counts.size).reshape(counts.shape)
    if not isinstance(bins, NumericBins):
        return
    is_valid = index < bins.size + MISSING_BIN
    values = np.where(is_valid, np.asarray(column), 0.0)
    sums[:] = np.bincount(cell, values, counts.size).reshape(counts.shape)
    valid = counts[:, VALID].sum(axis=1)
    means = sums.sum(axis=1) / np.maximum(valid, 1)
    squares = np.bincount(group, ((values - means[group]) * is_valid) ** 2, len(counts))
    moments[:] = np.array([valid, means, squares]).T


def _count_slices(
    layout: Layout, table: Table, group: Indices, versions: Categories | None, series: Series
) -> Series:
    """Coarse counts for the slices of each segment and for each model version."""
    targets: list[tuple[Indices, Integers]] = []
    first = 0
    for segment in layout.segments:
        stop = first + len(segment.names)
        if segment.column in table:
            targets.append(
                (group * (stop - first) + segment.index(table[segment.column]), series.slices[:, first:stop])
            )
        first = stop
    if versions is not None:
        owners, by_version = _version_slots(versions, group, len(series), layout.coarse.size)
        targets.append((owners.slot, by_version))
    if not targets:
        return series
    for position, feature in enumerate(layout.features):
        if feature.name in table:
            index = feature.bins.coarse_index(table[feature.name])
            for slot, target in targets:
                cells = target[..., layout.coarse[position]]
                cells[:] = np.bincount(slot * cells.shape[-1] + index, minlength=cells.size).reshape(
                    cells.shape
                )
    if versions is None:
        return series
    return replace(
        series,
        versions=[
            {name: by_version[i, slot] for name, slot in kept.items()} for i, kept in enumerate(owners.kept)
        ],
    )


class _Slots(NamedTuple):
    slot: Indices
    """Each row's place among all groups' slots. A group's last slot takes the versions that are not kept."""
    kept: list[dict[str, int]]
    """By group: the slot of each of its busiest versions."""


def _version_slots(versions: Categories, group: Indices, groups: int, width: int) -> tuple[_Slots, Integers]:
    versions = versions.compact()
    levels = max(len(versions.levels), 1)
    pairs, pair_of_row, traffic = np.unique(
        group * levels + versions.codes, return_inverse=True, return_counts=True
    )
    owner, code = np.divmod(pairs, levels)
    is_named = np.array([level not in (MISSING, INVALID) for level in versions.levels], bool)[code]
    rank = np.empty(len(pairs), np.intp)
    # The sort is stable and levels are in order, so ties go by name.
    rank[np.lexsort((-traffic * is_named, owner))] = np.arange(len(pairs)) - owner.searchsorted(owner)
    is_kept = is_named & (rank < MOST_VERSIONS)
    kept: list[dict[str, int]] = [{} for _ in range(groups)]
    for i, level, slot in np.array([owner, code, rank]).T[is_kept].tolist():
        kept[i][versions.levels[level]] = slot
    slots = max(map(len, kept)) + 1
    slot_of_row = group * slots + np.where(is_kept, rank, slots - 1)[pair_of_row]
    return _Slots(slot_of_row, kept), np.zeros((groups, slots, width), np.int64)
