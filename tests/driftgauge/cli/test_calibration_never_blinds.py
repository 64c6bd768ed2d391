"""Whatever happened in the history, and whatever was promoted, the next fault is caught."""

from dataclasses import replace

import numpy as np
import pytest

from consumer.alerts.learning.goal import carried
from consumer.alerts.thresholds import Thresholds
from consumer.decode.rows import Side
from consumer.outputs.reports.incidents import all_incidents
from consumer.runtime.replay import replay
from consumer.state import monitoring_log
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, HOUR
from driftgauge.reference.calibrate import from_counters
from driftgauge.reference.learning import calibrated
from driftgauge.reference.lifecycle import put_in_force
from driftgauge.reference.promotion import Period, promoted
from sketches.columns import take
from sketches.reference import Origin
from tests.consumer.alerts.traffic import (
    MONDAY,
    alerts_of,
    buckets_of,
    calibrate,
    day_and_night,
    pages,
    rows_of,
    spec_for,
)

TIMES = day_and_night(MONDAY, 21, per_hour=150, seed=0)
DAYS = (TIMES - MONDAY) / DAY
SETTINGS = {"bucket": "1h", "windows": ["6h", "24h"], "fields": {"timestamp": "ts"}}


def traffic(seed, shift=0.0):
    random = np.random.default_rng(seed)
    return {"x": random.normal(0.6 * np.sin(2 * np.pi * DAYS) + shift), "y": random.normal(size=len(DAYS))}


PLAIN = spec_for(traffic(0), **SETTINGS)
CLEAN = calibrated(PLAIN, [rows_of(TIMES, traffic(0))])
SPEC = replace(PLAIN, reference=CLEAN.reference)


def hours_to_page(spec, columns):
    """For a fault that begins on the fourth day, at ten. Nothing else may be raised."""
    alerts = alerts_of(spec, TIMES[DAYS < 6], take(columns, DAYS < 6))
    assert min(alert.fired_at for alert in alerts) > MONDAY + 82 * HOUR
    return (pages(alerts)[0].fired_at - MONDAY) // HOUR - 82


IS_FAULTY = DAYS >= 82 / 24


@pytest.fixture
def promoted_store():
    """A shift on day 12 has paged, and the last week is accepted."""
    store = replay(SPEC, [rows_of(TIMES, traffic(1, 0.8 * (DAYS >= 12)))])
    reference, text = promoted(None, Transaction(store, "m"), Period(length=7 * DAY), rebuild=False)
    put_in_force(store, "m", None, reference, text, "ana")
    return store, reference


def test_after_a_promotion_reversing_the_shift_pages_with_or_without_calibrate(promoted_store):
    store, alone = promoted_store
    again = from_counters(store, "m", SPEC.settings, [])
    assert again.summary.features["x"].shift_sd < 0.3 and again.summary.left_out == []
    before = hours_to_page(SPEC, traffic(2, -0.8 * IS_FAULTY))
    for reference in (alone, again.reference):
        assert hours_to_page(replace(SPEC, reference=reference), traffic(2, 0.8 * ~IS_FAULTY)) <= before + 1


def test_new_bins_of_one_afternoon_stay_calibrated_and_as_sensitive():
    rows = (DAYS > 8.5) & (DAYS < 8.9)
    period = Origin(first_time=MONDAY + int(8.5 * DAY), last_time=MONDAY + int(8.9 * DAY))
    new = replace(spec_for(take(traffic(3, 50), rows)).reference, origin=period)
    spec = replace(SPEC, reference=replace(new, calibration=carried(SPEC.calibration, new).to_document()))
    assert Thresholds(spec).normal.calibrated.all()
    before = hours_to_page(SPEC, traffic(2, 0.8 * IS_FAULTY))
    assert hours_to_page(spec, traffic(2, 50 + 0.8 * IS_FAULTY)) <= before + 2


def test_a_chart_that_a_new_reference_makes_possible_has_a_learned_threshold():
    """A bin that has grown can fall further. Chance alone is too low a bar for one that fills by the hour."""
    clock = {"hour": 24 * (DAYS % 1)}
    old = calibrate(spec_for(clock, **SETTINGS), TIMES, clock)
    kept = (clock["hour"] > 12) | (np.arange(len(TIMES)) % 2 == 0)
    counts = buckets_of(old, TIMES[kept], take(clock, kept))
    new = replace(old.reference, baseline=counts.total(counts.first, counts.first + len(counts.held)))
    before, normal = old.calibration.normal, carried(old.calibration, new).normal
    charts = normal.design(np.zeros(normal.indicators.cells))
    at = charts.indicator, charts.side, charts.gap
    assert not before.peaks[at].all() and normal.peaks[at].all()


def test_stored_incidents_are_left_out_until_they_are_judged_noise():
    columns = traffic(4)
    columns["y"][(DAYS > 9) & (DAYS < 10.5) & (np.arange(len(DAYS)) % 5 < 3)] = np.nan
    store = replay(SPEC, [rows_of(TIMES, columns)])
    [incident] = all_incidents(Transaction(store, "m"))
    summary = from_counters(store, "m", SPEC.settings, []).summary
    assert [(part.feature, part.incident) for part in summary.left_out] == [("y", incident.id)]
    assert f"left out: {incident.id} in y from 1" in summary.notes[0]
    assert summary.features["y"].red == 0.25 and summary.features["y"].missing_share < 0.05
    transact(store, "m", lambda t: monitoring_log.record_disposition(t, incident.id, "noise", "", "ana"))
    assert from_counters(store, "m", SPEC.settings, []).summary.features["y"].red > 5


@pytest.mark.parametrize(("start", "stop", "shift"), [(9.4, 9.5, 3), (9, 10, 0.6), (8, 13, 0.5)])
def test_an_incident_in_a_file_is_found_and_teaches_nothing(start, stop, shift):
    summary = calibrated(PLAIN, [rows_of(TIMES, traffic(0, shift * (start < DAYS) * (stop > DAYS)))]).summary
    [found] = summary.left_out
    assert (found.feature, found.start, found.end) == (
        "x",
        MONDAY + int(start) * DAY,
        MONDAY + np.ceil(stop) * DAY,
    )
    assert summary.features["x"].shift_sd == pytest.approx(CLEAN.summary.features["x"].shift_sd, rel=0.15)


def test_a_weekend_is_no_incident():
    assert calibrated(PLAIN, [rows_of(TIMES, traffic(0, 2.0 * (DAYS % 7 >= 5)))]).summary.left_out == []


def test_rows_of_another_model_teach_nothing():
    other = rows_of(TIMES, traffic(5, 3))
    other.sides[:] = Side.FILTERED
    assert calibrated(PLAIN, [rows_of(TIMES, traffic(0)), other]).reference.id == CLEAN.reference.id
    assert calibrate(PLAIN, TIMES, traffic(5, 3)).reference.id != CLEAN.reference.id
