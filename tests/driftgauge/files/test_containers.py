"""Folders, patterns, compressions and formats; and files that are none of them."""

import lzma
import os
import pickle
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, dataset, feather, orc, parquet

from consumer.errors import InputError
from driftgauge.files.dataset import Dataset
from tests.cases import write
from tests.command import refusal, result
from tests.driftgauge.files.reading import columns

TABLE = pa.table({"x": [1.5, 2.5, 3.5], "country": ["DE", "a b/c", None], "zip": ["01", "01", "02"]})
READ = {"x": ["1.5", "2.5", "3.5"], "country": ["DE", "a b/c", ""], "zip": ["01", "01", "02"]}


def write_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write(table)


def write_delta_text(table, path):
    encodings = {"country": "DELTA_BYTE_ARRAY", "zip": "DELTA_LENGTH_BYTE_ARRAY"}
    parquet.write_table(table, path, use_dictionary=False, column_encoding=encodings, data_page_version="2.0")


WRITERS = [
    csv.write_csv,
    parquet.write_table,
    write_delta_text,
    feather.write_feather,
    write_stream,
    orc.write_table,
]


@pytest.mark.parametrize("save", WRITERS)
def test_each_format_in_each_compression(tmp_path, save):
    save(pa.concat_tables([TABLE] * 200).combine_chunks(), plain := tmp_path / "data")
    for name, codec in {
        "a": None,
        "b": "gzip",
        "c": "bz2",
        "d": "zstd",
        "e": "lz4",
        "f.br": "brotli",
    }.items():
        with pa.output_stream(tmp_path / name, codec) as file:
            file.write(plain.read_bytes())
        assert columns(tmp_path / name, "categorical") == {key: values * 200 for key, values in READ.items()}


@pytest.mark.parametrize("kind", ["parquet", "csv", "ipc"])
def test_a_partitioned_folder_has_its_partition_columns(tmp_path, kind):
    folder = tmp_path / "run=7" / "table"
    dataset.write_dataset(
        TABLE, folder, format=kind, partitioning=["zip", "country"], partitioning_flavor="hive"
    )
    for litter in ("_SUCCESS", ".part-0.crc", "zip=01/empty.csv"):
        (folder / litter).write_text("" if "empty" in litter else "?")
    assert columns(folder, "categorical") == READ
    assert columns(folder / "zip=02" / "*" / "part-*", "categorical")["country"] == [""]


def test_a_pattern_reads_files_whose_types_and_columns_differ(tmp_path):
    write(tmp_path / "1.parquet", {"wait": np.arange(300).astype("timedelta64[s]"), "n": [1] * 300})
    late = {"wait": (np.arange(300) * 1000).astype("timedelta64[ms]"), "n": [1.5] * 300, "new": ["a"] * 300}
    write(tmp_path / "2.parquet", late)
    features = result("compare", tmp_path / "*.parquet", tmp_path)["features"]
    assert {name: (f["psi"], f["missing_rate"]) for name, f in features.items()} == {
        "wait": (0, 0),
        "n": (0, 0),
        "new": (0, 0.5),
    }
    assert features["wait"]["mean"] == pytest.approx(149.5)


def test_folders_that_cannot_be_read(tmp_path):
    assert "no file with rows" in refusal("compare", tmp_path, tmp_path)
    assert "no file with rows" in refusal("compare", tmp_path / "*.csv", tmp_path)
    write(tmp_path / "a.parquet", {"x": [1]})
    (tmp_path / "_delta_log").mkdir()
    assert "deleted rows" in refusal("compare", tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"% Iris\n\n@RELATION iris\n@ATTRIBUTE x REAL\n@DATA\n1\n", "is ARFF"),
        (lzma.compress(b"x\n1\n"), "by xz"),
        (pickle.dumps({"x": [1]}), "a pickle"),
        (b"Obj\x01\x04", "is Avro"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "a workbook"),
        (b"0.1257,-0.3885,web\n0.5,0.25,pos\n", "names the columns"),
        (b"34,1200,web\n51,700,pos\n29,800,web\n", "names the columns"),
        (b"34,1200,7\n51,700,2\n", "names the columns"),
        (b"2026-03-01,7\n2026-03-02,9\n", "names the columns"),
        (b"web,DE\npos,DE\nweb,FR\n", "names the columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_is_named(tmp_path, content, cause):
    (path := tmp_path / "data").write_bytes(content)
    assert cause in refusal("compare", path, path)


@pytest.mark.parametrize(
    "header", ["0,1,label", "2024,2025,country", "low,0.5,name", "ORC,PAR1,name", "PAR1,b,c"]
)
def test_names_that_look_like_data_are_still_names(tmp_path, header):
    (path := tmp_path / "a.csv").write_text(f"{header}\n1.5,2,web\n2.5,3,pos\n")
    assert Dataset(path).names == header.split(",")


@pytest.mark.parametrize("save", [parquet.write_table, feather.write_feather, write_stream, orc.write_table])
def test_a_damaged_file_is_read_or_refused(tmp_path, save):
    save(TABLE.append_column("v", [[[1], None, [2, 3]]]), path := tmp_path / "data")
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] ^= 0xFF
        path.write_bytes(damaged)
        try:
            columns(path, "categorical")
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("whole", [True, False])
def test_no_thread_of_arrow_holds_python_objects_after_a_pass(tmp_path, monkeypatch, whole):
    """One that dropped them while Python shuts down would abort the process."""
    lent, options = [], csv.ParseOptions

    def held_for_a_while(**keywords):
        lent.append(weakref.ref(keywords["invalid_row_handler"]))
        threading.Thread(target=lambda held: time.sleep(0.05), args=[lent[-1]()]).start()
        return options(**keywords)

    monkeypatch.setattr(csv, "ParseOptions", held_for_a_while)
    data = Dataset(write(tmp_path / "a.csv", {"x": range(10)}))
    if whole:
        list(data.batches())
    assert lent
    assert not any(handler() for handler in lent)


def test_letters_that_the_locale_lacks(tmp_path):
    path = write(tmp_path / "a.csv", {"größe": ["Zürich", "Bern"] * 300})
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "driftgauge", "init", path]
    done = subprocess.run(command, env=plain, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "rich" in done.stdout


def test_small_files_are_read_together_where_their_columns_agree(tmp_path):
    parts = [[1], [2], [0.5], ["a"], pa.array(["b"]).dictionary_encode(), ["c"] * 5000, ["d"]]
    for number, values in enumerate(parts):
        parquet.write_table(pa.table({"x": values}), tmp_path / f"{number}.parquet")
    found = [batch.columns["x"].to_pylist() for batch in Dataset(tmp_path).batches()]
    assert found == [[1, 2], [0.5], ["a", "b"], ["c"] * 5000, ["d"]]
