"""Places an embedding's cells, from a sample of the reference's vectors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sketches.columns import Indices, Vectors
from sketches.derived.embedding import (
    FOLDS,
    FOREIGN,
    RADIUS,
    Embedding,
    OnSphere,
    fold_of,
    folded,
    in_parts,
    lengths_of,
    on_sphere,
    packed,
)
from sketches.derived.embedding_bins import RING_SHARES, EmbeddingBins

_MOST_CELLS = 256
_ROWS_IN_A_CELL = 24
_LEAST_FOR_A_CENTRE = 4
_CELLS_IN_A_CLUSTER = 4
_ROUNDS = 8
_OTHER_LENGTH = 1.25
_QUIET_AXES = 8
_WIDEST_FOR_QUIET = 1024
_ROWS_FOR_AN_AXIS = 3
_QUIET = FOREIGN / 16


def fit_embedding(column: str, vectors: Vectors, topics: int) -> tuple[Embedding, EmbeddingBins]:
    """Some of the vectors must have a direction."""
    width, quiet = vectors.shape[1], _quiet_axes(vectors)
    points = np.concatenate([folded(part.points) for part in _with_direction(vectors)])
    lengths = np.concatenate([part.lengths for part in _with_direction(vectors)])
    mean = np.rint(points.mean(axis=0, dtype=np.float64)).astype(np.float32)
    points -= mean
    folds, directions = fold_of(points), _unit(points)
    cell = _cluster(directions, int(np.clip(len(points) // _ROWS_IN_A_CELL, 1, _MOST_CELLS)))
    topic = _cluster(_unit(_sums(directions, cell, cell.max() + 1)), topics)
    cell = np.argsort(np.argsort(topic, kind="stable"))[cell]  # So that a topic's cells follow each other.
    centres = _unit(_sums(directions, cell, len(topic)))
    by_fold = [_centres(directions, np.where(folds == fold, -1, cell), len(topic)) for fold in range(FOLDS)]
    shortest, longest = np.quantile(lengths, [0.001, 0.999]).tolist()
    spread = max(_OTHER_LENGTH, longest / shortest)
    draft = Embedding(
        column,
        width,
        (shortest / spread, longest * spread),
        tuple(mean.astype(int).tolist()),
        packed(np.array(by_fold)),
        (),
        packed(quiet),
        quiet.shape[1],
    )
    closeness = np.concatenate([draft.nearest(part.points)[1] for part in _with_direction(vectors)])
    rings = np.quantile(closeness, RING_SHARES).round(6) - 1e-6
    nearest = np.argsort(-(centres @ centres.T), axis=1, kind="stable")[:, :_CELLS_IN_A_CLUSTER]
    clusters = tuple(dict.fromkeys(map(tuple, np.sort(nearest, axis=1).tolist())))
    bins = EmbeddingBins(width, tuple(np.bincount(topic).tolist()), clusters, len(quiet) > 0)
    return replace(draft, rings=tuple(rings.tolist())), bins


def _with_direction(vectors: Vectors) -> Iterator[OnSphere]:
    for points, lengths in map(on_sphere, in_parts(vectors)):
        is_valid = points.any(axis=1)
        yield OnSphere(points[is_valid], lengths[is_valid])


def _cluster(directions: Vectors, count: int) -> Indices:
    """Spherical k-means. The groups that are not empty are numbered from zero."""
    seeds = np.random.default_rng(0).permutation(len(directions))[:count]
    group: Indices = (directions @ directions[seeds].T).argmax(axis=1)
    for _ in range(_ROUNDS):
        group = (directions @ _unit(_sums(directions, group, len(seeds))).T).argmax(axis=1)
    return np.unique(group, return_inverse=True)[1]


def _centres(rows: Vectors, cell: Indices, count: int) -> Vectors:
    """Zero for a cell of so few rows that its centre would give them away. A row of cell −1 is left out."""
    is_shown = np.bincount(cell[cell >= 0], minlength=count) >= _LEAST_FOR_A_CENTRE
    return _sums(rows, cell, count) * is_shown[:, np.newaxis]


def _sums(rows: Vectors, group: Indices, count: int) -> Vectors:
    return (group == np.arange(count)[:, np.newaxis]).astype(np.float32) @ rows  # type: ignore[no-any-return]


def _unit(rows: Vectors) -> Vectors:
    """In place."""
    rows /= lengths_of(rows).clip(1e-9).astype(np.float32)[:, np.newaxis]
    return rows


def _quiet_axes(vectors: Vectors) -> Vectors:
    """A network's last layer leaves some directions all but empty, and each network other ones.

    None, unless the reference's are far quieter than what is to count as foreign. Few distinct rows leave
    directions empty by chance, so they get few coordinates.
    """
    heads = (part.points[:, :_WIDEST_FOR_QUIET].astype(np.int16) for part in _with_direction(vectors))
    distinct = list({row.tobytes(): row for part in heads for row in part}.values())
    own = np.array([row[: len(distinct) // _ROWS_FOR_AN_AXIS] for row in distinct], np.float32)
    if own.shape[1] < 8 * _QUIET_AXES:
        return np.zeros((0, 1), np.float32)
    energies, axes = np.linalg.eigh(own.T @ own * (vectors.shape[1] / len(own) / RADIUS**2))
    count = _QUIET_AXES if energies[:_QUIET_AXES].mean() < _QUIET else 0
    return axes.T[:count].astype(np.float32)
