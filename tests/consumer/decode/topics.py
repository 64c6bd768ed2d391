"""The same traffic in every format, with the settings that read it."""

from contextlib import closing

from consumer.config.kafka import KafkaSettings
from consumer.kafka.connect import open_producer
from tests import traffic
from tests.consumer.decode.messages import batch, iso_time, kserve_messages
from tests.consumer.decode.registry import avro_schema_for, protobuf_class_for

FEATURES = ["amount", "age", "visits", "country"]
_TIMED = {"timestamp": "ts"}
SETTINGS = {
    "json": {"fields": _TIMED},
    "nested json": {
        "fields": {"timestamp": "meta.time", "features": "rows[*].in", "score": "rows[*].proba[1]"}
    },
    "json schema": {"fields": _TIMED},
    "avro": {"format": "avro", "fields": _TIMED},
    "protobuf": {"format": "protobuf", "fields": _TIMED},
    "kserve v1": {"format": "kserve", "fields": {"timestamp": "time", "columns": FEATURES}},
    "kserve v2": {"format": "kserve", "fields": {"timestamp": "time"}},
}
_ROWS = 5


def messages_in(name, registry, count):
    data = {column: values.tolist() for column, values in traffic.draw(count).items()}
    data["age"] = [None if age != age else age for age in data["age"]]
    events = [dict(zip(data, row, strict=True), id="e") for row in zip(*data.values(), strict=True)]
    wanted = traffic.spec().drift_columns
    match name:
        case "json":
            return batch(events).records
        case "nested json":
            return batch(_nested(events[start : start + _ROWS]) for start in range(0, count, _ROWS)).records
        case "json schema":
            return registry.json_schema(events)
        case "avro":
            return registry.avro(avro_schema_for(wanted), events, in_header=True)
        case "protobuf":
            kind = protobuf_class_for(wanted, optional=["age"])
            return registry.protobuf([kind(**event) for event in events])
    shape = name.removeprefix("kserve ")
    return kserve_messages(events, FEATURES, shape=shape, rows=_ROWS, structured=shape == "v2")


def _nested(events):
    rows = [
        {"in": {name: event[name] for name in FEATURES}, "proba": [1 - event["score"], event["score"]]}
        for event in events
    ]
    return {"meta": {"time": iso_time(events[0]["ts"])}, "rows": rows}


def publish(address, topic, messages, partitions=1):
    with closing(open_producer(KafkaSettings(bootstrap_servers=address, client="confluent"))) as producer:
        for index, message in enumerate(messages):
            producer.send(topic, message.value, headers=message.headers, partition=index % partitions)
        producer.flush()
