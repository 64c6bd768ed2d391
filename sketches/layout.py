"""Where each bin of each feature lies in a flat array, so that one numpy call serves all features."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketches.bins import Bins, CategoricalBins, NumericBins, bins_from_document
from sketches.columns import Column, Indices
from sketches.joint import Joint

ALL = "all"
POOLED = "(other)"


@dataclass(frozen=True)
class Feature:
    name: str
    bins: Bins


@dataclass(frozen=True)
class Segment:
    """A column to slice by. Values that are rare or absent in the reference share the last slice."""

    column: str
    values: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={value}" for value in (*self.values, POOLED)]

    def index(self, column: Column) -> Indices:
        return CategoricalBins(self.values).index(column).clip(max=len(self.values))


class BinRanges:
    """Where each feature's bins lie along an array's last axis."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.ends: Indices = np.cumsum(sizes, dtype=np.intp)
        self.starts: Indices = self.ends - np.array(sizes, np.intp)
        self.size = sum(sizes)
        self.owner: Indices = np.repeat(np.arange(len(sizes)), sizes)
        """The feature that each position belongs to."""

    def __getitem__(self, feature: int) -> slice:
        return slice(int(self.starts[feature]), int(self.ends[feature]))

    def at(self, special_bin: int) -> Indices:
        """Where each feature has this one of the special bins."""
        return self.ends + special_bin

    def sum(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(values, self.starts, axis=-1)

    def max(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.maximum.reduceat(values, self.starts, axis=-1)

    def spread(self, per_feature: NDArray[Any]) -> NDArray[Any]:
        """Repeat each feature's figure over its bins."""
        return np.repeat(per_feature, self.ends - self.starts, axis=-1)


@dataclass(frozen=True)
class Layout:
    """Everything that decides which counter an event adds to. Counts mix only under equal ids."""

    features: tuple[Feature, ...]
    segments: tuple[Segment, ...] = ()
    joint: Joint | None = None

    @cached_property
    def id(self) -> str:
        return content_id(self.to_document())

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def inputs(self) -> list[Feature]:
        """The features that are read from events, as against derived from others."""
        return [
            feature for feature in self.features if not (self.joint and feature.name in self.joint.sources)
        ]

    @cached_property
    def numeric(self) -> dict[str, NumericBins]:
        return {
            feature.name: feature.bins for feature in self.features if isinstance(feature.bins, NumericBins)
        }

    @cached_property
    def slices(self) -> list[str]:
        """`column=value` for each slice of each segment."""
        return [name for segment in self.segments for name in segment.names]

    @cached_property
    def fine(self) -> BinRanges:
        return BinRanges([feature.bins.size for feature in self.features])

    @cached_property
    def coarse(self) -> BinRanges:
        return BinRanges([len(feature.bins.coarse_starts) for feature in self.features])

    @cached_property
    def coarse_starts(self) -> Indices:
        """The first fine position of each coarse position."""
        pairs = zip(self.fine.starts, self.features, strict=True)
        return np.concatenate([start + np.array(feature.bins.coarse_starts) for start, feature in pairs])

    def coarsen(self, fine: NDArray[Any]) -> NDArray[Any]:
        """Add fine bins up to coarse ones, along the last axis."""
        return np.add.reduceat(fine, self.coarse_starts, axis=-1)

    def to_document(self) -> dict[str, Any]:
        return {
            "features": [{"name": f.name, "kind": f.bins.kind} | _fields(f.bins) for f in self.features],
            "segments": [_fields(segment) for segment in self.segments],
            "joint": self.joint and self.joint.to_document(),
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "Layout":
        joint = document["joint"]
        return cls(
            tuple(Feature(feature["name"], bins_from_document(feature)) for feature in document["features"]),
            tuple(Segment(segment["column"], tuple(segment["values"])) for segment in document["segments"]),
            joint and Joint.from_document(joint),
        )


def content_id(document: object) -> str:
    """A short name that changes whenever a JSON document does."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:12]


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
