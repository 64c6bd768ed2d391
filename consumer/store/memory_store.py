"""The store of a replay, which lasts no longer than its process."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence

from consumer.store.interface import ABSENT, TOKEN_BYTES


class MemoryStore:
    def __init__(self) -> None:
        self._records: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._lock = threading.Lock()

    def read(self, model: str, keys: Sequence[str]) -> list[bytes | None]:
        with self._lock:
            return list(map(self._records[model].get, keys))

    def commit(self, model: str, expected: Mapping[str, bytes], writes: Mapping[str, bytes | None]) -> bool:
        with self._lock:
            records = self._records[model]
            if any(records.get(key, ABSENT)[:TOKEN_BYTES] != token for key, token in expected.items()):
                return False
            for key, record in writes.items():
                if record is None:
                    records.pop(key, None)
                else:
                    records[key] = record
            return True

    def upgrade(self, model: str) -> None:
        """It never holds records of an earlier format."""

    def is_upgraded(self, model: str) -> bool:
        return True

    def keys(self, model: str, prefix: str) -> list[str]:
        with self._lock:
            return [key for key in self._records[model] if key.startswith(prefix)]

    def close(self) -> None:
        with self._lock:
            self._records.clear()
