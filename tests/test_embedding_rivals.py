"""The benchmark's quick statistics, against their definitions."""

import numpy as np
import pytest
from scipy.linalg import sqrtm

from benchmarks.detection.embedding_rivals import SPAN, WINDOWS, Centroid, Frechet, Mmd
from tests.vectors import Embedder


@pytest.fixture(scope="module")
def data():
    model = Embedder(width=24, quiet=0)
    return model.draw(300), model.draw(400, model.new, 0.2)


@pytest.mark.parametrize("kind", [Centroid, Mmd])
def test_running_sums_give_what_the_window_itself_does(data, kind):
    method, stream = kind(*data), np.random.default_rng(0).integers(400, size=2 * SPAN)
    last = [looks[-1] for looks in method.watch(stream)]
    assert last == pytest.approx([method.of(stream[-window:]) for window in WINDOWS], rel=1e-3)


@pytest.mark.parametrize("rows", [20, 400])
def test_the_frechet_distance_is_the_textbook_one(data, rows):
    reference, window = data[0], data[1][:rows]
    old, new, apart = np.cov(reference.T), np.cov(window.T), reference.mean(axis=0) - window.mean(axis=0)
    expected = apart @ apart + np.trace(old + new - 2 * sqrtm(old @ new).real)
    assert Frechet(*data).of(np.arange(rows)) == pytest.approx(expected, rel=1e-2)
