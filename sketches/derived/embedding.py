"""An embedding as one feature: each vector counts in its nearest *cell*, by how far out in it it lies.

Vectors lie nearer to centres that they helped to place, so live ones would look far beside the reference's.
Therefore space is cut into thin slabs that take turns in three *folds*, and each fold has centres of its own,
placed by the other two. No vector is then judged by its own centre, in the reference or later.

Products are of whole numbers that float32 holds exactly, so no batch size or machine can change a bin.
"""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sketches.bins import INVALID_BIN, MISSING_BIN, UNSEEN_BIN, NumericBins
from sketches.columns import Floats, Indices, Table, Vectors
from sketches.derived.embedding_bins import RINGS
from sketches.derived.interface import StandIn
from sketches.regions import SPECIAL

FOLDS = 3
MOST_AXES = 512
"""A wider vector is folded down to this, which keeps its angles nearly as they are."""
RADIUS = 2800
"""Twice this, times the length of a row of int8, stays under 2²⁴."""
FOREIGN = 0.25
"""Of what a random direction, and so another model, has in the quiet axes. Another topic has far less."""

_SLAB = 128
_VALUES_AT_ONCE = 400_000


@dataclass(frozen=True)
class Embedding(StandIn):
    """Matrices are int8, as base64."""

    kind: ClassVar[str] = "embedding"

    width: int
    lengths: tuple[float, float]
    """A vector of any other length comes from another model, or has lost its normalisation."""
    mean: tuple[int, ...]
    centres: str
    """By fold, cell and axis."""
    rings: tuple[float, ...]
    """Falling cosines to the nearest centre. Past the last, a vector is far from all of them."""
    quiet: str
    """By direction and coordinate: where the model puts next to nothing, whatever it is given."""
    quiet_width: int

    def derive(self, table: Table, bins: Mapping[str, NumericBins]) -> dict[str, Indices]:
        return {self.column: np.concatenate(list(map(self._index, in_parts(np.asarray(table[self.column])))))}

    def nearest(self, points: Vectors) -> tuple[Indices, Floats]:
        """Each point's cell, and its cosine to the centre, as seen from the reference's mean."""
        centres, scales = self._centres
        centred = folded(points) - np.array(self.mean, np.float32)
        folds, cell, product = fold_of(centred), np.zeros(len(points), np.intp), np.zeros(len(points))
        for fold in range(FOLDS):
            rows = np.flatnonzero(folds == fold)
            products = centred[rows] @ centres[fold].T
            products *= scales[fold]
            cell[rows] = nearest = products.argmax(axis=1)
            product[rows] = products[np.arange(len(rows)), nearest]
        return cell, product / lengths_of(centred).clip(1)

    def _index(self, vectors: Vectors) -> Indices:
        points, lengths = on_sphere(vectors)
        cell, closeness = self.nearest(points)
        cells, ring = self._centres[0].shape[1], (closeness[:, np.newaxis] < self.rings).sum(axis=1)
        size = cells * (RINGS + 1) + SPECIAL
        index: Indices = np.where(ring < RINGS, cell * RINGS + ring, cells * RINGS + cell)
        is_foreign = (lengths < self.lengths[0]) | (lengths > self.lengths[1])
        if self.quiet:
            axes, scales = self._quiet
            loudness = lengths_of((points[:, : self.quiet_width].astype(np.float64) @ axes.T) * scales)
            is_foreign |= loudness**2 > FOREIGN * len(axes) * RADIUS**2 / self.width
        index[is_foreign] = size + UNSEEN_BIN
        index[~(np.isfinite(lengths) & (lengths > 0))] = size + INVALID_BIN
        unknown = np.flatnonzero(np.isnan(lengths))
        index[unknown[np.isnan(vectors[unknown]).all(axis=1)]] = size + MISSING_BIN
        return index

    @cached_property
    def _centres(self) -> tuple[Vectors, Vectors]:
        return _unpacked(self.centres, (FOLDS, -1, len(self.mean)))

    @cached_property
    def _quiet(self) -> tuple[Vectors, Vectors]:
        return _unpacked(self.quiet, (-1, self.quiet_width))

    def to_document(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        values: list[Any] = [document[field.name] for field in fields(cls)]
        own: list[Any] = [tuple(value) if isinstance(value, list) else value for value in values]
        read = cls(*own)
        _ = read._centres, read.quiet and read._quiet  # Damage must show now, and not with the first event.
        return read


class OnSphere(NamedTuple):
    points: Vectors
    """Whole numbers, at `RADIUS`. Zero for a vector without a direction."""
    lengths: Floats


def in_parts(vectors: Vectors) -> list[Vectors]:
    """So that what is worked out from them takes little memory."""
    return np.array_split(vectors, vectors.size // _VALUES_AT_ONCE + 1)


def on_sphere(vectors: Vectors) -> OnSphere:
    lengths = lengths_of(vectors)
    with np.errstate(all="ignore"):
        scales = (RADIUS / lengths).astype(np.float32)
        points = vectors * scales[:, np.newaxis]
    points[~(np.isfinite(scales) & (scales > 0))] = 0
    return OnSphere(np.rint(points, out=points), lengths)


def lengths_of(vectors: Vectors | Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))  # type: ignore[no-any-return]


def folded(points: Vectors) -> Vectors:
    """With at most `MOST_AXES`: each is a sum of coordinates with fixed, random signs."""
    rows, width = points.shape
    if width <= MOST_AXES:
        return points
    signed = np.pad(points * _signs(width), ((0, 0), (0, -width % MOST_AXES)))
    return on_sphere(signed.reshape(rows, signed.shape[1] // MOST_AXES, MOST_AXES).sum(axis=1)).points


def fold_of(centred: Vectors) -> Indices:
    """Slabs are wide enough that rounding a vector, as a file or JSON does, seldom moves it to another."""
    return (centred @ _signs(centred.shape[1])).astype(np.intp) // _SLAB % FOLDS


def packed(rows: Floats | Vectors) -> str:
    """Only each row's direction is kept."""
    peaks = np.abs(rows).max(axis=-1, keepdims=True).clip(1e-30)
    return base64.b64encode(np.rint(rows / peaks * 127).astype(np.int8).tobytes()).decode()


def _unpacked(text: str, shape: tuple[int, ...]) -> tuple[Vectors, Vectors]:
    """The rows, and what makes each a unit vector."""
    rows = np.frombuffer(base64.b64decode(text), np.int8).reshape(shape).astype(np.float32)
    return rows, 1 / np.sqrt((rows * rows).sum(axis=-1)).clip(1)


@cache
def _signs(count: int) -> Vectors:
    """From a hash, since a generator's stream may change with numpy's version."""
    bits = np.frombuffer(hashlib.shake_128(b"driftgauge").digest(count), np.uint8) & 1
    return 2 * bits.astype(np.float32) - 1
