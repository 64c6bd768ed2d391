import subprocess
import time
from dataclasses import replace

import pytest

from consumer.errors import DriftgaugeError, UnavailableError
from consumer.outputs import snapshot
from consumer.outputs.http import serve
from consumer.outputs.reports.labels import LabelsReport, Performance, PerformanceWindow
from consumer.outputs.view import LEVELS, Snapshot
from consumer.store.connect import open_store
from consumer.times import HOUR, MINUTE, wall_clock
from tests.consumer.outputs.scenario import (
    HOSTILE,
    MODEL,
    Scrape,
    get,
    replayed,
    scrape,
    scraped,
    served,
    view_of,
)
from tests.stack import require


def exported(view):
    return scraped(Snapshot({MODEL: view}, {MODEL: {}}))


def lights(metrics):
    return {sample.labels["aspect"]: LEVELS[int(sample.value)] for sample in metrics.find("light")}


def test_the_public_metrics_hold_the_stores_values():
    store = replayed()
    report = view_of(store).report
    with served(store) as address:
        metrics = scrape(address)
    slice_ = {"model": MODEL, "feature": "amount", "segment": "country=DE"}
    (psi,) = metrics.find("psi", **slice_, window="1h")
    assert psi.labels == slice_ | {"window": "1h"}
    assert psi.value == report.windows["1h"].segments["country=DE"]["amount"].psi > 1
    assert [sample.labels for sample in metrics.find("cusum", **slice_)] == [slice_]
    assert metrics.value("events_total", model=MODEL) == 24_000
    assert metrics.value("rejected_total", model=MODEL, reason="broken_json") == 0
    (alert,) = metrics.find("alert", severity="red")
    assert set(alert.labels) == {"model", "feature", "segment", "detector", "severity", "owner"}
    (info,) = metrics.find("alert_info", **alert.labels)
    assert (info.labels["id"], info.labels["summary"]) in {(a.id, a.summary) for a in report.alerts}
    parts = [sample.value for sample in metrics.find("bin_psi", feature="amount")]
    assert sum(parts) == pytest.approx(metrics.value("psi", feature="amount", segment="all", window="1h"))
    assert lights(metrics) == {"inputs": "red", "score": "ok", "freshness": "ok"}


def test_an_incident_is_exported_with_its_headline_and_its_alerts_name_it():
    view = view_of(replayed(timezone="America/New_York"))
    metrics = exported(view)
    (incident,) = [incident for incident in view.report.incidents if incident.severity == "red"]
    identity = {"model": MODEL, "incident": incident.id, "severity": "red", "owner": "fraud-team"}
    assert [s.labels for s in metrics.find("incident", severity="red")] == [identity | {"expected": "false"}]
    times = {"onset": "2026-03-01T05:00:00Z", "onset_text": "1 Mar 2026 00:00 EST", "resolved_at_text": ""}
    assert metrics.value("incident_info", **identity, **times, summary=incident.summary, versions="v1, v2")
    evidence = {sample.labels["id"] for sample in metrics.find("alert_info", incident=incident.id)}
    assert incident.leading_alert in evidence <= set(incident.alerts)


def test_a_backlog_of_ended_incidents_is_cut_short_and_open_ones_never_are():
    view = view_of(replayed())
    like = view.report.incidents[0]
    lasting = [like.model_copy(update={"id": f"open {n}"}) for n in range(30)]
    ended = [like.model_copy(update={"id": f"ended {n}", "resolved_at": n}) for n in range(300)]
    view.report.exported_incidents = lasting + ended
    shown = {sample.labels["incident"] for sample in exported(view).find("incident")}
    assert shown == {incident.id for incident in lasting + ended[-20:]}


def test_promtool_accepts_a_scrape_with_hostile_names():
    with served(replayed(first=HOSTILE, segments=(HOSTILE, "FR"))) as address:
        text = get(address, "/metrics")[1]
    done = subprocess.run(
        [require("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert Scrape(text).find("psi", feature=HOSTILE, segment=f"country={HOSTILE}")


def test_too_little_data_has_no_psi_and_is_not_green():
    with served(replayed(rows=60)) as address:
        metrics = scrape(address)
    assert not metrics.find("psi") + metrics.find("alert")
    assert {sample.labels["status"] for sample in metrics.find("feature_status")} == {"insufficient"}
    assert lights(metrics)["inputs"] == "insufficient"


def test_a_stale_heartbeat_drops_the_gauges_and_keeps_the_alerts(monkeypatch):
    with served(replayed()) as address:
        before = scrape(address)
        monkeypatch.setattr(snapshot, "wall_clock", lambda: wall_clock() + 2 * MINUTE)
        after = scrape(address)
    assert (before.value("fresh"), after.value("fresh")) == (1, 0)
    assert not after.find("psi") + after.find("cusum") + after.find("bin_psi")
    assert after.find("alert_info") == before.find("alert_info") != []
    assert lights(after) == {"inputs": "red", "score": "insufficient", "freshness": "red"}


def test_an_absent_store_is_named_and_asked_once_for_each_model(monkeypatch):
    store, attempts = replayed(), []

    def refuse(model, keys):
        attempts.append(model)
        raise UnavailableError("store", "it did not answer in time")

    with served(store, models=[MODEL, "other"]) as address:
        before = scrape(address)
        with monkeypatch.context() as patch:
            patch.setattr(store, "read", refuse)
            away = scrape(address)
            assert attempts == [MODEL, "other"]
            assert "it did not answer in time" in get(address, "/")[1]
        back = scrape(address)
    assert not away.find("psi") + away.find("events_total")
    assert away.find("alert_info") == before.find("alert_info") != []
    up = {sample.labels["dependency"]: sample.value for sample in away.find("dependency_up", model=MODEL)}
    assert up == {"kafka": 1, "store": 0, "registry": 1, "reference": 1}
    assert back.find("psi") == before.find("psi")


def test_silence_turns_freshness_red():
    view = view_of(replayed(incident=False), now=wall_clock())
    silent = replace(view, report=view.report.model_copy(update={"last_event_at": view.now - 9 * HOUR}))
    assert (view.status, silent.status) == ("ok", "red")


@pytest.mark.parametrize(("interval", "status"), [((0.88, 0.92), "ok"), ((0.6, 1), "insufficient")])
def test_performance_is_green_only_when_it_is_known_well(interval, status):
    view = view_of(replayed(rows=60))
    measured = Performance(labelled=9, auc=0.9, intervals={"auc": interval})
    windows = {"1h": PerformanceWindow(overall=measured)}
    view.report.labels = LabelsReport(headline="auc", reference=measured, windows=windows)
    assert view.lights()["performance"].status == status


@pytest.mark.parametrize(("verdict", "status"), [("yellow", "ok"), ("red", "yellow")])
def test_the_performance_light_tells_a_bad_verdict_that_has_no_alert(verdict, status):
    view = view_of(replayed(rows=60))
    usual = Performance(labelled=900, auc=0.9, accuracy=0.8)
    windows = {
        "7d": PerformanceWindow(overall=usual.model_copy(update={"accuracy": 0.7, "verdict": verdict}))
    }
    view.report.labels = LabelsReport(
        headline="auc", watched=["auc", "accuracy"], reference=usual, windows=windows
    )
    light = view.lights()["performance"]
    assert light.status == status
    assert light.reason.endswith(f"{verdict}: AUC 0.900 against 0.900, accuracy 0.700 against 0.800")


def test_a_model_that_never_ran_is_not_fresh():
    with served(open_store(":memory:", "empty")) as address:
        assert scrape(address).value("fresh", model=MODEL) == 0
        assert "Nothing is known" in get(address, "/")[1]


def test_twenty_features_and_ten_segment_values_stay_under_2500_series():
    view = view_of(replayed(18, segments=[f"land {n}" for n in range(10)], rows=120_000), now=wall_clock())
    floats = [name for name, field in Performance.model_fields.items() if field.annotation == float | None]
    full = Performance(labelled=9, **dict.fromkeys(floats, 0.5), intervals=dict.fromkeys(floats, (0.4, 0.6)))
    segments = dict.fromkeys(view.report.windows["1h"].segments, full)
    populations = dict.fromkeys(("overall", "challenger", "champion", "holdout", "treated"), full)
    window = PerformanceWindow(segments=segments, **populations)
    view.report.labels = LabelsReport(headline="auc", reference=full, windows={"1h": window, "4h": window})
    metrics = exported(view)
    assert len(metrics.find("psi")) > 20 * 2 * 10
    assert len({sample.labels["feature"] for sample in metrics.find("bin_psi")}) == 20
    assert len(metrics.samples) < 2500


def test_with_500_features_a_scrape_is_quick_and_bins_go_to_the_drifted():
    with served(replayed(500, rows=6000)) as address:
        started = time.process_time()
        text = get(address, "/metrics")[1]
        assert time.process_time() - started < 3
    assert text.count("\ndriftgauge_bin_psi{") <= 260
    assert 'feature="amount"' in next(
        line for line in text.splitlines() if line.startswith("driftgauge_bin_psi")
    )


def test_the_probes_say_what_is_wrong_and_nothing_can_be_written():
    store, problems = open_store(":memory:", "empty"), {"kafka": "no broker answers"}
    with served(store, problems) as address:
        assert get(address, "/healthz") == (200, "ok\n")
        assert get(address, "/readyz") == (503, "kafka: no broker answers\n")
        problems.clear()
        assert get(address, "/readyz") == (200, "ok\n")
        assert [get(address, path)[0] for path in ("/nowhere", "/?model=other")] == [404, 404]
        assert get(address, "/metrics", data=b"x")[0] == 501
    with served(store, alive=False) as address:
        assert get(address, "/healthz")[0] == 503


def test_a_taken_port_is_a_clear_error():
    store = open_store(":memory:", "empty")
    with (
        served(store) as address,
        pytest.raises(DriftgaugeError, match=f"cannot listen on {address}.*in use"),
    ):
        serve(address, store, [MODEL], dict, lambda: True).__enter__()
