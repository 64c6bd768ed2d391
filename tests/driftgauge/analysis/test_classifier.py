import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import driftgauge
from consumer.errors import InputError
from driftgauge.analysis.classifier import _auc


def draw(seed, rows=1500, *, correlation=0.8, agreement=0.9):
    """No argument changes any one column's distribution."""
    random = np.random.default_rng(seed)
    x, noise = random.normal(size=(2, rows))
    plan = random.integers(4, size=rows)
    region = np.where(random.random(rows) < agreement, plan, random.integers(4, size=rows))
    table = {f"noise_{i}": random.normal(size=rows) for i in range(6)}
    y = correlation * x + np.sqrt(1 - correlation**2) * noise
    return table | {"x": x, "y": y, "plan": np.array([*"abcd"])[plan], "region": np.array([*"nesw"])[region]}


@pytest.mark.parametrize(
    ("change", "pair"), [({"correlation": -0.3}, ["x", "y"]), ({"agreement": 0.2}, ["plan", "region"])]
)
def test_it_finds_a_changed_relation_that_no_histogram_shows(change, pair):
    found = driftgauge.compare(draw(0), draw(1, **change), classifier=True).to_dict()
    test = found["classifier"]
    assert {feature["status"] for feature in found["features"].values()} == {"ok"}
    assert (found["status"], sorted(test["features"]), test["pairs"]) == ("red", pair, [pair])
    assert 0.65 < test["low"] < test["auc"] < test["high"]


def test_of_too_many_pairs_the_changed_one_is_tested_wherever_it_lies(monkeypatch):
    monkeypatch.setattr("driftgauge.analysis.classifier._MOST_PAIRS", 1)
    first, second = ({"first": own["x"][::-1], **own} for own in (draw(0), draw(1, correlation=-0.3)))
    assert driftgauge.compare(first, second, classifier=True).report.classifier.pairs == [("x", "y")]


def test_it_is_quiet_on_data_that_is_alike_however_rows_repeat():
    repeated = [{name: np.tile(own, 5) for name, own in draw(seed, 300).items()} for seed in (2, 3)]
    for first, second in ([draw(2), draw(3)], [draw(2), draw(2)], repeated):
        test = driftgauge.compare(first, second, classifier=True).to_dict()["classifier"]
        assert (test["status"], test["features"]) == ("ok", {}) and abs(test["auc"] - 0.5) < 0.06


def test_it_needs_rows():
    assert (
        driftgauge.compare(draw(0), draw(1, 20), classifier=True).report.classifier.status == "insufficient"
    )
    with pytest.raises(InputError, match="needs the reference's rows"):
        driftgauge.compare(driftgauge.build_reference(draw(0)), draw(1), classifier=True)


def test_its_auc_is_scikit_learns_and_its_error_that_of_many_draws():
    random, side = np.random.default_rng(0), np.arange(400) < 150
    draws = [(random.normal(size=400) + side).round(1) for _ in range(300)]
    aucs, variances = np.array([_auc(scores, side) for scores in draws]).T
    assert aucs[0] == pytest.approx(roc_auc_score(side, draws[0]))
    assert np.sqrt(variances.mean()) == pytest.approx(aucs.std(), rel=0.12)
