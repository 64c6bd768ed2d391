"""A reverse proxy that serves a replica under a path prefix, as an ingress would."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.consumer.outputs.scenario import get


@contextmanager
def behind_prefix(prefix, address):
    """Yields its `url`, and the `address` that it forwards to, which the test may change."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = (502, "Bad gateway") if self.path.startswith(f"{prefix}/") else (404, "Not ours")
            with suppress(OSError):
                if status == 502:
                    status, text = get(front.address, self.path.removeprefix(prefix))
            with suppress(OSError):  # The browser may have given up.
                self.send_response(status)
                self.send_header("Content-Type", "text/html; charset=utf-8")
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        front = SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}{prefix}", address=address)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield front
        finally:
            server.shutdown()
