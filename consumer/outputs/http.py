"""The read-only HTTP side of the service: /metrics, /healthz, /readyz and the page."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import chain
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.exposition import gzip_accepted

from consumer.errors import DriftgaugeError
from consumer.outputs.exposition import CONTENT_TYPE, gzipped
from consumer.outputs.http_server import BoundedServer
from consumer.outputs.metrics import scrape
from consumer.outputs.pacing import Pacer
from consumer.outputs.snapshot import ModelViews
from consumer.outputs.view import Problems, problem_lines
from consumer.store.interface import Store

if TYPE_CHECKING:
    from consumer.outputs.page.site import Site


@contextmanager
def serve(
    listen: str,
    store: Store,
    models: list[str],
    problems: Callable[[], Problems],
    alive: Callable[[], bool],
    runbook_url: str | None = None,
) -> Iterator[str]:
    """Serve from a background thread, and yield the bound `host:port`."""
    views = ModelViews(store, models, problems)
    pacer, of_process = Pacer(), CollectorRegistry()
    ProcessCollector(registry=of_process)

    @cache
    def site() -> "Site":
        from consumer.outputs.page.site import Site  # With its libraries: most replicas never render.

        return Site(views, runbook_url)

    class Handler(_Handler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            match url.path:
                case "/metrics":
                    self.answer_scrape(chain(scrape(views.look()), [generate_latest(of_process)]))
                case "/healthz":
                    self.answer_probe([] if alive() else ["the main loop is stuck"])
                case "/readyz":
                    self.answer_probe([f"{part}: {line}" for part, line in problem_lines(views.problems())])
                case "/":
                    with pacer.turn():
                        self.answer(*site().answer(url.query), "text/html")
                case "/runbook":
                    self.answer(HTTPStatus.OK, site().runbook(), "text/html")
                case _:
                    self.answer(HTTPStatus.NOT_FOUND, "Try /, /metrics, /healthz or /readyz.\n")

    host, _, port = listen.rpartition(":")
    try:
        server = BoundedServer(
            host.strip("[]"), int(port), Handler, lanes=["/healthz", "/readyz", "/metrics"]
        )
    except OSError as error:
        raise DriftgaugeError(
            f"cannot listen on {listen}: {error.strerror}. Choose another with `listen` or DRIFTGAUGE_LISTEN"
        ) from None
    with server:
        yield f"{host}:{server.port}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        """Probes and scrapes would fill the log."""

    def answer_scrape(self, parts: Iterable[bytes]) -> None:
        if gzip_accepted(self.headers.get("Accept-Encoding", "")):
            self._send(HTTPStatus.OK, gzipped(parts), CONTENT_TYPE, "gzip")
        else:
            self._send(HTTPStatus.OK, b"".join(parts), CONTENT_TYPE)

    def answer_probe(self, failures: list[str]) -> None:
        status = HTTPStatus.SERVICE_UNAVAILABLE if failures else HTTPStatus.OK
        self.answer(status, "\n".join(failures or ["ok"]) + "\n")

    def answer(self, status: HTTPStatus, text: str, kind: str = "text/plain") -> None:
        self._send(status, text.encode(errors="replace"), kind)

    def _send(self, status: HTTPStatus, body: bytes, kind: str, encoding: str | None = None) -> None:
        self.send_response(status)
        if encoding:
            self.send_header("Content-Encoding", encoding)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Referrer-Policy", "no-referrer")
        self.end_headers()
        self.wfile.write(body)
