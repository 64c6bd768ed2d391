"""Prometheus, Alertmanager, and a webhook that stands in for the pager."""

import json
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.stack.process import LoopbackHttp, Server
from tests.stack.programs import require


class _WebServer(Server):
    """`config` is read at each start, so it may be written once the ports are known."""

    def __init__(self, program, config, flags):
        self._program = require(program)
        super().__init__()
        self.config = Path(config).resolve()
        self.url = f"http://{self.address}"
        self._flags = flags

    def command(self):
        return [
            self._program,
            f"--config.file={self.config}",
            f"--web.listen-address={self.address}",
            *self._flags,
        ]

    def get(self, path):
        with build_opener(ProxyHandler({})).open(self.url + path, timeout=10) as response:
            return response.read()

    def is_ready(self):
        try:
            self.get("/-/ready")
        except OSError:
            return False
        return True


class Prometheus(_WebServer):
    def __init__(self, config, *flags):
        super().__init__("prometheus", config, ["--storage.tsdb.path=data", *flags])

    def query(self, expression):
        """The series of an instant query, each with its `metric` and `value`."""
        return json.loads(self.get(f"/api/v1/query?{urlencode({'query': expression})}"))["data"]["result"]

    def alerts(self):
        return json.loads(self.get("/api/v1/alerts"))["data"]["alerts"]


class Alertmanager(_WebServer):
    def __init__(self, config, *flags):
        super().__init__("alertmanager", config, ["--storage.path=data", "--cluster.listen-address=", *flags])

    def alerts(self):
        return json.loads(self.get("/api/v2/alerts"))


class Webhook(LoopbackHttp):
    """Keeps every JSON body posted to it in `received`, as `(path, body)`."""

    def __init__(self):
        super().__init__(_Receiver)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.received = []

    def alerts(self, path=None):
        """The alerts in Alertmanager's notifications, to one path or to any."""
        return [alert for to, body in self.received if path in (None, to) for alert in body["alerts"]]


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, json.loads(body)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")  # Alertmanager's Slack receiver insists on this.

    def log_message(self, *_):
        pass
