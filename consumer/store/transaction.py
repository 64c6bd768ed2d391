"""Read, compute, then write only if nothing that was read has changed."""

import os
import random
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from consumer.config.parts import split_name
from consumer.errors import DamagedRecordError, UnavailableError
from consumer.store.checksums import checked, checksum_header
from consumer.store.interface import ABSENT, TOKEN_BYTES, Store
from consumer.store.parts import PartStore

T = TypeVar("T")
_ATTEMPTS = 30


class _StoredRecord(NamedTuple):
    token: bytes
    payload: bytes | None

    @classmethod
    def of(cls, record: bytes | None) -> "_StoredRecord":
        if record is None:
            return cls(ABSENT, None)
        return cls(record[:TOKEN_BYTES], checked(memoryview(record)[TOKEN_BYTES:]))


class Transaction:
    """One model's records. Reads see this transaction's own writes, and a key is fetched at most once."""

    def __init__(self, store: Store, model: str) -> None:
        self.store = store if split_name(model)[1] is None else PartStore(store)
        self.model = model
        self._fetched: dict[str, _StoredRecord] = {}
        self._guarded: set[str] = set()
        self._writes: dict[str, bytes | None] = {}

    def get_many(self, keys: Sequence[str], *, guard: bool = True) -> list[bytes | None]:
        """With `guard`, the commit fails if one of these records has changed since it was fetched."""
        unwritten = [key for key in keys if key not in self._writes]
        if unknown := [key for key in unwritten if key not in self._fetched]:
            records = map(_StoredRecord.of, self.store.read(self.model, unknown))
            self._fetched.update(zip(unknown, records, strict=True))
        if guard:
            self._guarded.update(unwritten)
        return [self._writes[key] if key in self._writes else self._fetched[key].payload for key in keys]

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
        token, has_checksums = os.urandom(TOKEN_BYTES), self.store.is_upgraded(self.model)

        def record_of(payload: bytes) -> bytes:
            return token + (checksum_header(payload) if has_checksums else b"") + payload

        expected = {key: self._fetched[key].token for key in self._guarded}
        writes = {key: None if own is None else record_of(own) for key, own in self._writes.items()}
        return self.store.commit(self.model, expected, writes)


def transact(store: Store, model: str, work: Callable[[Transaction], T]) -> T:
    """Run `work` until its writes land. It may run several times, so it must change nothing else."""
    for attempt in range(_ATTEMPTS):
        transaction = Transaction(store, model)
        result = work(transaction)
        if transaction.commit():
            return result
        time.sleep(random.uniform(0, 0.005 * attempt))  # Jitter breaks a tie between replicas.
    raise UnavailableError("store", f"other replicas kept changing the records of {model}")
