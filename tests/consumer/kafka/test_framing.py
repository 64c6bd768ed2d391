"""Our framing against kafka-python's own, on logs that are made up here."""

import struct
from collections import namedtuple
from contextlib import closing
from random import Random

import pytest
from crc32c import crc32c
from kafka.consumer.fetcher import Fetcher
from kafka.protocol.consumer import IsolationLevel
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.structs import TopicPartition

from consumer.config.kafka import KafkaSettings
from consumer.kafka.connect import open_producer, open_source
from consumer.kafka.kafka_python import fetches, record_starts
from consumer.kafka.kafka_python.fetches import FramedFetch, joined
from consumer.kafka.kafka_python.framing import FramedRecords
from consumer.kafka.kafka_python.tolerance import TolerantFetch
from consumer.kafka.messages import Messages, Partition
from tests.consumer.kafka.helpers import fill, numbers
from tests.stack import wait_until

Aborted = namedtuple("Aborted", "producer_id first_offset")
BROKER_TIME, CONTROL, HEADER = 0x08, 0x20, 61
NOW = 1_800_000_000_000
TOLERATED = ["StopIteration", "UnicodeDecodeError"]


@pytest.fixture(autouse=True)
def frame_even_small_fetches(monkeypatch):
    monkeypatch.setattr(fetches, "_WORTH_FRAMING_BYTES", 1)
    monkeypatch.setattr(record_starts, "_ABREAST_FROM", 2)  # The logs here lie on both sides of that.


def sealed(batch):
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">I", batch, 17, crc32c(batch[21:]))
    return batch


def batch_of(records, base, span, codec=0, producer=-1, flags=0, epoch=0):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 2**30)
    for record in records:
        builder.append(*record)
    batch = builder.build()
    struct.pack_into(">q", batch, 0, base)
    struct.pack_into(">i", batch, 12, epoch)
    struct.pack_into(">i", batch, 23, span)
    batch[22] |= flags
    return sealed(batch)


def field(random):
    size = random.choices([None, 0, 5, 57, 64, 400, 8185, 9000], [3, 2, 9, 4, 4, 4, 0.2, 0.2])[0]
    return None if size is None else (random.randbytes(3) * size)[: size + random.randrange(2)]


def log_of(random, codecs=range(5)):
    """Batches, the transactions among them that were aborted, and an offset in the first batch."""
    batches, aborted, open_since = [], [], {}
    start = offset = random.choice([0, 2**40])
    names = random.choice([[], ["trace"], ["", "a", "b", "é", "ce_type"]])
    for number in range(random.randint(1, 10)):
        producer, span = random.choice([-1, -1, 0, 7]), 0
        if producer in open_since and random.random() < 0.6:
            commits, first = random.random() < 0.5, open_since.pop(producer)
            aborted += [] if commits else [Aborted(producer, first)]
            marker = (0, NOW, struct.pack(">hh", 0, commits), bytes(6), [])
            batches.append(batch_of([marker], offset, 0, 0, producer, CONTROL, number // 3))
        else:
            if producer >= 0:
                open_since.setdefault(producer, offset)
            count = random.choice([0, 1, 1, 2, 9])
            span = random.choice([max(count - 1, 0), count + 2, 300])  # Compaction leaves gaps anywhere.
            records = [
                (
                    delta,
                    NOW + random.choice([0, 70, -9000, -NOW]),
                    field(random),
                    field(random),
                    [(name, field(random)) for name in random.sample(names, random.randint(0, len(names)))],
                )
                for delta in sorted(random.sample(range(span + 1), count))
            ]
            codec, flags = random.choice(codecs) if count else 0, random.choice([0, 0, BROKER_TIME])
            batches.append(batch_of(records, offset, span, codec, producer, flags, number // 3))
        if not number:
            start += random.choice([0, random.randint(0, span)])
        offset += span + random.choice([1, 1, 50])
    aborted += [Aborted(*each) for each in open_since.items()]
    return batches, random.sample(aborted, len(aborted)), start


def read(kind, data, aborted, start, limit):
    """The messages, how the reading ended, where it stood after each record it stopped at, and the runs."""
    options = {"isolation_level": IsolationLevel.READ_COMMITTED, "aborted_transactions": aborted}
    fetch = kind(start, TopicPartition("t", 0), MemoryRecords(bytes(data)), **options)
    rows, stops, runs = [], {}, []
    try:
        while fetch:
            runs.append(records := fetch.take(limit))
            assert len(records) <= limit
            own = Messages(Partition("t", 0), 0, -1, records)
            headers = map(list, own.headers())
            rows += zip(own.offsets(), own.timestamps(), own.keys(), own.values(), headers, strict=True)
            lookup, by_name = own.header_lookup(), list(map(dict, own.headers()))
            for name in {"absent", *(by_name[0] if by_name else ())}:
                assert "\ufffd" in name or lookup(name) == [each.get(name) for each in by_name]
            if fetch:
                stops[len(rows)] = fetch.next_fetch_offset, fetch.leader_epoch
    except AssertionError:
        raise
    except Exception as error:
        return rows, repr(error), stops, runs
    return rows, (fetch.next_fetch_offset, fetch.leader_epoch), stops, runs


def compare(data, aborted, start, limit):
    rows, ending, stops, runs = read(FramedFetch, data, aborted, start, limit)
    expected = read(Fetcher.PartitionRecords, data, aborted, start, limit)
    if any(cause in str(expected[1]) for cause in TOLERATED):
        expected = read(TolerantFetch, data, aborted, start, limit)
    assert (rows, ending) == expected[:2]
    return rows, ending, stops, runs


def test_sound_logs_are_framed_as_the_library_reads_them_wherever_they_are_cut_off(monkeypatch):
    for seed in range(500):
        monkeypatch.setattr(fetches, "_POLL_BYTES", [2**24, 300][seed % 2])
        random = Random(seed)
        batches, aborted, start = log_of(random)
        data = b"".join(batches)
        data = data[: random.choice([len(data), random.randint(len(batches[0]), len(data))])]
        rows, _, stops, runs = compare(data, aborted, start, random.choice([1, 4, 5000, 5000]))
        assert all(isinstance(run, FramedRecords) for run in runs if run), seed
        assert stops.items() <= read(Fetcher.PartitionRecords, data, aborted, start, 1)[2].items(), seed
        assert [(m.offset, m.timestamp, m.key, m.value, list(m.headers)) for m in joined(runs)] == rows


def test_damage_gives_the_same_messages_and_the_same_error_even_under_a_good_checksum():
    endings = set()
    for seed in range(800):
        random = Random(seed)
        batches, aborted, start = log_of(random, codecs=[0, 0, 0, 0, random.randrange(5)])
        victim = random.choice(batches)
        if random.random() < 0.2:
            victim[random.randrange(len(victim))] ^= 1 << random.randrange(7)
        else:
            near = random.choice([22, 60, HEADER + random.randrange(8), -random.randint(1, 12)])
            victim[near % len(victim)] ^= random.choice([1 << random.randrange(8), random.randrange(256)])
            victim += bytes(random.random() < 0.05)
            sealed(victim)
        endings.add(str(compare(b"".join(batches), aborted, start, random.choice([3, 5000]))[1]))
    for cause in ("crc check", "Invalid record size", "unconsumed", "Unrecognized"):
        assert any(cause in ending for ending in endings), cause


@pytest.mark.parametrize("framed_from", [1, 4096])
def test_a_marker_that_compaction_has_emptied_is_passed(monkeypatch, framed_from):
    monkeypatch.setattr(fetches, "_WORTH_FRAMING_BYTES", framed_from)
    data = batch_of([], 0, 0, 0, 7, CONTROL) + batch_of([(0, NOW, None, b"next", [])], 1, 0)
    rows, ending, _, runs = read(FramedFetch, data, [], 0, 10)
    assert (rows, ending) == ([(1, NOW, None, b"next", [])], (2, 0))
    assert isinstance(runs[0], FramedRecords) == (framed_from == 1)


@pytest.mark.parametrize("magic", [0, 1])
@pytest.mark.parametrize("value", [b"", b"long" * 30])
def test_old_formats_are_read_before_and_after_new_ones(magic, value):
    def old(offset):
        builder = LegacyRecordBatchBuilder(magic, 0, 2**20)
        builder.append(offset, NOW, None, value)
        return builder.build()

    new = batch_of([(delta, NOW, None, b"new", []) for delta in range(3)], 1, 2)
    for data, offsets in ((old(0) + new, [0, 1, 2, 3]), (new + old(4), [1, 2, 3, 4])):
        fetch, runs = FramedFetch(0, TopicPartition("t", 0), MemoryRecords(bytes(data))), []
        while fetch:
            runs.append(fetch.take(2))
        assert [record.offset for record in joined(runs)] == offsets
        assert fetch.next_fetch_offset == offsets[-1] + 1


def test_the_reader_delivers_framed_records_from_a_real_broker(kafka, topic):
    """Were the seam to come apart, the library would stand in, and only the speed would tell."""
    settings, name = KafkaSettings(bootstrap_servers=kafka.address, client="kafka-python"), topic()
    with closing(open_producer(settings)) as producer:
        fill(producer, name, 50)
    with closing(open_source(settings, [name], grouped=False)) as source:
        source.follow({Partition(name, 0): 7})
        (batch,) = wait_until(lambda: source.poll(500))
    assert isinstance(batch.records, FramedRecords)
    assert (batch.values(), batch.end) == (numbers(7, 50), 50)


@pytest.mark.parametrize(("partitions", "framed_from"), [(1, 1), (8, 1), (8, 4096)])
def test_a_poll_stops_decompressing_when_it_is_full(kafka, topic, monkeypatch, partitions, framed_from):
    monkeypatch.setattr(fetches, "_WORTH_FRAMING_BYTES", framed_from)
    monkeypatch.setattr(fetches, "_POLL_BYTES", 150_000)
    settings, name = KafkaSettings(bootstrap_servers=kafka.address, client="kafka-python"), topic(partitions)
    with closing(open_producer(settings, compression="zstd")) as producer:
        for number in range(8):
            producer.send(name, bytes(100_000), partition=number % partitions)
            producer.flush()
    with closing(open_source(settings, [name], grouped=False)) as source:
        source.follow(dict.fromkeys(source.assignment(), 0))
        counts = []
        wait_until(lambda: counts.append(sum(len(b.records) for b in source.poll(100))) or sum(counts) == 8)
    assert max(counts) <= 2
