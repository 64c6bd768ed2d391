"""Ways to find drift in embeddings. Each turns a stream of rows into statistics, and has no threshold."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy import sparse

from sketches import build_reference
from sketches.columns import Floats, Indices, Vectors
from sketches.counting import count_groups
from sketches.cusum.detector import Cusum
from sketches.layout import Layout

BUCKET = 25
SPAN = 3200
"""A stream has this many usual events, and then as many that are judged."""
WINDOWS = (100, 200, 400, 800, 1600, 3200)

_COMPONENTS = 150


class EmbeddingMethod(Protocol):
    name: str

    def __init__(self, reference: Vectors, vectors: Vectors) -> None:
        """Streams are rows of `vectors`."""

    def watch(self, stream: Indices) -> Iterator[Floats]:
        """For each window that it could be given: its statistic at even steps through the second span."""


class Cells:
    """The product's bins and CUSUM charts: the highest level, as a share of its default threshold."""

    name = "driftgauge"

    def __init__(self, reference: Vectors, vectors: Vectors) -> None:
        built = build_reference({"vector": reference}, embeddings=["vector"])
        self._bins = built.layout.derive({"vector": vectors})["vector"]
        self._layout, self._cusum = Layout(built.layout.features), Cusum(built)

    def watch(self, stream: Indices) -> Iterator[Floats]:
        cusum, sizes = self._cusum, np.full(len(stream) // BUCKET, BUCKET)
        series = count_groups(self._layout, {"vector": self._bins[stream]}, sizes)
        sums = cusum.steps(cusum.indicators.tally(series), sizes[:, np.newaxis], cusum.normal.means).cumsum(0)
        yield (sums - np.minimum.accumulate(sums).clip(max=0)).max(axis=1)[SPAN // BUCKET :]


class Centroid:
    name = "Centroid distance"

    def __init__(self, reference: Vectors, vectors: Vectors) -> None:
        self._centred = vectors - reference.mean(axis=0)

    def of(self, rows: Indices) -> float:
        return float(np.linalg.norm(self._centred[rows].mean(axis=0)))

    def watch(self, stream: Indices) -> Iterator[Floats]:
        sums = _from_zero(_by_bucket(stream, len(self._centred)) @ self._centred)
        for window, starts, ends in _windows():
            yield np.linalg.norm(sums[ends] - sums[starts], axis=1) / window


class Mmd:
    """Unbiased. The Gaussian kernel's width is the reference's median distance, as in Alibi Detect."""

    name = "MMD"

    def __init__(self, reference: Vectors, vectors: Vectors) -> None:
        own = _squared_distances(reference, reference)
        width, rows = np.median(own[::5]), len(reference)
        self._within = (np.exp(-own / width).sum(dtype=np.float64) - rows) / (rows * (rows - 1))
        self._across = np.exp(-_squared_distances(vectors, reference) / width).mean(axis=1, dtype=np.float64)
        self._kernel = np.exp(-_squared_distances(vectors, vectors) / width)

    def of(self, rows: Indices) -> float:
        pairs = self._kernel[np.ix_(rows, rows)].sum(dtype=np.float64)
        return float(self._mmd(pairs, self._across[rows].sum(), len(rows)))

    def watch(self, stream: Indices) -> Iterator[Floats]:
        buckets = _by_bucket(stream, len(self._kernel))
        pairs = _from_zero(_from_zero(buckets @ (buckets @ self._kernel).T).T)
        across = _from_zero(buckets @ self._across)
        for window, starts, ends in _windows():
            inside = pairs[ends, ends] - 2 * pairs[starts, ends] + pairs[starts, starts]
            yield self._mmd(inside, across[ends] - across[starts], window)

    def _mmd(self, pairs: Floats, across: Floats, rows: int) -> Floats:
        return self._within + (pairs - rows) / (rows * (rows - 1)) - 2 * across / rows


class Frechet:
    """Between normal distributions on 150 principal components, as in DriftLens. It looks twice a window."""

    name = "Fréchet distance"

    def __init__(self, reference: Vectors, vectors: Vectors) -> None:
        variances, axes = np.linalg.eigh(np.cov(reference.T))
        self._deviations = np.sqrt(variances[-_COMPONENTS:]).astype(np.float32)
        self._points = (vectors - reference.mean(axis=0)) @ axes[:, -_COMPONENTS:].astype(np.float32)

    def of(self, rows: Indices) -> float:
        points = self._points[rows]
        mean = points.mean(axis=0)
        centred = (points - mean) / np.float32(np.sqrt(len(rows) - 1))
        scaled = centred * self._deviations
        product = scaled.T @ scaled if len(rows) > len(mean) else scaled @ scaled.T
        shared = np.sqrt(np.linalg.eigvalsh(product).clip(0)).sum()
        return float(
            mean @ mean + np.vdot(centred, centred) + self._deviations @ self._deviations - 2 * shared
        )

    def watch(self, stream: Indices) -> Iterator[Floats]:
        for window in WINDOWS:
            ends = range(SPAN + window // 2, 2 * SPAN + 1, window // 2)
            yield np.array([self.of(stream[end - window : end]) for end in ends])


class DomainClassifier:
    """The AUC of a linear classifier that learns on half of each side. It looks twice a window.

    It is a shrunken discriminant, which needs no iterations. A row is always in the same half.
    """

    name = "Domain classifier"

    def __init__(self, reference: Vectors, vectors: Vectors) -> None:
        variances, axes = np.linalg.eigh(np.cov(reference[::2].T))
        whitening = (axes / np.sqrt(variances + variances.mean())).astype(np.float32)
        mean = reference[::2].mean(axis=0)
        self._held, self._points = (reference[1::2] - mean) @ whitening, (vectors - mean) @ whitening

    def of(self, rows: Indices) -> float:
        return float(self._aucs([rows])[0])

    def watch(self, stream: Indices) -> Iterator[Floats]:
        for window in WINDOWS:
            ends = range(SPAN + window // 2, 2 * SPAN + 1, window // 2)
            yield self._aucs([stream[end - window : end] for end in ends])

    def _aucs(self, windows: list[Indices]) -> Floats:
        directions = np.array([self._points[rows[rows % 2 == 0]].mean(axis=0) for rows in windows])
        ranks = (
            np.searchsorted(usual, self._points[rows[rows % 2 == 1]] @ direction).mean()
            for rows, direction, usual in zip(
                windows, directions, np.sort(directions @ self._held.T), strict=True
            )
        )
        return np.fromiter(ranks, float) / len(self._held)


RIVALS: list[type[EmbeddingMethod]] = [Centroid, Mmd, Frechet, DomainClassifier]


def _windows() -> Iterator[tuple[int, Indices, Indices]]:
    """Each length, with the first bucket of each such window and the one after its last."""
    ends = np.arange(SPAN // BUCKET, 2 * SPAN // BUCKET) + 1
    return ((window, ends - window // BUCKET, ends) for window in WINDOWS)


def _by_bucket(stream: Indices, rows: int) -> sparse.csr_array:
    """How often each bucket holds each row."""
    starts = np.arange(0, len(stream) + 1, BUCKET)
    return sparse.csr_array((np.ones(len(stream), np.float32), stream, starts), (len(starts) - 1, rows))


def _from_zero(by_bucket: Floats) -> Floats:
    return np.insert(by_bucket, 0, 0, axis=0).cumsum(axis=0, dtype=np.float64)


def _squared_distances(some: Vectors, others: Vectors) -> Vectors:
    return (some * some).sum(axis=1)[:, np.newaxis] + (others * others).sum(axis=1) - 2 * some @ others.T
