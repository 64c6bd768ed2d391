"""`check` and the warning at a start, on real topics."""

import json

import numpy as np
import pytest

from consumer.config.reference_file import save_reference
from consumer.config.settings import Settings
from consumer.times import DAY
from driftgauge.check import check_settings
from tests import traffic
from tests.consumer.alerts.traffic import MONDAY, calibrate, payments, spec_for, steady, with_settings
from tests.deployment import produce
from tests.faults.script import Script

SCRIPT = Script(seed=1, events=1, portions=1)
EVENTS = traffic.draw(600) | {"id": np.arange(600), "version": np.full(600, "v1")}
LABELS = {"id": EVENTS["id"], "ts": EVENTS["ts"], "label": EVENTS["id"] % 2}


def site_with(deploy, topic, kafka, events=EVENTS):
    names = topic(), topic()
    for name, data in zip(names, (events, LABELS), strict=True):
        produce(kafka.address, name, traffic.as_messages(data))
    return deploy(names[0], reference=SCRIPT.reference(), **SCRIPT.model_settings(names[1]))


def checked(site, **changes):
    model = site.model | {"reference": str(site.folder / site.model["reference"])} | changes
    settings = Settings.model_validate(site.settings | {"models": {"fraud": model}})
    return check_settings(settings, offline=False)["fraud"]


def test_a_typo_that_would_stop_the_join_is_an_error(deploy, topic, kafka):
    site = site_with(deploy, topic, kafka)
    site.catch_up()
    assert "may not match" not in site.last_run.stderr
    assert checked(site).model_dump() == {"errors": [], "warnings": [], "changes": []}
    fields, labels = site.model["fields"], site.model["labels"]
    for mistake, cause in [
        ({"fields": fields | {"id": "typo"}}, "`fields.id` (typo)"),
        ({"labels": labels | {"fields": {"id": "typo"}}}, "`labels.fields.id` (typo)"),
        ({"labels": labels | {"fields": {"label": "typo"}}}, "`labels.fields.label` (typo)"),
        ({"labels": labels | {"fields": {"timestamp": "typo"}}}, "the labels: 600 messages were rejected"),
        ({"labels": labels | {"where": {"x": "typo"}}}, "`labels.where` matched none"),
    ]:
        (error,) = checked(site, **mistake).errors
        assert cause in error


def test_each_of_many_models_is_tried_on_its_own_topic(deploy, topic, kafka):
    site, lacking = deploy(topic()), ["amount", "age", "visits", "country", "score"]
    model, topics = site.model | {"reference": str(site.folder / site.model["reference"])}, {}
    for column in lacking:
        topics[column], data = topic(), traffic.draw(20)
        produce(kafka.address, topics[column], traffic.as_messages({n: data[n] for n in data if n != column}))
    models = {name: model | {"topic": own} for name, own in (topics | {"absent": "absent"}).items()}
    checks = check_settings(Settings.model_validate(site.settings | {"models": models}), offline=False)
    assert all(f"events ({column})" in checks[column].warnings[0] for column in lacking)
    assert checks["absent"].warnings == ["the topic absent does not exist"]


def test_a_start_warns_of_the_same_typos(deploy, topic, kafka):
    site = site_with(deploy, topic, kafka)
    site.model["fields"]["id"] = site.model["labels"]["fields"]["label"] = "typo"
    site.catch_up()
    for setting in ("fields.id", "labels.fields.label"):
        assert site.last_run.stderr.count(f"`{setting}` (typo) is missing") == 1


def test_a_fault_in_force_excuses_itself_and_no_other(deploy, topic, kafka):
    site = site_with(deploy, topic, kafka, {name: EVENTS[name] for name in EVENTS if name != "age"})
    site.catch_up()
    harmless = checked(site, bucket="5m")
    assert (harmless.errors, "(age)" in harmless.warnings[0]) == ([], True)
    assert "`where` matched none" in checked(site, where={"country": "typo"}).errors[0]
    assert "score" in checked(site, fields=site.model["fields"] | {"score": "typo"}).errors[0]


def test_a_move_to_another_topic_is_a_change_and_needs_no_warning(deploy, topic, kafka):
    site, mirror = site_with(deploy, topic, kafka), topic()
    site.catch_up()
    site.model["topic"] = mirror
    done = site.call("check", "--json")
    found = json.loads(done.stdout)["models"]["fraud"]
    assert (done.returncode, found["warnings"]) == (0, [])
    assert mirror in found["changes"][0] and "the history is carried over" in found["changes"][0]


@pytest.mark.parametrize(
    ("changes", "named"),
    [({}, None), ({"segments": ["country"]}, "the segment country;"), ({"ignore": []}, "the feature b;")],
)
def test_what_is_switched_on_after_a_calibration_is_named(tmp_path, changes, named):
    times = steady(MONDAY, 8 * DAY, per_minute=1)
    columns = payments(times, seed=0)
    whole = spec_for(columns, bucket="1h", windows=["24h"], segments=["country"])
    spec = calibrate(with_settings(whole, segments=[], ignore=["b"]), times, columns)
    save_reference(spec.reference, tmp_path / "m.json")
    model = with_settings(spec, reference=str(tmp_path / "m.json"), **changes).settings
    warnings = check_settings(Settings(models={"m": model}), offline=True)["m"].warnings
    assert [named in text and "`driftgauge calibrate`" in text for text in warnings] == [True] * bool(named)
