"""The chart as Helm renders it. `in_api_server.py` installs it."""

import base64
import tomllib

import pytest
import yaml

from consumer.config.reference_file import save_reference
from tests import command, traffic
from tests.deploy.chart import CHART, EVERYTHING, helm, provisioned, start_pod, write_project
from tests.deploy.test_deployment import examples
from tests.deployment import produce
from tests.stack import Redis, wait_until

WRONG = "hunter2-secret"


@pytest.fixture
def config(tmp_path):
    return write_project(tmp_path, dict.fromkeys(("fraud", "Cards_EU"), traffic.reference(2000)))


def rendered(config, values):
    config_maps, options = provisioned(config, values)
    done = helm("template", "test", CHART, *options)
    assert done.returncode == 0, done.stderr
    return [*yaml.safe_load_all(done.stdout), *yaml.safe_load(config_maps.read_text())["items"]]


def the(kind, objects):
    (found,) = (own for own in objects if own["kind"] == kind)
    return found


def pod_of(objects):
    return the("Deployment", objects)["spec"]["template"]["spec"]


def test_it_passes_lint_with_the_values_in_the_docs(config):
    for options in ([], provisioned(config, examples("deployment.md")[0] | EVERYTHING)[1]):
        done = helm("lint", "--strict", CHART, *options)
        assert done.returncode == 0, done.stdout + done.stderr
    project = tomllib.loads((CHART.parents[2] / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "driftgauge provision DIR --kubernetes"),
        (["--set", "replicaCount=3"], "replicaCount"),
        (["--set", f"env[0].name=DRIFTGAUGE_STORE_PASSWORD,env[0].value={WRONG}"], "valueFrom"),
    ],
)
def test_wrong_values_are_refused(options, cause):
    done = helm("template", "test", CHART, *options)
    assert done.returncode and cause in done.stderr and WRONG not in done.stderr


def test_rules_and_dashboards_are_those_of_provision(config):
    objects, out = rendered(config, EVERYTHING), config.parent / "out"
    assert the("PrometheusRule", objects)["spec"] == yaml.safe_load(
        (out / "driftgauge.rules.yml").read_text()
    )
    dashboards = {name: text for own in objects for name, text in own.get("data", {}).items()}
    assert dashboards == {f"driftgauge-{file.name}": file.read_text() for file in out.glob("dashboards/*")}
    monitor, service = the("ServiceMonitor", objects)["spec"], the("Service", objects)
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_memory_follows_the_models_unless_the_values_name_it(config):
    resources = pod_of(rendered(config, {"resources": {"limits": {"memory": "3Gi"}}}))["containers"][0][
        "resources"
    ]
    assert resources == {"requests": {"cpu": "250m", "memory": "326Mi"}, "limits": {"memory": "3Gi"}}


def test_pods_roll_when_a_file_changes_and_only_then(config):
    pods = [pod_of(rendered(config, {})), pod_of(rendered(config, {}))]
    save_reference(traffic.reference(2100), config.parent / "teams/fraud/fraud.reference.json")
    pods.append(pod_of(rendered(config, {})))
    (config.parent / "teams/fraud/fraud.model.yaml").write_text("reference: fraud.reference.json\nbucket: 5m")
    assert pods[0] == pods[1] != pods[2] != pod_of(rendered(config, {}))


@pytest.mark.parametrize(
    "secret",
    [
        {"store_password": WRONG},
        {"store": f"redis://:{WRONG}@redis:6379/0"},
        {"kafka": {"security_protocol": "SASL_SSL", "username": "me", "password": WRONG}},
    ],
)
def test_no_password_gets_into_a_config_map(config, secret):
    config.write_text(config.read_text() + yaml.safe_dump(secret))
    message = command.refusal("provision", config.parent / "out", "--kubernetes", "-c", config)
    assert "holds a password" in message and WRONG not in message
    assert not (config.parent / "out").exists()


def test_what_the_pods_would_lack_is_named(config):
    config.write_text(config.read_text() + "store_password_file: redis-password\n")
    warnings = command.result("provision", config.parent / "out", "--kubernetes", "-c", config)["warnings"]
    assert "/etc/driftgauge-secrets/redis-password" in warnings[-2] and "need Redis" in warnings[-1]


def test_the_service_runs_from_what_the_pod_gets(kafka, topic, tmp_path):
    name = topic()
    produce(kafka.address, name, traffic.as_messages(traffic.draw(500)))
    password = {"name": "DRIFTGAUGE_STORE_PASSWORD_FILE", "value": "/etc/driftgauge-secrets/password"}
    secret = {
        "kind": "Secret",
        "metadata": {"name": "redis"},
        "data": {"password": base64.b64encode(b"horse")},
    }
    with Redis(password="horse") as redis:
        config = write_project(
            tmp_path / "git",
            dict.fromkeys(("fraud", "cards"), traffic.reference(2000)),
            kafka={"bootstrap_servers": kafka.address, "group_id": name},
            store=redis.url,
            defaults={"topic": name, "fields": {"timestamp": "ts"}},
        )
        objects = rendered(config, {"secrets": ["redis"], "env": [password]})
        (container,) = pod_of(objects)["containers"]
        with start_pod(pod_of(objects), [*objects, secret], tmp_path / "pod") as replica:
            try:
                replica.wait_ready()
                for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                    assert replica.get(container[probe]["httpGet"]["path"])[0] == 200
                wait_until(
                    lambda: [own.value for own in replica.samples("driftgauge_events_total")] == [500] * 2
                )
            finally:
                replica.stop()
