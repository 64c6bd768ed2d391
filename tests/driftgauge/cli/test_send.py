"""`driftgauge send`, against a real broker."""

import json
import time
import uuid

import numpy as np
import pytest
import yaml

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.config.kafka import KafkaSettings
from consumer.config.reference_file import save_reference
from consumer.times import DAY, iso, parse_instant, wall_clock
from driftgauge.topics.encoding import MessageTemplate, make_encoder
from driftgauge.topics.reading import open_topic
from tests import traffic
from tests.cases import write
from tests.command import refusal, result
from tests.deployment import Deployment


@pytest.fixture
def configure(tmp_path, kafka, topic):
    """Writes settings for a fresh topic, and returns that and the arguments that name them."""

    def with_settings(**model):
        model = {
            "topic": model.get("topic") or topic(),
            "reference": "a.json",
            "fields": {"timestamp": "ts"},
        } | model
        save_reference(traffic.reference(2000), tmp_path / "a.json")
        settings = {"kafka": {"bootstrap_servers": kafka.address}, "models": {"fraud": model}}
        (tmp_path / "a.yaml").write_text(yaml.safe_dump(settings))
        return model["topic"], ["-c", tmp_path / "a.yaml"]

    return with_settings


def received(kafka, topic):
    """Each message's document and Kafka timestamp."""
    with open_topic(KafkaSettings(bootstrap_servers=kafka.address), topic) as reader:
        batches = list(reader.read(reader.retained()))
    documents = [json.loads(value) for batch in batches for value in batch.values()]
    return documents, [stamp for batch in batches for stamp in batch.timestamps().tolist()]


def test_what_is_sent_is_counted_as_the_file_would_be(tmp_path, kafka):
    data = traffic.part(traffic.draw(3000), np.random.default_rng(0).permutation(3000))
    file = write(tmp_path / "a.csv", data)
    fields = {"timestamp": "meta.at", "features": "inputs", "score": "out.p[1]"}
    name = f"test-{uuid.uuid4().hex}"
    with Deployment(tmp_path, kafka.address, "a.db", name, fields=fields, where={"model": "fraud"}) as site:
        (tmp_path / "a.yaml").write_text(yaml.safe_dump(site.settings))
        sent = result("send", file, "-c", tmp_path / "a.yaml", "--timestamp", "ts")
        status = site.catch_up()
    kafka.delete_topic(name)
    assert (sent["created"], sent["messages"], sent["first_time"]) == (True, 3000, iso(traffic.START))
    assert (status["events"], status["late"], status["rejected"]) == (3000, 0, 0)
    compared = result("compare", tmp_path / "fraud.reference.json", file)["features"]
    assert {n: f["bins"] for n, f in status["windows"]["1h"]["features"].items()} == {
        n: f["bins"] for n, f in compared.items()
    }


def test_values_go_as_the_file_has_them(tmp_path, kafka, configure):
    topic, config = configure()
    (tmp_path / "a.csv").write_text(
        "ts;amount;age;visits;country;score;zip\n"
        "25.03.2013 10:00;1.234,5;oops;3;007;0,25;01234\n"
        "24.03.2013 10:00;NA;41;;DE;0,5;01235\n"
        "never;1;1;1;DE;1;01236\n"
    )
    assert result("send", tmp_path / "a.csv", *config)["messages"] == 2
    documents, stamps = received(kafka, topic)
    assert [parse_instant(document.pop("ts")) for document in documents] == [
        parse_instant(f"2013-03-{day}T10:00") for day in (24, 25)
    ]
    assert json.dumps(documents) == json.dumps(
        [
            {"amount": None, "age": 41, "visits": None, "country": "DE", "score": 0.5, "zip": "01235"},
            {"amount": 1234.5, "age": "oops", "visits": 3, "country": "007", "score": 0.25, "zip": "01234"},
        ]
    )
    assert min(stamps) > wall_clock() - DAY, "retention would delete messages stamped 2013"


def test_since_until_and_rate(tmp_path, kafka, configure):
    topic, config = configure()
    file = write(tmp_path / "a.parquet", traffic.draw(1000))
    period = ["--since", iso(traffic.START + 60_000), "--until", iso(traffic.START + 120_000)]
    started = time.monotonic()
    assert result("send", file, *config, *period, "--rate", 100)["messages"] == 100
    assert time.monotonic() - started > 0.9
    documents, stamps = received(kafka, topic)
    assert parse_instant(documents[0]["ts"]) == traffic.START + 60_000
    assert stamps[-1] - stamps[0] > 400


def test_a_file_without_times_goes_in_its_own_order(tmp_path, kafka, configure):
    topic, config = configure(fields={})
    data = {name: values for name, values in traffic.draw(50).items() if name != "ts"}
    file = write(tmp_path / "a.jsonl", data)
    assert result("send", file, *config)["first_time"] is None
    assert [document["amount"] for document in received(kafka, topic)[0]] == data["amount"].tolist()
    assert "--timestamp" in refusal("send", file, *config, "--since", "2026-01-01")
    assert "label topic" in refusal("send", file, *config, "--labels")


def test_a_file_that_lacks_the_settings_column_of_times_is_refused(tmp_path, kafka, configure):
    topic, config = configure()
    data = traffic.draw(50)
    data["when"] = data.pop("ts")
    file = write(tmp_path / "a.csv", data)
    assert "has no column 'ts' for the time" in refusal("send", file, *config)
    assert result("send", file, *config, "--timestamp", "when")["first_time"] == iso(traffic.START)
    assert len(received(kafka, topic)[0]) == 50


def test_labels_go_to_their_own_topic_and_never_with_the_predictions(tmp_path, kafka, topic, configure):
    labels = {"topic": topic(), "fields": {"id": "ref", "label": "y"}}
    predictions, config = configure(fields={"timestamp": "ts", "id": "key"}, labels=labels)
    data = traffic.draw(3) | {"key": ["a", "b", "c"], "y": [1, None, 0]}
    file = write(tmp_path / "a.csv", data)
    result("send", file, *config)
    result("send", file, *config, "--labels", "--delay", "2d")
    assert [(event["key"], "y" in event) for event in received(kafka, predictions)[0]] == [
        (k, False) for k in "abc"
    ]
    assert received(kafka, labels["topic"]) == (
        [{"ref": "a", "y": 1}, {"ref": "c", "y": 0}],
        (data["ts"][[0, 2]] + 2 * DAY).tolist(),
    )


@pytest.mark.parametrize("fields", [{"timestamp": "at.100%", "features": "in"}, {"timestamp": "$key"}, {}])
def test_rows_in_bulk_are_encoded_as_single_rows_are(fields):
    events, wanted = (
        EventSettings(fields=fields),
        [ColumnSpec('%s "a"', "numeric"), ColumnSpec("b", "categorical")],
    )
    columns = {'%s "a"': np.array([1, 2.5, None], object), "b": np.array(['%b\n"', True, "é"], object)}
    times, encode = np.array([0, 1, traffic.START]), make_encoder(events, wanted)
    singly = [encode({name: column[i] for name, column in columns.items()}, int(times[i])) for i in range(3)]
    in_bulk = MessageTemplate(events, wanted).messages(columns, times)
    assert [(message.value, message.key) for message in in_bulk] == [
        (message.value, message.key) for message in singly
    ]


@pytest.mark.parametrize("clock", [["--timestamp", "ts"], ["--ignore", "added"]])
def test_the_file_that_init_took_becomes_the_nested_events_of_the_settings(tmp_path, kafka, topic, clock):
    data = traffic.draw(50) | {"request": [f"r{i}" for i in range(50)], "release": ["v1"] * 50}
    if "--ignore" in clock:
        data["added"] = data.pop("ts")
    file, config, name = write(tmp_path / "m.csv", data), tmp_path / "a.yaml", topic()
    roles = "--score", "score", "--id", "request", "--model-version", "release"
    result("init", file, "-c", config, "--topic", name, *roles, *clock)
    settings = yaml.safe_load(config.read_text()) | {"kafka": {"bootstrap_servers": kafka.address}}
    paths = {"timestamp": "meta.time", "id": "meta.id", "version": "meta.v", "score": "out.p"}
    settings["models"]["m"]["fields"] = paths | {"features": "input"}
    config.write_text(yaml.safe_dump(settings))
    result("send", file, "-c", config)
    first = received(kafka, name)[0][0]
    assert (first["meta"]["id"], first["meta"]["v"], first["input"]["age"]) == ("r0", "v1", data["age"][0])
    assert (parse_instant(first["meta"]["time"]) == data.get("ts", [0])[0]) == ("--timestamp" in clock)
    seen = result("peek", "-c", config)
    assert (seen["reading"]["events"], seen["settings"]) == (50, None)
