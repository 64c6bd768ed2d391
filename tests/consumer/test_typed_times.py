import pytest

from consumer.times import MINUTE, parse_instant, written
from consumer.typed_times import read_time

ZONE = "America/New_York"
NOW = parse_instant("2026-10-31T02:30:00Z")  # 22:30 on the 30th in New York.


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2026-11-27", "2026-11-27T05:00"),
        ("2026-07-04 9:00", "2026-07-04T13:00"),
        ("2026-11-27t09:00", "2026-11-27T14:00"),
        ("2026-11-27T09:00:00.250Z", "2026-11-27T09:00"),
        ("2026-11-27 09:00+01:00", "2026-11-27T08:00"),
        ("2026-11-27 09:00 UTC", "2026-11-27T09:00"),
        (" 27 november  2026, 9pm", "2026-11-28T02:00"),
        ("Nov 27, 2026", "2026-11-27T05:00"),
        ("now", "2026-10-31T02:30"),
        ("+6h", "2026-10-31T08:30"),
        ("in 2d", "2026-11-02T02:30"),
        ("90m", "2026-10-31T01:00"),
        ("2h ago", "2026-10-31T00:30"),
        ("23:00", "2026-10-31T03:00"),
        ("today", "2026-10-30T04:00"),
        ("Tomorrow 6am", "2026-10-31T10:00"),
    ],
)
def test_times_as_people_type_them(text, utc):
    assert read_time(text, ZONE, NOW) == parse_instant(utc)


@pytest.mark.parametrize("zone", [ZONE, "UTC", "America/Sao_Paulo", "Asia/Kathmandu"])
def test_what_is_written_reads_back_even_in_the_hour_that_comes_twice(zone):
    first = parse_instant("2026-11-01T04:00")
    for instant in range(first, first + 240 * MINUTE, 30 * MINUTE):
        assert read_time(written(instant, zone), zone) == instant


@pytest.mark.parametrize(
    "text",
    ["", "soon", "03/04/2026", "2026-02-30", "25:00", "2026-11-27 09:00 CET", "0026-11-27", "+999999999d"],
)
def test_what_is_unclear_is_refused(text):
    with pytest.raises(ValueError, match=r"is not a time|lies in the year"):
        read_time(text, ZONE, NOW)
