"""Tells a promoted reference from one that was built."""

import re

from consumer.times import parse_instant
from sketches.reference import Reference

_PROMOTED = re.compile(r"(?:production|the topic \S+), ([\dT:-]+Z) to [\dT:-]+Z")
"""The source of a reference that was promoted from the counters, or with new bins from Kafka."""


def promoted_since(reference: Reference) -> int | None:
    """Where the promoted period begins. None for a reference that was built."""
    match = _PROMOTED.fullmatch(reference.origin.source)
    return parse_instant(match[1]) if match else None
