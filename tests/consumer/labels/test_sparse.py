"""The sparse counters behind alerts, against dense ones."""

import numpy as np
import pytest

from consumer.labels.sparse import SparseCounts


@pytest.mark.parametrize("spacing", [1, 10**6, 2**53])
def test_sums_are_the_same_however_far_apart_the_cells_lie(spacing):
    random = np.random.default_rng(0)
    places, amounts = random.integers(0, 300, (2, 2000)), random.integers(-2, 3, 2000)
    dense = np.bincount(places[0], amounts, 300) + np.bincount(places[1], minlength=300)
    found = SparseCounts.summed([((places[0] - 100) * spacing, amounts), ((places[1] - 100) * spacing, 1)])
    assert found.cells.tolist() == ((np.flatnonzero(dense) - 100) * spacing).tolist()
    assert found.values.tolist() == dense[dense != 0].tolist()
