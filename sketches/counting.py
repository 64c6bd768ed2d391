"""From columns to sketches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sketches.bins import INVALID_BIN, MISSING_BIN, VALID, Bins, CategoricalBins, NumericBins
from sketches.columns import INVALID, MISSING, Categories, Column, Floats, Indices, Integers, Table, row_count
from sketches.layout import Layout
from sketches.sketch import Series, Sketch, last_versions

_SORT_FROM_ROWS = 400
"""In a group this large, sorting the values and searching for the edges beats searching for each value."""


def count(layout: Layout, table: Table) -> Sketch:
    """One sketch of a whole table."""
    return count_groups(layout, table, np.array([row_count(table)]))[0]


def count_groups(layout: Layout, table: Table, sizes: Integers, versions: Categories | None = None) -> Series:
    """One sketch for each run of `sizes[i]` consecutive rows. Features that `table` lacks are not counted."""
    if layout.joint and all(name in table for name in layout.joint.columns):
        table = {**table, **layout.joint.derive(table, layout.numeric)}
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
    if isinstance(column, Categories):
        return
    is_valid = index < bins.size + MISSING_BIN
    values = np.where(is_valid, column, 0.0)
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
            {name: by_version[i, slot] for slot, name in enumerate(names)}
            for i, names in enumerate(owners.names)
        ],
    )


class _Slots(NamedTuple):
    slot: Indices
    """Each row's place among all groups' slots. A group's last slot takes the versions that are not kept."""
    names: list[list[str]]


def _version_slots(versions: Categories, group: Indices, groups: int, width: int) -> tuple[_Slots, Integers]:
    versions = versions.compact()
    levels = len(versions.levels)
    pairs, pair_of_row = np.unique(group * levels + versions.codes, return_inverse=True)
    found: list[dict[str, int]] = [{} for _ in range(groups)]
    for i, pair in enumerate(pairs.tolist()):
        found[pair // levels][versions.levels[pair % levels]] = i
    names = [last_versions(present.keys() - {MISSING, INVALID}) for present in found]
    slots = max(map(len, names)) + 1
    slot_of_pair = np.full(len(pairs), slots - 1)
    for present, kept in zip(found, names, strict=True):
        slot_of_pair[[present[name] for name in kept]] = range(len(kept))
    return _Slots(group * slots + slot_of_pair[pair_of_row], names), np.zeros(
        (groups, slots, width), np.int64
    )
