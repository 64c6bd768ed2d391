"""Nothing that follows from the sums of under 20 values is shown."""

import numpy as np
import pytest

from consumer.outputs.reports.windows import window_report
from sketches import build_reference
from sketches.diagnosis import Finding, refine
from sketches.performance import Binary, Regression

RANDOM = np.random.default_rng(0)
REFERENCE = build_reference({"x": RANDOM.lognormal(3, 0.5, 20_000)})


def among_missing(values):
    return REFERENCE.sketch({"x": np.r_[values, np.full(300, np.nan)]})


def sentence(values):
    plain = Finding("share rose", "population", "a shift of population", np.zeros(1, bool))
    return refine(plain, REFERENCE, 0, among_missing(values)).text


@pytest.mark.parametrize("valid", [1, 19, 20])
def test_a_window_needs_twenty_valid_values(valid):
    feature = window_report(REFERENCE, among_missing(10.0 + np.arange(valid))).features["x"]
    assert [figure is not None for figure in (feature.mean, feature.std, feature.wasserstein)] == [
        valid >= 20
    ] * 3
    assert None not in (feature.psi, feature.missing_rate, feature.reference_mean)


def test_so_does_the_reference():
    thin = build_reference({"x": np.r_[np.arange(19.0), np.full(2000, np.nan)]})
    feature = window_report(thin, thin.sketch({"x": np.arange(50.0)})).features["x"]
    assert (feature.reference_mean, feature.reference_std, feature.wasserstein) == (None, None, None)


@pytest.mark.parametrize("valid", [2, 19, 20])
def test_a_sentence_names_no_mean_and_no_stuck_value_of_fewer(valid):
    assert ("mean rose" in sentence(np.linspace(2000, 3000, valid))) == (valid >= 20)
    assert ("31,337" in sentence(np.full(valid, 31_337.0))) == (valid >= 20)


def test_a_pile_of_few_values_among_many_is_named_by_the_edge_of_its_bin():
    edge = REFERENCE.layout.numeric["x"].edges[90]
    value = (edge + REFERENCE.layout.numeric["x"].edges[91]) / 2
    assert f"{value:.3g}" != f"{edge:.3g}"
    assert f"at or near {edge:.3g} " in sentence(np.r_[np.full(19, value), 20.0])


@pytest.mark.parametrize("scored", [1, 19, 20])
def test_errors_need_twenty_labels_that_have_a_prediction(scored):
    scores = np.r_[np.full(scored, 0.3), np.full(100, np.nan)]
    labels = np.arange(len(scores)) % 2
    for scorer, names in (
        (Regression(), {"mae", "rmse", "bias"}),
        (Binary(edges=(0.5,)), {"brier", "log_loss", "calibration_error"}),
    ):
        assert names & set(scorer.measure(scorer.count(labels, scores))) == (names if scored >= 20 else set())
    assert ("mean_label" in Regression().measure(Regression().count(labels[:scored], scores[:scored]))) == (
        scored >= 20
    )
