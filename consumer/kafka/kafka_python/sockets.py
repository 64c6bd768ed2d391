"""kafka-python reads its sockets 4 kB at a time, and contends for the interpreter after each read."""

from typing import Any

_READ_BYTES = 2**18


def read_in_bulk(manager: Any) -> None:
    connect = manager._build_transport

    async def connect_for_bulk(*arguments: Any, **options: Any) -> Any:
        transport = await connect(*arguments, **options)
        transport._sock = _BulkSocket(transport._sock)
        return transport

    manager._build_transport = connect_for_bulk


class _BulkSocket:
    """The library takes whatever a read gives, whatever it asked for."""

    def __init__(self, socket: Any) -> None:
        self._socket = socket

    def recv(self, _size: int) -> Any:
        return self._socket.recv(_READ_BYTES)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)
