"""The published tables and the faults of other tools, through `compare`."""

from itertools import product

import pytest

from tests.cases import FAULTS, copies, lognormal_ramp, six_features_and_a_score, write
from tests.command import refusal, result


def compare(folder, case, reference_format, current_format):
    reference = write(folder / f"reference.{reference_format}", case.reference)
    current = write(folder / f"current.{current_format}", case.current)
    return result("compare", reference, current, *(["--bins", case.bins] if case.bins != 10 else []))


@pytest.mark.parametrize("case", [*FAULTS, six_features_and_a_score()], ids=lambda case: case.name)
def test_each_case_needs_no_options_in_any_format(tmp_path, case):
    for reference_format, current_format in zip(
        case.formats, [*case.formats[1:], case.formats[0]], strict=True
    ):
        case.check(compare(tmp_path, case, reference_format, current_format))


def test_the_lognormal_ramp_comes_out_as_published(tmp_path):
    for case, current_format in zip(lognormal_ramp(), ["csv", "jsonl", "parquet"] * 4, strict=True):
        case.check(compare(tmp_path, case, "parquet", current_format))


def test_the_bins_never_depend_on_the_current_data(tmp_path):
    reference = write(tmp_path / "reference.csv", {"x": range(1000)})
    windows = [write(tmp_path / f"{i}.csv", {"x": range(i, i + 400)}) for i in (0, 5000)]
    bins = [result("compare", reference, window, "--bins", 4)["features"]["x"]["bins"] for window in windows]
    first, second = ([(part["name"], part["reference"]) for part in side] for side in bins)
    assert first == second
    assert [share for _, share in first] == [0.25] * 4


def test_zero_has_its_own_bin_where_most_values_are_zero(tmp_path):
    case = next(case for case in FAULTS if case.name == "mostly zeros")
    bins = compare(tmp_path, case, "csv", "csv")["features"]["x"]["bins"]
    assert [(part["reference"], part["current"]) for part in bins if part["name"] == "= 0"] == [(0.92, 0.6)]


@pytest.mark.parametrize(
    ("suffix", "values", "null"),
    [
        *product(["csv"], ["x\n" + "a\nb\n" * 100], ["\n", '""\n', "NA\n"]),
        *product(["jsonl"], ['{"x":"a"}\n{"x":"b"}\n' * 100], ["null\n", "{}\n"]),
    ],
    ids=lambda text: text[:5],
)
def test_null_lines_of_a_lone_column_are_missing_values(tmp_path, suffix, values, null):
    reference = write(tmp_path / "reference.csv", {"x": copies("a", 500, "b", 500)})
    (current := tmp_path / f"current.{suffix}").write_text(values + null * 800)
    feature = result("compare", reference, current)["features"]["x"]
    assert (round(feature["psi"], 4), feature["missing_rate"]) == (7.1861, 0.8)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_reference_with_nothing_but_an_empty_column_names_it(tmp_path, suffix):
    empty = write(tmp_path / f"empty.{suffix}", {"y": [None] * 1000})
    assert "'y': empty" in refusal("compare", empty, empty)


def test_a_column_of_dates_has_one_reading(tmp_path):
    clear = write(tmp_path / "clear.csv", {"day": ["03-04-2026", "25-04-2026"], "x": [1, 2]})
    window = result("compare", clear, clear, "--timestamp", "day")
    assert (window["start"], window["end"]) == ("2026-04-03T00:00:00Z", "2026-04-25T00:00:00Z")

    unclear = write(tmp_path / "unclear.csv", {"day": ["04-04-2026", "03-04-2026"], "x": [1, 2]})
    message = refusal("compare", unclear, unclear, "--timestamp", "day")
    assert all(part in message for part in ("line 3", "'03-04-2026'", "--date-order"))
    window = result("compare", unclear, unclear, "--timestamp", "day", "--date-order", "mdy")
    assert window["start"] == "2026-03-04T00:00:00Z"


def test_time_zones_do_not_split_an_instant(tmp_path):
    file = write(tmp_path / "a.csv", {"ts": ["2026-04-03T01:00+02:00", "2026-04-02T23:00Z"], "x": [1, 2]})
    window = result("compare", file, file, "--timestamp", "ts")
    assert window["start"] == window["end"] == "2026-04-02T23:00:00Z"
