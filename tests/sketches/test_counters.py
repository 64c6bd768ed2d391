"""Laws of the counters: how events are batched, ordered and merged never changes a count."""

import doctest
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sketches
from sketches import Recipe, Reference, build_from_chunks, build_reference, merge
from sketches.columns import categories, numbers, take
from sketches.counting import count, count_groups
from sketches.versions import MOST_VERSIONS
from tests import traffic

REFERENCE = traffic.reference(5000, joint=True)
LAYOUT = REFERENCE.layout
ROWS = 1500


def dirty_table(seed):
    random, table = np.random.default_rng(seed), dict(traffic.as_rows(traffic.draw(ROWS, seed)).columns)
    edges = LAYOUT.numeric["amount"].edges
    table["amount"][:200] = random.choice([np.nan, np.inf, -np.inf, 1e100, -1e100, 0, 1e30, *edges[::9]], 200)
    table["country"] = categories(random.choice(np.array(["DE", "FR", "ES", "XX", None, 2.0], object), ROWS))
    return table, categories([f"v{number}" for number in random.integers(0, MOST_VERSIONS, ROWS)])


@given(st.integers(0, 99), st.lists(st.integers(0, ROWS), max_size=8), st.booleans())
def test_batching_order_and_merging_never_change_counts(seed, cuts, in_one_call):
    table, versions = dirty_table(seed)
    whole = count_groups(LAYOUT, table, np.array([ROWS]), versions)[0]
    order = np.random.default_rng(seed).permutation(ROWS)
    batches = np.split(order, sorted(cuts))
    if in_one_call:
        parts = list(
            count_groups(LAYOUT, take(table, order), np.array(list(map(len, batches))), versions[order])
        )
    else:
        parts = [count_groups(LAYOUT, take(table, b), np.array([len(b)]), versions[b])[0] for b in batches]
    for merged in (merge(parts), sum(parts[-2::-1], parts[-1])):
        assert merged.events == ROWS
        assert (merged.counts == whole.counts).all()
        assert (merged.slices == whole.slices).all()
        assert set(merged.versions) == set(whole.versions) == {f"v{n}" for n in range(MOST_VERSIONS)}
        assert all((merged.versions[name] == counts).all() for name, counts in whole.versions.items())
        assert merged.sums == pytest.approx(whole.sums, rel=1e-9)
        assert merged.moments == pytest.approx(whole.moments, rel=1e-9)


def test_every_event_is_in_one_bin_and_one_slice_of_each_feature():
    sketch = count(LAYOUT, dirty_table(1)[0])
    assert set(LAYOUT.fine.sum(sketch.counts)) == {ROWS}
    assert (sketch.slices.sum(axis=0) == LAYOUT.coarsen(sketch.counts)).all()


def test_counting_leaves_its_input_alone():
    table = dirty_table(2)[0]
    before = table["amount"].copy()
    count(LAYOUT, table)
    np.testing.assert_array_equal(table["amount"], before)


@pytest.mark.parametrize("decimals", [1, 2, 12])
def test_float32_and_float64_copies_share_a_bin(decimals):
    random = np.random.default_rng(decimals)
    old, new = (random.normal(0, 3, size).round(decimals) for size in (5000, 200_000))
    for stored in (old, old.astype(np.float32)):
        bins = build_reference({"x": stored}).layout.numeric["x"]
        assert (bins.index(new) == bins.index(numbers(new.astype(np.float32)))).all()


def test_a_column_of_ever_new_values_does_not_drift():
    random = np.random.default_rng(0)
    old, new = ([f"m{n + first}" for n in random.integers(0, 3000, 20_000)] for first in (0, 1500))
    reference = build_reference({"merchant": old})
    result = reference.measure(reference.sketch({"merchant": new}))
    assert result.unseen_rate[0] > 0.4
    assert result.psi[0] == 0


def test_a_reference_of_more_rows_than_its_sample_counts_them_all():
    def chunks():
        random = np.random.default_rng(0)
        return ({"x": random.normal(size=100_000)} for _ in range(12))

    reference = build_from_chunks(chunks, Recipe())
    assert reference.baseline.events == 1_200_000
    assert reference.measure(reference.baseline).out_of_range_rate[0] == 0
    assert reference.layout.coarsen(reference.baseline.counts)[:10] == pytest.approx(120_000, rel=0.02)


def test_a_document_reads_back_and_a_newer_one_is_refused():
    document = json.loads(json.dumps(REFERENCE.to_document()))
    assert Reference.from_document(document).id == REFERENCE.id
    with pytest.raises(ValueError, match="upgrade driftgauge"):
        Reference.from_document(document | {"version": 3})
    with pytest.raises(ValueError, match="damaged"):
        Reference.from_document(document | {"baseline": document["baseline"] | {"counts": [1]}})


def test_a_selection_counts_as_the_whole_does():
    data, narrow = traffic.draw(1000), REFERENCE.select(ignore=["age"])
    assert narrow.layout.names == ["amount", "visits", "country", "score"]
    assert narrow.layout.id != LAYOUT.id
    whole = dict(zip(LAYOUT.names, REFERENCE.measure(REFERENCE.sketch(data)).psi, strict=True))
    assert list(narrow.measure(narrow.sketch(data)).psi) == [whole[name] for name in narrow.layout.names]


@pytest.mark.parametrize("module", [sketches.building, sketches.psi])
def test_the_examples_in_the_docstrings(module):
    result = doctest.testmod(module)
    assert result.attempted
    assert not result.failed
