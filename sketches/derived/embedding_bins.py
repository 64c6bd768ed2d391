"""The bins of an embedding, and the words for them.

Each cell has three fine bins, from its middle outwards, and a fourth for what is far from every cell.
Cells that lie together form a *topic*, which is a coarse bin. CUSUM watches *clusters*, each a cell with its
nearest others, since a group of new vectors seldom keeps to one cell.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Literal, Self

from sketches.regions import SPECIAL, Region, RegionBins, special_regions

RING_SHARES = (0.3, 0.1, 0.01)
"""Of the reference, that lie beyond each ring."""
RINGS = len(RING_SHARES)

_GROWTH, _NEWS = "a known topic that has grown, or a new one much like it", "a new topic"
_AT_THE_EDGE = 0.5
"""Only about half of a new topic falls into any one region, so smaller shifts count there."""


@dataclass(frozen=True)
class EmbeddingBins(RegionBins):
    kind: ClassVar[Literal["embedding"]] = "embedding"
    noun: ClassVar[str] = "vectors"

    width: int
    topics: tuple[int, ...]
    """How many cells each has, in order."""
    clusters: tuple[tuple[int, ...], ...]
    """Each a cell and its nearest others."""
    knows_its_model: bool
    """Whether another model's vectors can be told from those of another topic."""

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        clusters = tuple(map(tuple, document["clusters"]))
        return cls(document["width"], tuple(document["topics"]), clusters, document["knows_its_model"])

    @cached_property
    def coarse(self) -> list[Region]:
        cells, spans = sum(self.topics), pairwise([0, *accumulate(self.topics)])
        far = range(cells * RINGS, cells * (RINGS + 1))
        return [
            *(
                Region(range(first * RINGS, stop * RINGS), f"topic {i}", f"lie in known topic {i}", _GROWTH)
                for i, (first, stop) in enumerate(spans, 1)
            ),
            Region(far, "far from all", "lie far from anything in the reference", _NEWS),
            *special_regions(
                far.stop,
                (
                    "another model",
                    "are unlike any that the reference's model makes",
                    "another embedding model",
                ),
                ("missing", "are missing", "missing values"),
                ("invalid", f"are not {self.width} finite numbers, or are all zeros", "invalid vectors"),
            ),
        ]

    @cached_property
    def regions(self) -> list[Region]:
        far = sum(self.topics) * RINGS
        places = [("in", _GROWTH), ("at the edge of", _NEWS), ("well outside of", _NEWS)]
        return [
            Region(
                [cell * RINGS + ring for cell in cells for ring in range(inner, RINGS)]
                + [far + cell for cell in cells if inner],
                f"{place} cluster {i}",
                f"lie {place} known cluster {i}",
                likely,
                _AT_THE_EDGE if inner else 1.0,
            )
            for i, cells in enumerate(self.clusters, 1)
            for inner, (place, likely) in enumerate(places)
        ]

    @property
    def summary(self) -> str:
        return f"{self.width:,} numbers, in {len(self.clusters):,} clusters"

    def swamped(self, coarse: int) -> str | None:
        is_far = coarse == len(self.coarse) - SPECIAL - 1
        if is_far and not self.knows_its_model:
            return "a data defect (another embedding model), or traffic of a wholly different kind"
        return None if is_far else "a data defect (stuck at one vector), or traffic of one kind alone"
