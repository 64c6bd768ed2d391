"""`export`, and what `check` says of files that are behind."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from consumer.changes import switch
from consumer.config.parts import part_name
from consumer.config.reference_file import load_reference, save_reference
from consumer.config.settings import load_settings
from consumer.config.spec import ModelSpec
from consumer.store.connect import open_store
from consumer.store.transaction import transact
from driftgauge.export.yaml_edit import with_value
from tests import command, traffic

SETTINGS = """\
model_files: "*.model.yaml"
defaults:
  fields: {timestamp: ts, version: v}
  where: {region: eu}
models:
  fraud:  # Payments' own
    reference: fraud.reference.json
    windows:
      - 1h  # for defects
    # Agreed with risk:
    thresholds: {red: 0.3}
"""
CARDS = "# The cards team\nreference: cards.reference.json\n"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("driftgauge.yaml").write_text(SETTINGS)
    Path("cards.model.yaml").write_text(CARDS)
    for name in ("fraud", "cards"):
        save_reference(traffic.reference(2000), Path(f"{name}.reference.json"))
    with closing(open_store("driftgauge.db", "driftgauge")) as opened:
        yield opened


def from_files(model):
    return ModelSpec.from_file(model, load_settings(Path("driftgauge.yaml")).models[model])


def start(store, spec, **changes):
    settings = type(spec.settings)(**spec.settings.model_dump(mode="json", exclude_unset=True) | changes)
    transact(store, spec.model, lambda t: switch.start(t, replace(spec, settings=settings)))


def promote(store, model, rows):
    reference = traffic.reference(rows)
    switch.switch_reference(store, model, reference, kind="reference", text="promoted", author="me")
    return reference.id


def test_check_names_the_export_that_brings_promotions_into_the_files(store, kafka, monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_KAFKA__BOOTSTRAP_SERVERS", kafka.address)
    cards = from_files("cards")
    save_reference(replace(cards.reference, versions={"2": cards.reference}), Path("cards.reference.json"))
    for spec in (from_files("fraud"), from_files("cards"), from_files("cards").parts["2"]):
        start(store, spec)
    promoted = [promote(store, "fraud", 2100), promote(store, part_name("cards", "2"), 2200)]
    assert command.run("check").out.count("`driftgauge export` writes it there") == 2
    exports = command.result("export")["models"]
    assert [own["written"] for own in exports.values()] == [
        ["fraud.reference.json"],
        ["cards.reference.json"],
    ]
    assert [from_files("fraud").reference.id, from_files("cards").reference.versions["2"].id] == promoted
    assert "`driftgauge export`" not in command.run("check").out
    assert command.run("export").out.count("the files hold what is in force") == 2


def test_settings_are_set_key_by_key_and_comments_stay(store, kafka, monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_KAFKA__BOOTSTRAP_SERVERS", kafka.address)
    start(store, from_files("fraud"), windows=["2h"], thresholds={"red": 0.4, "yellow": 0.2}, owner="no")
    start(store, from_files("cards"), fields={"timestamp": "meta.time", "version": "v"})
    assert "`driftgauge export`, which needs --force" in " ".join(command.run("check").out.split())
    refused = command.run("export")
    assert refused.status == 2 and "never deployed" in refused.out
    assert Path("driftgauge.yaml").read_text() == SETTINGS
    command.result("export", "--force")
    expected = SETTINGS.replace("\n      - 1h", " [2h]").replace("0.3}", "0.4, yellow: 0.2}")
    assert Path("driftgauge.yaml").read_text() == expected + "    owner: 'no'\n"
    assert Path("cards.model.yaml").read_text() == CARDS + "fields: {timestamp: meta.time}\n"
    assert "export" not in command.run("check").out


def test_a_retrained_reference_that_waits_for_its_deploy_is_kept(store):
    start(store, from_files("fraud"))
    file, retrained, deployed = Path("fraud.reference.json"), traffic.reference(2300), from_files("fraud")
    save_reference(retrained, file)
    outcome = command.run("export")
    assert (outcome.status, load_reference(file).id) == (2, retrained.id)
    assert "cards: nothing is in force" in outcome.out
    file.unlink()
    command.result("export", "--model", "fraud")
    assert load_reference(file).id == deployed.reference.id


def test_one_models_promotion_is_not_written_into_a_file_that_another_shares(store):
    Path("cards.model.yaml").write_text("reference: fraud.reference.json")
    start(store, shared := from_files("cards"))
    promote(store, "cards", 2100)
    outcome = command.run("export", "--force")
    assert outcome.status == 2 and "also the reference of fraud" in outcome.out
    assert from_files("fraud").reference.id == shared.reference.id


def test_a_key_that_the_defaults_give_is_not_half_written(store):
    start(store, from_files("cards"), where={}, bucket="5m")
    outcome = command.run("export", "--force")
    assert outcome.status == 2 and "`defaults`" in outcome.out
    assert Path("cards.model.yaml").read_text() == CARDS


@pytest.mark.parametrize(
    "text",
    [
        "a: {b: 1}",
        "a:\r\n  b: 1 # one\r\n\r\nz: 2\r\n",
        "\ufeffa:\n  c: |\n    é\n# next\nz: 2",
        "a:\nz: 2\n",
        "{z: 2,}",
        "a:\n  b:\n  - {x: 1}\n  - y: 2\n  c: 3\n",
        '"a": {}\n',
    ],
)
@pytest.mark.parametrize("value", ["no", "x: #, y", "two\nlines", None, [1, {"k": "1"}]])
def test_one_key_is_set_however_the_file_is_written(text, value):
    before, edited = yaml.safe_load(text), with_value(text, ("a", "b"), value)
    assert yaml.safe_load(edited) == before | {"a": (before.get("a") or {}) | {"b": value}}
    assert all(comment in edited for comment in ("# one\r\n", "# next") if comment in text)
