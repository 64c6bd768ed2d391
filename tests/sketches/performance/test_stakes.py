"""Weights against scikit-learn, and costs against plain sums."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from sketches.performance import Binary, Regression, fit_scorer
from sketches.performance.cost import Price, measured_loss
from sketches.performance.fitting import scorer_from_document
from sketches.performance.sequential import PerformanceCusum, PerformanceThresholds
from sketches.performance.stakes import WEIGHT, Stakes, weight_unit

BY_AMOUNT = Price(5), Price(0.8, "amount")


def weighted(scorer, weights):
    return replace(scorer, stakes=Stakes(weight_unit(weights)))


def values(scorer, counts):
    return {name: found.value for name, found in scorer.measure(counts).items()}


def scored(random, rows):
    scores = random.beta(1, 3, rows)
    return (random.random(rows) < scores).astype(int), scores


@pytest.mark.parametrize("unit", [1e-7, 1, 1e9])
def test_weighted_binary_measures_are_scikit_learns(unit):
    random = np.random.default_rng(0)
    truth, scores = scored(random, 4000)
    weights = unit * random.lognormal(truth + 2 * scores, 1)
    scorer = weighted(fit_scorer(truth, scores, threshold=0.4), weights)
    counts = scorer.count(truth, scores, stakes={WEIGHT: weights})
    found, flags = values(scorer, counts), scores >= 0.4
    oracles = {
        "accuracy": (metrics.accuracy_score, flags),
        "precision": (metrics.precision_score, flags),
        "recall": (metrics.recall_score, flags),
        "f1": (metrics.f1_score, flags),
        "brier": (metrics.brier_score_loss, scores),
        "log_loss": (metrics.log_loss, scores),
    }
    for name, (oracle, outputs) in oracles.items():
        assert found[name] == pytest.approx(oracle(truth, outputs, sample_weight=weights), rel=1e-6), name
    assert found["auc"] == pytest.approx(
        metrics.roc_auc_score(truth, scores, sample_weight=weights), abs=5e-4
    )
    assert found["base_rate"] == pytest.approx(np.average(truth, weights=weights))
    assert scorer.effective_labels(counts) == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert scorer_from_document(scorer.to_document()) == scorer


def test_weighted_numbers_and_classes_are_scikit_learns():
    random = np.random.default_rng(1)
    truth, weights = random.normal(100, 20, 2000), random.lognormal(0, 1, 2000)
    said = truth + random.normal(2, weights)
    scorer = weighted(fit_scorer(truth, prediction=said), weights)
    found = values(scorer, scorer.count(truth, prediction=said, stakes={WEIGHT: weights}))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(truth, said, sample_weight=weights))
    assert found["rmse"] ** 2 == pytest.approx(metrics.mean_squared_error(truth, said, sample_weight=weights))
    assert found["bias"] == pytest.approx(np.average(said - truth, weights=weights))

    truth = random.choice(list("abc"), 2000)
    said = np.where(random.random(2000) < 1 / (1 + weights), truth, "a")
    scorer = weighted(fit_scorer(truth, prediction=said), weights)
    counts = scorer.count(truth, prediction=said, stakes={WEIGHT: weights})
    accuracy = metrics.accuracy_score(truth, said, sample_weight=weights)
    assert values(scorer, counts)["accuracy"] == pytest.approx(accuracy)
    recalls = metrics.recall_score(truth, said, average=None, sample_weight=weights)
    assert [own.value for own in scorer.recalls(counts).values()] == pytest.approx(recalls)


def test_equal_weights_change_no_interval_and_a_bad_one_spoils_only_itself():
    truth, scores = scored(np.random.default_rng(2), 1000)
    plain, weights = (
        fit_scorer(truth, scores, threshold=0.4),
        np.r_[np.nan, -1, 1e30, np.inf, np.full(996, 3)],
    )
    scorer = weighted(plain, weights)
    counts = scorer.count(truth, scores, stakes={WEIGHT: weights})
    assert scorer.stake_cells.unweighted(counts) == 4
    found = scorer.measure(counts)
    for name, expected in plain.measure(plain.count(truth[4:], scores[4:])).items():
        assert found[name] == pytest.approx(expected, nan_ok=True), name


def by_sample(scorer, truth, scores, stakes, samples):
    group = np.arange(len(truth)) % samples
    return scorer.count_groups(truth.astype(float), scorer.outputs(scores), group, samples, stakes)


@pytest.mark.parametrize("design", ["uneven", "negatives thinned"])
def test_weighted_intervals_cover(design):
    random = np.random.default_rng(3)
    truth, scores = scored(random, 300_000)
    weights = random.lognormal(0, 1, len(truth)) if design == "uneven" else np.where(truth, 1.0, 10.0)
    scorer = weighted(fit_scorer(truth[:5000], scores[:5000], threshold=0.4), weights)
    samples = by_sample(scorer, truth, scores, {WEIGHT: weights}, 400)
    true, found = values(scorer, samples.sum(axis=0)), list(map(scorer.measure, samples))
    for name in ("auc", "accuracy", "precision", "recall", "base_rate"):
        coverage = np.mean([own[name].low <= true[name] <= own[name].high for own in found])
        assert coverage >= 0.92, name
        assert name not in ("auc", "recall") or coverage <= 0.98, name


def test_uneven_weights_raise_no_false_alarm_and_a_fall_among_the_heavy_is_caught():
    random = np.random.default_rng(4)
    truth, scores = scored(random, 200_000)
    weights = np.where(random.random(len(truth)) < 0.03, 100.0, 1.0)
    scorer = weighted(fit_scorer(truth[:5000], scores[:5000], threshold=0.4), weights)
    steady = by_sample(scorer, truth, scores, {WEIGHT: weights}, 100)
    harmed = by_sample(
        scorer, np.where(weights > 1, random.permutation(truth), truth), scores, {WEIGHT: weights}, 100
    )
    cusum = PerformanceCusum(scorer, [steady.sum(axis=0)], PerformanceThresholds(), 1000)
    for steps, is_harmed in ((steady, False), (harmed, True)):
        state, alarmed = cusum.start(), False
        for time, counts in enumerate(steps):
            cusum.update(state, counts[np.newaxis], time)
            alarmed |= state.alarmed.any()
        assert alarmed == is_harmed


def test_amounts_of_any_size_add_up_exactly_in_any_order():
    random = np.random.default_rng(5)
    truth, scores = scored(random, 3000)
    amounts = 10 ** random.uniform(-4, 12, 3000)
    amounts[:4] = np.nan, -3, 1e30, np.inf
    scorer = Binary(threshold=0.4, stakes=Stakes(amounts=("amount",)))

    def count(rows):
        return scorer.count(truth[rows], scores[rows], stakes={"amount": amounts[rows]})

    whole = count(slice(None))
    assert (sum(map(count, np.array_split(np.argsort(amounts), 7))) == whole).all()
    loss, missed = measured_loss(scorer, BY_AMOUNT, whole, whole), (truth > (scores >= 0.4))[4:]
    assert loss.parts == pytest.approx(
        (5 * (truth < (scores >= 0.4)).sum(), 0.8 * amounts[4:][missed].sum()), rel=1e-12
    )
    assert (loss.excess.value, scorer.error_sums(whole, "amount").priced) == (0, 2996)


@pytest.mark.parametrize("stakes", [None, Stakes(1.0), Stakes(amounts=("price",))])
def test_a_regression_pays_for_each_unit_over_and_under(stakes):
    random = np.random.default_rng(6)
    truth, said, other = random.normal(50, 9, 500), random.normal(52, 9, 500), random.lognormal(0, 1, 500)
    scorer = Regression(48, 16, stakes=stakes)
    counts = scorer.count(truth, prediction=said, stakes={WEIGHT: other, "price": other})
    prices = [Price(cost, stakes.bases[0] if stakes else "") for cost in (2, 7)]
    each = np.where(said > truth, 2 * (said - truth), 7 * (truth - said)) * (other if stakes else 1)
    total = measured_loss(scorer, prices, counts, counts).total
    assert total.value == pytest.approx(each.sum())
    assert total.error >= 0.95 * each.std() * len(each) ** 0.5


AMOUNTS = {
    "equal": (lambda random, rows: np.ones(rows), 1),
    "lognormal 1": (lambda random, rows: random.lognormal(0, 1, rows), np.exp(0.5)),
    "lognormal 2": (lambda random, rows: random.lognormal(0, 2, rows), np.exp(2)),
    "pareto 1.5": (lambda random, rows: 1 + random.pareto(1.5, rows), 3),
}


def coverage(kind, rows, samples):
    """Of the loss and of the excess, where one case in twenty is missed."""
    (draw, mean), random = AMOUNTS[kind], np.random.default_rng(7)
    scorer, prices = Binary(threshold=0.5, stakes=Stakes(amounts=("amount",))), (Price(0), Price(1, "amount"))
    truth = random.random(rows * samples) < 0.05
    counts = by_sample(scorer, truth, np.zeros(len(truth)), {"amount": draw(random, len(truth))}, samples)
    found = [measured_loss(scorer, prices, counts[i], counts[i - 1]) for i in range(samples)]
    covered = [
        (own.total.low <= 0.05 * rows * mean <= own.total.high, own.excess.low <= 0 <= own.excess.high)
        for own in found
    ]
    return np.mean(covered, axis=0)


@pytest.mark.parametrize("kind", AMOUNTS)
def test_the_intervals_of_a_loss_cover_with_heavy_tails(kind):
    found = coverage(kind, 400, 500)
    assert found.min() >= 0.92
    assert kind != "equal" or found.max() <= 0.98
