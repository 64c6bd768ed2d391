"""Arrays and records as compact bytes for the store."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from consumer.store.transaction import Transaction

T = TypeVar("T")
_ARRAY = 1
_COMPRESSED = zstandard.FRAME_HEADER


class _Codecs(threading.local):
    """Making one costs as much as packing a bucket, and no two threads may share one."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_CODECS = _Codecs()


def pack(value: object) -> bytes:
    """Anything that msgspec encodes, with numpy arrays anywhere inside it."""
    return compress(encode(value))


def unpack(record: bytes, kind: type[T]) -> T:
    """Annotate arrays in `kind` as plain `np.ndarray`. Signed integers come back as int64."""
    return decoder(kind)(_CODECS.decompress(record))


def compress(content: bytes) -> bytes:
    return _CODECS.compress(content)


def decompressed(record: bytes) -> bytes:
    """Whether or not it is compressed."""
    return _CODECS.decompress(record) if record.startswith(_COMPRESSED) else record


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_encode)


def decoder(kind: type[T]) -> Callable[[bytes], T]:
    return msgspec.msgpack.Decoder(kind, ext_hook=_decode, dec_hook=lambda _, value: value).decode


def load_packed(transaction: Transaction, key: str, kind: type[T], *, guard: bool = True) -> T | None:
    return transaction.decode(key, lambda record: unpack(record, kind), guard=guard)


def _encode(value: Any) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(f"{type(value)} cannot be stored")
    stored, restored = value, value.dtype.str
    if value.dtype.kind == "i":
        restored = "<i8"
        if value.size and value.min() >= 0:
            stored = value.astype(np.min_scalar_type(value.max()))
    fields = stored.dtype.str, restored, value.shape, stored.tobytes()
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(fields))


def _decode(_: int, data: memoryview) -> NDArray[Any]:
    stored, restored, shape, content = msgspec.msgpack.decode(data)
    return np.frombuffer(content, stored).reshape(shape).astype(restored)
