"""Embeddings and texts, through the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import driftgauge
from consumer.config.reference_file import load_reference
from consumer.times import DAY
from driftgauge.files.dataset import Dataset
from tests.command import refusal, result, run
from tests.consumer.decode.registry import avro_schema
from tests.consumer.decode.topics import publish
from tests.deployment import Deployment, produce
from tests.traffic import START
from tests.vectors import Embedder, sentences


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def queries(model, rows, topic=0, share=0.0):
    return pd.DataFrame({"prompt": sentences(rows, rows), "vector": list(model.draw(rows, topic, share))})


def save(frame, name):
    if name.endswith(".parquet"):
        frame.to_parquet(name)
    elif name.endswith(".jsonl"):
        frame.to_json(name, orient="records", lines=True)
    else:  # Left alone, pandas writes numpy's own spelling, without commas and over several lines.
        frame.assign(vector=frame.vector if "numpy" in name else frame.vector.map(np.ndarray.tolist)).to_csv(
            name, index=False
        )
    return name


def kinds(found):
    return {name: feature["kind"] for name, feature in found["features"].items()}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "numpy.csv"])
def test_both_are_recognised_in_any_format_and_agree_with_parquet(name):
    frame = queries(Embedder(), 600)
    found = result("compare", save(frame, name), save(frame, "b.parquet"))
    assert kinds(found) == {"prompt": "text", "vector": "embedding"}
    assert max(feature["psi"] for feature in found["features"].values()) < 0.001


def test_the_gate_tells_of_a_small_new_topic_and_of_defects():
    model = Embedder()
    reference = driftgauge.build_reference(queries(model, 3000))
    assert driftgauge.compare(reference, queries(model, 2000)).status == "ok"
    (breach,) = driftgauge.compare(reference, queries(model, 2001, model.new, 0.03)).to_dict()["breaches"]
    assert (breach["severity"], breach["summary"].endswith("likely a new topic")) == ("yellow", True)
    spoiled = queries(model, 500).assign(prompt=" ")
    spoiled["vector"] = [own if i % 5 else own[:-1] for i, own in enumerate(spoiled.vector)]
    assert [
        own["summary"].split(" (")[0] for own in driftgauge.compare(reference, spoiled).to_dict()["breaches"]
    ] == [
        "prompt: 100% of texts are empty or missing",
        "vector: 20% of vectors are not 96 finite numbers, or are all zeros",
    ]


def test_a_contract_may_require_either_and_ask_no_more():
    frame = queries(Embedder(), 300).assign(ts=START + 1000 * np.arange(300))
    reference, required = driftgauge.build_reference(frame.drop(columns="ts")), {"required": True}
    monitor = driftgauge.Monitor(
        reference, timestamp="ts", contracts={"prompt": required, "vector": required}
    )
    frame.loc[[5, 6], "prompt"] = " "
    frame["vector"] = [{7: None, 8: 0 * own}.get(i, own) for i, own in enumerate(frame.vector)]
    monitor.feed(frame)
    monitor.finish()
    told = json.dumps(monitor.status().to_dict())
    assert "(2 missing)" in told and "(1 missing, 1 invalid)" in told
    with pytest.raises(driftgauge.InputError, match="one text, so its contract can only be `required: true`"):
        driftgauge.Monitor(reference, timestamp="ts", contracts={"prompt": {"min": 3}})


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_wide_vectors_are_read_a_few_at_a_time(name, monkeypatch):
    monkeypatch.setattr("driftgauge.files.flattening._BATCH_COORDINATES", 50_000)
    monkeypatch.setattr("driftgauge.files.delimited.BATCH_CELLS", 50_000)
    frame = pd.DataFrame({"vector": list(np.random.default_rng(0).normal(size=(200, 1024)))})
    sizes = [batch.rows for batch in Dataset(Path(save(frame, name))).batches()]
    assert sum(sizes) == 200 and max(sizes) < 100


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.csv"])
def test_a_short_list_is_an_embedding_when_told_and_a_long_one_numbers(name):
    short = save(queries(Embedder(width=20, quiet=0), 300), name)
    assert len(result("compare", short, short)["features"]) == 21
    assert kinds(result("compare", short, short, "--embedding", "vector"))["vector"] == "embedding"
    long = save(queries(Embedder(width=64), 300), name)
    assert set(kinds(result("compare", long, long, "--numeric", "vector")).values()) == {"numeric", "text"}
    assert "is no embedding" in refusal("compare", long, long, "--embedding", "prompt")


def test_a_list_of_features_on_their_own_scales_is_no_embedding():
    random = np.random.default_rng(0)
    table = {"x": list(random.normal(size=(300, 70)) * 10 ** random.uniform(-2, 3, 70))}
    assert len(driftgauge.compare(table, table).features) == 70


def test_a_reference_of_single_positions_keeps_its_meaning_through_a_retraining():
    name = save(queries(Embedder(width=64), 400).drop(columns="prompt"), "a.parquet")
    result("init", name, "--model", "bot", "--numeric", "vector")
    assert json.loads(Path("bot.reference.json").read_text())["version"] == 1
    found = result("compare", "bot.reference.json", name)
    assert (len(found["features"]), found["features"]["vector.63"]["psi"]) == (64, 0)
    result("reference", "build", save(queries(Embedder(width=64), 401), "b.parquet"))
    assert "vector.63" in load_reference(Path("bot.reference.json")).layout.numeric


def test_a_new_topic_through_kafka_is_one_page_that_shows_its_messages(tmp_path, kafka, topic):
    model, a_day = Embedder(width=64), 600
    times = START + np.arange(12 * a_day) * (DAY // a_day)
    topics = np.r_[model.topics(10 * a_day), model.topics(2 * a_day, model.new, 0.15)]
    vectors = model.of(topics).astype(float).round(4).tolist()
    events = [
        {"ts": int(time), "vector": vector, "prompt": f"{text} (topic {own})"}
        for time, vector, text, own in zip(times, vectors, sentences(len(times)), topics, strict=True)
    ]
    history = driftgauge.build_reference(pd.DataFrame(events[: 8 * a_day]), timestamp="ts", ignore="prompt")
    settings = {"bucket": "1h", "windows": ["24h"], "reference": history.built}
    with Deployment(tmp_path, kafka.address, str(tmp_path / "a.db"), topic(1), **settings) as site:
        produce(kafka.address, site.model["topic"], [json.dumps(own).encode() for own in events[8 * a_day :]])
        (incident,) = site.catch_up()["incidents"]
    assert incident["severity"] == "red" and "likely a new topic" in incident["summary"]
    assert incident["onset"].startswith("2025-03-13T0")
    shown = result("inspect", incident["id"], "--limit", 5)["events"]
    assert [
        '"vector": […], "prompt"' in own["message"] and "(topic 30)" in own["message"] for own in shown
    ] == [True] * 5
    assert "embedding" in run("peek").out


def test_a_new_topic_opens_a_ticket_before_anything_is_learned():
    model, rows = Embedder(width=64), 3000
    result(
        "init", save(queries(model, 2000), "a.parquet"), "--model", "bot", "--bucket", "1h", "--window", "24h"
    )
    Path("driftgauge.yaml").write_text(Path("driftgauge.yaml").read_text() + "    fields: {timestamp: ts}\n")
    live = pd.concat([queries(model, rows), queries(model, rows // 2, model.new, 0.1)])
    found = driftgauge.backtest(live.assign(ts=START + np.arange(len(live)) * DAY // rows)).to_dict()
    (incident,) = found["models"]["bot"]["incidents"]
    assert incident["summary"].startswith("vector: ") and incident["fired_at"].startswith("2025-03-04")


def test_a_thin_canary_with_another_short_embedding_gets_its_reference_from_avro(kafka, topic, registry):
    def events(version, width, rows, **more):
        vectors = Embedder(width, quiet=0).draw(rows).tolist()
        return [{"v": version, "vector": own, "size": own[0] * 9, "pair": own[:2]} | more for own in vectors]

    pd.DataFrame(events("v1", 12, 300)).to_parquet("a.parquet")
    result("init", "a.parquet", "--model", "m", "--embedding", "vector", "--model-version", "v")
    settings = yaml.safe_load(Path("driftgauge.yaml").read_text())
    settings |= {"kafka": {"bootstrap_servers": kafka.address}, "schema_registry": {"url": registry.url}}
    settings["models"]["m"] |= {"topic": (name := topic()), "format": "avro"}
    Path("driftgauge.yaml").write_text(yaml.safe_dump(settings))
    floats = {"type": "array", "items": "float"}
    types = {"v": "string", "vector": floats, "size": "double", "pair": floats}
    canary = registry.avro(avro_schema(**types, unused=floats), events("v2", 16, 1000, unused=[0.0] * 9))
    publish(kafka.address, name, canary + registry.avro(avro_schema(**types), events("v1", 12, 250)))
    result("reference", "build", "--for-version", "v2")
    own = load_reference(Path("m.reference.json")).versions["v2"]
    numeric = dict.fromkeys(["size", "pair.0", "pair.1"], "numeric")
    assert {f.name: f.bins.kind for f in own.layout.inputs} == {"vector": "embedding"} | numeric
    assert own.meaning(next(f for f in own.layout.inputs if f.name == "vector")).width == 16
