"""Parses JSON messages one by one, mends what real producers get wrong, and names what cannot be mended."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import numpy as np

from consumer.reading.decoding.chunks import Batch, Chunk
from consumer.reading.decoding.picking import Nodes, lengths
from consumer.reading.decoding.reasons import DEEPEST_NESTING, Reason

_Decode = Callable[[bytes], Any]
_REFUSALS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode

_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\1\1\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))

# A list is an invalid value in any column. The line break is illegal in a string, so parsing fails
# if one of these words stood in a string, and never gives an altered one.
_MISSING, _INVALID = b"\nnull", b"\n[]"
_ODD_NUMBER = re.compile(
    rb"""(?: "(?:[^"\\]++|\\.)*+" | [^"NI0-9-]++ | -?[0-9]{1,99}+(?:\.[0-9]++)?+(?![0-9eE]) )++
       | ( NaN | -?Infinity | -?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)? )
       | .+""",
    re.VERBOSE | re.DOTALL,
)
_LONE_SURROGATE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)


def parse_json(chunk: Chunk, batch: Batch, decode: _Decode) -> Batch:
    if chunk.longest > 2 * DEEPEST_NESTING:  # A shorter message that nests too deep is broken as well.
        deep = [row for row in _rich_in_brackets(batch.values) if _too_deep(batch.values[row])]
        batch = chunk.reject(batch, dict.fromkeys(deep, Reason.TOO_DEEP))
    return chunk.parse(batch, decode, partial(_recover, decode))


def _rich_in_brackets(texts: Nodes) -> list[int]:
    characters = np.frombuffer(b"".join(texts), np.uint8)
    openings = np.flatnonzero((characters | 0x20) == ord("{"))  # `[` and `{` differ in this one bit.
    counts = np.diff(np.searchsorted(openings, np.cumsum(lengths(texts))), prepend=0)
    return np.flatnonzero(counts > DEEPEST_NESTING).tolist()


def _too_deep(text: bytes) -> bool:
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = b"".join(text.translate(_DEPTH_STEPS, _NOT_STRUCTURE).split(b'"')[::2])
    if (
        brackets.startswith(b"\1" * DEEPEST_NESTING)
        and brackets[DEEPEST_NESTING : DEEPEST_NESTING + 1] == b"\1"
    ):
        return True
    return (
        len(brackets) > DEEPEST_NESTING and np.frombuffer(brackets, np.int8).cumsum().max() > DEEPEST_NESTING
    )


def _recover(decode: _Decode, text: bytes, error: Exception) -> Any:
    """The cheap and common repair comes first, so that a dirty stream stays quick."""
    text, original = text.removeprefix(BOM_UTF8), text
    if b"\\ud" in text or b"\\uD" in text:
        text = _LONE_SURROGATE.sub(lambda match: rb"\ufffd" if match[1] else match[0], text)
    mended = text.replace(b"NaN", _MISSING).replace(b"-Infinity", _INVALID).replace(b"Infinity", _INVALID)
    if mended != original:
        try:
            return decode(mended)
        except _REFUSALS as refusal:
            error = refusal
    if mended != text or "out of range" in str(error):
        mended = _ODD_NUMBER.sub(_mend_number, text)
        try:
            return decode(mended)
        except _REFUSALS as refusal:
            error = refusal
    return _reason(mended, error)


def _mend_number(match: re.Match[bytes]) -> bytes:
    if match[1] is None or math.isfinite(float(match[1])):
        return match[0]
    return _MISSING if match[1] == b"NaN" else _INVALID


def _reason(text: bytes, error: Exception) -> Reason:
    try:
        text.decode()
        if isinstance(error, msgspec.ValidationError):
            _check_syntax(text)
            return Reason.NOT_AN_OBJECT
    except UnicodeDecodeError:
        return Reason.NOT_UTF8
    except _REFUSALS:
        pass
    return Reason.TOO_DEEP if len(text) > DEEPEST_NESTING and _too_deep(text) else Reason.BROKEN_JSON
