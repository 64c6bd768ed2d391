"""Sends each command to the Redis Cluster shard that holds its key.

redis-py's own cluster client asks random nodes when it starts and after a failure, and drops their
connections, so one shard that is away stalls the callers of the others. Here shards share only the slot map.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import redis
from redis import exceptions
from redis.crc import key_slot

NodeAddress = tuple[str, int]

_REDIRECTIONS = 5
_WATCH_SECONDS = 0.5


class ShardError(Exception):
    """Its cause is the library's error."""

    def __init__(self, address: NodeAddress) -> None:
        self.address = address


class Shards:
    """Safe to share between threads."""

    def __init__(self, seeds: Sequence[NodeAddress], connect: Callable[[NodeAddress], redis.Redis]) -> None:
        """The first of the seeds has to answer."""
        self._seeds = seeds
        self._connect = connect
        self._clients: dict[NodeAddress, redis.Redis] = {}
        self._owners: list[tuple[range, NodeAddress]] = []
        self._nodes: list[NodeAddress] = []  # Replicas too: one may have been promoted.
        self._away: dict[NodeAddress, exceptions.RedisError] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._learn_from(seeds[0])

    def execute(self, key: str, *command: str | bytes | int) -> Any:
        """A redirected command was not run, so no command is ever run twice."""
        slot = key_slot(key.encode())
        address = next((owner for slots, owner in self._owners if slot in slots), self._seeds[0])
        is_asking = False
        for _ in range(_REDIRECTIONS):
            if isinstance(silence := self._away.get(address), exceptions.TimeoutError):
                raise ShardError(address) from silence  # Or each of its models would wait out the timeout.
            try:
                return self._send(address, command, is_asking)
            except exceptions.AskError as redirection:
                address = redirection.host or address[0], redirection.port
                is_asking = not isinstance(redirection, exceptions.MovedError)
                if not is_asking:
                    others = [
                        (slots, owner) for slots, owner in self._owners if slots != range(slot, slot + 1)
                    ]
                    self._owners = [(range(slot, slot + 1), address), *others]
            except (exceptions.ConnectionError, exceptions.TimeoutError) as error:
                self._note_away(address, error)
                raise ShardError(address) from error
        raise exceptions.ClusterError("the nodes disagree on which of them holds a model")

    def close(self) -> None:
        self._closed.set()
        for client in list(self._clients.values()):
            client.close()

    def _send(self, address: NodeAddress, command: tuple[str | bytes | int, ...], is_asking: bool) -> Any:
        client: Any = self._clients.get(address) or self._clients.setdefault(address, self._connect(address))
        if not is_asking:
            return client.execute_command(*command)
        both = client.pipeline(transaction=False).execute_command("ASKING").execute_command(*command)
        for reply in both.execute(raise_on_error=False):  # Its own error would quote the arguments.
            if isinstance(reply, Exception):
                raise reply
        return reply

    def _learn_from(self, source: NodeAddress) -> None:
        owners, nodes = [], []
        for first, last, *holders in self._send(source, ("CLUSTER", "SLOTS"), False):
            addresses = [(host.decode() if host else source[0], port) for host, port, *_ in holders]
            owners.append((range(first, last + 1), addresses[0]))
            nodes += addresses
        self._owners, self._nodes = owners, list(dict.fromkeys(nodes))

    def _note_away(self, address: NodeAddress, error: exceptions.RedisError) -> None:
        with self._lock:
            if address not in self._away:
                threading.Thread(target=self._watch, args=(address,), name="redis-shard", daemon=True).start()
            self._away[address] = error

    def _watch(self, address: NodeAddress) -> None:
        """Until the node answers again or another has taken its slots, with no caller waiting."""
        while not (self._answers(address) or self._is_replaced(address) or self._closed.wait(_WATCH_SECONDS)):
            pass
        with self._lock:
            del self._away[address]

    def _answers(self, address: NodeAddress) -> bool:
        with suppress(exceptions.RedisError):
            self._learn_from(address)
            return True
        return False

    def _is_replaced(self, address: NodeAddress) -> bool:
        # The seeds come last: a name may lead to the Cluster when every node has moved.
        witnesses = [*(node for node in self._nodes if node not in self._away), *self._seeds]
        is_informed = any(self._answers(node) for node in witnesses if not self._closed.is_set())
        return is_informed and all(owner != address for _, owner in self._owners)
