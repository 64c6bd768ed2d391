"""A type keeps its meaning in every format, in a table in memory, and in live events."""

from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, orc, parquet

import driftgauge
from consumer.config.columns import input_columns
from consumer.decode.timestamps import UNREADABLE
from driftgauge.files.rows import open_dataset
from sketches import build_reference
from tests.cases import copies, write
from tests.command import result, run
from tests.driftgauge.files.reading import ROWS, initialised, live_psi, psi, times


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


def test_a_widened_half_agrees_with_a_reference_of_its_decimals(tmp_path):
    plain = [0.1, 0.2, 4.7, 10.8] * 150
    reference = write(tmp_path / "a.csv", {"x": plain})
    for name in ("b.csv", "b.parquet"):
        assert psi(reference, write(tmp_path / name, {"x": np.float16(plain).astype(float)})) == {"x": 0}
