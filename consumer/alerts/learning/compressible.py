"""A large object that can be kept compressed while it is not in use."""

import io
import pickle
from collections.abc import Iterable
from typing import Generic, TypeVar

import zstandard

T = TypeVar("T")


class Compressible(Generic[T]):
    """For one thread. The bytes never leave the process, so pickle is safe here.

    A policy that is dropped and worked out again instead takes three to five times as long.
    """

    def __init__(self, value: T, shared: Iterable[object]) -> None:
        """What is `shared` with others stays where it is, and the value goes on referring to it."""
        self._value: T | None = value
        self._packed = b""
        self._shared = {id(own): own for own in shared}

    @property
    def value(self) -> T:
        """Hold it no longer than until the next `compress`."""
        if self._value is None:
            self._value = _SharingUnpickler(zstandard.decompress(self._packed), self._shared).load()
            self._packed = b""
        return self._value

    def compress(self) -> None:
        if self._value is not None:
            _SharingPickler(file := io.BytesIO(), self._shared).dump(self._value)
            # A copy, since zstandard's result keeps a buffer as large as its input.
            self._packed, self._value = bytes(memoryview(zstandard.compress(file.getbuffer(), 1))), None


class _SharingPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: dict[int, object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._shared = shared

    def persistent_id(self, value: object) -> str | None:
        return str(id(value)) if id(value) in self._shared else None


class _SharingUnpickler(pickle.Unpickler):
    def __init__(self, content: bytes, shared: dict[int, object]) -> None:
        super().__init__(io.BytesIO(content))
        self._shared = shared

    def persistent_load(self, name: str) -> object:
        return self._shared[int(name)]
