"""Events as Kafka messages in every format, for tests and benchmarks."""

import base64
import json
import uuid

import numpy as np

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.decode.decoders import Decoder
from consumer.kafka.messages import Message, Messages, Partition
from consumer.times import parse_instant, to_datetime
from sketches.columns import Categories
from tests.stack.model_servers import server_module

START = parse_instant("2026-03-01T12:00:00Z")


def typical_columns(numeric=16, categorical=4):
    return [
        *(ColumnSpec(f"number_{i:02}", "numeric") for i in range(numeric)),
        *(ColumnSpec(f"kind_{i}", "categorical") for i in range(categorical)),
        ColumnSpec("score", "numeric", "score"),
    ]


def typical_events(count, wanted=None, seed=0):
    """About 435 bytes each as JSON. `ts` is in milliseconds."""
    random = np.random.default_rng(seed)
    columns = {"id": [f"e{i:08}" for i in range(count)], "ts": list(range(START, START + 10 * count, 10))}
    for name, kind, role, *_ in wanted or typical_columns():
        if kind == "categorical":
            columns[name] = random.choice(["web", "pos", "app", "phone"], count).tolist()
        else:
            columns[name] = (random.random(count) * (1 if role == "score" else 100)).round(4).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def iso_time(instant):
    return to_datetime(instant).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_json(document):
    return json.dumps(document, separators=(",", ":")).encode()


def batch(items, start=0):
    """`items` are messages, bytes, None for a tombstone, or anything else to be written as JSON."""
    records = []
    for offset, item in enumerate(items, start):
        if not isinstance(item, Message):
            item = Message(
                item if item is None or isinstance(item, bytes) else as_json(item), timestamp=START
            )
        records.append(item._replace(offset=offset))
    return Messages(Partition("predictions", 0), start, start + len(records), records)


def decode(items, wanted, registry=None, **settings):
    return Decoder(EventSettings(**settings), wanted, registry).decode(batch(items))


def plain(column):
    """A column as a list that compares with ==: None for a missing number, "invalid" for an invalid one."""
    if isinstance(column, Categories):
        return column.tolist()
    return [
        None if value != value else "invalid" if abs(value) == np.inf else value for value in column.tolist()
    ]


def table(rows):
    return {name: plain(column) for name, column in rows.columns.items()}


def cloud_event(kind, body, *, structured=False, instant=START, **attributes):
    """`kind` is request or response."""
    attributes = {
        "specversion": "1.0",
        "id": str(uuid.UUID(int=instant)),
        "type": f"org.kubeflow.serving.inference.{kind}",
        "source": "http://localhost:9081/",
        "time": iso_time(instant),
        "inferenceservicename": "fraud",
        "namespace": "ml",
        "component": "predictor",
    } | attributes
    if structured:
        headers = [("content-type", b"application/cloudevents+json")]
        data = {"data_base64": base64.b64encode(body).decode()} if isinstance(body, bytes) else {"data": body}
        return Message(as_json(attributes | data), timestamp=instant, headers=headers)
    headers = [(f"ce_{name}", value.encode()) for name, value in attributes.items()]
    value = body if isinstance(body, bytes) else as_json(body)
    return Message(value, timestamp=instant, headers=[*headers, ("content-type", b"application/json")])


def tensor(name, data, *shape):
    datatype = "BYTES" if any(isinstance(value, str) for value in data) else "FP64"
    return {"name": name, "shape": list(shape or [len(data)]), "datatype": datatype, "data": data}


def kserve_body(kind, arrays, outputs=(), *, binary=False):
    """A V2 request or response, by KServe's own types. A request may name the `outputs` that it wants."""
    types, tensors = server_module("kserve.protocol.infer_type"), []
    for name, array in arrays.items():
        tensor_type = types.InferInput if kind == "request" else types.InferOutput
        tensors.append(tensor_type(name, list(array.shape), types.from_np_dtype(array.dtype)))
        tensors[-1].set_data_from_numpy(array, binary_data=binary)
    if kind == "request":
        wanted = list(map(types.RequestedOutput, outputs))
        return types.InferRequest("fraud", tensors, "1", request_outputs=wanted).to_rest()[0]
    return types.InferResponse("1", "fraud", tensors, use_binary_outputs=binary).to_rest()[0]


def _array(values):
    return np.array(values, object if isinstance(values[0], str) else float)


def kserve_messages(events, features, *, shape="v1", rows=1, structured=False):
    """A request and a response for every `rows` events. `shape` is v1, v2 (a tensor a column) or matrix."""
    messages = []
    for start in range(0, len(events), rows):
        some = events[start : start + rows]
        vectors = [[event[name] for name in features] for event in some]
        scores = [event["score"] for event in some]
        request, response = {"instances": vectors}, {"predictions": scores}
        if shape != "v1":
            columns = {name: _array([event[name] for event in some]) for name in features}
            inputs = columns if shape == "v2" else {"input-0": np.array(vectors, float)}
            request = kserve_body("request", inputs, ["score"])
            response = kserve_body("response", {"score": np.array(scores)})
        options = {"structured": structured, "instant": some[0]["ts"]}
        messages += [cloud_event("request", request, **options), cloud_event("response", response, **options)]
    return messages


CONNECT_DECIMAL = {
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
}


def connect_envelope(payload, **schemas):
    """As Connect's JsonConverter writes with `schemas.enable`. A field without a schema here is a string."""
    fields = [schemas.get(name, {"type": "string"}) | {"optional": True, "field": name} for name in payload]
    return {"schema": {"type": "struct", "fields": fields, "optional": False}, "payload": payload}
