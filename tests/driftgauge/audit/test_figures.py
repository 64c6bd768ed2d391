"""Every figure of a report, worked out again from the raw events, after all that a quarter may bring."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from consumer.changes.sweep import sweep
from consumer.decode.rows import Rejection
from consumer.state import in_force
from consumer.store.connect import open_store
from consumer.store.transaction import transact
from consumer.times import DAY, HOUR
from tests.consumer.labels.world import (
    COUNTRIES,
    START,
    Traffic,
    flags,
    hashed,
    rows_of,
    usual_spec,
)
from tests.driftgauge.audit.watched import Watched

ZONE = "America/New_York"
USUAL = {"labels": {}, "segments": ["country"], "timezone": ZONE, "contracts": {"other": {"max": 2}}}
USUAL["cost"] = {"false_positive": 1, "false_negative": 5}
FIRST, RETRAINED = usual_spec(3000, **USUAL), usual_spec(4000, **USUAL)
RETRAINING = START + 7 * DAY + 90 * 60_000

TRAFFIC = Traffic.of(1, 10, 2000)
TRAFFIC.other[TRAFFIC.between(2, 4) & (TRAFFIC.country == 1)] += 1.5
TRAFFIC.times[9000:9003] -= 3 * DAY  # They come late.
TRUTH, IDS, COLUMNS = TRAFFIC.outcomes(), hashed(np.arange(20_000)), TRAFFIC.columns()
IS_KEPT, HAS_LABEL = np.arange(20_000) % 997 != 500, np.arange(20_000) % 5 > 0
EVENTS = replace(
    rows_of(TRAFFIC.times, COLUMNS | {"@id": IDS}),
    rejections=[Rejection(offset, "not_json") for offset in np.flatnonzero(~IS_KEPT).tolist()],
)
LABELS = rows_of(
    np.maximum.accumulate(TRAFFIC.times)[HAS_LABEL] + DAY,
    {"@id": IDS[HAS_LABEL], "@label": flags(TRUTH[HAS_LABEL])},
)
DATES = np.array([datetime.fromtimestamp(time / 1000, ZoneInfo(ZONE)).date() for time in TRAFFIC.times])
SERVED_BY = {
    FIRST: IS_KEPT & (TRAFFIC.times < RETRAINING),
    RETRAINED: IS_KEPT & (TRAFFIC.times >= RETRAINING),
}


def changed(**settings):
    return replace(FIRST, settings=usual_spec(3000, **USUAL | settings).settings)


@pytest.fixture(scope="module")
def model():
    steps = [
        (1.3, changed(thresholds={"red": 0.3})),
        (2.6, changed(ignore=["x"])),
        (3.4, changed(thresholds={"red": 0.3})),  # Going back reads those days again.
        (5.2, changed(contracts={"other": {"max": 2}, "x": {"min": -9}})),  # So does a refill.
    ]
    with Watched(open_store(":memory:", "test"), FIRST, EVENTS, LABELS, START) as model:
        for day, spec in steps:
            model.run_until(START + round(day * DAY))
            model.deploy(spec)
        model.run_until(RETRAINING)
        model.deploy(RETRAINED)
        model.run_until(START + 12 * DAY, finishing=True)
        assert len(in_force.require(model.transaction()).generations) == 4
        transact(model.store, "model", lambda transaction: sweep(transaction, model.now + 399 * DAY))
        assert len(in_force.require(model.transaction()).generations) == 1
        yield model


@pytest.fixture(scope="module")
def report(model):
    return model.report(START)


def spec_of(found):
    return next(spec for spec in SERVED_BY if spec.reference.id == found.reference_id)


def psi(rows, spec, country=None):
    """On the deciles of the reference's own rows, with its extremes as edges too."""
    usual = Traffic.of(999, 10, spec.reference.baseline.events / 10)
    bins = spec.layout.numeric["other"]
    sides = usual.other[(usual.country == country) | (country is None)], TRAFFIC.other[rows]
    p, q = (
        np.add.reduceat(np.bincount(bins.index(x), minlength=bins.size), bins.coarse_starts) for x in sides
    )
    p, q = p[p + q > 0] / p.sum(), q[p + q > 0] / q.sum()
    return np.sum((q - p) * np.log(q / p)) if (p * q).all() else None


def test_each_message_counts_once_on_its_local_day(report):
    assert {day.day: day.events for day in report.days} == Counter(DATES[IS_KEPT])
    rejected = {day.day: day.rejected["not_json"] for day in report.days if day.rejected}
    assert rejected == Counter(DATES[~IS_KEPT])
    assert {day.day: day.late for day in report.days if day.late} == Counter(DATES[9000:9003])
    assert (report.events, report.rejected, report.lacks) == (19_980, {"not_json": 20}, [])
    assert all(sum(own.events for own in day.drift) == day.events for day in report.days)


def test_drift_and_contracts_are_those_of_the_raw_events(report):
    checked, slices = 0, set()
    for day in (day for day in report.days if day.day != DATES[TRAFFIC.after(5.2).argmax()]):
        for found in day.drift:
            rows = SERVED_BY[spec := spec_of(found)] & (day.day == DATES)
            assert found.contracts["other"].violations == (TRAFFIC.other[rows] > 2).sum()
            if (expected := psi(rows, spec)) is not None:
                assert found.features["other"].psi == pytest.approx(expected)
                checked += 1
            for name, features in found.segments.items():
                country = COUNTRIES.index(name.removeprefix("country="))
                inside = rows & (TRAFFIC.country == country)
                slices.add((name, *features, day.day.day))
                assert features["other"].events == inside.sum()
                assert psi(inside, spec, country) in (None, pytest.approx(features["other"].psi))
    assert checked >= 9
    assert {("country=fr", "other", 3), ("country=fr", "other", 4)} <= slices
    assert {name for name, *_ in slices} == {"country=fr"}


def test_performance_is_that_of_each_models_own_predictions(report):
    def check(found, rows, labelled):
        truth, scores = TRUTH[labelled], COLUMNS["score"][labelled]
        assert (found.labelled, found.coverage) == (len(truth), pytest.approx(len(truth) / rows.sum()))
        assert found.accuracy == pytest.approx(accuracy_score(truth, scores >= 0.5))
        assert found.auc == pytest.approx(roc_auc_score(truth, scores), abs=0.004)
        assert found.cost.loss == pytest.approx(np.where(truth, 5, 1)[truth != (scores >= 0.5)].sum())
        assert found.intervals["auc"][0] < found.auc < found.intervals["auc"][1]

    assert list(map(spec_of, report.performance)) == [FIRST, RETRAINED]
    for found in report.performance:
        rows = SERVED_BY[spec_of(found)]
        check(found.overall, rows, rows & HAS_LABEL)
        check(
            found.months[-1].performance,
            *(own & (DATES[-1].replace(day=1) <= DATES) for own in (rows, rows & HAS_LABEL)),
        )
        for day, point in zip(sorted(set(DATES[rows])), found.days, strict=True):
            check(point.performance, rows & (day == DATES), rows & HAS_LABEL & (day == DATES))
        # Labels that come after their model was replaced are in no segment.
        in_time = HAS_LABEL & ((TRAFFIC.times + DAY < RETRAINING) | (TRAFFIC.times >= RETRAINING))
        for country in range(3):
            inside = rows & (TRAFFIC.country == country)
            check(found.segments[f"country={COUNTRIES[country]}"], inside, inside & in_time)


def test_a_shorter_period_has_just_its_days(model, report):
    part = model.report(START + 3 * DAY + 11 * HOUR, START + 5 * DAY + 5 * HOUR)
    assert (part.since, part.until) == (START + 3 * DAY + 5 * HOUR, START + 5 * DAY + 5 * HOUR)
    assert part.days == report.days[4:6]
    assert part.performance[0].days == report.performance[0].days[4:6]


def test_what_was_in_force_is_told_with_its_thresholds_and_contracts(report):
    assert [
        (own.reference.id, own.thresholds[0].psi["24h"]["other"][1], *own.contracts)
        for own in report.in_force
    ][:3] == [
        (FIRST.reference.id, 0.25, "other"),
        (FIRST.reference.id, 0.3, "other"),
        (FIRST.reference.id, 0.25, "other"),
    ]
    assert (len(report.in_force), report.in_force[-1].reference.id) == (5, RETRAINED.reference.id)
    assert report.in_force[-1].since == RETRAINING + 1000
    assert report.in_force[3].thresholds[-1].calibrated
    changes = [entry.text for entry in report.log if entry.kind in ("settings", "reference")]
    assert changes[1].startswith("thresholds.red: 0.25 to 0.3")


def test_past_the_cap_the_loss_is_that_of_all_traffic():
    with Watched(
        open_store(":memory:", "test"), changed(labels={"cap": 3000}), EVENTS, LABELS, START
    ) as model:
        for day in range(1, 6):
            model.run_until(START + day * DAY)
        [found] = model.report(START).performance
    is_known = IS_KEPT & HAS_LABEL & ~TRAFFIC.after(4)
    losses = np.where(TRUTH, 5, 1) * ((COLUMNS["score"] >= 0.5) != TRUTH)
    assert found.overall.labelled < 0.8 * is_known.sum()
    assert found.overall.cost.loss == pytest.approx(losses[is_known].sum(), rel=0.1)
