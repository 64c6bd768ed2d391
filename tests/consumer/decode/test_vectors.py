"""An embedding and a text are read alike from every format."""

import json

import numpy as np
import pytest

from consumer.config.columns import ColumnSpec
from sketches.meaning import Meaning
from tests.consumer.decode.messages import cloud_event, decode, kserve_body
from tests.consumer.decode.registry import avro_schema, protobuf_classes

WANTED = [ColumnSpec("vector", "embedding", meaning=Meaning(width=3)), ColumnSpec("prompt", "text")]
VECTORS = np.array([[0.25, -1.5, 3], [0.1, 0.2, 0.3]], np.float32)
EVENTS = [
    {"vector": vector.tolist(), "prompt": text} for vector, text in zip(VECTORS, ["Hi", "Hello"], strict=True)
]
PROTO = """name: "p.proto" package: "demo" syntax: "proto3" message_type {name: "Query"
  field {name: "vector" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED}
  field {name: "prompt" number: 2 type: TYPE_STRING}}"""


def written(shape, registry):
    tensors = {"vector": VECTORS, "prompt": np.array(["Hi", "Hello"], object)}
    if shape == "avro":
        schema = avro_schema(vector=["null", {"type": "array", "items": "float"}], prompt="string")
        return registry.avro(schema, EVENTS)
    if shape == "protobuf":
        kind = protobuf_classes(PROTO)["demo.Query"]
        return registry.protobuf([kind(**event) for event in EVENTS])
    return {
        "json": lambda: EVENTS,
        "json as text": lambda: [event | {"vector": json.dumps(event["vector"])} for event in EVENTS],
        "kserve v1": lambda: [cloud_event("request", {"instances": EVENTS})],
        "kserve v2": lambda: [cloud_event("request", kserve_body("request", tensors))],
        "kserve binary": lambda: [cloud_event("request", kserve_body("request", tensors, binary=True))],
    }[shape]()


@pytest.mark.parametrize(
    "shape", ["json", "json as text", "avro", "protobuf", "kserve v1", "kserve v2", "kserve binary"]
)
def test_each_format(registry, shape):
    rows = decode(written(shape, registry), WANTED, registry.settings, format=shape.split()[0])
    assert np.array_equal(rows.columns["vector"], VECTORS)
    assert rows.columns["prompt"][:, 0].tolist() == [2, 5]


@pytest.mark.parametrize("body", [{"instances": VECTORS.tolist()}, {"input-0": VECTORS}])
def test_a_request_that_is_only_its_vectors(body):
    body = body if "instances" in body else kserve_body("request", body)
    rows = decode([cloud_event("request", body)], WANTED[:1], format="kserve")
    assert np.array_equal(rows.columns["vector"], VECTORS)


def test_a_bad_vector_spoils_only_itself():
    bad = [
        [1.0, 2.0],
        [1.0, "x", 2.0],
        [None, 1.0, 2.0],
        [[1.0], [2.0], {}],
        "x",
        {"a": 1},
        [1e300, 1.0, 1.0],
    ]
    for value in bad:
        rows = decode([EVENTS[0], {"vector": value, "prompt": "Hi"}], WANTED)
        good, spoiled = rows.columns["vector"]
        assert np.array_equal(good, VECTORS[0]) and not rows.rejections
        assert not np.isfinite(spoiled).all() and not np.isnan(spoiled).all()
    assert np.isnan(decode([{"prompt": "Hi"}], WANTED).columns["vector"]).all()
