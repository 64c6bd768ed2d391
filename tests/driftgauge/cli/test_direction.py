"""Which way the score points, and which label is the positive one."""

import re

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, brier_score_loss, roc_auc_score

import driftgauge
from consumer.config.model import ModelSettings
from consumer.config.reference_file import load_reference
from consumer.config.spec import ModelSpec
from consumer.runtime.replay import replay
from consumer.store.transaction import Transaction
from driftgauge.reference.promotion import Period, promoted
from sketches.performance import fit_scorer
from tests import traffic
from tests.cases import write
from tests.command import refusal, result, run

ROLES = {"timestamp": "ts", "score": "points", "label": "default"}
FLAGS = ["--timestamp", "ts", "--score", "points", "--label", "default"]


def loans(count, seed, signal=1.0):
    """Points fall with risk. Their AUC is about 0.82 at a `signal` of 1, and 0.59 at 0.3."""
    random = np.random.default_rng(seed)
    risk, noise = random.normal(size=(2, count))
    chance = 1 / (1 + np.exp(2 - 1.5 * risk))
    return {
        "ts": traffic.START + np.arange(count) * 6000,
        "id": np.array([f"l{seed}-{row}" for row in range(count)]),
        "points": (600 - 50 * (signal * risk + np.sqrt(1 - signal**2) * noise)).round(),
        "chance": chance,
        "default": (random.random(count) < chance).astype(int),
    }


def only(data, *names):
    return {name: data[name] for name in ("ts", "default", *(names or ["points"]))}


TRAIN, DECAYED = loans(8000, 1), loans(8000, 2, signal=0.3)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "loans.parquet", only(TRAIN))
    return tmp_path


def test_points_that_decay_are_red_in_a_file_and_in_a_backtest(folder):
    said = run("init", "loans.parquet", *FLAGS, "--threshold", 560).out
    assert "positive class is '1', and points falls as it gets likelier: a case is flagged below 560" in said
    assert float(re.search(r"AUC ([\d.]+)", said)[1]) == pytest.approx(0.82, abs=0.005)
    found = driftgauge.compare("loans.reference.json", only(DECAYED)).report
    assert found.performance.auc == pytest.approx(
        roc_auc_score(DECAYED["default"], -DECAYED["points"]), abs=2e-3
    )
    assert found.performance.verdict == found.status == "red"
    assert found.flag_rate == (DECAYED["points"] < 560).mean()
    assert found.performance.accuracy == ((DECAYED["points"] < 560) == DECAYED["default"]).mean()
    assert found.performance.estimated_auc == pytest.approx(0.82, abs=0.02)
    alerts = driftgauge.backtest(only(DECAYED)).alerts
    assert ("performance", "red") in {(alert.detector, alert.severity) for alert in alerts}
    assert not driftgauge.backtest(only(loans(8000, 3))).incidents


def test_late_labels_and_a_challenger_are_read_the_same_way():
    train = only(TRAIN, "points", "id") | {"rival": TRAIN["points"]}
    monitor = driftgauge.Monitor(driftgauge.build_reference(train, **ROLES, id="id", challenger="rival"))
    rival = 600 - 50 * (np.log(DECAYED["chance"] / (1 - DECAYED["chance"])) + 2) / 1.5
    monitor.feed({name: DECAYED[name] for name in ("ts", "id", "points")} | {"rival": rival})
    monitor.feed_labels({"id": DECAYED["id"], "default": DECAYED["default"], "ts": DECAYED["ts"] + 60_000})
    monitor.finish()
    window = monitor.status().report.labels.windows["7d"]
    assert (window.overall.auc, window.challenger.auc) == pytest.approx((0.59, 0.82), abs=0.02)
    assert "challenger wins" in window.findings[0]
    assert monitor.status().status == "red"


@pytest.mark.parametrize(
    ("names", "score", "named", "positive", "falls"),
    [
        ((0, 1), "risk", None, "1", False),
        ((0, 1), "safety", None, "1", True),
        ((0, 1), "safety", 0, "0", False),
        ((0, 1), "points", True, "1", True),
        (("good", "bad"), "risk", None, "bad", False),
        (("good", "bad"), "safety", None, "good", False),
        (("good", "bad"), "safety", "BAD", "bad", True),
        (("good", "bad"), "points", None, "bad", True),
        ((1, 2), "risk", None, "2", False),
        ((1, 2), "points", None, "2", True),
        ((1, 2), "risk", 1, "1", True),
        ((2, 1), "risk", None, "1", False),
    ],
)
def test_every_spelling_and_direction_measures_the_same_model(names, score, named, positive, falls):
    labels = np.array(names)[TRAIN["default"]]
    scores = {"risk": TRAIN["chance"], "safety": 1 - TRAIN["chance"], "points": TRAIN["points"]}[score]
    scorer = fit_scorer(labels, scores, positive=named)
    assert (scorer.classes[1], scorer.falls) == (positive, falls)
    measures = scorer.measure(scorer.count(labels, scores))
    assert measures["auc"].value == pytest.approx(roc_auc_score(TRAIN["default"], TRAIN["chance"]), abs=0.002)
    if score != "points":
        assert measures["brier"].value == pytest.approx(brier_score_loss(TRAIN["default"], TRAIN["chance"]))
        assert measures["calibration_error"].value < 0.02


def test_a_score_that_says_nothing_is_not_turned_round():
    draws = (np.random.default_rng(seed).random((2, 300)) for seed in range(20))
    assert not any(fit_scorer(labels < 0.3, scores).falls for labels, scores in draws)


def test_a_retraining_keeps_the_class_and_takes_the_direction_anew(folder):
    named = np.array(["good", "bad"])[TRAIN["default"]]
    for name, scores in {
        "first": TRAIN["chance"],
        "second": TRAIN["points"],
        "third": 1 - TRAIN["chance"],
    }.items():
        write(folder / f"{name}.parquet", only(TRAIN) | {"points": scores, "default": named})
    result("init", "first.parquet", *FLAGS)
    assert "'bad', and points falls as it gets likelier." in run("reference", "build", "second.parquet").out
    assert "'bad', and points falls" in run("reference", "build", "third.parquet").out
    assert "'good', and points rises" in run("reference", "build", "third.parquet", "--positive", "good").out
    assert "'1', and points falls" in run("reference", "build", "loans.parquet").out


def test_a_promotion_keeps_the_direction():
    reference = driftgauge.build_reference(only(TRAIN), **ROLES, threshold=560).built
    spec = ModelSpec("m", ModelSettings(reference="", fields={"timestamp": "ts"}), reference)
    store = replay(spec, [traffic.as_rows({"ts": DECAYED["ts"], "points": DECAYED["points"]})])
    new, _ = promoted(None, Transaction(store, "m"), Period(), rebuild=False)
    assert new.flag_rate(new.baseline) == (DECAYED["points"] < 560).mean()


def test_a_positive_class_that_cannot_take_effect_is_refused(folder):
    result("init", "loans.parquet", *FLAGS)
    settings = folder / "driftgauge.yaml"
    settings.write_text(settings.read_text() + "    performance: {positive: 0}\n")
    assert "built with '1' as the positive label" in refusal("backtest", "loans.parquet")
    assert "no effect" in refusal("compare", "loans.reference.json", "loans.parquet", "--positive", 0)
    assert "'0', and points rises" in run("reference", "build", "loans.parquet").out
    assert load_reference(folder / "loans.reference.json").positive == "0"
    both = ["compare", "loans.parquet", "loans.parquet"]
    assert "not among the labels" in refusal(*both, *FLAGS, "--positive", "bad")
    assert "names no label" in refusal(*both, "--score", "points", "--positive", 1)
    assert "--threshold has no effect" in refusal(*both, "--threshold", 560)


def test_the_positive_class_is_the_prediction_that_is_flagged():
    data = {"decision": ["approve"] * 900 + ["decline"] * 100}
    rates = (driftgauge.compare(data, data, prediction="decision", positive=p) for p in (None, "approve"))
    assert [found.report.flag_rate for found in rates] == [0.1, 0.9]


def test_labels_tell_when_a_reference_without_any_reads_the_score_backwards():
    reference = driftgauge.build_reference({"points": TRAIN["points"]}, score="points", threshold=560)
    for positive, is_backwards in (1, True), (0, False):
        monitor = driftgauge.Monitor(
            reference, timestamp="ts", label="default", performance={"positive": positive}
        )
        monitor.feed(only(TRAIN))
        monitor.finish()
        assert ("backwards" in str(monitor.status())) == is_backwards


@pytest.mark.parametrize(
    "call",
    [
        ["compare", "a", "b", "--label", "x", "--label=y"],
        ["compare", "a", "b", "--fail-on", "yellow", "--fail-on", "red"],
        ["status", "-c", "a", "--config", "b"],
        ["reference", "promote", "--keep-bins", "--rebuild-bins"],
    ],
)
def test_an_option_given_twice_is_refused(call):
    assert "is given 2 times" in refusal(*call)


@pytest.mark.parametrize(
    ("live", "rival", "is_known"),
    [
        ("points", "chance", True),
        ("points", "chance", False),
        ("chance", "points", True),
        ("chance", "safety", True),
        ("chance", "points", False),
    ],
)
def test_a_challenger_is_read_on_its_own_scale(live, rival, is_known):
    train, later = (
        {"ts": own["ts"], "y": own["default"], "s": own[live], "rival": own[rival]}
        for data in (loans(3000, 3, signal=0.6), loans(3000, 4, signal=0.6))
        for own in [data | {"safety": 1 - data["chance"]}]
    )
    role = {"challenger" if is_known else "ignore": "rival"}
    reference = driftgauge.build_reference(train, timestamp="ts", score="s", label="y", **role)
    monitor = driftgauge.Monitor(reference, challenger="rival")
    monitor.feed(later)
    monitor.finish()
    window = monitor.status().report.labels.windows["7d"]
    if rival == "points" and not is_known:
        assert window.challenger is None
        assert "another scale" in window.findings[0]
        return
    risk = later["rival"] if rival == "chance" else -later["rival"]
    assert window.challenger.auc == pytest.approx(roc_auc_score(later["y"], risk), abs=0.001)
    assert (window.challenger.brier is None) == (rival != "safety")
    if rival != "points":
        flagged = later["rival"] >= 0.5 if rival == "chance" else later["rival"] <= 0.5
        assert window.challenger.accuracy == pytest.approx(accuracy_score(later["y"], flagged))


def test_a_limit_on_messages_is_refused_with_a_file():
    assert "--messages has no effect" in refusal("reference", "build", "a.csv", "--messages", "5000")


def test_labels_that_have_a_topic_are_not_expected_in_events(folder):
    (folder / "driftgauge.yaml").write_text("defaults:\n  labels: {topic: outcomes}\nmodels: {}\n")
    result("init", write(folder / "m.csv", only(TRAIN, "points", "id")), *FLAGS, "--id", "id")
    assert "label: default" not in (folder / "driftgauge.yaml").read_text()
    assert load_reference(folder / "m.reference.json").performance
    window = driftgauge.backtest(folder / "m.csv").report.labels.windows["7d"]
    assert window.overall.labelled == len(TRAIN["ts"])
