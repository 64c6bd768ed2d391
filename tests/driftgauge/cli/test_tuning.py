import csv
import json
from contextlib import closing
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from consumer.config.reference_file import load_reference, save_reference
from consumer.config.settings import load_settings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.runtime.replay import replay
from consumer.state import in_force, monitoring_log
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR, parse_instant
from driftgauge.analysis.drill import run_drill
from driftgauge.cli.app import build_app
from driftgauge.reference import calibrate
from driftgauge.reference.learning import calibrated
from tests.cases import write
from tests.changes import deploy_spec
from tests.consumer.alerts.traffic import MONDAY, alerts_of, day_and_night, pages, payments, rows_of, spec_for

TIMES = day_and_night(MONDAY, 15, per_hour=60, seed=0)
COLUMNS = {name: payments(TIMES, seed=0, swing=0.3)[name] for name in ("amount", "daily", "country")}
SPEC = spec_for(COLUMNS, bucket="1h", windows=["6h", "24h"])
SETTINGS = "models: {m: {reference: m.json, bucket: 1h, windows: [6h, 24h], fields: {timestamp: ts}}}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "driftgauge.yaml").write_text(SETTINGS)
    save_reference(SPEC.reference, tmp_path / "m.json")
    with (tmp_path / "data.csv").open("w", newline="") as file:
        rows = zip(TIMES.tolist(), *(column.tolist() for column in COLUMNS.values()), strict=True)
        csv.writer(file).writerows([["ts", *COLUMNS], *rows])
    return tmp_path


def call(*arguments):
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout


def test_calibrate_saves_the_file_unless_it_is_a_dry_run(folder):
    assert "Nothing was saved" in call("calibrate", "data.csv", "--dry-run")
    assert load_reference(folder / "m.json").calibration is None
    summary = json.loads(call("calibrate", "data.csv", "--exclude", "2026-01-07", "--json"))["models"]["m"]
    assert summary["reference_id"] == load_reference(folder / "m.json").id
    assert summary["events"] == ((TIMES - MONDAY) // DAY != 2).sum()


def test_calibrate_and_drill_need_no_version_column(folder):
    (folder / "driftgauge.yaml").write_text(SETTINGS.replace("timestamp: ts", "timestamp: ts, version: v"))
    call("calibrate", "data.csv")
    assert load_reference(folder / "m.json").calibration
    assert "Time to a page" in call("drill", "data.csv", "--trials", "1")


def test_calibrate_switches_a_model_that_has_run(folder):
    settings = load_settings(folder / "driftgauge.yaml")
    with closing(open_store(settings.store, settings.kafka.group_id)) as store:
        deploy_spec(store, ModelSpec.from_file("m", settings.models["m"]))
        assert "It is in force" in call("calibrate", "data.csv", "--author", "ml-team")
        transaction = Transaction(store, "m")
        assert in_force.require_spec(transaction).reference.id == load_reference(folder / "m.json").id
        *_, entry = monitoring_log.entries(transaction)
    assert (entry.kind, entry.author) == ("calibration", "ml-team")
    assert "the counters are kept" in entry.text


def test_stored_counters_teach_what_the_file_teaches():
    rows = rows_of(TIMES, COLUMNS)
    stored = calibrate.from_counters(replay(SPEC, [rows]), "m", SPEC.settings, [])
    assert stored.reference.id == calibrated(SPEC, [rows]).reference.id


@pytest.mark.parametrize(
    ("text", "period"),
    [
        ("2026-01-07", ("2026-01-07", "2026-01-08")),
        ("2026-01-07..2026-01-09", ("2026-01-07", "2026-01-10")),
        ("2026-01-07T10:00..2026-01-07T12:00", ("2026-01-07T10:00", "2026-01-07T12:00")),
    ],
)
def test_periods(text, period):
    assert calibrate.parse_period(text) == tuple(map(parse_instant, period))


@pytest.mark.parametrize("text", ["", "soon", "2026-01-07T10:00", "2026-01-09..2026-01-07"])
def test_what_is_no_period_is_refused(text):
    with pytest.raises(InputError):
        calibrate.parse_period(text)


def test_drill_shows_what_either_calibration_catches(folder):
    before = json.loads(call("drill", "data.csv", "--json", "--trials", "1"))["models"]["m"]["features"]
    call("calibrate", "data.csv")
    after = json.loads(call("drill", "data.csv", "--json", "--trials", "1"))["models"]["m"]["features"]
    assert all(own["amount"]["unit"]["seconds_to_page"] <= 12 * 3600 for own in (before, after))
    assert (before["(model)"]["halved"]["alerted"], after["(model)"]["halved"]["alerted"]) == (1, 1)
    assert "unseen values" in after["country"]["renamed"]["summary"]
    assert "truncation" not in after["country"]  # Its labels have two characters already.
    assert "rounding" in call("drill", "data.csv", "--feature", "amount", "--trials", "1", "--horizon", "6h")


def test_a_drill_foretells_the_whole_policy():
    rows = rows_of(TIMES, COLUMNS)
    spec = ModelSpec("m", SPEC.settings, calibrated(SPEC, [rows]).reference)
    drill = run_drill(spec, [rows], ["amount"], trials=1)
    spoiled = COLUMNS | {"amount": COLUMNS["amount"] * (1 + 0.609 * (drill.onsets[0] <= TIMES))}
    [page] = pages(alerts_of(spec, TIMES, spoiled))
    assert page.fired_at - drill.onsets[0] == 1000 * drill.features["amount"]["unit"].seconds_to_page


def test_a_fault_that_only_joins_an_incident_of_the_clean_traffic_is_missed():
    spec = ModelSpec("m", SPEC.settings, calibrated(SPEC, [rows_of(TIMES, COLUMNS)]).reference)
    (onset,) = run_drill(spec, [rows_of(TIMES, COLUMNS)], ["amount"], trials=1).onsets
    broken = COLUMNS | {"amount": COLUMNS["amount"] * (1 + 2 * (onset - 12 * HOUR <= TIMES))}
    found = run_drill(spec, [rows_of(TIMES, broken)], ["amount"], trials=1).features["amount"]["unit"]
    assert (found.alerted, found.seconds_to_page) == (0, None)


def test_a_backtest_counts_incidents_and_shows_their_alerts_on_request(folder):
    broken = COLUMNS | {
        name: COLUMNS[name] * (1 + 99 * (TIMES >= MONDAY + 10 * DAY)) for name in ("amount", "daily")
    }
    write(folder / "broken.parquet", {"ts": TIMES} | broken | {"country": COLUMNS["country"].tolist()})
    report = json.loads(call("backtest", "broken.parquet", "--json"))["models"]["m"]
    severities, (noise,) = [incident["severity"] for incident in report["incidents"]], report["noise"]
    assert (noise["pages"], noise["tickets"]) == (severities.count("red"), severities.count("yellow"))
    ids = [alert["id"] for alert in report["alerts"]]
    assert sorted(id_ for incident in report["incidents"] for id_ in incident["alerts"]) == sorted(ids)
    assert 0 < len(severities) < len(ids)
    brief, whole = call("backtest", "broken.parquet"), call("backtest", "broken.parquet", "--alerts")
    assert all(incident["id"] in brief for incident in report["incidents"])
    assert all(id_ in whole and id_ not in brief for id_ in ids)


def test_a_drill_refuses_what_it_cannot_do():
    rows = rows_of(TIMES, COLUMNS)
    with pytest.raises(InputError, match="twice the shortest window"):
        run_drill(SPEC, [rows.take(slice(60))])
    brief = run_drill(SPEC, [rows.take(TIMES < MONDAY + 32 * HOUR)], ["amount"], 1)
    assert not brief.calibrated and brief.features["amount"]["nulls"].alerted
    with pytest.raises(InputError, match="'nope' is not"):
        run_drill(SPEC, [rows], ["nope"])


def test_a_drill_takes_settings_that_name_other_features():
    spec = replace(SPEC, settings=SPEC.settings.model_copy(update={"importance": {"country": 0.5}}))
    drill = run_drill(spec, [rows_of(TIMES, COLUMNS).take(TIMES < MONDAY + 32 * HOUR)], ["amount"], 1)
    assert drill.features["amount"]["nulls"].alerted
