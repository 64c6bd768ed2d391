import json

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from sketches import Series, build_reference
from sketches.cusum import Cusum
from sketches.diagnosis import diagnose
from sketches.reference import Reference
from sketches.regions import most_surprising
from tests.vectors import Embedder


@pytest.fixture(scope="module")
def known():
    vectors = Embedder().draw(3000)
    return vectors, build_reference({"prompt": vectors}, embeddings=["prompt"])


@pytest.fixture
def model():
    model = Embedder()
    model.random = np.random.default_rng(1)
    return model


def coarse(reference, vectors):
    counts = reference.layout.coarsen(reference.sketch({"prompt": vectors}).counts)
    return dict(zip(reference.layout.features[0].bins.coarse_names, counts.tolist(), strict=True))


def finding(reference, vectors):
    usual, counts = (
        reference.layout.coarsen(s.counts)
        for s in (reference.baseline, reference.sketch({"prompt": vectors}))
    )
    return diagnose(reference.layout.features[0].bins, usual, counts)


def test_it_is_one_feature_that_agrees_with_its_own_file(known):
    vectors, reference = known
    assert [(f.name, f.bins.kind) for f in reference.layout.features] == [("prompt", "embedding")]
    assert reference.measure(reference.sketch({"prompt": vectors})).psi.tolist() == [0]


def test_fresh_vectors_lie_no_further_out_than_those_that_placed_the_cells(known, model):
    _, reference = known
    fresh, cells = (
        reference.sketch({"prompt": model.draw(20_000)}),
        sum(reference.layout.features[0].bins.topics),
    )
    by_ring = [
        [*counts[: 3 * cells].reshape(-1, 3).sum(axis=0), counts[3 * cells :].sum()]
        for counts in (reference.baseline.counts, fresh.counts)
    ]
    assert chi2_contingency(by_ring).pvalue > 0.01
    assert reference.measure(fresh).psi[0] < 0.02


def test_no_batch_size_changes_a_bin(known, model):
    vectors, layout = model.draw(600), known[1].layout
    whole = layout.derive({"prompt": vectors})["prompt"]
    for size in (1, 7, 64):
        parts = [layout.derive({"prompt": vectors[i : i + size]})["prompt"] for i in range(0, 600, size)]
        assert np.array_equal(np.concatenate(parts), whole)


def test_each_bad_vector_spoils_only_itself(known, model):
    good = model.draw(1)[0].tolist()
    bad = [good[:-1], [*good, 0.1], [0.0] * 96, [np.nan, *good[1:]], [*good[1:], np.nan], [np.nan] * 96]
    bad += [[np.inf, *good[1:]], [1e300, *good[1:]], [None, *good[1:]], [], "word", 7, {"a": 1}, [good, good]]
    found = coarse(known[1], [good, *bad, None, "", str(good), [good]])
    assert (found["(invalid)"], found["(missing)"], sum(found.values())) == (len(bad), 2, len(bad) + 5)
    assert coarse(known[1], [[np.nan] * 96] * 3)["(invalid)"] == 3


def test_another_model_is_a_defect_and_another_topic_is_not(known, model):
    _, reference = known
    swapped = finding(reference, Embedder(seed=5).draw(500))
    assert swapped.is_plain_defect and "another embedding model" in swapped.likely
    assert finding(reference, 3 * model.draw(500)).is_plain_defect
    other = finding(reference, model.draw(500, model.new, 1))
    assert (other.cause, other.likely) == ("population", "a new topic")
    assert other.text == "100% of vectors lie far from anything in the reference (against 1%)"


def test_without_empty_directions_a_swapped_model_is_a_guess():
    reference = build_reference({"prompt": Embedder(quiet=0).draw(1500)}, embeddings=["prompt"])
    found = finding(reference, Embedder(seed=5, quiet=0).draw(300))
    assert (found.cause, found.is_guess) == ("defect", True)


@pytest.mark.parametrize(("topic", "likely"), [(3, "a known topic"), (31, "a new topic")])
def test_cusum_finds_a_topic_and_the_counters_say_which_kind(known, model, topic, likely):
    _, reference = known
    buckets = [reference.sketch({"prompt": model.draw(100, topic, 0.12 * (i >= 60))}) for i in range(80)]
    (change,) = Cusum(reference).detect(Series.stack(buckets))
    assert 57 <= change.onset <= change.fired and 60 <= change.fired < 70
    counts = Series.stack(buckets[60:]).total().counts
    found = most_surprising(reference.layout.features[0].bins, reference.baseline.counts, counts)
    assert found.region.likely.startswith(likely)


def test_a_new_topic_of_a_fiftieth_is_found_under_a_calibrated_tolerance(known, model):
    _, reference = known
    buckets = [reference.sketch({"prompt": model.draw(400, 31, 0.02 * (i >= 20))}) for i in range(50)]
    (change,) = Cusum(reference, tolerance=0.15).detect(Series.stack(buckets))
    assert change.fired >= 20


@pytest.mark.parametrize(("width", "rows"), [(384, 6200), (4096, 1200)])
def test_a_reference_is_small_and_reads_back(width, rows):
    random = np.random.default_rng(0)
    centres = random.normal(size=(21, width)).astype(np.float32)
    vectors = centres[random.integers(20, size=rows)] + random.standard_normal((rows, width), np.float32)
    reference = build_reference({"prompt": vectors}, embeddings=["prompt"])
    text = json.dumps(reference.to_document())
    read = Reference.from_document(json.loads(text))
    assert len(text) < 500_000 and read.id == reference.id
    assert coarse(read, centres[20] + random.standard_normal((50, width), np.float32))["far from all"] == 50


@pytest.mark.parametrize("rows", [[[1.0, 2.0]], [[1.0, 2.0]] * 500, [[1.0, 0.0], [0.0, 1.0], None] * 200])
def test_a_reference_of_few_distinct_vectors_agrees_with_itself(rows):
    reference = build_reference({"prompt": rows}, embeddings=["prompt"])
    assert reference.measure(reference.sketch({"prompt": rows * 3})).psi[0] < 1e-9
    assert not any(coarse(reference, rows)[name] for name in ("(another model)", "(invalid)", "far from all"))
