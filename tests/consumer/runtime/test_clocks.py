"""Producers whose clocks are wrong, through real Kafka. tests/consumer/counting simulates many more."""

import time
from contextlib import closing

import numpy as np

from consumer.config.kafka import KafkaSettings
from consumer.kafka.connect import open_producer
from consumer.outputs.view import LEVELS
from consumer.times import HOUR, MINUTE, SECOND, parse_instant, wall_clock
from tests import traffic
from tests.deployment import produce

SKEW = 3 * HOUR


def pages(report):
    return [alert.feature for alert in report.alerts if alert.severity == "red"]


def test_a_fast_producer_hides_no_fault_from_runs_until_caught_up(deploy, kafka, topic):
    name, data, producers = topic(4), traffic.draw(12_000), np.arange(12_000) % 4
    data["ts"][producers == 3] += SKEW
    data["amount"][9000:] *= 100
    messages, deployment = traffic.as_messages(data), deploy(name)
    produce(kafka.address, name, messages[:6000], producers)
    status = deployment.catch_up()
    assert parse_instant(status["evaluated_until"]) <= traffic.START + 61 * MINUTE
    produce(kafka.address, name, messages[6000:], producers)
    status = deployment.catch_up()
    assert (status["events"], status["late"], pages(deployment.report())) == (12_000, 0, ["amount"])
    assert abs(status["clock_skew_seconds"] - SKEW / SECOND) < 10
    assert status["skewed_partitions"] == [3]
    assert "3h ahead" in deployment.call("status").stdout


def test_waiting_for_a_fast_partition_does_not_hang_a_run_until_caught_up(deploy, kafka, topic):
    """It fills more open buckets than a partition may run ahead by."""
    name, data, producers = topic(4), traffic.draw(12_000, per_minute=240), np.arange(12_000) % 4
    data["ts"][producers == 3] += SKEW
    messages, deployment = traffic.as_messages(data), deploy(name, bucket="1s", windows=["1m"])
    for part in (slice(10_000), slice(10_000, None)):
        produce(kafka.address, name, messages[part], producers)
        status = deployment.catch_up(timeout=90)
    assert (status["events"], status["late"]) == (12_000, 0)


def test_live_traffic_is_judged_once_the_clocks_are_mended_though_one_stays_fast(deploy, kafka, topic):
    name = topic(2)
    deployment = deploy(name, bucket="1s", lateness="3s", windows=["5s", "1m"])
    replica = deployment.start().wait_ready()

    def send_until(condition, skews, factor=1):
        """Four producers share both partitions, in bursts."""
        deadline = time.monotonic() + 90
        with closing(open_producer(KafkaSettings(bootstrap_servers=kafka.address))) as producer:
            while not condition(report := deployment.report()):
                assert time.monotonic() < deadline, report.model_dump(exclude={"windows", "cusum"})
                for skew in skews:
                    data = traffic.draw(200, wall_clock()) | {"ts": np.full(200, wall_clock() + skew)}
                    data["amount"] *= factor
                    for number, message in enumerate(traffic.as_messages(data)):
                        producer.send(name, message, partition=number % 2)
                    producer.flush()
                    time.sleep(0.2)
        return report

    send_until(lambda report: (report.evaluated_until or 0) > wall_clock() + HOUR, [SKEW] * 4)
    one_fast = [0, 0, 0, SKEW]
    send_until(lambda report: report.evaluated_until < wall_clock(), one_fast)
    late = deployment.wait_for(lambda report: not report.lag).late
    report = send_until(lambda report: pages(report) and report.clock_skew_seconds, one_fast, factor=100)
    assert (pages(report), report.late, report.skewed_partitions) == (["amount"], late, [0, 1])
    assert report.evaluated_until < wall_clock()
    assert abs(replica.samples("driftgauge_clock_skew_seconds")[0].value - SKEW / SECOND) < 10
    lights = {sample.labels["aspect"]: sample.value for sample in replica.samples("driftgauge_light")}
    assert lights["freshness"] == LEVELS.index("yellow")
    assert ["goes back" in entry.text for entry in deployment.log() if entry.kind == "data"] == [True]
