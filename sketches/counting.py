"""From columns to sketches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sketches.bins import INVALID_BIN, LARGEST_VALUE, MISSING_BIN, NumericBins
from sketches.columns import INVALID, MISSING, Categories, Indices, Integers, Table, row_count
from sketches.layout import Layout
from sketches.sketch import Series, Sketch
from sketches.versions import MOST_VERSIONS


def count(layout: Layout, table: Table) -> Sketch:
    """One sketch of a whole table."""
    return count_groups(layout, table, np.array([row_count(table)]))[0]


@np.errstate(over="ignore", invalid="ignore")  # Invalid values are summed too, and then struck out.
def count_groups(layout: Layout, table: Table, sizes: Integers, versions: Categories | None = None) -> Series:
    """One sketch for each run of `sizes[i]` consecutive rows. Features that `table` lacks are not counted."""
    table = layout.derive(table)
    series = Series.zeros(layout, len(sizes))
    series.events[:] = sizes
    group = np.repeat(np.arange(len(sizes)), sizes)
    slicings = [(series.slices.ravel(), slot * layout.coarse.size) for slot in _slices(layout, table, group)]
    if versions is not None:
        owners, by_version = _version_slots(versions, group, len(series), layout.coarse.size)
        slicings.append((by_version.ravel(), owners.slot * layout.coarse.size))
    counts, sums = series.counts.ravel(), series.sums.ravel()
    first_cell = group * layout.fine.size if len(sizes) > 1 else None
    for position, feature in enumerate(layout.features):
        if feature.name not in table:
            continue
        column, bins, first = table[feature.name], feature.bins, layout.fine.starts[position]
        index = bins.index(column)
        cell = index if first_cell is None else first_cell + index
        np.add.at(counts[first:], cell, 1)
        if isinstance(bins, NumericBins):
            np.add.at(sums[first:], cell, np.asarray(column, np.float64))
        if slicings:
            coarse = bins.coarse_of.take(index)
            for by_slot, first_of_slot in slicings:
                np.add.at(by_slot[layout.coarse.starts[position] :], first_of_slot + coarse, 1)
    _add_moments(layout, table, sizes, series)
    if versions is None:
        return series
    kept = [{name: by_version[i, slot] for name, slot in own.items()} for i, own in enumerate(owners.kept)]
    return replace(series, versions=kept)


def _add_moments(layout: Layout, table: Table, sizes: Integers, series: Series) -> None:
    positions = [i for i, name in enumerate(layout.names) if name in layout.numeric and name in table]
    special = np.add.outer([MISSING_BIN, INVALID_BIN], layout.fine.ends[positions])
    series.sums[:, special] = 0
    left_out = series.counts[:, special].sum(axis=1)
    valid = sizes[:, np.newaxis] - left_out
    means = layout.fine.sum(series.sums)[:, positions] / np.maximum(valid, 1)
    squares, filled = np.zeros(means.shape), sizes.nonzero()[0]
    starts = (sizes.cumsum() - sizes)[filled]
    for i, has_gaps in enumerate(left_out.any(axis=0).tolist()):
        values = np.asarray(table[layout.names[positions[i]]], np.float64)
        deviations = values - (means[0, i] if len(sizes) == 1 else means[:, i].repeat(sizes))
        if has_gaps:
            deviations = np.where(np.abs(values) < LARGEST_VALUE, deviations, 0)
        squares[filled, i] = np.add.reduceat(np.square(deviations, out=deviations), starts)
    series.moments[:, :, positions] = np.stack([valid, means, squares], axis=1)


def _slices(layout: Layout, table: Table, group: Indices) -> Iterator[Indices]:
    """For each segment, each row's place among all groups' slices."""
    first = 0
    for segment in layout.segments:
        if segment.column in table:
            yield group * len(layout.slices) + first + segment.index(table[segment.column])
        first += len(segment.names)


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
