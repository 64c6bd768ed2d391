"""Asks Redis Sentinels which server is the primary.

redis-py's own client asks only when it connects, and believes the first to answer. So it would go on writing
to a deposed primary that is still up, and all that it wrote there would be lost.
"""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import redis
from redis import exceptions

from consumer.store.redis_shards import NodeAddress

_WATCH_SECONDS = 0.5
_NO_LOGIN = "the Sentinels' user name or password is wrong or missing; see store_sentinel_password"


class Sentinels:
    """Safe to share between threads. While none of them answers, the primary is the last one named."""

    def __init__(
        self, name: str, addresses: Sequence[NodeAddress], connect: Callable[[NodeAddress], redis.Redis]
    ) -> None:
        self._name = name
        self._clients = [connect(address) for address in addresses]
        self._primary: NodeAddress | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def primary(self) -> NodeAddress:
        """Only the first answer is waited for."""
        with self._lock:
            if self._primary is None:
                self._primary = self._ask_all()
                threading.Thread(target=self._watch, name="redis-sentinels", daemon=True).start()
            return self._primary

    def close(self) -> None:
        self._closed.set()
        if self._primary is None:
            self._disconnect()

    def _watch(self) -> None:
        with suppress(RuntimeError):  # No thread can be started once the interpreter is shutting down.
            while not self._closed.wait(_WATCH_SECONDS):
                with suppress(exceptions.RedisError):
                    self._primary = self._ask_all()
        self._disconnect()

    def _disconnect(self) -> None:
        for client in self._clients:
            client.close()

    def _ask_all(self) -> NodeAddress:
        """What most of them say, since one that is cut off names the old primary. A tie changes nothing."""
        with ThreadPoolExecutor(len(self._clients)) as threads:
            answers = list(threads.map(self._ask, self._clients))
        if votes := Counter(answer for answer in answers if isinstance(answer, tuple)):
            return max(votes, key=lambda address: (votes[address], address == self._primary))
        errors = [answer for answer in answers if not isinstance(answer, tuple)]
        raise next((error for error in errors if isinstance(error, exceptions.ResponseError)), errors[0])

    def _ask(self, client: redis.Redis) -> NodeAddress | exceptions.RedisError:
        try:
            found = client.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._name)  # type: ignore[no-untyped-call]
        except exceptions.AuthenticationError:
            return exceptions.ResponseError(_NO_LOGIN)
        except exceptions.RedisError as error:
            return error
        if not found:
            return exceptions.ResponseError(f"the Sentinels watch no primary named {self._name}")
        return found[0].decode(), int(found[1])
