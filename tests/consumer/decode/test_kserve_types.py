"""Bodies that KServe's and MLServer's own types write."""

import numpy as np
import pandas as pd
import pytest

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from driftgauge.topics.peek import examine
from tests.consumer.decode.messages import batch, cloud_event, decode, kserve_body, table
from tests.stack.model_servers import server_module

WANTED = [
    ColumnSpec("amount", "numeric"),
    ColumnSpec("age", "numeric"),
    ColumnSpec("score", "numeric", "score"),
]
FEATURES = pd.DataFrame({"amount": [12.5, np.nan], "age": [31, 40]})
CHANCES = np.array([[0.875, 0.125], [0.25, 0.75]])
EXPECTED = {
    "amount": [12.5, None, None, None],
    "age": [31, 40, None, None],
    "score": [None, None, 0.125, 0.75],
}

pytestmark = pytest.mark.parametrize("structured", [False, True])


def logged(request, response, structured):
    return [
        cloud_event("request", request, structured=structured),
        cloud_event("response", response, structured=structured),
    ]


def peeked(messages):
    """What the settings that `peek` suggests make of them."""
    found = examine([batch(messages)], EventSettings(), WANTED, None)
    rows = decode(messages, WANTED, **found.settings)
    assert not rows.rejections
    return found.settings["fields"], table(rows)


@pytest.mark.parametrize("binary", [False, True])
def test_a_kserve_request_that_names_its_outputs(structured, binary):
    request = kserve_body("request", {"x": FEATURES.to_numpy(np.float32)}, ["proba"], binary=binary)
    response = kserve_body("response", {"proba": CHANCES}, binary=binary)
    fields = {"timestamp": "time", "score": "proba[1]", "columns": ["amount", "age"]}
    assert peeked(logged(request, response, structured)) == (fields, EXPECTED)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("kind", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_every_kserve_datatype(structured, binary, kind):
    tensors = {"channel": np.array(["wéb", ""], object), "amount": np.array([[1], [0]], kind)}
    message = cloud_event("request", kserve_body("request", tensors, binary=binary), structured=structured)
    rows = decode([message], [WANTED[0], ColumnSpec("channel", "categorical")], format="kserve")
    assert table(rows) == {"amount": [1, 0], "channel": ["wéb", ""]}


def test_binary_tensors_that_are_cut_short_are_rejected_alone(structured):
    body = kserve_body("request", {"amount": np.array([1.5, np.inf], np.float16)}, binary=True)
    messages = [cloud_event("request", own, structured=structured) for own in (body[:-2], body)]
    rows = decode(messages, WANTED, format="kserve")
    assert (rows.rejections, table(rows)["amount"]) == ([(0, "unsupported")], [1.5, "invalid"])


@pytest.mark.parametrize("outputs", [["predict_proba"], ["predict", "predict_proba"]])
def test_mlserver_asked_for_predict_proba(structured, outputs):
    types, codecs = server_module("mlserver.types"), server_module("mlserver.codecs")
    request = codecs.PandasCodec.encode_request(FEATURES)
    request.outputs = [types.RequestOutput(name=name) for name in outputs]
    answers = {"predict": CHANCES.argmax(axis=1), "predict_proba": CHANCES}
    tensors = [codecs.NumpyCodec.encode_output(name, answers[name]) for name in outputs]
    response = types.InferenceResponse(model_name="fraud", outputs=tensors)
    messages = logged(request.model_dump(mode="json"), response.model_dump(mode="json"), structured)
    assert peeked(messages) == ({"timestamp": "time", "score": "predict_proba[1]"}, EXPECTED)


def test_mlserver_takes_a_shape_that_leaves_the_rows_open(structured):
    types, codecs = server_module("mlserver.types"), server_module("mlserver.codecs")
    tensor = types.RequestInput(name="x", shape=[-1, 2], datatype="FP64", data=[1, 2, 3, 4])
    body = types.InferenceRequest(inputs=[tensor]).model_dump(mode="json")
    messages = [cloud_event("request", body, structured=structured)]
    rows = table(decode(messages, WANTED, format="kserve", fields={"columns": ["amount", "age"]}))
    assert [rows["amount"], rows["age"]] == codecs.NumpyCodec.decode_input(tensor).T.tolist()
