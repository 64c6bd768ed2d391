"""The service on a good day."""

import json
import time

import numpy as np
from kafka import TopicPartition

from consumer.times import MINUTE, SECOND, wall_clock
from sketches import build_reference
from tests import traffic
from tests.deployment import produce
from tests.stack import wait_until

RAMP = [0.0075, 0.0155, 0.0328, 0.0424, 0.0779, 0.0960, 0.1523, 0.2013, 0.2567, 0.3309, 0.3632, 0.4421]


def test_the_published_ramp_through_kafka_and_redis(deploy, kafka, topic):
    random, name, week = np.random.default_rng(42), topic(3), 7 * 24 * 60 * MINUTE
    reference = build_reference({"amount": random.lognormal(3.0, 0.6, 20_000)})
    deployment = deploy(name, reference=reference, bucket="7d", windows=["7d"], lateness="0s")
    replica = deployment.start().wait_ready()
    first, seen = traffic.START // week, []
    for number in range(1, 13):
        amounts = random.lognormal(3.0 + 0.035 * number, 0.6, 5000)
        data = {"ts": np.full(5000, (first + number) * week), "amount": amounts}
        produce(kafka.address, name, traffic.as_messages(data), np.arange(5000) % 3)
        if number > 1:  # The new week closes the one before it.
            deployment.wait_for(lambda report, end=(first + number) * week: report.evaluated_until == end)
            seen.append(round(replica.samples("driftgauge_psi")[0].value, 4))
    replica.stop()
    seen.append(round(deployment.catch_up()["windows"]["7d"]["features"]["amount"]["psi"], 4))
    assert seen == RAMP


def test_cents_for_euros_pages_once_from_several_replicas(deploy, kafka, topic):
    name, data = topic(4), traffic.draw(12_000)
    data["amount"][9000:] *= 100
    deployment = deploy(name)
    replicas = [deployment.start() for _ in range(2)]
    produce(kafka.address, name, traffic.as_messages(data), np.arange(12_000) % 4)
    deployment.wait_for(lambda report: any(alert.severity == "red" for alert in report.exported_alerts))
    deployment.wait_for(lambda report: report.evaluated_until == traffic.START + 118 * MINUTE)
    pages = [entry.alert for entry in deployment.log() if entry.alert and entry.alert.severity == "red"]
    assert [page.feature for page in pages] == ["amount"]
    assert abs(pages[0].onset - (traffic.START + 90 * MINUTE)) <= 10 * MINUTE
    for replica in replicas:
        exported = [sample.labels for sample in replica.wait_ready().samples("driftgauge_alert")]
        assert [labels["feature"] for labels in exported if labels["severity"] == "red"] == ["amount"]
    assert deployment.call("status", "--fail-on", "red").returncode == 3


def test_a_backtest_equals_the_live_service(deploy, kafka, topic, tmp_path):
    name, data = topic(5), traffic.draw(40_000)
    data["amount"][10_000:20_000] *= 1.5
    data["age"][30_000:33_000] = np.nan
    messages = traffic.as_messages(data)
    produce(kafka.address, name, messages, np.random.default_rng(1).integers(0, 5, len(messages)))
    (file := tmp_path / "history.jsonl").write_bytes(b"\n".join(reversed(messages)))
    deployment = deploy(name, segments=["country"])
    live = deployment.catch_up()
    tested = json.loads(deployment.call("backtest", file, "--json").stdout)["models"]["fraud"]
    raised = {
        entry.alert.id: entry.alert.model_dump(mode="json") for entry in deployment.log() if entry.alert
    }
    assert {alert["feature"] for alert in tested["alerts"]} >= {"amount", "age"}
    assert tested["alerts"] == list(raised.values())
    assert tested["cusum"] == live["cusum"]
    assert tested["windows"]["1h"]["segments"] == live["windows"]["1h"]["segments"]


def test_models_share_a_topic_and_a_new_one_backfills(deploy, kafka, topic):
    name, data = topic(), traffic.draw(30_000)
    data["model"] = np.where(np.arange(30_000) % 3, "fraud", "churn")
    messages = traffic.as_messages(data)
    deployment = deploy(name, where={"model": "fraud"})
    produce(kafka.address, name, messages[:27_000])
    assert deployment.catch_up()["events"] == 18_000
    deployment.settings["models"]["churn"] = deployment.model | {"where": {"model": "churn"}}
    produce(kafka.address, name, messages[27_000:])
    churn, fraud = deployment.catch_up("churn"), deployment.report()
    assert (churn["events"], churn["filtered"], churn["late"]) == (10_000, 20_000, 0)
    assert (fraud.events, fraud.filtered, fraud.late) == (20_000, 10_000, 0)


def test_the_wall_clock_closes_live_buckets_but_not_a_paused_replay(deploy, kafka, topic):
    live_topic, old_topic = topic(2), topic(2)
    deployment = deploy(live_topic, bucket="1s", windows=["1m"])
    deployment.settings["models"]["old"] = deployment.model | {"topic": old_topic}
    deployment.start().wait_ready()
    history = [traffic.event(traffic.START + i * 100) for i in range(400)]
    produce(kafka.address, old_topic, history[:200])
    produce(kafka.address, live_topic, [traffic.event(wall_clock()) for _ in range(5)])
    assert deployment.wait_for(lambda report: report.windows["1m"].events == 5).late == 0
    deployment.wait_for(lambda report: report.evaluated_until, model="old")
    time.sleep(2)
    assert deployment.report("old").evaluated_until < traffic.START + 20 * SECOND
    produce(kafka.address, old_topic, history[200:])
    assert deployment.wait_for(lambda report: report.events == 400, model="old").late == 0


def test_a_stop_commits_to_the_store_and_to_kafka_and_logs_json(deploy, kafka, topic, client, tmp_path):
    name = topic()
    produce(kafka.address, name, traffic.as_messages(traffic.draw(1000)))
    deployment = deploy(name, store=str(tmp_path / "embedded.db"), client=client)
    replica = deployment.start().wait_ready()
    deployment.wait_for(lambda report: report.events == 1000)
    assert replica.get("/healthz")[0] == 200
    replica.stop()
    assert all({"time", "level", "message"} <= json.loads(line).keys() for line in replica.log().splitlines())
    with kafka.admin() as admin:
        group = deployment.kafka["group_id"]
        assert admin.list_group_offsets(group)[group][TopicPartition(name, 0)].offset == 1000
    assert deployment.catch_up()["events"] == 1000


def test_a_wrong_path_is_named(deploy, kafka, topic):
    name = topic()
    produce(kafka.address, name, traffic.as_messages(traffic.draw(500)))
    deployment = deploy(name, fields={"timestamp": "ts", "features": "inputs"})
    deployment.catch_up()
    assert "4 of 5 features are missing from all" in deployment.last_run.stderr
    assert "driftgauge peek" in deployment.last_run.stderr


def test_a_topic_that_is_made_later(deploy, kafka, client):
    name = f"later-{client}-{wall_clock()}"
    deployment = deploy(name, client=client)
    replica = deployment.start()
    wait_until(lambda: "does not exist" in replica.log())
    kafka.create_topic(name, 2)
    produce(kafka.address, name, traffic.as_messages(traffic.draw(100)), np.arange(100) % 2)
    assert deployment.wait_for(lambda report: report.events == 100).rejected == 0
