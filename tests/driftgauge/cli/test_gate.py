"""`--fail-on`: the service's rules, on any amount of data."""

import itertools

import numpy as np
import pytest
from scipy import stats

import driftgauge
from driftgauge.project import open_project
from sketches.layout import BinRanges
from sketches.psi import is_overwhelming
from tests import traffic
from tests.cases import write
from tests.command import refusal, result, run

RANDOM = np.random.default_rng


def timed(columns):
    return {"ts": traffic.START + np.arange(len(next(iter(columns.values())))) * 600} | columns


def gate(folder, before, after, *options):
    return run("compare", write(folder / "a.csv", before), write(folder / "b.parquet", after), *options)


def live(before, after):
    monitor = driftgauge.Monitor(driftgauge.build_reference(before), timestamp="ts", bucket="1m", window="1h")
    monitor.feed(timed(after))
    monitor.finish()
    return monitor.status()


@pytest.mark.parametrize(("rows", "current"), [(500, 200), (500, 500), (150, 50_000), (500, 6)])
def test_a_small_sample_that_is_wholly_shifted_is_red(tmp_path, rows, current):
    before, after = {"x": RANDOM(0).normal(size=rows)}, {"x": RANDOM(1).normal(50, size=current)}
    assert gate(tmp_path, before, after, "--fail-on", "yellow").status == 3
    assert driftgauge.compare(before, after)["x"].status == "red"
    if current > 100:
        assert live(before, {"x": after["x"][:5000]})["x"].status == "red"


def test_small_samples_without_drift_are_never_drift():
    random = RANDOM(0)
    for rows, current in itertools.product([8, 40, 150, 5000], [3, 20, 120]):
        before, after = ({f"x{i}": random.lognormal(size=n) for i in range(25)} for n in (rows, current))
        assert driftgauge.compare(before, after).status == driftgauge.compare(after, before).status
        assert driftgauge.compare(before, after).status == "insufficient"


@pytest.mark.parametrize(("rows", "current"), [(30, 30), (1000, 12), (15, 4000)])
def test_chance_is_overwhelming_less_than_once_in_a_million(rows, current):
    """Every table of two bins, with its exact probability."""
    total, drawn = rows + current, np.arange(min(rows, current) + 1)
    found = False
    for marked in np.unique(np.geomspace(1, total / 2, 12).astype(int)):
        own = drawn[drawn <= marked]
        small = np.column_stack([own, drawn[-1] - own])
        sides = small.ravel(), ([marked, total - marked] - small).ravel()
        is_sure = is_overwhelming(*(sides if rows <= current else sides[::-1]), BinRanges([2] * len(own)))
        assert stats.hypergeom.pmf(own, total, marked, drawn[-1])[is_sure].sum() < 1e-6
        found |= is_sure.any()
    assert found


@pytest.mark.parametrize(
    ("fault", "share", "words"),
    [(999, 0.1, "out of range"), (-1, 0.1, "out of range"), (np.nan, 0.08, "missing"), (999, 0.03, None)],
)
def test_a_defect_fails_the_gate_just_where_the_service_pages(tmp_path, fault, share, words):
    before, after = ({"age": RANDOM(seed).integers(18, 91, 5000).astype(float)} for seed in (0, 1))
    after["age"][RANDOM(2).permutation(5000)[: int(5000 * share)]] = fault
    outcome = gate(tmp_path, before, after, "--fail-on", "red")
    pages = [alert for alert in live(before, after).alerts if alert.detector == "quality"]
    assert (outcome.status, len(pages)) == ((3, 1) if words else (0, 0))
    assert f"{share:.1%}" in outcome.out
    if words:
        (breach,) = driftgauge.compare(before, after).report.breaches
        assert words in breach.summary
        assert breach.summary in outcome.out


def test_a_defect_or_a_fall_of_performance_in_one_slice_is_found():
    before, after = traffic.draw(9000, 1), traffic.draw(9000, 2)
    for data in before, after:
        data["y"] = RANDOM(len(data) + data["visits"].sum().astype(int)).random(9000) < data["score"]
    options = {"score": "score", "label": "y", "segment": "country"}
    assert driftgauge.compare(before, after, **options).report.breaches == []
    spain = np.flatnonzero(after["country"] == "ES")
    after["visits"][spain[:200]] = np.nan
    after["y"][spain] = after["y"][spain[::-1]]
    found = driftgauge.compare(before, after, **options).report
    assert {(own.detector, own.segment, own.severity) for own in found.breaches} == {
        ("quality", "country=ES", "red"),
        ("performance", "country=ES", "red"),
    }
    assert found.segments["country=ES"]["visits"].status == found.status == "red"


def test_a_shift_of_the_base_rate_is_yellow():
    scores = RANDOM(0).random(4000) / 5
    before, after = ({"s": scores, "y": RANDOM(i).random(4000) < i * scores} for i in (1, 2))
    (breach,) = driftgauge.compare(before, after, score="s", label="y").report.breaches
    assert (breach.detector, breach.severity) == ("base_rate", "yellow")


@pytest.mark.parametrize(
    ("spoilt", "cause"),
    [
        ({"y": np.full(2000, "maybe")}, "2,000 labels have a value that is no outcome of this model"),
        ({"w": np.zeros(2000)}, "with their weights, 2,000 labels count as 0"),
        ({"w": np.r_[1e5, np.ones(1999)]}, "with their weights, 2,000 labels count as 1"),
        ({"w": np.arange(2000) % 20 // 19.0}, None),
        ({"y": np.full(2000, np.nan)}, None),
    ],
    ids=["other values", "no weight", "one huge weight", "few weights", "no labels yet"],
)
def test_labels_of_which_hardly_any_count_are_yellow(tmp_path, spoilt, cause):
    scores = RANDOM(0).random(2000)
    before = {"s": scores, "y": RANDOM(1).random(2000) < scores, "w": np.ones(2000)}
    options = "--score", "s", "--label", "y", "--weight", "w", "--fail-on", "yellow"
    outcome = gate(tmp_path, before, before | spoilt, *options)
    assert outcome.status == (3 if cause else 0)
    assert not cause or f"performance cannot be measured: {cause}" in " ".join(outcome.out.split())


@pytest.mark.parametrize("wild", [1, 3])
@pytest.mark.parametrize("rise", [1, 2])
def test_wild_errors_hide_no_rise_in_the_others(wild, rise):
    def rows(seed, factor):
        predicted, errors = RANDOM(seed).normal(size=(2, 2000))
        return {"p": 10 * predicted, "y": 10 * predicted + factor * errors}

    after = rows(1, rise)
    after["y"][:wild] = 1e5
    found = driftgauge.compare(rows(0, 1), after, prediction="p", label="y").report
    summaries = [breach.summary for breach in found.breaches if breach.detector == "performance"]
    assert (found.status == "red") == (rise > 1) == bool(summaries)
    assert all(summary.endswith("without the 3 largest errors") for summary in summaries)


def test_nothing_judged_is_no_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, after = timed({"x": RANDOM(0).normal(size=2000)}), timed({"x": RANDOM(1).normal(size=20)})
    outcome = gate(tmp_path, before, after, "--fail-on", "red")
    assert (outcome.status, "too little data" in outcome.err) == (3, True)
    assert gate(tmp_path, before, after).status == 0
    with pytest.raises(driftgauge.DriftError, match="too little data"):
        driftgauge.compare(before, after, fail_on="red")
    result("init", "a.csv", "--timestamp", "ts")
    assert run("backtest", "b.parquet", "--fail-on", "red").status == 3
    after["ts"] += 3 * 86_400_000
    trailing_off = {name: np.r_[before[name], after[name]] for name in before}
    assert driftgauge.backtest(trailing_off, fail_on="red").status == "insufficient"


def test_a_backtest_of_traffic_too_thin_for_psi_passes_once_cusum_judges_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, after = (
        {"ts": traffic.START + np.arange(1500) * 900_000, "x": RANDOM(i).normal(size=1500)} for i in (0, 1)
    )
    result("init", write(tmp_path / "a.csv", before), "--timestamp", "ts", "--bucket", "6h", "--window", "1d")
    found = driftgauge.backtest(after, fail_on="red")
    assert found.status == "insufficient"
    assert "No alert from CUSUM, which judges it alone" in found.to_html()


def test_settings_give_the_gate_their_thresholds_and_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, after = traffic.draw(4000, 1), traffic.draw(4000, 2)
    after["amount"] *= 1.5
    after["visits"] += 3
    assert gate(tmp_path, before, after, "--fail-on", "red").status == 3
    result("init", "a.csv", "--timestamp", "ts", "--score", "score", "--segment", "country")
    settings = tmp_path / "driftgauge.yaml"
    rules = "    ignore: [visits]\n    thresholds: {features: {amount: {red: 2}}}\n"
    settings.write_text(settings.read_text() + rules)
    for first in "a.csv", "a.reference.json":
        found = driftgauge.compare(first, after, settings=settings, fail_on="red").report
        assert (found.status, found.left_out["visits"], len(found.segments)) == ("yellow", "ignored", 3)
        assert found.flag_rate == (after["score"] >= 0.5).mean()
    assert run("compare", "a.csv", "b.parquet", "-c", settings, "--fail-on", "red").status == 0
    assert "--model has no effect" in refusal("compare", "a.csv", "b.parquet", "--model", "a")


def test_status_does_not_pass_a_model_that_has_seen_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = write(tmp_path / "a.csv", timed({"x": RANDOM(0).normal(size=600)}))
    assert run("init", rows, "--model", "m", "--timestamp", "ts").status == 0
    with open_project(tmp_path / "driftgauge.yaml", create=True):
        assert run("status").status == 0
    outcome = run("status", "--fail-on", "red")
    assert outcome.status == 3 and "m: there is too little data" in outcome.err


def test_a_gate_that_no_feature_fails_names_what_does():
    def rows(seed, skill):
        x = RANDOM(seed).normal(size=(2, 3000))
        return {"score": x[0], "bad": skill * x[0] + x[1] > 0.8 * np.hypot(skill, 1)}

    with pytest.raises(driftgauge.DriftError, match="red; drifted: no feature; performance is red"):
        driftgauge.compare(rows(0, 2), rows(1, 0.2), score="score", label="bad", fail_on="red")
