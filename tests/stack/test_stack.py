import json
import os
import signal
import socket
import subprocess
import sys

import pytest
import redis

from tests.stack import Broker, MissingProgram, Process, require, wait_until
from tests.stack.programs import kafka_jars

OWNER = """
import time
from tests.stack import Redis

server = Redis().start()
print(server.port, flush=True)
time.sleep(60)
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0


def test_the_command_prints_working_addresses_and_stops_its_servers():
    require("java")
    require("redis-server")
    kafka_jars()
    with Process([sys.executable, "-m", "tests.stack"], stdout=subprocess.PIPE) as stack:
        try:
            addresses = json.loads(stack.stdout.readline())
            Broker(addresses["kafka"]).create_topic()
            with redis.Redis.from_url(addresses["redis"]) as client:
                ports = client.config_get("port")["port"], addresses["kafka"].split(":")[1]
        finally:
            stack.send_signal(signal.SIGTERM)
        assert (stack.wait(20), stack.stdout.read()) == (0, b"")
    assert not any(map(is_listening, ports))


def test_a_server_dies_with_the_process_that_started_it(tmp_path):
    require("redis-server")
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with Process([sys.executable, "-c", OWNER], stdout=subprocess.PIPE, env=environment) as owner:
        port = owner.stdout.readline()
        assert is_listening(port)
        owner.kill()
    wait_until(lambda: not is_listening(port), 5)


@pytest.mark.parametrize(("ci", "outcome"), [("", MissingProgram), ("true", RuntimeError)])
def test_a_missing_program_skips_except_in_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="sudo apt-get install prometheus"):
        require("promtool")
