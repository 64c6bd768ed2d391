"""CSV as spreadsheets, exports and people write it."""

import math

import numpy as np
import pytest

from consumer.decode.timestamps import UNREADABLE
from consumer.errors import InputError
from consumer.times import parse_instant
from tests.driftgauge.files.reading import columns, times

HEADER, ROWS = "amount,visits,age\n", "1234.5,1200,30\n-12.25,3,\n0.5,7,41\n"
CLEAN = {"amount": [1234.5, -12.25, 0.5], "visits": [1200, 3, 7], "age": [30, math.nan, 41]}
SAVED = {
    "bom and crlf": "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
    "old line ends": (HEADER + ROWS).replace("\n", "\r"),
    "tabs": (HEADER + ROWS).replace(",", "\t"),
    "pipes": (HEADER + ROWS).replace(",", "|"),
    "padding": (HEADER + ROWS).replace(",", " , "),
    "no last line end": HEADER + ROWS.strip(),
    "blank rows": "\n\n" + HEADER + ROWS.replace("\n", "\n\n  \n,,\n"),
    "titles": "Sales, March\n\nExported: today\n" + HEADER + ROWS,
    "padded title and groups": "Sales,,\n,,\nMoney,,\n" + HEADER + ROWS,
    "excel's hint": "sep=;\n" + (HEADER + ROWS).replace(",", ";"),
    "units and totals": HEADER + "EUR,-,years\n" + ROWS + "Total,1210,\n",
    "code fence": "```csv\n" + HEADER + ROWS + "```\n",
    "decimal commas": "amount;visits;age\n1.234,5;1.200;30\n-12,25;3;NA\n0,5;7;41\n",
    "spaces between thousands": "amount;visits;age\n1\u00a0234,5;1 200;30\n-12,25;3;#N/A\n0,5;7;41\n",
    "thousands commas": HEADER + '"1,234.5","1,200",30\n-12.25,3,null\n.5,7,41\n',
    "accounting": HEADER + '"$1,234.50",1.2e3,30\n($12.25),3,\n$0.50,+7,41\n',
    "other minus signs": HEADER + ROWS.replace("-12.25", "−12.25"),
}


def saved(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_each_gives_the_clean_files_numbers(tmp_path, text):
    np.testing.assert_equal(columns(saved(tmp_path, text), "numeric"), CLEAN)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("0,1\n5,6\n", {"0": [5], "1": [6]}),
        (",x\n0,5\n1,6\n", {"(column 1)": [0, 1], "x": [5, 6]}),
        ("price, net;n\n1,5;2\n", {"price, net": [1.5], "n": [2]}),
        ("x;y\n1.250;2.500\n", {"x": [1.25], "y": [2.5]}),
        ('x,y\n1.5,1\n"2,5",2\n2.25,3\n', {"x": [1.5, math.inf, 2.25], "y": [1, 2, 3]}),
        ("x,y\n1,\n,\n", {"x": [1, math.nan], "y": [math.nan, math.nan]}),
        ('x,tags\n1.250,"1,2"\n', {"x": [1.25], "tags": [1.2]}),
        ("x,y\n?,?\n1,2\n", {"x": [math.inf, 1], "y": [math.inf, 2]}),
        ("x,y,z\nNA,NA,NA\n", {name: [math.nan] for name in "xyz"}),
    ],
)
def test_files_that_invite_a_wrong_guess(tmp_path, text, expected):
    np.testing.assert_equal(columns(saved(tmp_path, text), "numeric"), expected)


def test_a_column_of_texts_with_commas_stays_one_column(tmp_path):
    path = saved(tmp_path, 'city\n"Paris, TX"\nRome\n"Bern, BE"\n')
    assert columns(path, "categorical") == {"city": ["Paris, TX", "Rome", "Bern, BE"]}


def test_a_comma_that_could_be_either_mark_asks(tmp_path):
    path = saved(tmp_path, "x;y\n7;1\n1,234;2\n")
    with pytest.raises(InputError, match=r"line 3: '1,234' may be 1234 or 1\.234.*--decimal"):
        columns(path, "numeric")
    assert columns(path, "numeric", decimal="point")["x"] == [7, 1234]
    assert columns(path, "numeric", decimal="comma")["x"] == [7, 1.234]


def test_categories_with_decimal_commas_agree_with_json_numbers(tmp_path):
    assert columns(saved(tmp_path, "x;y\n1,5;0,25\n"), "categorical")["x"] == ["1.5"]


def test_what_is_skipped_is_told(tmp_path):
    notes = []
    read = columns(
        saved(tmp_path, "Sales\n" + HEADER + ROWS + "1,2,3,4\n" + ROWS + "Total,1,2\n"), "numeric", notes
    )
    assert len(read["age"]) == 6
    assert [
        any(part in note for note in notes) for part in ("line 2", "'Total'", "'1,2,3,4', near line 6")
    ] == [True] * 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_when_named(tmp_path, encoding):
    path = saved(tmp_path, "länd,y\nCôte,1\n", encoding)
    assert columns(path, "categorical", encoding=encoding)["länd"] == ["Côte"]


@pytest.mark.parametrize(
    ("first", "second", "clock"),
    [
        ("03/04/2026", "25/04/2026", "00:00"),
        ("4/3/26 1:05 PM", "4/25/26 1:05 PM", "13:05"),
        ("4/3/2026 12:05:00 AM", "4/25/2026 12:05:00 AM", "00:05"),
        ("03.04.2026 15:05 +0200", "25.04.2026 13:05", "13:05"),
        ("2026/4/3", "2026/04/25", "00:00"),
        ("3 Apr 2026", "25-APR-26", "00:00"),
        ("April 3, 2026", "Sat, 25 Apr 2026 00:00:00 GMT", "00:00"),
        ("46115.5", "46137.5", "12:00"),
        ("20260403", "20260425", "00:00"),
        ("1775174400", "2026-04-25 00:00:00", "00:00"),
    ],
)
def test_spellings_of_dates(tmp_path, first, second, clock):
    read = times(saved(tmp_path, f"ts;x\n{first};1\n{second};2\nsoon;3\n;4\n"))
    assert read == [
        *(parse_instant(f"2026-04-{day}T{clock}") for day in ("03", "25")),
        UNREADABLE,
        UNREADABLE,
    ]


def test_the_order_of_day_and_month_is_decided_by_the_whole_column(tmp_path):
    padding = "," * 20
    path = saved(tmp_path, f"ts{padding}\n" + f"03/04/2026{padding}\n" * 200_000 + f"04/25/2026{padding}\n")
    assert times(path)[0] == parse_instant("2026-03-04")


def test_dates_in_both_orders_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 3: '04/25/2026' has the month first, but '25/04/2026'"):
        times(saved(tmp_path, "ts,x\n25/04/2026,1\n04/25/2026,2\n"))
