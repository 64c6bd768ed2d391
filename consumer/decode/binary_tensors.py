"""V2's binary extension, where the values of tensors follow the JSON as raw bytes."""

import json
import struct
from typing import Any

import numpy as np

_SIZE_KEY = "binary_data_size"
BINARY_MARK = f'"{_SIZE_KEY}"'.encode()
_NUMBERS = {"BOOL": "?", **{f"FP{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)}}
_NUMBERS |= {
    f"{kind}{8 * size}": f"<{kind[0].lower()}{size}" for kind in ("INT", "UINT") for size in (1, 2, 4, 8)
}


def with_tensors_inline(bodies: list[bytes]) -> list[bytes]:
    """As plain JSON. A body that cannot be read so stays as it is."""
    if BINARY_MARK not in b"".join(bodies):
        return bodies
    return [_inline(body) if BINARY_MARK in body else body for body in bodies]


def _inline(body: bytes) -> bytes:
    try:
        # The header with the JSON's length is not logged. In Latin-1, a character's place is its byte's.
        _, position = json.JSONDecoder().raw_decode(body.decode("latin-1"))
        document = json.loads(body[:position])
        for tensor in document.get("inputs") or document["outputs"]:
            if (size := (tensor.get("parameters") or {}).pop(_SIZE_KEY, None)) is not None:
                tensor["data"] = _values(body[position : position + size], tensor["datatype"])
                position += size
        return json.dumps(document).encode() if position == len(body) else body
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError, struct.error):
        return body


def _values(raw: bytes, datatype: str) -> Any:
    if datatype != "BYTES":
        return np.frombuffer(raw, _NUMBERS[datatype]).tolist()
    texts, position = [], 0
    while position < len(raw):
        (size,) = struct.unpack_from("<I", raw, position)
        position += 4 + size
        texts.append(raw[position - size : position].decode(errors="replace"))
    return texts
