"""What each column of a data set is: a numeric feature, a categorical one, or nothing worth watching."""

import re
import unicodedata
from collections.abc import Collection
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
from pyarrow import types

from consumer.decode.sparse import MEMBERS
from consumer.decode.timestamps import UNREADABLE, from_digits, instants
from consumer.times import parse_instant
from driftgauge.columns.calendar import encodes_date, words
from driftgauge.files.cells import WHOLE_FLOATS, as_categories, is_span, is_text, starts_with_number
from driftgauge.files.dataset import Dataset
from driftgauge.files.dates import SERIALS, are_hours, looks_like_date
from driftgauge.files.lists import first_values, is_list, may_hold_vectors
from driftgauge.files.source import RawCells, quoted, shared_names
from sketches.building import EMPTY
from sketches.columns import INVALID, MISSING_SPELLINGS, FeatureKind, Floats, Integers, numbers
from sketches.durations import is_plainly_duration, spelled_seconds
from sketches.meaning import PLAIN, Meaning, instant_name, is_widened_half
from sketches.vectors import are_embeddings, usual_width

A_TIME = "a date or a time"
AN_ID = "an id"
A_ROW_NUMBER = "a row number"
AN_INDEX = "the index of a data frame"
A_NAMESAKE = "shares its name with another column"
THE_DATE = "only encodes the date"
UNREADABLE_VALUES = "holds lists, objects or very long texts"

_NEVER_FEATURES = EMPTY, A_TIME, AN_INDEX, A_NAMESAKE, UNREADABLE_VALUES
_ID_WORDS = {"id", "uuid", "guid", "key", "pk", "hash"}
_ROW_NAME = re.compile(r"index|idx|row( (no|nr|num|number))?|(unnamed|index level|level) \d+|column 1")
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__")
_TIME_WORDS = {"ts", "time", "timestamp", "date", "datetime", "at", "epoch", "created", "updated"}
PLAUSIBLE_TIMES = parse_instant("1990-01-01"), parse_instant("2100-01-01")
_WITH_UNIT = re.compile(r"[-+]?[\d.,]+ ?[^\d\s.,][^\d]{0,11}")
_FLAG = r"(?i)^\s*(true|false)\s*$"
_CODE = r"^\s*0\d+\d\s*$"
_IDEOGRAPH = re.compile("[\u0e00-\u0e7f\u3040-\u9fff]")
_TOO_MANY_FOR_CATEGORIES = 2000
_MANY = 50
"""Fewer values than this cannot show that a column is unique."""


def infer_columns(
    data: Dataset, names: Collection[str], timestamp: str | None = None, others: int = 0
) -> tuple[dict[str, FeatureKind], dict[str, str]]:
    """Each feature's kind, and why the rest are left out. The user has named `others` more features."""
    profiles = [ColumnProfile(data, name) for name in names]
    times = _sampled_times(data, timestamp, profiles)
    reasons = {profile.name: profile.reason_to_leave_out(times) for profile in profiles}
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


class ColumnProfile:
    """One column of the sample."""

    def __init__(self, data: Dataset, name: str) -> None:
        self.data, self.name = data, name
        self._cells, self._words = data.sample.columns[name], words(name)

    @cached_property
    def kind(self) -> FeatureKind:
        if is_list(self._cells) or (
            may_hold_vectors(self._cells) and are_embeddings(first_values(self._cells))
        ):
            return "embedding"
        if types.is_boolean(self._cells.type) or not self._is_numbers:
            return "text" if self._is_free_text else "categorical"
        is_code = self.is_named_like_id or self._is_long_digits
        return "categorical" if self._is_whole and is_code and not self._is_durations else "numeric"

    def meaning(self, kind: FeatureKind) -> Meaning:
        """How a reference is to read this column as that kind."""
        if kind == "embedding":
            return Meaning(width=usual_width(first_values(self._cells, 100)))
        if kind == "text":
            return PLAIN
        if self._is_durations:
            return Meaning("seconds")
        if kind == "categorical" and self._is_instants:
            return Meaning("instant")
        if kind == "categorical":
            return Meaning("text") if self.data.has_nulls and is_text(self._cells) else PLAIN
        some = self.data.numbers(self.name, self._spread(200))
        is_widened = is_widened_half(some[np.isfinite(some)])
        return Meaning("half") if types.is_float16(self._cells.type) or is_widened else PLAIN

    @property
    def is_classes(self) -> bool:
        """Whether a model that writes this column picks a class, as against a quantity."""
        return self.kind == "categorical" or (self._is_whole and len(np.unique(self._valid)) <= 20)

    @cached_property
    def is_named_like_id(self) -> bool:
        is_index = _ROW_NAME.fullmatch(" ".join(self._words))
        is_prefixed = self._words[:1] == ["id"] and not self._words[-1].isdecimal()
        return bool(is_index or is_prefixed or _ID_WORDS.intersection(self._words[-1:]))

    @cached_property
    def is_time(self) -> bool:
        if self.kind == "embedding":
            return False
        if self._is_durations or types.is_temporal(self._cells.type):
            return not self._is_durations
        if not self._is_numbers or (self.kind == "categorical" and not self._is_long_digits):
            texts = list(self._levels)[:: len(self._levels) // 100 + 1]
            dated = sum(looks_like_date(text) or _is_iso(text) for text in texts)
            return dated > 0.8 * len(texts)
        if not len(self._valid):
            return False
        is_named = bool(_TIME_WORDS & set(self._words))
        is_spelled = self._is_whole and (from_digits(self._valid[:200]) != UNREADABLE).mean() > 0.99
        if (is_spelled or are_hours(self._valid)) and (is_named or len(np.unique(self._valid)) > 5):
            return True
        if is_named or (self._valid.min() > 9e8 and self._rises):
            low, high = np.quantile(self._valid, [0.01, 0.99])
            as_days = SERIALS[0] <= low <= high <= SERIALS[1]
            as_instants = instants(np.array([low, high]))
            is_epoch = PLAUSIBLE_TIMES[0] < as_instants.min() and as_instants.max() < PLAUSIBLE_TIMES[1]
            return bool(is_epoch or (as_days and {"date", "day"} & set(self._words)))
        return False

    def near_twins(self) -> tuple[str, str] | None:
        """Two categories that differ only in case, width or a last period. A model tells them apart too."""
        first: dict[str, str] = {}
        for level in self._levels if len(self._levels) <= _MANY else ():
            twin = first.setdefault(unicodedata.normalize("NFKC", level).casefold().removesuffix("."), level)
            if twin != level:
                return twin, level
        return None

    def reason_to_leave_out(self, times: Integers | None) -> str | None:
        if shared_names([self.name]):
            return A_NAMESAKE
        if self._cells.null_count == len(self._cells):
            return None if self._is_rare else EMPTY
        if self.is_time:
            return A_TIME
        if _INDEX_NAME.fullmatch(self.name):
            return AN_INDEX
        if self.kind in ("embedding", "text") or self._is_durations:
            return None
        if self._is_numbers and self._is_whole and self._counts_rows:
            return A_ROW_NUMBER
        if self.kind == "categorical" and (reason := self._too_many_values()):
            return reason
        values = self._numbers if self.kind == "numeric" else as_categories(self._cells)
        return THE_DATE if encodes_date(self.name, values, times) else None

    @property
    def _is_rare(self) -> bool:
        """Empty in the sample, but perhaps not in the file. Building the reference will tell."""
        return len(self._cells) < self.data.sample.rows and not types.is_null(self._cells.type)

    def _spread(self, most: int) -> RawCells:
        """Some values from all over the sample, which may be sorted."""
        present = self._cells.drop_null()
        return present.take(np.arange(0, len(present), len(present) // most + 1))

    def _too_many_values(self) -> str | None:
        present, levels = sum(self._levels.values()), len(self._levels)
        if not present:
            return UNREADABLE_VALUES if INVALID in as_categories(self._cells).levels else EMPTY
        if self.is_named_like_id and levels > 0.5 * present and levels > 10:
            return AN_ID
        if levels < _MANY:
            return None
        if sum(bool(_WITH_UNIT.fullmatch(text)) for text in self._levels) > 0.9 * levels > 0.2 * present:
            return f"numbers with a unit, such as {quoted(next(iter(self._levels)))}: remove the unit"
        return f"{AN_ID}: nearly every value is different" if levels > 0.95 * present else None

    @cached_property
    def _is_free_text(self) -> bool:
        """Many different values of several words each. Some scripts put no spaces between theirs."""
        if not is_text(self._cells) or self.is_named_like_id:
            return False
        present = self._cells.drop_null()
        texts = present.unique().to_pylist()
        if len(texts) < _MANY or len(texts) < min(0.3 * len(present), _TOO_MANY_FOR_CATEGORIES):
            return False
        some = texts[:: len(texts) // 500 + 1]
        return sum(text.count(" ") + len(_IDEOGRAPH.findall(text)) / 3 for text in some) >= 3 * len(some)

    @cached_property
    def _levels(self) -> dict[str, int]:
        return as_categories(self._cells, self.meaning("categorical")).level_counts()

    @cached_property
    def _numbers(self) -> Floats:
        return self.data.numbers(self.name, self._cells, Meaning("seconds") if self._is_durations else PLAIN)

    @cached_property
    def _is_durations(self) -> bool:
        """Or times of day."""
        if not is_text(self._cells) or starts_with_number(self._cells):
            return is_span(self._cells)
        texts = [text for text in self._spread(100).to_pylist() if text.strip() not in MISSING_SPELLINGS]
        if all(spelled_seconds(text) is None for text in texts[:10]):
            return False
        spelled = sum(spelled_seconds(text) is not None for text in texts)
        return spelled > 0.9 * len(texts) and any(map(is_plainly_duration, texts))

    @cached_property
    def _is_instants(self) -> bool:
        """Or dates."""
        if not is_text(self._cells):
            return bool(types.is_temporal(self._cells.type))
        texts = [text for text in self._spread(20).to_pylist() if text.strip() not in MISSING_SPELLINGS]
        return bool(texts) and all(map(instant_name, texts))

    @cached_property
    def _is_long_digits(self) -> bool:
        """Whole numbers that a float cannot tell from their neighbours: they name, and measure nothing."""
        if types.is_floating(self._cells.type) or not (np.abs(self._valid) > WHOLE_FLOATS).sum() * 2 > len(
            self._valid
        ):
            return False
        return not is_text(self._cells) or not pc.match_substring_regex(self._cells, "[.eE]").true_count

    @cached_property
    def _valid(self) -> Floats:
        return self._numbers[np.isfinite(self._numbers)]

    @cached_property
    def _is_numbers(self) -> bool:
        """Numbers with a few bad cells are. Flags, codes with leading zeros and ranks among words are not."""
        if self._is_durations:
            return True
        if not is_text(self._cells):
            return not types.is_temporal(self._cells.type) and not types.is_boolean(self._cells.type)
        spread = self._spread(1000)
        flags, codes = (pc.match_substring_regex(spread, form).true_count for form in (_FLAG, _CODE))
        is_padded = codes and len(pc.utf8_length(spread).unique()) == 1
        if flags > 0.02 * len(spread) or codes > 0.02 * len(spread) or is_padded:
            return False
        is_bad = np.isinf(self._numbers)
        bad = as_categories(self._cells.filter(is_bad)).tolist() if is_bad.any() else []
        bad = [text for text in bad if text != INVALID and text[0] != "#" and "inf" not in text.lower()]
        if len(bad) * 20 <= (good := len(self._valid)):
            return good > 0
        return len(bad) <= good and len(set(bad)) * 5 <= len(np.unique(self._valid))

    @cached_property
    def _is_whole(self) -> bool:
        return bool((self._valid == np.rint(self._valid)).all())

    @cached_property
    def _rises(self) -> bool:
        return len(self._valid) >= _MANY and bool((np.diff(self._valid) > 0).all())

    @cached_property
    def _counts_rows(self) -> bool:
        """Each value occurs once, and they rise with the rows, or fill their range as after a shuffle."""
        if len(self._valid) < max(len(self._cells), 2) or len(np.unique(self._valid)) < len(self._valid):
            return False
        fill = self.data.sample.rows / (np.ptp(self._valid) + 1)
        if self.is_named_like_id:
            return bool(fill > 0.5 and _ROW_NAME.fullmatch(" ".join(self._words)))
        return len(self._valid) >= _MANY and bool(0.99 < fill < 1.01 or (self._rises and fill > 0.1))


def _is_iso(text: str) -> bool:
    return bool(len(text) >= 10 and np.isinf(numbers([text])[0]) and instants([text])[0] != UNREADABLE)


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
