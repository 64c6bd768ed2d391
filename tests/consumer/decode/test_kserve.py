import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.config.columns import ColumnSpec
from consumer.decode.rows import Side, identifiers
from consumer.kafka.messages import Message
from sketches.meaning import Meaning
from tests.consumer.decode.messages import START, as_json, cloud_event, decode, table, tensor

WANTED = [
    ColumnSpec("amount", "numeric"),
    ColumnSpec("channel", "categorical"),
    ColumnSpec("score", "numeric", "score"),
]
COLUMNS = {"columns": ["amount", "channel"]}
both_modes = pytest.mark.parametrize("structured", [False, True])


def read(messages, wanted=WANTED, where=None, **fields):
    return decode(messages, wanted, format="kserve", fields=fields, where=where or {})


@both_modes
@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ({"instances": [[12.5, "web"], [0, "pos"]]}, COLUMNS),
        ({"inputs": [[12.5, "web"], [0, "pos"]]}, COLUMNS),
        ({"instances": [{"amount": 12.5, "channel": "web"}, {"amount": 0, "channel": "pos"}]}, {}),
        ({"instances": [{"amount": [12.5, 0], "channel": ["web", "pos"]}]}, {}),
        ({"inputs": {"amount": [12.5, 0], "channel": ["web", "pos"]}}, {}),
        ({"instances": [{"x": [12.5, "web"]}, {"x": [0, "pos"]}]}, COLUMNS | {"features": "x"}),
        ({"inputs": [tensor("x", [12.5, "web", 0, "pos"], 2, 2)]}, COLUMNS),
        ({"inputs": [tensor("x", [[12.5, "web"], [0, "pos"]], 2, 2)]}, COLUMNS),
        (
            {"inputs": [tensor("ids", [1, 2]), tensor("x", [12.5, "web", 0, "pos"], 2, 2)]},
            COLUMNS | {"features": "x"},
        ),
        ({"inputs": [tensor("channel", ["web", "pos"]), tensor("amount", [12.5, 0], 2, 1)]}, {}),
        ({"inputs": [tensor("channel", [["web"], ["pos"]], 2, 1), tensor("amount", [12.5, 0])]}, COLUMNS),
    ],
)
def test_requests_give_the_features(body, fields, structured):
    rows = read([cloud_event("request", body, structured=structured)], **fields)
    assert table(rows) == {"amount": [12.5, 0], "channel": ["web", "pos"], "score": [None, None]}
    assert rows.sides.tolist() == [Side.REQUEST] * 2


@both_modes
@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"predictions": [0.125, 0.75]}, None),
        ({"predictions": [[0.125], [0.75]]}, None),
        ({"predictions": [{"score": 0.125}, {"score": 0.75}]}, None),
        ({"predictions": [[0.875, 0.125], [0.25, 0.75]]}, "predictions[1]"),
        ({"predictions": [{"p": [0.875, 0.125]}, {"p": [0.25, 0.75]}]}, "p[1]"),
        ({"outputs": [tensor("output-0", [0.125, 0.75], 2, 1)]}, None),
        ({"outputs": [tensor("class", [0, 1]), tensor("score", [0.125, 0.75])]}, None),
        (
            {"outputs": [tensor("class", [0, 1]), tensor("proba", [0.875, 0.125, 0.25, 0.75], 2, 2)]},
            "proba[1]",
        ),
    ],
)
def test_responses_give_the_score(body, path, structured):
    rows = read([cloud_event("response", body, structured=structured)], score=path)
    assert table(rows)["score"] == [0.125, 0.75]
    assert rows.sides.tolist() == [Side.RESPONSE] * 2


def test_the_score_is_not_guessed_among_several_tensors():
    rows = read([cloud_event("response", {"outputs": [tensor("class", [1]), tensor("proba", [0.7])]})])
    assert table(rows)["score"] == [None]


@both_modes
def test_attributes_give_the_time_the_filter_and_the_id(structured):
    def event(kind, body, **attributes):
        message = cloud_event(
            kind, body, structured=structured, time="2026-03-01T12:00:00.001234567Z", **attributes
        )
        return message._replace(timestamp=0)

    messages = [
        event("response", {"predictions": [0.5, 0.6]}, id="a"),
        event("request", {"instances": ["text", "text"]}, component="transformer"),
        event("request", {"instances": [[7, "web"]]}, id="b"),
    ]
    wanted = [*WANTED, ColumnSpec("id", "id", "id")]
    rows = read(messages, wanted, {"component": "predictor"}, timestamp="time", **COLUMNS)
    assert rows.sides.tolist() == [Side.RESPONSE, Side.RESPONSE, Side.FILTERED, Side.REQUEST]
    assert rows.times.tolist() == [START + 1] * 4
    assert rows.columns["id"][[0, 1, 3]].tolist() == identifiers(["a:0", "a:1", "b"]).tolist()


def test_a_structured_event_may_hold_its_body_in_base64():
    event = json.loads(cloud_event("response", None, structured=True).value)
    event["data_base64"] = base64.b64encode(b'{"predictions":[NaN,0.5]}').decode()
    assert table(read([event]))["score"] == [None, 0.5]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (cloud_event("request", b'{"instances":'), "broken_json"),
        (cloud_event("request", {"instances": []}), "no_rows"),
        (cloud_event("request", [1]), "not_an_inference"),
        (cloud_event("feedback", {"instances": [[1]]}), "not_an_inference"),
        (Message(b'{"amount":1}'), "not_an_inference"),
        (cloud_event("request", {"inputs": [tensor("x", [1, 2, 3], 2, 2)]}), "uneven_rows"),
        (cloud_event("request", {"inputs": [tensor("x", [1], 10**12, 10**12)]}), "uneven_rows"),
        (
            cloud_event("request", {"inputs": [tensor("amount", [1]), tensor("channel", [1, 2])]}),
            "uneven_rows",
        ),
        (cloud_event("request", {"instances": [{"amount": [1], "channel": [1, 2]}]}), "uneven_rows"),
        (
            cloud_event("request", {"inputs": [{"name": "x", "shape": [1], "datatype": "FP32"}]}),
            "unsupported",
        ),
        (
            cloud_event("request", b'{"inputs":[{"parameters":{"binary_data_size":4}}]}\0\0\x80?'),
            "unsupported",
        ),
    ],
)
def test_a_bad_message_is_rejected_alone(message, reason):
    good = cloud_event("request", {"inputs": [tensor("amount", [1]), tensor("channel", ["web"])]})
    rows = read([good, message, good])
    assert (rows.rejections, table(rows)["amount"]) == ([(1, reason)], [1, 1])


junk = st.recursive(
    st.none() | st.integers(0, 3) | st.sampled_from(["web", float("nan")]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["amount", "score"]), inner),
    max_leaves=6,
)
tensors = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["amount", "channel", "score", "x"]),
        "shape": st.lists(st.integers(-1, 2), max_size=3),
    },
    optional={"data": st.lists(junk, max_size=4)},
)
bodies = st.dictionaries(
    st.sampled_from(["instances", "inputs", "predictions", "outputs"]), junk | st.lists(tensors, max_size=3)
)
events = st.builds(
    cloud_event, st.sampled_from(["request", "response"]), bodies | junk, structured=st.booleans()
)


@settings(max_examples=150)
@given(st.lists(events | junk.map(as_json), min_size=1, max_size=5), st.sampled_from([{}, COLUMNS]))
def test_any_message_reads_the_same_alone_as_among_others(messages, fields):
    together = read(messages, **fields)
    for offset, message in enumerate(messages):
        alone = read([message], **fields)
        assert bool(len(alone)) != bool(alone.rejections)
        assert table(together.take(together.offsets == offset)) == table(alone)
        assert dict(together.rejections).get(offset) == dict(alone.rejections).get(0)


@pytest.mark.parametrize("structured", [False, True])
def test_a_batch_of_many_bytes_keeps_its_rows_in_order(structured):
    requests = [{"inputs": [tensor("amount", [i, i + 0.5])], "id": "x" * 100_000} for i in range(7)]
    messages = [cloud_event("request", body, structured=structured) for body in requests]
    rows = decode(messages, [ColumnSpec("amount", "numeric")], format="kserve")
    assert table(rows) == {"amount": [i / 2 for i in range(14)]}


VECTOR = [0.5, 0.25, 2.0]


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ({"instances": [{"vector": VECTOR}]}, 1),
        ({"instances": [{"vector": VECTOR, "tokens": [7, 8]}] * 2}, 2),
        ({"instances": [{"vector": [VECTOR] * 2}]}, 2),
        ({"inputs": [tensor("vector", VECTOR), tensor("amount", [1.0])]}, 1),
        ({"inputs": [tensor("vector", VECTOR * 2, 2, 3)]}, 2),
        ({"inputs": [tensor("vector", [str(VECTOR)] * 2)]}, 2),
    ],
)
def test_the_numbers_of_an_embedding_are_not_taken_for_rows(body, rows):
    wanted = [ColumnSpec("vector", "embedding", meaning=Meaning(width=3))]
    assert read([cloud_event("request", body)], wanted).columns["vector"].tolist() == [VECTOR] * rows
