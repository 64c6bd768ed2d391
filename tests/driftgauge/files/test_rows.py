"""Files as rows in time order."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.config.columns import ColumnSpec
from consumer.decode.rows import NO_ID, Rows, Side
from consumer.errors import InputError
from driftgauge.files.rows import open_dataset, read_rows
from driftgauge.files.time_order import in_time_order, roughly_in_time_order
from sketches.columns import categories
from tests import traffic
from tests.cases import write


def chunk(times, first):
    numbers = np.arange(first, first + len(times))
    columns = {"n": numbers.astype(float), "c": categories(numbers % 7), "raw": numbers.astype(object)}
    return Rows(np.array(times, np.int64), numbers, np.zeros(len(times), np.uint8), columns)


@settings(max_examples=60)
@given(st.lists(st.lists(st.integers(0, 30), max_size=40), max_size=12), st.sampled_from([500, 5000, 10**9]))
def test_sorting_keeps_every_row_whole_whether_or_not_it_spills(parts, run_bytes):
    times = np.array([time for part in parts for time in part])
    firsts = np.cumsum([0, *map(len, parts)])
    chunks = list(in_time_order(map(chunk, parts, firsts), run_bytes))
    assert all(map(len, chunks))
    assert [time for rows in chunks for time in rows.times] == sorted(times)
    assert sorted(number for rows in chunks for number in rows.offsets) == list(range(len(times)))
    for rows in chunks:
        assert (times[rows.offsets] == rows.times).all()
        assert rows.columns["n"].tolist() == rows.columns["raw"].tolist() == rows.offsets.tolist()
        assert rows.columns["c"].tolist() == [str(number % 7) for number in rows.offsets]


@pytest.mark.parametrize("distinct_times", [1, 10**9])
def test_chunks_stay_small_however_the_times_fall(distinct_times):
    random = np.random.default_rng(0)
    chunks = (chunk(random.integers(0, distinct_times, 500), 0) for _ in range(100))
    sizes = [len(rows) for rows in in_time_order(chunks, 400_000)]
    assert sum(sizes) == 50_000
    assert max(sizes) < 2500


def test_a_rough_order_passes_as_it_is_and_what_follows_a_step_back_is_sorted():
    parts = [[3, 1, 2], [], [6, 2, 5], [9, 1, 0], [8, 7]]
    found = [rows.times.tolist() for rows in roughly_in_time_order(chunk(own, 0) for own in parts)]
    assert found == [[3, 1, 2], [6, 2, 5], [0, 1, 7, 8, 9]]


def test_rows_come_in_time_order_and_unreadable_times_are_rejections(tmp_path):
    data = traffic.draw(1000)
    shuffled = traffic.part(data, np.random.default_rng(0).permutation(1000))
    spoiled = {name: [*column.tolist(), *column[:2].tolist()] for name, column in shuffled.items()}
    spoiled["ts"][-2:] = None, "yesterday"
    spec = traffic.spec()
    rows = Rows.concatenate(
        list(read_rows(open_dataset(write(tmp_path / "a.csv", spoiled)), spec, spec.drift_columns))
    )
    assert rows.offsets.tolist() == list(range(1000))
    np.testing.assert_equal([rows.times, rows.columns["age"]], [data["ts"], data["age"]])
    assert rows.rejections == [(1000, "no_timestamp"), (1001, "bad_timestamp")]


def test_columns_are_found_by_their_paths_or_by_their_plain_names(tmp_path):
    fields = {"timestamp": "meta.at", "features": "in", "score": "out.proba[1]", "version": "$headers.v"}
    spec = traffic.spec(fields=fields | {"id": "meta.id"}, where={"meta.model": "fraud"})
    inputs = {"amount": 5, "age": 6, "visits": 7, "country": "DE"}
    meta = [{"at": 10, "model": "fraud"}, {"at": 20, "model": "churn"}]
    nested = {
        "meta": meta,
        "in": [inputs] * 2,
        "age": [0, 0],
        "out": [{"proba": [0.9, 0.1]}] * 2,
        "v": [3, 3],
    }
    flat = {name.upper(): [value] * 2 for name, value in (inputs | {"score": 0.1, "v": 3}).items()}
    flat |= {"at": [10, 20], "model": ["fraud", "churn"]}
    for path in write(tmp_path / "a.jsonl", nested), write(tmp_path / "a.csv", flat):
        (rows,) = read_rows(open_dataset(path), spec, [*spec.drift_columns, ColumnSpec("@id", "id", "id")])
        first = {name: column.tolist()[0] for name, column in rows.columns.items()}
        assert first == inputs | {"score": 0.1, "@version": "3", "@id": NO_ID}
        assert (rows.times.tolist(), rows.sides.tolist()) == ([10_000, 20_000], [Side.WHOLE, Side.FILTERED])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"amount": None, "amuont": [1]}, "no column 'amount'.*did you mean 'amuont'"),
        ({"ts": None}, "no column 'ts' for the time"),
        ({"ts": ["noon"]}, "line 2: 'noon' is not a time"),
    ],
)
def test_a_file_that_does_not_fit_the_model_names_the_cause(tmp_path, change, cause):
    columns = {name: values for name, values in (traffic.draw(1) | change).items() if values is not None}
    spec = traffic.spec()
    with pytest.raises(InputError, match=cause):
        list(read_rows(open_dataset(write(tmp_path / "a.csv", columns)), spec, spec.drift_columns))
