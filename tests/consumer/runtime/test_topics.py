"""What can happen to a topic and to its messages."""

import numpy as np
from confluent_kafka import Producer
from kafka import KafkaConsumer, TopicPartition

from consumer.times import DAY, MINUTE, parse_instant
from tests import traffic
from tests.deployment import produce


def test_a_topic_that_is_deleted_and_made_again(deploy, kafka, topic, client):
    name, messages = topic(2), traffic.as_messages(traffic.draw(3000))
    deployment = deploy(name, client=client)
    deployment.start()
    produce(kafka.address, name, messages[:1000])
    deployment.wait_for(lambda report: report.events == 1000)
    kafka.delete_topic(name)
    kafka.create_topic(name, 2)
    produce(kafka.address, name, messages[1000:])  # Past the old offset, which would hide the change.
    assert deployment.wait_for(lambda report: report.events >= 3000 and report.lag == 0).events == 3000
    assert any("deleted and made again" in entry.text for entry in deployment.log())


def test_offsets_lost_to_retention_are_reported(deploy, kafka, topic, client):
    name, messages = topic(), traffic.as_messages(traffic.draw(1000))
    deployment = deploy(name, client=client)
    produce(kafka.address, name, messages[:300])
    deployment.catch_up()
    produce(kafka.address, name, messages[300:])
    kafka.delete_records(name, 0, 550)
    status = deployment.catch_up()
    assert (status["events"], status["lost_offsets"]) == (750, 250)
    assert "250 offsets from 300 were deleted" in deployment.last_run.stderr


def test_codecs_tombstones_and_aborted_transactions(deploy, kafka, topic, client):
    name, messages = topic(), traffic.as_messages(traffic.draw(700))
    for i, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        produce(kafka.address, name, [*messages[100 * i : 100 * (i + 1)], None], compression=codec)
    producer = Producer({"bootstrap.servers": kafka.address, "transactional.id": name})
    producer.init_transactions(60)
    for first, end in (
        (400, producer.abort_transaction),
        (500, producer.commit_transaction),
        (600, producer.abort_transaction),
    ):
        producer.begin_transaction()
        for message in messages[first : first + 100]:
            producer.produce(name, message)
        producer.flush()
        end()
    status = deploy(name, client=client).catch_up()
    assert (status["events"], status["rejected_by_reason"], status["lost_offsets"]) == (
        500,
        {"tombstone": 4},
        0,
    )


def test_dirty_messages_are_named_and_copied_to_the_dead_letter_topic(deploy, kafka, topic):
    name, dead, messages = topic(), topic(), traffic.as_messages(traffic.draw(1000))
    dirty = {
        100: b'{"ts": 17',
        200: traffic.event("2099-01-01T00:00:00Z"),
        300: traffic.event("1970-01-01T00:00:01Z"),
        400: traffic.event(traffic.START + 400 * DAY),
    }
    produce(kafka.address, name, [dirty.get(offset, message) for offset, message in enumerate(messages)])
    status = deploy(name, dead_letter_topic=dead).catch_up()
    assert (status["events"], status["rejected"], status["late"]) == (996, 4, 0)
    assert parse_instant(status["evaluated_until"]) == traffic.START + 10 * MINUTE
    reasons = {message["offset"]: message["reason"] for message in status["recent_rejections"]}
    assert [reasons[offset] for offset in (200, 300, 400)] == [
        "future_timestamp",
        "stray_timestamp",
        "stray_timestamp",
    ]
    consumer = KafkaConsumer(
        bootstrap_servers=kafka.address, auto_offset_reset="earliest", consumer_timeout_ms=20_000
    )
    consumer.assign([TopicPartition(dead, 0)])
    copies = [next(consumer) for _ in dirty]
    consumer.close()
    assert [copy.value for copy in copies] == list(dirty.values())
    assert dict(copies[1].headers) == {
        "driftgauge_reason": b"future_timestamp",
        "driftgauge_origin": f"{name}/0/200".encode(),
    }


def test_idle_and_lopsided_partitions_change_nothing(deploy, kafka, topic):
    """One partition is empty, and one is so sparse that a single fetch takes it days ahead."""
    even, lopsided, data = topic(), topic(3), traffic.draw(30_000, per_minute=5)
    data["amount"][20_000:] *= 2
    messages = traffic.as_messages(data)
    produce(kafka.address, even, messages)
    produce(kafka.address, lopsided, messages, np.arange(30_000) % 10 == 0)
    deployments = [deploy(name, windows=["2h", "8h"]) for name in (even, lopsided)]
    expected, status = (deployment.catch_up() for deployment in deployments)
    assert status["alerts"]
    assert (status["events"], status["late"]) == (30_000, 0)
    assert (status["alerts"], status["cusum"]) == (expected["alerts"], expected["cusum"])
