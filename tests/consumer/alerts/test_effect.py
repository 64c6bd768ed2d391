"""The sentence on an incident's effect, with its figures worked out again from the raw events."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score

from consumer.alerts.effect import describe_effect
from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from sketches import build_reference
from sketches.columns import categories
from sketches.performance.baseline import Baseline


def events(count, seed, shift=0.0):
    random = np.random.default_rng(seed)
    x = random.normal(shift, 1, count)
    score = expit(1.5 * x - 2)
    said = np.where(score > 0.3, "yes", "no")
    return {"x": x, "score": score, "said": said, "price": 5000 + 100 * x}, random.random(count) < score


TRAINING, LABELS = events(20_000, 0)
CHANCE = IsotonicRegression(out_of_bounds="clip").fit(TRAINING["score"], LABELS).predict


def spec_for(labelled=False, ignore=(), **outputs):
    reference = build_reference({name: TRAINING[name] for name in ("x", *outputs.values())}, **outputs)
    if labelled:
        table = TRAINING | {"said": categories(TRAINING["said"]), "label": categories(LABELS)}
        baseline = Baseline.fit(reference, lambda: [table], "label", None, None)
        reference = replace(reference, performance=baseline.to_document())
    return ModelSpec("m", ModelSettings(reference="", ignore=list(ignore)), reference)


SCORED = spec_for(True, score="score")


def effect(spec, data):
    return describe_effect(spec, spec.watched.sketch(data))


def figures(sentence, name):
    found = re.search(rf"{name} (?:rose|fell) from ([\d.]+)%? to ([\d.]*\d)", sentence)
    return [float(found[1]), float(found[2])]


@pytest.mark.parametrize("shift", [-0.7, 0.4, 1.2])
def test_each_figure_follows_from_the_raw_events(shift):
    data, _ = events(4210, 1, shift)
    sentence, scores = effect(SCORED, data), (TRAINING["score"], data["score"])
    assert sentence.startswith(f"Over these 4,210 events the mean score {'rose' if shift > 0 else 'fell'} ")
    assert figures(sentence, "mean score") == [float(f"{own.mean():.2g}") for own in scores]
    assert figures(sentence, "flag rate") == [float(f"{100 * (own >= 0.5).mean():.2g}") for own in scores]
    right = [np.where(own >= 0.5, CHANCE(own), 1 - CHANCE(own)).mean() for own in scores]
    assert figures(sentence, "estimated accuracy") == pytest.approx(right, abs=0.007)


def test_with_a_column_of_decisions_the_estimate_is_auc():
    data, _ = events(4000, 1)
    data["score"] = expit(0.7 * data["x"] - 2)
    sentence = effect(spec_for(True, score="score", prediction="said"), data)
    aucs = [
        roc_auc_score(
            np.repeat([1, 0], len(own)), np.tile(own, 2), sample_weight=np.r_[CHANCE(own), 1 - CHANCE(own)]
        )
        for own in (TRAINING["score"], data["score"])
    ]
    assert figures(sentence, "estimated AUC") == pytest.approx(aucs, abs=0.01)
    rates = [f"{100 * (own['said'] == 'yes').mean():.0f}%" for own in (data, TRAINING)]
    assert sentence.endswith(f"; the flag rate ({rates[0]} against {rates[1]}) did not move beyond noise.")


def test_noise_is_seldom_called_a_move():
    sentences = [effect(SCORED, events(count, seed)[0]) for count in (25, 2000) for seed in range(1, 41)]
    assert sum("rose" in sentence or "fell" in sentence for sentence in sentences) <= 2
    assert re.search(r"estimated accuracy \(0\.\d\d against 0\.\d\d\) did not move", sentences[-1])


def test_a_small_move_gets_the_digits_that_show_it():
    data = TRAINING | {"price": np.full(20_000, TRAINING["price"].mean() + 20)}
    means = [f"{own['price'].mean():,.0f}" for own in (TRAINING, data)]
    expected = f"Over these 20,000 events the mean prediction rose from {means[0]} to {means[1]}."
    assert effect(spec_for(prediction="price"), data) == expected
    sure = ModelSpec("m", SCORED.settings, build_reference({"p": 0.91 + TRAINING["x"] / 1e4}, score="p"))
    assert "mean score rose from 0.910 to 0.912;" in effect(sure, {"p": np.full(50, 0.912)})


def test_what_does_not_apply_or_rests_on_few_values_is_left_out():
    data, _ = events(500, 1, 1)
    assert effect(spec_for(), data) is None
    assert effect(spec_for(True, ["score"], score="score"), data) is None
    assert "estimated" not in effect(spec_for(score="score"), data)
    assert re.fullmatch(
        r"Over these 500 events the flag rate rose [^,]*", effect(spec_for(prediction="said"), data)
    )
    for valid in (0, 19):
        assert (
            effect(SCORED, data | {"score": np.where(np.arange(500) < valid, data["score"], np.nan)}) is None
        )
