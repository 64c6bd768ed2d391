"""A message whose schema cannot be read yet waits. One with a garbage id spoils only itself."""

import json
import time

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.decode import registry_format, waiting
from consumer.decode.decoders import Decoder
from consumer.errors import BriefWaitError
from consumer.kafka.messages import Message
from tests.consumer.decode.dialects import DIALECTS
from tests.consumer.decode.messages import batch
from tests.consumer.decode.registry import avro_schema

WANTED = [ColumnSpec("amount", "numeric")]


class Reading:
    """Goes through a partition as the service does, with a clock of its own."""

    def __init__(self, registry, monkeypatch):
        self.registry, self.now = registry, time.monotonic()
        self.good, self.new = (
            registry.avro(avro_schema(amount=kind), [{"amount": 1}])[0] for kind in ("int", "double")
        )
        registry.withheld = {2}
        monkeypatch.setattr(waiting, "time", self)
        monkeypatch.setattr(registry_format, "time", self)
        self.start()

    def monotonic(self):
        return self.now

    def start(self, where=None, **settings):
        own = self.registry.settings.model_copy(update=settings)
        self.decoder = Decoder(EventSettings(format="avro", where=where or {}), WANTED, own)
        self.next, self.counted, self.rejected = 0, 0, []

    def read(self, messages, after=0):
        self.now += after
        ready, rows = self.decoder.decode_ready(batch(messages).since(self.next))
        assert len(ready.records) == len(rows) + len(rows.rejections) == ready.end - self.next
        self.next, self.counted, self.obstacle = ready.end, self.counted + len(rows), ready.obstacle
        self.rejected += [rejection.offset for rejection in rows.rejections]
        return self.counted, self.rejected


@pytest.fixture
def reading(registry, monkeypatch):
    return Reading(registry, monkeypatch)


def with_id(number):
    return b"\0" + number.to_bytes(4, signed=True) + b"\2"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_schema_that_comes_late_loses_no_message(reading, dialect):
    reading.registry.dialect = DIALECTS[dialect]
    messages = [reading.good, *[reading.new] * 3]
    assert reading.read(messages) == reading.read(messages, after=86_400) == (1, [])
    assert "partition 0 of predictions waits at offset 1, where schema 2" in str(reading.obstacle)
    assert not isinstance(reading.obstacle, BriefWaitError)
    reading.registry.withheld = set()
    assert (reading.read(messages, after=5), reading.obstacle) == ((4, []), None)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_bytes_that_are_no_schemas_id_are_rejected_at_once(reading, dialect):
    reading.registry.dialect = DIALECTS[dialect]
    messages = [*map(with_id, (0, -1, 2**24)), b"\0text", b"\1" * 20]
    assert (reading.read(messages), reading.obstacle) == ((0, [0, 1, 2, 3, 4]), None)


def test_a_lagging_replica_of_the_registry_is_waited_for_even_by_one_message(reading):
    messages = [reading.new, reading.good]
    assert reading.read(messages) == (0, []) and isinstance(reading.obstacle, BriefWaitError)
    reading.registry.withheld = set()
    assert reading.read(messages, after=5) == (2, [])


def test_a_canarys_messages_among_readable_ones_wait_for_as_long_as_it_takes(reading):
    messages = [reading.good, reading.new] * 2 + [reading.good]
    assert reading.read(messages[:3]) == reading.read(messages[:3], after=200) == (1, [])
    assert reading.read(messages, after=86_400) == (1, [])
    assert not isinstance(reading.obstacle, BriefWaitError)
    reading.registry.withheld = set()
    assert reading.read(messages, after=5) == (5, [])


def test_one_message_with_a_garbage_id_holds_its_partition_up_for_five_minutes(reading):
    messages = [reading.good, with_id(99), reading.good]
    assert reading.read(messages) == reading.read(messages, after=290) == (1, [])
    assert isinstance(reading.obstacle, BriefWaitError)
    assert (reading.read(messages, after=11), reading.obstacle) == ((2, [1]), None)


def test_more_absent_ids_than_are_remembered_do_not_wait_for_ever(reading, monkeypatch):
    monkeypatch.setattr(registry_format, "_MOST_SCHEMAS", 2)
    messages = [*map(with_id, (7, 8, 9)), reading.good]
    reading.read(messages)
    assert reading.read(messages, after=301) == (1, [0, 1, 2])


def test_slow_traffic_in_an_absent_schema_is_not_dropped_one_message_at_a_time(reading):
    for count in range(1, 6):
        for pause in (600, 600):
            reading.read([reading.new] * count, after=pause)
    reading.registry.withheld = set()
    assert reading.read([reading.new] * 5, after=5) == (4, [0])


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (
            Schema(json.dumps(avro_schema(amount="Money")), "AVRO"),
            "does not compile (UnknownType",
        ),
        (Schema('"Money"', "AVRO", [SchemaReference("Money", "money", 3)]), "version 3 of money"),
    ],
)
def test_a_schema_that_exists_is_waited_for_until_it_is_skipped(reading, schema, cause):
    number = reading.registry.client().register_schema("broken", schema)
    messages = [with_id(number), reading.good]
    assert reading.read(messages) == reading.read(messages, after=86_400) == (0, [])
    assert cause in str(reading.obstacle) and "skip_schemas" in str(reading.obstacle)
    reading.start(skip_schemas=[number])
    assert reading.read(messages) == (1, [0])


def test_nobody_waits_for_another_models_schema(reading):
    reading.start(where={"$headers.model": "fraud"})
    assert reading.read([Message(reading.new.value, headers=[("model", b"churn")])]) == (1, [])
