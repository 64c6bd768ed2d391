"""Counts made on one layout, as another would have made them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketches.columns import Indices
from sketches.layout import BinRanges, Layout
from sketches.sketch import Sketch

_ABSENT = -1


class Projection:
    """A feature or a slice that the source did not count in just the same way gets zeros."""

    def __init__(self, source: Layout, target: Layout) -> None:
        self._target = target
        self._features = _places(_features(source), _features(target))
        self._slices = _places(_slices(source), _slices(target))
        self._fine = _bins(self._features, source.fine, target.fine)
        self._coarse = _bins(self._features, source.coarse, target.coarse)
        self.is_whole = _ABSENT not in self._features and _ABSENT not in self._slices

    def __call__(self, sketch: Sketch) -> Sketch:
        return Sketch(
            sketch.events,
            _take(sketch.counts, self._fine),
            _take(sketch.sums, self._fine),
            _take(sketch.moments, self._features),
            _take(_take(sketch.slices.T, self._slices).T, self._coarse),
            {name: _take(counts, self._coarse) for name, counts in sketch.versions.items()},
            self._target.id,
        )


def _features(layout: Layout) -> list[Hashable]:
    return [(feature, layout.derived.get(feature.name)) for feature in layout.features]


def _slices(layout: Layout) -> list[Hashable]:
    return [(segment, name) for segment in layout.segments for name in segment.names]


def _places(source: Sequence[Hashable], target: Sequence[Hashable]) -> Indices:
    places = {item: place for place, item in enumerate(source)}
    return np.array([places.get(item, _ABSENT) for item in target], np.intp)


def _bins(features: Indices, source: BinRanges, target: BinRanges) -> Indices:
    moved = np.arange(target.size) + target.spread(source.starts[features] - target.starts)
    return np.where(target.spread(features) == _ABSENT, _ABSENT, moved)


def _take(values: NDArray[Any], places: Indices) -> NDArray[Any]:
    """Along the last axis, to which a zero is added for `_ABSENT` to find."""
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1), values.dtype)], axis=-1)[..., places]
