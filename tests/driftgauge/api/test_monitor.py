"""A monitor agrees with a backtest, and with the service."""

import json

import numpy as np
import pandas as pd
import pytest

import driftgauge
from consumer.times import HOUR, iso
from driftgauge import InputError, Monitor
from tests import traffic
from tests.cases import write
from tests.command import result
from tests.deployment import Deployment, produce


def payments(count, seed):
    data = traffic.draw(count, seed)
    fraud = np.random.default_rng(seed).random(count) < data["score"]
    return data | {"id": np.array([f"p{seed}-{row}" for row in range(count)]), "fraud": fraud}


TRAIN, LIVE = payments(20_000, 1), payments(12_000, 2)
LIVE["amount"][6000:] *= 100
ROLES = {"timestamp": "ts", "score": "score", "label": "fraud", "id": "id"}


@pytest.fixture(scope="module")
def reference():
    return driftgauge.build_reference(TRAIN, **ROLES)


def fed(monitor, data, rows=700):
    frame = pd.DataFrame(data)
    return [
        news for start in range(0, len(frame), rows) for news in monitor.feed(frame[start : start + rows])
    ]


def assert_same(found, expected):
    for key in ("events", "late", "rejected", "evaluated_until", "incidents", "alerts", "cusum"):
        assert found[key] == expected[key], key
    assert rounded(found["windows"]) == rounded(expected["windows"])


def rounded(document):
    """Sums of floats depend on the batches in their last digits."""
    return json.loads(json.dumps(document), parse_float=lambda text: float(f"{float(text):.7g}"))


def test_it_agrees_with_a_backtest_from_the_settings_and_from_the_reference_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = [part for name, column in ROLES.items() for part in (f"--{name}", column)]
    result("init", write(tmp_path / "model.parquet", TRAIN), *flags, "--segment", "country")
    expected = driftgauge.backtest(LIVE)
    assert expected.status == "red"
    loaded = driftgauge.load_reference("model.reference.json")
    for monitor in Monitor(), Monitor(loaded, segment="country", labels=None):
        raised = fed(monitor, LIVE) + monitor.finish()
        assert {incident.id for incident in raised} == {incident.id for incident in expected.incidents}
        assert monitor.incidents == expected.incidents
        assert monitor.status().incidents == [i for i in expected.incidents if i.resolved_at is None] != []
        assert_same(*(found.to_dict()["models"]["model"] for found in (monitor.status(), expected)))
    assert not (tmp_path / "driftgauge.db").exists()


def test_it_agrees_with_the_service_on_events_and_late_labels(tmp_path, kafka, topic, reference):
    events = {name: column for name, column in LIVE.items() if name != "fraud"}
    labels = {"id": LIVE["id"], "label": LIVE["fraud"], "ts": LIVE["ts"] + HOUR}
    on_topic = {"topic": topic(), "fields": {"timestamp": "ts"}}
    model = {"fields": {"timestamp": "ts", "id": "id"}, "labels": on_topic, "segments": ["country"]}
    with Deployment(
        tmp_path, kafka.address, str(tmp_path / "a.db"), topic(2), reference.built, **model
    ) as site:
        produce(kafka.address, site.model["topic"], traffic.as_messages(events), np.arange(12_000) % 2)
        produce(kafka.address, on_topic["topic"], traffic.as_messages(labels))
        expected = site.catch_up()
    monitor = Monitor(tmp_path / "driftgauge.yaml")
    fed(monitor, events)
    monitor.feed_labels(labels)
    monitor.finish()
    found = monitor.status().to_dict()["models"]["fraud"]
    assert found["alerts"] and found["labels"]["totals"]["joined"] == 12_000
    assert_same(found, expected)
    assert rounded(found["labels"]) == rounded(expected["labels"])


def test_a_known_event_is_recorded_and_fails_nothing(tmp_path, reference):
    reference.save(tmp_path / "fraud.json")
    sale = traffic.draw(30_000, 2)
    sale["amount"][12_000:] *= 1.9
    period = {"since": iso(sale["ts"][11_000]), "until": iso(sale["ts"][-1] + HOUR), "note": "Sale"}
    model = {"reference": "fraud.json", "fields": {"timestamp": "ts"}, "bucket": "5m", "windows": ["30m"]}
    (settings := tmp_path / "driftgauge.yaml").write_text(
        json.dumps({"models": {"m": model | {"expect": [period]}}})
    )
    found = driftgauge.backtest(sale, settings=settings, fail_on="yellow")
    (incident,), (noise,) = found.incidents, found.report.noise
    assert (incident.expected, noise.expected, noise.tickets, noise.share_in_alarm) == ("Sale", 1, 0, 0)
    monitor = Monitor(settings)
    assert fed(monitor, sale, 10_000) + monitor.finish() == []
    assert (monitor.status().status, monitor.status().incidents) == ("ok", [incident])


def test_every_row_is_accounted_for_and_silence_is_not_health(reference, capsys):
    monitor = Monitor(reference, windows=["10m"], lateness="2m")
    assert monitor.feed(pd.DataFrame()) == monitor.feed_labels({}) == []
    assert monitor.status().status == "insufficient"
    frame = pd.DataFrame(LIVE)[:2000]
    monitor.feed(frame.drop(columns="age"))
    monitor.feed(frame[:3].assign(ts=[traffic.START, None, None]))
    monitor.feed(frame[:2].assign(ts=[traffic.START, None]))
    status = monitor.status()
    assert (status.report.events, status.report.late, status.report.rejected) == (2002, 2, 3)
    assert len({rejection.offset for rejection in status.report.recent_rejections}) == 3
    assert (status["age"].missing_rate, status["age"].status) == (1, "red")
    assert "no column 'age'" in capsys.readouterr().err
    assert "Last 10m" in str(status) and "<iframe" in status._repr_html_()


def test_what_a_monitor_lacks_is_said(reference):
    untimed = driftgauge.build_reference(traffic.draw(1000))
    with pytest.raises(InputError, match="give timestamp="):
        Monitor(untimed)
    with pytest.raises(InputError, match="give id="):
        Monitor(untimed, timestamp="ts").feed_labels({"id": [1], "label": [1]})
    with pytest.raises(InputError, match="did you mean lateness"):
        Monitor(reference, latenes="1h")
    with pytest.raises(TypeError, match="settings file alone"):
        Monitor("driftgauge.yaml", bucket="1h")


def test_a_status_stays_as_it_was_taken(reference):
    monitor, frame = Monitor(reference), pd.DataFrame(LIVE)
    monitor.feed(frame[:5000])
    kept, page = monitor.status(), monitor.status().to_html()
    assert monitor.feed(frame[5000:])
    assert kept.to_html() == page


def test_the_file_of_a_reference_will_do(reference, tmp_path):
    reference.save(tmp_path / "fraud.json")
    assert list(Monitor(tmp_path / "fraud.json", window="2h").status().report.windows) == ["2h"]


def test_labels_without_times_cannot_come_before_any_prediction(reference):
    with pytest.raises(InputError, match="feed predictions first"):
        Monitor(reference).feed_labels(pd.DataFrame(LIVE)[["id", "fraud"]])
