"""Where each bin of each feature lies in a flat array, so that one numpy call serves all features."""

import hashlib
import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sketches.bins import Bins, CategoricalBins, NumericBins, bins_from_document
from sketches.columns import Column, Indices, Table
from sketches.derived.contract import OUTCOMES, Contract
from sketches.derived.embedding import Embedding
from sketches.derived.embedding_bins import EmbeddingBins
from sketches.derived.interface import Derivation
from sketches.derived.joint import Joint
from sketches.derived.text import Text, TextBins

ALL = "all"
POOLED = "(other)"
Figure = TypeVar("Figure")

_DERIVATIONS: dict[str, type[Derivation]] = {own.kind: own for own in (Contract, Embedding, Text)}
_REGION_BINS: dict[str, type[EmbeddingBins | TextBins]] = {own.kind: own for own in (EmbeddingBins, TextBins)}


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
    derivations: tuple[Derivation, ...] = ()

    @cached_property
    def id(self) -> str:
        return content_id(self.to_document())

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def derived(self) -> dict[str, Derivation]:
        """What makes each derived feature."""
        return {name: derivation for derivation in self.derivations for name in derivation.sources}

    def sources(self, feature: str) -> tuple[str, ...]:
        """The columns that a feature is about."""
        return self.derived[feature].sources[feature] if feature in self.derived else (feature,)

    @cached_property
    def inputs(self) -> list[Feature]:
        """The features that stand for a column of the events, as against those made of other features."""
        return [feature for feature in self.features if feature.name in self.sources(feature.name)]

    @cached_property
    def joint(self) -> Joint | None:
        return next((own for own in self.derivations if isinstance(own, Joint)), None)

    @cached_property
    def contracts(self) -> dict[str, Contract]:
        """By the name of their features. Those are counted like any other, and compared with nothing."""
        return {own.name: own for own in self.derivations if isinstance(own, Contract)}

    @cached_property
    def compared(self) -> list[str]:
        """The features that can drift."""
        return [name for name in self.names if name not in self.contracts]

    def by_compared(self, figures: Iterable[Figure]) -> dict[str, Figure]:
        """From a figure for every feature."""
        return {
            name: own for name, own in zip(self.names, figures, strict=True) if name not in self.contracts
        }

    def under(self, contracts: Sequence[Contract]) -> "Layout":
        if taken := [own.name for own in contracts if own.name in self.names]:
            raise ValueError(f"a feature is called {taken[0]!r} already")
        features = (*self.features, *(Feature(own.name, OUTCOMES) for own in contracts))
        return Layout(features, self.segments, (*self.derivations, *contracts))

    def derive(self, table: Table) -> Table:
        """With each derived feature whose columns are there."""
        able = [own for own in self.derivations if all(name in table for name in own.columns)]
        return {
            **table,
            **{name: made for own in able for name, made in own.derive(table, self.numeric).items()},
        }

    def keeping(self, names: Collection[str], segments: Sequence[Segment]) -> "Layout":
        """These features alone, with what derives them."""
        return Layout(
            tuple(feature for feature in self.features if feature.name in names),
            tuple(segments),
            tuple(own for own in self.derivations if any(name in names for name in own.sources)),
        )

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
        others = [{"kind": own.kind} | own.to_document() for own in self.derivations if own is not self.joint]
        return {
            "features": [{"name": f.name, "kind": f.bins.kind} | _fields(f.bins) for f in self.features],
            "segments": [_fields(segment) for segment in self.segments],
            # Stored counters are keyed by the id of this document, so its first format keeps its shape.
            "joint": self.joint and self.joint.to_document(),
            **({"derived": others} if others else {}),
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "Layout":
        derivations = [_DERIVATIONS[own["kind"]].from_document(own) for own in document.get("derived", ())]
        return cls(
            tuple(Feature(f["name"], _bins(f)) for f in document["features"]),
            tuple(Segment(segment["column"], tuple(segment["values"])) for segment in document["segments"]),
            (*derivations, *([Joint.from_document(document["joint"])] if document["joint"] else [])),
        )


def content_id(document: object) -> str:
    """A short name that changes whenever a JSON document does."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:12]


def _bins(document: dict[str, Any]) -> Bins:
    own = _REGION_BINS.get(document["kind"])
    return own.from_document(document) if own else bins_from_document(document)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
