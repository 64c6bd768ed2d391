"""Models side by side: shared defaults, a file each, and an `init` that costs no other model anything."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from consumer.config.settings import load_settings
from consumer.errors import InputError
from consumer.runtime import rereading
from consumer.runtime.supervisor import Replica, Supervisor
from consumer.state.in_force import settings_document, settings_id
from consumer.store.connect import open_store
from tests import traffic
from tests.cases import write
from tests.command import refusal, result, run
from tests.deployment import produce
from tests.stack import wait_until

CONFIG = Path("driftgauge.yaml")
BY_HAND = """\
# Ours.
models:
    fraud:   # the first
        reference: fraud.reference.json
        expect:
        - {since: 2026-11-27, until: 2026-12-01, note: Sale}
        # its last word

    # About churn.
    churn: {reference: churn.reference.json, topic: churn}

# Who is woken.
alerting:
    default: {red: {webhook: "http://pager.example"}}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("train.csv"), traffic.draw(600))


def init(model, *options):
    return result("init", "train.csv", "--model", model, "--score", "score", "--timestamp", "ts", *options)


def files(texts):
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def ids():
    return {name: settings_id(settings_document(own)) for name, own in load_settings(CONFIG).models.items()}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_init_adds_a_model_and_force_redoes_only_that_one(newline):
    CONFIG.write_text(BY_HAND, "utf-8-sig", newline=newline)
    before = CONFIG.read_bytes()
    assert "also read by fraud" in init("cards")["notes"][-1]
    head, mark, tail = before.partition(f"{newline}# Who".encode())
    added = CONFIG.read_bytes()
    assert added.startswith(head + b"    cards:") and added.endswith(mark + tail)
    assert added.count(b"\n") == added.count(newline.encode())

    assert "this one alone" in refusal("init", "train.csv", "--model", "fraud")
    init("fraud", "--force", "--topic", "again")
    redone, rest = CONFIG.read_bytes(), f"{newline}    # About churn.".encode()
    assert redone.partition(rest)[2] == added.partition(rest)[2] != b""
    assert redone.partition(b"    fraud:")[0] == added.partition(b"    fraud:")[0]
    assert (load_settings(CONFIG).models["fraud"].topic, b"last word" in redone) == ("again", False)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# Soon.",
        "models:\nlisten: a:1",
        "models: {}",
        "models: {a: {reference: a}, 'no': {reference: b}}",
    ],
)
def test_init_adds_to_any_layout(text):
    CONFIG.write_text(text)
    init("no", "--force")
    expected = {"no", *((yaml.safe_load(text) or {}).get("models") or ())}
    assert load_settings(CONFIG).models.keys() == expected
    assert load_settings(CONFIG).models["no"].fields.timestamp == "ts"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("models:\n  a: &usual {reference: x}\n  b: {<<: *usual}\n", "nothing was written"),
        ("models:\n  b: {reference: a.reference.json}\n", "is the reference of b"),
        ("models: [\n", "line 2"),
    ],
)
def test_not_even_force_costs_another_model(text, said):
    CONFIG.write_text(text)
    assert said in refusal("init", "train.csv", "--model", "a", "--force")
    assert (CONFIG.read_text(), list(Path().glob("*.json"))) == (text, [])


@pytest.mark.parametrize(("pattern", "file"), [("teams", "teams/a.yaml"), ("*.model.yaml", "a.model.yaml")])
def test_init_adds_a_file_that_inherits_the_defaults(pattern, file):
    fields = {"timestamp": "meta.time", "features": "input", "version": "meta.version"}
    defaults = {"topic": "all", "fields": fields, "windows": ["6h"], "segments": ["country"], "owner": "ml"}
    CONFIG.write_text(text := yaml.safe_dump({"model_files": pattern, "defaults": defaults}))
    assert init("a")["settings_file"] == file
    own = yaml.safe_load(Path(file).read_text())
    assert (own.keys(), own["fields"]) == ({"format", "reference", "fields", "bucket"}, {"score": "score"})
    assert CONFIG.read_text() == text
    assert result("backtest", "train.csv")["models"]["a"]["windows"].keys() == {"6h"}
    assert init("a", "--force", "--topic", "own")["settings_file"] == file
    assert load_settings(CONFIG).models["a"].topic == "own"


def test_moving_a_model_into_defaults_and_a_file_changes_no_id(monkeypatch):
    own = "reference: a.json, owner: x, windows: [2h]"
    files({CONFIG: f"models: {{a: {{{own}, fields: {{id: i, score: s}}}}, b: {{reference: b.json}}}}"})
    before = ids()
    shared = "defaults: {windows: [2h, 4h], fields: {id: i}, labels: {}}\nmodel_files: teams/*/*.yaml"
    bare = "reference: b.json\nwindows: [1h, 24h]\nfields: {id: null}\nlabels: null"
    files(
        {
            CONFIG: shared,
            "teams/x/a.yaml": f"{{{own}, fields: {{score: s}}, labels: null}}",
            "teams/y/b.yaml": bare,
        }
    )
    assert ids() == before
    monkeypatch.setenv("DRIFTGAUGE_MODELS__A__TOPIC", "other")
    moved = load_settings(CONFIG).models["a"]
    assert (moved.reference, moved.topic) == ("teams/x/a.json", "other")


@pytest.mark.parametrize("pattern", [".", "**/*.yaml", "*.model.yaml"])
def test_a_configmaps_mount_gives_each_model_once(pattern):
    names = {"driftgauge.yaml": f"model_files: '{pattern}'", "a.model.yaml": "reference: a.json"}
    files({f"mount/..2027_01_04/{name}": text for name, text in names.items()})
    Path("mount/..data").symlink_to("..2027_01_04")
    for name in names:
        Path("mount", name).symlink_to(f"..data/{name}")
    models = load_settings("mount" / CONFIG).models
    assert {name: own.reference for name, own in models.items()} == {"a": "mount/a.json"}


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        ({"m/b.yaml": "reference: [hunter2\n"}, "m/b.yaml, line 2"),
        ({"m/b.yaml": "reference: b\nwindow: [1h]"}, "m/b.yaml: unknown key window (did you mean windows?)"),
        ({"m/b.yaml": "joint: !!bool x"}, "m/b.yaml holds a value that cannot be read"),
        ({"m/b.yaml": "reference: ~nobody-at-all/b"}, "nobody-at-all/b cannot be read"),
        ({"m/b.yaml": ""}, "m/b.yaml: reference is required"),
        ({"m/b.yaml": "models: {b: {reference: b}}"}, "without `models:`"),
        (
            {"m/b.yaml": "reference: b", "m/b.yml": "reference: b"},
            "b is defined twice, in m/b.yml and in m/b.yaml",
        ),
        (
            {"m/b.yaml": "reference: b", CONFIG: "model_files: m\nmodels: {b: {reference: b}}"},
            "b is defined twice, in driftgauge.yaml and in m/b.yaml",
        ),
    ],
)
def test_a_broken_file_fails_the_check_and_costs_only_its_model(texts, said, monkeypatch):
    files({CONFIG: "model_files: m"} | texts)
    monkeypatch.setenv("DRIFTGAUGE_MODELS__B__TOPIC", "other")
    init("a")
    outcome = run("check", "--offline", "--json")
    checks = json.loads(outcome.out)["models"]
    assert (outcome.status, checks["a"]["errors"], "hunter2" in outcome.out) == (2, [], False)
    assert said in checks["b"]["errors"][0]
    assert run("reference", "show", "--model", "a").status == 0
    assert said in refusal("backtest", "train.csv", "--model", "b")


def test_no_rules_are_written_that_would_lose_a_model():
    files({CONFIG: "model_files: m", "m/a.yaml": "reference: a", "m/b.yaml": "{"})
    assert "m/b.yaml, line 1" in refusal("provision", "out")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("defaults: {window: [1h]}", "driftgauge.yaml: unknown key defaults.window (did you mean windows?)"),
        ("defaults: {reference: x}", "each model names its own reference"),
    ],
)
def test_wrong_defaults_are_named_once(text, said):
    files({CONFIG: f"{text}\nmodel_files: m", "m/a.yaml": "reference: a", "m/b.yaml": "reference: b"})
    with pytest.raises(InputError) as error:
        load_settings(CONFIG, partly=True)
    assert str(error.value).endswith(said)


def test_a_model_whose_file_breaks_goes_on_under_its_settings_in_force(kafka, topic):
    files({CONFIG: f"kafka: {{bootstrap_servers: '{kafka.address}', group_id: {topic()}}}\nmodel_files: m"})
    CONFIG.write_text(f"{CONFIG.read_text()}\nlisten: 127.0.0.1:0\ndefaults: {{topic: {topic()}}}")
    init("a"), init("b")
    result("send", "train.csv", "--model", "a")
    result("run", "--until-caught-up")
    files({"m/b.yaml": "{", "m/new.yaml": "{"})
    result("send", "train.csv", "--model", "a")
    outcome = run("run", "--until-caught-up", "--json")
    assert (outcome.status, json.loads(outcome.out)["models"].keys()) == (2, {"a"})
    assert "m/b.yaml, line 1" in outcome.err and "m/new.yaml, line 1" in outcome.err
    assert [result("status", "--model", name)["models"][name]["events"] for name in "ab"] == [1200, 1200]


@pytest.mark.parametrize("mistake", ["{", "key_features: [nothing]"])
def test_a_model_starts_once_its_file_is_mended(mistake, monkeypatch):
    monkeypatch.setattr(rereading, "_FRESH_SECONDS", 0)
    files({CONFIG: "model_files: m"})
    init("a"), init("b")
    sound = Path("m/b.yaml").read_text()
    files({"m/b.yaml": sound + mistake})
    settings = load_settings(CONFIG, partly=True)
    with closing(open_store(":memory:", "test")) as store:
        replica = Replica("r", 6000, store, None, None, None, False, rereading.Rereader(CONFIG).model)
        model = Supervisor(replica, "b", (settings.models | settings.broken)["b"])
        assert not model.look() and "reference" in model.problems
        files({"m/b.yaml": sound})
        wait_until(model.look, 10)
        assert (model.problems, model.topics) == ({}, {"predictions"})


def test_the_day_of_the_week_is_left_out_of_a_shuffled_file_without_times():
    random = np.random.default_rng(0)
    days = random.integers(0, 7, 600)
    columns = {
        "pickup_dow": days,
        "is_weekend": days // 5,
        "rooms": days,
        "spend_weekday": random.random(600),
    }
    pq.write_table(pa.table(columns), "trips.parquet")
    assert list(result("init", "trips.parquet")["left_out"]) == ["pickup_dow", "is_weekend"]


def test_peek_gives_the_keys_as_a_models_own_file_holds_them(kafka, topic):
    name = topic()
    settings = {
        "kafka": {"bootstrap_servers": kafka.address},
        "model_files": "m",
        "defaults": {"topic": name},
    }
    files({CONFIG: yaml.safe_dump(settings)})
    init("a")
    produce(kafka.address, name, [b'{"input": %s}' % own for own in traffic.as_messages(traffic.draw(20))])
    keys = yaml.safe_load(run("peek").out.partition("Settings for these messages, in m/a.yaml:")[2])
    assert keys["fields"]["features"] == "input"
