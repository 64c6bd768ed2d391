"""Deploys, good and bad, with the real command on real servers."""

import json
from copy import deepcopy

import numpy as np
import pytest

from consumer.times import DAY, HOUR, MINUTE, wall_clock
from tests import traffic
from tests.deployment import produce
from tests.faults import checks
from tests.faults.script import Script
from tests.stack import Redis, free_port, wait_until
from tests.traffic import START

SCRIPT = Script(seed=1, events=1, portions=1)


def send(kafka, name, data):
    produce(kafka.address, name, traffic.as_messages(data), np.arange(len(data["ts"])) % 2)


def minutes(first, count, **faults):
    data = traffic.draw(100 * count, seed=first, start=START + first * MINUTE)
    return data | {name: data[name] * factor for name, factor in faults.items()}


@pytest.fixture
def site(deploy, topic, kafka):
    """Twenty minutes are in the topic."""
    site = deploy(topic(2))
    send(kafka, site.model["topic"], minutes(0, 20))
    return site


def started_with(site, **changes):
    """A replica with other settings. The folder goes back to the usual ones."""
    usual = dict(site.model)
    site.model |= changes
    replica = site.start()
    wait_until(lambda: replica.poll() is not None or replica.get("/healthz")[0] == 200, 60)
    site.model.clear()
    site.model |= usual
    return replica


def settings_changes(site):
    return [entry.text for entry in site.log() if entry.kind == "settings"]


def test_reverted_deploys_leave_everything_as_in_a_run_that_was_never_disturbed(deploy, topic, kafka):
    events, labels = topic(2), topic(2)
    usual = SCRIPT.model_settings(labels) | {"bucket": "30m", "windows": ["6h", "1d"], "performance": {}}
    disturbed, calm = (deploy(events, reference=SCRIPT.reference(), **deepcopy(usual)) for _ in range(2))
    data = traffic.draw(26 * 1440, per_minute=1)
    data |= {"id": np.arange(26 * 1440), "version": np.full(26 * 1440, "v1")}
    data["amount"][data["ts"] > START + 19 * DAY] *= 100
    outcomes = {"id": data["id"], "ts": START + 26 * DAY - 2 * HOUR + data["id"]}
    outcomes["label"] = np.random.default_rng(0).random(26 * 1440) < data["score"]

    send(kafka, events, traffic.part(data, slice(20 * 1440)))
    (page,) = (alert["id"] for alert in disturbed.catch_up()["alerts"] if alert["severity"] == "red")
    short = usual["labels"] | {"horizon": "30m"}
    mistakes = [{"segments": []}, {"bucket": "1h"}, {"ignore": ["age"]}, {"history": "1d", "labels": short}]
    for day, mistake in enumerate([*mistakes, {"labels": None}], 20):
        send(kafka, events, traffic.part(data, slice(day * 1440, (day + 1) * 1440)))
        before = dict(disturbed.model)
        disturbed.model |= mistake
        meanwhile = disturbed.catch_up()
        assert (meanwhile["events"], meanwhile["late"]) == ((day + 1) * 1440, 0)
        assert meanwhile["windows"]["1d"]["events"] >= 1380
        assert [alert["id"] for alert in meanwhile["alerts"] if alert["severity"] == "red"] == [page]
        disturbed.model.clear()
        disturbed.model |= before
        disturbed.catch_up()
    send(kafka, events, traffic.part(data, slice(25 * 1440, None)))
    send(kafka, labels, outcomes)

    assert disturbed.catch_up()["labels"]["totals"]["joined"] == 26 * 1440
    calm.catch_up()
    found, expected = checks.everything(disturbed), checks.everything(calm)
    # The log keeps what was told meanwhile: tickets on the labels, which the mistakes had cut off.
    extra = [found["alerts"].pop(key) for key in found["alerts"].keys() - expected["alerts"].keys()]
    assert {alert["detector"] for alert in extra} == {"missing_labels"}
    del found["alert entries"], expected["alert entries"]
    assert list(checks.mismatches(found, expected))[:10] == []


def test_a_pod_that_never_reaches_kafka_changes_nothing(site):
    site.catch_up()
    before = checks.everything(site), site.log()
    site.model["bucket"], site.kafka["bootstrap_servers"] = "5m", f"127.0.0.1:{free_port()}"
    assert site.call("run", "--until-caught-up").returncode == 1
    assert (checks.everything(site), site.log()) == before


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_removing_a_pod_with_a_typo_is_a_rollback_and_the_gap_is_counted(site, kafka, end):
    healthy = site.start().wait_ready()
    site.wait_for(lambda report: report.events == 2000)
    bad = started_with(site, where={"country": "typo"})
    site.wait_for(lambda report: report.settings.values.get("where"))
    send(kafka, site.model["topic"], minutes(20, 20))
    site.wait_for(lambda report: report.filtered == 2000)
    assert "its own settings are not in force (where" in site.call("status").stdout
    assert "its own settings are not in force (where" in healthy.get("/")[1]
    getattr(bad, end)()
    report = site.wait_for(lambda report: report.events == 4000 and not report.catching_up)
    assert (report.filtered, report.late, report.alerts) == (0, 0, [])
    assert healthy.get("/readyz")[0] == 200


def test_pods_that_cannot_read_are_never_in_force(site, kafka):
    healthy = site.start().wait_ready()
    site.wait_for(lambda report: report.events == 2000)
    assert started_with(site, format="avro").wait(60) == 2
    typo = started_with(site, topic="no-such-topic")
    site.wait_for(lambda report: "cannot read the topic no-such-topic" in str(report.settings.replicas))
    send(kafka, site.model["topic"], minutes(20, 20))
    site.wait_for(lambda report: report.events == 4000)
    assert (settings_changes(site), healthy.get("/readyz")[0], typo.get("/readyz")[0]) == ([], 200, 503)
    assert [sample.value for sample in healthy.samples("driftgauge_replicas_disagreeing")] == [1]


def test_an_old_pod_that_restarts_during_a_rollout_changes_nothing(site, kafka):
    old = site.start().wait_ready()
    site.wait_for(lambda report: report.evaluated_until == START + 18 * MINUTE)
    new = started_with(site, bucket="5m")
    site.wait_for(lambda report: report.settings.values.get("bucket") and not report.catching_up)
    old.kill()
    again = site.start().wait_ready()
    send(kafka, site.model["topic"], minutes(20, 20))
    report = site.wait_for(lambda report: report.events == 4000 and len(report.settings.replicas) == 2)
    assert (report.settings.values["bucket"], len(settings_changes(site))) == ("5m", 1)
    again.stop()
    new.stop()


def test_a_change_without_room_waits_while_the_model_is_watched_as_before(deploy, topic, kafka):
    with Redis() as redis:
        site = deploy(topic(2), store=redis.url, windows=["10m", "1d"])
        send(kafka, site.model["topic"], traffic.draw(20_000, per_minute=20))
        site.catch_up()
        before = site.report().settings
        with site.store() as store:
            counters = sum(map(len, store.read("fraud", store.keys("fraud", "counters/"))))
        used = redis.call("INFO", "memory")["used_memory"]
        redis.call("CONFIG", "SET", "maxmemory", used + counters * 3 // 4)
        site.model["segments"] = ["country"]
        send(kafka, site.model["topic"], minutes(1000, 20, amount=100))
        replica = site.start()
        report = site.wait_for(lambda report: report.events == 22_000 and report.alerts)
        assert (report.settings.id, report.settings.since) == (before.id, before.since)
        assert "no room for the counters of a change (segments" in str(report.settings.replicas)
        assert sum("no room" in entry.text for entry in site.log()) == 1
        replica.stop()
        redis.call("CONFIG", "SET", "maxmemory", 0)
        after = site.catch_up()
        assert (after["settings"]["values"]["segments"], after["windows"]["1d"]["events"]) == (
            ["country"],
            22_000,
        )


def test_a_replica_with_the_old_file_does_not_undo_a_promotion_and_a_calibration(deploy, topic, kafka):
    site = deploy(topic(2), bucket="10m", windows=["1h", "6h"])
    data = traffic.draw(8 * 1440 * 5, per_minute=5)
    send(kafka, site.model["topic"], data | {"age": data["age"] + 8})
    assert site.catch_up()["alerts"]
    file = site.folder / site.model["reference"]
    old = file.read_bytes()
    for command in (["reference", "promote", "--last", "7d"], ["calibrate"]):
        done = site.call(*command)
        assert done.returncode == 0, done.stderr
    accepted = site.catch_up()
    file.write_bytes(old)
    data = traffic.draw(1440 * 5, seed=1, per_minute=5, start=START + 8 * DAY)
    send(kafka, site.model["topic"], data | {"age": data["age"] + 8})
    later = site.catch_up()
    assert (later["reference_id"], later["calibrated"], later["alerts"]) == (
        accepted["reference_id"],
        True,
        [],
    )
    assert f"so {later['reference_id']} takes its place" in site.call("check").stdout

    file.write_bytes(old[:500])
    assert site.call("reference", "show", "--save", file).returncode == 0
    assert json.loads(file.read_text())["id"] == later["reference_id"]


def test_a_promotion_outlives_an_emptied_store_and_a_restart_with_the_old_file(site):
    replica = site.start().wait_ready()
    site.wait_for(lambda report: report.events == 2000 and report.windows["1h"].events > 1000)
    promoted = json.loads(site.call("reference", "promote", "--json").stdout)["reference_id"]
    since = wall_clock()
    site.wait_for(lambda report: report.heartbeat > since)
    with site.store() as store:
        store.commit("fraud", {}, dict.fromkeys(store.keys("fraud", "")))
    site.wait_for(lambda report: report.events == 2000)
    replica.stop()
    site.use_reference(traffic.reference())
    assert site.catch_up()["reference_id"] == promoted


def test_an_alert_from_before_a_retraining_can_still_be_inspected(site, kafka):
    send(kafka, site.model["topic"], minutes(20, 20, amount=100))
    page, *_ = site.catch_up()["alerts"]
    site.use_reference(traffic.reference(3000))
    assert site.catch_up()["windows"]["1h"]["events"] == 0
    assert json.loads(site.call("inspect", page["id"], "--json").stdout)["events_read"] > 0


def test_a_reference_without_a_key_feature_is_refused_and_nothing_changes(site):
    site.model["key_features"] = ["age"]
    site.catch_up()
    before, data = checks.everything(site), traffic.draw(3000)
    del data["age"]
    (site.folder / "data.jsonl").write_bytes(b"\n".join(traffic.as_messages(data)))
    done = site.call("reference", "build", "data.jsonl")
    assert (done.returncode, "age" in done.stderr) == (2, True)
    site.catch_up()
    assert checks.everything(site) == before


def test_switching_labels_off_ends_their_alerts(deploy, topic, kafka):
    site = deploy(topic(2), reference=SCRIPT.reference(), fields={"timestamp": "ts", "label": "label"})
    site.model["performance"] = {"step": "10m"}
    data = minutes(0, 100)
    send(kafka, site.model["topic"], data | {"label": np.random.default_rng(0).random(10_000) < 0.3})
    assert "performance" in [alert["detector"] for alert in site.catch_up()["alerts"]]
    site.model["fields"] = {"timestamp": "ts"}
    assert site.catch_up()["alerts"] == []


def test_check_says_what_would_change_and_writes_nothing(site):
    def checked(*options, **changes):
        usual = dict(site.model)
        site.model |= changes
        done = site.call("check", "--json", *options)
        site.model.clear()
        site.model |= usual
        return done.returncode, json.loads(done.stdout)["models"]["fraud"]

    def records():
        with site.store() as store:
            return store.read("fraud", store.keys("fraud", ""))

    assert (checked()[1]["changes"][0].startswith("a new model"), records()) == (True, [])
    site.catch_up()
    before = records()
    assert checked() == (0, {"errors": [], "warnings": [], "changes": []})
    status, found = checked(bucket="5m")
    assert (status, found["changes"][0].startswith('bucket: "1m" to "5m"; the history')) == (0, True)
    for mistake, cause in [
        ({"where": {"country": "typo"}}, "`where` matched none"),
        ({"topic": "no-such-topic"}, "no-such-topic does not exist"),
        ({"key_features": ["typo"]}, "typo"),
        ({"reference": "absent.json"}, "absent.json cannot be read"),
    ]:
        status, found = checked(**mistake)
        assert (status, cause in found["errors"][0]) == (2, True)
    assert records() == before
    site.settings["store"] = f"redis://127.0.0.1:{free_port()}"
    assert checked("--offline") == (0, {"errors": [], "warnings": [], "changes": None})
    assert site.call("check").returncode == 1
