import math
from bisect import bisect_right

import numpy as np
import pytest

from sketches.bins import NumericBins
from sketches.lookup import Lookup

RANDOM = np.random.default_rng(0)
SAMPLES = {
    "normal": RANDOM.normal(size=3000),
    "long tail": RANDOM.lognormal(0, 4, 3000),
    "two long tails": RANDOM.standard_t(2, 3000),
    "ties": RANDOM.poisson(3, 3000).astype(float),
    "constant": np.full(3000, 7.0),
    "zero": np.zeros(3000),
    "tiny": RANDOM.normal(size=3000) * 1e-305,
    "huge": RANDOM.normal(size=3000) * 1e98,
    "cramped": 1e15 + RANDOM.integers(0, 50, 3000),
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("cuts", [10, 400])
def test_bins_equal_a_plain_search_on_and_beside_every_edge(name, cuts):
    bins = NumericBins.fit(SAMPLES[name], cuts)
    beside = [np.nextafter(bins.fences, end) for end in (-np.inf, np.inf)]
    odd = [np.inf, -np.inf, np.nan, -np.nan, 1.7e308, -1.7e308, -0.0]
    values = np.concatenate([*SAMPLES.values(), -SAMPLES[name], bins.fences, *beside, odd])
    expected = [
        bisect_right(bins.edges, value) if abs(value) < 1e100 else bins.size - 1 - math.isnan(value)
        for value in values.tolist()
    ]
    assert bins.index(values).tolist() == expected
    assert bins.index(values[-50:]).tolist() == expected[-50:]


@pytest.mark.parametrize("name", ["normal", "long tail", "two long tails", "ties", "constant", "zero"])
def test_few_usual_values_need_a_search(name):
    searched = []
    Lookup(NumericBins.fit(SAMPLES[name]).fences, lambda rest: searched.extend(rest) or 0)(SAMPLES[name])
    assert len(searched) < 0.1 * len(SAMPLES[name])
