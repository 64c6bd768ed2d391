"""`make chart`: thirty models through an install, an upgrade and a rollback, in a real API server."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from consumer.config.reference_file import save_reference
from tests import traffic
from tests.deploy.chart import CHART, EVERYTHING, helm, provisioned, start_pod, wide_reference, write_project
from tests.deployment import produce
from tests.stack import wait_until
from tests.stack.kubernetes import Kubernetes
from tests.stack.programs import from_conda_forge

MODELS = 30


class Cluster(Kubernetes):
    def kubectl(self, *arguments, document=None):
        program = from_conda_forge("kubernetes-client", "kubectl")
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory / 'cache'}"]
        done = subprocess.run(
            [program, *own, *map(str, arguments)], input=json.dumps(document), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def shell(self, script):
        folder = Path(from_conda_forge("kubernetes-client", "kubectl")).parent
        environment = {
            "PATH": f"{folder}:{os.defpath}",
            "KUBECONFIG": self.kubeconfig,
            "HOME": self.directory,
        }
        subprocess.run(["sh", "-c", script], env=environment, check=True)

    def helm(self, *arguments):
        done = helm(*arguments, kubeconfig=self.kubeconfig)
        assert done.returncode == 0 and "would violate" not in done.stderr, done.stderr

    def all(self, kind):
        return json.loads(self.kubectl("get", kind, "-o", "json"))["items"]

    def mark_ready(self, pod):
        """As a kubelet would."""
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
        patch = json.dumps({"status": {"phase": "Running", "conditions": [ready]}})
        self.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "-p", patch)

    def pods(self, count):
        return wait_until(lambda: len(pods := self.all("pods")) == count and pods, 60, f"{count} pods")


def operator_kind(kind):
    """Only its name: the Prometheus Operator's own schema is not at hand."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture
def cluster():
    with Cluster() as server:
        server.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        for kind in ("ServiceMonitor", "PrometheusRule"):
            server.kubectl("create", "-f", "-", document=operator_kind(kind))
        server.kubectl("wait", "--for=condition=established", "crd", "--all")
        yield server


@pytest.mark.timeout(900)
def test_thirty_models(cluster, kafka, topic, redis_server, tmp_path):
    name = topic()
    produce(kafka.address, name, traffic.as_messages(traffic.draw(500)))
    config = write_project(
        tmp_path / "git",
        {f"model-{number}": wide_reference(45, number) for number in range(MODELS)},
        kafka={"bootstrap_servers": kafka.address, "group_id": name},
        store=redis_server.url,
        defaults={"topic": name, "fields": {"timestamp": "ts"}},
    )
    sizes = [file.stat().st_size for file in config.parent.rglob("*.reference.json")]
    assert min(sizes) >= 237_000
    cluster.kubectl("create", "secret", "generic", "unused", "--from-literal=key=value")

    def deploy(*how):
        config_maps, options = provisioned(config, EVERYTHING | {"secrets": ["unused"]})
        cluster.kubectl("apply", *how, "-f", config_maps)
        cluster.helm("upgrade", "--install", "driftgauge", CHART, *options)

    def files(pod):
        return {own["configMap"]["name"] for own in pod["volumes"][0]["projected"]["sources"]}

    deploy()  # Not on the server's side, so each ConfigMap has to fit in an annotation too.
    for pod in cluster.pods(2):
        cluster.mark_ready(pod)
    old = files(pod["spec"])
    assert [len(cluster.all(kind)) for kind in ("servicemonitors", "prometheusrules")] == [1, 1]

    save_reference(wide_reference(45, MODELS), config.parent / "teams/model-0/model-0.reference.json")
    deploy("--server-side")
    # The new pod never becomes ready, like one with a mistake, so both old ones stay.
    (new,) = (pod["spec"] for pod in cluster.pods(3) if files(pod["spec"]) != old)
    assert len(files(new) - old) == 1
    cluster.helm("rollback", "driftgauge")
    pods = cluster.pods(2)
    assert [files(pod["spec"]) for pod in pods] == [old, old]

    (config.parent / "teams/model-1/model-1.model.yaml").write_text(
        "reference: model-1.reference.json # unused"
    )
    cluster.kubectl("apply", "--server-side", "-f", provisioned(config, {})[0])
    cluster.shell(
        re.search(r"```sh\n(used=.*?)```", (CHART.parents[2] / "docs/deployment.md").read_text(), re.S)[1]
    )
    kept = {own["metadata"]["name"] for own in cluster.all("configmaps") if "binaryData" in own}
    assert kept == old | files(new)

    objects = [*cluster.all("configmaps"), *cluster.all("secrets")]
    with start_pod(pods[0]["spec"], objects, tmp_path / "pod") as replica:
        try:
            replica.wait_ready()
            wait_until(
                lambda: [own.value for own in replica.samples("driftgauge_events_total")] == [500] * MODELS,
                300,
            )
            peak = Path(f"/proc/{replica.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        finally:
            replica.stop()
    release = max(len(own["data"].get("release", "")) * 3 // 4 for own in objects if own["kind"] == "Secret")
    largest = max(len(own.get("binaryData", {}).get("content", "")) * 3 // 4 for own in objects)
    print(f"\nreferences of {min(sizes):,} to {max(sizes):,} bytes; the largest ConfigMap holds {largest:,}")
    print(f"the release takes {release:,} bytes; the replica's peak memory was {int(peak) // 1000} MB")
