"""Measures from counters, against scikit-learn on the raw rows and against simulation."""

import doctest
import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

import sketches.performance
from sketches.performance import fit_scorer
from sketches.performance.fitting import scorer_from_document


def scored_rows(seed, rows, positives, shift=0.0):
    """Scores that are the true chances, for about this share of positives."""
    random = np.random.default_rng(seed)
    score = 1 / (1 + np.exp(-(1.6 * random.normal(shift, size=rows) + {0.3: -1.2, 0.01: -5.8}[positives])))
    return (random.random(rows) < score).astype(int), score


def values(scorer, counts):
    return {name: found.value for name, found in scorer.measure(counts).items()}


def test_the_example_in_the_package():
    assert doctest.testmod(sketches.performance) == (0, 3)


@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("decimals", [15, 2])
@pytest.mark.parametrize("positives", [0.3, 0.01])
def test_binary_measures_agree_with_scikit_learn(positives, decimals, shift):
    truth, score = scored_rows(0, 20_000, positives)
    scorer = fit_scorer(truth, score.round(decimals), threshold=0.1)
    truth, score = scored_rows(1, 50_000, positives, shift)
    score = score.round(decimals)
    found, decision = values(scorer, scorer.count(truth, score)), score >= 0.1

    assert found["accuracy"] == metrics.accuracy_score(truth, decision)
    assert found["precision"] == metrics.precision_score(truth, decision)
    assert found["recall"] == metrics.recall_score(truth, decision)
    assert found["base_rate"] == truth.mean()
    assert found["f1"] == pytest.approx(metrics.f1_score(truth, decision), abs=1e-15)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, score), abs=0.0005)
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(truth, score), rel=1e-6)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(truth, score), rel=1e-6)


def test_a_score_that_is_no_probability_has_auc_but_no_loss():
    truth, score = scored_rows(0, 20_000, 0.3)
    points = 500 + 40 * np.log(score / (1 - score))
    scorer = fit_scorer(truth, points)
    found = values(scorer, scorer.count(truth, points))
    assert found.keys() == {"auc", "average_precision", "base_rate"}
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, points), abs=0.0005)


def test_calibration_error_is_the_gap_between_score_and_outcome():
    truth, score = scored_rows(0, 100_000, 0.3)
    scorer = fit_scorer(truth, score)
    assert values(scorer, scorer.count(truth, score))["calibration_error"] < 0.005
    halved = scorer.count(truth, score / 2)
    assert values(scorer, halved)["calibration_error"] == pytest.approx(truth.mean() / 2, abs=0.003)
    assert sum(labels for _, _, labels in scorer.calibration_curve(halved)) == 100_000


@pytest.mark.parametrize("positives", [0.3, 0.01])
def test_estimates_agree_with_those_from_the_rows(positives):
    truth, score = scored_rows(0, 100_000, positives)
    scorer = fit_scorer(truth, score**2, threshold=0.05)
    chances = scorer.calibrate(scorer.count(truth, score**2))
    later = scored_rows(1, 50_000, positives, shift=0.5)[1] ** 2
    found = scorer.estimate(scorer.count(np.full(len(later), np.nan), later), chances)

    chance = IsotonicRegression(out_of_bounds="clip").fit(score**2, truth).predict(later)
    both, weights = np.repeat([1, 0], len(later)), np.r_[chance, 1 - chance]
    twice = np.r_[later, later]
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(both, twice, sample_weight=weights), abs=0.005)
    assert found["accuracy"] == pytest.approx(np.average(both == (twice >= 0.05), weights=weights), abs=0.002)


def test_multiclass_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.choice(["cat", "dog", "eel"], 5000, p=[0.6, 0.3, 0.1])
    guess = np.where(random.random(5000) < 0.7, truth, random.choice(["cat", "dog", "eel"], 5000))
    scorer = fit_scorer(truth, prediction=guess)
    guess[:50] = "fox"
    counts = scorer.count(truth, prediction=guess)
    assert values(scorer, counts) == {
        "accuracy": metrics.accuracy_score(truth, guess),
        "f1": pytest.approx(metrics.f1_score(truth, guess, average="macro")),
    }
    recalls = metrics.recall_score(truth, guess, labels=scorer.classes, average=None)
    assert [found.value for found in scorer.recalls(counts).values()] == recalls.tolist()


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1e9, 100), (0, 1e-9)])
def test_regression_agrees_with_scikit_learn(centre, spread):
    random = np.random.default_rng(0)
    truth = centre + spread * random.lognormal(size=5000)
    guess = truth + spread * random.normal(0.02, 0.1, 5000)
    scorer = fit_scorer(truth, prediction=guess, task="regression")
    found = values(scorer, scorer.count(truth, prediction=guess))
    expected = {
        "mae": metrics.mean_absolute_error(truth, guess),
        "rmse": metrics.root_mean_squared_error(truth, guess),
        "bias": np.mean(guess - truth),
        "mean_label": truth.mean(),
    }
    assert found == pytest.approx(expected, rel=1e-6, abs=0)


def test_an_absurd_label_overflows_nothing():
    scorer = fit_scorer([1.5, 2.5, 3.5], prediction=[1.0, 2.0, 3.0])
    found = values(scorer, scorer.count([1e308, -1e308, 2.0] * 7, prediction=[-1e308, 0.0, 2.0] * 7))
    assert 1e4 < found["mae"] <= found["rmse"] < 1e6


def test_counters_add_exactly_and_survive_json():
    truth, score = scored_rows(0, 5000, 0.3)
    scorer = fit_scorer(truth, score, threshold=0.5)
    again = scorer_from_document(json.loads(json.dumps(scorer.to_document())))
    parts = sum(again.count(truth[part::7], score[part::7]) for part in range(7))
    assert again == scorer
    assert (parts == scorer.count(truth, score)).all()


@pytest.mark.parametrize("spelling", [("no", "yes"), (False, True), (0, 1), (0.0, 1.0), ("N", "Y"), (-1, 1)])
def test_usual_spellings_of_yes_and_no_agree(spelling):
    scorer = fit_scorer([spelling[1]] * 9 + [spelling[0]], np.linspace(0, 1, 10))
    found = scorer.truths(["No", "YES", "false", True, "0", "1.0", 1.0, None, "", "maybe", 2, [1]])
    np.testing.assert_array_equal(found, [0, 1, 0, 1, 0, 1, 1, np.nan, np.nan, np.inf, np.inf, np.inf])


@pytest.mark.parametrize(
    ("labels", "prediction", "options", "classes"),
    [
        (["ok"] * 3 + ["fraud"], None, {}, ("ok", "fraud")),
        (["ok"] * 3 + ["fraud"], None, {"positive": "ok"}, ("fraud", "ok")),
        (["yes", "no", "no", "pending"], None, {}, ("no", "yes")),
        (["yes", "no", "no", "no"], None, {"positive": False}, ("yes", "no")),
        (["yes", "no", "no", "maybe"], ["yes", "no", "maybe", "no"], {}, ("maybe", "no", "yes")),
        ([0, 1, 2, 2], [0, 1, 2, 1], {}, ("0", "1", "2")),
        ([0, 1, 2, 2], [0.2, 1.1, 2.4, 1.9], {}, None),
    ],
)
def test_the_task_is_worked_out(labels, prediction, options, classes):
    scorer = fit_scorer(labels, [0.1, 0.2, 0.3, 0.4], prediction, **options)
    assert getattr(scorer, "classes", None) == classes


def test_decisions_with_names_of_their_own_are_learned():
    truth, decision = [1, 1, 0, 0, 0, 0], ["decline", "approve", "approve", "approve", "approve", "approve"]
    scorer = fit_scorer(truth, prediction=decision)
    found = values(scorer, scorer.count(truth, prediction=decision))
    assert (found["precision"], found["recall"]) == (1, 0.5)


@pytest.mark.parametrize(
    ("labels", "options", "problem"),
    [
        ([None, ""], {"score": [0.1, 0.2]}, "no row has a label"),
        (["a", "a"], {"score": [0.1, 0.2]}, "every label is 'a'"),
        (["a", "b"], {"score": [0.1, 0.2], "positive": "c"}, "not among the labels"),
        (["a", "b", "c"], {"score": [0.1, 0.2, 0.3]}, "needs a prediction column"),
        (["a", "b"], {}, "a score or a prediction"),
    ],
)
def test_columns_that_make_no_task_are_refused(labels, options, problem):
    with pytest.raises(ValueError, match=problem):
        fit_scorer(labels, **options)


def coverage(scorer, samples, whole):
    """The share of the samples' intervals that hold the whole population's value."""
    true = values(scorer, whole)
    found = [scorer.measure(counts) for counts in samples]
    with_intervals = [name for name, estimate in found[0].items() if not np.isnan(estimate.low)]
    return {n: np.mean([f[n].low <= true[n] <= f[n].high for f in found if n in f]) for n in with_intervals}


@pytest.mark.parametrize(("positives", "rows"), [(0.3, 300), (0.01, 3000)])
def test_binary_intervals_cover_95_percent(positives, rows):
    truth, score = scored_rows(0, 1000 * rows, positives)
    scorer = fit_scorer(truth[:50_000], score[:50_000], threshold=positives * 1.5)
    samples = scorer.count_groups(truth * 1.0, scorer.outputs(score), np.arange(len(truth)) // rows, 1000)
    found = coverage(scorer, samples, samples.sum(axis=0))
    assert found == pytest.approx(
        dict.fromkeys(
            ["accuracy", "precision", "recall", "f1", "base_rate", "auc", "average_precision"], 0.95
        ),
        abs=0.022,
    )


def test_regression_intervals_cover_95_percent():
    random = np.random.default_rng(0)
    truth = random.normal(50, 10, 500_000)
    guess = truth + random.laplace(1, 3, len(truth))
    scorer = fit_scorer(truth[:1000], prediction=guess[:1000])
    samples = scorer.count_groups(truth, scorer.outputs(None, guess), np.arange(len(truth)) // 500, 1000)
    found = coverage(scorer, samples, samples.sum(axis=0))
    assert found == pytest.approx(dict.fromkeys(["mae", "rmse", "bias", "mean_label"], 0.95), abs=0.022)
