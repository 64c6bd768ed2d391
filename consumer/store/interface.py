"""What a back end must do. It holds bytes; it knows nothing of statistics or policy."""

from collections.abc import Mapping, Sequence
from typing import Protocol

FORMAT = 2
"""Of the records. Fields with defaults, and new keys, may be added without raising it."""
TOKEN_BYTES = 8
"""Every record starts with a random version token, so that no token is ever reused."""

ABSENT = b""
"""The token of a record that does not exist."""


class Store(Protocol):
    """Records by model and key. Safe to share between threads. Raises `UnavailableError` when it is away."""

    def read(self, model: str, keys: Sequence[str]) -> list[bytes | None]:
        """The records, tokens included, as they all stood at one moment."""

    def commit(self, model: str, expected: Mapping[str, bytes], writes: Mapping[str, bytes | None]) -> bool:
        """Write everything (None deletes) if each expected token is still in place; else write nothing.

        After an `UnavailableError` the caller cannot know which of the two happened, and must read again.
        """

    def upgrade(self, model: str) -> None:
        """Mark the records as of this `FORMAT`, which shuts earlier releases out. A commit alone does not."""

    def is_upgraded(self, model: str) -> bool:
        """False while the records, when last read, were of format 1: what is added must be so too."""

    def keys(self, model: str, prefix: str) -> list[str]:
        """The keys that start with `prefix`. Slow: for clean-up, not for the counting path."""

    def close(self) -> None: ...
