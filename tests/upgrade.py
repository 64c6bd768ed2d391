"""A service of 0.1.0, from the repository's history, replaced while events arrive: `make installs`."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.speed.release import release
from tests import traffic
from tests.deployment import COMMAND, Deployment, produce

EVENTS = 60_000
DATA = traffic.draw(EVENTS, per_minute=40) | {"id": np.arange(EVENTS)}
DATA["amount"][20_000:] *= 3
OUTCOMES = np.random.default_rng(0).random(EVENTS) < DATA["score"]
LABELS = {"id": DATA["id"], "ts": DATA["ts"] + 1, "label": OUTCOMES}


def figures(status):
    windows = status["windows"].values()
    return [
        own[key] for window in windows for own in window["features"].values() for key in ("events", "psi")
    ]


def test_counts_alerts_and_pending_labels_go_on(store_location, kafka, topic, tmp_path):
    events, labels = topic(4), topic()
    reference = replace(traffic.reference(), forms={})
    settings = {
        "windows": ["1h", "24h"],
        "fields": {"timestamp": "ts", "id": "id"},
        "labels": {"topic": labels, "fields": {"timestamp": "ts"}},
    }

    def send(name, data, start, stop):
        messages = traffic.as_messages(traffic.part(data, slice(start, stop)))
        produce(kafka.address, name, messages, np.arange(start, stop) % 4 if name == events else None)

    with (
        release() as old,
        Deployment(tmp_path, kafka.address, store_location, events, reference, **settings) as site,
    ):
        site.command = old.command
        send(events, DATA, 0, 30_000)
        send(labels, LABELS, 0, 10_000)
        earlier = site.start().wait_ready()
        before = site.wait_for(lambda report: report.events == 30_000 and report.alerts)
        site.command = COMMAND
        assert site.call("check").returncode == 0
        if not store_location.startswith("redis"):  # A file serves one process.
            earlier.stop()
        later = site.start()
        for start in range(30_000, EVENTS, 1000):
            send(events, DATA, start, start + 1000)
        send(labels, LABELS, 10_000, EVENTS)
        site.wait_for(lambda report: report.events == EVENTS)
        later.stop()
        if store_location.startswith("redis"):
            assert earlier.wait(60) and "upgrade it" in earlier.log()
        upgraded = site.catch_up()
        site.settings["store"] = str(tmp_path / "fresh.db")
        fresh = site.catch_up()
    assert (upgraded["events"], upgraded["labels"]["totals"]["joined"]) == (EVENTS, EVENTS)
    assert {alert.id for alert in before.alerts} <= {alert["id"] for alert in upgraded["alerts"]}
    assert figures(upgraded) == pytest.approx(figures(fresh), rel=1e-12)
