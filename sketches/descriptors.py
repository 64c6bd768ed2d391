"""What is read of a free text: its length, and its mix of letters, digits and scripts."""

import string
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sketches.columns import INVALID, Vectors

_SCRIPTS = {
    "Greek": [(0x370, 0x400), (0x1F00, 0x2000)],
    "Cyrillic": [(0x400, 0x530)],
    "Hebrew": [(0x590, 0x600)],
    "Arabic": [(0x600, 0x700), (0x750, 0x780), (0xFB50, 0xFE00), (0xFE70, 0xFEFF)],
    "Indic": [(0x900, 0xE00)],
    "Thai": [(0xE00, 0xE80)],
    "Korean": [(0x1100, 0x1200), (0x3130, 0x3190), (0xAC00, 0xD7B0)],
    "Chinese or Japanese": [(0x3040, 0x3100), (0x3400, 0xA000), (0xFF66, 0xFFA0)],
}
_SPACE, _CONTROL, _DIGIT, _SYMBOL, _SMALL, _CAPITAL, _ACCENTED, _OTHER, _FIRST_SCRIPT = range(9)
_CLASSES = _FIRST_SCRIPT + len(_SCRIPTS)

MIXES = (
    "plain Latin",
    "in capitals",
    "accented Latin",
    "Latin with many digits",
    "Latin with many symbols",
    "mostly digits",
    "mostly symbols",
    "in some other script",
    *(f"in {script} script" for script in _SCRIPTS),
)
"""References hold these names, and a text must keep its mix: change neither."""
GARBLED = len(MIXES)

_READ = 500
"""Characters. The mix is that of a text's beginning, so a long one costs no more."""
_TEXTS_AT_ONCE = 2000


def descriptors(values: Sequence[object]) -> Vectors:
    """By row: the length, and the place in `MIXES`. NaN for an empty text, and infinity for what is none."""
    texts = [value.strip() if type(value) is str else _as_text(value) for value in values]
    found = np.empty((len(texts), 2), np.float32)
    found[:, 0] = np.fromiter(map(len, texts), np.int64, len(texts))
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        found[start : start + _TEXTS_AT_ONCE, 1] = _mixes(texts[start : start + _TEXTS_AT_ONCE])
    found[found[:, 0] == 0] = np.nan
    found[np.fromiter(map(INVALID.__eq__, texts), np.bool_, len(texts))] = np.inf
    return found


def _as_text(value: object) -> str:
    if value is None or value != value:  # A data frame's NaN.
        return ""
    return INVALID if isinstance(value, list | dict | bytes) else str(value).strip()


def _mixes(texts: list[str]) -> NDArray[np.intp]:
    heads = [text[:_READ] for text in texts]
    points = np.frombuffer("".join(heads).encode("utf-32-le", "surrogatepass"), "<u4")
    cells = np.repeat(np.arange(len(heads)) * _CLASSES, list(map(len, heads)))
    cells += _classes().take(points, mode="clip")
    counts = np.bincount(cells, minlength=len(heads) * _CLASSES).reshape(-1, _CLASSES).T
    marks, latin, others = counts[_CONTROL:].sum(axis=0), counts[_SMALL:_OTHER].sum(axis=0), counts[_OTHER:]
    rules = [
        (counts[_CONTROL] > 0.05 * marks, GARBLED),
        (counts[_DIGIT] > 0.5 * marks, MIXES.index("mostly digits")),
        (counts[_SYMBOL] > 0.5 * marks, MIXES.index("mostly symbols")),
        (2 * others.sum(axis=0) > latin, MIXES.index("in some other script") + others.argmax(axis=0)),
        (counts[_SYMBOL] > 0.2 * marks, MIXES.index("Latin with many symbols")),
        (counts[_DIGIT] > 0.1 * marks, MIXES.index("Latin with many digits")),
        (counts[_ACCENTED] > 0.01 * latin, MIXES.index("accented Latin")),
        (counts[_CAPITAL] > 0.8 * latin, MIXES.index("in capitals")),
    ]
    return np.select([holds for holds, _ in rules], [mix for _, mix in rules])


@cache
def _classes() -> NDArray[np.uint8]:
    """By code point, from fixed blocks, which no new Unicode changes. The last is for emoji and beyond."""
    classes = np.full(0x10001, _SYMBOL, np.uint8)
    blocks = {
        _CONTROL: [(0, 0x20), (0x7F, 0xA0), (0xD800, 0xE000), (0xFFFD, 0xFFFE)],
        _OTHER: [(0x250, 0x2000), (0xA000, 0xAC00)],
        _ACCENTED: [(0xC0, 0xD7), (0xD8, 0xF7), (0xF8, 0x250), (0x300, 0x370), (0x1E00, 0x1F00)],
        **dict(enumerate(_SCRIPTS.values(), _FIRST_SCRIPT)),
    }
    for kind, ranges in blocks.items():
        for first, stop in ranges:
            classes[first:stop] = kind
    ascii_ = string.whitespace + "\xa0\u3000", string.digits, string.ascii_lowercase, string.ascii_uppercase
    for kind, characters in zip((_SPACE, _DIGIT, _SMALL, _CAPITAL), ascii_, strict=True):
        classes[list(map(ord, characters))] = kind
    return classes
