"""Stands in for the pager and the ticket queue in the compose stack: prints what Alertmanager sends."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Pager(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        for alert in json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]:
            text = alert["annotations"]
            links = [text[key] for key in sorted(text) if key.endswith("_url")]
            details = [text["description"], *links] if alert["status"] == "firing" else []
            print(f"{self.path} [{alert['status']}] {text['summary']}", *details, "", sep="\n", flush=True)
        self.send_response(200)
        self.end_headers()


if __name__ == "__main__":
    HTTPServer((sys.argv[1], int(sys.argv[2])), Pager).serve_forever()
