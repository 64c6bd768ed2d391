"""A version with a reference of its own, in backtests, a monitor and the reference commands."""

import html
import re
import shutil
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
import yaml
from scipy.stats import mannwhitneyu

import driftgauge
from consumer.config.reference_file import load_reference
from consumer.outputs.page.site import Site
from consumer.outputs.snapshot import ModelViews
from consumer.runtime.replay import replay
from consumer.store.connect import open_store
from consumer.store.transaction import transact
from consumer.times import HOUR
from driftgauge.files.rows import open_dataset, read_rows
from driftgauge.project import load_spec
from tests.canary import PER_HOUR, START, events, hours_of, initialise, saved
from tests.changes import deploy_spec
from tests.command import refusal, result, run
from tests.consumer.outputs.scenario import scraped

LIFE = np.r_[np.zeros(6), np.full(26, 0.1), np.linspace(0.1, 1, 10), np.ones(30), np.zeros(30)]
"""v2's share by the hour: a canary, a ramp, all the traffic, and a rollback."""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("canary")
    config = initialise(folder)
    shutil.copytree(folder, folder / "without")
    result("reference", "build", folder / "v2.parquet", "--for-version", "v2", "-c", config)
    return folder


@pytest.fixture
def config(prepared, tmp_path):
    return shutil.copytree(prepared, tmp_path / "copy") / "driftgauge.yaml"


def backtest(config, data):
    return driftgauge.backtest(pa.table(data), settings=config)


def auc(data, rows):
    score, label = data["score"][rows], data["label"][rows]
    return mannwhitneyu(score[label == 1], score[label == 0]).statistic / label.sum() / (1 - label).sum()


def hour(instant):
    return (instant - START) / HOUR


def test_a_healthy_canary_its_ramp_and_its_rollback_raise_nothing(config):
    data = events(0, len(LIFE), LIFE)
    found, is_v2 = backtest(config, data), data["model_version"] == "v2"
    report, v2 = found.report, found.report.by_version["v2"]
    assert (found.incidents, found.alerts, found.status) == ([], [], "ok")
    assert (report.events, report.filtered, v2.events) == (len(is_v2), 0, is_v2.sum())
    assert (report.labels.totals, v2.labels.totals) == ({"joined": len(is_v2)}, {"joined": is_v2.sum()})
    for labels, rows in ((report.labels, ~is_v2), (v2.labels, is_v2)):
        overall = labels.windows["7d"].overall
        assert (overall.labelled, overall.auc) == (rows.sum(), pytest.approx(auc(data, rows), abs=0.002))
    assert v2.labels.reference.auc > report.labels.reference.auc + 0.1
    for shown in (str(found), found.to_html()):
        assert "v2, last 7d" in shown
        assert "main (v1), last 7d" in shown


def test_without_its_reference_a_version_is_named_with_the_command(prepared):
    found = backtest(prepared / "without/driftgauge.yaml", events(0, 12, LIFE[:12]))
    advice = "`driftgauge reference build DATA --for-version v2`"
    assert found.report.without_reference == ["v2"]
    assert "Version v2 has no reference of its own" in found.incidents[0].summary
    assert advice in found.incidents[0].summary
    assert advice in backtest(prepared / "without/driftgauge.yaml", events(0, 1, 0.1)).to_html()


@pytest.mark.parametrize(("version", "feature", "named"), [("v2", "tenure", "v2"), ("v1", "age", None)])
def test_a_fault_is_one_incident_that_ends_when_its_version_has_left(config, version, feature, named):
    data = events(0, 42, np.r_[np.full(12, 0.2), np.full(30, version == "v1")])
    data[feature][(hours_of(data) >= 8) & (data["model_version"] == version)] = np.nan
    [incident] = backtest(config, data).incidents
    assert (incident.severity, incident.feature, incident.own_reference) == ("red", feature, named)
    assert incident.summary.startswith(f"version v2: {feature}" if named else feature)
    assert "no reference" not in incident.summary
    assert 8 < hour(incident.fired_at) < 10
    assert 36 <= hour(incident.resolved_at) <= 37


def test_a_defect_in_both_versions_is_one_incident_until_both_are_mended(config):
    data = events(0, 24, 0.5)
    hours, is_v2 = hours_of(data), data["model_version"] == "v2"
    data["amount"][(hours >= 6) & (hours < np.where(is_v2, 16, 10))] = np.nan
    found = backtest(config, data)
    [incident] = found.incidents
    assert "Also in version v2" in incident.summary
    assert hour(incident.resolved_at) > 16
    assert {alert.incident for alert in found.alerts} == {incident.id}
    assert [alert.severity for alert in found.alerts].count("red") == found.report.noise[0].pages == 1


def test_two_causes_in_two_versions_are_two_incidents(config):
    data = events(0, 12, 0.2)
    data["age"][hours_of(data) >= 6] = data["tenure"][hours_of(data) >= 6] = np.nan
    assert sorted(incident.feature for incident in backtest(config, data).incidents) == ["age", "tenure"]


def test_the_whole_model_losing_traffic_pages_once(config):
    data = events(0, 24, 0.5)
    kept = (hours_of(data) < 12) | (np.arange(24 * PER_HOUR) % 50 == 0)
    [incident] = backtest(config, {name: column[kept] for name, column in data.items()}).incidents
    assert (incident.severity, incident.detector, incident.own_reference) == ("red", "volume", None)


def test_a_monitor_joins_late_labels_after_a_rollback(config):
    settings = yaml.safe_load(config.read_text())
    del settings["models"]["fraud"]["fields"]["label"]
    settings["models"]["fraud"]["labels"] = {"horizon": "2d"}
    config.write_text(yaml.safe_dump(settings))
    data, monitor = (
        events(0, 96, np.r_[np.zeros(30), np.full(6, 0.3), np.zeros(60)]),
        driftgauge.Monitor(config),
    )
    table, day = pa.table(data), 24 * PER_HOUR
    for start in range(0, len(table), day // 2):
        assert monitor.feed(table.slice(start, day // 2).drop_columns("label")) == []
        if start >= day:
            assert monitor.feed_labels(table.slice(start - day, day // 2).select(["id", "label"])) == []
    assert monitor.finish() == []
    report = monitor.status().report
    assert report.labels.totals == {
        "joined": 3 * day,
        "waiting": 0,
        "duplicate": 0,
        "corrected": 0,
        "expired": 0,
    }
    assert report.by_version["v2"].labels.totals["joined"] == (data["model_version"] == "v2").sum()


def test_a_version_without_times_is_said_to_take_over_what_the_model_knows(config):
    data = {name: cells for name, cells in events(0, 12, 1).items() if name != "ts"}
    file = saved(config.parent / "untimed.parquet", data)
    said = " ".join(run("reference", "build", file, "--for-version", "v2", "-c", config).out.split())
    assert "swings carries over" in said and "uncalibrated" not in said


def test_a_file_of_several_versions_gives_each_its_own_rows_and_columns(config):
    data = events(0, 12, 0.3)
    mixed = saved(config.parent / "mixed.parquet", data)
    result("reference", "build", mixed, "--for-version", "v2", "-c", config)
    shown = result("reference", "show", "--for-version", "v2", "-c", config)
    assert (shown["rows"], list(shown["features"])) == (
        (data["model_version"] == "v2").sum(),
        ["amount", "tenure", "score"],
    )
    assert "0 events of version v3" in refusal(
        "reference", "build", mixed, "--for-version", "v3", "-c", config
    )
    assert "cannot name a version" in refusal("reference", "build", mixed, "--for-version", "", "-c", config)
    assert "these have: v2" in refusal("reference", "adopt", "v3", "-c", config)


def test_settings_may_name_what_only_one_version_has(config):
    settings = yaml.safe_load(config.read_text())
    model = settings["models"]["fraud"]
    model |= {"key_features": ["age", "tenure"], "thresholds": {"features": {"tenure": {"red": 0.5}}}}
    config.write_text(yaml.safe_dump(settings))
    report = backtest(config, events(0, 2, 0.5)).report
    assert report.by_version["v2"].windows["1h"].features["tenure"].red_at >= 0.5
    assert "'tenure', which is not watched" in refusal("reference", "remove", "v2", "-c", config)
    del model["fields"]["version"]
    config.write_text(yaml.safe_dump(settings))
    assert "set fields.version" in run("check", "--offline", "-c", config).out


def with_contracts(config, **contracts):
    settings = yaml.safe_load(config.read_text())
    settings["models"]["fraud"]["contracts"] = contracts
    config.write_text(yaml.safe_dump(settings))


@pytest.mark.parametrize(("command", "column"), [("adopt", "age"), ("remove", "tenure")])
def test_a_canary_does_not_end_while_a_contract_names_a_column_that_would_go(config, command, column):
    before = (config.parent / "fraud.reference.json").read_bytes()
    for terms in ({"min": -10}, {"required": True}):
        with_contracts(config, **{column: terms})
        assert f"contracts.{column}" in refusal("reference", command, "v2", "-c", config)
    assert (config.parent / "fraud.reference.json").read_bytes() == before


def test_a_new_reference_and_going_back_tell_of_contracts_that_they_strand(config, kafka):
    settings = yaml.safe_load(config.read_text())
    config.write_text(yaml.safe_dump(settings | {"kafka": {"bootstrap_servers": kafka.address}}))
    with closing(open_store(str(config.parent / "driftgauge.db"), "driftgauge", create=True)) as store:
        deploy_spec(store, load_spec(config, None)[1])
    data = events(0, 4, 1)
    renamed = saved(config.parent / "new.parquet", data | {"months": data["tenure"]}, ["age", "tenure"])
    build = "reference", "build", renamed, "--for-version", "v2", "-c", config
    with_contracts(config, tenure={"min": -10})
    assert "contracts.tenure" in refusal(*build)
    with_contracts(config, tenure={"required": True})
    assert "contracts.tenure requires a column" in result(*build)["notes"][-1]
    with_contracts(config, months={"min": -10})
    (warning,) = result("reference", "revert", "-c", config)["notes"]
    assert "`driftgauge run` refuses them" in warning
    assert "contracts.months" in warning


def test_a_retraining_keeps_a_version_and_its_removal_gives_the_first_file_back(config):
    file, first = config.parent / "fraud.reference.json", config.parent / "without/fraud.reference.json"
    whole = load_reference(file)
    result("reference", "remove", "v2", "-c", config)
    assert file.read_bytes() == first.read_bytes()
    result("reference", "build", config.parent / "v2.parquet", "--for-version", "v2", "-c", config)
    result(
        "reference", "build", saved(config.parent / "new.parquet", events(0, 4, 0), ["tenure"]), "-c", config
    )
    assert load_reference(file).versions["v2"].id == whole.versions["v2"].id
    result("reference", "adopt", "v2", "-c", config)
    assert (load_reference(file).baseline_id, load_reference(file).versions) == (
        whole.versions["v2"].baseline_id,
        {},
    )


def served(config, data):
    """The settings' store, as the service would leave it."""
    _, spec = load_spec(config, None)
    store = open_store(str(config.parent / "driftgauge.db"), "driftgauge", create=True)
    for own in (spec, *spec.parts.values()):
        replay(own, read_rows(open_dataset(pa.table(data)), own, own.columns), beside=store)
    return closing(store)


def scrape(store):
    snapshot = ModelViews(store, ["fraud"], dict).look()
    samples = scraped(snapshot).samples
    assert len({(s.name, *s.labels.items()) for s in samples}) == len(samples)
    return samples


def test_every_light_is_green_while_the_canary_carries_the_model(config):
    with served(config, events(0, 28, np.r_[0, 0, np.ones(26)])) as store:
        lights = {s.labels["aspect"]: s.value for s in scrape(store) if s.name == "driftgauge_light"}
    assert lights == {"inputs": 0, "score": 0, "performance": 0, "freshness": 0}


def test_a_shared_cause_is_exported_once_survives_a_repair_and_takes_one_verdict(config):
    data = events(0, 12, 0.5)
    data["amount"][(hours_of(data) >= 4) & ((hours_of(data) < 6) | (data["model_version"] == "v2"))] = np.nan
    with served(config, data) as store:
        transact(store, "fraud@v2", lambda transaction: transaction.put("alerts", b"damaged"))
        assert "the record alerts of fraud@v2 is damaged" in run("status", "-c", config).err
        result("repair", "alerts", "--model", "fraud@v2", "-c", config)
        [exported] = [s.labels for s in scrape(store) if s.name == "driftgauge_incident"]
        [incident] = result("status", "-c", config)["models"]["fraud"]["incidents"]
        assert (exported["incident"], exported["severity"]) == (incident["id"], "red")
        result("ack", incident["id"], "--verdict", "defect", "--close", "-c", config)
    assert result("log", "--unanswered", "-c", config)["entries"] == []
    assert result("status", "-c", config)["models"]["fraud"]["incidents"] == []


def test_a_version_that_does_worse_pages_against_its_own_reference(config):
    data = events(0, 24, 0.5)
    is_spoiled = (hours_of(data) >= 8) & (data["model_version"] == "v2") & (np.arange(24 * PER_HOUR) % 4 == 0)
    data["label"][is_spoiled] = np.random.default_rng(0).integers(2, size=is_spoiled.sum())
    found = backtest(config, data)
    [incident] = found.incidents
    assert (incident.severity, incident.detector, incident.own_reference) == ("red", "performance", "v2")
    assert incident.summary.startswith("version v2: ")
    assert found.report.by_version["v2"].labels.windows["7d"].overall.auc > found.report.labels.reference.auc


def test_calibration_takes_a_version_for_volume_and_adoption_keeps_that(config):
    file, history = config.parent / "fraud.reference.json", events(-192, 192, 0.5, 3)
    result("calibrate", saved(config.parent / "history.parquet", history), "-c", config)
    data = events(0, 12, 0.5)
    data["age"][hours_of(data) >= 6] += 0.5
    assert [(own.severity, own.feature) for own in backtest(config, data).incidents] == [("red", "age")]
    assert list(load_reference(file).versions) == ["v2"]
    result("reference", "adopt", "v2", "-c", config)
    assert backtest(config, events(0, 12, 1)).incidents == []


def test_a_rollback_does_not_bring_back_a_mended_defect(config):
    data = events(0, 14, np.r_[np.full(10, 0.5), np.zeros(4)])
    data["tenure"][(hours_of(data) >= 3) & (hours_of(data) < 6)] = np.nan
    [incident] = backtest(config, data).incidents
    assert hour(incident.resolved_at) < 10


def test_the_page_leads_from_a_versions_incident_to_its_own_bins(config):
    data = events(0, 8, 0.5)
    data["tenure"][hours_of(data) >= 5] += 5
    with served(config, data) as store:
        site = Site(models := ModelViews(store, ["fraud"], dict))
        (incident,) = models.look().models["fraud"].report.incidents
        page = site.answer(f"incident={incident.id}")[1]
        address = html.unescape(re.search(r'href="\?([^"]*)">tenure<', page)[1])
        assert "feature=tenure&version=v2" in address
        assert '<tr class="red"><td>above' in site.answer(address)[1]
        assert site.answer("feature=tenure")[0] == 404
        assert ">tenure<" in site.answer("view=features&version=v2")[1]
        assert "main (v1), last 7d" in site.answer("view=performance&version=v2")[1]
