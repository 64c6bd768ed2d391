"""The file that `init` took is still taken once the settings describe nested events."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import driftgauge
from consumer.config.reference_file import load_reference
from tests import traffic
from tests.cases import write
from tests.command import refusal, result, run

NESTED = {
    "timestamp": "meta.time",
    "id": "meta.id",
    "version": "meta.model.name",
    "features": "input",
    "score": "output.value",
    "label": "outcome.kind",
}
ROWS = 3000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flat():
    """Its features `time`, `value`, `kind` and `model` are called like the ends of the nested paths."""
    random = np.random.default_rng(0)
    score = random.random(ROWS)
    return {
        "scored": traffic.draw(ROWS)["ts"],
        "request": [f"r{i}" for i in range(ROWS)],
        "release": ["v1"] * ROWS,
        "time": random.normal(5, 1, ROWS),
        "value": random.normal(50, 9, ROWS),
        "kind": random.choice(["a", "b", "c"], ROWS),
        "model": random.choice(["phone", "tablet"], ROWS),
        "leak": random.random(ROWS),
        "p": score,
        "y": (random.random(ROWS) < score).astype(int),
    }


def as_events(table):
    rows = [
        dict(zip(table, row, strict=True))
        for row in zip(*(np.array(c).tolist() for c in table.values()), strict=True)
    ]
    model = {"name": "v1"}
    return {
        "meta": [{"time": row["scored"], "id": row["request"], "model": model} for row in rows],
        "app": [{"model": "m"}] * len(rows),
        "input": [{name: row[name] for name in ("time", "value", "kind", "model", "leak")} for row in rows],
        "output": [{"value": row["p"]} for row in rows],
        "outcome": [{"kind": row["y"]} for row in rows],
    }


def start(table, *options):
    result("init", write(Path("m.csv"), table), "--score", "p", "--label", "y", "--ignore", "leak", *options)


def edit(**keys):
    document = yaml.safe_load(Path("driftgauge.yaml").read_text())
    document["models"]["m"] |= keys
    Path("driftgauge.yaml").write_text(yaml.safe_dump(document))


def figures(report):
    features = {name: window["features"] for name, window in report["models"]["m"]["windows"].items()}
    return features, report["models"]["m"]["labels"]


def built():
    reference = load_reference(Path("m.reference.json"))
    return reference.baseline_id, reference.performance, reference.origin.first_time


def test_both_shapes_of_a_file_give_what_the_flat_settings_gave():
    start(table := flat(), "--timestamp", "scored", "--id", "request", "--model-version", "release")
    expected, first = figures(result("backtest", "m.csv")), built()
    edit(fields=NESTED, where={"app.model": "m"})
    write(Path("events.jsonl"), as_events(table))
    # A reference built from one shape must not forget the other.
    for source, other in ("m.csv", "events.jsonl"), ("events.jsonl", "m.csv"), ("m.csv", "m.csv"):
        result("reference", "build", source)
        assert built() == first
        assert figures(result("backtest", other)) == expected
    monitor = driftgauge.Monitor()
    monitor.feed(table)
    monitor.finish()
    assert figures(monitor.status().to_dict()) == expected


def test_a_replay_keeps_the_files_times_when_live_events_go_by_kafkas():
    start(flat(), "--timestamp", "scored")
    expected = figures(result("backtest", "m.csv"))
    edit(fields={key: path for key, path in NESTED.items() if key in ("features", "score", "label")})
    assert figures(result("backtest", "m.csv")) == expected


def test_a_file_without_times_builds_and_a_feature_is_not_taken_for_them():
    start({name: cells for name, cells in flat().items() if name not in ("scored", "request", "release")})
    first = built()
    edit(fields=NESTED)
    outcome = run("reference", "build", "m.csv")
    assert (outcome.status, built()) == (0, first)
    assert "'time' may as well be the feature" in " ".join(outcome.err.split())
    assert "which column is the time?" in refusal("backtest", "m.csv")


def test_a_history_is_timed_by_its_plain_column_where_the_training_file_had_no_times():
    table = {name: flat()[name] for name in ("value", "leak", "p", "y")}
    start(table)
    edit(fields={"timestamp": "meta.time", "score": "p"})
    history = write(Path("b.csv"), table | {"ts": flat()["scored"]})
    assert result("backtest", history)["models"]["m"]["events"] == ROWS


def test_a_missing_column_is_named_both_ways():
    start(table := flat(), "--timestamp", "scored")
    edit(fields=NESTED | {"timestamp": "meta.at"})
    del table["scored"]
    assert "no column 'meta.at' or 'scored' for the time" in refusal("backtest", write(Path("b.csv"), table))
