import sys
from contextlib import closing
from itertools import chain, cycle

import confluent_kafka
import pytest

from consumer.config.kafka import KafkaSettings
from consumer.errors import InputError, UnavailableError
from consumer.kafka.connect import open_producer, open_source
from consumer.kafka.messages import Partition
from tests.consumer.kafka.helpers import fill, follow_and_read, is_silent, numbers, read
from tests.stack import wait_until


def test_every_part_of_a_message_arrives(topic, producer, source):
    name = topic()
    producer.send(name, b"value", b"key", [("model", b"fraud")], 1_357_000_000_000)
    producer.send(name, None, b"tombstone", timestamp=4_070_908_800_000)
    producer.flush()
    reader = source(name)
    reader.follow({Partition(name, 0): 0})
    (batch,) = wait_until(lambda: reader.poll(500))
    assert batch.values() == [b"value", None]
    assert batch.keys() == [b"key", b"tombstone"]
    assert [list(headers or ()) for headers in batch.headers()] == [[("model", b"fraud")], []]
    assert batch.timestamps().tolist() == [1_357_000_000_000, 4_070_908_800_000]
    assert batch.offsets().tolist() == [0, 1]


class Latin1(str):
    """Gets a header name past the producer, which would write UTF-8."""

    def encode(self, *_):
        return super().encode("latin-1")


# On kafka-python, small fetches take another path.
@pytest.mark.parametrize(
    ("client", "padding"), [("kafka-python", 0), ("kafka-python", 5000), ("confluent", 0)]
)
def test_a_header_name_that_is_not_utf_8_harms_no_other_message(kafka, topic, client, source, padding):
    name, sound, odd = topic(), [("model", b"fraud")], [(Latin1("é"), b"1"), ("a", b"2"), (Latin1("ü"), b"3")]
    values = [b"%d" % number + bytes(padding) for number in range(90)]
    with closing(open_producer(KafkaSettings(bootstrap_servers=kafka.address, client="kafka-python"))) as own:
        for value, headers in zip(values, cycle([odd, odd, sound])):
            own.send(name, value, headers=headers)
        own.flush()
    mended = {"kafka-python": [("\ufffd", b"1"), ("a", b"2"), ("\ufffd", b"3")], "confluent": []}[client]
    reader = source(name)
    for one_by_one_first in (False, True):
        batches = []
        reader.follow({Partition(name, 0): 0})
        while not batches or batches[-1].end < len(values):
            batches += wait_until(lambda: reader.poll(100))
            assert not batches[-1].obstacle
        assert [value for batch in batches for value in batch.values()] == values
        for one_by_one in (one_by_one_first, not one_by_one_first):
            found = (map(b.read.headers, b.records) if one_by_one else b.headers() for b in batches)
            assert [list(each or ()) for each in chain.from_iterable(found)] == [mended, mended, sound] * 30


def test_all_four_codecs(topic, settings, source):
    name = topic()
    for index, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        with closing(open_producer(settings, compression=codec)) as producer:
            fill(producer, name, 500, first=500 * index)
    # From the middle of a compressed batch, too.
    assert follow_and_read(source(name), Partition(name, 0), 7, 2000) == numbers(7, 2000)


def test_a_zstd_batch_of_almost_100_mb(kafka, topic, source):
    name, value = topic(), bytes(10**6)
    huge = {"batch.size": 10**8, "message.max.bytes": 10**8, "linger.ms": 20_000, "compression.type": "zstd"}
    writer = confluent_kafka.Producer({"bootstrap.servers": kafka.address, **huge})
    writer.list_topics(name, 5)
    for _ in range(98):
        writer.produce(name, value, partition=0)
    writer.flush()
    assert follow_and_read(source(name), Partition(name, 0), 97, 98) == [value]


def test_several_topics_and_partitions_keep_their_order(topic, producer, source):
    names = topic(3), topic(2)
    reader = source(*names)
    ends = {partition: 1000 + 10 * index for index, partition in enumerate(reader.assignment())}
    assert len(ends) == 5
    for partition, end in ends.items():
        fill(producer, partition.topic, end, partition.number)
    assert {p: (e.first, e.end) for p, e in reader.extents(names).partitions.items()} == {
        p: (0, ends[p]) for p in ends
    }
    starts = dict.fromkeys(ends, 0)
    reader.follow(starts)
    assert read(reader, starts, ends) == {partition: numbers(0, end) for partition, end in ends.items()}


def test_follow_stops_resumes_and_rewinds(topic, producer, source):
    name = topic(2)
    first, second = Partition(name, 0), Partition(name, 1)
    fill(producer, name, 3000, 0)
    fill(producer, name, 10, 1)
    reader = source(name)
    assert reader.poll(0) == []
    reader.follow({first: 0})
    (batch,) = wait_until(lambda: reader.poll(100))
    assert batch.end < 3000  # The rest is fetched already, and must not leak out.
    assert follow_and_read(reader, second, 0, 10) == numbers(0, 10)
    assert follow_and_read(reader, first, batch.end, 3000) == numbers(batch.end, 3000)
    assert follow_and_read(reader, first, 5, 3000) == numbers(5, 3000)


def test_transactions(kafka, topic, source):
    name = topic()
    partition, reader = Partition(name, 0), source(name)
    writer = confluent_kafka.Producer({"bootstrap.servers": kafka.address, "transactional.id": name})
    writer.init_transactions()

    def begin(*values):
        writer.begin_transaction()
        for value in values:
            writer.produce(name, value)
        writer.flush()

    begin(b"a", b"b")
    writer.commit_transaction()
    begin(b"aborted")
    writer.abort_transaction()
    assert follow_and_read(reader, partition, 0, 5) == [b"a", b"b"]
    assert reader.extents([name]).partitions[partition].high_watermark == 5

    begin(b"open")
    extent = reader.extents([name]).partitions[partition]
    assert (extent.end, extent.high_watermark) == (5, 6)
    assert is_silent(reader)
    writer.abort_transaction()
    assert read(reader, {partition: 5}, {partition: 7}) == {partition: []}
    assert follow_and_read(reader, partition, 5, 7) == []


@pytest.mark.parametrize("offset", [3, 500])
def test_an_offset_out_of_range_silences_only_its_partition(kafka, topic, producer, source, offset):
    name = topic(2)
    lost, intact = Partition(name, 0), Partition(name, 1)
    fill(producer, name, 20, 0)
    fill(producer, name, 20, 1)
    kafka.delete_records(name, 0, before=10)
    reader = source(name)
    reader.follow({lost: offset, intact: 0})
    assert read(reader, {intact: 0}, {intact: 20}) == {intact: numbers(0, 20)}
    assert is_silent(reader)
    assert reader.extents([name]).partitions[lost][:2] == (10, 20)
    assert follow_and_read(reader, lost, 10, 20) == numbers(10, 20)


def test_a_topic_deleted_and_made_again(kafka, topic, producer, source, settings):
    name = topic()
    partition, reader = Partition(name, 0), source(name)
    fill(producer, name, 10)
    old = reader.extents([name]).partitions[partition].topic_id
    follow_and_read(reader, partition, 0, 10)
    kafka.delete_topic(name)
    assert is_silent(reader)
    kafka.create_topic(name)
    with closing(open_producer(settings)) as another:
        fill(another, name, 30, first=100)
    assert reader.extents([name]).partitions[partition].topic_id not in ("", old)
    assert follow_and_read(reader, partition, 0, 30) == numbers(100, 130)


def test_both_clients_give_a_topic_the_same_id(kafka, topic):
    name, extents = topic(), []
    for client in ("kafka-python", "confluent"):
        settings = KafkaSettings(bootstrap_servers=kafka.address, client=client)
        with closing(open_source(settings, [name], grouped=False)) as reader:
            extents.append(reader.extents([name]).partitions)
    assert extents[0] == extents[1] != {}


def test_large_messages_come_a_few_at_a_time(topic, settings, source):
    name = topic()
    with closing(open_producer(settings, compression="zstd")) as producer:
        for _ in range(400):
            producer.send(name, bytes(200_000))
        producer.flush()
    reader, sizes = source(name), []
    reader.follow({Partition(name, 0): 0})
    wait_until(lambda: sizes.extend(len(batch.records) for batch in reader.poll(100)) or sum(sizes) == 400)
    assert max(sizes) <= 100


def test_the_producer_creates_a_topic_only_when_asked(kafka, settings, producer, source):
    name = settings.group_id
    with pytest.raises(UnavailableError, match=f"the topic {name} does not exist"):
        producer.send(name, b"")
    assert producer.ensure_topic(name, partitions=2)
    assert not producer.ensure_topic(name)
    assert len(source(name).assignment()) == 2
    kafka.delete_topic(name)


def test_a_failed_delivery_raises_and_the_producer_goes_on(topic, producer, source):
    name = topic(config={"max.message.bytes": "1000"})
    producer.send(name, bytes(2000))
    with pytest.raises(UnavailableError, match=r"(?i)too ?large"):
        producer.flush()
    fill(producer, name, 3)
    assert follow_and_read(source(name), Partition(name, 0), 0, 3) == numbers(0, 3)


def test_an_impossible_topic_name_is_refused(client):
    with pytest.raises(InputError, match="cannot be a Kafka topic"):
        open_source(KafkaSettings(client=client), ["^.*"], grouped=False)


def test_a_missing_extra_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    monkeypatch.delitem(sys.modules, "consumer.kafka.confluent.library", raising=False)
    with pytest.raises(InputError, match=r'pip install "\.\[fast\]"'):
        open_producer(KafkaSettings(client="confluent"))
