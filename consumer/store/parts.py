"""A part's records lie among its model's, under a prefix. The two share its log and daily figures."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

from consumer.config.parts import split_name
from consumer.store.interface import Store

PARTS = "version/"
_SHARED = ("log", "alert", "incident", "expected", "daily")
"""By what their keys begin with."""


def part_prefix(version: str) -> str:
    return f"{PARTS}{quote(version, safe='')}/"


def stored_key(name: str, key: str) -> str:
    """What the model calls a record of this part."""
    version = split_name(name)[1]
    return key if version is None or key.partition("/")[0] in _SHARED else part_prefix(version) + key


class PartStore:
    """A store that takes the names of parts as well as those of models."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, model: str, keys: Sequence[str]) -> list[bytes | None]:
        return self._store.read(split_name(model)[0], [stored_key(model, key) for key in keys])

    def commit(self, model: str, expected: Mapping[str, bytes], writes: Mapping[str, bytes | None]) -> bool:
        return self._store.commit(
            split_name(model)[0],
            {stored_key(model, key): token for key, token in expected.items()},
            {stored_key(model, key): record for key, record in writes.items()},
        )

    def upgrade(self, model: str) -> None:
        self._store.upgrade(split_name(model)[0])

    def is_upgraded(self, model: str) -> bool:
        return self._store.is_upgraded(split_name(model)[0])

    def keys(self, model: str, prefix: str) -> list[str]:
        found = self._store.keys(split_name(model)[0], stored_key(model, prefix))
        return [key.removeprefix(stored_key(model, "")) for key in found]

    def close(self) -> None:
        self._store.close()
