from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from consumer.decode.timestamps import UNREADABLE, instants

NOON = 1_772_366_400_000


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2026-03-01T12:00:00Z", NOON),
        ("2026-03-01 12:00:00", NOON),
        ("2026-03-01T12:00:00.5", NOON + 500),
        ("2026-03-01T12:00:00.001999999Z", NOON + 1),
        ("2026-03-01T13:30:00+01:30", NOON),
        ("2026-03-01T07:00:00.25-0500", NOON + 250),
        ("2026-03-01T14:00:00+02", NOON),
        ("2026-03-01t12:00:00z", NOON),
        ("2026-03-01 12:00:00 UTC", NOON),
        ("2026-03-01T12:00:00Z\n", NOON),
        ("2026-03-01", NOON - 12 * 3_600_000),
        (date(2026, 3, 1), NOON - 12 * 3_600_000),
        (datetime(2026, 3, 1, 12, tzinfo=UTC), NOON),
        (NOON // 1000, NOON),
        (1772366400.001, NOON + 1),
        (NOON + 1, NOON + 1),
        (NOON * 1000 + 1999, NOON + 1),
        (NOON * 10**6 + 1_999_999, NOON + 1),
        (str(NOON), NOON),
        (str(NOON * 10**6 + 999_999), NOON),
        ("1772366400.25", NOON + 250),
        (0, 0),
        *((bad, UNREADABLE) for bad in (None, "", "noon", True, [], {}, 10**30, "9" * 19)),
        *((bad, UNREADABLE) for bad in (float("nan"), float("inf"), 1e300, "é" * 20, "1" * 5000)),
        ("2026-02-29T00:00:00Z", UNREADABLE),
        ("2026-13-01T00:00:00Z", UNREADABLE),
        ("2026-03-01T12:61:00Z", UNREADABLE),
    ],
    ids=lambda value: str(value)[:32],
)
def test_spellings(value, expected, copies):
    assert instants([value] * copies).tolist() == [expected] * copies


def test_arrays():
    assert instants(np.array(["2026-03-01T12", "NaT"], "datetime64[s]")).tolist() == [NOON, UNREADABLE]
    assert instants(np.array([NOON / 1000, np.nan])).tolist() == [NOON, UNREADABLE]
    assert instants([]).tolist() == []


zones = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=zones))  # noqa: DTZ001
def test_a_column_of_iso_times_agrees_with_datetime(moment):
    moments = [moment + timedelta(days=11 * step, microseconds=977 * step) for step in range(30)]
    expected = [(one - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1) for one in moments]
    assert instants([one.isoformat() for one in moments]).tolist() == expected


nearly_times = st.from_regex(
    r"(19|20)[0-9]{2}-[01][0-9]-[0-3][0-9][T ][0-2][0-9]:[0-6][0-9]:[0-6][0-9]"
    r"(\.[0-9]{1,10})?(Z|[-+][0-9]{2}:?[0-9]{2})?",
    fullmatch=True,
)
anything = nearly_times | st.integers() | st.floats() | st.none() | st.text("0123456789.-e \n", max_size=21)


@given(st.lists(anything, min_size=1, max_size=4))
def test_a_value_reads_the_same_alone_as_in_any_column(values):
    assert instants(values * 30).tolist() == [instants([value])[0] for value in values] * 30
