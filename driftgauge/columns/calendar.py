"""Columns that merely say what day it is. They would drift with every page of the calendar."""

import re

import numpy as np

from consumer.decode.timestamps import UNREADABLE
from consumer.times import DAY, HOUR
from driftgauge.files.dates import MONTHS, WEEKDAYS
from sketches.columns import MISSING, Categories, Column, Floats, Integers

_LEAST_ROWS = 50
_PART = (
    r"year|yr|quarter|qtr|season|month|mnth|mon|week|wk|day|dom|doy|dow|weekday|wday|weekend|workingday|"
    r"holiday|(day|week) ?of ?(week|month|year)"
)
_CALENDAR_NAME = re.compile(rf"(is )?({_PART})( name| number| num| no)?")
_ENDS_LIKE_ONE = re.compile(rf"(.* )?{_CALENDAR_NAME.pattern}")
_DAY_OF_WEEK = re.compile(
    r"(.* )?(dow|weekday|wday|day ?of ?week)( number| num| no| sin| cos)?|(is )?weekend"
)


def words(name: str) -> list[str]:
    """`userId`, `user_id` and `USER ID` agree."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def encodes_date(name: str, column: Column, times: Integers | None) -> bool:
    """A slowly moving measurement also changes once a day at most, so that alone is never enough."""
    spoken = " ".join(words(name))
    # A shuffled file shows no runs, but few other things have such a name and so few values.
    if times is None and _DAY_OF_WEEK.fullmatch(spoken) and _distinct(column) <= len(WEEKDAYS):
        return True
    if isinstance(column, Categories):
        column = column.compact()
        starts = {level[:3].lower() for level in column.levels if level != MISSING}
        if _ENDS_LIKE_ONE.fullmatch(spoken) and (starts <= set(MONTHS) or starts <= set(WEEKDAYS)):
            return times is None or _changes_only_daily(column.codes, times)
        values = column.codes.astype(np.float64)
    else:
        values = np.nan_to_num(column, nan=0, posinf=0, neginf=0)
        if (values != np.rint(values)).any():
            return False
    if times is None:
        in_runs = len(values) >= _LEAST_ROWS and np.count_nonzero(np.diff(values)) < len(values) / 10
        return bool(in_runs and _CALENDAR_NAME.fullmatch(spoken))
    if _CALENDAR_NAME.fullmatch(spoken) and _changes_only_daily(values, times):
        return True
    is_telling = _ENDS_LIKE_ONE.fullmatch(spoken) or (len(np.unique(values)) > 1 and values.max() > 2)
    return bool(is_telling) and not isinstance(column, Categories) and _is_part_of_date(values, times)


def _distinct(column: Column) -> int:
    if isinstance(column, Categories):
        return len(set(column.compact().levels) - {MISSING})
    return len(np.unique(column[np.isfinite(column)]))


def _changes_only_daily(values: np.ndarray, times: Integers) -> bool:
    """Whatever the time zone in which the day turns. With about a row a day, any column would pass."""
    order = np.argsort(times, kind="stable")[np.count_nonzero(times == UNREADABLE) :]
    days = len(np.unique(times[order] // DAY))
    return len(order) >= 4 * days and int(np.count_nonzero(np.diff(values[order]))) <= 1.2 * days + 1


def _is_part_of_date(values: Floats, times: Integers) -> bool:
    values, times = values[times != UNREADABLE], times[times != UNREADABLE]
    if len(values) < _LEAST_ROWS:
        return False
    values, times = values[:: len(values) // 1000 + 1], times[:: len(values) // 1000 + 1]
    parts = np.array([_parts(times + shift * HOUR) for shift in (-12, 0, 14)])
    return bool(((parts == values).any(axis=0).mean(axis=1) > 0.99).any())


def _parts(times: Integers) -> list[Integers]:
    days = (times // DAY).astype("datetime64[D]")
    months, years = days.astype("datetime64[M]"), days.astype("datetime64[Y]")
    year, month = years.astype(np.int64) + 1970, months.astype(np.int64) % 12 + 1
    day, day_of_year = (days - months).astype(np.int64) + 1, (days - years).astype(np.int64) + 1
    weekdays = [(times // DAY + thursday) % 7 + first for thursday in (3, 4) for first in (0, 1)]
    return [year, month, day, day_of_year, year * 100 + month, year * 10000 + month * 100 + day, *weekdays]
