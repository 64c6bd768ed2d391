"""Production set-ups, and the servers going away."""

import numpy as np
import pytest

from tests import traffic
from tests.deployment import produce
from tests.stack import Kafka, Redis, RedisCluster, free_port, wait_until

MESSAGES = traffic.as_messages(traffic.draw(3000))


@pytest.fixture(scope="module")
def secure_kafka():
    with Kafka(secure=True) as server:
        yield server


def sign_in(deployment, server, password):
    deployment.kafka |= {
        "security_protocol": "SASL_SSL",
        "username": server.username,
        "ca_file": str(server.certificates.ca),
    }
    deployment.environment["DRIFTGAUGE_KAFKA__PASSWORD"] = password


def test_models_spread_over_a_redis_cluster(deploy, kafka, topic):
    name = topic(3)
    produce(kafka.address, name, MESSAGES, np.arange(3000) % 3)
    with RedisCluster() as cluster:
        deployment = deploy(name, store=cluster.url)
        deployment.kafka["group_id"] = "cluster"
        deployment.settings["models"] |= {f"model-{i}": deployment.model for i in range(7)}
        deployment.catch_up()
        assert {deployment.report(model).events for model in deployment.settings["models"]} == {3000}
        assert all(node.call("DBSIZE") for node in cluster.nodes)

        broken = cluster.nodes[-1]
        on_it = {key.decode().rpartition(":")[2].rstrip("}") for key in broken.call("KEYS", "*")}
        broken.call("CONFIG", "SET", "maxmemory", 1)
        produce(kafka.address, name, MESSAGES[-10:])
        replica = deployment.start()
        for model in deployment.settings["models"].keys() - on_it:
            deployment.wait_for(lambda report: report.events == 3010, model=model)
        assert "out of memory" in replica.wait_ready(503).get("/readyz")[1]


def test_scram_and_tls_on_both_sides(deploy, secure_kafka, client):
    name = secure_kafka.create_topic()
    produce(secure_kafka.address, name, MESSAGES)
    with Redis(tls=True, password="open-sesame") as redis:
        deployment = deploy(name, secure_kafka.sasl_address, redis.url, client=client)
        sign_in(deployment, secure_kafka, secure_kafka.password)
        deployment.environment["DRIFTGAUGE_STORE_PASSWORD"] = "open-sesame"
        assert deployment.catch_up()["events"] == 3000


def test_a_wrong_password_or_host_gives_one_line_and_no_secret(deploy, secure_kafka):
    with Redis(password="open-sesame") as redis:
        wrong_kafka = deploy("any", secure_kafka.sasl_address)
        sign_in(wrong_kafka, secure_kafka, "hunter2")
        wrong_redis = deploy("any", store=f"redis://:hunter2@{redis.address}/0")
        nobody_there = deploy("any", store=f"redis://:hunter2@127.0.0.1:{free_port()}/0")
        replicas = [
            deployment.start("--until-caught-up") for deployment in (wrong_kafka, wrong_redis, nobody_there)
        ]
        for replica, cause in zip(replicas, ("password", "password", "refused"), strict=True):
            assert replica.wait(90) == 1
            last_line = replica.log().splitlines()[-1]
            assert last_line.startswith("error: ")
            assert cause in last_line.lower()
            assert "hunter2" not in replica.log()
            assert "Traceback" not in replica.log()


def test_while_the_store_is_away_nothing_looks_fresh_and_an_empty_one_is_rebuilt(deploy, kafka, topic):
    name = topic()
    produce(kafka.address, name, MESSAGES)
    with Redis() as redis:
        deployment = deploy(name, store=redis.url)
        replica = deployment.start()
        wait_until(lambda: replica.samples("driftgauge_psi"), 60)
        redis.kill()
        replica.wait_ready(503)
        assert replica.get("/healthz")[0] == 200
        assert not replica.samples("driftgauge_psi")
        redis.start()
        replica.wait_ready()
        assert deployment.wait_for(lambda report: report.events >= 3000).events == 3000
        assert "the store was emptied" in replica.log()
        assert any("the store was emptied" in entry.text for entry in deployment.log())


def test_eviction_takes_counters_and_offsets_together(deploy, kafka, topic):
    name = topic()
    produce(kafka.address, name, MESSAGES)
    with Redis(options={"maxmemory-policy": "allkeys-lru"}) as redis:
        deployment = deploy(name, store=redis.url)
        replica = deployment.start()
        before = deployment.wait_for(lambda report: report.events == 3000 and report.evaluated_until)
        redis.call("CONFIG", "SET", "maxmemory", 1)
        wait_until(lambda: not redis.call("DBSIZE"))
        redis.call("CONFIG", "SET", "maxmemory", 0)
        after = deployment.wait_for(lambda report: report.evaluated_until == before.evaluated_until)
        assert (after.events, after.windows["1h"].events) == (3000, before.windows["1h"].events)
        assert "allkeys-lru" in replica.log()
        assert "the store was emptied" in replica.log()


def test_while_kafka_is_away_the_service_waits(deploy, secure_kafka):
    name = secure_kafka.create_topic()
    produce(secure_kafka.address, name, MESSAGES[:1000])
    deployments = [
        deploy(name, secure_kafka.address, client=client) for client in ("kafka-python", "confluent")
    ]
    replicas = [deployment.start() for deployment in deployments]
    for deployment in deployments:
        deployment.wait_for(lambda report: report.events == 1000)
    secure_kafka.kill()
    for replica in replicas:
        assert "kafka" in replica.wait_ready(503).get("/readyz")[1]
    secure_kafka.start()
    produce(secure_kafka.address, name, MESSAGES[1000:])
    for deployment, replica in zip(deployments, replicas, strict=True):
        assert deployment.wait_for(lambda report: report.events >= 3000).events == 3000
        replica.wait_ready()
