"""From raw cells to columns. Arrow does what is plain; every other value is read by `sketches.columns`."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from consumer.decode.rows import identifiers
from driftgauge.files.source import RawCells
from sketches.columns import INVALID, MISSING, MISSING_SPELLINGS, Categories, Floats, is_null
from sketches.meaning import PLAIN, Meaning, half_decimals

_PLAIN_NUMBER = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$"
WHOLE_FLOATS = 2**53
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def is_text(cells: RawCells) -> bool:
    return bool(types.is_string(cells.type) or types.is_dictionary(cells.type))


def starts_with_number(cells: RawCells) -> bool:
    """Of text: a quick look that spares the columns of a wide CSV a closer one."""
    return bool(len(cells) and re.match(_PLAIN_NUMBER, cells[0].as_py() or ""))


def is_span(cells: RawCells) -> bool:
    return bool(types.is_duration(cells.type) or types.is_time(cells.type))


def ordinary(cells: RawCells, meaning: Meaning = PLAIN) -> RawCells:
    """Half precision, durations and times of day as numbers or text, by what the reference makes of them."""
    if types.is_float16(cells.type) and meaning.form != "stored":
        return pa.array(half_decimals(np.asarray(cells)), mask=np.asarray(cells.is_null()))
    if is_span(cells) and (meaning.form == "seconds" or types.is_duration(cells.type)):
        counts = cells.view(pa.int32() if types.is_time32(cells.type) else pa.int64())
        is_seconds = meaning.form == "seconds"
        return (
            pa.array(_floats(counts) / _PER_SECOND[cells.type.unit], from_pandas=True)
            if is_seconds
            else counts
        )
    if types.is_float16(cells.type):
        return cells.cast(pa.float32())
    return cells.cast(pa.string()) if is_span(cells) else cells


def decoded(cells: RawCells) -> RawCells:
    return cells.dictionary_decode() if types.is_dictionary(cells.type) else cells


def distinct(cells: RawCells) -> tuple[list[Any], NDArray[np.int32]]:
    """The values that occur, with None last, and each row's position among them."""
    if getattr(cells.type, "tz", None):  # The file's zone may be unknown here, and the instant is the same.
        cells = cells.view(pa.timestamp(cells.type.unit, "UTC"))
    if types.is_temporal((cells := ordinary(cells)).type):
        cells = cells.cast(pa.string())
    if types.is_null(cells.type):
        return [None], np.zeros(len(cells), np.int32)
    if types.is_dictionary(cells.type) and len(cells.dictionary) > len(cells):
        cells = cells.dictionary_decode()
    encoded = cells.dictionary_encode()
    codes = encoded.indices.cast(pa.int32())
    if codes.null_count:
        codes = codes.fill_null(len(encoded.dictionary))
    return [*encoded.dictionary.to_pylist(), None], np.asarray(codes)


def as_categories(cells: RawCells, meaning: Meaning = PLAIN) -> Categories:
    values, codes = distinct(ordinary(cells, meaning))
    return Categories(codes, meaning.levels(values))


def as_identifiers(cells: RawCells) -> NDArray[np.uint64]:
    if types.is_integer(cells.type):  # Arrow spells them as `category` does, and far faster.
        return identifiers(cells.cast(pa.string()).fill_null(MISSING).to_pylist())
    values, codes = distinct(cells)
    return identifiers(values)[codes]


def as_numbers(
    cells: RawCells,
    respell: Callable[[str], str] = str,
    meaning: Meaning = PLAIN,
    *,
    trust_points: bool = True,
) -> Floats:
    """`respell` rewrites the texts that are not plain numbers: all of them, unless points can be trusted."""
    if types.is_temporal((cells := ordinary(cells, meaning)).type):
        return np.where(np.asarray(cells.is_valid()), np.inf, np.nan)
    if not is_text(cells):
        return meaning.rounded(_floats(cells))
    if types.is_dictionary(cells.type) or not trust_points:
        return _read_each(cells, respell, meaning)
    with suppress(pa.ArrowInvalid):  # Looking for the words for "missing" costs as much as the cast.
        return meaning.rounded(_parsed(cells))
    missing = pc.is_in(cells, pa.array(MISSING_SPELLINGS))
    cells = pc.if_else(missing, None, cells) if missing.true_count else cells
    try:
        return meaning.rounded(_parsed(cells))
    except pa.ArrowInvalid:
        plain = pc.match_substring_regex(cells, _PLAIN_NUMBER).fill_null(True)
    values = _floats(pc.if_else(plain, cells, None)).copy()
    values[~np.asarray(plain)] = _read_each(cells.filter(pc.invert(plain)), respell, meaning)
    return meaning.rounded(values)


def as_raw(cells: RawCells, meaning: Meaning, read: Floats | None = None) -> NDArray[np.object_]:
    """Values for a JSON message. Texts that were `read` as numbers become numbers; the others stay."""
    if not is_text(cells := ordinary(cells, meaning)) and not types.is_temporal(cells.type):
        raw = np.fromiter(cells.to_pylist(), object, len(cells))
        raw[np.isinf(_floats(cells))] = "Infinity"  # JSON has none, and null would read as missing.
        return raw
    values, codes = distinct(cells)
    nulls = MISSING_SPELLINGS - meaning.kept_words
    raw = np.array([None if value in nulls else value for value in values], object)[codes]
    if read is not None:
        whole = (np.abs(read) < WHOLE_FLOATS) & (read == np.rint(read))
        raw[np.isfinite(read)] = read[np.isfinite(read)]
        raw[whole] = read[whole].astype(np.int64)
    return raw


def as_text_cells(values: Iterable[object]) -> RawCells:
    """Text can hold a mix of types, and each value is still read as what it was."""

    def text(value: object) -> bytes | None:
        if isinstance(value, dict | list | np.ndarray) or (isinstance(value, float) and np.isinf(value)):
            value = INVALID
        return None if is_null(value) else str(value).encode(errors="replace")

    return pa.array(list(map(text, values)), pa.string())


def _floats(cells: RawCells) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False))


def _parsed(texts: RawCells) -> Floats:
    _floats(texts[:100])  # A cast that fails is slow, so a column of words is found out early.
    return _floats(texts)


def _read_each(cells: RawCells, respell: Callable[[str], str], meaning: Meaning) -> Floats:
    values, codes = distinct(cells)
    return meaning.numbers([value and respell(value) for value in values])[codes]
