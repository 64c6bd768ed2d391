"""Record batches that are damaged on a broker's disk."""

import struct
from contextlib import closing
from itertools import product

import pytest
from crc32c import crc32c

from consumer.config.kafka import KafkaSettings
from consumer.errors import UnavailableError
from consumer.kafka.connect import open_producer, open_source
from consumer.kafka.messages import Partition
from driftgauge.topics.reading import open_topic
from tests.consumer.kafka.helpers import fill, numbers
from tests.consumer.runtime.watching import assert_not_watched, by_model, down, minutes, send
from tests.stack import Kafka, wait_until

GZIP, NO_SUCH_CODEC = 1, 7


@pytest.fixture(scope="module")
def kafka(kafka):
    """The broker at TEST_KAFKA keeps its files to itself."""
    if isinstance(kafka, Kafka):
        yield kafka
        return
    with Kafka() as own:
        yield own


def rewrite(kafka, partition, offset, change):
    """Changes the batch that starts at this offset."""
    (segment,) = (kafka.directory / "data" / f"{partition.topic}-{partition.number}").glob("*.log")
    with segment.open("r+b") as file:
        while (header := struct.unpack(">qi", file.read(12)))[0] != offset:
            file.seek(header[1], 1)
        start = file.seek(-12, 1)
        change(batch := bytearray(file.read(12 + header[1])))
        file.seek(start)
        file.write(batch)


def flip_a_bit(batch):
    batch[-2] ^= 1


def spoil_the_length(batch):
    batch[8] = 0xFF


def claim_codec(codec):
    def change(batch):
        batch[22] |= codec
        batch[17:21] = crc32c(batch[21:]).to_bytes(4)

    return change


def test_reading_stops_exactly_at_the_batch_and_only_in_its_partition(kafka, topic, client):
    changes = claim_codec(NO_SUCH_CODEC), claim_codec(GZIP), flip_a_bit, spoil_the_length
    settings, name = KafkaSettings(bootstrap_servers=kafka.address, client=client), topic(5)
    with closing(open_producer(settings)) as producer:
        for number, first in product(range(5), (0, 10, 20)):
            fill(producer, name, 10, number, first)
    for number, change in enumerate(changes):
        rewrite(kafka, Partition(name, number), 10, change)
    values, obstacles = [[] for _ in range(5)], {}

    def has_read_all():
        for batch in source.poll(100):
            values[batch.partition.number] += batch.values()
            if batch.obstacle:
                obstacles[batch.partition.number] = batch.end
        return len(values[4]) == 30 and len(obstacles) == 4

    with closing(open_source(settings, [name], grouped=False)) as source:
        source.follow({Partition(name, number): 0 for number in range(5)})
        wait_until(has_read_all, 20)
        assert not source.poll(100)
    assert values == [numbers(0, 10)] * 4 + [numbers(0, 30)]
    assert obstacles == dict.fromkeys(range(4), 10)
    with open_topic(settings, name) as reader, pytest.raises(UnavailableError, match=r"offset 10 .*[cC]odec"):
        list(reader.read({0: range(30)}))


def test_only_a_model_that_has_yet_to_read_the_batch_stops_and_nothing_is_lost(deploy, kafka, topic):
    shared, other = topic(2), topic(2)
    for first in (0, 10, 20):
        send(kafka, shared, minutes(first, 10))
    sites = [deploy(shared, client=client) for client in ("kafka-python", "confluent")]
    for site in sites:
        site.settings["models"] = {"past": site.model, "well": site.model | {"topic": other}}
    early = [site.start("--until-caught-up") for site in sites]
    assert [replica.wait(60) for replica in early] == [0, 0]

    rewrite(kafka, Partition(shared, 0), 500, flip_a_bit)
    for site in sites:
        site.settings["models"]["hurt"] = site.model
    replicas = [site.start() for site in sites]

    def wait_for_events(**expected):
        wait_until(lambda: all(by_model(own, "events_total") == expected for own in replicas), 60)

    wait_until(lambda: all(down(replica) == {"hurt": "kafka"} for replica in replicas), 60)
    for name in (shared, other):
        send(kafka, name, minutes(30, 10))
    wait_for_events(past=4000, well=1000, hurt=2500)
    for replica in replicas:
        assert_not_watched(replica, "hurt", "partition 0 cannot be read from offset 500 on")

    rewrite(
        kafka, Partition(shared, 0), 500, flip_a_bit
    )  # As when a broker with a sound copy takes the lead.
    wait_for_events(past=4000, well=1000, hurt=4000)
    for replica in replicas:
        assert set(by_model(replica.wait_ready(), "late_total").values()) == {0}
