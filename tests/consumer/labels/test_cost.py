"""Costs and weights through the whole pipeline, against sums over the raw events."""

import re
from dataclasses import replace
from html import unescape
from io import StringIO

import numpy as np
import pytest
from rich.console import Console
from sklearn.metrics import accuracy_score

from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.outputs.catalogue import SECTIONS
from consumer.outputs.reports.incidents import all_incidents
from consumer.outputs.reports.reporter import Reporter
from consumer.outputs.view import ModelView, Snapshot
from consumer.runtime.replay import Replay, replay
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction
from consumer.times import HOUR, written
from driftgauge.analysis.backtest import model_result
from driftgauge.monitoring_log.entries import LogFilter, read
from driftgauge.reference.performance import with_baseline
from driftgauge.terminal.status import status_tables
from tests.changes import deploy_spec
from tests.consumer.labels.world import (
    START,
    Traffic,
    flags,
    hashed,
    in_chunks,
    rows_of,
    spec_for,
    streams,
)
from tests.consumer.outputs.scenario import scraped

COST = {"false_positive": 5, "false_negative": "0.8 * amount", "unit": "EUR"}
LABELS = {"horizon": "3d"}


class Cases:
    """Traffic with amounts and weights, neither of which is watched."""

    def __init__(self, traffic, is_weighted=False):
        self.traffic, self.truth, rows = traffic, traffic.outcomes(), len(traffic.x)
        self.amount = traffic.random.lognormal(3, 1, rows).round(2)
        self.weight = traffic.random.lognormal(0, 0.5, rows) if is_weighted else np.ones(rows)
        self.extra = {"amount": self.amount} | ({"@weight": self.weight} if is_weighted else {})
        self.flagged = traffic.columns()["score"] >= 0.5

    def sides(self, rows):
        """The loss of each kind of error, and the cases that it is among."""
        priced = rows & (self.amount >= 0) & (self.amount < 1e12)
        over, under = rows & (self.flagged > self.truth), priced & (self.flagged < self.truth)
        losses = 5 * self.weight[over].sum(), 0.8 * (self.weight * self.amount)[under].sum()
        return np.array(losses), np.array([self.weight[rows].sum(), self.weight[priced].sum()])

    def check(self, cost, rows, training, their_rows):
        (losses, cases), (usual, their_cases) = self.sides(rows), training.sides(their_rows)
        assert list(cost.by_error.values()) == pytest.approx(losses, rel=1e-9)
        assert cost.reference_loss == pytest.approx(usual @ (cases / their_cases), rel=1e-9)
        assert cost.excess == pytest.approx(losses.sum() - cost.reference_loss)
        assert cost.intervals["excess"][0] < cost.excess < cost.intervals["excess"][1]


def trained(is_weighted=False, amounts=("amount",), **settings):
    training = Cases(Traffic.of(999, 10, 800), is_weighted)
    fields = {"weight": "w"} if is_weighted else {}
    columns = training.traffic.columns()
    spec = spec_for(columns, segments=["country"], fields=fields, **{"cost": COST} | settings)
    rows = rows_of(training.traffic.times, columns | training.extra | {"@label": flags(training.truth)})
    reference = with_baseline(spec.reference, lambda: [rows], spec.settings.performance, amounts=amounts)
    return ModelSpec("model", spec.settings, reference).without_idle_settings(), training


def with_cost(spec, cost, **changes):
    settings = ModelSettings.model_validate(spec.settings.model_dump(mode="json") | {"cost": cost} | changes)
    return replace(spec, settings=settings)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_loss_by_window_and_segment_with_bad_amounts_and_corrected_labels(is_weighted):
    spec, training = trained(is_weighted, labels=LABELS)
    live = Cases(Traffic.of(1, 2, 600), is_weighted)
    live.amount[:4] = np.nan, -20, 1e30, np.inf
    times, everything = live.traffic.times, np.ones(len(live.truth), bool)
    # Every label is first told wrongly.
    ids, told = np.tile(hashed(np.arange(len(times))), 2), np.r_[1 - live.truth, live.truth]
    labels = rows_of(np.r_[times + HOUR, times + 9 * HOUR], {"@id": ids, "@label": flags(told)})
    reports = []
    for size in (5000, 500):
        events, _ = streams(spec, live.traffic, live.truth, live.extra, sizes=(size, size))
        reports.append(Reporter(replay(spec, events, in_chunks(labels, size)), "model").report())
    assert reports[0].labels == reports[1].labels
    window = reports[0].labels.windows["7d"]
    live.check(window.overall.cost, everything, training, training.traffic.country >= 0)
    live.check(
        window.segments["country=fr"].cost, live.traffic.country == 1, training, training.traffic.country == 1
    )
    assert (window.overall.cost.unpriced, window.overall.labelled) == (4, len(times))
    assert window.overall.accuracy == pytest.approx(
        accuracy_score(live.truth, live.flagged, sample_weight=live.weight)
    )
    short = reports[0].windows["24h"]
    live.check(
        short.performance.cost,
        (times >= short.start) & (times < short.end),
        training,
        training.traffic.country >= 0,
    )


def with_doubtful_cases(days, is_weighted=False):
    """On the second day the cases lie near the threshold, where the model errs most."""
    traffic = Traffic.of(2, days, 2400)
    bad = traffic.between(1, 2)
    traffic.x[bad] = traffic.random.normal(0.5, 0.05, bad.sum())
    traffic.logit = 2 * traffic.x - 1
    return Cases(traffic, is_weighted)


def test_an_incident_is_first_guessed_at_and_then_measured():
    (spec, training), live = trained(labels=LABELS), with_doubtful_cases(2.5)
    costs = []
    for labelled in (slice(0), slice(3600), slice(None)):
        store = replay(spec, *streams(spec, live.traffic, live.truth, live.extra, labelled))
        incident = all_incidents(Transaction(store, "model"))[0]
        cost, times = incident.cost, live.traffic.times
        during = (times >= cost.start) & (times < cost.end)
        assert cost.start <= incident.onset < cost.start + HOUR
        assert cost.predictions == during.sum()
        assert f"from {written(cost.start, 'UTC')} to {written(cost.end, 'UTC')}" in cost.summary
        if cost.loss is not None:
            known = np.isin(np.arange(len(times)), np.arange(len(times))[labelled])
            live.check(cost, during & known, training, training.traffic.country >= 0)
            assert f"cost {cost.loss:,.0f} EUR, which is {cost.excess:,.0f} EUR more" in cost.summary
        costs.append(cost)
    guessed, partly, measured = costs
    assert guessed.loss is None
    assert re.fullmatch(r"A guess .* may cost about [\d,]+00 EUR more than .*", guessed.summary)
    assert f"{partly.labelled:,} of the" in partly.summary
    assert ("guess" in partly.summary, "guess" in measured.summary) == (True, False)
    assert 0 < measured.intervals["excess"][0] < guessed.estimated_excess < measured.intervals["excess"][1]
    opened = next(read(store, ["model"], LogFilter(["opened"])))
    assert opened.cost == measured


@pytest.mark.parametrize("stuck_at", [-9, 9])
def test_the_guess_for_a_defect_that_makes_the_model_sure_of_itself_is_borne_out(stuck_at):
    (spec, _), traffic = trained(labels=LABELS), Traffic.of(4, 1, 2400)
    traffic.x[traffic.after(0.25)] = stuck_at
    live = Cases(traffic)
    store = replay(spec, *streams(spec, traffic, live.truth, live.extra, slice(0)))
    incident = all_incidents(Transaction(store, "model"))[0]
    assert incident.cause == "defect"
    losses, _ = live.sides(traffic.times >= incident.cost.start)
    assert incident.cost.estimated_loss == pytest.approx(losses.sum(), rel=0.1)
    window = Reporter(store, "model").report().labels.windows["7d"].overall.cost
    assert window.estimated_loss == pytest.approx(live.sides(traffic.times > 0)[0].sum(), rel=0.1)


def test_past_the_cap_totals_are_scaled_up_and_a_retraining_keeps_them():
    (spec, _), live = trained(labels=LABELS | {"cap": 2000}), with_doubtful_cases(3)
    store, times = open_store(":memory:", "test"), live.traffic.times
    run = Replay(deploy_spec(store, spec)[0], store)
    run.feed(*streams(spec, live.traffic, live.truth, live.extra, sizes=(600, 600)))
    run.evaluate(finishing=True)
    report, incident = Reporter(store, "model").report(), all_incidents(Transaction(store, "model"))[0].cost
    week, day = report.labels.windows["7d"].overall, report.windows["24h"]
    assert week.labelled < 0.6 * len(times)
    assert "scaled up to all traffic, cost about" in incident.summary
    for cost, start, end in [
        (week.cost, START, np.inf),
        (day.performance.cost, day.start, day.end),
        (incident, incident.start, incident.end),
    ]:
        losses, cases = live.sides((times >= start) & (times < end))
        assert cost.is_scaled
        assert cost.intervals["loss"][0] < losses.sum() < cost.intervals["loss"][1]
        assert cost.loss / cost.loss_per_case == pytest.approx(cases[0], rel=0.1)
    deploy_spec(store, trained(is_weighted=True, labels=LABELS | {"cap": 2000})[0])
    assert Reporter(store, "model").report().labels.earlier[0].overall.cost.loss == week.cost.loss


def test_a_loss_that_would_give_away_a_few_amounts_is_withheld():
    (spec, _), live = trained(), Cases(Traffic.of(5, 1, 600))
    missed = np.flatnonzero(live.flagged < live.truth)
    for errors in (1, 19, 20):
        truth = live.truth.copy()
        truth[missed[errors:]] = 0
        store = replay(spec, *streams(spec, live.traffic, truth, live.extra))
        cost = Reporter(store, "model").report().labels.windows["7d"].overall.cost
        assert cost.is_withheld == (cost.loss is None) == (not cost.by_error) == (errors < 20)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_an_incident_that_a_retraining_ends_keeps_its_cost_as_labels_come(is_weighted):
    (spec, training), live = trained(is_weighted, labels=LABELS), with_doubtful_cases(1.5, is_weighted)
    store = open_store(":memory:", "test")
    events, labels = streams(spec, live.traffic, live.truth, live.extra, delay=48 * HOUR)
    Replay(deploy_spec(store, spec)[0], store).feed(events)
    run = Replay(deploy_spec(store, trained(not is_weighted, labels=LABELS)[0])[0], store)
    assert all_incidents(Transaction(store, "model"))[0].cost.estimated_excess > 0
    run.feed([], labels)
    cost, times = all_incidents(Transaction(store, "model"))[0].cost, live.traffic.times
    live.check(cost, (times >= cost.start) & (times < cost.end), training, training.traffic.country >= 0)


def test_an_open_incident_and_its_cost_are_in_status_the_metrics_and_the_page():
    spec, _ = trained(cost=COST | {"unit": "<b>"})
    live = with_doubtful_cases(1.5)
    store = replay(spec, *streams(spec, live.traffic, live.truth, live.extra))
    reporter = Reporter(store, "model")
    report = reporter.report()
    incident, overall = report.incidents[0], report.labels.windows["7d"].overall.cost
    view = ModelView(report, settings=spec.settings)
    named = {own.name: own.labels for section in SECTIONS.values() for own in section}
    found = scraped(Snapshot({"model": view}, {"model": {}})).samples
    samples = {(s.name, *map(s.labels.get, named[s.name])): s.value for s in found}
    assert samples["driftgauge_incident_cost", "model", incident.id, "<b>", "excess"] == incident.cost.excess
    assert samples["driftgauge_cost", "model", "7d", "all", "loss"] == overall.loss
    assert (
        samples["driftgauge_cost_bound", "model", "7d", "all", "excess", "lower"]
        == overall.intervals["excess"][0]
    )
    assert ("driftgauge_cost", "model", "7d", "country=de", "excess") in samples
    console = Console(width=400, record=True, file=StringIO())
    console.print(status_tables("model", report))
    page = model_result("", spec, store, reporter, report, str)._repr_html_()
    for text in (console.export_text(), unescape(unescape(page))):
        assert incident.cost.summary in text
        assert f"{overall.excess:+,.0f} <b>" in text
    assert f"{overall.excess:+,.0f} <b>" not in page


def test_an_old_incident_keeps_its_cost_once_the_steps_are_let_go_of(monkeypatch):
    monkeypatch.setattr("consumer.alerts.performance._STEPS_KEPT", (1, 1))
    (spec, training), live = trained(), with_doubtful_cases(3)
    traffic = live.traffic
    run = Replay(spec, open_store(":memory:", "test"))
    run.feed(*streams(spec, traffic, live.truth, live.extra))
    run.evaluate(finishing=True)
    cost = all_incidents(Transaction(run.store, "model"))[0].cost
    assert (cost.start - START) % (6 * HOUR) == (cost.end - START) % (6 * HOUR) == 0
    during = (traffic.times >= cost.start) & (traffic.times < cost.end)
    live.check(cost, during, training, training.traffic.country >= 0)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_other_costs_lose_no_pending_label_and_are_no_retraining(is_weighted):
    constant = COST | {"false_negative": 50}
    first, training = trained(is_weighted, (), cost=constant, labels=LABELS)
    live, store = Cases(Traffic.of(3, 2, 1000), is_weighted), open_store(":memory:", "test")
    events, labels = streams(first, live.traffic, live.truth, live.extra, sizes=(1000, 600))
    Replay(first, store).feed(events[:1], labels[:1])

    dearer, _ = deploy_spec(store, with_cost(first, constant | {"false_positive": 9}))
    assert dearer.generation == ""
    cost = Reporter(store, "model").report().labels.windows["7d"].overall.cost
    assert cost.by_error["false_positive"] == pytest.approx(
        9 * live.weight[:600] @ (live.flagged > live.truth)[:600]
    )

    run = Replay(deploy_spec(store, trained(is_weighted, labels=LABELS)[0])[0], store)
    run.feed(events[1:], labels[1:])
    run.evaluate(finishing=True)
    report = Reporter(store, "model").report().labels
    overall, live.amount[:1000] = report.windows["7d"].overall, np.nan
    assert (report.earlier, overall.labelled, overall.cost.unpriced) == ([], 2000, 1000)
    live.check(overall.cost, live.traffic.country >= 0, training, training.traffic.country >= 0)


def test_costs_that_the_reference_cannot_give_are_refused_with_the_way_forward():
    spec, _ = trained()
    for cost, changes, message in [
        (COST | {"false_positive": "fee"}, {}, "built without 'fee'; run `driftgauge reference build DATA`"),
        ({"over": 1, "under": 2}, {}, "cost.over is for a regression task, and this is a binary one"),
        (COST, {"fields": {"label": "label", "weight": "w"}}, "built without weights"),
    ]:
        with pytest.raises(InputError, match=message):
            with_cost(spec, cost, **changes).without_idle_settings()


@pytest.mark.parametrize("wrong", [-1, "-1", "1,5", "", "a * b", "2 *", True, float("nan"), 1e30, None])
def test_what_is_no_cost_is_refused(wrong):
    with pytest.raises(ValueError, match="cost"):
        ModelSettings.model_validate({"reference": "", "cost": COST | {"false_positive": wrong}})
