"""Which columns a file has, and their names: vectors, paths into strings, and names that clash."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, feather, parquet

import driftgauge
from consumer.config.columns import ColumnSpec
from consumer.config.settings import load_settings
from consumer.errors import InputError
from consumer.times import parse_instant
from tests.cases import write
from tests.command import refusal, result, run
from tests.consumer.decode.messages import decode
from tests.driftgauge.files.reading import ROWS, columns, initialised, live_psi, psi

VECTORS = [
    {"type": 0, "size": 3, "indices": [2], "values": [5.0]},
    {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]},
    {"type": 0, "size": 3, "indices": [], "values": []},
    None,
]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_sparse_vector_is_a_column_for_each_position(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", {"v": VECTORS * 150})
    expected = {"v.0": [0, 1, 0, np.nan], "v.1": [0, 2, 0, np.nan], "v.2": [5, 3, 0, np.nan]}
    read = columns(path, "numeric")
    np.testing.assert_equal({name: read[name][:4] for name in expected}, expected)
    reference = initialised(path)
    paths = load_settings(tmp_path / "driftgauge.yaml").models["m"].fields.paths
    assert live_psi(reference, [{"v": v} for v in VECTORS * 150], paths=paths) == dict.fromkeys(expected, 0)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_vector_with_too_many_positions_is_left_out(tmp_path, suffix):
    hashed = [{"type": 0, "size": 2**18, "indices": [i, 9000], "values": [1.0, 2.0]} for i in range(ROWS)]
    path = write(tmp_path / f"a.{suffix}", {"v": hashed, "x": [0.5, 1.5] * 300})
    found = result("compare", path, path)
    assert (list(found["features"]), list(found["left_out"])) == (["x"], ["v"])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_path_goes_on_into_a_string(tmp_path, suffix):
    texts = [json.dumps({"amount": i % 50 + 0.5, "user": {"tier": "ab"[i % 2]}}) for i in range(ROWS)]
    events = [{"capture": {"data": text}} for text in texts]
    nested = {"capture": [event["capture"] for event in events]}
    path = write(tmp_path / f"a.{suffix}", {"capture.data": texts} if suffix == "csv" else nested)
    agreeing = {"capture.data.amount": 0, "capture.data.user.tier": 0}
    reference = initialised(path)
    assert live_psi(reference, events) == psi(tmp_path / "m.reference.json", path) == agreeing


def test_names_that_meet_once_they_are_stripped_or_flattened_are_shared(tmp_path):
    twins = pa.table([[1], [2]], ["a.b", "a.b "]), pa.table({"a.b": [1], "a": [{"b": 2}]})
    for table in twins:
        parquet.write_table(table.append_column("x", [[3]]), "a.parquet")
        assert list(psi("a.parquet", "a.parquet")) == ["x"]
        with pytest.raises(InputError, match=r"several columns 'a\.b'"):
            driftgauge.compare({"a.b": [1, 2]}, table)
    (path := tmp_path / "a.jsonl").write_text('{"a.b": 1}\n{"a": {"b": 2}}\n')
    assert columns(path, "numeric") == {"a.b": [1, 2]}


def test_a_time_with_brackets_in_its_name(tmp_path):
    path = write(tmp_path / "a.csv", {"time [UTC]": ["2026-03-01"] * ROWS, "speed [m/s]": [1.5, 2] * 300})
    initialised(path, "--timestamp", "time [UTC]")
    fields = load_settings(tmp_path / "driftgauge.yaml").models["m"].fields
    rows = decode(
        [{"time [UTC]": "2026-03-01", "speed [m/s]": 2}],
        [ColumnSpec("speed [m/s]", "numeric")],
        fields=fields,
    )
    assert (rows.times.tolist(), rows.columns["speed [m/s]"].tolist()) == ([parse_instant("2026-03-01")], [2])
    assert run("backtest", path).status == 0


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.feather"])
def test_columns_that_share_a_name_are_left_out_unless_it_is_needed(tmp_path, name):
    values = np.random.default_rng(0).normal(size=(3, ROWS))
    save = {"a.csv": csv.write_csv, "a.parquet": parquet.write_table, "a.feather": feather.write_feather}
    save[name](pa.table(list(values), names=["y", "x", "y"]), name)
    found = driftgauge.compare(name, name)
    assert list(found) == ["x"] and found["x"].psi == 0
    assert list(found.report.left_out.values()) == ["shares its name with another column"] * 2
    assert driftgauge.compare({"z": values[2]}, {"z": values[2], 1: values[0], "1": values[1]})["z"].psi == 0
    assert "several columns 'y'" in refusal("compare", write(tmp_path / "b.csv", {"y": values[0]}), name)
    assert "several columns 'y'" in refusal("compare", name, name, "--score", "y")
