"""The production store: Redis or Valkey, as one server, behind Sentinels or as a Cluster.

All of a model's records are fields of one hash with no expiry. Eviction, failover and restores therefore
take counters and offsets together or not at all, and a commit stays within one Cluster slot.
"""

import hashlib
import logging
import math
import struct
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from consumer.errors import InputError, StoreFullError, UnavailableError
from consumer.store.interface import FORMAT, TOKEN_BYTES
from consumer.store.redis_sentinels import Sentinels
from consumer.store.redis_shards import NodeAddress, ShardError, Shards
from consumer.store.redis_url import parse_redis_url

log = logging.getLogger(__name__)

FORMAT_FIELD = b"\xffformat"
"""Not UTF-8, so that it is no record's key."""

_TIMEOUT_SECONDS = 5
_SENTINEL_TIMEOUT_SECONDS = 1

# With the first line, a full or read-only server refuses the script whole. Redis never rolls back, so every
# check comes before the first write. Returns 1 if written, 0 on a conflict, or minus a newer format.
_COMMIT = f"""#!lua
local hash, format_field = KEYS[1], ARGV[1]

-- Each chunk is even, and small enough for unpack.
local function chunks(packed)
  local at = 1
  return function()
    local items, count = {{}}, 0
    while at <= #packed and count < 1000 do
      count = count + 1
      items[count], at = struct.unpack('<I4c0', packed, at)
    end
    if count > 0 then return items end
  end
end

local format = tonumber(redis.call('HGET', hash, format_field)) or 0
if format > {FORMAT} then return -format end

local next_tokens = chunks(ARGV[3])
for keys in chunks(ARGV[2]) do
  local records = redis.call('HMGET', hash, unpack(keys))
  for index, token in ipairs(next_tokens()) do
    if string.sub(records[index] or '', 1, {TOKEN_BYTES}) ~= token then return 0 end
  end
end

if format == 0 then redis.call('HSET', hash, format_field, {FORMAT}) end
for keys in chunks(ARGV[4]) do redis.call('HDEL', hash, unpack(keys)) end
for fields in chunks(ARGV[5]) do redis.call('HSET', hash, unpack(fields)) end
return 1
"""
_DELETE = _COMMIT.replace("#!lua", "#!lua flags=allow-oom")
"""For a commit that only deletes, which is how a full server gets room again."""
_SHAS = {
    script: hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest() for script in (_COMMIT, _DELETE)
}

_SILENT_SECONDS = 0.5
"""For so long after a timeout, calls fail at once. Otherwise each model in turn would wait out its own."""
_NO_SLOTS = "it is a Cluster, and refuses CLUSTER SLOTS; grant this user +cluster|slots"
_NO_CLUSTER = "only the nodes of a Cluster that allows CLUSTER SLOTS can be listed; name one server"
_A_SENTINEL = "it is a Sentinel; write the store as redis+sentinel://HOST:PORT,HOST:PORT/NAME/0"
_CAUSES: dict[type[Exception], str] = {
    exceptions.AuthenticationError: "the user name or password is wrong or missing",
    exceptions.OutOfMemoryError: "it is out of memory; raise maxmemory",
    exceptions.ReadOnlyError: "it is a read-only replica; point the store at the primary",
    exceptions.BusyLoadingError: "it is still loading its data",
    exceptions.TimeoutError: "it did not answer in time",
    exceptions.ClusterDownError: (
        "the Cluster is down; start its missing shards, and set cluster-require-full-coverage to no "
        "so that the others carry on without them"
    ),
    exceptions.AskError: _NO_SLOTS,
}
_length = struct.Struct("<I").pack


class RedisStore:
    def __init__(
        self, url: str, namespace: str, password: str | None = None, sentinel_password: str | None = None
    ) -> None:
        self._namespace = namespace
        self._seeds, options, primary_name, sentinel_username = parse_redis_url(url)
        self._address = ",".join(f"{host}:{port}" for host, port in self._seeds)
        self._options: dict[str, Any] = {
            "password": password,
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "retry": Retry(NoBackoff(), 0),  # A repeated commit would call its own success a conflict.
            **options,
            "protocol": 2,  # RESP3 offers us nothing, and needs HELLO, which some hosts disable.
        }
        self._sentinels: Sentinels | None = None
        if primary_name:
            own: dict[str, Any] = {"username": sentinel_username, "password": sentinel_password, "db": 0}
            own |= dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _SENTINEL_TIMEOUT_SECONDS)
            self._sentinels = Sentinels(primary_name, self._seeds, partial(self._client_of, **own))
            self._address = f"the Sentinels {self._address}"
        elif sentinel_password:
            raise InputError("store_sentinel_password needs a store of redis+sentinel://HOST:PORT/NAME/0")
        self._client: redis.Redis | Shards | None = None
        self._formats: dict[str, int] = {}
        self._warned_of_eviction = False
        self._timed_out_at = -math.inf

    def read(self, model: str, keys: Sequence[str]) -> list[bytes | None]:
        records: list[bytes | None] = self._execute(model, "HMGET", self._hash(model), *keys, FORMAT_FIELD)
        version = self._formats[model] = int(records.pop() or FORMAT)
        self._refuse_newer(version)
        return records

    def commit(self, model: str, expected: Mapping[str, bytes], writes: Mapping[str, bytes | None]) -> bool:
        kept = [(key.encode(), record) for key, record in writes.items() if record is not None]
        arguments = (
            1,
            self._hash(model),
            FORMAT_FIELD,
            _pack(key.encode() for key in expected),
            _pack(expected.values()),
            _pack(key.encode() for key, record in writes.items() if record is None),
            _pack(item for field in kept for item in field),
        )
        script = _COMMIT if kept else _DELETE
        try:
            outcome: int = self._execute(model, "EVALSHA", _SHAS[script], *arguments)
        except exceptions.NoScriptError:
            outcome = self._execute(model, "EVAL", script, *arguments)
        self._refuse_newer(-outcome)
        return outcome == 1

    def upgrade(self, model: str) -> None:
        self._execute(model, "HSET", self._hash(model), FORMAT_FIELD, FORMAT)
        self._formats[model] = FORMAT

    def is_upgraded(self, model: str) -> bool:
        return self._formats.get(model, FORMAT) == FORMAT

    def keys(self, model: str, prefix: str) -> list[str]:
        fields = self._execute(model, "HKEYS", self._hash(model))
        start = prefix.encode()
        return [field.decode() for field in fields if field.startswith(start) and field != FORMAT_FIELD]

    def close(self) -> None:
        if self._sentinels:
            self._sentinels.close()
        if self._client:
            self._client.close()
        self._client = None

    def _hash(self, model: str) -> str:
        return f"driftgauge:{{{quote(self._namespace)}:{quote(model)}}}"

    def _refuse_newer(self, version: int) -> None:
        if version > FORMAT:
            raise InputError(
                f"Redis at {self._address} holds store format {version}, "
                f"and this driftgauge reads {FORMAT}: upgrade it"
            )

    def _execute(self, model: str, *command: str | bytes | int) -> Any:
        if time.monotonic() - self._timed_out_at < _SILENT_SECONDS:
            raise _unavailable(self._address, exceptions.TimeoutError())
        place = self._address
        try:
            if self._sentinels:
                primary = self._sentinels.primary()
                place = f"{primary[0]}:{primary[1]}, the primary that the Sentinels name"
                self._follow(primary)
            client = self._client = self._client or self._connect()
            if isinstance(client, Shards):
                return client.execute(self._hash(model), *command)
            return client.execute_command(*command)  # type: ignore[no-untyped-call]
        except exceptions.NoScriptError:
            raise
        except ShardError as error:
            host, port = error.address
            raise _unavailable(f"{host}:{port}, the shard of {model}", error.__cause__) from None
        except exceptions.RedisError as error:
            if not isinstance(self._client, Shards):
                # The next call connects afresh, since a failover moves the primary. Other threads may still
                # be using this client, so it is left to close when the last one lets go.
                self._client = None
                if isinstance(error, exceptions.TimeoutError):
                    self._timed_out_at = time.monotonic()
            raise _unavailable(place, error) from None

    def _follow(self, primary: NodeAddress) -> None:
        self._seeds = [primary]
        if isinstance(client := self._client, redis.Redis):
            options = client.connection_pool.connection_kwargs
            if (options["host"], options["port"]) != primary:
                self._client = None

    def _connect(self) -> redis.Redis | Shards:
        """Through the first of the URL's nodes that answers."""
        for seed in self._seeds[:-1]:
            with suppress(exceptions.ConnectionError, exceptions.TimeoutError):
                return self._connect_through(seed)
        return self._connect_through(self._seeds[-1])

    def _connect_through(self, seed: NodeAddress) -> redis.Redis | Shards:
        server = self._client_of(seed)
        mode = _mode(server)
        self._warn_of_eviction(server)
        if mode == b"sentinel":
            server.close()
            raise _unavailable(self._address, _A_SENTINEL)
        if mode in (b"cluster", None):
            server.close()
            with suppress(exceptions.ResponseError):
                return Shards(list(dict.fromkeys([seed, *self._seeds])), self._client_of)
        if mode == b"cluster":
            raise _unavailable(self._address, _NO_SLOTS)
        if len(self._seeds) > 1:  # Each would hold a state of its own.
            raise _unavailable(self._address, _NO_CLUSTER)
        return server  # If it is a Cluster after all, its first redirection says so.

    def _client_of(self, address: NodeAddress, **own: Any) -> redis.Redis:
        options: dict[str, Any] = {**self._options, **own, "host": address[0], "port": address[1]}
        return redis.Redis.from_pool(redis.ConnectionPool(**options))

    def _warn_of_eviction(self, server: redis.Redis) -> None:
        with suppress(exceptions.ResponseError):  # INFO may be forbidden or disabled.
            policy = server.info("memory").get("maxmemory_policy", "")
            if policy.startswith("allkeys") and not self._warned_of_eviction:
                self._warned_of_eviction = True
                log.warning(
                    "Redis at %s has maxmemory-policy %s, so it may evict a model's whole state, "
                    "which then has to be rebuilt from Kafka; set it to noeviction",
                    self._address,
                    policy,
                )


def _mode(server: redis.Redis) -> bytes | None:
    """None where HELLO is disabled."""
    try:
        greeting = server.execute_command("HELLO")  # type: ignore[no-untyped-call]
    except exceptions.ResponseError:
        return None
    return dict(zip(greeting[::2], greeting[1::2], strict=True)).get(b"mode")


def _unavailable(place: str, error: object) -> UnavailableError:
    cause = next((text for kind, text in _CAUSES.items() if isinstance(error, kind)), str(error))
    cause = cause.partition(", with args beginning")[0]  # Of a disabled command, which may be AUTH.
    kind = StoreFullError if isinstance(error, exceptions.OutOfMemoryError) else UnavailableError
    return kind("store", f"cannot use Redis at {place}: {cause}")


def _pack(items: Iterable[bytes]) -> bytes:
    """One argument for many: far cheaper to send, and within any cap on the number of arguments."""
    return b"".join([part for item in items for part in (_length(len(item)), item)])
