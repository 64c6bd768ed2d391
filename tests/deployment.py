"""The real command, run against real servers as a user would run it."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from contextlib import closing

import yaml
from prometheus_client.parser import text_string_to_metric_families

from consumer.config.kafka import KafkaSettings
from consumer.config.reference_file import save_reference
from consumer.kafka.connect import open_producer
from consumer.outputs.reports.reporter import Reporter
from consumer.state import monitoring_log
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction
from tests import traffic
from tests.stack import Process, free_port, wait_until

COMMAND = [sys.executable, "-m", "driftgauge"]


def produce(kafka, topic, values, partitions=None, compression=None):
    """`kafka` is an address, or settings. `partitions` gives each message's partition."""
    settings = KafkaSettings(bootstrap_servers=kafka) if isinstance(kafka, str) else kafka
    values = list(values)
    # The quicker client waits half a second for its producer id.
    client = "confluent" if compression or len(values) > 6000 else "kafka-python"
    with closing(
        open_producer(settings.model_copy(update={"client": client}), compression=compression)
    ) as producer:
        for i, value in enumerate(values):
            producer.send(topic, value, partition=0 if partitions is None else int(partitions[i]))
        producer.flush()


class Replica(Process):
    def __init__(self, folder, arguments, environment, command=COMMAND):
        self.address = f"127.0.0.1:{free_port()}"
        self._log = folder / f"replica-{uuid.uuid4().hex[:6]}.log"
        environment = os.environ | {"DRIFTGAUGE_LISTEN": self.address} | environment
        with self._log.open("wb") as log:
            super().__init__(
                [*command, "run", *arguments], cwd=folder, env=environment, stdout=log, stderr=log
            )

    def log(self):
        return self._log.read_text()

    def get(self, path):
        """The status and the body; status 0 while it is not listening."""
        try:
            with urllib.request.urlopen(f"http://{self.address}{path}", timeout=30) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def wait_ready(self, status=200):
        wait_until(
            lambda: self.poll() is not None or self.get("/readyz")[0] == status, 60, f"/readyz {status}"
        )
        assert self.poll() is None, self.log()
        return self

    def samples(self, name):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples if sample.name == name]

    def stop(self):
        self.terminate()
        assert self.wait(60) == 0, self.log()


class Deployment:
    """A folder with settings and a reference, and the replicas started from it."""

    def __init__(self, folder, kafka, store, topic, reference=None, client="kafka-python", **model):
        folder.mkdir(exist_ok=True)
        self.folder, self.replicas, self.environment, self.command = folder, [], {}, COMMAND
        self.model = {
            "topic": topic,
            "reference": "fraud.reference.json",
            "fields": {"timestamp": "ts"},
            "windows": ["10m", "1h"],
        } | model
        self.kafka = {
            "bootstrap_servers": kafka,
            "group_id": f"test-{uuid.uuid4().hex[:8]}",
            "client": client,
            "session_timeout": "3s",
        }
        self.settings = {"kafka": self.kafka, "store": store, "models": {"fraud": self.model}}
        self.use_reference(reference or traffic.reference())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for replica in self.replicas:
            replica.kill()
            replica.wait()

    def use_reference(self, reference):
        save_reference(reference, self.folder / self.model["reference"])

    def start(self, *arguments):
        self._write()
        self.replicas.append(Replica(self.folder, arguments, self.environment, self.command))
        return self.replicas[-1]

    def call(self, *arguments, timeout=200):
        self._write()
        environment = os.environ | {"DRIFTGAUGE_LISTEN": "127.0.0.1:0"} | self.environment
        return subprocess.run(
            [*self.command, *map(str, arguments)],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def catch_up(self, model="fraud", timeout=200):
        """`run --until-caught-up`: the status that it ends with."""
        self.last_run = self.call("run", "--until-caught-up", "--json", timeout=timeout)
        assert self.last_run.returncode == 0, self.last_run.stderr
        return json.loads(self.last_run.stdout)["models"][model]

    def store(self):
        return closing(open_store(self.settings["store"], self.kafka["group_id"]))

    def report(self, model="fraud"):
        with self.store() as store:
            return Reporter(store, model).report()

    def wait_for(self, condition, seconds=60, model="fraud"):
        with self.store() as store:
            reporter = Reporter(store, model)
            try:
                return wait_until(
                    lambda: (report := reporter.report()) and condition(report) and report, seconds
                )
            except TimeoutError as error:
                logs = "\n".join(replica.log()[-3000:] for replica in self.replicas)
                state = (report := reporter.report()) and report.model_dump(exclude={"windows", "cusum"})
                raise AssertionError(f"{error}\n{state}\n{logs}") from None

    def log(self, model="fraud"):
        with self.store() as store:
            return list(monitoring_log.entries(Transaction(store, model)))

    def _write(self):
        draft = self.folder / "draft.yaml"
        draft.write_text(yaml.safe_dump(self.settings))
        draft.replace(self.folder / "driftgauge.yaml")
