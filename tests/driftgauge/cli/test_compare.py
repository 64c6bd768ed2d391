"""`driftgauge compare`."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from tests import traffic
from tests.cases import write
from tests.command import refusal, result, run


@pytest.fixture
def before():
    return traffic.draw(6000, 1) | {"id": np.arange(6000)}


@pytest.fixture
def after():
    return traffic.draw(4000, 2, start=traffic.START + 10**9) | {"id": np.arange(6000, 10_000)}


@pytest.fixture
def files(tmp_path, before, after):
    """Writes the two as they are at the time of the call."""
    return lambda: (write(tmp_path / "before.csv", before), write(tmp_path / "after.parquet", after))


def test_ids_times_and_new_columns_are_left_out_and_named(files, after):
    after["extra"] = after["age"]
    window = result("compare", *files())
    assert {name: feature["status"] for name, feature in window["features"].items()} == dict.fromkeys(
        traffic.FEATURES, "ok"
    )
    assert window["left_out"] == {
        "ts": "a date or a time",
        "id": "an id",
        "extra": "not in the reference",
    }


def test_statistics_agree_with_scipy_over_several_batches(tmp_path):
    random = np.random.default_rng(0)
    before, after = random.normal(size=150_000), random.normal(0.3, 1.2, 150_000)
    paths = [write(tmp_path / f"{i}.parquet", {"x": values}) for i, values in enumerate([before, after])]
    found = result("compare", *paths)["features"]["x"]
    assert (found["mean"], found["std"]) == pytest.approx((after.mean(), after.std(ddof=1)))
    assert found["ks"] == pytest.approx(stats.ks_2samp(before, after, method="asymp").statistic, abs=0.01)


@pytest.mark.parametrize(("factor", "statuses"), [(1, (0, 0)), (1.27, (3, 0)), (100, (3, 3))])
def test_fail_on(files, after, factor, statuses):
    after["amount"] *= factor
    paths = files()
    assert tuple(run("compare", *paths, "--fail-on", level).status for level in ("yellow", "red")) == statuses


def test_a_reference_file_gives_what_its_data_gives(files, tmp_path):
    data, current = files()
    options = ["--score", "score", "--segment", "country", "--joint"]
    result("init", data, "-c", tmp_path / "a.yaml", *options)
    stored = tmp_path / "before.reference.json"
    assert result("compare", stored, current, *options) == result("compare", data, current, *options)
    assert result("compare", stored, current, "--ignore", "age")["left_out"]["age"] == "ignored"
    assert "--bins has no effect" in refusal("compare", stored, current, "--bins", 5)
    assert "goes first" in refusal("compare", current, stored)


def test_drift_in_one_segment_or_version_shows_there(files, before, after):
    after["amount"][after["country"] == "ES"] *= 2
    before["version"], after["version"] = ["v1"] * 6000, np.where(after["country"] == "ES", "v2", "v1")
    segments = result("compare", *files(), "--segment", "country", "--segment", "version")["segments"]
    assert {name for name, features in segments.items() if features["amount"]["status"] == "red"} == {
        "country=ES",
        "version=v2",
    }


def test_performance_is_measured_where_there_are_labels(files, before, after):
    random = np.random.default_rng(0)
    before["y"], after["y"] = random.random(6000) < before["score"], random.random(4000) < 0.3
    arguments = ["compare", *files(), "--score", "score", "--label", "y"]
    performance = result(*arguments)["performance"]
    assert performance["auc"] == pytest.approx(roc_auc_score(after["y"], after["score"]), abs=0.003)
    assert (performance["labelled"], performance["verdict"]) == (4000, "red")
    assert "AUC" in run(*arguments).out


def test_an_absent_or_unreadable_column_is_red_and_explained(files, after):
    del after["age"]
    after["amount"] = [f"{value} EUR" for value in after["amount"]]
    outcome = run("compare", *files(), "--fail-on", "red")
    assert outcome.status == 3
    assert "no column 'age'" in outcome.err
    assert f"not a number, such as '{after['amount'][0]}'" in outcome.err


def test_files_with_nothing_in_common_are_refused(files, tmp_path):
    assert "nor any other" in refusal("compare", files()[0], write(tmp_path / "b.csv", {"q": [1]}))
    assert "No such file" in refusal("compare", files()[0], tmp_path / "absent.csv")


def test_the_table_and_the_page_keep_names_as_text(tmp_path):
    name = "[bold]<script>alert(1)</script>\x1b[2J"
    file = write(tmp_path / "a.jsonl", {name: range(1000)})
    text = run("compare", file, file, "--html", tmp_path / "a.html").out
    assert "[bold]<script>" in text
    assert "\x1b" not in text
    assert "<script>alert(1)" not in (tmp_path / "a.html").read_text()
