"""The API gives what the commands give, on whatever holds the data."""

import html
import inspect
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import driftgauge
from consumer.decode.rows import identifiers
from driftgauge import InputError
from driftgauge.files.cells import as_identifiers
from tests import traffic
from tests.cases import FAULTS, write
from tests.command import result, run

HOLDERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table, "dict": dict}
OLD, NEW = traffic.draw(3000, 1), traffic.draw(2000, 2)
NEW["amount"] *= 2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "old.parquet", OLD), write(tmp_path / "new.parquet", NEW)


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_comparison_is_the_commands(hold):
    options = {
        "timestamp": "ts",
        "score": "score",
        "segment": "country",
        "pair": ("amount", "age"),
        "bins": 5,
    }
    flags = "--timestamp ts --score score --segment country --pair amount,age --bins 5".split()  # noqa: SIM905
    expected = result("compare", "old.parquet", "new.parquet", *flags)
    assert driftgauge.compare(hold(OLD), hold(NEW), **options).to_dict() == expected
    assert driftgauge.compare("old.parquet", hold(NEW), **options).to_dict() == expected


@pytest.mark.parametrize("case", FAULTS, ids=lambda case: case.name)
def test_the_faults_of_other_tools_are_absent_on_frames(case):
    frames = (pd.DataFrame(side, dtype=object) for side in (case.reference, case.current))
    case.check(driftgauge.compare(*frames, bins=case.bins).to_dict())


def test_a_long_frame_is_sampled_and_summed_as_its_file_is(tmp_path):
    data = traffic.draw(150_000)
    path = write(tmp_path / "long.parquet", data)
    assert driftgauge.compare(pd.DataFrame(data), path).to_dict() == result("compare", path, path)


def test_the_types_of_pandas_are_read_as_from_parquet():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3, 4] * 250, "Int64"),
            "share": pd.array([0.5, None, 0.1, 0.2] * 250, "Float32"),
            "flag": pd.array([True, None, False, True] * 250, "boolean"),
            "word": pd.array(["a", None, "b", "a"] * 250, "string"),
            "level": pd.Categorical(["x", None, "y", "x"] * 250, ["unused", "x", "y"]),
            "wait": pd.to_timedelta([1, None, 2, 3] * 250, "s"),
        },
        pd.date_range("2025-03-01", periods=1000, freq="min", tz="Europe/Berlin", name="ts"),
    )
    frame.to_parquet("frame.parquet")
    found = driftgauge.compare(frame, frame, timestamp="ts")
    assert found.to_dict() == result("compare", "frame.parquet", "frame.parquet", "--timestamp", "ts")
    assert {name: feature.missing_rate for name, feature in found.items()} == dict.fromkeys(frame, 0.25)
    assert found.to_dict()["start"] == "2025-02-28T23:00:00Z"
    assert driftgauge.compare(frame, frame.rename_axis(None)).report.left_out.keys() == {"ts", "index"}


def test_bands_and_periods_are_categories():
    months = pd.PeriodIndex(["1970-01", None, "1970-02", "1970-02"] * 250, freq="M")
    frame = pd.DataFrame({"band": pd.cut([1, np.nan, 7, 8] * 250, [0, 5, 10]), "cohort": months})
    found = driftgauge.compare(frame, frame, categorical="cohort")
    assert [(feature.kind, feature.missing_rate) for feature in found.values()] == [("categorical", 0.25)] * 2


def test_periods_are_times():
    frame = pd.DataFrame(OLD, pd.period_range("2025-03-01", periods=3000, freq="min", name="minute"))
    for data in frame, frame.reset_index():
        assert "minute" not in driftgauge.compare(data, data)
        assert driftgauge.compare(data, data, timestamp="minute").to_dict()["start"] == "2025-03-01T00:00:00Z"


def test_a_sparse_column_is_not_read_value_by_value(monkeypatch):
    dense = pd.DataFrame(OLD)[["age", "visits"]]
    sparse = dense.astype({"age": "Sparse[float]", "visits": pd.SparseDtype(int, 0)})
    monkeypatch.setattr(pd.arrays.SparseArray, "__iter__", None)  # It takes quadratic time.
    assert driftgauge.compare(dense, sparse).to_dict() == driftgauge.compare(dense, dense).to_dict()


def test_the_types_of_polars_are_read_as_from_parquet():
    words = ["a", None, "b", "a"] * 250
    frame = pl.DataFrame(
        {
            "category": pl.Series(words, dtype=pl.Categorical),
            "enum": pl.Series(words, dtype=pl.Enum(["a", "b"])),
            "user": [{"plan": word, "pair": [1, 2.5]} for word in words],
        },
        strict=False,
    )
    frame.write_parquet("frame.parquet")
    assert driftgauge.compare(frame, frame).to_dict() == result("compare", "frame.parquet", "frame.parquet")
    assert driftgauge.compare(frame, {"enum": frame["enum"]})["enum"].psi == 0


def test_a_mixed_column_spoils_only_its_bad_values():
    mixed = pd.DataFrame({"amount": [20.5, "21", None, pd.NA, np.nan, "n.k.", [1], 10**30] * 100})
    feature = driftgauge.compare({"amount": OLD["amount"]}, mixed)["amount"]
    assert (feature.missing_rate, feature.invalid_rate) == (3 / 8, 2 / 8)


def test_an_index_without_a_name_is_no_feature_and_names_may_be_numbers():
    frame = pd.DataFrame(np.random.default_rng(0).random((500, 2)))
    found = driftgauge.compare(pd.concat([frame] * 4), frame[::2], score=1)
    assert (list(found), found.report.left_out) == (["0", "1"], {})
    assert found[0] is found["0"]


def test_a_run_end_encoded_column_is_read_as_its_values():
    plain = pa.table(NEW)
    encoded = pa.table({name: pc.run_end_encode(plain[name]) for name in NEW}).slice(7)
    assert driftgauge.compare(OLD, encoded).to_dict() == driftgauge.compare(OLD, plain.slice(7)).to_dict()


def test_integer_ids_are_those_of_events():
    for ids in ([7, None, -3, 0, 7], [2**64 - 1], [None]):
        cells = pa.array(ids, pa.int64() if len(ids) > 1 else pa.uint64())
        assert as_identifiers(cells).tolist() == identifiers(ids).tolist()


def test_a_drift_error_and_its_result_can_be_pickled():
    with pytest.raises(driftgauge.DriftError) as raised:
        driftgauge.compare(OLD, NEW, fail_on="red")
    error, copy = raised.value, pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), str(copy.result)) == (str(error), str(error.result))
    assert copy.result.to_html() == error.result.to_html()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame(), "the current table has no rows"),
        (pd.DataFrame(NEW)[:0], "the current table has no rows"),
        ({}, "has no rows"),
        (pd.DataFrame([[1, 2, 3]], columns=["age", "age", "amount"]), "has several columns 'age'"),
        ({"amount": [1], "age": [1, 2]}, "different lengths"),
        ({"amount": 3}, "'amount' must be a sequence"),
        ({"amount": np.array(3)}, "'amount' must be a sequence"),
        (pl.DataFrame({"amount": pl.Series([1], dtype=pl.Int128)}), "such as Int128"),
        (pl.DataFrame(NEW).lazy(), "of type LazyFrame"),
        (pd.Series([1]), "of type Series"),
        (None, "of type NoneType"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        driftgauge.compare(OLD, data)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"segments": "country"}, TypeError, "did you mean 'segment'"),
        ({"bins": 1}, InputError, "bins=1"),
        ({"fail_on": "orange"}, InputError, "'yellow' or 'red'"),
        ({"label": ["a", "b"]}, InputError, "label=.* string"),
        ({"score": ["a", "b"]}, InputError, "no column 'a' for score="),
        ({"pair": "amount"}, InputError, "as in pair='amount,age'"),
        ({"model_version": "v"}, InputError, "no column 'v' for model_version="),
        ({"score": "age", "ignore": "age"}, InputError, "score= and ignore="),
        ({"holdout": "age"}, InputError, "no holdout"),
    ],
)
def test_a_wrong_option_is_named_as_a_keyword(options, error, message):
    with pytest.raises(error, match=message) as caught:
        driftgauge.compare(OLD, NEW, **options)
    assert "--" not in str(caught.value)


@pytest.mark.parametrize("name", ["compare", "backtest"])
def test_every_flag_is_a_keyword(name):
    flags = {flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", run(name, "--help").out)}
    keywords = inspect.signature(getattr(driftgauge, name)).parameters
    assert "fail_on" in flags and flags - set(keywords) <= {"help", "json", "config"}


def test_a_pair_may_be_spelled_in_any_way():
    for pair in ["amount", "age"], "amount,age", [("amount", "age")], ["amount,age"]:
        assert list(driftgauge.compare(OLD, NEW, pair=pair)) == list(
            driftgauge.compare(OLD, NEW, pair=("amount", "age"))
        )


def test_a_result_gives_verdicts_a_table_and_text():
    found = driftgauge.compare(OLD, NEW, ignore="ts")
    assert (found.status, found["amount"].status, found["age"].status) == ("red", "red", "ok")
    assert found.to_arrow().to_pandas().set_index("feature").psi["amount"] == found["amount"].psi
    assert repr(found) == "<the current table against the reference table: red; drifted: amount>"
    assert re.search(r"amount +red", str(found))
    with pytest.raises(KeyError, match="the features are amount"):
        found["ts"]
    assert driftgauge.compare(OLD, traffic.draw(20)).status == "insufficient"


def test_fail_on_raises_after_the_report_is_written(tmp_path):
    assert driftgauge.compare(OLD, OLD, fail_on="yellow").status == "ok"
    with pytest.raises(driftgauge.DriftError, match="amount") as caught:
        driftgauge.compare(OLD, NEW, fail_on="yellow", html="report.html")
    assert (tmp_path / "report.html").read_text("utf-8") == caught.value.result.to_html()


def test_a_notebook_gets_the_report_in_a_frame_and_users_text_stays_text():
    data = {'"><script>x</script>': ["<b>a</b>", "b"] * 500}
    shown = driftgauge.compare(data, data)._repr_html_()
    page = html.unescape(
        re.fullmatch(r'<iframe sandbox="allow-scripts" [^<>]* srcdoc="([^"<>]*)"></iframe>', shown)[1]
    )
    assert (
        "<style>" in page and "&lt;script&gt;x" in page and page.count("<script") == 1 and "<b>a" not in page
    )


def test_a_reference_is_the_one_that_init_builds_and_a_backtest_the_commands(tmp_path):
    train, later = traffic.draw(14_400, per_minute=1), traffic.draw(3000, 3, per_minute=1)
    train["fraud"] = np.random.default_rng(0).random(14_400) < train["score"]
    later["amount"][1000:1600] *= 100
    path = write(tmp_path / "fraud.parquet", train)
    made = result("init", path, "--timestamp", "ts", "--score", "score", "--label", "fraud")
    options = {"timestamp": "ts", "score": "score", "label": "fraud"}
    assert driftgauge.build_reference(path, **options).to_dict() == result("reference", "show")

    built = driftgauge.build_reference(pd.DataFrame(train), **options)
    built.save("own.json")
    own, inits = (driftgauge.load_reference(file).built for file in ("own.json", made["reference_file"]))
    assert (
        own.calibration == inits.calibration is not None and own.performance == inits.performance is not None
    )
    assert built.notes == made["notes"] and "calibrated" in repr(built)
    assert driftgauge.compare(built, NEW).to_dict() == result("compare", "own.json", "new.parquet")
    with pytest.raises(InputError, match="give it to `build_reference`"):
        driftgauge.compare(built, NEW, bins=4)

    found = driftgauge.backtest(pl.DataFrame(later), "driftgauge.yaml", window="48h")
    expected = result("backtest", write(tmp_path / "later.parquet", later), "--window", "48h")
    clock = {"heartbeat": None, "last_event_at": None}
    assert found.to_dict()["models"]["fraud"] | clock == expected["models"]["fraud"] | clock
    assert (found.status, found["amount"].status, found["age"].status) == ("red", "red", "ok")
    assert found.alerts[0].id in found._repr_html_()
    with pytest.raises(InputError, match="name the file with settings="):
        driftgauge.backtest(later, settings="absent.yaml")


def test_help_loads_nothing_heavy_and_the_api_needs_no_data_frame_library():
    code = """
import sys, driftgauge.cli.app
assert not {"numpy", "pydantic", "pyarrow"} & set(sys.modules)

class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from driftgauge import *
assert compare({"x": [1, 2] * 500}, {"x": [1, "two"] * 500}).status == "red"
"""
    subprocess.run([sys.executable, "-c", code], check=True)
