"""Labels that are pending when something changes join as if nothing had."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

from consumer.changes.sweep import sweep
from consumer.runtime.replay import Replay
from consumer.store.connect import open_store
from consumer.store.transaction import transact
from consumer.times import DAY, wall_clock
from tests.changes import deploy_spec
from tests.consumer.labels.world import START, Traffic, flags, hashed, in_chunks, results, rows_of, usual_spec

TRAFFIC = Traffic.of(1, 12, 1000)
TRUTH, IDS = TRAFFIC.outcomes(), hashed(np.arange(12_000))
EVENTS = rows_of(TRAFFIC.times, TRAFFIC.columns() | {"@id": IDS})
LABELS = rows_of(TRAFFIC.times + 4 * DAY, {"@id": IDS, "@label": flags(TRUTH)})
USUAL = {"labels": {}, "segments": ["country"], "performance": {"windows": ["30d"]}}


def changed(**settings):
    usual = usual_spec(**USUAL)
    return replace(usual, settings=usual_spec(3000, **USUAL | settings).settings)


def run(*specs):
    """The first spec for six days, any others for no time, and the last for the rest."""
    store = open_store(":memory:", "test")
    for days, deployed in ((range(6), specs[:1]), (range(6, 17), specs[1:])):
        for spec in deployed:
            in_force, _ = deploy_spec(store, spec)
            # Whatever is shared with an earlier generation has to outlive it.
            age = 20 * DAY * (spec is specs[-1])
            transact(store, "model", lambda transaction, age=age: sweep(transaction, wall_clock() + age))
        replay = Replay(in_force, store)
        replay.feed(
            *(in_chunks(r.take(np.isin((r.times - START) // DAY, days)), 500) for r in (EVENTS, LABELS))
        )
    replay.evaluate(finishing=True)
    return results(store)


@pytest.mark.parametrize(
    "settings",
    [
        {"segments": []},
        {"bucket": "2h"},
        {"ignore": ["other"]},
        {"performance": {"windows": ["30d"], "step": "2h"}},
    ],
    ids=str,
)
def test_a_change_that_stays_gives_the_performance_of_settings_that_always_were(settings):
    (report, alerts), (always, _) = run(changed(), changed(**settings)), run(changed(**settings))
    assert report.labels.totals["joined"] == 12_000
    assert report.labels.totals == always.labels.totals
    assert report.labels.windows == always.labels.windows
    assert alerts == []


@pytest.mark.parametrize("settings", [{"segments": []}, {"labels": {"horizon": "30m"}}], ids=str)
def test_a_change_that_is_reverted_leaves_no_trace(settings):
    assert run(changed(), changed(**settings), changed())[0].labels == run(changed())[0].labels


def test_a_shorter_horizon_waits_for_its_grace():
    store = open_store(":memory:", "test")
    Replay(changed(), store).feed(in_chunks(EVENTS.take(slice(3000))))
    replay = Replay(deploy_spec(store, changed(labels={"horizon": "30m"}))[0], store)
    replay.feed(in_chunks(EVENTS.take(slice(3000, None))), in_chunks(LABELS))
    replay.evaluate(finishing=True)
    assert results(store)[0].labels.totals["joined"] == 12_000


def test_a_label_is_scored_against_the_model_that_made_its_prediction():
    report, _ = run(changed(), usual_spec(5000, **USUAL))
    (earlier,), current = report.labels.earlier, report.labels.windows["30d"].overall
    is_right, later = TRAFFIC.columns()["score"] >= 0.5, TRAFFIC.after(6)
    assert earlier.reference_id == changed().reference.id
    assert (earlier.overall.labelled, current.labelled) == ((~later).sum(), later.sum())
    assert earlier.overall.accuracy == pytest.approx(accuracy_score(TRUTH[~later], is_right[~later]))
    assert current.accuracy == pytest.approx(accuracy_score(TRUTH[later], is_right[later]))


def test_labels_that_stay_away_are_one_alert_through_a_retraining():
    store, labels = open_store(":memory:", "test"), LABELS.take(np.arange(1000))
    for days, spec in ((range(11), changed()), (range(11, 12), usual_spec(3000, **USUAL))):
        replay = Replay(deploy_spec(store, spec)[0], store)
        replay.feed(*([r.take(np.isin((r.times - START) // DAY, days))] for r in (EVENTS, labels)))
        replay.evaluate(finishing=True)
    (alert,) = [alert for alert in results(store)[1] if alert.detector == "missing_labels"]
    assert (alert.fired_at <= START + 11 * DAY, alert.resolved_at) == (True, None)
