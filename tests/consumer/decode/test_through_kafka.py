"""Every format through a real broker and the real command."""

import json
import subprocess

import yaml

from tests.consumer.decode.topics import SETTINGS, messages_in, publish
from tests.deployment import COMMAND, Deployment
from tests.stack import wait_until


def test_every_format_gives_the_psi_of_plain_json(kafka, topic, registry, tmp_path):
    with Deployment(tmp_path, kafka.address, str(tmp_path / "store.db"), "unused") as deployment:
        models = {}
        for name, settings in SETTINGS.items():
            models[name.replace(" ", "-")] = model = deployment.model | settings | {"topic": topic()}
            publish(kafka.address, model["topic"], messages_in(name, registry, 2000))
        deployment.settings |= {"models": models, "schema_registry": {"url": registry.url}}
        deployment.catch_up("json")
    summaries = {
        name: (
            model["events"],
            model["rejected"],
            {f: one["psi"] for f, one in model["windows"]["1h"]["features"].items()},
        )
        for name, model in json.loads(deployment.last_run.stdout)["models"].items()
    }
    events, rejected, psi = summaries["json"]
    assert (events, rejected, len(psi)) == (2000, 0, 5) and all(psi.values())
    assert summaries == dict.fromkeys(models, summaries["json"])


def test_a_model_waits_in_plain_sight_for_its_schema_while_another_goes_on(kafka, topic, registry, tmp_path):
    with Deployment(
        tmp_path, kafka.address, str(tmp_path / "store.db"), topic(), format="avro"
    ) as deployment:
        other = deployment.model | {"topic": topic(), "format": "json"}
        deployment.settings["models"]["other"] = other
        deployment.settings["schema_registry"] = {"url": registry.url}
        publish(kafka.address, deployment.model["topic"], messages_in("avro", registry, 100))
        publish(kafka.address, other["topic"], messages_in("json", registry, 100))
        registry.withheld = {1}
        replica = deployment.start()
        deployment.wait_for(lambda report: report.events == 100, model="other")

        def down():
            samples = replica.samples("driftgauge_dependency_up")
            return [(one.labels["model"], one.labels["dependency"]) for one in samples if not one.value]

        assert wait_until(down, 30) == [("fraud", "registry")]
        assert "waits at offset 0" in replica.get("/readyz")[1]
        registry.withheld = set()
        assert not deployment.wait_for(lambda report: report.events == 100).rejected
        wait_until(lambda: not down(), 30)


def test_peek_needs_only_a_topic_and_leaves_no_trace(kafka, topic, registry, tmp_path):
    name = topic(partitions=2)
    publish(kafka.address, name, messages_in("avro", registry, 100), partitions=2)
    options = [
        "--topic",
        name,
        "--bootstrap-servers",
        kafka.address,
        "--registry",
        registry.url,
        "--count",
        "20",
    ]
    result = subprocess.run(
        [*COMMAND, "peek", *options], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "Latest messages read: 20." in result.stdout and "Avro" in result.stdout
    suggested = yaml.safe_load(result.stdout[result.stdout.index("models:") :])
    assert suggested == {"models": {"my-model": {"topic": name, **SETTINGS["avro"]}}}
    assert not list(tmp_path.iterdir())


def test_peek_says_why_everything_is_missing(kafka, topic, registry, tmp_path):
    with Deployment(tmp_path, kafka.address, str(tmp_path / "store.db"), topic()) as deployment:
        publish(kafka.address, deployment.model["topic"], messages_in("nested json", registry, 50))
        document = json.loads(deployment.call("peek", "--json").stdout)
        absent = deployment.call("peek", "--topic", "absent")
    assert [(one["reason"], one["count"]) for one in document["reading"]["rejected"]] == [
        ("no_timestamp", 10)
    ]
    assert "The features are under `rows[*].in`: set fields.features." in document["advice"]
    assert (absent.returncode, absent.stderr) == (2, "error: there is no topic 'absent'\n")
