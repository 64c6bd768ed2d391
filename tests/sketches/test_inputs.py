"""What a notebook hands to `sketches`: Arrow tables, nulls, and sketches of another reference."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sketches import Series, build_reference
from sketches.cusum import Cusum
from sketches.sampling import Sampler

RANDOM = np.random.default_rng(0)
NEAR, FAR = (build_reference({"x": RANDOM.normal(mean, 1, 20_000)}) for mean in (0, 1000))
VALUES = {
    "amount": [1.5, None, 3.0, 4.5] * 250,
    "visits": [1, 2, None, 4] * 250,
    "country": ["DE", None, "FR", "DE"] * 250,
    "flag": [True, False, None, True] * 250,
}


@pytest.mark.parametrize(
    "use",
    [
        NEAR.measure,
        NEAR.flag_rate,
        lambda sketch: sketch + NEAR.baseline,
        lambda sketch: Cusum(NEAR).detect(Series.stack([sketch])),
    ],
)
def test_a_sketch_on_other_bins_is_refused(use):
    sketch = FAR.sketch({"x": RANDOM.normal(1000, 1, 5000)})
    assert sketch.counts.shape == NEAR.baseline.counts.shape
    with pytest.raises(ValueError, match="different bins"):
        use(sketch + sketch)


@pytest.mark.parametrize(
    "data",
    [
        pa.table(VALUES),
        pa.record_batch(VALUES),
        pa.table(VALUES | {"country": pa.array(VALUES["country"]).dictionary_encode()}),
        pd.DataFrame({name: pd.array(values) for name, values in VALUES.items()}),
    ],
    ids=["table", "batch", "dictionary", "nullable frame"],
)
def test_tables_read_as_plain_lists_do(data):
    plain = build_reference(VALUES)
    assert build_reference(data).id == plain.id
    found = plain.measure(plain.sketch(data))
    assert (found.missing_rate.tolist(), found.invalid_rate.tolist()) == ([0.25] * 4, [0] * 4)


def test_a_sample_does_not_depend_on_the_chunks():
    def sample(parts):
        sampler = Sampler(np.take)
        for chunk in np.array_split(np.arange(100_000), parts):
            sampler.add(chunk, len(chunk), room=5000)
        return np.concatenate(sampler.chunks).tolist()

    assert sample(1) == sample(7) == sample(100)
    assert 2500 < len(sample(1)) <= 5000
