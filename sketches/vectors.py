"""The one reading of raw values as vectors."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from sketches.columns import MISSING_SPELLINGS, Vectors

WIDEST = 4096

_LEAST_WIDTH = 64
_JUDGED = 15
_LOOKED_AT = 200
_BETWEEN_NUMBERS = re.compile(r"[\s,;\[\]{}()]+")


def vectors(values: Sequence[Any] | Vectors, width: int) -> Vectors:
    """A missing vector is all NaN. Anything but `width` numbers is all infinity."""
    with suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
        if (whole := np.array(values, np.float32)).shape == (len(values), width):
            return without_gaps(whole)
    found = np.full((len(values), width), np.inf, np.float32)
    for row, value in zip(found, values, strict=True):
        if (own := vector(value)) is None:
            row[:] = np.nan
        elif len(own) == width and not np.isnan(own).any():
            row[:] = own
    return found


def vector(value: Any) -> Vectors | None:
    """None if it is missing, and empty if it is no vector. A CSV file holds one as text, in any brackets."""
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return None
    if isinstance(value, str):
        if value.strip() in MISSING_SPELLINGS:
            return None
        value = list(filter(None, _BETWEEN_NUMBERS.split(value)))
    with suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
        if (own := np.array(value, np.float32).squeeze()).ndim == 1:
            return own
    return np.zeros(0, np.float32)


def are_embeddings(values: Sequence[Any]) -> bool:
    """Whether most of a few lists look like a network's output: long, of fractions, and all on one scale.

    A list of a table's features mixes counts, flags and amounts of any size.
    """
    some = [own for value in values if (own := vector(value)) is not None][:_JUDGED]
    sizes = (np.abs(own[np.isfinite(own) & (own != 0)]) for own in some if _LEAST_WIDTH <= len(own) <= WIDEST)
    alike = (
        len(own) >= _LEAST_WIDTH / 2
        and (own % 1 > 0).mean() > 0.9
        and np.quantile(own, 0.9) < 6 * np.median(own)
        for own in sizes
    )
    return sum(alike) > len(some) / 2


def usual_width(values: Sequence[Any]) -> int:
    """Zero if there is no vector."""
    some = (vector(value) for value in values[:: len(values) // _LOOKED_AT + 1])
    widths = Counter(len(own) for own in some if own is not None and len(own) > 1)
    return max(widths, key=widths.__getitem__, default=0)


def without_gaps(present: Vectors) -> Vectors:
    """For vectors that are all there, so that one full of NaN is invalid, and not missing."""
    is_gap = np.isnan(present[:, 0])
    return np.where(is_gap[:, np.newaxis], np.float32(np.inf), present) if is_gap.any() else present
