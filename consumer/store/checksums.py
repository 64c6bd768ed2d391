"""A checksum in front of each record's content, so that damage never decodes."""

from xxhash import xxh3_64_digest

_MARK = b"\xc1sum"
"""No MessagePack, JSON, number or Zstandard frame starts like this."""
_HEADER_BYTES = len(_MARK) + 8


def checksum_header(content: bytes | memoryview) -> bytes:
    return _MARK + xxh3_64_digest(content)


def checked(stored: memoryview) -> bytes:
    """The content, if its header matches. Otherwise all of it.

    That is right for a record of format 1, which has no header. A damaged one keeps its header, which no
    decoder accepts, so it is named, replaced and repaired as any other record that does not decode.
    """
    content = stored[_HEADER_BYTES:]
    return bytes(content if stored[:_HEADER_BYTES] == checksum_header(content) else stored)
