"""What the values of a sampled column are: numbers, categories, times, texts or vectors."""

import re
import unicodedata
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
from pyarrow import types

from consumer.decode.timestamps import UNREADABLE, from_digits, instants
from consumer.times import parse_instant
from driftgauge.columns.calendar import words
from driftgauge.files.cells import WHOLE_FLOATS, as_categories, is_span, is_text, starts_with_number
from driftgauge.files.dataset import Dataset
from driftgauge.files.dates import SERIALS, are_hours, looks_like_date
from driftgauge.files.lists import first_values, is_list, may_hold_vectors
from driftgauge.files.source import RawCells
from sketches.columns import INVALID, MISSING_SPELLINGS, FeatureKind, Floats, numbers
from sketches.durations import is_plainly_duration, spelled_seconds
from sketches.meaning import PLAIN, Meaning, instant_name, is_widened_half
from sketches.vectors import are_embeddings, usual_width

_ID_WORDS = {"id", "uuid", "guid", "key", "pk", "hash"}
_ROW_NAME = re.compile(r"index|idx|row( (no|nr|num|number))?|(unnamed|index level|level) \d+|column 1")
_TIME_WORDS = {"ts", "time", "timestamp", "date", "datetime", "at", "epoch", "created", "updated"}
PLAUSIBLE_TIMES = parse_instant("1990-01-01"), parse_instant("2100-01-01")
_FLAG = r"(?i)^\s*(true|false)\s*$"
_CODE = r"^\s*0\d+\d\s*$"
_IDEOGRAPH = re.compile("[\u0e00-\u0e7f\u3040-\u9fff]")
_TOO_MANY_FOR_CATEGORIES = 2000
MANY = 50
"""Fewer values than this cannot show that a column is unique."""


class ColumnProfile:
    """One column of the sample."""

    def __init__(self, data: Dataset, name: str) -> None:
        self.data, self.name = data, name
        self.cells, self._words = data.sample.columns[name], words(name)

    @cached_property
    def kind(self) -> FeatureKind:
        if is_list(self.cells) or (may_hold_vectors(self.cells) and are_embeddings(first_values(self.cells))):
            return "embedding"
        if types.is_boolean(self.cells.type) or not self.is_numbers:
            return "text" if self._is_free_text else "categorical"
        is_code = self.is_named_like_id or self._is_long_digits
        return "categorical" if self.is_whole and is_code and not self.is_durations else "numeric"

    def meaning(self, kind: FeatureKind) -> Meaning:
        """How a reference is to read this column as that kind."""
        if kind == "embedding":
            return Meaning(width=usual_width(first_values(self.cells, 100)))
        if kind == "text":
            return PLAIN
        if self.is_durations:
            return Meaning("seconds")
        if kind == "categorical" and self._is_instants:
            return Meaning("instant")
        if kind == "categorical":
            return Meaning("text") if self.data.has_nulls and is_text(self.cells) else PLAIN
        some = self.data.numbers(self.name, self._spread(200))
        is_widened = is_widened_half(some[np.isfinite(some)])
        return Meaning("half") if types.is_float16(self.cells.type) or is_widened else PLAIN

    @property
    def is_classes(self) -> bool:
        """Whether a model that writes this column picks a class, as against a quantity."""
        return self.kind == "categorical" or (self.is_whole and len(np.unique(self.valid)) <= 20)

    @property
    def is_named_like_index(self) -> bool:
        return bool(_ROW_NAME.fullmatch(" ".join(self._words)))

    @cached_property
    def is_named_like_id(self) -> bool:
        is_prefixed = self._words[:1] == ["id"] and not self._words[-1].isdecimal()
        return bool(self.is_named_like_index or is_prefixed or _ID_WORDS.intersection(self._words[-1:]))

    @cached_property
    def is_time(self) -> bool:
        if self.kind == "embedding":
            return False
        if self.is_durations or types.is_temporal(self.cells.type):
            return not self.is_durations
        if not self.is_numbers or (self.kind == "categorical" and not self._is_long_digits):
            texts = list(self.levels)[:: len(self.levels) // 100 + 1]
            dated = sum(looks_like_date(text) or _is_iso(text) for text in texts)
            return dated > 0.8 * len(texts)
        if not len(self.valid):
            return False
        is_named = bool(_TIME_WORDS & set(self._words))
        is_spelled = self.is_whole and (from_digits(self.valid[:200]) != UNREADABLE).mean() > 0.99
        if (is_spelled or are_hours(self.valid)) and (is_named or len(np.unique(self.valid)) > 5):
            return True
        if is_named or (self.valid.min() > 9e8 and self.rises):
            low, high = np.quantile(self.valid, [0.01, 0.99])
            as_days = SERIALS[0] <= low <= high <= SERIALS[1]
            as_instants = instants(np.array([low, high]))
            is_epoch = PLAUSIBLE_TIMES[0] < as_instants.min() and as_instants.max() < PLAUSIBLE_TIMES[1]
            return bool(is_epoch or (as_days and {"date", "day"} & set(self._words)))
        return False

    def near_twins(self) -> tuple[str, str] | None:
        """Two categories that differ only in case, width or a last period. A model tells them apart too."""
        first: dict[str, str] = {}
        for level in self.levels if len(self.levels) <= MANY else ():
            twin = first.setdefault(unicodedata.normalize("NFKC", level).casefold().removesuffix("."), level)
            if twin != level:
                return twin, level
        return None

    def _spread(self, most: int) -> RawCells:
        """Some values from all over the sample, which may be sorted."""
        present = self.cells.drop_null()
        return present.take(np.arange(0, len(present), len(present) // most + 1))

    @cached_property
    def _is_free_text(self) -> bool:
        """Many different values of several words each. Some scripts put no spaces between theirs."""
        if not is_text(self.cells) or self.is_named_like_id:
            return False
        present = self.cells.drop_null()
        texts = present.unique().to_pylist()
        if len(texts) < MANY or len(texts) < min(0.3 * len(present), _TOO_MANY_FOR_CATEGORIES):
            return False
        some = texts[:: len(texts) // 500 + 1]
        return sum(text.count(" ") + len(_IDEOGRAPH.findall(text)) / 3 for text in some) >= 3 * len(some)

    @cached_property
    def levels(self) -> dict[str, int]:
        return as_categories(self.cells, self.meaning("categorical")).level_counts()

    @cached_property
    def numbers(self) -> Floats:
        return self.data.numbers(self.name, self.cells, Meaning("seconds") if self.is_durations else PLAIN)

    @cached_property
    def is_durations(self) -> bool:
        """Or times of day."""
        if not is_text(self.cells) or starts_with_number(self.cells):
            return is_span(self.cells)
        texts = [text for text in self._spread(100).to_pylist() if text.strip() not in MISSING_SPELLINGS]
        if all(spelled_seconds(text) is None for text in texts[:10]):
            return False
        spelled = sum(spelled_seconds(text) is not None for text in texts)
        return spelled > 0.9 * len(texts) and any(map(is_plainly_duration, texts))

    @cached_property
    def _is_instants(self) -> bool:
        """Or dates."""
        if not is_text(self.cells):
            return bool(types.is_temporal(self.cells.type))
        texts = [text for text in self._spread(20).to_pylist() if text.strip() not in MISSING_SPELLINGS]
        return bool(texts) and all(map(instant_name, texts))

    @cached_property
    def _is_long_digits(self) -> bool:
        """Whole numbers that a float cannot tell from their neighbours: they name, and measure nothing."""
        if types.is_floating(self.cells.type) or not (np.abs(self.valid) > WHOLE_FLOATS).sum() * 2 > len(
            self.valid
        ):
            return False
        return not is_text(self.cells) or not pc.match_substring_regex(self.cells, "[.eE]").true_count

    @cached_property
    def valid(self) -> Floats:
        return self.numbers[np.isfinite(self.numbers)]

    @cached_property
    def is_numbers(self) -> bool:
        """Numbers with a few bad cells are. Flags, codes with leading zeros and ranks among words are not."""
        if self.is_durations:
            return True
        if not is_text(self.cells):
            return not types.is_temporal(self.cells.type) and not types.is_boolean(self.cells.type)
        spread = self._spread(1000)
        flags, codes = (pc.match_substring_regex(spread, form).true_count for form in (_FLAG, _CODE))
        is_padded = codes and len(pc.utf8_length(spread).unique()) == 1
        if flags > 0.02 * len(spread) or codes > 0.02 * len(spread) or is_padded:
            return False
        is_bad = np.isinf(self.numbers)
        bad = as_categories(self.cells.filter(is_bad)).tolist() if is_bad.any() else []
        bad = [text for text in bad if text != INVALID and text[0] != "#" and "inf" not in text.lower()]
        if len(bad) * 20 <= (good := len(self.valid)):
            return good > 0
        return len(bad) <= good and len(set(bad)) * 5 <= len(np.unique(self.valid))

    @cached_property
    def is_whole(self) -> bool:
        return bool((self.valid == np.rint(self.valid)).all())

    @cached_property
    def rises(self) -> bool:
        return len(self.valid) >= MANY and bool((np.diff(self.valid) > 0).all())


def _is_iso(text: str) -> bool:
    return bool(len(text) >= 10 and np.isinf(numbers([text])[0]) and instants([text])[0] != UNREADABLE)
