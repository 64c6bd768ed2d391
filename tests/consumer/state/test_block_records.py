"""The records of buckets and blocks, packed and unpacked together."""

import numpy as np
import pytest

from consumer.state.block_records import pack_blocks, pack_in_first_format, unpack_blocks
from consumer.state.packing import unpack
from sketches import build_reference
from sketches.columns import categories
from sketches.counting import count_groups
from sketches.sketch import Series, merge
from sketches.sparse_series import SparseSeries

SIZES = np.array([1, 0, 70_000, 3, 300, 0, 12])


def table(rows):
    random = np.random.default_rng(rows)
    x = np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows))
    return {"x": x, "c": categories(random.choice(["a", "b"], rows))}


LAYOUT = build_reference(table(2000), segments=["c"]).layout
SERIES = count_groups(LAYOUT, table(SIZES.sum()), SIZES, categories(np.resize(["1", "2"], SIZES.sum())))
OFFSETS = [{number: (number, 2**40)} for number in range(len(SIZES))]


def assert_alike(found, expected, check=np.testing.assert_array_equal):
    for name in ("events", "counts", "sums", "moments", "slices"):
        check(getattr(found, name), getattr(expected, name))
    np.testing.assert_equal(list(found.versions), list(expected.versions))


def test_records_of_any_packing_unpack_together():
    sparse = SparseSeries.of(SERIES)
    alone = [
        pack_blocks(sparse.between(i, i + 1), OFFSETS[i : i + 1], is_backlog=False)[0]
        for i in range(len(SIZES))
    ]
    records = [
        *alone,
        *pack_blocks(sparse, OFFSETS, is_backlog=True),
        None,
        *pack_in_first_format(sparse, OFFSETS),
    ]
    series, offsets = unpack_blocks(LAYOUT, records)
    assert_alike(series.dense(), Series.concatenate([SERIES, SERIES, Series.zeros(LAYOUT, 1), SERIES]))
    assert offsets == [*OFFSETS, *OFFSETS, {}, *OFFSETS]


def test_the_first_format_is_a_compressed_list_of_whole_arrays():
    events, counts, sums, *_ = unpack(pack_in_first_format(SparseSeries.of(SERIES), OFFSETS)[3], list)
    assert (events, counts.tolist(), len(sums)) == (3, SERIES.counts[3].tolist(), np.count_nonzero(counts))


@pytest.mark.parametrize("groups", [[0] * 7, [0, 1, 2, 2, 2, 3, 4], [1, 0, 2, 0, 1, 2, 0]])
def test_groups_add_up_as_their_sketches_do(groups):
    members = (
        [SERIES[i] for i, own in enumerate(groups) if own == group] for group in range(max(groups) + 1)
    )
    sparse = SparseSeries.of(SERIES)
    found = sparse.between(0, 3).followed_by(sparse.between(3, 7)).totals(np.array(groups))
    assert_alike(found, Series.stack(list(map(merge, members))), np.testing.assert_allclose)
