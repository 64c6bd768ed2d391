"""Mends what real producers get wrong in JSON, and names what cannot be mended."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from consumer.decode.reasons import DEEPEST_NESTING, Reason

JsonDecode = Callable[[bytes], Any]
REFUSALS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode

SHORT = 2 * DEEPEST_NESTING
"""A message no longer than this that nests too deep is broken as well, and is caught as such."""
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\1\1\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))

# A list is an invalid value in any column. The line break is illegal in a string, so parsing fails
# if the number stood in a string, and never gives an altered one.
_MISSING, _INVALID = b"\nnull", b"\n[]"
_BARE_NAN = re.compile(rb"NaN(?=[\s,\]}])")
_NUMBER = re.compile(rb"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+")
_NUMBER_SHAPE = bytes.maketrans(b"123456789+E", b"0000000000e")
_ODD_NUMBER = re.compile(
    rb"""( (?: "(?:[^"\\]++|\\.)*+" | [^"NI0-9-]++ | -?[0-9]{1,99}+(?:\.[0-9]++)?+(?![0-9eE]) )*+ )
         (?: ( NaN | -?Infinity | %b ) | .* )"""
    % _NUMBER.pattern,
    re.VERBOSE | re.DOTALL,
)
_LONE_SURROGATE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)


def opened(value: object, decode: JsonDecode = msgspec.json.decode) -> Any:
    """The object or list that a string, or bytes, holds as JSON. Any other value stays as it is."""
    text = value.encode(errors="replace") if type(value) is str else value
    if type(text) is not bytes or text.lstrip()[:1] not in (b"{", b"["):
        return value
    if len(text) > SHORT and too_deep(text):
        return value
    try:
        return decode(text)
    except REFUSALS as error:
        inner = recovered(decode, Reason.NOT_AN_OBJECT, text, error)
        return value if isinstance(inner, Reason) else inner


def too_deep(text: bytes) -> bool:
    # Removing is several times as fast as counting.
    rest = text.replace(b"[", b"", DEEPEST_NESTING + 1).replace(b"{", b"", DEEPEST_NESTING + 1)
    if len(text) - len(rest) <= DEEPEST_NESTING:
        return False
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = text.translate(_DEPTH_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(structure.split(b'"')[::2])
    return brackets.startswith(b"\1" * (DEEPEST_NESTING + 1)) or bool(
        np.frombuffer(brackets, np.int8).cumsum().max(initial=0) > DEEPEST_NESTING
    )


def recovered(decode: JsonDecode, misfit: Reason, text: bytes, error: Exception) -> Any:
    """Try the cheapest repair that may do, so that a dirty stream stays quick."""
    for mended in _repairs(text, "out of range" in str(error)):
        try:
            return decode(text := mended)
        except REFUSALS as refusal:
            error = refusal
    return _reason(text, error, misfit)


def _repairs(text: bytes, out_of_range: bool) -> Iterator[bytes]:
    plain = text.removeprefix(BOM_UTF8)
    if b"\\ud" in plain or b"\\uD" in plain:
        plain = _LONE_SURROGATE.sub(lambda match: rb"\ufffd" if match[1] else match[0], plain)
    if plain != text:
        yield plain
    if b"NaN" in plain or b"Infinity" in plain:
        yield _BARE_NAN.sub(_MISSING, plain).replace(b"-Infinity", _INVALID).replace(b"Infinity", _INVALID)
    elif out_of_range:
        yield _without_first_huge_number(plain)
    elif plain == text:
        return
    yield _ODD_NUMBER.sub(_mend_number, plain)


def _without_first_huge_number(text: bytes) -> bytes:
    shape = text.translate(_NUMBER_SHAPE)
    inside = shape.find(b"0" * 24)  # More digits than any float needs, or else a long exponent.
    if inside < 0:
        inside = max(shape.find(b"0e000"), 0)
    match = _NUMBER.match(text, len(text[:inside].rstrip(b"0123456789.-+eE")))
    if not match or math.isfinite(float(match[0])):
        return text
    return text[: match.start()] + _INVALID + text[match.end() :]


def _mend_number(match: re.Match[bytes]) -> bytes:
    if match[2] is None or math.isfinite(float(match[2])):
        return match[0]
    return match[1] + (_MISSING if match[2] == b"NaN" else _INVALID)


def _reason(text: bytes, error: Exception, misfit: Reason) -> Reason:
    try:
        text.decode()
        if isinstance(error, msgspec.ValidationError):
            _check_syntax(text)
            return misfit
    except UnicodeDecodeError:
        return Reason.NOT_UTF8
    except REFUSALS:
        pass
    return Reason.TOO_DEEP if too_deep(text) else Reason.BROKEN_JSON
