"""Places an embedding's cells, from a sample of the reference's vectors."""

from dataclasses import replace

import numpy as np

from sketches.columns import Indices, Vectors
from sketches.derived.embedding import (
    FOLDS,
    FOREIGN,
    RADIUS,
    Embedding,
    fold_of,
    folded,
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
    points, lengths = on_sphere(vectors)
    is_valid = points.any(axis=1)
    points, lengths, width = points[is_valid], lengths[is_valid], vectors.shape[1]
    centred = folded(points).copy()
    mean = np.rint(centred.mean(axis=0, dtype=np.float64)).astype(np.float32)
    centred -= mean
    directions = _unit(centred)
    cell = _cluster(directions, int(np.clip(len(points) // _ROWS_IN_A_CELL, 1, _MOST_CELLS)))
    topic = _cluster(_unit(_sums(directions, cell, cell.max() + 1)), topics)
    cell = np.argsort(np.argsort(topic, kind="stable"))[cell]  # So that a topic's cells follow each other.
    folds, centres = fold_of(centred), _unit(_sums(directions, cell, len(topic)))
    by_fold = [_centres(directions[folds != fold], cell[folds != fold], len(topic)) for fold in range(FOLDS)]
    shortest, longest = np.quantile(lengths, [0.001, 0.999]).tolist()
    spread = max(_OTHER_LENGTH, longest / shortest)
    quiet = _quiet_axes(points)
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
    rings = np.quantile(draft.nearest(points)[1], RING_SHARES).round(6) - 1e-6
    nearest = np.argsort(-(centres @ centres.T), axis=1, kind="stable")[:, :_CELLS_IN_A_CLUSTER]
    clusters = tuple(dict.fromkeys(map(tuple, np.sort(nearest, axis=1).tolist())))
    bins = EmbeddingBins(width, tuple(np.bincount(topic).tolist()), clusters, len(quiet) > 0)
    return replace(draft, rings=tuple(rings.tolist())), bins


def _cluster(directions: Vectors, count: int) -> Indices:
    """Spherical k-means. The groups that are not empty are numbered from zero."""
    seeds = np.random.default_rng(0).permutation(len(directions))[:count]
    group: Indices = (directions @ directions[seeds].T).argmax(axis=1)
    for _ in range(_ROUNDS):
        group = (directions @ _unit(_sums(directions, group, len(seeds))).T).argmax(axis=1)
    return np.unique(group, return_inverse=True)[1]


def _centres(rows: Vectors, cell: Indices, count: int) -> Vectors:
    """Zero for a cell of so few rows that its centre would give them away."""
    return (
        _sums(rows, cell, count) * (np.bincount(cell, minlength=count) >= _LEAST_FOR_A_CENTRE)[:, np.newaxis]
    )


def _sums(rows: Vectors, group: Indices, count: int) -> Vectors:
    return (group == np.arange(count)[:, np.newaxis]).astype(np.float32) @ rows  # type: ignore[no-any-return]


def _unit(rows: Vectors) -> Vectors:
    return (rows / lengths_of(rows).clip(1e-9)[:, np.newaxis]).astype(np.float32)  # type: ignore[no-any-return]


def _quiet_axes(points: Vectors) -> Vectors:
    """A network's last layer leaves some directions all but empty, and each network other ones.

    None, unless the reference's are far quieter than what is to count as foreign. Few distinct rows leave
    directions empty by chance, so they get few coordinates.
    """
    distinct = np.unique(points[:, :_WIDEST_FOR_QUIET], axis=0)
    own = distinct[:, : len(distinct) // _ROWS_FOR_AN_AXIS].astype(np.float64)
    if own.shape[1] < 8 * _QUIET_AXES:
        return np.zeros((0, 1), np.float32)
    energies, axes = np.linalg.eigh(own.T @ own * (points.shape[1] / len(own) / RADIUS**2))
    count = _QUIET_AXES if energies[:_QUIET_AXES].mean() < _QUIET else 0
    return axes.T[:count].astype(np.float32)
