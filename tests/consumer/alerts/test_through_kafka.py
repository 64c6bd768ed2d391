"""Canaries, replays and thin windows, through the real command, Kafka and Redis."""

import csv
from contextlib import closing

import numpy as np
import pytest

from consumer.config.kafka import KafkaSettings
from consumer.kafka.connect import open_producer
from consumer.times import DAY, HOUR, MINUTE, wall_clock
from sketches import build_reference
from tests import traffic
from tests.consumer.alerts.traffic import MONDAY, calibrate, spec_for, steady
from tests.deployment import Deployment, produce


def red(status):
    return [alert for alert in status["alerts"] if alert["severity"] == "red"]


def test_a_canary_among_nine_versions_and_junk_pages_by_its_name(tmp_path, kafka, redis_server, topic):
    data, random = traffic.draw(15_000, per_minute=200), np.random.default_rng(0)
    names = ["a0b1c2d", *(f"{letter}{digit}c0ffe" for letter in "bcde" for digit in "12"), "junk"]
    version = random.choice(np.array(names, object), 15_000, p=[0.1, *[0.075] * 8, 0.3])
    version[version == "junk"] = [f"request-{i}" for i in np.flatnonzero(version == "junk")]
    data["score"][version == "a0b1c2d"] += 0.2
    fields = {"timestamp": "ts", "version": "version"}
    with Deployment(tmp_path, kafka.address, redis_server.url, name := topic(), fields=fields) as deployment:
        produce(kafka.address, name, traffic.as_messages(data | {"version": version}))
        status = deployment.catch_up()
    assert [(page["feature"], page["segment"]) for page in red(status)] == [("score", "version=a0b1c2d")]
    assert status["versions"] == red(status)[0]["versions"] == names[:-1]


def by_the_clock(times, seed):
    """At any hour, one of the first two is far from its daily mean."""
    random, angle = np.random.default_rng(seed), 2 * np.pi * times / DAY
    return {
        "sine": random.normal(np.sin(angle)),
        "cosine": random.normal(np.cos(angle)),
        "flat": random.normal(size=len(times)),
        "score": random.random(len(times)),
    }


def untimed(folder, kafka, redis_server, topic, bucket):
    past, settings = steady(MONDAY, 14 * DAY, 2), {"bucket": bucket, "windows": ["1h", "24h"]}
    history = by_the_clock(past, 0)
    reference = calibrate(spec_for(history, **settings), past, history).reference
    return Deployment(folder, kafka.address, redis_server.url, topic, reference, fields={}, **settings)


def test_three_healthy_days_sent_at_once_page_nobody(tmp_path, kafka, redis_server, topic):
    days = by_the_clock(steady(MONDAY, 3 * DAY, 2), 1)
    with untimed(tmp_path, kafka, redis_server, topic(), "1h") as deployment:
        with (tmp_path / "days.csv").open("w") as file:
            csv.writer(file).writerows([list(days), *zip(*days.values(), strict=True)])
        assert deployment.call("send", "days.csv").returncode == 0
        status = deployment.catch_up()
    assert status["events"] == len(days["flat"])
    assert [alert["summary"] for alert in status["alerts"] if alert["detector"] != "volume"] == []


def test_a_shift_in_a_replay_of_one_minute_pages(tmp_path, kafka, redis_server, topic):
    days, name = by_the_clock(steady(MONDAY, 3 * DAY, 2), 1), topic()
    days["flat"] += 0.5
    with untimed(tmp_path, kafka, redis_server, name, "1m") as deployment:
        with closing(open_producer(KafkaSettings(bootstrap_servers=kafka.address))) as producer:
            stamp = wall_clock() - MINUTE
            for message in traffic.as_messages(days):
                producer.send(name, message, timestamp=stamp)
            producer.flush()
        status = deployment.catch_up()
    [page] = red(status)
    assert page["feature"] == "flat"
    assert "also moved" not in page["summary"]


def test_one_valid_value_and_one_label_are_not_served(tmp_path, kafka, redis_server, topic):
    random = np.random.default_rng(0)
    training = {"salary": random.lognormal(10, 0.5, 20_000), "score": random.normal(500, 100, 20_000)}
    reference = build_reference(training, score="score")
    events = {
        "ts": steady(wall_clock() - 2 * HOUR, 10 * MINUTE, 40),
        "salary": np.r_[31_337.0, np.full(399, np.nan)],
        "score": np.r_[700.0, random.normal(500, 100, 399)],
        "label": np.r_[4242.0, np.full(399, np.nan)],
    }
    settings = {"fields": {"timestamp": "ts", "label": "label"}, "performance": {"task": "regression"}}
    with Deployment(
        tmp_path, kafka.address, redis_server.url, name := topic(), reference, **settings
    ) as deployment:
        produce(kafka.address, name, traffic.as_messages(events))
        deployment.catch_up()
        replica = deployment.start().wait_ready()
        metrics, page = (replica.get(path)[1] for path in ("/metrics", "/"))
        features = {
            metric: {sample.labels["feature"] for sample in replica.samples(f"driftgauge_{metric}")}
            for metric in ("mean", "wasserstein", "missing_ratio")
        }
        assert replica.samples("driftgauge_label_coverage_ratio")[0].value == pytest.approx(1 / 400)
    assert features == {"mean": {"score"}, "wasserstein": {"score"}, "missing_ratio": {"salary", "score"}}
    assert "driftgauge_performance{" not in metrics
    assert [figure for figure in ("31,337", "4242.0", "3542.0") if figure in page] == []
