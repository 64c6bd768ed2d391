"""A free text as one feature: it counts by its length and its mix of characters, and nothing else is kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Literal, Self

import numpy as np

from sketches.bins import INVALID_BIN, MISSING_BIN, UNSEEN_BIN, NumericBins
from sketches.columns import Indices, Table, Vectors
from sketches.derived.interface import StandIn
from sketches.descriptors import GARBLED, MIXES
from sketches.regions import SPECIAL, Region, RegionBins, special_regions

_OWN_BIN = 0.01
"""A mix with this share of the reference is a coarse bin."""
_TAILS = (0.01, 0.99)
_SHIFT = "a shift of population"


@dataclass(frozen=True)
class Text(StandIn):
    """A fine bin for each mix and length."""

    kind: ClassVar[str] = "text"

    mixes: tuple[str, ...]
    """All of them, the commonest first."""
    edges: tuple[int, ...]
    """A length's bin is the number of these that it reaches."""

    def derive(self, table: Table, bins: Mapping[str, NumericBins]) -> dict[str, Indices]:
        lengths, mixes = np.asarray(table[self.column]).T
        steps, mix = len(self.edges) + 1, np.where(np.isfinite(mixes), mixes, 0).astype(np.intp)
        rank = np.array([self.mixes.index(name) for name in MIXES] + [0])
        index, size = rank[mix] * steps + np.searchsorted(self.edges, lengths, "right"), len(MIXES) * steps
        special = [mix == GARBLED, np.isnan(lengths), np.isinf(lengths)]
        ends = [size + SPECIAL + own for own in (UNSEEN_BIN, MISSING_BIN, INVALID_BIN)]
        return {self.column: np.select(special, ends, index)}

    def to_document(self) -> dict[str, Any]:
        return {"column": self.column, "mixes": self.mixes, "edges": self.edges}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(document["column"], tuple(document["mixes"]), tuple(document["edges"]))


@dataclass(frozen=True)
class TextBins(RegionBins):
    """Coarse bins: the commonest mix by its length, each other usual mix, and the rest together."""

    kind: ClassVar[Literal["text"]] = "text"
    noun: ClassVar[str] = "texts"

    mixes: tuple[str, ...]
    edges: tuple[int, ...]
    cuts: tuple[int, ...]
    """The edges that also divide the coarse bins."""
    usual: int
    """How many of the mixes."""

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        mixes, edges, cuts = (tuple(document[key]) for key in ("mixes", "edges", "cuts"))
        return cls(mixes, edges, cuts, document["usual"])

    @cached_property
    def coarse(self) -> list[Region]:
        steps, found = len(self.edges) + 1, []
        for low, high in pairwise([None, *self.cuts, None]):
            first = 0 if low is None else self.edges.index(low) + 1
            stop = steps if high is None else self.edges.index(high) + 1
            length = _length(low, high)
            found.append(Region(range(first, stop), length, f"are {self.mixes[0]}, of {length}", _SHIFT))
        found += map(self._mix, range(1, self.usual))
        rest = range(self.usual * steps, len(self.mixes) * steps)
        return [
            *found,
            Region(rest, "(other mix)", "have a mix of characters that is rare in the reference", _SHIFT),
            *special_regions(
                rest.stop,
                ("garbled", "are garbled", "a wrong encoding"),
                ("empty", "are empty or missing", "empty texts"),
                ("invalid", "are lists or objects", "invalid values"),
            ),
        ]

    @cached_property
    def regions(self) -> list[Region]:
        by_length = np.arange(self.size - SPECIAL).reshape(len(self.mixes), -1)
        parts = [
            (part, length)
            for step, edge in enumerate(self.edges, 1)
            for part, length in ((by_length[:, :step], (None, edge)), (by_length[:, step:], (edge, None)))
        ]
        return [
            *(
                Region(own.ravel().tolist(), _length(*ends), f"have {_length(*ends)}", _SHIFT)
                for own, ends in parts
            ),
            *map(self._mix, range(self.usual, len(self.mixes))),
        ]

    @property
    def summary(self) -> str:
        return f"{self.mixes[0]}, mostly of {_length(self.edges[0], self.edges[-1])}"

    def _mix(self, rank: int) -> Region:
        steps, name = len(self.edges) + 1, self.mixes[rank]
        return Region(range(rank * steps, (rank + 1) * steps), name, f"are {name}", _SHIFT)

    def swamped(self, coarse: int) -> str | None:
        return "a data defect (texts cut short, or stuck at one)" if coarse <= len(self.cuts) else None


def fit_text(column: str, descriptors: Vectors, bins: int) -> tuple[Text, TextBins]:
    """Some of the texts must not be empty."""
    lengths, mix = descriptors[np.isfinite(descriptors).all(axis=1)].astype(np.intp).T
    counts = np.bincount(mix, minlength=GARBLED + 1)[:GARBLED]
    mixes = tuple(MIXES[i] for i in np.argsort(-counts, kind="stable"))
    usual = int(np.clip((counts >= _OWN_BIN * len(mix)).sum(), 1, len(MIXES) - 1))
    cuts = {int(cut) for cut in np.quantile(lengths, np.arange(1, bins) / bins, method="higher")}
    low, high = np.quantile(lengths, _TAILS, method="lower").tolist()
    if len(cuts) == 1:  # Texts of one length, which must be told from both shorter and longer ones.
        cuts.add(min(cuts) + 1)
    edges = tuple(sorted({*cuts, low, high + 1}))
    return Text(column, mixes, edges), TextBins(mixes, edges, tuple(sorted(cuts)), usual)


def _length(low: int | None, high: int | None) -> str:
    """From `low` characters up to, but without, `high`."""
    if low is None:
        return f"under {high:,} characters"
    if high is None:
        return f"{low:,} characters or more"
    return f"{low:,} characters" if high == low + 1 else f"{low:,} to {high - 1:,} characters"
