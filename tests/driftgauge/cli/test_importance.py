"""Importance as users see it, with a real model and scikit-learn's permutation importance."""

import re

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.inspection import permutation_importance

from consumer.runtime.replay import replay
from consumer.store.transaction import Transaction
from consumer.times import DAY
from driftgauge.project import load_spec
from driftgauge.reference.promotion import Period, promoted
from tests.cases import write
from tests.command import result, run
from tests.consumer.alerts.traffic import MONDAY, rows_of, steady

NAMES = ["income", "debt", "age", "tenure", "noise"]


def test_from_init_to_a_promotion(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times, random = steady(MONDAY, 8 * DAY, per_minute=1), np.random.default_rng(0)
    x = random.normal(size=(len(times), 5))
    target = 2 * x[:, 0] - np.abs(2 * x[:, 1]) + 0.6 * x[:, 2] + 0.3 * x[:, 3]
    model = GradientBoostingRegressor(n_estimators=60, random_state=0).fit(x[:1500], target[:1500])
    columns = dict(zip(NAMES, x.T, strict=True)) | {"score": model.predict(x)}
    data = write(tmp_path / "loans.parquet", {"ts": times, **columns})

    shown = run("init", data, "--score", "score", "--timestamp", "ts").out
    for text in (shown, run("reference", "show").out):
        assert re.search(r"income +numeric +\d\d\.\d%", text)
        assert re.search(r"noise +numeric +negligible", text)
    stored = result("reference", "show")["features"]
    assert [name for name in stored if stored[name]["negligible"]] == ["noise"]
    shares = [stored[name]["importance"] for name in NAMES]
    # Shuffling an additive term costs twice its variance.
    oracle = (
        permutation_importance(model, x, columns["score"], n_repeats=2, random_state=0).importances_mean / 2
    )
    np.testing.assert_allclose(shares, oracle, rtol=0.15, atol=0.002)

    for first in (data, "loans.reference.json"):
        features = result("compare", first, data, "--score", "score")["features"]
        assert [features[name]["importance"] for name in (*NAMES, "score")] == [*shares, None]

    settings, spec = load_spec(tmp_path / "driftgauge.yaml", None)
    assert spec.reference.calibration
    store = replay(spec, [rows_of(times, columns)])
    accepted, _ = promoted(settings, Transaction(store, "loans"), Period(), rebuild=False)
    assert accepted.importance == spec.reference.importance
