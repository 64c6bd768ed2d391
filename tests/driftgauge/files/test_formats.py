"""The same data gives the same columns in every format, and the same as its events would."""

import gzip
import json
import math
import os
import threading
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from consumer.decode.timestamps import UNREADABLE
from consumer.errors import InputError
from consumer.times import parse_instant
from driftgauge.files.cells import as_categories, as_numbers
from driftgauge.files.dataset import Dataset
from sketches.columns import INVALID, category, number
from tests.cases import write
from tests.command import result
from tests.driftgauge.files.reading import columns, times


@given(
    st.lists(
        st.none() | st.text("0123456789+-.eE_ xnNaAifty/", max_size=7) | st.floats().map(repr), max_size=150
    )
)
def test_text_cells_are_read_exactly_as_single_values_are(cells):
    array = pa.array(cells, pa.string())
    read, expected = as_numbers(array), np.array([number(cell) for cell in cells])
    np.testing.assert_array_equal(
        np.nan_to_num(read, neginf=1e300, posinf=1e300, nan=-1e300),
        np.nan_to_num(expected, neginf=1e300, posinf=1e300, nan=-1e300),
    )
    assert as_categories(array).tolist() == [category(cell) for cell in cells]


def test_a_reference_from_csv_agrees_with_typed_parquet_and_nested_json(tmp_path):
    random = np.random.default_rng(0)
    amount, price = random.lognormal(3, 1, 2000).round(2), random.integers(1, 900, 2000) / 4
    tier, flag = random.choice([1.5, 2, 30], 2000), random.random(2000) < 0.3
    country, vector = random.choice(["DE", "FR"], 2000).tolist(), random.normal(size=(2000, 2)).round(3)
    flat = {"amount": amount, "price": price, "tier": tier, "flag": flag, "user.country": country}
    reference = write(tmp_path / "a.csv", flat | {"v.0": vector[:, 0], "v.1": vector[:, 1]})
    nested = {"user": [{"country": value} for value in country], "v": vector.tolist()}
    typed = {
        "amount": amount.astype(np.float32),
        "price": pa.array([Decimal(f"{value:.2f}") for value in price]),
        "tier": pa.array(tier.astype(np.float32)).dictionary_encode(),
        "flag": flag,
    }
    as_json = {"amount": amount, "price": price, "tier": tier, "flag": flag}
    for current in (
        write(tmp_path / "b.parquet", typed | nested),
        write(tmp_path / "b.jsonl", as_json | nested),
    ):
        features = result("compare", reference, current, "--categorical", "tier")["features"]
        assert {name: feature["psi"] for name, feature in features.items()} == dict.fromkeys(
            [*flat, "v.0", "v.1"], 0
        )
        assert (features["flag"]["kind"], features["v.1"]["kind"]) == ("categorical", "numeric")


def test_parquet_types_that_writers_use(tmp_path):
    table = {
        "ragged": pa.array([[1, 2], None, [3]]),
        "fixed": pa.array([[1.0], [2.0], [3.0]], pa.list_(pa.float32(), 1)),
        "map": pa.array([[("a", 1)], [("b", 2)], None], pa.map_(pa.string(), pa.int32())),
        "inner": pa.array([{"x": 1}, None, {"x": None}]),
        "huge": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "half": np.array([0.5, 1, 2], np.float16),
        "bytes": pa.array([b"7", b"\xff", None]),
        "large": pa.array(["1", "x", None], pa.large_string()),
        "span": pa.array([1, 2, 3], pa.duration("s")),
    }
    nan, inf = math.nan, math.inf
    expected = {
        "ragged.0": [1, nan, 3],
        "ragged.1": [2, nan, nan],
        "fixed.0": [1, 2, 3],
        "map.a": [1, nan, nan],
    }
    expected |= {
        "map.b": [nan, 2, nan],
        "inner.x": [1, nan, nan],
        "huge": [2.0**64, 0, nan],
        "half": [0.5, 1, 2],
    }
    expected |= {"bytes": [7, inf, nan], "large": [1, inf, nan], "span": [1, 2, 3]}
    np.testing.assert_equal(columns(write(tmp_path / "a.parquet", table), "numeric"), expected)


@pytest.mark.parametrize("kind", [pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo"), pa.date32()], ids=str)
def test_typed_times(tmp_path, kind):
    value = date(1969, 7, 20) if kind == pa.date32() else datetime(1969, 7, 20, tzinfo=UTC)
    path = write(tmp_path / "a.parquet", {"ts": pa.array([value, None], kind)})
    assert times(path) == [parse_instant("1969-07-20"), UNREADABLE]


def test_odd_json_values_spoil_only_their_own_cell(tmp_path):
    values = ["1", '"2"', "NaN", "-Infinity", "1" + "0" * 400, "[1]", '{"a": 1}', "true", '"\\ud800"', "null"]
    (path := tmp_path / "a.jsonl").write_text("".join(f'{{"x": {value}, "y": 5}}\n' for value in values))
    read = columns(path, "numeric")
    np.testing.assert_equal(read["x"], [1, 2, math.nan, *[math.inf] * 4, 1, math.inf, math.nan])
    assert read["y"] == [5] * len(values)
    assert columns(path, "categorical")["x"][:4] == ["1", "2", "", INVALID]


def test_a_key_that_first_appears_late_is_found(tmp_path):
    early = json.dumps({"x": 1, "padding": "." * 1000}) + "\n"
    (path := tmp_path / "a.jsonl").write_text(early * 5000 + '{"x": "2", "late": 3}\n')
    read = columns(path, "numeric")
    assert (read["x"][-2:], read["late"][-1], np.isnan(read["late"]).sum()) == ([1, 2], 3, 5000)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_wrappings_and_names_make_no_difference(tmp_path, suffix):
    content = write(tmp_path / f"a.{suffix}", {"x": [1, 2]}).read_bytes()
    (tmp_path / "gzipped").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "zipped", "w") as archive:
        archive.writestr("folder/data", content)
    os.mkfifo(tmp_path / "piped")
    threading.Thread(target=(tmp_path / "piped").write_bytes, args=[content], daemon=True).start()
    for name in ("piped", "gzipped", "zipped"):
        assert columns(tmp_path / name, "numeric") == {"x": [1, 2]}


def _parquet_bytes():
    parquet.write_table(pa.table({"x": range(100)}), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"x,y\n", "no rows"),
        ("a.csv", b"1.5,2\n3.5,4\n", "names the columns"),
        ("a.csv", "x,y\nCôte,1\n".encode("cp1252"), "--encoding"),
        ("a.csv", "x,y\n1,2\n".encode("utf-16"), "--encoding"),
        ("a.csv", b"x,y,z\n" + b"1,2\n" * 50, "has 2 cells where the header has 3"),
        ("a.csv", b'x,y\n1,2\n3,"four\n' + b"5,6\n" * 50, "never closed"),
        ("a.csv", b'x,y\n1,2\n"3,4\n' + b"5,6\n" * 50, "cannot be read"),
        (
            "a.csv",
            ",".join(f"c{i}" for i in range(10_001)).encode() + b"\n" + b"1," * 10_000 + b"1\n",
            "limit",
        ),
        ("a.csv.gz", gzip.compress(b"x,y\n" + b"1,2\n" * 999)[:-12], "cannot be read"),
        ("a.json", b'[{"x": 1}]', "one object a line"),
        ("a.json", b'{\n "x": 1\n}\n', "line 1"),
        ("a.jsonl", b'{"x":' + b"[" * 100_000 + b"\n", "not one JSON object"),
        ("a.parquet", _parquet_bytes()[:-20], "cannot be read"),
        ("a.parquet", b"x,y\n1,2\n", "is none"),
        ("a.zip", b"PK\x03\x04 and no more", "unpacked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, cause):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        list(Dataset(path).batches())
