import numpy as np
import pytest

from sketches.bins import NumericBins
from sketches.lookup import Lookup

RANDOM = np.random.default_rng(0)
SAMPLES = {
    "normal": RANDOM.normal(size=3000),
    "long tail": RANDOM.lognormal(0, 4, 3000),
    "ties": RANDOM.poisson(3, 3000).astype(float),
    "constant": np.full(3000, 7.0),
    "zero": np.zeros(3000),
    "tiny": RANDOM.normal(size=3000) * 1e-305,
    "huge": RANDOM.normal(size=3000) * 1e98,
    "cramped": 1e15 + RANDOM.integers(0, 50, 3000),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_it_equals_a_search_on_and_beside_every_fence(name):
    fences = NumericBins.fit(SAMPLES[name]).fences
    beside = [np.nextafter(fences, end) for end in (-np.inf, np.inf)]
    values = np.concatenate([*SAMPLES.values(), fences, *beside, [np.inf, -np.inf, 1.7e308, -1.7e308, -0.0]])
    assert np.array_equal(Lookup(fences)(values), np.searchsorted(fences, values, side="right"))
