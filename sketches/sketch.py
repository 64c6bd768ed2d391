"""Mergeable counters. Counts are exact; sums and moments are merged, and never subtracted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sketches.columns import Floats, Indices, Integers
from sketches.layout import Layout
from sketches.versions import merge_versions

LEAST_FOR_A_MEAN = 20
"""The sums of fewer values all but give them away, so nothing that follows from those sums is shown."""

_ARRAYS = "events", "counts", "sums", "moments", "slices"


@dataclass(frozen=True, slots=True, eq=False)
class Sketch:
    """What is kept of a set of events. `a + b` is the sketch of both sets."""

    events: int
    counts: Integers
    """By fine bin."""
    sums: Floats
    """The sum of the values in each fine numeric bin."""
    moments: Floats
    """Three rows by feature: valid values, their mean, and the sum of their squared deviations."""
    slices: Integers
    """By slice and coarse bin."""
    versions: Mapping[str, Integers] = field(default_factory=dict)
    """By model version and coarse bin."""
    layout_id: str | None = None
    """The bins that it was counted on. None where the keeper vouches for them, as the store's keys do."""

    @classmethod
    def empty(cls, layout: Layout) -> "Sketch":
        return Series.zeros(layout, 1)[0]

    def judged(self, layout: Layout) -> int:
        """The events that count in features. The others, as of another model version, are only volume."""
        return min(self.events, int(layout.fine.sum(self.counts).max()))

    def __add__(self, other: "Sketch") -> "Sketch":
        return merge([self, other])


@dataclass(frozen=True, slots=True, eq=False)
class Series:
    """Sketches side by side, one for each bucket: the fields of `Sketch` with a first axis added."""

    events: Integers
    counts: Integers
    sums: Floats
    moments: Floats
    slices: Integers
    versions: Sequence[Mapping[str, Integers]]
    layout_id: str | None = None

    @classmethod
    def zeros(cls, layout: Layout, length: int) -> "Series":
        return cls(
            np.zeros(length, np.int64),
            np.zeros((length, layout.fine.size), np.int64),
            np.zeros((length, layout.fine.size)),
            np.zeros((length, 3, len(layout.features))),
            np.zeros((length, len(layout.slices), layout.coarse.size), np.int64),
            [{}] * length,
            layout.id,
        )

    @classmethod
    def stack(cls, sketches: Sequence[Sketch]) -> "Series":
        layout_id = common_layout(*(sketch.layout_id for sketch in sketches))
        arrays = {name: np.array([getattr(sketch, name) for sketch in sketches]) for name in _ARRAYS}
        return cls(**arrays, versions=[sketch.versions for sketch in sketches], layout_id=layout_id)

    @classmethod
    def concatenate(cls, parts: Sequence["Series"]) -> "Series":
        layout_id = common_layout(*(part.layout_id for part in parts))
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
        return cls(**arrays, versions=[own for part in parts for own in part.versions], layout_id=layout_id)

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, i: int) -> Sketch:
        arrays = self.counts[i], self.sums[i], self.moments[i], self.slices[i]
        return Sketch(int(self.events[i]), *arrays, self.versions[i], self.layout_id)

    def __iter__(self) -> Iterator[Sketch]:
        return map(self.__getitem__, range(len(self)))

    def between(self, start: int, stop: int) -> "Series":
        return replace(self, **{name: getattr(self, name)[start:stop] for name in (*_ARRAYS, "versions")})

    def total(self) -> Sketch:
        return Sketch(
            int(self.events.sum()),
            self.counts.sum(axis=0),
            self.sums.sum(axis=0),
            merged_moments(self.moments)[0],
            self.slices.sum(axis=0),
            merge_versions(self.versions, self.moments.shape[-1]),
            self.layout_id,
        )


def merged_moments(moments: Floats, starts: Indices | None = None, runs: Indices | int = 0) -> Floats:
    """Of each run of sketches, or else of all as one. `runs` says which run each sketch is in."""

    def added(values: Floats) -> Floats:
        return values.sum(axis=0, keepdims=True) if starts is None else np.add.reduceat(values, starts)

    valid, means, squares = moments.transpose(1, 0, 2)
    all_valid = added(valid)
    mean = added(valid * means) / np.maximum(all_valid, 1)
    return np.array([all_valid, mean, added(squares + valid * (means - mean[runs]) ** 2)]).transpose(1, 0, 2)


def common_layout(*ids: str | None) -> str | None:
    """Counts on different bins may well have one shape, and would then give figures that mean nothing."""
    known = set(ids) - {None}
    if len(known) > 1:
        raise ValueError("these sketches were counted on different bins: use one reference for them all")
    return known.pop() if known else None


def merge(sketches: Sequence[Sketch]) -> Sketch:
    """The sketch of all the events in one or more sketches."""
    return sketches[0] if len(sketches) == 1 else Series.stack(sketches).total()
