"""Damaged records: one replica, a model for each kind of record, and the way on that the runbook gives."""

import re

import numpy as np

from consumer.state.monitoring_log import find_alert
from consumer.store.transaction import Transaction
from consumer.times import MINUTE
from tests import command, traffic
from tests.consumer.runtime.watching import assert_not_watched, by_model, down, minutes, send
from tests.faults.script import Script
from tests.stack import wait_until

SCRIPT = Script(seed=1, events=1, portions=1)
REPAIRED = {
    "block": r"counters/\w+/1/\d+",
    "totals": "totals",
    "evaluation": "head",
    "checkpoint": r"offset/events/.*",
    "policy": "counters/policy",
    "results": r"counters/results/\d+",
    "join": "labels/head",
    "inbox": r"labels/\w+/inbox",
    "run": r"labels/\w+/run/\d+/ids",
    "performance": r"labels/\w+/period/\d+",
    "entry": "log/0",
    "length": "log",
    "alerts": "alerts",
    "plan": "plan",
}
HEALED = {"replicas": "replicas", "heartbeat": "heartbeat", "reference": r"reference/\w+"}


def send_both(kafka, events, labels, first, count):
    data = minutes(first, count, amount=100) | {"id": 100 * first + np.arange(100 * count)}
    send(kafka, events, data, 1)
    outcomes = {"id": data["id"], "ts": data["ts"] + MINUTE, "label": data["id"] % 3 == 0}
    send(kafka, labels, outcomes, 1)


def damage(site, model, pattern):
    """Flips one bit at the end of the last of the records that match. Most would still decode."""
    with site.store() as store:
        keys = [key for key in store.keys(model, "") if re.fullmatch(pattern, key)]
        key = max(keys, key=lambda key: (len(key), key))
        record = bytearray(store.read(model, [key])[0])
        record[-1] ^= 1
        store.commit(model, {}, {key: bytes(record)})
    return key


def test_the_other_ways_on(deploy, kafka, topic, tmp_path):
    site = deploy(topic(), store=str(tmp_path / "store.db"))
    config = "-c", site.folder / "driftgauge.yaml"
    send(kafka, site.model["topic"], minutes(0, 30, amount=100), 1)
    before = site.catch_up()
    page = next(alert["id"] for alert in before["alerts"] if alert["severity"] == "red")
    command.result("ack", page, "--verdict", "defect", *config)
    log = site.log()

    def repaired(pattern, *options):
        return command.result("repair", damage(site, "fraud", pattern), *options, *config)["text"]

    assert "has no record typo" in command.refusal("repair", "typo", *config)
    assert "made anew" in repaired(f"alert/{page}")
    with site.store() as store:
        assert find_alert(Transaction(store, "fraud"), page).verdict == "defect"
    assert "the charts lose" in repaired("counters/results")
    assert "restored from the file" in repaired(r"reference/\w+")
    assert "counting starts again" in repaired(r"counters/\w+/1/\d+", "--recount")
    after = site.catch_up()
    assert (after["windows"], after["alerts"]) == (before["windows"], before["alerts"])

    site.use_reference(other := traffic.reference(10_000))
    assert "the files' settings and reference are in force" in repaired(r"reference/\w+")
    after = site.catch_up()
    assert (after["events"], after["reference_id"]) == (3000, other.id)
    assert site.log()[: len(log)] == log


def test_a_damaged_record_is_named_stops_only_its_model_and_can_be_repaired(deploy, kafka, topic):
    events, labels = topic(), topic()
    site = deploy(events, reference=SCRIPT.reference(), **SCRIPT.model_settings(labels))
    models = site.settings["models"] = dict.fromkeys(["well", *REPAIRED, *HEALED], site.model)
    config = "-c", site.folder / "driftgauge.yaml"
    send_both(kafka, events, labels, 0, 30)
    site.catch_up("well")
    logs = {model: site.log(model) for model in models}
    pages = {alert.id for alert in site.report("well").alerts if alert.severity == "red"}
    assert pages
    keys = {model: damage(site, model, pattern) for model, pattern in (REPAIRED | HEALED).items()}

    send_both(kafka, events, labels, 30, 10)
    replica = site.start()
    try:
        wait_until(lambda: down(replica) == dict.fromkeys(REPAIRED, "store"), 40)
    except TimeoutError:
        raise AssertionError((down(replica), replica.log())) from None
    assert by_model(replica, "events_total") == dict.fromkeys(["well", *HEALED], 4000)
    assert {model for model, fresh in by_model(replica, "fresh").items() if fresh} == {"well", *HEALED}
    for model in REPAIRED:
        assert_not_watched(replica, model, f"the record {keys[model]} of {model} is damaged")
    assert "Traceback" not in replica.log()
    shown = command.run("status", *config)
    assert (shown.status, "4,000" in shown.out, "of plan is damaged" in shown.err) == (1, True, True)

    for model in REPAIRED:
        command.result("repair", keys[model], "--model", model, *config)
    for key in ("plan", "log", "log/0", "alerts"):
        assert "needs no repair" in command.refusal("repair", key, "--model", "well", *config)
    for model in models:
        report = site.wait_for(
            lambda r: (
                r.events == 4000 and not r.catching_up and r.evaluated_until > traffic.START + 35 * MINUTE
            ),
            model=model,
        )
        log, kept = site.log(model), logs[model][model == "entry" :]
        assert log[: len(kept)] == kept
        red = [entry.alert.id for entry in kept if entry.kind == "raised" and entry.alert.severity == "red"]
        assert set(red) <= {alert.id for alert in report.alerts}, model
        raised = [entry.alert.id for entry in log if entry.kind == "raised"]
        assert len(raised) == len(set(raised))
    wait_until(lambda: not down(replica))
    replica.wait_ready()
