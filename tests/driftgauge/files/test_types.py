"""A type keeps its meaning in every format, in a table in memory, and in live events."""

import json
import struct
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import csv, feather, orc, parquet

import driftgauge
from consumer.config.columns import ColumnSpec, input_columns
from consumer.config.reference_file import load_reference
from consumer.config.settings import load_settings
from consumer.decode.timestamps import UNREADABLE, instants
from consumer.errors import InputError
from consumer.times import parse_instant
from driftgauge.files.rows import open_dataset
from sketches import build_reference
from sketches.counting import count
from sketches.durations import seconds
from sketches.reference import Reference
from tests.cases import copies, write
from tests.command import refusal, result, run
from tests.consumer.decode.messages import decode
from tests.driftgauge.files.reading import columns, times

ROWS = 600


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def psi(reference, current, *options):
    return {name: f["psi"] for name, f in result("compare", reference, current, *options)["features"].items()}


def initialised(path, *options):
    outcome = run("init", path, "--model", "m", "--force", *options)
    assert outcome.status == 0, outcome.err
    return load_reference(next(path.parent.glob("m.reference.json")))


def live_psi(reference, events, **fields):
    rows = decode(events, input_columns(reference), fields=fields)
    assert len(rows) == len(events)
    measured = reference.measure(count(reference.layout, rows.columns)).psi
    named = dict(zip(reference.layout.names, measured.tolist(), strict=True))
    return {feature.name: named[feature.name] for feature in reference.layout.inputs}


def mixed_table(seed):
    random = np.random.default_rng(seed)

    def some(values, kind=None):
        values = values.tolist() if isinstance(values, np.ndarray) and values.dtype.kind == "U" else values
        return pa.array(values, kind, mask=random.random(ROWS) < 0.1)

    whole = random.integers(0, 86_400_000, ROWS)
    return pa.table(
        {
            "amount": some(random.lognormal(3, 1, ROWS).round(3)),
            "single": some(random.normal(size=ROWS).astype(np.float32)),
            "half": some(random.choice([0.1, 0.2, 4.7, 10.8], ROWS).astype(np.float16)),
            "visits": some(random.poisson(3, ROWS).astype(np.int8)),
            "price": some([Decimal(int(n % 9000)) / 100 for n in whole], pa.decimal128(8, 2)),
            "flag": some(random.random(ROWS) < 0.3),
            "wait": some((whole * 3 - 10**7).astype("timedelta64[ms]")),
            "clock": some((whole // 1000).astype(np.int32), pa.time32("s")).cast(pa.time64("us")),
            "zip": some(random.choice(["01067", "10115", "80331"], ROWS)).dictionary_encode(),
            "card": some(2**60 + random.integers(0, 4, ROWS)),
            "city": some(random.choice(["Zürich", "a, b", 'the "Hub"'], ROWS), pa.large_string()),
            "region": some(random.choice(["NA", "EU", "APAC"], ROWS)),
        }
    )


def retyped(table, **kinds):
    return table.cast(
        pa.schema([field.with_type(kinds.get(field.name, field.type)) for field in table.schema])
    )


def saved_in_every_format(table, folder):
    frame = retyped(table, half=pa.float32()).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    frame.to_csv(folder / "pandas.csv", index=False)
    frame.to_json(folder / "pandas.jsonl", orient="records", lines=True, date_format="iso", date_unit="us")
    polars = pl.from_arrow(retyped(table, half=pa.float32()))
    polars.write_ndjson(folder / "polars.jsonl")
    polars.with_columns(pl.col("wait").dt.to_string("polars")).write_csv(folder / "polars.csv")
    parquet.write_table(table, folder / "arrow.parquet")
    other = retyped(table, wait=pa.duration("ns"), clock=pa.time32("ms"), city=pa.string_view())
    feather.write_feather(other, folder / "arrow.feather")
    as_text = {
        "wait": frame["wait"].map(pd.Timedelta.isoformat, "ignore"),
        "clock": table["clock"].cast("string"),
    }

    typed = retyped(table, half=pa.float32(), zip=pa.string())
    orc.write_table(
        pa.table({name: as_text.get(name, typed[name]) for name in table.column_names}), folder / "arrow.orc"
    )
    return sorted(folder.glob("*.*"))


def test_one_table_of_mixed_types_agrees_with_itself_between_any_two_formats(tmp_path):
    table = mixed_table(seed=1)
    (tmp_path / "saved").mkdir()
    sources = [table, *saved_in_every_format(table, tmp_path / "saved")]
    agreeing = dict.fromkeys(table.column_names, 0)
    for first, second in permutations(sources, 2):
        found = driftgauge.compare(first, second)
        assert {name: feature.psi for name, feature in found.items()} == agreeing, (first, second)
        assert not any(feature.invalid_rate for feature in found.values()), (first, second)
        numeric = {name for name, feature in found.items() if feature.kind == "numeric"}
        assert numeric == {"amount", "single", "half", "visits", "price", "wait", "clock"}, first
    for path in sources[1:]:
        path = path.rename(tmp_path / path.name) if path.suffix != ".jsonl" else path
        if path.parent == tmp_path:
            reference = initialised(path)
            for events in (tmp_path / "saved").glob("*.jsonl"):
                assert live_psi(reference, events.read_bytes().splitlines()) == agreeing, (path, events)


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


def test_half_precision_agrees_with_the_numbers_that_it_was_made_of(tmp_path):
    values = np.array([0.1, 0.2, 4.7, 10.8] * 150)
    half, double = (write(tmp_path / f"{k}.parquet", {"x": values.astype(k)}) for k in ("float16", "float64"))
    assert psi(half, double) == psi(double, half) == {"x": 0}
    assert psi(half, write(tmp_path / "a.csv", {"x": values})) == {"x": 0}
    assert live_psi(initialised(half), [{"x": x} for x in values.tolist()]) == {"x": 0}


def test_na_is_a_region_where_the_format_has_a_null_of_its_own(tmp_path):
    regions, lost = copies("NA", 200, "EU", 200, "APAC", 200), copies(None, 200, "EU", 200, "APAC", 200)
    named, nulls = write(tmp_path / "a.parquet", {"r": regions}), write(tmp_path / "b.parquet", {"r": lost})
    assert result("compare", named, nulls)["features"]["r"]["status"] == "red"
    assert result("compare", nulls, named)["features"]["r"]["unseen_rate"] == pytest.approx(1 / 3)
    text = write(tmp_path / "a.csv", {"r": regions})
    assert psi(named, text) == psi(nulls, text) == psi(text, nulls) == {"r": 0}
    events = [{"r": region} for region in regions]
    assert live_psi(initialised(named), events) == live_psi(initialised(text), events) == {"r": 0}
    assert live_psi(initialised(named), [{"r": region} for region in lost])["r"] > 1


def test_the_maths_alone_reads_types_in_the_same_way():
    waits = np.arange(ROWS).astype("timedelta64[s]")
    data = {"wait": waits, "half": np.float16([0.1, 4.7] * 300), "r": ["NA", "EU"] * 300}
    reference = build_reference(data)
    same = {"wait": waits.astype("timedelta64[ns]"), "half": [0.1, 4.7] * 300, "r": data["r"]}
    assert reference.measure(reference.sketch(same)).psi.tolist() == [0, 0, 0]
    assert reference.measure(reference.sketch(same | {"r": [None, "EU"] * 300})).psi[2] > 1


def test_what_is_sent_is_read_as_the_file_was(tmp_path):
    parquet.write_table(mixed_table(2), path := tmp_path / "a.parquet")
    reference, data = initialised(path), open_dataset(path)
    (batch,) = data.batches()
    raw = {
        c.name: data.raw(c.name, batch.columns[c.name], c.kind, c.meaning) for c in input_columns(reference)
    }
    events = [dict(zip(raw, row, strict=True)) for row in zip(*raw.values(), strict=True)]
    assert set(live_psi(reference, events).values()) == {0}


def test_a_reference_of_the_first_release_keeps_its_meaning(tmp_path):
    """It counted a duration in the file's unit, half precision to its last digit, and `NA` as missing."""
    waits, halves = np.arange(ROWS) * 1000, np.float16([0.1, 4.7] * 300)
    as_read = {
        "wait": waits,
        "half": halves.astype(float),
        "r": ["EU", None] * 300,
        "at": ["13:05:00"] * ROWS,
    }
    document = build_reference(as_read).to_document()
    del document["forms"]
    document["version"] = 1
    (stored := tmp_path / "old.json").write_text(json.dumps(document))
    assert Reference.from_document(document).to_document() == document
    typed = {"wait": waits.astype("timedelta64[us]"), "half": halves, "r": ["EU", "NA"] * 300}
    feather.write_feather(
        pa.table(typed | {"at": pa.array([time(13, 5)] * ROWS, pa.time32("s"))}), "a.feather"
    )
    assert psi(stored, "a.feather") == dict.fromkeys(as_read, 0)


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


def test_odd_values_spoil_only_their_own_column(tmp_path):
    table = {
        "ts": pa.array([2**62, 0] * 300, pa.timestamp("us", "Mars/Base")),
        "text": pa.array([b"\xff", b"a"] * 300).view(pa.string()),
        "by_pair": pa.array([[({"a": 1}, 1)]] * ROWS, pa.map_(pa.struct({"a": pa.int8()}), pa.int8())),
        "until": pa.array([86_400_000, 1] * 300, pa.time32("ms")),
    }
    path = write(tmp_path / "a.parquet", table)
    assert psi(path, path) == psi(path, path, "--timestamp", "ts") == {"text": 0, "until": 0}
    assert times(path)[:2] == [UNREADABLE, 0]


def test_codes_are_found_wherever_the_leading_zeros_are(tmp_path):
    path = write(tmp_path / "a.csv", {"zip": ["10115"] * 1500 + ["80331"] * 1490 + ["01067"] * 10})
    assert result("compare", path, path)["features"]["zip"]["kind"] == "categorical"


@pytest.mark.parametrize("twin", ["bern", "Bern.", "\uff22ern"])
def test_categories_that_differ_in_little_stay_apart_and_are_told(tmp_path, twin):
    path = write(tmp_path / "a.csv", {"city": ["Bern", "Rome"] * 300 + [twin]})
    assert f"both 'Bern' and {twin!r}" in run("compare", path, path).err


def test_flags_as_postgresql_writes_them(tmp_path):
    letters = write(tmp_path / "a.csv", {"x": copies("t", 200, "f", 400)})
    words = write(tmp_path / "a.jsonl", {"x": copies(True, 200, False, 400)})
    assert psi(letters, words) == psi(words, letters) == {"x": 0}
    assert live_psi(initialised(letters), [{"x": x} for x in copies(True, 200, False, 400)]) == {"x": 0}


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


def test_a_widened_half_agrees_with_a_reference_of_its_decimals(tmp_path):
    plain = [0.1, 0.2, 4.7, 10.8] * 150
    reference = write(tmp_path / "a.csv", {"x": plain})
    for name in ("b.csv", "b.parquet"):
        assert psi(reference, write(tmp_path / name, {"x": np.float16(plain).astype(float)})) == {"x": 0}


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


def test_a_reference_that_the_first_release_would_misread_has_a_later_format():
    points = np.random.default_rng(0).normal(600, 50, ROWS)
    plain = build_reference({"x": points})
    falling = driftgauge.build_reference({"x": points, "bad": points < 570}, score="x", label="bad").built
    later = [
        build_reference({"x": points.astype("timedelta64[s]")}),
        replace(falling, positive=None),
        replace(plain, origin=replace(plain.origin, own_bins={"x": 4})),
        replace(plain, versions={"v2": falling}),
    ]
    assert [own.to_document()["version"] for own in (plain, *later)] == [1, 2, 2, 2, 2]
