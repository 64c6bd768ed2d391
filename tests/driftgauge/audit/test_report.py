"""Gaps, answers, retention, and the command."""

import csv
import io
import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import yaml
import zstandard

import driftgauge
from consumer.changes.damage import mend_record
from consumer.changes.sweep import sweep
from consumer.counting.watermark import Watermark
from consumer.decode.rows import Rejection
from consumer.state import daily, known_events, monitoring_log
from consumer.state.known_events import KnownEvent
from consumer.store.connect import open_store
from consumer.store.transaction import transact
from consumer.times import DAY, HOUR, MINUTE, SECOND, iso, wall_clock
from driftgauge.audit.report import model_period
from driftgauge.monitoring_log.verdicts import Answer, acknowledge
from driftgauge.reference.promotion import Period, promoted
from tests.command import refusal, result, run
from tests.consumer.labels.world import START, Traffic, flags, rows_of, usual_spec
from tests.driftgauge.audit.watched import FEEDS, Watched
from tests.stored import samples

SPEC = usual_spec(3000, cost={"false_positive": 1, "false_negative": 5, "unit": "EUR"})
HOSTILE = "<script>alert(1)</script> {{ 7 * 7 }}"


def watched(traffic, kept=slice(None), store=None, rejections=()):
    columns = traffic.columns() | {"@label": flags(traffic.outcomes())}
    rows = rows_of(traffic.times, columns).take(kept)
    rows = replace(rows, offsets=np.arange(len(rows)), rejections=list(rejections))
    return Watched(store or open_store(":memory:", "test"), SPEC, rows, rows.take(slice(0)), START)


def gaps(report, *kinds):
    return [(gap.kind, gap.start - START, gap.stop - START) for gap in report.gaps if gap.kind in kinds]


def test_gaps_in_the_events_are_told_apart():
    traffic = Traffic.of(2, 6, 1500)
    kept = ~traffic.between(1.25, 1.5) & (~traffic.between(3, 5) | (np.arange(9000) % 25 == 0))
    with watched(traffic, kept) as model:
        event = KnownEvent(START + DAY, START + 2 * DAY, "maintenance")
        transact(model.store, "model", lambda t: known_events.add(t, event, model.now, "UTC", "ops"))
        model.run_until(START + 6 * DAY, finishing=True)
        model.now += 2 * DAY
        report = model.report(START - 5 * DAY)
    assert gaps(report, "no_record", "no_events", "too_little_data", "unread") == [
        ("no_record", -5 * DAY, 0),
        ("no_events", 30 * HOUR, 36 * HOUR),
        ("too_little_data", 3 * DAY, 5 * DAY),
        ("unread", 6 * DAY, 8 * DAY),
    ]
    assert gaps(report, "down") == [("down", 6 * DAY, 8 * DAY)]
    assert report.gaps[1].note == "in the known event 'maintenance'"
    assert [own.note for own in report.known_events] == ["maintenance"]


def test_the_service_being_down_is_told_from_its_being_behind():
    with watched(Traffic.of(2, 1, 10)) as model:
        minutes = {
            0: True,
            1: True,
            40: False,
            41: False,
            42: False,
            43: False,
            44: True,
            45: False,
            46: True,
        }
        for minute, caught_up in minutes.items():
            model.now = START + HOUR + minute * MINUTE
            list(model.pipeline.evaluate(Watermark({}, None, caught_up=caught_up)))
        assert gaps(model.report(START), "down", "behind") == [
            ("down", 61 * MINUTE, 100 * MINUTE),
            ("behind", 100 * MINUTE, 103 * MINUTE),
        ]


def test_timestamps_that_stand_still_are_a_gap():
    traffic = Traffic.of(2, 1, 1200)
    with watched(traffic) as model:
        rows = model.topics[FEEDS[0]]
        model.run_until(START + 2 * HOUR)
        rows.times[model.ends[FEEDS[0]] :] = START + 2 * HOUR
        for stop, hours in ((200, 3), (400, 4), (700, 9), (1000, 9.02), (1200, 9.04)):
            model.topics[FEEDS[0]] = rows.take(slice(stop))
            model.run_until(START + round(hours * HOUR))
        ((_, start, stop),) = gaps(model.report(START), "stalled")
    assert (start, stop) == (9 * HOUR, round(9.04 * HOUR))


def test_after_a_promotion_days_are_held_to_the_new_reference():
    traffic = Traffic.of(5, 3, 1500)
    traffic.other += 1
    with watched(traffic) as model:
        model.run_until(START + 36 * HOUR)
        reference, _ = promoted(None, model.transaction(), Period(START, START + DAY), rebuild=False)
        model.deploy(replace(SPEC, reference=reference))
        model.run_until(START + 3 * DAY, finishing=True)
        report = model.report(START)
    assert [own.reference.id for own in report.in_force] == [SPEC.reference.id, reference.id]
    assert [[own.status for own in day.drift] for day in report.days] == [["red"], ["red", "ok"], ["ok"]]
    (performance,) = report.performance  # It is the same model still.
    assert report.events == performance.overall.labelled == 4500


def test_the_log_exports_what_an_incident_cost(project):
    rows = csv.DictReader(io.StringIO(run("log", "--csv", "--model", "model", "-c", project).out))
    ended = next(row for row in rows if row["kind"] == "ended")
    cost = driftgauge.report("2026-01-01", settings=project).models["model"].incidents[0].cost
    figures = float(ended["loss"]), float(ended["excess_loss"]), ended["cost_unit"]
    assert figures == (cost.loss, cost.excess, "EUR")


def test_days_are_kept_for_400_days_of_event_time():
    traffic = Traffic.of(3, 3, 40)
    traffic.times[traffic.after(2)] += 400 * DAY
    with watched(traffic) as model:
        model.run_until(START + 3 * DAY, finishing=True)
        transact(model.store, "model", lambda transaction: sweep(transaction, START + 5000 * DAY))
        assert len(model.report(START).days) == 2  # A replay of old events keeps its days.
        model.run_until(START + 402 * DAY + 20 * HOUR, finishing=True)
        transact(model.store, "model", lambda transaction: sweep(transaction, model.now))
        report = model.report(START)
    assert [day.day.isoformat() for day in report.days] == ["2026-01-02", "2027-02-07"]
    assert len(report.performance[0].days) == 2


def test_a_damaged_day_is_named_and_can_be_dropped():
    with watched(Traffic.of(3, 2, 40)) as model:
        model.run_until(START + 2 * DAY)
        key = daily.day_key("events", daily.day_of(START, "UTC"))
        transact(model.store, "model", lambda transaction: transaction.put(key, b"?"))
        assert model.report(START).lacks == [f"The record {key} is damaged, and left out."]
        transact(model.store, "model", lambda t: mend_record(t, key, lambda: SPEC, recount=False, author="a"))
        assert (len(model.report(START).days), model.report(START).lacks) == (1, [])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two defects: one is answered late, and the other never."""
    folder, traffic = tmp_path_factory.mktemp("report"), Traffic.of(4, 5, 1500)
    traffic.other[traffic.between(1, 1.5) | traffic.between(4, 5)] = np.nan
    models = {name: {"reference": "gone.json", "topic": name} for name in ("model", "new")}
    (folder / "driftgauge.yaml").write_text(yaml.safe_dump({"store": "store.db", "models": models}))
    store = open_store(str(folder / "store.db"), "driftgauge")
    with closing(store), watched(traffic, store=store, rejections=[Rejection(7, "not_json")]) as model:
        model.run_until(START + 33 * HOUR)
        for verdict, author in (("noise", "first"), ("defect", HOSTILE)):
            model.now += 90 * MINUTE
            (incident,) = monitoring_log.incidents_logged(model.transaction())
            acknowledge(store, "model", [incident], Answer(verdict, HOSTILE, author))
        model.run_until(START + 5 * DAY, finishing=True)
    return folder / "driftgauge.yaml"


def test_incidents_have_their_verdicts_and_response_times(project):
    document = result("report", "--since", "2026-01-01", "--until", "2026-04-01", "-c", project)
    first, second = document["models"]["model"]["incidents"]
    assert (first["verdict"], first["verdict_by"], first["told_at"]) == (
        "defect",
        HOSTILE,
        iso(START + 33 * HOUR),
    )
    assert (first["response_seconds"], first["within"], first["response"]) == (
        90 * MINUTE / SECOND,
        "1h",
        "late",
    )
    assert [remark["author"] for remark in first["remarks"]] == ["first", HOSTILE]
    assert (second["verdict"], second["response"], second["resolved_at"]) == (None, "overdue", None)
    assert (first["subjects"], first["on_labels"]) == (["other"], [])
    assert list(document["left_out"]) == ["new"]
    from_python = driftgauge.report("2026-01-01", "2026-04-01", settings=project).to_dict()
    assert from_python["models"] == document["models"]
    later = driftgauge.report("2026-01-05", settings=project, model="model").models["model"]
    assert second["id"] in (ids := [own.id for own in later.incidents]) and first["id"] not in ids


def test_the_page_is_one_file_that_says_all_that_the_terminal_does(project, tmp_path):
    outcome = run("report", "--since", "2026-01-01", "--html", tmp_path / "q1.html", "-c", project)
    page = (tmp_path / "q1.html").read_text()
    findings = [line.partition(". ")[2] for line in outcome.out.splitlines() if line.startswith("  ")]
    assert len(findings) == 5 and all(finding in page for finding in findings)
    assert "1 answered late; 1 overdue" in page and "not_json" in page and "<b>Cost:</b> Errors on" in page
    assert HOSTILE not in page and "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7 * 7 }}" in page
    assert " src=" not in page and 'href="http' not in page


def test_wrong_periods_and_input_files_are_refused(project):
    def refused(*arguments):
        return refusal("report", *arguments, "-c", project)

    assert "is not a time" in refused("--since", "spring")
    assert "the period is empty" in refused("--since", "2026-02-01", "--until", "2026-01-01")
    assert "is not before now" in refused("--since", "+3d")
    assert "holds nothing for new" in refused("--since", "90d", "--model", "new")
    for path in (project, project.with_name("store.db")):
        before = path.read_bytes()
        assert "would overwrite its input" in refused("--since", "90d", "--html", path)
        assert path.read_bytes() == before


def test_a_model_that_cannot_be_read_is_named_and_fails_the_command_after_the_others(project, tmp_path):
    shutil.copytree(project.parent, tmp_path, dirs_exist_ok=True)
    with closing(open_store(str(tmp_path / "store.db"), "driftgauge")) as store:
        transact(store, "new", lambda transaction: transaction.put("plan", b"?"))
    outcome = run("report", "--since", "2026-01-01", "--json", "-c", tmp_path / project.name)
    document = json.loads(outcome.out)
    assert outcome.status and list(document["models"]) == ["model"]
    assert document["left_out"]["new"] in outcome.err


def test_a_store_from_the_release_reports_what_it_has_and_says_what_it_lacks(tmp_path):
    folder = samples.HERE / "v1"
    (tmp_path / "store.db").write_bytes(zstandard.decompress((folder / "store.db.zst").read_bytes()))
    expected = json.loads((folder / "expected.json").read_text())
    with closing(open_store(str(tmp_path / "store.db"), "sample", create=False)) as store:
        report = model_period(store, "fraud", "2020-01-01", None, wall_clock())
        assert report.events == expected["events"][0]
        assert report.incidents and report.performance[0].overall.labelled and report.days[0].drift
        assert report.days[0].rejected is None
        assert report.lacks[0].startswith("The store kept no daily figures yet")
        assert not store.is_upgraded("fraud")

        samples.feed(report.in_force[0].spec, store, [8, 9])
        later = model_period(store, "fraud", "2020-01-01", None, wall_clock())
        assert later.events == 20_000
        assert later.lacks[0].startswith("The store kept no daily figures before")
