"""kafka-python reads its sockets 4 kB at a time, and copies each answer four times before it decodes it."""

from typing import Any

from kafka.protocol import parser
from kafka.protocol.frame import KafkaBytes

_READ_BYTES = 2**18


def read_in_bulk(manager: Any) -> None:
    connect = manager._build_transport

    async def connect_for_bulk(*arguments: Any, **options: Any) -> Any:
        transport = await connect(*arguments, **options)
        transport._sock = _BulkSocket(transport._sock)
        return transport

    manager._build_transport, parser.KafkaBytes = connect_for_bulk, _AnswerBuffer


class _AnswerBuffer(KafkaBytes):  # type: ignore[misc]
    def write(self, data: bytes) -> None:
        start = self.tell()
        memoryview(self)[start : start + len(data)] = data
        self.seek(start + len(data))

    def read(self, nbytes: int | None = None) -> Any:
        """The library asks for all the rest only to make a view of it."""
        if nbytes is not None:
            return super().read(nbytes)
        rest = memoryview(self)[self.tell() :]
        self.seek(len(self))
        return rest


class _BulkSocket:
    """The library takes whatever a read gives, whatever it asked for."""

    def __init__(self, socket: Any) -> None:
        self._socket = socket

    def recv(self, _size: int) -> Any:
        return self._socket.recv(_READ_BYTES)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)
