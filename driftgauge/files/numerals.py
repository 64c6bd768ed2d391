"""Numbers as spreadsheets write them: decimal commas, thousands marks, currency signs, accountants' minus."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cached_property, partial

import pyarrow.compute as pc

from consumer.errors import InputError
from driftgauge.files.cells import as_numbers, is_text
from driftgauge.files.source import RawCells, quoted
from sketches.columns import Floats
from sketches.meaning import Meaning

_ROWS_SEEN = 5000
_CLEAR_LEAD = 20
_LONGEST = 100
_GAPS = " \u00a0\u202f'\u2019"
_CURRENCY = "[$€£¥₹]"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–])?(?:{_CURRENCY}\s?)?(?P<inner>-)?(?P<digits>[\d.,][\d.,{_GAPS}]*?)"
    rf"(?P<exponent>[eE][-+]?\d+)?(?:\s?{_CURRENCY})?(?P<after>-)?(?(open)\))"
)
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other}{_GAPS}]\d{{2,3}})*[{other}{_GAPS}]\d{{3}})([{mark}]\d+)?"
    )
    for mark, other in (".,", ",.")
}
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NAMES = {"point": ".", "comma": ","}


class Numerals:
    """A column has one decimal mark: the one that its values prove, or else that of the other columns."""

    def __init__(
        self, head: Mapping[str, RawCells], separator: str, decimal: str | None, locate: Callable[[str], str]
    ) -> None:
        self._head, self._separator = head, separator
        self._declared = _NAMES.get(decimal or "")
        self._locate = locate
        self._proven: dict[str, str | None] = {}

    def read(self, name: str, cells: RawCells, meaning: Meaning) -> Floats:
        mark = self._declared or self._proof(name) or self._common_mark
        if mark is None and is_text(cells) and pc.match_substring(cells, ",").true_count:
            # Nothing near the top of the file tells, but these rows may.
            mark = self._proven[name] = _proven_mark(cells, len(cells))
        return as_numbers(cells, partial(self._respell, mark), meaning, trust_points=mark != ",")

    def has_commas(self, name: str) -> bool:
        """Whether a column has decimal commas as others do, and so is no mere list such as `1,2`."""
        if self._proof(name) != ",":
            return False
        return self._declared == "," or [self._proof(other) for other in self._head].count(",") > 1

    def _proof(self, name: str) -> str | None:
        if name not in self._proven:
            self._proven[name] = _proven_mark(self._head[name], _ROWS_SEEN) if name in self._head else None
        return self._proven[name]

    @cached_property
    def _common_mark(self) -> str | None:
        marks = set(map(self._proof, self._head)) - {None}
        # In a comma-separated file, `1,2` in one column is too little to make 1.250 a thousand in another.
        return marks.pop() if len(marks) == 1 and self._separator not in marks else None

    def _respell(self, mark: str | None, text: str) -> str:
        match = len(text) <= _LONGEST and _DRESSED.fullmatch(unicodedata.normalize("NFKC", text).strip())
        if not match:
            return text
        digits = match["digits"]
        if mark is None and "," in digits and _EITHER.fullmatch(digits):
            raise InputError(
                f"{self._locate(text)}: {quoted(text)} may be {digits.replace(',', '')} or "
                f"{digits.replace(',', '.')}. Name the decimal mark: --decimal point or --decimal comma"
            )
        mark = mark or "."
        if not _DIGITS[mark].fullmatch(digits):
            return text
        negative = match["open"] or match["inner"] or match["after"] or match["sign"] not in (None, "+")
        plain = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
        return f"{'-' if negative else ''}{plain}{match['exponent'] or ''}"


def _proven_mark(cells: RawCells, rows: int) -> str | None:
    """The mark that most of the telling values need. `1,234` tells nothing, and nor does a stray value."""
    if not is_text(cells):
        return None
    texts = cells[:rows].drop_null()
    votes = dict.fromkeys(_DIGITS, 0)
    for text in texts.filter(pc.match_substring_regex(texts, r"[.,]\d"))[:_ROWS_SEEN]:
        match = _DRESSED.fullmatch(text.as_py().strip()[:_LONGEST])
        fitting = [mark for mark, form in _DIGITS.items() if match and form.fullmatch(match["digits"])]
        if len(fitting) == 1:
            votes[fitting[0]] += 1
        if abs(votes["."] - votes[","]) >= _CLEAR_LEAD:
            break
    mark = max(votes, key=votes.__getitem__)
    return mark if votes[mark] > min(len(texts) // 200, _CLEAR_LEAD // 4) else None
