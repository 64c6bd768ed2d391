"""A version with its own reference is reported apart, also once its records are gone."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

from consumer.changes.sweep import sweep
from consumer.config.columns import VERSION
from consumer.runtime.replay import replay
from consumer.store.transaction import transact
from consumer.times import DAY, iso, wall_clock
from driftgauge.audit.report import model_period
from sketches.columns import Categories
from tests.changes import deploy_spec
from tests.consumer.labels.world import START, Traffic, streams, usual_spec


def test_a_version_has_its_own_drift_and_performance_which_outlive_it():
    traffic, is_second = Traffic.of(1, 2, 3000), np.arange(6000) % 3 == 0
    traffic.logit[is_second] *= -1
    traffic.other[is_second] += 2
    usual, truth = usual_spec(3000, fields={"version": "version"}), traffic.outcomes()
    spec = replace(usual, reference=replace(usual.reference, versions={"v/2": usual_spec(2000).reference}))
    chunks, _ = streams(spec, traffic, truth, {VERSION: Categories(is_second.astype(int), ["v1", "v/2"])})
    store = replay(spec.parts["v/2"], chunks, beside=replay(spec, chunks))
    deploy_spec(store, usual)
    transact(store, "model", lambda transaction: sweep(transaction, wall_clock() + 30 * DAY))
    assert store.keys("model", "version/") == []

    report = model_period(store, "model", iso(START), None, wall_clock())
    assert (report.events, report.lacks) == (6000, [])
    assert report.gaps[0].model_dump() == {
        "kind": "afterwards",
        "start": START,
        "stop": START + 2 * DAY,
        "note": "",
    }
    assert [own.version for own in report.performance] == [None, "v/2"]
    for position, rows in enumerate((~is_second, is_second)):
        drift, overall = [day.drift[position] for day in report.days], report.performance[position].overall
        assert [own.events for own in drift] == [
            (rows & traffic.between(day, day + 1)).sum() for day in (0, 1)
        ]
        assert {own.features["other"].status for own in drift} == {("ok", "red")[position]}
        assert overall.accuracy == pytest.approx(
            accuracy_score(truth[rows], traffic.columns()["score"][rows] >= 0.5)
        )
