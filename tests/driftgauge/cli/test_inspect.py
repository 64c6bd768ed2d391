"""`driftgauge inspect`, against a real broker."""

import json

import numpy as np
import pytest

from consumer.times import parse_instant
from tests import traffic
from tests.command import refusal, result, run
from tests.deployment import Deployment, produce


def test_from_an_alert_to_its_events(tmp_path, kafka, topic, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = traffic.draw(18_000)
    late = np.arange(18_000) >= 9000
    data["age"] = np.where(late & (np.arange(18_000) % 3 == 0), "unknown\x1b[2J", data["age"].astype(object))
    data["amount"][late & (data["country"] == "ES")] *= 1.8
    data["visits"][2345] = 51
    messages, partitions = traffic.as_messages(data), np.arange(18_000) % 2
    settings = {"segments": ["country"], "contracts": {"visits": {"max": 50}}}
    with Deployment(tmp_path, kafka.address, str(tmp_path / "a.db"), topic(2), **settings) as site:
        produce(kafka.address, site.model["topic"], messages, partitions)
        site.catch_up()
        alerts = [entry.alert for entry in site.log() if entry.kind == "raised"]
    defect = next(alert for alert in alerts if alert.feature == "age")

    found = result("inspect", defect.id, "--limit", 5)
    assert (found["bins"][0]["name"], found["offsets_removed"], found["offsets_skipped"]) == ("invalid", 0, 0)
    assert found["events_read"] == ((data["ts"] >= defect.onset) & (data["ts"] < defect.fired_at)).sum()
    assert [(event["bin"], event["values"]["age"]) for event in found["events"]] == [
        ("invalid", "(invalid)")
    ] * 5
    for event in found["events"]:
        assert event["message"].encode() == messages[2 * event["offset"] + event["partition"]]
    text = run("inspect", defect.id).out
    assert ("unknown" in text, "\x1b" in text) == (True, False)

    sliced = next(alert for alert in alerts if (alert.feature, alert.segment) == ("amount", "country=ES"))
    events = result("inspect", sliced.id)["events"]
    assert {json.loads(event["message"])["country"] for event in events} == {"ES"}
    assert events[0]["bin"].startswith("above")

    whole = result("inspect", sliced.incident)
    headline = whole["incident"]
    assert (headline["id"], whole["alert"]["id"]) == (sliced.incident, headline["leading_alert"])
    assert (whole["feature"], whole["segment"]) == (headline["feature"], headline["segment"])
    chosen = (data["ts"] >= parse_instant(headline["onset"])) & (data["ts"] < parse_instant(whole["end"]))
    if headline["segment"] != "all":
        chosen &= data["country"] == headline["segment"].removeprefix("country=")
    assert whole["events_read"] == chosen.sum()

    broken = next(alert for alert in alerts if alert.detector == "contract")
    event, *_ = result("inspect", broken.incident)["events"]
    assert (event["bin"], event["message"].encode()) == ("above", messages[2345])

    bounded = result("inspect", defect.id, "--scan", 100)
    assert 60 < bounded["events_read"] <= 100
    assert bounded["offsets_skipped"] == pytest.approx(found["events_read"] - 100, abs=60)

    for partition in (0, 1):
        kafka.delete_records(site.model["topic"], partition, 9000)
    assert "retention has removed" in run("inspect", defect.id).out
    assert "no incident or alert 'abc'" in refusal("inspect", "abc")
