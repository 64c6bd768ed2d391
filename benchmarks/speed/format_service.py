"""`driftgauge run` on the default client, on the same events as Avro, Protobuf and KServe's log."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import fastavro
from confluent_kafka import Producer

from benchmarks.speed import events
from benchmarks.speed.common import Line, median_of
from benchmarks.speed.release import release
from benchmarks.speed.service import CLIENTS, Job, Rig, per_event, rig
from consumer.config.columns import ColumnSpec
from consumer.kafka.messages import Message
from tests.consumer.decode.messages import cloud_event, tensor
from tests.consumer.decode.registry import LoopbackRegistry, avro_schema_for, protobuf_class_for

_FEW, _PARTITIONS, _PORTION = 1200, 12, 20_000
_WANTED = [
    ColumnSpec(name, "categorical" if column.dtype.kind == "U" else "numeric")
    for name, column in events.draw(1, seed=0).items()
    if name != "ts"
]
_FEATURES = [column.name for column in _WANTED if column.name != "score"]

_Records = list[dict[str, Any]]


class FormatCase(NamedTuple):
    what: str
    events: int
    write: Callable[[_Records], Iterable[Message]]
    settings: dict[str, Any]


def format_service(repeats: int) -> Iterator[Line]:
    with rig() as servers, release() as old, LoopbackRegistry() as registry:
        told = ["env", f"DRIFTGAUGE_SCHEMA_REGISTRY__URL={registry.url}"]
        sides = {"now": servers.command, "then": old.command}
        for case in _cases(registry):
            small, topic = _fill(servers, case, _FEW), _fill(servers, case, case.events)
            jobs: dict[str, Job] = {}
            for side, command in sides.items():
                run = replace(servers, command=[*told, *command]).run
                jobs[side] = partial(run, client=CLIENTS[0], **case.settings), topic, case.events
            cost = per_event(jobs, small, repeats)
            yield median_of(case.what, 1 / cost["now"], "{:,.0f} events a CPU-second")
            yield median_of("… against 0.1.0", cost["then"] / cost["now"])


def _cases(registry: LoopbackRegistry) -> list[FormatCase]:
    named = {"format": "kserve", "fields": {"timestamp": "time"}}
    unnamed = {"format": "kserve", "fields": {"timestamp": "time", "columns": _FEATURES}}
    return [
        FormatCase("Avro", 240_000, partial(_avro, registry), {"format": "avro"}),
        FormatCase("Protobuf", 300_000, partial(_protobuf, registry), {"format": "protobuf"}),
        FormatCase("KServe V1, one row a message", 60_000, partial(_kserve, _v1, 1), unnamed),
        FormatCase("KServe V2, four rows a message", 200_000, partial(_kserve, _v2, 4), named),
    ]


def _fill(servers: Rig, case: FormatCase, count: int) -> str:
    topic: str = servers.kafka.create_topic(partitions=_PARTITIONS)
    producer = Producer({"bootstrap.servers": servers.kafka.address, "batch.size": 2**14, "linger.ms": 100})
    records = [{"id": f"e{i:08}"} | one for i, one in enumerate(events.records(events.draw(count, seed=1)))]
    for i, message in enumerate(case.write(records)):
        headers: Any = message.headers or []
        # In pairs, so that each partition has both requests and responses.
        producer.produce(topic, message.value, partition=i // 2 % _PARTITIONS, headers=headers)
        if i % _PORTION == 0:
            producer.flush()
    producer.flush()
    return topic


def _avro(registry: LoopbackRegistry, records: _Records) -> Iterator[Message]:
    """Confluent's serializer is slow, so it only registers the schema and gives the prefix."""
    schema = avro_schema_for(_WANTED)
    prefix, parsed = registry.avro(schema, records[:1])[0].value[:5], fastavro.parse_schema(schema)
    for record in records:
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, record)
        yield Message(prefix + body.getvalue())


def _protobuf(registry: LoopbackRegistry, records: _Records) -> Iterator[Message]:
    message_class = protobuf_class_for(_WANTED)
    prefix = registry.protobuf([message_class()])[0].value
    return (Message(prefix + message_class(**record).SerializeToString()) for record in records)


def _kserve(
    bodies: Callable[[_Records], tuple[object, object]], rows: int, records: _Records
) -> Iterator[Message]:
    for start in range(0, len(records), rows):
        request, response = bodies(records[start : start + rows])
        yield cloud_event("request", request, instant=records[start]["ts"])
        yield cloud_event("response", response, instant=records[start]["ts"])


def _v1(rows: _Records) -> tuple[object, object]:
    instances = [[row[name] for name in _FEATURES] for row in rows]
    return {"instances": instances}, {"predictions": [row["score"] for row in rows]}


def _v2(rows: _Records) -> tuple[object, object]:
    *inputs, score = (tensor(name, [row[name] for row in rows]) for name in [*_FEATURES, "score"])
    return {"inputs": inputs}, {"outputs": [score]}
