"""Each statistic against scipy or plain numpy on the raw values."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from sketches import build_reference
from sketches.psi import psi

DISTRIBUTIONS = {
    "normal": lambda random, n: random.normal(5, 2, n),
    "lognormal": lambda random, n: random.lognormal(3, 0.6, n),
    "student": lambda random, n: random.standard_t(2, n),
    "poisson": lambda random, n: random.poisson(3, n).astype(float),
    "mostly zero": lambda random, n: random.exponential(50, n) * (random.random(n) < 0.2),
    "far from zero": lambda random, n: 1e9 + random.normal(0, 1, n),
}
CHANGES = {
    "none": lambda values: values,
    "shift": lambda values: values + 0.5 * stats.iqr(values) + 0.25,
    "scale": lambda values: np.median(values) + 1.5 * (values - np.median(values)),
}


def measure(old, new, **recipe):
    reference = build_reference({"x": old}, **recipe)
    return reference.measure(reference.sketch({"x": new}))


@pytest.fixture(params=DISTRIBUTIONS)
def distribution(request):
    return request.param


@pytest.fixture(params=[(change, size) for change in CHANGES for size in (300, 5000)], ids=str)
def samples(request, distribution):
    (change, size), random = request.param, np.random.default_rng(3)
    return DISTRIBUTIONS[distribution](random, 20_000), CHANGES[change](
        DISTRIBUTIONS[distribution](random, size)
    )


def test_ks_is_at_most_one_fine_bin_too_low(samples):
    assert -1e-9 <= stats.ks_2samp(*samples).statistic - measure(*samples).ks[0] <= 0.0111


def test_wasserstein_is_a_lower_bound_that_sees_the_whole_change_of_mean(samples):
    old, new = samples
    estimate = measure(old, new).wasserstein[0]
    assert abs(new.mean() - old.mean()) - 1e-5 <= estimate <= stats.wasserstein_distance(old, new) + 1e-5


@pytest.mark.parametrize("change", ["shift", "scale"])
@pytest.mark.parametrize("name", ["normal", "lognormal"])
def test_wasserstein_is_close_for_smooth_data(name, change):
    random = np.random.default_rng(4)
    old, new = DISTRIBUTIONS[name](random, 20_000), CHANGES[change](DISTRIBUTIONS[name](random, 5000))
    assert measure(old, new).wasserstein[0] == pytest.approx(stats.wasserstein_distance(old, new), rel=0.02)


def test_moments_and_range(samples):
    old, new = samples
    result = measure(old, new)
    assert result.mean[0] == pytest.approx(new.mean(), rel=1e-12)
    assert result.std[0] == pytest.approx(new.std(ddof=1), rel=1e-6)
    assert result.out_of_range_rate[0] == ((new < old.min()) | (new > old.max())).mean()


def test_psi_chi_square_and_jensen_shannon_over_deciles():
    random = np.random.default_rng(5)
    old, new = random.normal(0, 1, 8000), random.normal(0.2, 1.1, 3000)
    edges = [-np.inf, *np.quantile(old, np.arange(1, 10) / 10), np.inf]
    counts = np.array([np.histogram(values, edges)[0] for values in (old, new)])
    p, q = counts / counts.sum(axis=1, keepdims=True)
    result, chi2 = measure(old, new), stats.chi2_contingency(counts, correction=False)
    assert result.contributions[:10] == pytest.approx((q - p) * np.log(q / p))
    assert result.psi[0] == pytest.approx(stats.entropy(p, q) + stats.entropy(q, p)) == psi(*counts)
    assert (result.chi2[0], np.log(result.chi2_p[0])) == pytest.approx((chi2.statistic, np.log(chi2.pvalue)))
    assert result.js[0] == pytest.approx(jensenshannon(p, q, base=2))


def test_one_feature_does_not_disturb_the_next():
    random = np.random.default_rng(6)
    old = {name: random.normal(size=2000) for name in "abc"}
    new = {"a": np.full(500, np.nan), "b": np.full(500, 1e90), "c": random.normal(0.3, 1, 500)}
    reference = build_reference(old)
    together, alone = reference.measure(reference.sketch(new)), measure(old["c"], new["c"])
    for name in ("psi", "ks", "wasserstein", "js", "chi2", "std"):
        assert getattr(together, name)[2] == pytest.approx(getattr(alone, name)[0])


def test_rates():
    numeric = measure([1.0, 2.0] * 50, [1.0, None, "oops", "2", float("inf"), "NA", 1e300, 7, [1], 1.0])
    assert (numeric.missing_rate[0], numeric.invalid_rate[0], numeric.out_of_range_rate[0]) == (0.2, 0.4, 0.1)
    categorical = measure(["a", "b"] * 50, ["a", "c", None, {"a": 1}, "d"])
    assert (categorical.missing_rate[0], categorical.invalid_rate[0], categorical.unseen_rate[0]) == (
        0.2,
        0.2,
        0.4,
    )


def test_the_flag_rate_follows_the_threshold_or_the_prediction():
    random = np.random.default_rng(7)
    old, new = random.random(5000).round(2), random.beta(2, 2, 1000).round(2)
    by_score = build_reference({"score": old}, score="score", threshold=0.73)
    assert by_score.flag_rate(by_score.sketch({"score": new.astype(np.float32)})) == (new >= 0.73).mean()
    by_decision = build_reference({"decision": np.where(old > 0.9, "block", "allow")}, prediction="decision")
    assert (
        by_decision.flag_rate(by_decision.sketch({"decision": ["block", "allow", "allow", "allow", None]}))
        == 0.25
    )
    mostly_true = build_reference({"decision": np.where(old > 0.2, "t", "f")}, prediction="decision")
    assert mostly_true.flag_rate(mostly_true.sketch({"decision": ["t", "t", "t", "f"]})) == 0.75


@pytest.mark.parametrize(("rows", "least"), [(20_000, 283), (1000, 387)])
def test_the_too_little_data_rule(rows, least):
    old = np.arange(rows, dtype=float)
    assert measure(old, old[: least - 1]).noise_ceiling[0] > 0.1 >= measure(old, old[:least]).noise_ceiling[0]
