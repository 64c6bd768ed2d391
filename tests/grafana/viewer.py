"""Grafana without its server or a screen: `grafana.cjs`, on Grafana's own npm packages."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.stack import Process
from tests.stack.programs import node_packages, require

HERE = Path(__file__).parent
FILES = sorted((HERE.parents[1] / "grafana/dashboards").glob("*.json"))


@contextmanager
def viewer(prometheus):
    """Gives a function from an address to the variables, series and links of its dashboard."""
    command = [require("node"), HERE / "grafana.cjs", f"http://{prometheus.address}", *FILES]
    environment = os.environ | {"NODE_PATH": str(node_packages(HERE / "packages.txt"))}
    with Process(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:

        def visit(address):
            print(address, file=node.stdin, flush=True)
            shown = json.loads(node.stdout.readline())
            assert "error" not in shown, shown["error"]
            return shown

        yield visit
