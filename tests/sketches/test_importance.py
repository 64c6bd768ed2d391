"""Importance, against least squares on dummies, and against models whose use of each input is known."""

import json

import numpy as np
import pytest
from scipy.special import expit

from sketches import Recipe, Reference, build_from_chunks, build_reference
from sketches.columns import take

ROWS = 8000


def inputs(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    return {name: random.normal(size=rows) for name in ("main", "second", "a", "b", "noise")} | {
        "shop": random.choice(["web", "app", "pos"], rows, p=[0.6, 0.3, 0.1])
    }


def learned(data, score):
    return build_reference(data | {"score": score}, score="score").importance


def coarse(reference, data, name):
    layout = reference.layout
    return layout.coarsen(reference.sketch(data).counts)[layout.coarse[layout.names.index(name)]]


def test_shares_are_those_of_least_squares_on_dummies():
    data = inputs()
    data["second"] += 0.5 * data["main"]
    score = np.tanh(data["main"]) + 0.3 * data["second"] ** 2 + 0.7 * (data["shop"] == "app")
    deciles = np.arange(1, 10) / 10
    groups = {n: c if n == "shop" else np.digitize(c, np.quantile(c, deciles)) for n, c in data.items()}
    dummies = [(own[:, np.newaxis] == np.unique(own)).astype(float) for own in groups.values()]
    weights = np.linalg.lstsq(np.hstack(dummies), score, rcond=None)[0]
    parts = np.split(weights, np.cumsum([own.shape[1] for own in dummies])[:-1])
    importance = learned(data, score)
    for name, own, part in zip(data, dummies, parts, strict=True):
        assert importance.share(name) == pytest.approx((own @ part).var() / score.var(), rel=0.02, abs=2e-5)
    assert importance.negligible == {"a", "b", "noise"}
    assert importance.share("score") is None


@pytest.mark.parametrize(("name", "shift"), [("main", 0.4), ("second", 0.6), ("noise", 1)])
def test_a_move_is_what_the_shift_did_to_the_models_mean(name, shift):
    def scored(data):
        return data | {"score": expit(data["main"] - 0.6 * data["second"])}

    before, later = scored(inputs()), inputs(50_000, seed=1)
    after = scored(later | {name: later[name] + shift})
    reference = build_reference(before, score="score")
    move = reference.importance.move(name, coarse(reference, before, name), coarse(reference, after, name))
    truth = (after["score"].mean() - scored(later)["score"].mean()) / before["score"].std()
    assert move == pytest.approx(truth, rel=0.1, abs=0.01)
    assert reference.importance.move(name, coarse(reference, before, name), np.zeros(12)) == 0
    assert reference.importance.move("score", np.ones(12), np.arange(12)) == 0


_DATA = inputs()
_TOWN = np.random.default_rng(1).integers(0, 400, ROWS)
HIDDEN = {
    "a product": ({}, 0.3 * _DATA["a"] * _DATA["b"]),
    "exclusive or": ({}, 0.2 * np.sign(_DATA["a"] * _DATA["b"])),
    "a switch on the main input": ({}, 0.2 * np.sign(_DATA["a"]) * _DATA["main"]),
    "a ripple within the bins": ({}, 0.3 * np.sin(50 * _DATA["a"])),
    "a twin": ({"b": _DATA["a"] * 3 + 1}, 0.3 * _DATA["a"]),
    "one of thirty twins": ({f"copy{i}": _DATA["a"] for i in range(30)}, 0.5 * _DATA["a"]),
    "a rare value": (
        {"a": np.where(np.arange(ROWS) < 10, "vip", _DATA["shop"])},
        1.0 * (np.arange(ROWS) < 10),
    ),
    "pooled values": ({"a": np.char.add("town", _TOWN.astype(str))}, 0.2 * np.sin(_TOWN)),
    "a constant": ({"a": np.ones(ROWS)}, 0),
    "nearly a constant": ({"a": 1.0 * (np.arange(ROWS) < 20)}, 0),
}


@pytest.mark.parametrize("use", HIDDEN)
def test_a_use_that_the_sum_misses_is_not_negligible(use):
    columns, part = HIDDEN[use]
    importance = learned(_DATA | columns, _DATA["main"] + part)
    assert not importance.is_negligible("a")
    assert importance.is_negligible("noise")


def test_twins_share_alike_whichever_comes_first():
    importance = learned(_DATA | {"b": 2 * _DATA["a"]}, _DATA["main"] + _DATA["a"])
    assert importance.share("a") == importance.share("b") > 0.1


def test_nothing_is_negligible_after_a_poor_fit():
    importance = learned(_DATA, _DATA["main"] + np.sign(_DATA["a"] * _DATA["b"] * _DATA["second"]))
    assert importance.explained == pytest.approx(0.48, abs=0.03)
    assert not importance.negligible


def test_a_skewed_score_is_judged_by_its_ranks_too():
    importance = learned(_DATA, expit(2 * _DATA["main"] + 1.5 * _DATA["second"] - 6))
    assert importance.explained < 0.7
    assert importance.negligible == {"a", "b", "noise", "shop"}


def test_many_small_inputs_are_not_all_negligible():
    columns = np.random.default_rng(0).integers(0, 2, (300, 4000)).astype(float)
    importance = learned({f"x{i}": column for i, column in enumerate(columns)}, columns.sum(axis=0))
    assert importance.explained > 0.95
    assert len(importance.negligible) <= 0.02 * 300 + 1


@pytest.mark.parametrize(
    "prediction",
    [
        100 * _DATA["main"] + 50 * _DATA["second"],
        np.where(_DATA["main"] + 0.5 * _DATA["second"] > 0.5, "yes", "no"),
        np.where(_DATA["main"] > 0.5, "cat", np.where(_DATA["second"] > 0, "dog", "eel")),
    ],
    ids=["number", "decision", "class"],
)
def test_without_a_score_it_explains_the_prediction(prediction):
    data = _DATA | {"said": prediction}
    reference = build_reference(data, prediction="said")
    assert reference.importance.negligible == {"a", "b", "noise", "shop"}
    higher = coarse(reference, data | {"main": data["main"] + 1}, "main")
    assert reference.importance.move("main", coarse(reference, data, "main"), higher) > 0.5


@pytest.mark.parametrize(
    "data",
    [_DATA, _DATA | {"score": np.full(ROWS, 0.1)}, take(_DATA | {"score": _DATA["main"]}, slice(200))],
    ids=["no output", "a constant output", "too few rows"],
)
def test_where_nothing_can_be_learned_everything_matters(data):
    reference = build_reference(data, score="score" if "score" in data else None)
    assert "importance" not in reference.to_document()
    assert (reference.importance.share("noise"), reference.importance.is_negligible("noise")) == (None, False)


def test_it_survives_its_file_and_bad_scores_and_ignores_chunks():
    data = {name: column for name, column in inputs(40_000).items() if name != "shop"}
    data["score"] = np.r_[np.nan, np.inf, data["main"][2:]]
    recipe = Recipe(score="score", joint=True)
    reference = build_from_chunks(lambda: [data], recipe)
    assert reference.importance.negligible == {"second", "a", "b", "noise"}
    parts = [take(data, slice(start, start + 7000)) for start in range(0, 40_000, 7000)]
    assert build_from_chunks(lambda: parts, recipe).importance == reference.importance
    document = json.loads(json.dumps(reference.to_document()))
    read = Reference.from_document(document)
    assert (read.id, read.importance) == (reference.id, reference.importance)
    document["importance"]["features"]["main"]["steps"][0].pop()
    with pytest.raises(ValueError, match="damaged"):
        Reference.from_document(document)
