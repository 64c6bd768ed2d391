import json

import pytest

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.config.model import ModelSettings
from driftgauge.cli.common import console
from driftgauge.topics.encoding import make_encoder
from driftgauge.topics.peek import examine, print_peek
from tests import traffic
from tests.consumer.decode.messages import (
    CONNECT_DECIMAL,
    START,
    batch,
    cloud_event,
    connect_envelope,
    decode,
    table,
    tensor,
)
from tests.consumer.decode.topics import SETTINGS, messages_in
from tests.vectors import Embedder

WANTED = traffic.spec().drift_columns
EVENT = {"ts": START, "amount": 20, "age": 40, "visits": 2, "country": "DE", "score": 0.3}


def peek(messages, wanted=WANTED, registry=None, model=None, **settings):
    return examine([batch(messages)], EventSettings(**settings), wanted, registry, model)


@pytest.mark.parametrize("name", SETTINGS)
def test_it_finds_the_settings_of_every_format(registry, name):
    messages = messages_in(name, registry, 50)
    found = peek(messages, registry=registry.settings, fields={"timestamp": "when"})
    assert found.settings == {"topic": "predictions", "format": "json"} | SETTINGS[name]
    again = peek(messages, registry=registry.settings, **found.settings)
    assert (again.settings, again.advice, again.reading.events) == (None, [], 50)


@pytest.mark.parametrize("name", SETTINGS)
def test_without_settings_it_guesses_the_columns(registry, name):
    reading = peek(messages_in(name, registry, 50), None, registry.settings).reading
    assert reading.events == 50
    assert [column.kind for column in reading.columns] == [*["numeric"] * 3, "categorical", "numeric"]
    assert all(column.read > 40 for column in reading.columns)


def test_it_counts_what_is_missing_invalid_and_rejected():
    found = peek([EVENT, EVENT | {"age": None}, EVENT | {"age": "old"}, b"{"], fields={"timestamp": "ts"})
    age = next(column for column in found.reading.columns if column.name == "age")
    assert (age.read, age.missing, age.invalid, age.latest) == (1, 1, 1, [40])
    assert [(one.reason, one.example) for one in found.reading.rejected] == [("broken_json", "0:3")]


def test_it_tells_a_moved_feature_from_an_absent_or_unreadable_one():
    found = peek([{"amount": "12,50", "user": {"Age": 40}, "country": "DE", "score": 0.3}])
    assert found.settings["fields"] == {"paths": {"age": "user.Age"}}
    assert "No message holds visits: send them, or list them under ignore." in found.advice
    assert "amount is numeric, and 1 of its values are not, such as '12,50'." in found.advice


def test_it_notices_a_shared_topic_and_a_filter_that_matches_nothing():
    messages = [EVENT | {"model": name} for name in ("churn", "churn", "fraud")]
    assert peek(messages, model="fraud").settings["where"] == {"model": "fraud"}
    assert peek(messages, where={"model": "Fraud"}).advice == [
        "No message matches `where`: at `model` they hold churn, fraud."
    ]
    assert (
        peek(messages, where={"name": "fraud"}).advice[0] == "No message matches `where`: none holds `name`."
    )


def test_it_asks_for_the_registry(registry):
    found = peek(messages_in("avro", registry, 5), None)
    assert "Avro or Protobuf" in found.looks_like and "schema_registry.url" in found.advice[0]


@pytest.mark.parametrize("wanted", [WANTED, None])
@pytest.mark.parametrize(
    "message", [b"\xff\xfe", None, b"7", {}, [], [[]], {"": {"a[": [[1]]}}, {"ts": "soon"}]
)
def test_odd_topics_give_a_report(message, wanted):
    assert peek([message] * 3, wanted).messages == 3


def test_text_from_the_topic_cannot_steer_the_terminal(capsys):
    print_peek(console(), peek([{"\x1b[2Jkey": "[bold]\x1b[31mred", "other": 1}], None), "model", "UTC")
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and "[bold]" in printed


def test_it_judges_columns_as_init_does():
    def event(i):
        features = {
            "zip": f"0{i % 7}123",
            "response_time": i % 9 / 10,
            "session": f"s-{i}",
            "day": "2025-03-01",
        }
        return {"order_id": i, "user_id": i % 5, "version": "v1", "features": features}

    columns = peek([event(i) for i in range(100)], None).reading.columns
    assert {column.name: column.kind for column in columns} == {
        "@version": "categorical",
        "zip": "categorical",
        "response_time": "numeric",
    }


NESTED = [
    {
        "version": "2.0",
        "meta": {"time": START + i, "id": f"r{i}", "model_version": "v7", "model": {"id": "m"}},
        "input": {name: EVENT[name] for name in ("amount", "age", "visits", "country")}
        | {"signup_time": START},
        "output": {"score": 0.3},
    }
    for i in range(20)
]
PATHS = {"timestamp": "meta.time", "id": "meta.id", "version": "meta.model_version"}
PATHS |= {"features": "input", "score": "output.score"}


@pytest.mark.parametrize(
    ("wanted", "fields"),
    [(None, {}), (WANTED, {}), (WANTED, {"timestamp": "ts", "id": "request", "version": "release"})],
)
def test_it_finds_nested_roles(wanted, fields):
    assert peek(NESTED, wanted, fields=fields).settings["fields"] == PATHS
    again = peek(NESTED, wanted and WANTED, fields=PATHS)
    assert {column.path: column.read for column in again.reading.columns}["meta.id"] == 20


def test_settings_that_work_stay_and_are_told_of_what_is_nested():
    found = peek(NESTED, fields=PATHS | {"id": None})
    assert (found.settings, found.advice) == (None, ["The id is at `meta.id`, which fields.id could name."])


@pytest.mark.parametrize("wanted", [WANTED, None])
@pytest.mark.parametrize(
    ("label", "fields"),
    [
        (lambda i: {"id": i, "label": i % 2}, {"id": "id", "label": "label"}),
        (lambda i: {"id": i, "late": i % 2, "at": START}, {"id": "id", "label": "late", "timestamp": "at"}),
        (
            lambda i: {"meta": {"payment_id": f"r{i}", "time": START}, "is_fraud": i % 2 == 0},
            {"id": "meta.payment_id", "label": "is_fraud", "timestamp": "meta.time"},
        ),
    ],
)
def test_it_understands_a_topic_of_labels(wanted, label, fields):
    messages, model = [batch(list(map(label, range(20))))], {"reference": "", "topic": "truth"}
    found = examine(messages, ModelSettings(**model), wanted, None)
    assert found.settings == {"labels": {"topic": "truth", "fields": fields}}
    assert [column.read for column in found.reading.columns] == [20, 20]
    assert "fields.id too" in found.advice[-1]
    again = examine(messages, ModelSettings(**model, **found.settings, fields={"id": "id"}), WANTED, None)
    assert (again.holds_labels, again.settings, again.advice, again.reading.events) == (True, None, [], 20)


def test_a_feature_may_be_called_like_the_time():
    events = [{"meta": {"time": START + i}, "input": {"time": i % 7 / 3, "country": "DE"}} for i in range(50)]
    assert peek(events, None).settings["fields"] == {"timestamp": "meta.time", "features": "input"}


@pytest.mark.parametrize("wanted", [WANTED, None])
def test_it_finds_json_inside_a_string(wanted):
    events = [EVENT | {"amount": 20 + index % 7} for index in range(30)]
    found = peek([{"capture": {"data": json.dumps(event)}} for event in events], wanted)
    assert (
        found.settings["fields"].items()
        >= {"features": "capture.data", "score": "capture.data.score"}.items()
    )
    assert {
        column.read
        for column in peek([{"capture": {"data": json.dumps(EVENT)}}], **found.settings).reading.columns
    } == {1}


def test_it_understands_connects_envelope():
    time = {"type": "int64", "name": "org.apache.kafka.connect.data.Timestamp"}
    messages = [connect_envelope(EVENT | {"amount": "BOI="}, amount=CONNECT_DECIMAL, ts=time)]
    found = peek(messages, fields={"timestamp": "ts"})
    assert found.looks_like == "JSON in Kafka Connect's envelope"
    assert found.settings["fields"] == {
        "timestamp": "payload.ts",
        "features": "payload",
        "score": "payload.score",
    }
    assert peek(messages, **found.settings).reading.columns[0].latest == [12.5]


def test_it_names_the_connectors_setting_for_decimals_without_their_schema():
    (advice,) = peek([EVENT | {"amount": "BOI="}]).advice
    assert "value.converter.decimal.format=NUMERIC" in advice


def test_it_says_why_a_schema_cannot_be_read(registry):
    messages, registry.withheld = messages_in("avro", registry, 5), {1}
    advice = peek(messages, registry=registry.settings).advice
    assert advice[0].endswith(f"cannot be read: the registry at {registry.url} does not have it.")


CHANCES = {"card": 0.2, "prepaid_card": 0.7, "loan": 0.1}
OF_CLASSES = [
    ColumnSpec(f"p_{name}", "numeric", "probabilities", of_class=(i, name)) for i, name in enumerate(CHANCES)
]
TENSORS = [tensor("predict", ["prepaid_card"]), tensor("predict_proba", [*CHANCES.values()], 1, 3)]


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        ({"out": {"proba": [*CHANCES.values()]}}, {"probabilities": "out.proba"}),
        ({"classes": dict(sorted(CHANCES.items()))}, {"probabilities": "classes"}),
        (
            {"out": {f"p_{n}": p for n, p in CHANCES.items()}},
            {"paths": {f"p_{n}": f"out.p_{n}" for n in CHANCES}},
        ),
        (cloud_event("response", {"outputs": TENSORS}), {}),
        (cloud_event("response", {"predictions": [[*CHANCES.values()]]}), {}),
    ],
)
def test_it_finds_class_probabilities(message, fields):
    settings = peek([message] * 5, OF_CLASSES).settings
    assert {key: own for key, own in settings.get("fields", {}).items() if key != "timestamp"} == fields
    read = table(decode([message], OF_CLASSES, **settings))
    assert read == {f"p_{name}": [chance] for name, chance in CHANCES.items()}
    if settings["format"] == "json":
        sent = make_encoder(EventSettings(**settings), OF_CLASSES)(
            {n: own[0] for n, own in read.items()}, START
        )
        assert table(decode([sent], OF_CLASSES, **settings)) == read


@pytest.mark.parametrize(
    ("outputs", "option"),
    [
        ({"proba": [*CHANCES.values()]}, "proba"),
        ({"proba": CHANCES}, "proba"),
        ({f"p_{name}": chance for name, chance in CHANCES.items()}, "'p_*'"),
    ],
)
def test_without_settings_it_names_the_option_for_class_probabilities(outputs, option):
    advice = peek([{"ts": START, "age": 40} | outputs] * 5, wanted=None).advice
    assert [own.partition("--score ")[2] for own in advice if "3 classes" in own] == [f"{option}."]


def test_an_instance_that_holds_only_an_embedding_is_one_event():
    bodies = ({"instances": [{"vector": own}]} for own in Embedder().draw(5).tolist())
    reading = peek([cloud_event("request", body) for body in bodies], None).reading
    assert (reading.events, [(own.kind, own.read) for own in reading.columns]) == (5, [("embedding", 5)])
