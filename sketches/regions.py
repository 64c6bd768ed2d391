"""Bins that a derivation picks itself, for values that are neither a number nor a category."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from scipy.special import rel_entr

from sketches.columns import Column, Indices, Integers
from sketches.nested_bins import NestedBins

SPECIAL = 3
"""As for a category, the last bins are `unseen`, `missing` and `invalid`. Each is a defect."""


class Region(NamedTuple):
    """Fine bins whose values have something in common that can be put in words."""

    bins: Sequence[int]
    name: str
    words: str
    """Follows "6% of vectors"."""
    likely: str
    """What more of them suggests."""
    scale: float = 1.0
    """Of the shifts that CUSUM bears and looks for."""


class RegionBins(NestedBins):
    """Their column holds the fine bin of each row."""

    kind: ClassVar[Literal["embedding", "text"]]
    noun: ClassVar[str]
    open_ended: ClassVar[bool] = False

    @property
    @abstractmethod
    def coarse(self) -> Sequence[Region]:
        """Runs of fine bins, in order, with the special ones last."""

    @property
    @abstractmethod
    def regions(self) -> Sequence[Region]:
        """What CUSUM watches besides, for a rise. They may overlap."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """What the reference held, in a few words."""

    @property
    def size(self) -> int:
        return self.coarse[-1].bins[-1] + 1

    @property
    def coarse_starts(self) -> list[int]:
        return [region.bins[0] for region in self.coarse]

    @property
    def coarse_names(self) -> list[str]:
        return [region.name for region in self.coarse]

    def index(self, column: Column) -> Indices:
        return np.asarray(column, np.intp)

    def swamped(self, coarse: int) -> str | None:
        """The defect that it suggests when nearly all values have moved into this bin, if any."""
        return None


class Surprise(NamedTuple):
    region: Region
    usual: float
    seen: float
    """Shares."""
    evidence: float
    """The log-likelihood ratio against both samples having one share."""

    @property
    def gain(self) -> float:
        return self.seen - self.usual


def most_surprising(bins: RegionBins, baseline: Integers, counts: Integers) -> Surprise:
    """The region or coarse bin whose rise chance explains least, from fine counts."""
    regions = [*bins.coarse, *bins.regions]
    totals = np.array([[max(own.sum(), 1)] for own in (baseline, counts)])
    inside = np.array([[own[list(region.bins)].sum() for region in regions] for own in (baseline, counts)])
    pooled, (usual, seen) = totals * inside.sum(axis=0) / totals.sum(), inside / totals
    evidence = (rel_entr(inside, pooled) + rel_entr(totals - inside, totals - pooled)).sum(axis=0) * (
        seen > usual
    )
    top = int(np.argmax(evidence))
    return Surprise(regions[top], float(usual[top]), float(seen[top]), float(evidence[top]))


def special_regions(first: int, *meanings: tuple[str, str, str]) -> list[Region]:
    """From each one's name, words and defect."""
    return [
        Region([first + i], f"({name})", words, f"a data defect ({defect})")
        for i, (name, words, defect) in enumerate(meanings)
    ]
