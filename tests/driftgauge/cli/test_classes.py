"""Class probabilities are outputs, from `init` to a retraining."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx
from sklearn import metrics

import driftgauge
from consumer.config.reference_file import load_reference
from driftgauge import InputError
from tests.cases import write
from tests.classes import CLASSES, drawn, table_of, tickets
from tests.command import result, run
from tests.consumer.decode.registry import avro_schema
from tests.consumer.decode.topics import publish

TRAIN, LIVE = tickets(4000, 1), tickets(8000, 2, day=2, days=4, shift=1.5)
COLUMNS = [f"p_{name}" for name in CLASSES]
FLAGS = ["--timestamp", "ts", "--label", "queue", "--id", "id", "--model", "m"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def auc(data, classes=CLASSES):
    return approx(metrics.roc_auc_score(data["queue"], table_of(data, classes), multi_class="ovr"), abs=5e-4)


def nested(data, shape):
    rows = pd.DataFrame(data).to_dict("records")
    for row in rows:
        own = {name: row.pop(f"p_{name}") for name in sorted(CLASSES)}
        row["proba"] = own if shape == "map" else list(own.values())
    return rows


def lines(name, rows):
    Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


def test_an_incident_leads_with_the_input_and_tells_what_the_classes_did():
    scores = [part for name in COLUMNS for part in ("--score", name)]
    result("init", write(Path("train.csv"), TRAIN), *scores, *FLAGS, "--segment", "country")
    importance = load_reference(Path("m.reference.json")).importance
    assert importance.shares.keys() == {"amount", "age", "noise", "country"}
    assert importance.share("amount") > importance.share("age") > 0.1 > importance.share("noise")
    found = driftgauge.backtest(LIVE)
    [first] = found.incidents
    assert first.feature == "amount"
    assert "the mean probability of prepaid_card rose" in first.effect
    window = found.to_dict()["models"]["m"]["labels"]["windows"]["7d"]
    assert window["overall"]["auc"] == auc(LIVE)
    assert window["overall"]["estimated_accuracy"] == approx(window["overall"]["accuracy"], abs=0.03)
    german = {name: column[LIVE["country"] == "DE"] for name, column in LIVE.items()}
    assert window["segments"]["country=DE"]["auc"] == auc(german)


@pytest.mark.parametrize("shape", ["list", "map"])
def test_one_column_may_hold_them_all(shape):
    train = lines("train.jsonl", nested(tickets(1000, 1), shape))
    result("init", train, "--score", "proba", *FLAGS)
    assert "probabilities: proba\n" in Path("driftgauge.yaml").read_text()
    live = tickets(1000, 2)
    other = lines("live.jsonl", nested(live, "map" if shape == "list" else "list"))
    found = driftgauge.compare("m.reference.json", other, settings="driftgauge.yaml").to_dict()
    assert found["performance"]["auc"] == auc(live)


def test_a_retraining_finds_the_columns_again_and_a_new_class_too():
    result("init", write(Path("train.csv"), TRAIN), "--score", "p_*", *FLAGS)
    more = [*CLASSES, "mortgage"]
    for classes in (CLASSES, more, CLASSES):
        data = dict(reversed(tickets(2000, 3, classes).items()))
        result("reference", "build", write(Path("next.csv"), data))
        reference = load_reference(Path("m.reference.json"))
        assert list(reference.probabilities.items()) == [(f"p_{name}", name) for name in classes]
        assert reference.performance["scorer"]["columns"] == len(classes)


def test_a_version_gets_its_reference_from_an_avro_topic(kafka, topic, registry):
    train = lines("train.jsonl", [row | {"v": "v1"} for row in nested(tickets(600, 1), "list")])
    result("init", train, "--score", "proba", "--ignore", "noise", "--model-version", "v", *FLAGS)
    settings = yaml.safe_load(Path("driftgauge.yaml").read_text())
    settings |= {"kafka": {"bootstrap_servers": kafka.address}, "schema_registry": {"url": registry.url}}
    settings["models"]["m"] |= {"topic": (name := topic()), "format": "avro"}
    Path("driftgauge.yaml").write_text(yaml.safe_dump(settings))
    types = dict.fromkeys(["id", "country", "queue", "v"], "string") | dict.fromkeys(
        ["amount", "age"], "double"
    )
    schema = avro_schema(ts="long", proba={"type": "array", "items": "float"}, **types)
    events = [row | {"v": "v2"} for row in nested(tickets(1100, 2), "list")]
    publish(kafka.address, name, registry.avro(schema, events))
    result("reference", "build", "--for-version", "v2")
    own = load_reference(Path("m.reference.json")).versions["v2"]
    assert own.probabilities == {f"proba.{i}": name for i, name in enumerate(sorted(CLASSES))}


def test_the_gate_fails_a_model_that_ranks_worse_and_the_table_shows_the_matrix():
    worse = tickets(4000, 4)
    worse["queue"][:1500] = np.random.default_rng(0).permutation(worse["queue"][:1500])
    options = {"score": COLUMNS, "label": "queue", "id": "id", "timestamp": "ts"}
    assert driftgauge.compare(TRAIN, tickets(4000, 4), **options).status == "ok"
    found = driftgauge.compare(TRAIN, worse, **options)
    assert found.status == "red"
    assert found.to_dict()["performance"]["verdict"] == "red"
    files = write(Path("train.csv"), TRAIN), write(Path("worse.csv"), worse)
    gate = run(
        "compare", *files, "--score", "p_*", "--label", "queue", "--fail-on", "red", "--html", "r.html"
    )
    confused = str(found.to_dict()["performance"]["confusion"]["loan"]["card"])
    assert gate.status == 3
    assert confused in gate.out.partition("Confusion matrix: current")[2].split()
    assert f'title="loan">loan<td>{confused}<td>' in Path("r.html").read_text()


def test_many_classes_bury_neither_an_input_nor_the_class_that_fails():
    random, names = np.random.default_rng(0), np.array([f"c{i:02}" for i in range(30)])
    tables = []
    for shift in (0, 1):
        amount = random.normal(shift / 2, size=1500)
        logits = 12 * random.normal(size=(1500, 30))
        logits[:, :20] -= 15 * shift
        chances, truths = drawn(random, logits)
        truths[: 200 * shift] = 29
        tables.append(
            {"amount": amount, "y": names[truths]}
            | dict(zip("p_" + names.astype(object), chances.T, strict=True))
        )
    found = driftgauge.compare(*tables, score="p_*", label="y")
    rows = [line.split()[0] for line in str(found).splitlines() if line.startswith(("p_", "amount"))]
    assert (len(rows), rows[-1], len(found)) == (6, "amount", 31)
    assert re.search(r"more classes \(\d+ red", str(found))
    assert "recall of c29" in str(found)
    assert re.fullmatch(r"below [\d.]+e-\d\d", found["p_c00"].bins[0].name)


def test_weights_apply_to_every_measure():
    train, live = (data | {"w": 40 * np.exp(data["age"])} for data in (TRAIN, LIVE))
    found = driftgauge.compare(train, live, score=COLUMNS, label="queue", weight="w").to_dict()["performance"]
    truths, chances, weights = live["queue"], table_of(live), {"sample_weight": live["w"]}
    chosen = np.array(sorted(CLASSES))[chances.argmax(axis=1)]
    assert found["auc"] == approx(
        metrics.roc_auc_score(truths, chances, multi_class="ovr", **weights), abs=5e-4
    )
    assert found["log_loss"] == approx(metrics.log_loss(truths, chances, **weights), abs=1e-5)
    assert found["f1"] == approx(metrics.f1_score(truths, chosen, average="macro", **weights))
    rows = [[found["confusion"][label][other] for other in sorted(CLASSES)] for label in sorted(CLASSES)]
    assert rows == approx(metrics.confusion_matrix(truths, chosen, **weights))
    train, live = (data | {"queue": data["queue"] == "loan"} for data in (train, live))
    found = driftgauge.compare(train, live, score="p_loan", label="queue", weight="w").to_dict()[
        "performance"
    ]
    expected = metrics.average_precision_score(live["queue"], live["p_loan"], **weights)
    assert found["average_precision"] == approx(expected, abs=0.004)


@pytest.mark.parametrize(
    ("classes", "columns", "positive"),
    [
        ((0, 1), ["p1", "p0"], "1"),
        (("ok", "not_ok"), ["p_ok", "p_not_ok"], "not_ok"),
        ((False, True), ["p_0", "p_1"], "true"),
    ],
)
def test_two_columns_are_a_binary_model(classes, columns, positive):
    risk = np.random.default_rng(0).beta(1, 4, 2000)
    labels = np.random.default_rng(1).random(2000) < risk
    own, other = sorted(columns, key=lambda name: name.endswith(("0", "p_ok")))
    data = {"age": TRAIN["age"][:2000], own: risk, other: 1 - risk, "y": np.array(classes)[labels * 1]}
    driftgauge.build_reference(data, score=columns, label="y").save("m.json")
    reference = load_reference(Path("m.json"))
    found = driftgauge.compare("m.json", data, score=columns).to_dict()
    assert (reference.score, reference.positive.lower(), set(found["features"])) == (
        own,
        positive,
        {"age", own},
    )
    assert found["performance"]["auc"] == approx(metrics.roc_auc_score(labels, risk), abs=5e-4)
    assert driftgauge.compare(data, data, score=columns, ignore="y").status == "ok"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": COLUMNS[:2]}, "not 1: give every class's column"),
        ({"score": COLUMNS, "threshold": 0.3}, "no effect with 3 classes"),
        ({"score": COLUMNS, "positive": "loan"}, "no effect with 3 classes"),
        ({"score": COLUMNS, "ignore": "p_loan"}, "cannot be given to"),
        ({"score": COLUMNS, "label": "country"}, "must end in its class's name"),
        ({"challenger": "p_loan"}, "has no effect without"),
        ({"holdout": "country"}, "has no effect without"),
    ],
)
def test_what_cannot_take_effect_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        driftgauge.build_reference(TRAIN, **options)


@pytest.mark.parametrize("names", [CLASSES, [0, 1, 2], [1, 2, 3]])
def test_a_lists_places_find_their_classes(names):
    labels = np.array(names)[list(map(CLASSES.index, TRAIN["queue"]))]
    data = {"age": TRAIN["age"], "y": labels, "proba": np.column_stack([TRAIN[n] for n in COLUMNS]).tolist()}
    assert driftgauge.compare(data, data, score="proba", label="y").report.performance.auc == auc(TRAIN)


def test_a_challenger_that_names_a_class_is_compared_by_accuracy():
    reference = driftgauge.build_reference(TRAIN, score=COLUMNS, label="queue", timestamp="ts")
    monitor, live = driftgauge.Monitor(reference, challenger="rival"), tickets(600, 2, days=1)
    monitor.feed(live | {"rival": live["queue"]})
    monitor.finish()
    assert "the challenger wins" in str(monitor.status()).lower()
    assert re.search(r"challenger +600 +100.0% +1.000", str(monitor.status()))
