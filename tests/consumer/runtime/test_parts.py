"""A canary's life with a running service, through real Kafka and Redis."""

import json

import numpy as np
import pytest

from consumer.changes.sweep import sweep
from consumer.config.reference_file import load_reference
from consumer.store.transaction import transact
from consumer.times import DAY, HOUR, wall_clock
from tests.canary import START, events, hours_of, initialise
from tests.command import result, run
from tests.deployment import Deployment, produce


def messages(data):
    rows = (
        dict(zip(data, row, strict=True))
        for row in zip(*(own.tolist() for own in data.values()), strict=True)
    )
    return [json.dumps({key: value for key, value in row.items() if value == value}).encode() for row in rows]


def test_a_canary_is_added_late_breaks_is_mended_and_wins(tmp_path, kafka, redis_server, topic):
    config = initialise(tmp_path)
    data = events(0, 16, np.r_[np.zeros(2), np.full(10, 0.25), np.ones(4)])
    hours, is_v2, labels = hours_of(data), data["model_version"] == "v2", data.pop("label")
    data["tenure"][(hours >= 9) & (hours < 11)] = np.nan
    settings = {
        "fields": {"timestamp": "ts", "version": "model_version", "id": "id"},
        "labels": {"topic": topic(), "fields": {"timestamp": "ts"}},
        "bucket": "10m",
        "windows": ["1h", "24h"],
        "owner": "risk",
    }
    reference = load_reference(tmp_path / "fraud.reference.json")
    with Deployment(tmp_path, kafka.address, redis_server.url, topic(2), reference, **settings) as deployment:

        def serve(start, stop):
            rows = (hours >= start) & (hours < stop)
            part = messages({name: column[rows] for name, column in data.items()})
            produce(kafka.address, deployment.model["topic"], part, np.arange(len(part)) % 2)

        def label(start, stop):
            rows = (hours >= start) & (hours < stop)
            part = {"id": data["id"][rows], "label": labels[rows], "ts": data["ts"][rows] + HOUR}
            produce(kafka.address, settings["labels"]["topic"], messages(part))

        def reached(report, hour):
            windows = [report.windows, *(own.windows for own in report.by_version.values() if own.windows)]
            return (
                report.events == (hours < hour).sum()
                and all(own.events == (is_v2 & (hours < hour)).sum() for own in report.by_version.values())
                and all((own["1h"].end or 0) >= START + (hour - 0.5) * HOUR for own in windows)
            )

        def labelled(own):
            return own.labels.windows["7d"].overall.labelled

        # It serves without a reference, and is named as such.
        serve(0, 4), label(0, 3)
        replica = deployment.start().wait_ready()
        report = deployment.wait_for(lambda r: reached(r, 4) and labelled(r) == (hours < 3).sum())
        assert report.without_reference == ["v2"]
        assert "--for-version v2" in report.incidents[0].summary

        # Its reference takes its events, and its labels, out of the model's.
        result("reference", "build", tmp_path / "v2.parquet", "--for-version", "v2", "-c", config)
        serve(4, 9), label(3, 6)
        report = deployment.wait_for(
            lambda r: (
                r.by_version
                and reached(r, 9)
                and [labelled(r), labelled(r.by_version["v2"])]
                == [(own & (hours < 6)).sum() for own in (~is_v2, is_v2)]
            )
        )
        assert (report.incidents, report.without_reference) == ([], [])
        assert report.windows["24h"].features["age"].missing_rate == 0
        assert (report.events, report.by_version["v2"].events) == (
            (hours < 9).sum(),
            (is_v2 & (hours < 9)).sum(),
        )
        assert result("check", "-c", config)["models"]["fraud"] == {
            "errors": [],
            "warnings": [],
            "changes": [],
        }

        # A fault in it is one page, under the model's name.
        serve(9, 11)
        [incident] = deployment.wait_for(
            lambda r: r.incidents and r.incidents[0].id in [own.id for own in r.exported_incidents]
        ).incidents
        [sample] = [
            s for s in replica.samples("driftgauge_incident_info") if not s.labels["resolved_at_text"]
        ]
        expected = {"model": "fraud", "owner": "risk", "severity": "red", "segment": "model_version=v2"}
        assert expected.items() <= sample.labels.items()
        assert sample.labels["summary"].startswith("version v2: tenure")
        measured = {
            name: next(s.value for s in replica.samples(f"driftgauge_{name}") if s.labels["measure"] == "auc")
            for name in ("performance", "version_performance", "version_reference_performance")
        }
        assert list(measured.values()) == pytest.approx([0.77, 0.9, 0.9], abs=0.04)
        assert "v2, last 7d" in replica.get("/?view=performance")[1]
        assert "Version v2, last 1h" in run("status", "-c", config).out
        inspected = result("inspect", incident.id, "-c", config)
        assert {event["values"]["@version"] for event in inspected["events"]} == {"v2"}
        deployment.wait_for(lambda r: reached(r, 11))
        result("ack", incident.id, "--verdict", "defect", "--close", "-c", config)
        assert deployment.report().incidents == []
        assert incident.id in run("log", "--kind", "disposition", "-c", config).out
        assert run("log", "--review", "-c", config).status == 0

        # It wins, and the labels of both versions' earlier predictions are still scored.
        serve(11, 14)
        deployment.wait_for(lambda r: reached(r, 14))
        result("reference", "adopt", "v2", "-c", config)
        deployment.wait_for(lambda r: r.by_version["v2"].retired and not r.catching_up)
        serve(14, 16), label(6, 16)
        report = deployment.wait_for(
            lambda r: (
                r.labels.totals["joined"] == len(hours)
                and labelled(r.by_version["v2"]) == (is_v2 & (hours < 14)).sum()
            )
        )
        assert (report.events, report.filtered, report.incidents) == (len(hours), 0, [])
        assert (report.labels.totals["waiting"], report.labels.totals["expired"]) == (0, 0)
        assert (labelled(report), report.labels.earlier[0].overall.labelled) == (
            (hours >= 14).sum(),
            (~is_v2).sum(),
        )
        replica.stop()

        # In the end its counters go, and its incident stays.
        with deployment.store() as store:
            assert store.keys("fraud", "version/v2/")
            transact(store, "fraud", lambda transaction: sweep(transaction, wall_clock() + 32 * DAY))
            assert store.keys("fraud", "version/") == []
        assert deployment.report().by_version == {}
        assert incident.summary in [entry.text for entry in deployment.log()]
