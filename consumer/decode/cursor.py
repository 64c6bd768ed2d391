"""Reads the same field of many binary messages at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from consumer.decode.picking import lengths
from sketches.columns import Flags, Indices, Integers

FieldValues: TypeAlias = NDArray[Any]
"""One for each place of a cursor. `tolist` gives them as the format's library would."""

_WORD = 8
_MOST_WORDS = 5
"""Longer strings are not searched for repeats."""
_WORD_MASKS = np.array([2 ** (8 * size) - 1 for size in range(_WORD + 1)], np.uint64)
_BEYOND_ASCII = np.uint64(0x8080808080808080)
_SLOT_BITS = 12
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_FEW_PLACES = 32
_MOST_THIN_PASSES = 100


class JoinedMessages:
    def __init__(self, bodies: Sequence[bytes]) -> None:
        self.data = b"".join([*bodies, bytes(_WORD * _MOST_WORDS)])
        self.octets = np.frombuffer(self.data, np.uint8)
        self.irregular = np.zeros(len(bodies), np.bool_)
        """Damaged, or too unlike the others to be read with them. Their values mean nothing."""
        self.thin_passes = 0


@dataclass(slots=True)
class FieldCursor:
    """Places in messages. No read fails: one that makes no sense marks its message as irregular.

    Sizes that come from a message pass through `fitting` before they are used.
    """

    joined: JoinedMessages
    owners: Indices
    """Each place's message."""
    at: Integers
    ends: Integers

    @classmethod
    def over(cls, bodies: Sequence[bytes]) -> "FieldCursor":
        sizes = lengths(bodies)
        ends = np.cumsum(sizes)
        return cls(JoinedMessages(bodies), np.arange(len(bodies)), ends - sizes, ends)

    def __len__(self) -> int:
        return len(self.at)

    @contextmanager
    def among(self, rows: Indices) -> Iterator["FieldCursor"]:
        """Some of the places, which are in order. What is read there moves them here too."""
        if len(rows) == len(self):
            yield self
            return
        some = FieldCursor(self.joined, self.owners[rows], self.at[rows], self.ends[rows])
        yield some
        self.at[rows] = some.at

    def within(self, sizes: Integers) -> "FieldCursor":
        """Steps over so many bytes, and gives a cursor for them."""
        starts, self.at = self.at, self.at + sizes
        return replace(self, at=starts, ends=self.at.copy())

    def give_up(self, rows: Flags | Indices) -> None:
        self.joined.irregular[self.owners[rows]] = True

    def finish(self) -> None:
        self.give_up(self.at != self.ends)

    def worth_a_pass(self, rows: Indices) -> bool:
        """Gives up on a few long lists, which would cost a pass for each item."""
        self.joined.thin_passes += 0 < len(rows) < _FEW_PLACES
        if len(rows) < _FEW_PLACES and self.joined.thin_passes > _MOST_THIN_PASSES:
            self.give_up(rows)
            return False
        return len(rows) > 0

    def below(self, numbers: Integers, limits: Integers | int) -> Integers:
        """Gives up where a number is negative or reaches its limit, and puts 0 for it."""
        if (wrong := (numbers < 0) | (numbers >= limits)).any():
            self.give_up(wrong)
            return np.where(wrong, 0, numbers)
        return numbers

    def fitting(self, sizes: Integers) -> Integers:
        """The same for sizes that are more than is left."""
        return self.below(sizes, self.ends - self.at + 1)

    def accept(self, expected: bytes) -> Indices:
        """Steps over these bytes where they come next, and says where that was."""
        found = self.at < self.ends
        for skip, octet in enumerate(expected):
            found &= self.joined.octets[skip:].take(self.at, mode="clip") == octet
        self.at += found * len(expected)
        return np.flatnonzero(found)

    def varints(self) -> NDArray[np.uint64]:
        octet = self.joined.octets.take(self.at, mode="clip")
        self.at += 1
        if octet.max() < 0x80:
            return octet.astype(np.uint64)
        numbers = (octet & 0x7F).astype(np.uint64)
        for shift in range(7, 64, 7):
            if not (goes_on := octet > 0x7F).any():
                return numbers
            octet = self.joined.octets.take(self.at, mode="clip") * goes_on
            numbers |= (octet & 0x7F).astype(np.uint64) << np.uint64(shift)
            self.at += goes_on
        self.give_up(octet > 1)
        return numbers

    def zigzags(self) -> Integers:
        numbers = self.varints()
        return (numbers >> 1).view(np.int64) ^ -(numbers & 1).view(np.int64)

    def fixed(self, dtype: str) -> FieldValues:
        values = self._view(dtype, self.at)
        self.at += values.itemsize
        return values

    def runs(self, dtype: str, sizes: Integers) -> FieldValues:
        """The values in so many bytes from each place, end to end."""
        return np.frombuffer(b"".join(self._cut(self.within(sizes).at, sizes)), dtype)

    def blobs(self, sizes: Integers) -> FieldValues:
        return boxed(self._cut(self.within(sizes).at, sizes))

    def texts(self, sizes: Integers) -> FieldValues:
        """A string that repeats is made once, which also saves hashing it again."""
        starts = self.within(sizes).at
        twins = self._twins(starts, sizes)
        distinct = np.flatnonzero(twins == np.arange(len(self)))
        texts = np.empty(len(self), object)
        texts[distinct] = [
            blob.decode(errors="replace") for blob in self._cut(starts[distinct], sizes[distinct])
        ]
        return texts.take(twins)

    def check_utf8(self, sizes: Integers) -> None:
        """Gives up where the next bytes are not text. It stays in place."""
        bits = reduce(or_, self._words(self.at, sizes), np.uint64(0))
        rows = np.flatnonzero((bits & _BEYOND_ASCII != 0) | (sizes > _WORD * _MOST_WORDS))
        if len(rows):
            blobs = self._cut(self.at[rows], sizes[rows])
            try:
                b" ".join(blobs).decode()
            except UnicodeDecodeError:
                self.give_up(rows[[blob.decode(errors="ignore").encode() != blob for blob in blobs]])

    def _words(self, starts: Integers, sizes: Integers) -> Iterator[NDArray[np.uint64]]:
        """The first bytes of each string, filled up with zeros."""
        for skip in range(0, min(int(sizes.max()), _WORD * _MOST_WORDS), _WORD):
            yield self._view("<u8", starts + skip) & _WORD_MASKS.take(sizes - skip, mode="clip")

    def _twins(self, starts: Integers, sizes: Integers) -> Indices:
        """For each string, one that stands for it: another with the same bytes, or else itself."""
        words = [sizes.view(np.uint64), *self._words(starts, sizes)]
        hashes = words[0]
        for word in words[1:]:
            hashes = (hashes ^ word) * _SCATTER
        slots, rows = (hashes >> np.uint64(64 - _SLOT_BITS)).view(np.int64), np.arange(len(self))
        table = np.empty(2**_SLOT_BITS, np.intp)
        table[slots] = rows
        twins, same = table.take(slots), sizes <= _WORD * _MOST_WORDS
        for word in words:
            same &= word.take(twins) == word
        return np.where(same, twins, rows)

    def _view(self, dtype: str, starts: Integers) -> FieldValues:
        count = len(self.joined.data) - np.dtype(dtype).itemsize + 1
        return np.ndarray(count, dtype, self.joined.data, strides=1)[np.minimum(starts, count - 1)]

    def _cut(self, starts: Integers, sizes: Integers) -> list[bytes]:
        data = self.joined.data
        return [
            data[start:end] for start, end in zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        ]


def boxed(values: Sequence[object]) -> FieldValues:
    return np.fromiter(values, object, len(values))


def lists_by_row(size: int, pieces: Sequence[tuple[Indices, FieldValues]]) -> list[list[Any]]:
    """Each piece is some items, and the row that each belongs to."""
    if not pieces:
        return [[] for _ in range(size)]
    rows, is_mixed = np.concatenate([own for own, _ in pieces]), len({own.dtype for _, own in pieces}) > 1
    items = np.concatenate([own for _, own in pieces], dtype=object if is_mixed else None)
    ordered, counts = items[np.argsort(rows, kind="stable")], np.bincount(rows, minlength=size)
    if (counts == counts[0]).all():
        return ordered.reshape(size, -1).tolist()
    flat, ends = ordered.tolist(), np.cumsum(counts).tolist()
    return [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]
