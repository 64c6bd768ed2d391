"""Which columns of a data set are features, and why the others are not worth watching."""

import re
from collections.abc import Collection

import numpy as np
from pyarrow import types

from consumer.decode.sparse import MEMBERS
from consumer.decode.timestamps import UNREADABLE, instants
from driftgauge.columns.calendar import encodes_date
from driftgauge.columns.profile import MANY, ColumnProfile
from driftgauge.files.cells import as_categories
from driftgauge.files.dataset import Dataset
from driftgauge.files.lists import is_list
from driftgauge.files.source import quoted, shared_names
from sketches.building import EMPTY
from sketches.columns import INVALID, FeatureKind, Integers

A_TIME = "a date or a time"
AN_ID = "an id"
A_ROW_NUMBER = "a row number"
AN_INDEX = "the index of a data frame"
A_NAMESAKE = "shares its name with another column"
THE_DATE = "only encodes the date"
UNREADABLE_VALUES = "holds lists, objects or very long texts"

_NEVER_FEATURES = EMPTY, A_TIME, AN_INDEX, A_NAMESAKE, UNREADABLE_VALUES
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__")
_WITH_UNIT = re.compile(r"[-+]?[\d.,]+ ?[^\d\s.,][^\d]{0,11}")


def infer_columns(
    data: Dataset, names: Collection[str], timestamp: str | None = None, others: int = 0
) -> tuple[dict[str, FeatureKind], dict[str, str]]:
    """Each feature's kind, and why the rest are left out. The user has named `others` more features."""
    profiles = [ColumnProfile(data, name) for name in names]
    times = _sampled_times(data, timestamp, profiles)
    reasons = {profile.name: _reason_to_leave_out(profile, times) for profile in profiles}
    features = others + list(reasons.values()).count(None)
    for profile in profiles:
        # Beside few features or none, what looks like an id is more likely the very thing to compare.
        needed = 2 if reasons[profile.name] == A_ROW_NUMBER and not profile.is_named_like_id else 1
        if features < needed and reasons[profile.name] not in _NEVER_FEATURES:
            reasons[profile.name] = None
    kinds = {profile.name: profile.kind for profile in profiles if reasons[profile.name] is None}
    return kinds, {name: reason for name, reason in reasons.items() if reason}


def columns_of(data: Dataset) -> list[str]:
    """All but the traces of a stray separator, of a value nested in only some rows, or of a wrapping."""
    filled = {name: len(cells) - cells.null_count for name, cells in data.sample.columns.items()}
    traces = {name for name in filled if name.startswith("(column ") and not filled[name]}
    for name in filled if data.is_nested else ():
        holder = name.rpartition(".")[0]
        if holder in filled and not filled[holder]:
            traces.add(holder)
        elif holder in filled and filled[name] * 20 < filled[holder]:
            traces.add(name)
        elif holder in filled and name in data.embedded and filled[name] * 2 > filled[holder]:
            traces.add(holder)
    vectors = [n.removesuffix(".values.0") for n in filled if n.endswith(".values.0")]
    vectors += [name for name in filled if f"{name}.values" in filled and is_list(data.sample.columns[name])]
    vectors = [name for name in vectors if f"{name}.0" in filled or (name in filled and name not in traces)]
    members = tuple(f"{name}.{member}." for name in vectors for member in MEMBERS)
    return [name for name in filled if name not in traces and not f"{name}.".startswith(members)]


def _reason_to_leave_out(column: ColumnProfile, times: Integers | None) -> str | None:
    if shared_names([column.name]):
        return A_NAMESAKE
    if column.cells.null_count == len(column.cells):
        return None if _is_rare(column) else EMPTY
    if column.is_time:
        return A_TIME
    if _INDEX_NAME.fullmatch(column.name):
        return AN_INDEX
    if column.kind in ("embedding", "text") or column.is_durations:
        return None
    if column.is_numbers and column.is_whole and _counts_rows(column):
        return A_ROW_NUMBER
    if column.kind == "categorical" and (reason := _too_many_values(column)):
        return reason
    values = column.numbers if column.kind == "numeric" else as_categories(column.cells)
    return THE_DATE if encodes_date(column.name, values, times) else None


def _is_rare(column: ColumnProfile) -> bool:
    """Empty in the sample, but perhaps not in the file. Building the reference will tell."""
    return len(column.cells) < column.data.sample.rows and not types.is_null(column.cells.type)


def _too_many_values(column: ColumnProfile) -> str | None:
    present, levels = sum(column.levels.values()), len(column.levels)
    if not present:
        return UNREADABLE_VALUES if INVALID in as_categories(column.cells).levels else EMPTY
    if column.is_named_like_id and levels > 0.5 * present and levels > 10:
        return AN_ID
    if levels < MANY:
        return None
    if sum(bool(_WITH_UNIT.fullmatch(text)) for text in column.levels) > 0.9 * levels > 0.2 * present:
        return f"numbers with a unit, such as {quoted(next(iter(column.levels)))}: remove the unit"
    return f"{AN_ID}: nearly every value is different" if levels > 0.95 * present else None


def _counts_rows(column: ColumnProfile) -> bool:
    """Each value occurs once, and they rise with the rows, or fill their range as after a shuffle."""
    if len(column.valid) < max(len(column.cells), 2) or len(np.unique(column.valid)) < len(column.valid):
        return False
    fill = column.data.sample.rows / (np.ptp(column.valid) + 1)
    if column.is_named_like_id:
        return bool(fill > 0.5 and column.is_named_like_index)
    return len(column.valid) >= MANY and bool(0.99 < fill < 1.01 or (column.rises and fill > 0.1))


def _sampled_times(data: Dataset, timestamp: str | None, profiles: list[ColumnProfile]) -> Integers | None:
    """By the column that was named, or else by the only one that plainly holds times."""
    if timestamp:
        return data.times(timestamp, data.sample.columns[timestamp])
    clocks = [data.sample.columns[profile.name] for profile in profiles if profile.is_time]
    if len(clocks) != 1:
        return None
    column = as_categories(clocks[0])
    times = instants(list(column.levels))[column.codes]
    return times if (times != UNREADABLE).mean() > 0.9 else None
