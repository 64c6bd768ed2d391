"""`driftgauge init`."""

import hashlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from consumer.config.settings import load_settings
from consumer.config.spec import ModelSpec
from consumer.outputs.reports.performance import reference_performance
from consumer.times import DAY, HOUR, MINUTE, SECOND, to_datetime
from driftgauge.files.rows import DatasetRows
from sketches.performance.baseline import Baseline
from tests import traffic
from tests.cases import write
from tests.command import refusal, result, run


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(columns, *options, suffix="csv"):
    return result("init", write(Path(f"train.{suffix}"), columns), "--force", *options)


def written_spec(config="driftgauge.yaml"):
    ((name, settings),) = load_settings(Path(config)).models.items()
    return ModelSpec.from_file(name, settings)


def every(step, rows):
    return traffic.START + np.arange(rows) * step


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_columns_are_judged_by_what_they_hold(suffix):
    random, rows = np.random.default_rng(0), 3000
    times = every(30 * MINUTE, rows)
    local = [to_datetime(time - 5 * HOUR) for time in times]
    numeric = {
        "amount": random.lognormal(size=rows),
        "dirty": [value if i % 50 else "error" for i, value in enumerate(random.normal(size=rows).tolist())],
        "hour": [moment.hour for moment in local],
        "interest": [round(5 - moment.toordinal() % 400 / 97, 3) for moment in local],
        "orders_per_day": [moment.toordinal() * 7 % 31 for moment in local],
        "build_year": random.integers(1990, 2025, rows),
        "constant": [1] * rows,
        "salary": random.choice(10**6, rows, replace=False),
    }
    categorical = {
        "flag": random.random(rows) < 0.2,
        "zip": [f"{code:05}" for code in random.integers(1000, 1100, rows)],
        "grade": random.choice(["1", "2", "none"], rows),
        "store_id": random.integers(0, 30, rows),
        "merchant": [f"m{code}" for code in random.zipf(1.3, rows)],
    }
    left_out = {
        "row": (range(rows), "row number"),
        "order_id": (random.choice(10**9, rows, replace=False), "id"),
        "token": ([random.bytes(8).hex() for _ in range(rows)], "id"),
        "weight": ([f"{value:.2f} kg" for value in random.random(rows) * 90], "unit"),
        "nothing": ([None] * rows, "empty"),
        "year": ([moment.year for moment in local], "date"),
        "d": ([moment.day for moment in local], "date"),
        "month": ([f"{moment:%b}" for moment in local], "date"),
        "signed_up": ([f"{moment:%d/%m/%Y}" for moment in local], "date"),
        "created_at": (times // 1000, "date"),
    }
    columns = {"ts": times} | numeric | categorical | {name: values for name, (values, _) in left_out.items()}
    columns["comment"] = [f"the customer called about {n}" for n in random.integers(0, 5000, rows)]
    chosen = init(columns, "--timestamp", "ts", suffix=suffix)
    assert chosen["features"].pop("comment") == "text"
    assert chosen["features"] == dict.fromkeys(numeric, "numeric") | dict.fromkeys(categorical, "categorical")
    assert {name for name, (_, word) in left_out.items() if word not in chosen["left_out"][name]} == set()


def test_the_user_has_the_last_word_on_columns():
    data = traffic.draw(2000) | {"row": range(2000), "tier": [1, 2] * 1000, "model_version": ["v1"] * 2000}
    options = "--numeric row --categorical VISITS --ignore age --segment tier --segment model_version"
    chosen = init(data, *options.split(), "--score", "score", "--threshold", 0.7, "--bins", 5)
    assert [chosen["features"].get(name) for name in ("row", "visits", "age", "tier", "model_version")] == [
        *("numeric", "categorical", None, "categorical", None)
    ]
    spec = written_spec()
    assert (spec.settings.segments, spec.settings.fields.version) == (["tier"], "model_version")
    assert (spec.reference.threshold, len(spec.layout.numeric["amount"].cuts)) == (0.7, 4)


@pytest.mark.parametrize(
    ("times", "options", "bucket", "windows"),
    [
        (None, [], "1m", ["1h", "24h"]),
        (every(SECOND + 1, 3000), [], "1m", ["1h", "24h"]),
        (every(20 * SECOND, 3000), [], "5m", ["3h", "24h"]),
        (every(100 * SECOND, 3000), [], "1h", ["24h", "7d"]),
        (every(SECOND * 2, 6000) // HOUR * HOUR, [], "1h", ["1h", "24h"]),
        (every(MINUTE, 4000) // DAY * DAY, [], "24h", ["24h", "7d"]),
        (np.r_[0, every(SECOND + 1, 2999)], [], "1m", ["1h", "24h"]),
        (None, ["--bucket", "7m"], "7m", ["63m", "1442m"]),
        (None, ["--window", "7d", "--window", "24h"], "1h", ["24h", "7d"]),
        (None, ["--window", "90s"], "90s", ["90s"]),
        (None, ["--bucket", "10s", "--window", "1m"], "10s", ["1m"]),
    ],
)
def test_bucket_and_windows_suit_the_rate(times, options, bucket, windows):
    data = traffic.draw(3000 if times is None else len(times))
    timed = [] if times is None else ["--timestamp", "ts"]
    chosen = init(data if times is None else data | {"ts": times}, *timed, *options, suffix="parquet")
    assert (chosen["bucket"], chosen["windows"]) == (bucket, windows)
    assert list(written_spec().windows) == windows


def test_the_reference_records_its_origin_whatever_the_order():
    times = every(MINUTE, 2000) + 3 * HOUR * (np.arange(2000) >= 700)
    data = traffic.part(traffic.draw(2000) | {"ts": times}, np.random.default_rng(0).permutation(2000))
    init(data, "--timestamp", "ts")
    origin = written_spec().reference.origin
    assert (origin.source, origin.rows) == ("train.csv", 2000)
    assert origin.sha256 == hashlib.sha256(Path("train.csv").read_bytes()).hexdigest()
    assert (origin.first_time, origin.last_time, origin.longest_gap) == (times[0], times[-1], 181 * MINUTE)


def test_it_calibrates_where_there_is_history_and_says_so_where_not():
    data = traffic.draw(15_000, per_minute=1)
    assert init(data, "--timestamp", "ts", "--timezone", "Asia/Tokyo", suffix="parquet")["calibrated"]
    assert written_spec().reference.calibration["timezone"] == "Asia/Tokyo"
    text = run("init", "train.parquet", "--force").out
    assert "uncalibrated" in text
    assert "--timestamp ts" in text


def test_the_offers_in_the_settings_work_once_uncommented():
    init(traffic.draw(3000) | {"id": range(3000)}, "--id", "id", "--score", "score")
    text = Path("driftgauge.yaml").read_text()
    Path("driftgauge.yaml").write_text(text.replace("\n    # ", "\n    ").replace("\n      # ", "\n      "))
    spec = written_spec()
    assert (spec.layout.slices[0], spec.settings.labels.topic) == ("country=DE", "labels")
    assert "joint(all)" in spec.layout.names


def test_pairs_repeat():
    init(traffic.draw(3000), "--pair", "amount,age", "--pair", "age,visits")
    assert {"joint(amount*age)", "joint(age*visits)"} <= set(written_spec().layout.names)


@pytest.mark.parametrize(
    "name", ["no", "1e3", "a: b # c", "x\nstore: y", "*", "1:30", "größe", "[red]\x1b[0m", "2026-01-01"]
)
def test_names_stay_text(name):
    write(Path("train.jsonl"), {name: ["a", "b"] * 500, "x": range(1000)})
    outcome = run("init", "train.jsonl", "--segment", name, "--model", "1.10", "--topic", "on")
    assert (outcome.status, "\x1b" in outcome.out) == (0, False)
    spec = written_spec()
    assert (spec.model, spec.settings.topic, spec.settings.segments) == ("1.10", "on", [name])


def test_lists_get_paths_into_the_event():
    vectors = np.random.default_rng(0).random((1000, 2)).tolist()
    init({"v": vectors, "proba": vectors}, "--score", "proba.1", "--ignore", "proba.0", suffix="jsonl")
    fields = written_spec().settings.fields
    assert (fields.score, fields.paths) == ("proba[1]", {"v.0": "v[0]", "v.1": "v[1]"})


def test_small_slices_are_named():
    data = traffic.draw(3000) | {"country": ["DE"] * 2500 + ["FR"] * 450 + ["LU"] * 50}
    notes = " ".join(init(data, "--timestamp", "ts", "--segment", "country", "--window", "10m")["notes"])
    assert "country=(other): LU" in notes
    assert "even in 10m: country=FR" in notes


def test_labels_give_a_baseline_and_are_no_feature():
    data = traffic.draw(5000)
    data |= {
        "y": np.random.default_rng(1).random(5000) < data["score"],
        "shadow": data["score"],
        "key": range(5000),
    }
    chosen = init(data, *("--score", "score", "--label", "y", "--challenger", "shadow", "--id", "key"))
    assert set(chosen["features"]) == set(traffic.FEATURES)
    spec = written_spec()
    assert (spec.settings.fields.label, spec.settings.fields.challenger) == ("y", "shadow")
    found = reference_performance(Baseline.of(spec.reference), spec.settings.performance)
    assert found.auc == pytest.approx(roc_auc_score(data["y"], data["score"]), abs=0.002)

    init(data, "--label", "y")
    assert written_spec().settings.fields.label is None


def test_nothing_is_overwritten_silently():
    init(traffic.draw(1000), "-c", "deep/a.yaml")
    before = {path: path.read_bytes() for path in Path("deep").iterdir()}
    assert "--force" in refusal("init", "train.csv", "-c", "deep/a.yaml")
    assert "train.reference.json" in refusal("init", "train.csv", "-c", "deep/b.yaml", "--bins", 4)
    assert {path: path.read_bytes() for path in Path("deep").iterdir()} == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--score scroe", "did you mean 'score'"),
        ("--score country", "holds no numbers"),
        ("--timestamp country", "is not a time"),
        ("--numeric age --categorical age", "--categorical and --numeric"),
        ("--score score --label score", "--score and --label"),
        ("--bucket 7m --window 1h", "whole number of buckets"),
        ("--window soon", "not a duration"),
        ("--window 0s", "at least 1s"),
        ("--model ../x", "--model"),
        ("--topic a/b", "--topic"),
        ("--timezone Mars", "not a time zone"),
        ("--pair age,country", "cannot be paired"),
        ("--encoding rot13", "no encoding"),
        ("--threshold nan --score score", "--threshold"),
    ],
)
def test_a_wrong_call_names_the_cause_and_writes_nothing(options, cause):
    assert cause in refusal("init", write(Path("train.csv"), traffic.draw(1000)), *options.split())
    assert [path.name for path in Path().iterdir()] == ["train.csv"]


def test_text_is_converted_once_where_there_is_room_and_gives_the_same_reference(monkeypatch):
    data = traffic.draw(3000)
    data |= {"ts": traffic.START + np.arange(3000) * 4 * MINUTE, "y": data["score"] > 0.3}
    passes, read, found = [], DatasetRows.in_file_order, {}
    monkeypatch.setattr(DatasetRows, "in_file_order", lambda rows: passes.append(rows) or read(rows))
    for room in (10**9, 1000):
        monkeypatch.setattr("driftgauge.reference.building.room_to_spill", lambda room=room: room)
        found[room] = init(data, "--timestamp", "ts", "--score", "score", "--label", "y"), len(passes)
        passes.clear()
    (roomy, few), (cramped, more) = found.values()
    assert roomy == cramped and roomy["calibrated"]
    assert few == 2 < more  # Once for the features, and once for the labels.


def test_the_command_does_not_load_pandas():
    file = write(Path("train.parquet"), traffic.draw(100))
    command = [sys.executable, "-X", "importtime", "-m", "driftgauge", "init", file]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "pyarrow.lib" in imported and "pandas.core" not in imported
