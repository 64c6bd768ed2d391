"""Measures of class probabilities, and average precision, against scikit-learn."""

import json

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics

from sketches.performance import Multiclass, fit_scorer
from sketches.performance.fitting import scorer_from_document
from tests.classes import drawn


def sample(classes, rows, seed, sharpness=2.0):
    random = np.random.default_rng(seed)
    return drawn(random, sharpness * random.normal(size=(rows, classes)) + np.linspace(0, 1.5, classes))


def fitted(classes, sharpness=2.0):
    chances, truths = sample(classes, 8000, 0, sharpness)
    scorer = fit_scorer(truths, chances, classes=range(classes))
    return scorer, scorer.count(truths, chances)


@pytest.mark.parametrize(("classes", "sharpness", "loss"), [(3, 2, 1e-5), (5, 0.3, 1e-5), (40, 4, 3e-3)])
def test_measures_agree_with_scikit_learn_and_counters_add_up(classes, sharpness, loss):
    scorer, _ = fitted(classes, sharpness)
    chances, truths = sample(classes, 6000, 1, sharpness)
    counts = scorer.count(truths[:1000], chances[:1000]) + scorer.count(truths[1000:], chances[1000:])
    stored = scorer_from_document(json.loads(json.dumps(scorer.to_document())))
    assert (counts == stored.count(truths, chances)).all()
    found, chosen = scorer.measure(counts), chances.argmax(axis=1)
    assert found["auc"].value == approx(metrics.roc_auc_score(truths, chances, multi_class="ovr"), abs=5e-4)
    assert found["log_loss"].value == approx(metrics.log_loss(truths, chances), abs=loss)
    assert found["f1"].value == approx(metrics.f1_score(truths, chosen, average="macro"))
    assert found["accuracy"].value == approx(metrics.accuracy_score(truths, chosen))
    matrix = scorer.confusion(counts)
    rows = [[matrix[label].get(other, 0) for other in scorer.classes] for label in scorer.classes]
    assert rows == metrics.confusion_matrix(truths, chosen).tolist()


def test_a_zero_costs_what_it_does_in_scikit_learn_and_a_broken_row_costs_nothing():
    scorer, _ = fitted(3)
    truths, chances = np.arange(60) % 3, np.eye(3)[np.arange(60) // 20]
    counts = scorer.count([*truths, 0, 1], [*chances, [np.nan, 0.5, 0.5], [0, 7, 0]])
    assert scorer.measure(counts)["log_loss"].value == approx(metrics.log_loss(truths, chances))
    assert scorer.measure(counts)["accuracy"].value == approx(1 / 3)


def test_intervals_cover_the_truth():
    scorer, _ = fitted(4)
    chances, truths = sample(4, 300 * 400, 2)
    groups = np.arange(len(truths)) // 400
    counts = scorer.count_groups(scorer.truths(truths), scorer.outputs(chances), groups, 300)
    whole, parts = scorer.measure(counts.sum(axis=0)), list(map(scorer.measure, counts))
    for name in ("auc", "f1", "log_loss"):
        assert (
            0.92 <= np.mean([own[name].low <= whole[name].value <= own[name].high for own in parts]) < 0.995
        )


def test_the_estimate_without_labels_follows_harder_cases():
    scorer, usual = fitted(4)
    chances, truths = sample(4, 20_000, 3, sharpness=1)
    estimated = scorer.estimate(scorer.count([None] * len(truths), chances), scorer.calibrate(usual))
    for name in ("auc", "accuracy"):
        actual = scorer.measure(scorer.count(truths, chances))[name].value
        assert estimated[name] == approx(actual, abs=0.02)
        assert actual < scorer.measure(usual)[name].value - 0.08


def test_an_auc_that_lacks_a_class_is_shown_and_not_tested():
    scorer, _ = fitted(3)
    chances, truths = sample(3, 500, 4)
    counts = scorer.count(truths[truths > 0], chances[truths > 0])
    assert "auc" in scorer.measure(counts)
    assert "auc" not in scorer.glance(counts)


def test_predicted_classes_alone_give_f1_and_a_stored_scorer_keeps_its_counters():
    truths, chosen = list("aabbccca"), list("abbbcaca")
    scorer = fit_scorer(truths, prediction=chosen)
    found = scorer.measure(scorer.count(truths, prediction=chosen))
    assert found["f1"].value == approx(metrics.f1_score(truths, chosen, average="macro"))
    document = {"task": "multiclass", "classes": ("a", "b", "c")}
    assert (Multiclass(("a", "b", "c")).to_document(), scorer_from_document(document).width) == (document, 13)


@pytest.mark.parametrize("form", ["plain", "rounded", "falling", "points"])
@pytest.mark.parametrize("offset", [-1, -6])
def test_average_precision_agrees_with_scikit_learn(form, offset):
    random = np.random.default_rng(5)
    risks = 1 / (1 + np.exp(-2 * random.normal(size=(2, 30_000)) - offset))
    labels, risks = random.random(risks.shape) < risks, risks.round(1) if form == "rounded" else risks
    scores = (
        1 - risks if form == "falling" else 500 - 30 * np.log(risks + 1e-9) if form == "points" else risks
    )
    scorer = fit_scorer(labels[0], scores[0])
    found = scorer.measure(scorer.count(labels[1], scores[1]))["average_precision"]
    assert found.value == approx(metrics.average_precision_score(labels[1], risks[1]), abs=0.004)
