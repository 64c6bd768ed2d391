import json

import numpy as np
import pytest

from sketches import build_reference
from sketches.descriptors import GARBLED, MIXES, descriptors
from sketches.diagnosis import diagnose
from sketches.reference import Reference
from tests.vectors import sentences


@pytest.fixture(scope="module")
def reference():
    return build_reference({"prompt": sentences(3000)}, texts=["prompt"])


@pytest.mark.parametrize(
    ("text", "mix"),
    [
        ("Where is my new card?", "plain Latin"),
        ("WHERE IS MY CARD", "in capitals"),
        ("Où est ma carte ?", "accented Latin"),
        ("order 88231 is late", "Latin with many digits"),
        ('{"q": "card", "n": []}', "mostly symbols"),
        ("<p>where is it</p>", "Latin with many symbols"),
        ("4111 1111 1111", "mostly digits"),
        (12.5, "mostly digits"),
        ("🙂🙂", "mostly symbols"),
        ("Где моя карта?", "in Cyrillic script"),
        ("我的 Visa 卡在哪里", "in Chinese or Japanese script"),
        ("أين بطاقتي", "in Arabic script"),
        ("სად არის", "in some other script"),
        ("None", "plain Latin"),
    ],
)
def test_a_text_has_its_length_and_its_mix(text, mix):
    assert descriptors(["other", text, ""])[1].tolist() == [len(str(text)), MIXES.index(mix)]


def test_what_is_no_text():
    found = descriptors([None, "", " \n", float("nan"), ["a"], {"a": 1}, "caf\ufffd \ud800"])
    assert np.isnan(found[:4]).all() and np.isinf(found[4:6]).all() and found[6, 1] == GARBLED


@pytest.mark.parametrize(
    ("spoil", "cause", "words"),
    [
        (lambda text: "", "defect", "100% of texts are empty or missing (against 0%)"),
        (lambda text: text[:8], "defect", "100% of texts are plain Latin, of under"),
        (lambda text: "Где моя карта?", "population", "100% of texts have a mix of characters that is rare"),
    ],
)
def test_a_change_is_put_in_words(reference, spoil, cause, words):
    now = reference.sketch({"prompt": list(map(spoil, sentences(500, seed=1)))})
    usual, counts = (reference.layout.coarsen(own.counts) for own in (reference.baseline, now))
    found = diagnose(reference.layout.features[0].bins, usual, counts)
    assert found.cause == cause and found.text.startswith(words)


def test_other_texts_of_the_same_kind_are_no_drift_and_none_is_stored(reference):
    text = json.dumps(reference.to_document())
    read = Reference.from_document(json.loads(text))
    assert read.id == reference.id and "transfer" not in text
    assert read.measure(read.sketch({"prompt": sentences(3000, seed=2)})).psi[0] < 0.02


def test_texts_of_one_length_are_told_from_longer_and_shorter_ones():
    reference = build_reference({"prompt": ["abcdef"] * 300}, texts=["prompt"])
    psi = [reference.measure(reference.sketch({"prompt": ["x" * n] * 300})).psi[0] for n in (5, 6, 7)]
    assert psi[1] == 0 and min(psi[0], psi[2]) > 1
