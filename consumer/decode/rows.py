"""Predictions as columns: what every format and every file ends in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from sketches.columns import MISSING, Integers, Selection, Table, category, concatenate, take


class Side(IntEnum):
    """What a row holds. Some loggers send a request and its response as separate messages."""

    WHOLE = 0
    REQUEST = 1
    """Counts as an event, and in every column but the score and the prediction."""
    RESPONSE = 2
    """Counts in the score and the prediction only."""
    FILTERED = 3
    """Belongs to another model. Its time moves the partition's clock. Without one, it is in year 9999."""


class Rejection(NamedTuple):
    offset: int
    reason: str


@dataclass(frozen=True, slots=True)
class Rows:
    """Each message of a batch gave some rows (in offset order), or one rejection."""

    times: Integers
    offsets: Integers
    sides: NDArray[np.uint8]
    columns: Table
    rejections: Sequence[Rejection] = ()

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Selection) -> "Rows":
        return Rows(self.times[rows], self.offsets[rows], self.sides[rows], take(self.columns, rows))

    def in_steps(self, size: int) -> Iterator["Rows"]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    @staticmethod
    def concatenate(parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        return Rows(
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.offsets for part in parts]),
            np.concatenate([part.sides for part in parts]),
            concatenate(part.columns for part in parts),
            [rejection for part in parts for rejection in part.rejections],
        )


NO_ID = 0


def identifiers(values: Sequence[object]) -> NDArray[np.uint64]:
    """Raw ids as an `id` column: hashes that are the same in every process, and for 7 and "7"."""
    kinds = set(map(type, values))
    if kinds == {int} and max(map(abs, values)) < 2**64:  # type: ignore[arg-type]
        values = list(map(str, values))
    elif kinds != {str}:
        values = [value if isinstance(value, str) else category(value) for value in values]
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, values)), np.uint64, len(values))  # type: ignore[arg-type]
    hashes[hashes == xxh3_64_intdigest(MISSING.encode())] = NO_ID
    return hashes
