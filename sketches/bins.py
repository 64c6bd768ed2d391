"""Bins, cut from the reference alone.

Counting uses about a hundred *fine* bins for each feature. PSI uses about ten *coarse* ones, each a run of
fine bins. In both, the last two are `missing` and `invalid`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from scipy.special import ndtri

from sketches.columns import INVALID, MISSING, YES, Categories, Column, Floats, Indices
from sketches.lookup import Lookup
from sketches.nested_bins import NestedBins
from sketches.regions import RegionBins

MISSING_BIN, INVALID_BIN = -2, -1
"""The special bins are counted from the end of a feature's bins."""
VALID = slice(None, MISSING_BIN)
OTHER_BIN, UNSEEN_BIN = -4, -3
"""Of a categorical feature."""
ABOVE_RANGE_BIN = -3
"""Of a numeric feature. Its first bin lies below the range."""

LARGEST_VALUE = 1e100
"""Anything beyond is invalid, like infinity: its square would overflow a sum."""
TOP_LEVELS = 20
RARE_LEVELS = 5000

Binning: TypeAlias = int | Sequence[float]
"""The number of quantile bins for PSI, or the least value of each bin but the first."""

_LOOK_UP_FROM = 300
"""For fewer values, the further calls cost more than they save."""
_TIE_SHARE = 0.001
_OPEN_LEVELS = 500
_OPEN_SINGLETON_SHARE = 0.005
_OPEN_LEVEL_SHARE = 0.01
_FLAGS = (("true", "1", "t", "T"), ("false", "0", "f", "F"))


@dataclass(frozen=True)
class NumericBins(NestedBins):
    kind: ClassVar[Literal["numeric"]] = "numeric"

    edges: tuple[float, ...]
    """Fine bin i holds edges[i-1] <= x < edges[i]. The two open ends lie outside the reference's range."""
    cuts: tuple[int, ...]
    """Which of the edges also divide the coarse bins."""

    @classmethod
    def fit(cls, values: Floats, bins: Binning = 10, extra_edges: Sequence[float] = ()) -> "NumericBins":
        """Cut at each percentile, at the 0.1% tails, and around every value that many rows share."""
        ordered = np.sort(values[np.abs(values) < LARGEST_VALUE])
        distinct, copies = np.unique(ordered, return_counts=True)
        below, above = _margins(distinct)
        share = copies / len(ordered)

        def edges_at(quantiles: Floats, own_bin: float) -> Floats:
            points = np.quantile(ordered, quantiles)
            left = np.clip(np.searchsorted(distinct, points, side="right") - 1, 0, len(distinct) - 1)
            right = np.minimum(left + 1, len(distinct) - 1)
            tied = (copies[left] > 1) & (share[left] >= own_bin) & (points == distinct[left])
            between = np.clip(_snap(points), above[left], np.maximum(below[right], above[left]))
            return np.concatenate([between, below[left[tied]]])

        if isinstance(bins, Sequence):
            neighbours = np.union1d(distinct, bins)
            coarse = _margins(neighbours)[0][np.searchsorted(neighbours, bins)]
        else:
            coarse = edges_at(np.arange(1, bins) / bins, own_bin=0.5 / bins)
        fine = edges_at(np.r_[0.001, np.arange(1, 100) / 100, 0.999], own_bin=_TIE_SHARE)
        inner = [edge for edge in extra_edges if below[0] < edge < above[-1]]
        edges = np.unique(np.concatenate([coarse, fine, inner, [below[0], above[-1]]]))
        return cls(tuple(edges.tolist()), tuple(np.searchsorted(edges, np.unique(coarse)).tolist()))

    @property
    def size(self) -> int:
        return len(self.edges) + 3

    @property
    def is_probability(self) -> bool:
        return self.edges[0] > -1e-6 and self.edges[-1] < 1 + 1e-6

    @cached_property
    def fences(self) -> Floats:
        """The edges, between the limits of valid values."""
        return np.array([np.nextafter(-LARGEST_VALUE, 0), *self.edges, LARGEST_VALUE])

    @property
    def coarse_starts(self) -> list[int]:
        return [0, *(cut + 1 for cut in self.cuts), self.size + MISSING_BIN, self.size + INVALID_BIN]

    @cached_property
    def coarse_names(self) -> list[str]:
        cuts = [self.edges[cut] for cut in self.cuts]
        digits = next((d for d in (4, 6) if len({f"{cut:.{d}g}" for cut in cuts}) >= 0.5 * len(cuts)), 12)
        form = ",.15g" if max(map(abs, cuts), default=0) >= 9999.5 else ".15g"  # A year has no comma.
        ends = ["-inf", *(format(float(f"{self._plain(cut):.{digits}g}"), form) for cut in cuts), "inf"]
        names = [f"= {low}" if low == high else f"{low} to {high}" for low, high in pairwise(ends)]
        if cuts:
            names[0], names[-1] = f"below {ends[1]}", f"above {ends[-2]}"
        return [*names, "missing", "invalid"]

    def _plain(self, cut: float) -> float:
        """Without its margin. A tiny edge is zero's only if no other comes near, as probabilities do."""
        if abs(cut) >= 1e-6:
            return round(cut, 9)
        larger = min((abs(edge) for edge in self.edges if abs(edge) > 2 * abs(cut)), default=1.0)
        return 0.0 if abs(cut) < 1e-9 * larger else cut

    def index(self, column: Column) -> Indices:
        values = np.asarray(column, np.float64)
        return self._lookup(values) if len(values) >= _LOOK_UP_FROM else self._search(values)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.fences, self._search)

    def _search(self, values: Floats) -> Indices:
        index = self.fences.searchsorted(values, side="right") - 1
        if len(special := (~(np.abs(values) < LARGEST_VALUE)).nonzero()[0]):
            index[special] = self.size + np.where(np.isnan(values[special]), MISSING_BIN, INVALID_BIN)
        return index


@dataclass(frozen=True)
class CategoricalBins(NestedBins):
    """One bin for each common level, then `other` (rare in the reference) and `unseen`."""

    kind: ClassVar[Literal["categorical"]] = "categorical"

    levels: tuple[str, ...]
    rare: tuple[str, ...] = ()
    open_ended: bool = False
    """New values are normal here (merchants, tail numbers), so PSI pools `unseen` with `other`."""

    @classmethod
    def fit(cls, column: Categories) -> "CategoricalBins":
        seen = column.level_counts()
        ranked = sorted(seen, key=seen.__getitem__, reverse=True)
        total = sum(seen.values())
        # Good-Turing: the share of values seen once estimates the chance that the next one is new.
        singletons = sum(count == 1 for count in seen.values())
        open_ended = len(ranked) > _OPEN_LEVELS or singletons > max(_OPEN_SINGLETON_SHARE * total, 10)
        least = max(_OPEN_LEVEL_SHARE * total, 2) if open_ended else 0
        levels = [level for level in ranked[:TOP_LEVELS] if seen[level] >= least]
        return cls(tuple(levels), tuple(sorted(ranked[len(levels) :][:RARE_LEVELS])), open_ended)

    @property
    def size(self) -> int:
        return len(self.levels) + 4

    @property
    def coarse_starts(self) -> list[int]:
        pooled = self.size + UNSEEN_BIN if self.open_ended else None
        return [start for start in range(self.size) if start != pooled]

    @property
    def coarse_names(self) -> list[str]:
        names = [*self.levels, "(other)", "(unseen)", "(missing)", "(invalid)"]
        return [names[start] for start in self.coarse_starts]

    @property
    def positive(self) -> int | None:
        """The bin of a yes, if this is a yes-or-no decision. Failing a telling name, the rarer level's."""
        named = (i for i, level in enumerate(self.levels) if level.lower() in YES)
        return next(named, 1) if 0 < len(self.levels) <= 2 else None

    def level_of(self, value: str | None) -> int | None:
        """Its bin, if it has one of its own."""
        position = self._positions.get(value or MISSING, self.size)
        return position if position < len(self.levels) else None

    @cached_property
    def _positions(self) -> dict[str, int]:
        known = dict.fromkeys(self.rare, len(self.levels)) | {level: i for i, level in enumerate(self.levels)}
        # A flag saved as 0 and 1, or as f and t, is often sent as false and true, and the other way round.
        is_flag = known.keys() <= {*_FLAGS[0], *_FLAGS[1]}
        aliases = {
            alias: known[own] for same in _FLAGS for own in same if is_flag and own in known for alias in same
        }
        return aliases | known | {MISSING: self.size + MISSING_BIN, INVALID: self.size + INVALID_BIN}

    def index_levels(self, levels: Sequence[str]) -> Indices:
        return np.array([self._positions.get(level, self.size + UNSEEN_BIN) for level in levels], np.intp)

    def index(self, column: Column) -> Indices:
        assert isinstance(column, Categories)
        return self.index_levels(column.levels).take(column.codes)


Bins: TypeAlias = NumericBins | CategoricalBins | RegionBins


def bins_from_document(document: dict[str, Any]) -> Bins:
    if document["kind"] == NumericBins.kind:
        return NumericBins(tuple(document["edges"]), tuple(document["cuts"]))
    return CategoricalBins(tuple(document["levels"]), tuple(document["rare"]), document["open_ended"])


def edge_below(value: float) -> float:
    """The edge that puts `value`, and its float32 copy, in the bin above it."""
    return float(_margins(np.array([value]))[0][0])


def normal_quantiles(counts: np.ndarray) -> Floats:
    """The standard normal quantile at the middle of each fine bin; zero for missing and invalid."""
    valid = counts[VALID]
    middle = (np.cumsum(valid) - valid / 2 + 0.5) / (valid.sum() + 1)
    return np.r_[ndtri(middle), 0.0, 0.0]  # type: ignore[no-any-return]


def _snap(points: Floats) -> Floats:
    """Move edges to where float32 rounding changes, so that a value and its float32 copy share a bin."""
    with np.errstate(over="ignore", invalid="ignore"):
        single = points.astype(np.float32)
        snapped = (single.astype(np.float64) + np.nextafter(single, np.float32(np.inf))) / 2
    return np.where(np.isfinite(snapped), snapped, points)


def _margins(distinct: Floats) -> tuple[Floats, Floats]:
    """Edges just below and just above each value: wide enough for rounding noise, clear of its neighbours."""
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    room = np.minimum(gaps[:-1], gaps[1:]) / 3
    noise = np.where(distinct == 0, 1e-12 * np.minimum(room, 1), 4e-7 * np.abs(distinct))
    cramped = 2 * noise > room  # The values differ by less than float32 can tell.
    double_noise = np.minimum(room, 1e-14 * np.abs(distinct))
    below = np.where(cramped, distinct - double_noise, _snap(distinct - noise))
    above = np.where(cramped, distinct + double_noise, _snap(distinct + noise))
    return below, np.maximum(above, np.nextafter(distinct, np.inf))
