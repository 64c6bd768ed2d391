"""An HTTP server whose threads and memory are bounded, and on which no client can hold a thread.

One event loop does all the waiting for clients. A handler runs only on a whole request, and writes to memory.
"""

import asyncio
import io
import logging
import socket
import threading
from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from socketserver import BaseRequestHandler
from typing import Any, Self

log = logging.getLogger(__name__)

_CONNECTIONS = 256
_UNSENT_BYTES = 32 * 2**20
_REQUEST_BYTES = 32 * 2**10
_SOCKET_BYTES = 64 * 2**10
_CLIENT_SECONDS = 30
_LANE_REQUESTS = 32
"""Running or queued. Far below `_CONNECTIONS`, so that a newcomer can always be made room for."""
_ACCEPTED_AT_ONCE = 16
"""Few, so that a request that has arrived is read before a flood can make its connection the oldest."""
_BACKLOG = 1024
_BUSY = b"HTTP/1.0 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n"
_TOO_LARGE = b"HTTP/1.0 431 Request Header Fields Too Large\r\nContent-Length: 0\r\n\r\n"


class BoundedServer:
    """Binds at once, and serves within `with`.

    Each path in `lanes` has a thread and a queue of its own. All other paths share one more.
    """

    def __init__(
        self, host: str, port: int, handler: type[BaseRequestHandler], lanes: Collection[str]
    ) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.socket(family)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            for buffer in (socket.SO_RCVBUF, socket.SO_SNDBUF):  # Or the kernel holds megabytes for each.
                self._socket.setsockopt(socket.SOL_SOCKET, buffer, _SOCKET_BYTES)
            self._socket.bind((host, port))
            self._socket.listen(_BACKLOG)
        except OSError:
            self._socket.close()
            raise
        self.port: int = self._socket.getsockname()[1]
        self._handler = handler
        self._lanes = {path.encode(): ThreadPoolExecutor(1, "http") for path in ("", *lanes)}
        self._queued: Counter[bytes] = Counter()
        self._waiting: dict[asyncio.StreamWriter, int] = {}
        """The clients that are waited for, oldest first, with the sizes of their answers."""
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="http", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        for lane in self._lanes.values():
            lane.shutdown(wait=False, cancel_futures=True)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await asyncio.start_server(
            self._converse, sock=self._socket, limit=_REQUEST_BYTES, backlog=_ACCEPTED_AT_ONCE
        )
        self._socket.listen(_BACKLOG)  # asyncio uses its one number for the kernel's queue too.
        await self._closing.wait()
        server.close()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.transport.set_write_buffer_limits(0)
        try:
            # A client that hangs up, dawdles or is cut off by the shutdown is no news.
            with suppress(OSError, asyncio.CancelledError):
                self._wait_for(writer, 0)
                request = await asyncio.wait_for(_read_head(reader), _CLIENT_SECONDS)
                if self._waiting.pop(writer, None) is None:
                    return
                answer = _TOO_LARGE if request is None else await self._answer(request, writer)
                self._wait_for(writer, len(answer))
                writer.write(answer)
                del answer  # The transport has its own copy.
                await asyncio.wait_for(writer.drain(), _CLIENT_SECONDS)
        finally:
            self._waiting.pop(writer, None)
            writer.transport.abort()

    def _wait_for(self, client: asyncio.StreamWriter, size: int) -> None:
        """Room is made by dropping whoever has kept us waiting longest: refusing would lock probes out."""
        while self._waiting and len(self._waiting) + self._queued.total() >= _CONNECTIONS:
            self._drop(next(iter(self._waiting)))
        while size and (unsent := sum(self._waiting.values())) and unsent + size > _UNSENT_BYTES:
            self._drop(next(writer for writer, held in self._waiting.items() if held))
        self._waiting[client] = size

    def _drop(self, client: asyncio.StreamWriter) -> None:
        del self._waiting[client]
        client.transport.abort()

    async def _answer(self, request: bytes, writer: asyncio.StreamWriter) -> bytes:
        path = request.partition(b" ")[2].partition(b" ")[0].partition(b"?")[0]
        lane = path if path in self._lanes else b""
        if self._queued[lane] >= _LANE_REQUESTS:
            return _BUSY
        self._queued[lane] += 1
        try:
            peer = writer.get_extra_info("peername")
            return await self._loop.run_in_executor(self._lanes[lane], self._handle, request, peer)
        finally:
            self._queued[lane] -= 1

    def _handle(self, request: bytes, peer: Any) -> bytes:
        exchange = _Exchange(request)
        try:
            self._handler(exchange, peer, self)  # type: ignore[arg-type]
        except Exception:
            log.exception("an HTTP request failed")
        return b"".join(exchange.sent)


class _Exchange:
    """As much of a socket as `StreamRequestHandler` uses."""

    def __init__(self, request: bytes) -> None:
        self._request = request
        self.sent: list[bytes] = []

    def makefile(self, *_: object) -> io.BytesIO:
        return io.BytesIO(self._request)

    def sendall(self, data: bytes) -> None:
        self.sent.append(bytes(data))


async def _read_head(reader: asyncio.StreamReader) -> bytes | None:
    """The request up to its blank line, or None if that is too long."""
    head = bytearray()
    while not (b"\n\r\n" in head or b"\n\n" in head):
        if len(head) >= _REQUEST_BYTES:
            return None
        if not (more := await reader.read(_REQUEST_BYTES - len(head))):
            raise ConnectionAbortedError
        head += more
    return bytes(head)
