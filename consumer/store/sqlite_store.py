"""The embedded store: one SQLite file, which other processes can read while the service writes."""

import json
import sqlite3
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from consumer.errors import InputError, StoreFullError, UnavailableError
from consumer.store.interface import ABSENT, FORMAT, TOKEN_BYTES

_APPLICATION_ID = int.from_bytes(b"dgau")
_BUSY_SECONDS = 5
_OF_MODEL = "FROM records WHERE namespace = ? AND model = ?"
_WRONG_FILE = ("SQLITE_NOTADB", "SQLITE_CANTOPEN")


class SqliteStore:
    def __init__(self, location: str, namespace: str, *, create: bool = True) -> None:
        self._path = Path(location).expanduser()
        self._namespace = namespace
        self._lock = threading.Lock()
        if not (create or location == ":memory:" or self._path.exists()):
            raise InputError(f"there is no store at {self._path}: `driftgauge run` creates it")
        with self._exclusively():
            self._database = sqlite3.connect(
                self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except Exception:
                self._database.close()
                raise

    def read(self, model: str, keys: Sequence[str]) -> list[bytes | None]:
        with self._exclusively():
            return list(map(self._select("record", model, keys).get, keys))

    def commit(self, model: str, expected: Mapping[str, bytes], writes: Mapping[str, bytes | None]) -> bool:
        owner = self._namespace, model
        with self._exclusively(), self._database as database:
            database.execute("BEGIN IMMEDIATE")
            tokens = self._select(f"substr(record, 1, {TOKEN_BYTES})", model, expected)
            if any(tokens.get(key, ABSENT) != token for key, token in expected.items()):
                return False
            database.executemany(
                f"DELETE {_OF_MODEL} AND key = ?",
                [(*owner, key) for key, record in writes.items() if record is None],
            )
            database.executemany(
                "INSERT INTO records VALUES (?, ?, ?, ?) "
                "ON CONFLICT (namespace, model, key) DO UPDATE SET record = excluded.record",
                [(*owner, key, record) for key, record in writes.items() if record is not None],
            )
            return True

    def upgrade(self, model: str) -> None:
        with self._exclusively():
            self._database.execute(f"PRAGMA user_version = {FORMAT}")

    def is_upgraded(self, model: str) -> bool:
        with self._exclusively():
            return bool(self._database.execute("PRAGMA user_version").fetchone()[0] >= FORMAT)

    def keys(self, model: str, prefix: str) -> list[str]:
        with self._exclusively():
            rows = self._database.execute(f"SELECT key {_OF_MODEL}", (self._namespace, model))
            return [key for (key,) in rows if key.startswith(prefix)]

    def close(self) -> None:
        with self._exclusively():
            self._database.close()

    def _select(self, column: str, model: str, keys: Collection[str]) -> dict[str, bytes]:
        """One statement, hence one snapshot, for any number of keys."""
        query = f"SELECT key, {column} {_OF_MODEL} AND key IN (SELECT value FROM json_each(?))"
        return dict(self._database.execute(query, (self._namespace, model, json.dumps(list(keys)))))

    def _prepare(self) -> None:
        application, version, tables = self._database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise InputError(f"{self._path} is another program's database: give the store a file of its own")
        if version > FORMAT:
            raise InputError(
                f"{self._path} has store format {version}, and this driftgauge reads {FORMAT}: upgrade it"
            )
        if not tables:
            self._database.executescript(f"""
                PRAGMA journal_mode = WAL;
                BEGIN IMMEDIATE;
                CREATE TABLE IF NOT EXISTS records (
                    namespace TEXT, model TEXT, key TEXT, record BLOB NOT NULL,
                    PRIMARY KEY (namespace, model, key)
                );
                PRAGMA application_id = {_APPLICATION_ID};
                PRAGMA user_version = {FORMAT};
                COMMIT;
            """)
        # A power cut may lose the last commits, but only whole ones, and Kafka supplies those again.
        self._database.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            message = f"cannot use the store at {self._path}: {error}"
            if error.sqlite_errorname.startswith(_WRONG_FILE):
                raise InputError(message) from None
            kind = StoreFullError if error.sqlite_errorname == "SQLITE_FULL" else UnavailableError
            raise kind("store", message) from None
