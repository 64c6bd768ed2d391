"""Holds reading by column equal to a format's library."""

from collections import Counter

from tests.consumer.decode.messages import START

TEXTS = ["", "web", "web\0", "level_10", "level_100", "é" * 20, "x" * 40 + "a", "x" * 40 + "b", '{"f0": 1}']
LONGS = [0, 1, -1, 63, 64, -8193, START, 2**62, 2**63 - 1, -(2**63)]

_PATCHES = [
    b"\0",
    b"\1",
    b"\xfe" * 9 + b"\1",
    b"\xfe" * 9 + b"\2",
    b"\x80" * 8 + b"\x40",
    b"\xff" * 4 + b"\x1f",
]


def damaged(random, body):
    at, patch = random.randint(0, len(body)), random.choice([random.randbytes(1), random.choice(_PATCHES)])
    padded = bytes(octet | 0x80 for octet in body[at : at + 1]) + b"\x80" * random.choice([0, 5]) + b"\0"
    spliced = [body[:at] + own + body[at + 1 :] for own in (patch, padded)]
    return random.choice([body[:at], body + patch, body + body, *spliced])


def spelled(picked):
    """So that NaN equals itself, and 1 differs from 1.0 and True."""
    return repr(picked._replace(counts=picked.counts is None or picked.counts.tolist()))


def compare(reader, sound, random=None, others=()):
    """The sound messages must all be read. With `random`, a damaged copy follows each."""
    bodies = [own for body in sound for own in (body, damaged(random, body))] if random else sound
    bodies = [*bodies, *others]
    flags, picked = reader.by_column.read(bodies)
    read = [body for body, flag in zip(bodies, flags, strict=True) if flag]
    assert set(read) >= set(sound)
    assert spelled(picked) == spelled(reader.picker.pick(list(map(reader.parse, read))))
    return Counter(read=len(read), left=len(bodies) - len(read))
