"""Where the records of batches start, which each does only where the one before it ends.

Nothing is checked here: `frame` holds every record to its place.
"""

import numpy as np
from kafka.record.util import decode_varint

from consumer.kafka.kafka_python.framing import Int64s

_ABREAST_FROM = 20
"""With so many batches of the longest one's length, a step through all at once beats a step through each."""


def _sizes_by_first_bytes() -> Int64s:
    """A record starts with its length. Zero stands for one that takes over two bytes to say."""
    high, low = np.divmod(np.arange(2**16), 2**8)
    in_two = np.where(high < 0x80, ((low - 0x80 + (high << 7)) >> 1) + 2, 0)
    return np.where(low < 0x80, (low >> 1) + 1, in_two)


_SIZES = _sizes_by_first_bytes()


def record_starts(data: bytes, bodies: Int64s, counts: Int64s) -> Int64s:
    """Of all records, given where each batch's first one starts and how many it has."""
    steps = int(counts.max())
    if steps == 1:
        return bodies
    if counts.sum() >= _ABREAST_FROM * steps:
        first_bytes = np.ndarray(len(data) - 1, "<u2", data, strides=1)
        starts = np.empty((steps, len(bodies)), np.int64)
        starts[0] = at = bodies
        for step in starts[1:]:
            at = np.minimum(at + _SIZES.take(first_bytes[at]), len(first_bytes) - 1, out=step)
        found: Int64s = starts.T[np.arange(steps) < counts[:, np.newaxis]]
        if np.diff(found).all():
            return found
    places, sizes = [], _SIZES.data
    for place, count in zip(bodies.tolist(), counts.tolist(), strict=True):
        for _ in range(count):
            places.append(place)
            place += sizes[data[place] + 256 * data[place + 1]] or sum(decode_varint(data, place)) - place
    return np.array(places, np.int64)
