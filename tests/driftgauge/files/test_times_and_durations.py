"""Durations, periods and times keep their meaning however they are written."""

import json
import struct
from datetime import UTC, datetime, time, timedelta
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import driftgauge
from consumer.config.columns import input_columns
from consumer.decode.timestamps import instants
from consumer.times import parse_instant
from driftgauge.files.rows import open_dataset
from sketches.durations import seconds
from tests.cases import write
from tests.command import result
from tests.consumer.decode.messages import decode
from tests.driftgauge.files.reading import ROWS, psi, times


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (90_061.5, ["P1DT1H1M1.5S", "PT90061.5S", "1 days 01:01:01.500000", "1 day, 1:01:01.500000"]),
        (90_061.5, ["1d 1h 1m 1s 500ms", "25h1m1.5s", "90061.500s", "90061.5", timedelta(seconds=90_061.5)]),
        (-3.25, ["-PT3.25S", "P-1DT23H59M56.750S", "-1 days +23:59:56.750000", "-3s -250ms", "-00:00:03.25"]),
        (90_061.5, ["25:01:01.5"]),
        (47_100, ["13:05", "13:05:00.000000", "1:05 PM", time(13, 5)]),
        (1_209_600, ["P2W", "14 days"]),
        (np.inf, ["P", "PT", "soon", "1:75", "5 kg", [1]]),
    ],
)  # fmt: skip
def test_spellings_of_durations(expected, spellings):
    assert list(map(seconds, spellings)) == [expected] * len(spellings)


def test_parquets_own_intervals(tmp_path):
    """Arrow cannot write them, so the footer of a column of twelve bytes gets the mark of that type."""
    packed = pa.array([struct.pack("<3I", 1, 2, 1500), bytes(12), None] * 200, pa.binary(12))
    parquet.write_table(pa.table({"wait": packed}), path := tmp_path / "a.parquet", store_schema=False)
    body, length = path.read_bytes()[:-8], int.from_bytes(path.read_bytes()[-8:-4], "little")
    marked = body.replace(b"\x04wait\x00", b"\x04wait\x25\x2a\x00", 1)
    path.write_bytes(marked + struct.pack("<I", length + 2) + b"PAR1")
    spelled = write(tmp_path / "a.jsonl", {"wait": ["P1M2DT1.5S", "PT0S", None] * 200})
    assert psi(path, spelled) == psi(spelled, path) == {"wait": 0}


def test_a_predicted_duration_meets_its_label_in_any_unit(tmp_path):
    taken = np.arange(ROWS).astype("timedelta64[s]")
    table = {
        "x": [0.5, 1.5] * 300,
        "eta": (taken + 2).astype("timedelta64[ms]"),
        "taken": taken.astype("timedelta64[ns]"),
    }
    path = write(tmp_path / "a.parquet", table)
    found = result("compare", path, path, "--prediction", "eta", "--label", "taken")
    assert found["performance"]["mae"] == pytest.approx(2)


def test_labels_that_merely_look_like_durations_stay_categories(tmp_path):
    path = write(tmp_path / "a.csv", {"age": ["20s", "30s"] * 300, "depth": ["5m", "10m"] * 300})
    assert {f["kind"] for f in result("compare", path, path)["features"].values()} == {"categorical"}


def test_a_number_that_looks_like_a_duration_is_invalid_in_another_column(tmp_path):
    reference = write(tmp_path / "a.csv", {"x": range(ROWS)})
    current = write(tmp_path / "b.csv", {"x": ["00:01:30"] * ROWS})
    assert result("compare", reference, current)["features"]["x"]["invalid_rate"] == 1


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-MAR", "Q", "Q-MAR", "M", "W", "W-WED", "W-MON", "D", "h", "min", "s"]
)
def test_a_period_is_the_time_of_its_start(tmp_path, frequency):
    periods = pd.period_range("2026-03-04 05:06", periods=3, freq=frequency)
    known = pa.array(pd.Series(periods))
    notes = {
        "ARROW:extension:name": "pandas.period",
        "ARROW:extension:metadata": json.dumps({"freq": periods.freqstr}),
    }
    unknown = pa.table([known.storage], pa.schema([pa.field("ts", pa.int64(), metadata=notes)]))
    pd.DataFrame({"ts": periods}).to_parquet(path := tmp_path / "a.parquet")
    expected = [parse_instant(str(start)) for start in periods.start_time]
    data = open_dataset(unknown)  # As Arrow reads that file where pandas is not imported.
    assert times(path) == data.times("ts", data.sample.columns["ts"]).tolist() == expected
    if frequency not in ("Y", "Y-MAR", "Q-MAR"):  # Their text does not tell.
        assert times(write(tmp_path / "a.csv", {"ts": list(map(str, periods)), "x": [1, 2, 3]})) == expected


@pytest.mark.parametrize(
    ("digits", "expected"),
    [
        (20260301, "2026-03-01"),
        (202603010930, "2026-03-01T09:30"),
        (20260301000000, "2026-03-01"),
        (20260301093007123, "2026-03-01T09:30:07.123"),
    ],
)
def test_times_written_as_digits(tmp_path, digits, expected):
    expected = [parse_instant(expected)] * 30
    for values in ([digits] * 30, [str(digits)] * 30):
        assert decode([{"t": v} for v in values], [], fields={"timestamp": "t"}).times.tolist() == expected
        for suffix in ("csv", "parquet"):
            assert times(write(tmp_path / f"a.{suffix}", {"ts": values, "x": range(30)})) == expected


def test_counts_that_fit_the_calendar_by_chance_stay_counts(tmp_path):
    counts = np.arange(20_260_000, 20_270_000)
    assert (instants(counts) == counts * 1000).all()
    assert times(write(tmp_path / "a.csv", {"ts": [2026030100, 2026030123, 2026030177]}))[0] == 2026030100_000
    assert times(write(tmp_path / "a.csv", {"ts": [2026030100, 2026030123]}))[0] == parse_instant(
        "2026-03-01"
    )


def test_times_in_digits_and_indexes_are_not_watched(tmp_path):
    days = pd.date_range("2026-01-01", periods=ROWS, freq="7h")
    frame = pd.DataFrame({"x": np.arange(ROWS) % 7.5}, np.arange(ROWS) % 100 * 7)
    frame = frame.assign(opened=days.strftime("%Y%m%d%H%M%S"), due=days.strftime("%Y%m%d").astype(int))
    frame.assign(cohort=days.to_period("M").astype(str)).to_parquet("a.parquet")
    found = result("compare", "a.parquet", "a.parquet")
    assert list(found["features"]) == ["x"]
    assert found["left_out"].keys() == {"opened", "due", "cohort", "__index_level_0__"}


def test_an_instant_is_one_category_however_it_is_spelled():
    spellings = [
        [datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 1, 9, 30, tzinfo=UTC)],
        [*pd.to_datetime(["2026-03-01 00:00", "2026-03-01 09:30"])],
        ["2026-03-01", "2026-03-01T10:30:00.000+01:00"],
    ]
    for before, after in permutations(spellings, 2):
        reference = driftgauge.build_reference({"at": before * 300}, categorical=["at"])
        assert driftgauge.compare(reference, {"at": after * 300})["at"].psi == 0
        events = [json.dumps({"at": str(value)}).encode() for value in after]
        wanted = input_columns(reference.built)
        assert decode(events, wanted).columns["at"].tolist() == ["2026-03-01", "2026-03-01 09:30:00"]
    monitor = driftgauge.Monitor(
        reference, timestamp="ts", window="1h", contracts={"at": {"values": spellings[2][1:]}}
    )
    monitor.feed({"ts": [1.77e12] * 3, "at": [*spellings[0], spellings[0][1]]})
    monitor.finish()
    assert monitor.status().report.windows["1h"].contracts["at"].violations == 1
