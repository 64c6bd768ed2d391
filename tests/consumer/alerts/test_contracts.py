"""Contracts, from the settings to incidents, metrics and the gate."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import driftgauge
from consumer.config.contracts import ContractTerms
from consumer.errors import InputError
from consumer.outputs.page.site import Site
from consumer.outputs.reports.incidents import all_incidents
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.snapshot import ModelViews
from consumer.runtime.replay import replay
from consumer.store.transaction import Transaction
from consumer.times import HOUR, MINUTE
from driftgauge.reference.promotion import Period, promoted
from sketches.columns import categories, numbers
from tests import canary, traffic
from tests.cases import write
from tests.command import refusal, result, run
from tests.consumer.decode.messages import decode
from tests.consumer.outputs.scenario import scrape, served
from tests.traffic import START

AGE = {"age": {"min": -30, "max": 110}}


def incidents(data, contracts, **settings):
    store = replay(traffic.spec(contracts=contracts, **settings), [traffic.as_rows(data)])
    return all_incidents(Transaction(store, "fraud"))


@pytest.mark.parametrize(
    ("terms", "outcomes"),
    [
        ({"min": 18, "max": 100}, {18: "kept", 100: "kept", 17.99: "below", 101: "above", None: "kept"}),
        ({"max": 0.1}, {float(np.float32(0.1)): "kept", 0.100001: "above", "x": "invalid", "inf": "invalid"}),
        ({"max": 16_777_219}, {16_777_219: "kept", 16_777_220: "above"}),
        ({"required": True}, {None: "missing", "": "missing", 0: "kept"}),
        (
            {"values": [1, "2", 0.1]},
            {"1.0": "kept", 2: "kept", float(np.float32(0.1)): "kept", 3: "not_allowed"},
        ),
        (
            {"values": [True], "required": True},
            {1: "kept", "TRUE": "kept", 0: "not_allowed", None: "missing"},
        ),
    ],
)
@pytest.mark.parametrize("kind", [numbers, categories])
def test_each_value_has_one_outcome_however_its_column_is_read(terms, outcomes, kind):
    (found,) = ContractTerms(**terms).on("x").derive({"x": kind(list(outcomes))}, {}).values()
    assert found.tolist() == list(outcomes.values())


def test_violations_are_counted_by_kind_window_and_slice_and_exported():
    data = traffic.draw(9000) | {"version": np.array(["v1", "v2", "v2"] * 3000)}
    data["age"][::70] = np.inf
    fields = {"timestamp": "ts", "version": "version"}
    contracts = {"age": {"min": 18, "max": 70, "required": True, "tolerance": "20%"}}
    spec = traffic.spec(contracts=contracts, segments=["country"], fields=fields, ignore=["age"])
    rows = traffic.as_rows(data)
    store = replay(spec, [replace(rows, columns=rows.columns | {"@version": rows.columns["version"]})])
    age, report = data["age"], Reporter(store, "fraud").report()
    kinds = np.select(
        [np.isnan(age), np.isinf(age), age < 18, age > 70], ["missing", "invalid", "below", "above"], ""
    )
    with served(store) as address:
        metrics = scrape(address)
    for length, window in report.windows.items():
        found, inside = window.contracts["age"], (data["ts"] >= window.start) & (data["ts"] < window.end)
        assert (found.status, len(found.segments)) == ("ok", 5)
        for segment, part in {"all": found, **found.segments}.items():
            column, _, value = segment.partition("=")
            own = kinds[inside & (data[column] == value) if value else inside]
            assert (part.events, Counter(part.by_kind)) == (len(own), Counter(own[own != ""].tolist()))
            labels = {"feature": "age", "segment": segment, "window": length}
            assert metrics.value("contract_violations", kind="below", **labels) == (own == "below").sum()
            assert metrics.value("contract_events", **labels) == len(own)
    assert metrics.value("contract_tolerance_ratio", feature="age") == 0.2
    assert not report.incidents
    assert "(contract)" not in report.model_dump_json()


def test_one_violation_pages_with_a_true_sentence_and_rare_ones_page_once():
    data = traffic.draw(30_000)
    data["age"][[3050, 5000, 9000]] = 111
    (incident,) = incidents(data, AGE)
    assert (incident.severity, incident.cause, incident.detector) == ("red", "defect", "contract")
    assert (incident.onset, incident.fired_at) == (START + 30 * MINUTE, START + 31 * MINUTE)
    assert incident.summary == (
        "age (contract): 1 of 100 events broke it (1 above 110) since 3 Mar 2025 00:30 UTC; "
        "likely a data defect (the contract allows none)."
    )
    assert HOUR <= incident.resolved_at - data["ts"][9000] <= HOUR + 10 * MINUTE


def test_a_share_within_the_tolerance_is_quiet_and_one_beyond_it_pages_until_it_is_mended():
    data, contracts = traffic.draw(30_000), {"age": {"required": True, "tolerance": 0.022}}
    assert not incidents(data, contracts)
    spain = np.flatnonzero(data["country"][12_000:18_000] == "ES") + 12_000
    data["age"][spain[::4]] = np.nan
    (incident,) = incidents(data, contracts, segments=["country"])
    assert (incident.detector, incident.severity) == ("contract", "red")
    assert abs(incident.onset - START - 2 * HOUR) <= 3 * MINUTE
    told = (data["ts"] >= incident.onset) & (data["ts"] < incident.fired_at)
    assert f"{np.isnan(data['age'][told]).sum()} of {told.sum():,} events broke it" in incident.summary
    assert "mostly in country=ES" in incident.summary
    assert START + 3 * HOUR < incident.resolved_at <= START + 4 * HOUR


def test_a_defect_that_also_breaks_a_contract_is_one_incident_and_a_later_cause_another():
    data = traffic.draw(30_000)
    data["age"][6000::5] = 999
    data["amount"][20_000:] *= 100
    first, second = incidents(data, AGE)
    assert (first.feature, second.feature) == ("age (contract)", "amount")
    assert len(first.alerts) > 1
    store = replay(traffic.spec(contracts=AGE), [traffic.as_rows(data)])
    assert "broke it" in Site(ModelViews(store, ["fraud"], dict)).answer("")[1]


def test_the_tolerance_changes_no_counter_and_no_contract_costs_nothing():
    lax = traffic.spec(contracts={"age": AGE["age"] | {"tolerance": 0.1}})
    assert lax.counters_id == traffic.spec(contracts=AGE).counters_id != traffic.spec().counters_id
    assert not traffic.spec().layout.derivations


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Gives a function that sets the contracts."""
    monkeypatch.chdir(tmp_path)
    data = traffic.draw(3000) | {"id": [f"p{row}" for row in range(3000)], "land": ["NO", "NA", "010"] * 1000}
    data["age"][:30] = 999
    result("init", write(tmp_path / "a.parquet", data), "--timestamp", "ts", "--score", "score")
    settings = tmp_path / "driftgauge.yaml"
    text = settings.read_text()
    return lambda contracts: settings.write_text(f"{text}    contracts: {contracts}\n")


def test_contracts_hold_whatever_the_reference_held(project):
    gates = [
        ["compare", first, "a.parquet", "-c", "driftgauge.yaml"]
        for first in ("a.parquet", "a.reference.json")
    ]
    gates.append(["backtest", "a.parquet"])
    project(
        "{land: {values: [NO, NA, 010], required: true}, id: {required: yes}, age: {max: 120, tolerance: 1%}}"
    )
    assert [run(*gate, "--fail-on", "yellow").status for gate in gates[:2]] == [0, 0]
    project("{age: {max: 120}}")
    for gate in gates:
        outcome = run(*gate, "--fail-on", "red")
        assert (outcome.status, "(30 above 120)" in " ".join(outcome.out.split())) == (3, True)
    monitor = driftgauge.Monitor()
    monitor.feed("a.parquet")
    assert monitor.status()["age"].status == "red"
    assert "30 of 2,800 events broke it" in str(monitor.status())
    project("{new: {required: true}}")
    found = driftgauge.compare("a.parquet", "a.parquet", settings="driftgauge.yaml")
    assert (found.status, found.report.contracts["new"].by_kind["missing"]) == ("red", 3000)


@pytest.mark.parametrize(
    ("contracts", "words"),
    [
        ("{agee: {max: 1}}", "knows no column 'agee'"),
        ("{age: {}}", "needs min, max, values or required"),
        ("{age: {min: 2, max: 1}}", "is above max"),
        ("{age: {min: 2, values: [1]}}", "not both"),
        ("{age: {values: [old]}}", "can never be 'old'"),
        ("{age: {max: 1, tolerance: 5}}", "tolerance"),
        ("{age: {max: 1}, age: {min: 0}}", "stands twice"),
    ],
)
def test_a_contract_that_cannot_work_is_refused(project, contracts, words):
    project(contracts)
    assert words in refusal("backtest", "a.parquet")


def test_a_contract_on_a_label_that_has_its_own_topic_is_refused():
    labels = {"fields": {"label": "outcome.churned"}}
    spec = traffic.spec(fields={"id": "id"}, labels=labels, contracts={"churned": {"required": True}})
    with pytest.raises(InputError, match="on a topic of its own"):
        spec.without_idle_settings()


def test_a_contract_finds_an_id_a_score_and_a_new_column_in_nested_events():
    fields = {"timestamp": "ts", "features": "in", "id": "meta.id", "score": "out.p"}
    contracts = {"id": {"required": True}, "score": {"max": 1}, "new": {"min": 0, "required": True}}
    spec = traffic.spec(contracts=contracts, fields=fields, ignore=["score"], labels={})
    events = [
        {"ts": START, "in": {"new": 1}, "meta": {"id": "a"}, "out": {"p": 2}},
        {"ts": START, "in": {"new": -1}, "meta": {}, "out": {"p": 1}},
    ]
    rows = decode(events, spec.columns, fields=fields)
    found = spec.layout.derive(rows.columns)
    assert {own.column: found[name].tolist() for name, own in spec.layout.contracts.items()} == {
        "id": ["kept", "missing"],
        "score": ["above", "kept"],
        "new": ["kept", "below"],
    }


def test_each_version_keeps_the_contracts_on_its_own_features(tmp_path):
    settings = canary.initialise(tmp_path, days=1)
    result("reference", "build", tmp_path / "v2.parquet", "--for-version", "v2", "-c", settings)
    contracts = "{age: {required: true}, tenure: {required: true}, amount: {max: 50}}"
    settings.write_text(f"{settings.read_text()}    contracts: {contracts}\n")
    data = canary.events(0, 3, 0.5)
    data["amount"][np.flatnonzero(data["model_version"] == "v2")[500]] = 51
    (incident,) = driftgauge.backtest(data, settings).incidents
    assert incident.summary.startswith("version v2: amount (contract): 1 of")


def test_check_names_the_settings_that_wait_for_something(project):
    project("{}\n    performance: {red: 0.1}")
    assert "performance has no effect without labels" in run("check", "--offline").out


def test_a_promotion_takes_no_contract_into_the_reference():
    store = replay(traffic.spec(contracts=AGE), [traffic.as_rows(traffic.draw(4000))])
    reference, _ = promoted(None, Transaction(store, "fraud"), Period(), rebuild=False)
    assert (reference.layout.names, reference.baseline.events) == (list(traffic.FEATURES), 4000)
