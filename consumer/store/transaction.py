"""Read, compute, then write only if nothing that was read has changed."""

import os
import random
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import msgspec

from consumer.errors import DamagedRecordError, UnavailableError
from consumer.store.interface import ABSENT, TOKEN_BYTES, Store

T = TypeVar("T")
_ATTEMPTS = 30


class Transaction:
    """One model's records. Reads see this transaction's own writes, and a key is fetched at most once."""

    def __init__(self, store: Store, model: str) -> None:
        self.store = store
        self.model = model
        self._fetched: dict[str, bytes | None] = {}
        self._guarded: set[str] = set()
        self._writes: dict[str, bytes | None] = {}

    def get_many(self, keys: Sequence[str], *, guard: bool = True) -> list[bytes | None]:
        """With `guard`, the commit fails if one of these records has changed since it was fetched."""
        unwritten = [key for key in keys if key not in self._writes]
        if unknown := [key for key in unwritten if key not in self._fetched]:
            self._fetched.update(zip(unknown, self.store.read(self.model, unknown), strict=True))
        if guard:
            self._guarded.update(unwritten)
        return [self._payload(key) for key in keys]

    def get(self, key: str, *, guard: bool = True) -> bytes | None:
        return self.get_many([key], guard=guard)[0]

    def put(self, key: str, payload: bytes) -> None:
        self._writes[key] = payload

    def load(self, key: str, kind: type[T], *, guard: bool = True) -> T | None:
        """A small record, of any type that msgspec decodes."""
        return self.decode(key, lambda record: msgspec.msgpack.decode(record, type=kind), guard=guard)

    def decode(self, key: str, decoder: Callable[[bytes], T], *, guard: bool = True) -> T | None:
        """None if there is no such record. Whatever `decoder` raises means that it is damaged."""
        if (record := self.get(key, guard=guard)) is None:
            return None
        try:
            return decoder(record)
        except MemoryError:
            raise
        except Exception:
            raise DamagedRecordError(self.model, key) from None

    def save(self, key: str, value: object) -> None:
        self.put(key, msgspec.msgpack.encode(value))

    def delete(self, keys: Iterable[str]) -> None:
        self._writes.update(dict.fromkeys(keys))

    def discard(self) -> None:
        self._writes.clear()

    def commit(self) -> bool:
        if not self._writes:
            return True
        token = os.urandom(TOKEN_BYTES)
        expected = {key: (self._fetched[key] or ABSENT)[:TOKEN_BYTES] for key in self._guarded}
        writes = {key: None if payload is None else token + payload for key, payload in self._writes.items()}
        return self.store.commit(self.model, expected, writes)

    def _payload(self, key: str) -> bytes | None:
        if key in self._writes:
            return self._writes[key]
        record = self._fetched[key]
        return None if record is None else record[TOKEN_BYTES:]


def transact(store: Store, model: str, work: Callable[[Transaction], T]) -> T:
    """Run `work` until its writes land. It may run several times, so it must change nothing else."""
    for attempt in range(_ATTEMPTS):
        transaction = Transaction(store, model)
        result = work(transaction)
        if transaction.commit():
            return result
        time.sleep(random.uniform(0, 0.005 * attempt))  # Jitter breaks a tie between replicas.
    raise UnavailableError("store", f"other replicas kept changing the records of {model}")
