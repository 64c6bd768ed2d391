"""The committed project as users install it, away from the checkout: `make installs`.

The newest dependencies go with the interpreter that NEWEST_PYTHON names, if it is set.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import traffic
from tests.consumer.decode.topics import SETTINGS, messages_in, publish
from tests.deployment import Deployment, Replica
from tests.stack import wait_until

pytestmark = pytest.mark.timeout(1200)

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
IN_PYTHON = """
import driftgauge
assert "site-packages" in driftgauge.__file__
assert "amount" in driftgauge.compare("train.csv", "today.csv")._repr_html_()
"""


def call(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Warning" not in result.stderr
    return result.stdout


@pytest.fixture(params=["wheel", "git"])
def source(request, tmp_path):
    if request.param == "git":
        return f"git+{ROOT.as_uri()}"
    call("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    call(*UV, "build", "--out-dir", tmp_path, tmp_path / "clone")
    return next(tmp_path.glob("*.whl")).as_uri()


@pytest.mark.parametrize("dependencies", ["lowest", "newest"])
def test_it_works_as_installed(
    source, dependencies, tmp_path, monkeypatch, kafka, topic, redis_server, registry
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("DRIFTGAUGE_KAFKA__BOOTSTRAP_SERVERS", kafka.address)
    monkeypatch.setenv("DRIFTGAUGE_KAFKA__GROUP_ID", tmp_path.name)
    monkeypatch.setenv("DRIFTGAUGE_STORE", redis_server.url)
    monkeypatch.setenv("DRIFTGAUGE_LISTEN", "127.0.0.1:0")
    python, command = (tmp_path / "venv" / "bin" / name for name in ("python", "driftgauge"))
    base = os.environ.get("NEWEST_PYTHON", sys.executable) if dependencies == "newest" else sys.executable
    call(*UV, "venv", "--python", base, "venv")

    def install(*extras):
        """To uv, the lowest versions are those of what it is asked for by name."""
        asked = [own for extra in extras for own in ("--extra", extra)]
        lowest = ["--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml", *asked]
        options = lowest if dependencies == "lowest" else []
        call(
            *UV, "pip", "install", "--python", python, *options, f"driftgauge[{','.join(extras)}] @ {source}"
        )

    install()
    today = traffic.draw(6000, seed=2, per_minute=50)
    pd.DataFrame(traffic.draw(20_000, seed=1)).to_csv("train.csv", index=False)
    pd.DataFrame(today | {"amount": today["amount"] * 100}).to_csv("today.csv", index=False)
    call(python, "-c", IN_PYTHON)
    call(command, "--help")
    assert "amount" in call(command, "demo", "--speed", 50_000, "--seconds", 40)
    call(command, "init", "train.csv", "--timestamp", "ts", "--score", "score", "--topic", topic())
    call(command, "provision", "monitoring")
    assert len(list(Path("monitoring").rglob("*.json"))) == 3
    call(command, "send", "today.csv")

    replica = Replica(tmp_path, [], {}, [command]).wait_ready()
    try:
        wait_until(lambda: replica.samples("driftgauge_incident"), 60)
        status, page = replica.get("/")
        assert (status, "amount" in page, replica.get("/runbook")[0]) == (200, True, 200)
    finally:
        replica.stop()
    assert "Warning" not in replica.log()

    install("aws", "classifier", "fast", "registry")
    call(python, "-c", "import aws_msk_iam_sasl_signer")
    assert "amount" in call(command, "compare", "train.csv", "today.csv", "--classifier")
    monkeypatch.setenv("DRIFTGAUGE_KAFKA__CLIENT", "confluent")
    (model,) = json.loads(call(command, "run", "--until-caught-up", "--json"))["models"].values()
    assert model["events"] == 6000

    with Deployment(tmp_path / "formats", kafka.address, redis_server.url, "unused") as deployment:
        models = {
            name.replace(" ", "-"): deployment.model | own | {"topic": topic()}
            for name, own in SETTINGS.items()
        }
        for name, own in zip(SETTINGS, models.values(), strict=True):
            publish(kafka.address, own["topic"], messages_in(name, registry, 2000))
        deployment.settings |= {"models": models, "schema_registry": {"url": registry.url}}
        deployment.command = [command]
        deployment.catch_up("json")
    assert {own["events"] for own in json.loads(deployment.last_run.stdout)["models"].values()} == {2000}
