import socket
import threading
import time
import tracemalloc
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from urllib.request import urlopen

import pytest

from consumer.outputs import http_server
from consumer.outputs.http import serve
from consumer.outputs.http_server import BoundedServer
from consumer.store.connect import open_store
from tests.stack import wait_until

LARGE = bytes(2 * 2**20)


@pytest.fixture
def connect():
    def open_one(port, request=b""):
        connection = sockets.enter_context(socket.create_connection(("127.0.0.1", port), 5))
        connection.sendall(request)
        return connection

    with ExitStack() as sockets:
        yield open_one


@pytest.fixture
def port():
    """Of a server on which /stuck never answers, and all else is large."""
    released = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/stuck":
                released.wait()
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + LARGE)

    with BoundedServer("127.0.0.1", 0, Handler, ["/metrics"]) as server:
        yield server.port
        released.set()


def get(port, path):
    with urlopen(f"http://127.0.0.1:{port}{path}", timeout=5) as response:
        return response.read()


def is_open(connection):
    connection.setblocking(False)
    with suppress(ConnectionError):
        try:
            return connection.recv(1) != b""
        except BlockingIOError:
            return True
    return False


def test_a_crowd_of_idle_and_slow_clients_takes_no_thread_and_delays_no_probe(connect, caplog):
    threads = threading.active_count()
    with serve("127.0.0.1:0", open_store(":memory:", "empty"), ["fraud"], dict, lambda: True) as address:
        port, crowd = int(address.split(":")[1]), []
        for _ in range(3):
            crowd += [connect(port, sent) for sent in (b"", b"GET /metrics HTTP/1.1\r\nHost: ") * 100]
            started = time.monotonic()
            assert get(port, "/healthz") == b"ok\n"
            assert b"driftgauge" in get(port, "/metrics")
            assert time.monotonic() - started < 3
        assert threading.active_count() <= threads + 5
        assert sum(map(is_open, crowd)) <= 256
    assert not caplog.text


def test_clients_that_never_take_their_answers_hold_little_memory(port, connect):
    tracemalloc.start()
    try:
        for _ in range(100):
            connect(port, b"GET /metrics HTTP/1.0\r\n\r\n").recv(1)
        assert get(port, "/metrics") == LARGE
        assert tracemalloc.get_traced_memory()[1] < 64 * 2**20
    finally:
        tracemalloc.stop()


def test_a_queue_for_the_page_holds_up_no_scrape(port, connect):
    crowd = [connect(port, b"GET /stuck HTTP/1.0\r\n\r\n") for _ in range(300)]
    assert crowd[-1].recv(12) == b"HTTP/1.0 503"
    assert get(port, "/metrics") == LARGE


def test_endless_headers_are_refused(port, connect):
    assert connect(port, b"GET / HTTP/1.0\r\nCookie: " + b"x" * 40_000).recv(12) == b"HTTP/1.0 431"


def test_a_client_that_dawdles_is_dropped(port, connect, monkeypatch):
    monkeypatch.setattr(http_server, "_CLIENT_SECONDS", 0.2)
    connection = connect(port, b"GET")
    wait_until(lambda: not is_open(connection), 5)
