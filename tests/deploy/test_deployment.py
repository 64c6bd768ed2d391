import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from consumer.config.kafka import KafkaSettings
from consumer.config.settings import Settings, load_settings
from driftgauge.demo.project import write_project
from driftgauge.provision.routes import routing_gaps
from tests.consumer.outputs.scenario import get
from tests.stack import Process, free_port, wait_until
from tests.stack.programs import from_conda_forge

ROOT = Path(__file__).parents[2]
STACK = ROOT / "deploy/driftgauge.yaml"


def examples(page):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [document for block in blocks for document in yaml.safe_load_all(block)]


@pytest.fixture(scope="module")
def services():
    """As Compose itself reads the file. That needs no Docker engine."""
    plugin = ["docker", "compose"]
    has_plugin = (
        shutil.which("docker") and not subprocess.run([*plugin, "version"], capture_output=True).returncode
    )
    compose = plugin if has_plugin else [from_conda_forge("docker-compose")]
    return json.loads(subprocess.check_output([*compose, "config", "--format", "json"], cwd=ROOT))["services"]


def test_the_stack_is_pinned_checked_and_on_loopback(services):
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert "test" in service["healthcheck"] or name in ("reference", "traffic")
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or (Path(volume["source"]).exists() and volume["read_only"])
    assert {"--appendonly", "noeviction"} <= set(services["redis"]["command"])
    assert re.search(r"^USER [1-9]", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def test_every_address_in_the_stacks_files_is_one_of_its_services(services):
    files = [STACK, *ROOT.glob("prometheus/*.yml"), *ROOT.glob("grafana/provisioning/*/*.yml")]
    addresses = {pair for file in files for pair in re.findall(r"([a-z]+):(\d{4,5})\b", file.read_text())}
    published = {port["published"] for service in services.values() for port in service.get("ports", [])}
    assert len(addresses) >= 8
    for host, port in addresses:
        assert port in (published if host == "localhost" else json.dumps(services[host])), (host, port)
    assert routing_gaps(load_settings(STACK)) == []


def test_the_stack_watches_the_demos_model(tmp_path):
    (tmp_path / "fraud.reference.json").touch()  # It need not be built for this.
    ours, demos = (load_settings(path).models["fraud"] for path in (STACK, write_project(tmp_path)))
    assert ours == demos.model_copy(update={"reference": "/data/fraud.reference.json"})


def test_the_stacks_pager_prints_what_it_is_sent():
    address = f"127.0.0.1:{free_port()}"
    text = {"summary": "fraud: amount rose", "description": "Onset: noon", "page_url": "there"}
    body = json.dumps({"alerts": [{"status": "firing", "annotations": text}]}).encode()

    def post():
        try:
            return get(address, "/page", body)
        except OSError:
            return None

    with Process(
        [sys.executable, ROOT / "deploy/pager.py", *address.split(":")], stdout=subprocess.PIPE
    ) as pager:
        try:
            assert wait_until(post) == (200, "")
        finally:
            pager.terminate()
        assert pager.stdout.read() == b"/page [firing] fraud: amount rose\nOnset: noon\nthere\n\n"


def test_the_examples_of_logins_are_valid():
    logins = [KafkaSettings(**own["kafka"]) for own in examples("deployment.md") if "kafka" in own]
    assert [login.sasl_mechanism for login in logins] == ["SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]


def test_the_example_of_routes_is_valid_and_complete():
    (example,) = examples("on-call.md")
    assert routing_gaps(Settings(**example)) == []
