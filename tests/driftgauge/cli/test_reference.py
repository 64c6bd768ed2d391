"""`driftgauge reference`, against a real broker."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml

from consumer.config.reference_file import load_reference
from consumer.config.settings import load_settings
from consumer.config.spec import ModelSpec
from consumer.state.packing import pack
from consumer.store.transaction import transact
from consumer.times import HOUR, MINUTE, iso
from sketches import build_reference
from tests import traffic
from tests.cases import write
from tests.command import refusal, result, run
from tests.consumer.decode.topics import SETTINGS, messages_in, publish
from tests.deployment import Deployment, produce


@pytest.fixture
def site(tmp_path, kafka, topic, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = {"segments": ["country"], "ignore": ["visits"]}
    with Deployment(tmp_path, kafka.address, str(tmp_path / "a.db"), topic(2), **model) as deployment:
        deployment.feed = lambda data: produce(
            kafka.address,
            deployment.model["topic"],
            traffic.as_messages(data),
            np.arange(len(data["ts"])) % 2,
        )
        yield deployment


def in_file(site):
    return load_reference(site.folder / "fraud.reference.json")


def two_hours(**factors):
    data = traffic.draw(12_000)
    for name, factor in factors.items():
        data[name][6000:] *= factor
    return data


def test_a_promotion_reaches_a_running_replica_survives_an_emptied_store_and_can_be_reverted(site, tmp_path):
    data = two_hours(amount=1.4)
    site.feed(data)
    first = in_file(site)
    assert site.catch_up()["windows"]["1h"]["features"]["amount"]["status"] == "red"
    replica = site.start().wait_ready()

    change = result("reference", "promote", "--author", "ana")
    promoted = in_file(site)
    assert "from the counters" in change["text"]
    assert change["reference_id"] == promoted.id == result("reference", "show")["id"]
    assert (promoted.layout.id, promoted.origin.first_time) == (first.layout.id, traffic.START + HOUR)
    np.testing.assert_equal(
        watched(promoted).baseline.counts, watched(first).sketch(traffic.part(data, slice(6000, None))).counts
    )
    report = site.wait_for(lambda report: report.reference_id == promoted.id)
    assert (report.windows["1h"].events, report.windows["1h"].features["amount"].psi) == (6000, 0)
    site.feed(traffic.draw(100, start=traffic.START + 2 * HOUR))
    site.wait_for(lambda report: report.events == 12_100)
    assert promoted.id in replica.get("/metrics")[1] + replica.get("/")[1]
    replica.stop()

    assert result("reference", "revert", "--author", "ben")["reference_id"] == first.id == in_file(site).id
    assert [entry.author for entry in site.log() if entry.kind == "reference"][-2:] == [
        "ana",
        "ben",
    ]
    assert "no earlier reference" in refusal("reference", "revert")

    again = result("reference", "promote", "--since", iso(traffic.START + 30 * MINUTE))["reference_id"]
    site.settings["store"] = str(tmp_path / "empty.db")
    assert site.catch_up()["reference_id"] == again


def watched(reference):
    return reference.select(["visits"], ["country"])


def test_a_window_that_has_outgrown_the_bins_gets_new_ones_from_kafka(site, kafka):
    data = two_hours(amount=100)
    site.feed(data)
    site.catch_up()
    assert "needs 1,000" in refusal("reference", "promote", "--last", "5m")
    assert "no counters" in refusal("reference", "promote", "--since", "2030-01-01")
    assert "from the counters" in result("reference", "promote", "--keep-bins")["text"]
    result("reference", "revert")

    for partition in (0, 1):
        kafka.delete_records(site.model["topic"], partition, 3500)
    outcome = run("reference", "promote")
    assert "amount had outgrown the bins" in outcome.out
    assert "removed 1,000 of the period's 6,000" in outcome.err
    rebuilt = in_file(site)
    assert rebuilt.origin.rows == 5000
    bins = rebuilt.layout.numeric["amount"]
    assert bins.edges[bins.cuts[4]] == pytest.approx(np.median(data["amount"][7000:]), rel=0.001)


def test_a_promotion_that_needs_what_retention_removed_changes_nothing(site, kafka):
    site.feed(two_hours(amount=100))
    before = site.catch_up()["reference_id"]
    for partition in (0, 1):
        kafka.delete_records(site.model["topic"], partition, 6000)
    assert "--keep-bins" in refusal("reference", "promote")
    assert in_file(site).id == site.report().reference_id == before


def nested_events(data, model="fraud"):
    events = map(json.loads, traffic.as_messages(data))
    return [
        json.dumps({"ts": e.pop("ts"), "model": model, "p": e.pop("score"), "inputs": e}, indent=1).encode()
        for e in events
    ]


def test_a_team_without_a_file_gets_settings_and_a_reference_from_the_topic(
    tmp_path, kafka, topic, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    name, data = topic(), traffic.draw(3000)
    options = [
        "reference",
        "build",
        "--topic",
        name,
        "--bootstrap-servers",
        kafka.address,
        "--model",
        "fraud",
    ]
    assert "holds 0 messages" in refusal(*options)
    produce(kafka.address, name, [b"broken", *nested_events(data)])
    chosen = result(
        *options, "--features", "inputs", "--timestamp", "ts", "--score", "p", "--segment", "country"
    )
    assert (chosen["rows"], chosen["bucket"]) == (3000, "1m")
    assert set(chosen["features"]) == {"amount", "age", "visits", "country", "p"}
    settings = load_settings(tmp_path / "driftgauge.yaml")
    spec = ModelSpec.from_file("fraud", settings.models["fraud"])
    assert (settings.kafka.bootstrap_servers, spec.settings.fields.features) == (kafka.address, "inputs")
    np.testing.assert_equal(
        spec.watched.baseline.counts, spec.watched.sketch(data | {"p": data["score"]}).counts
    )
    assert "exists" in refusal(*options)


def test_with_settings_a_build_reads_only_the_models_own_events_or_a_new_file(site, kafka, tmp_path):
    site.model |= {
        "where": {"model": "fraud"},
        "fields": {"timestamp": "ts", "features": "inputs", "score": "p"},
    }
    events = nested_events(traffic.draw(2000)) + nested_events(traffic.draw(500), "churn")
    produce(kafka.address, site.model["topic"], events)
    site.catch_up()
    assert "replaces" in result("reference", "build")["text"]
    from_topic = in_file(site)
    assert (from_topic.origin.rows, set(from_topic.layout.names) >= {"amount", "country"}) == (2000, True)

    retrained = write(tmp_path / "retrained.parquet", traffic.draw(4000) | {"new": [1.5, 2] * 2000})
    change = result("reference", "build", retrained, "--author", "ana")
    assert site.report().reference_id == change["reference_id"]
    assert set(site.report().windows["1h"].features) == {"amount", "age", "country", "score", "new"}
    assert "retrained.parquet" in next(entry.text for entry in site.log() if entry.author == "ana")


def test_show_needs_no_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = result("init", write(tmp_path / "a.csv", {"x": ["a"] * 700 + ["b"] * 300}))
    assert result("reference", "show") == result("reference", "show", made["reference_file"])
    assert made["reference_id"] in run("reference", "show", "--save", "copy.json").out
    assert load_reference(tmp_path / "copy.json").id == made["reference_id"]
    assert "70.0%" in run("reference", "show", "--feature", "x").out
    assert "once `driftgauge run` starts" in result("reference", "build", "a.csv")["text"]
    assert not (tmp_path / "driftgauge.db").exists()


def test_a_first_reference_from_requests_and_responses_counts_each_prediction_once(site, kafka):
    def logged(side, body):
        event = {
            "specversion": "1.0",
            "id": "1",
            "type": f"org.kubeflow.serving.inference.{side}",
            "data": body,
        }
        return json.dumps(event).encode()

    data = traffic.draw(1200)
    rows = zip(*(data[name].tolist() for name in ("amount", "country", "score")), strict=True)
    pairs = [
        (logged("request", {"instances": [[a, c]]}), logged("response", {"predictions": [s]}))
        for a, c, s in rows
    ]
    produce(kafka.address, site.model["topic"], [message for pair in pairs for message in pair])
    fields = {"features": "instances", "columns": ["amount", "country"], "score": "predictions"}
    site.model |= {"format": "kserve", "fields": fields, "ignore": []}
    (site.folder / "driftgauge.yaml").write_text(yaml.safe_dump(site.settings))
    (site.folder / "fraud.reference.json").unlink()
    result("reference", "build")
    built = in_file(site).select()
    assert (built.origin.rows, built.score, built.layout.names) == (
        1200,
        "score",
        ["amount", "country", "score"],
    )
    np.testing.assert_equal(built.baseline.counts, built.sketch(data).counts)


def test_a_reference_in_force_that_does_not_fit_the_settings_can_be_reverted(site):
    site.feed(two_hours())
    first = site.catch_up()["reference_id"]
    promoted = result("reference", "promote")["reference_id"]
    unfit = pack(json.dumps(build_reference({"other": [1, 2] * 500}).to_document()))
    with site.store() as store:
        transact(store, "fraud", lambda transaction: transaction.put(f"reference/{promoted}", unfit))
    assert "do not fit" in refusal("status")
    assert result("reference", "revert")["reference_id"] == first == site.report().reference_id


def test_calibrate_mends_a_damaged_calibration_and_outlives_a_file_that_cannot_be_written(site):
    site.feed(traffic.draw(100))
    site.catch_up()
    history = write(site.folder / "history.parquet", traffic.draw(14_400, per_minute=1))
    site.use_reference(replace(in_file(site), calibration={"normal": "damaged"}))
    (obstacle := site.folder / ".fraud.reference.json.draft").mkdir()
    outcome = run("calibrate", history)
    assert (outcome.status, site.report().calibrated) == (0, True)
    assert "cannot be written" in outcome.err and "Saved" not in outcome.out
    obstacle.rmdir()
    assert "Saved" in run("calibrate", history).out
    assert in_file(site).id == site.report().reference_id


@pytest.mark.parametrize("name", ["json schema", "avro", "protobuf"])
def test_a_first_reference_from_a_registrys_format_has_the_columns_of_plain_json(site, kafka, registry, name):
    publish(kafka.address, site.model["topic"], messages_in(name, registry, 1200))
    site.model |= SETTINGS[name] | {"fields": {"timestamp": "ts", "score": "score", "id": "id"}}
    site.settings["schema_registry"] = {"url": registry.settings.url}
    (site.folder / "driftgauge.yaml").write_text(yaml.safe_dump(site.settings))
    (site.folder / "fraud.reference.json").unlink()
    result("reference", "build")
    built = in_file(site).select()
    assert (built.origin.rows, built.layout.names) == (1200, list(traffic.FEATURES))
    np.testing.assert_equal(built.baseline.counts, built.sketch(traffic.draw(1200)).counts)


def test_a_training_file_is_calibrated_on_without_the_version_that_events_have(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    served = write(tmp_path / "a.parquet", traffic.draw(1000) | {"release": ["v1"] * 1000})
    made = result("init", served, "--timestamp", "ts", "--model-version", "release")
    result("reference", "build", write(tmp_path / "b.parquet", traffic.draw(14_400, per_minute=1)))
    assert load_reference(tmp_path / made["reference_file"]).calibration


def test_a_build_from_bare_seconds_in_the_topic_still_reads_durations(site, kafka):
    data = traffic.draw(1000)
    site.use_reference(replace(in_file(site), forms={"age": "seconds"}))
    (site.folder / "driftgauge.yaml").write_text(yaml.safe_dump(site.settings))
    site.feed(data)
    result("reference", "build")
    assert in_file(site).forms["age"] == "seconds"


def test_options_of_columns_take_effect_in_a_later_build_from_avro(site, kafka, registry):
    publish(kafka.address, site.model["topic"], messages_in("avro", registry, 1000))
    site.model |= {"format": "avro"}
    site.settings["schema_registry"] = {"url": registry.settings.url}
    (site.folder / "driftgauge.yaml").write_text(yaml.safe_dump(site.settings))
    result("reference", "build", "--ignore", "amount", "--edges", "age=30,50")
    built = in_file(site).select()
    assert (built.layout.names, built.score) == (["age", "visits", "country", "score"], "score")
    assert built.layout.numeric["age"].coarse_names[:3] == ["below 30", "30 to 50", "above 50"]


@pytest.mark.parametrize("path", ["$headers.sum", "$key"])
def test_a_build_from_json_keeps_a_feature_that_lies_outside_the_body(site, tmp_path, path):
    site.model["fields"] |= {"features": "inputs", "paths": {"amount": path}}
    (site.folder / "driftgauge.yaml").write_text(yaml.safe_dump(site.settings))
    result("send", write(tmp_path / "live.parquet", traffic.draw(1000)))
    result("reference", "build")
    assert "amount" in in_file(site).layout.numeric
