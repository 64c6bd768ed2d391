"""Backlogs of events that have no time of their own."""

from functools import cache

import numpy as np
import pytest

from consumer.times import DAY, HOUR, MINUTE
from driftgauge.analysis.simulation import Simulation
from tests.consumer.alerts.traffic import (
    MONDAY,
    alerts_of,
    buckets_of,
    calibrate,
    day_and_night,
    pages,
    payments,
    spec_for,
    with_settings,
)

SWING = 1.0
"""`daily` is highest at 06:00 and lowest at 18:00."""
PAST = day_and_night(MONDAY, 28, per_hour=200, seed=0)
HISTORY = payments(PAST, 0, SWING)
TODAY = MONDAY + 28 * DAY
THREE_DAYS = day_and_night(TODAY - 3 * DAY, 3, per_hour=200, seed=1)
MORNING = THREE_DAYS[(THREE_DAYS >= TODAY - 20 * HOUR) & (THREE_DAYS < TODAY - 13 * HOUR)]
EVENING = TODAY + 18 * HOUR


@cache
def model(bucket, is_calibrated=True):
    spec = spec_for(HISTORY, bucket=bucket, windows=["1h", "24h"], segments=["country"])
    return calibrate(spec, PAST, HISTORY) if is_calibrated else spec


def flushed(happened, over, at=EVENING):
    return at + np.arange(len(happened)) * over // len(happened)


def drift(alerts):
    return [alert for alert in alerts if alert.detector != "volume"]


@pytest.mark.parametrize("bucket", ["1m", "10m", "1h"])
@pytest.mark.parametrize(
    ("happened", "over"),
    [
        (THREE_DAYS, 1),
        (THREE_DAYS, 5 * MINUTE),
        (THREE_DAYS, 3 * HOUR + MINUTE),
        (MORNING, 1),
        (MORNING, 30 * MINUTE),
    ],
)
def test_a_healthy_backlog_amid_live_traffic_raises_no_drift_alert(bucket, happened, over):
    live = day_and_night(TODAY, 2, per_hour=200, seed=2)
    live = live[(live > EVENING - 2 * HOUR) & (live < EVENING + 16 * HOUR)]
    arrived = np.r_[live, flushed(happened, over)]
    order = np.argsort(arrived, kind="stable")
    alerts = alerts_of(model(bucket), arrived[order], payments(np.r_[live, happened][order], 3, SWING))
    assert (drift(alerts), pages(alerts)) == ([], [])


def test_a_busy_morning_that_fills_the_longest_window_raises_no_drift_alert():
    happened = np.repeat(MORNING, 4)
    alerts = alerts_of(model("10m"), flushed(happened, 1), payments(happened, 3, SWING), quiet_after=DAY)
    assert drift(alerts) == []


@pytest.mark.parametrize(("bucket", "over"), [("1m", 1), ("1m", 10 * MINUTE), ("1h", 1), ("1h", 3 * HOUR)])
def test_an_uncalibrated_model_is_not_paged_by_healthy_days(bucket, over):
    columns = payments(THREE_DAYS, 3, SWING)
    assert not pages(
        alerts_of(model(bucket, False), flushed(THREE_DAYS, over), columns, quiet_after=13 * HOUR)
    )


@pytest.mark.parametrize(("bucket", "over"), [("1m", 1), ("1m", 10 * MINUTE), ("10m", 1), ("1h", 1)])
@pytest.mark.parametrize(("feature", "change"), [("a", 0.4), ("daily", -1.0), ("b", np.nan)])
def test_a_fault_in_a_backlog_pages_with_no_further_bucket(bucket, over, feature, change):
    columns = payments(THREE_DAYS, 3, SWING)
    columns[feature] += change
    [page] = pages(alerts_of(model(bucket), flushed(THREE_DAYS, over), columns))
    assert (page.feature, page.segment) == (feature, "all")
    assert "also moved" not in page.summary


@pytest.mark.parametrize(("change", "severity"), [(1.2, "yellow"), (np.nan, "red")])
def test_an_uncalibrated_model_judges_a_backlog_in_one_bucket(change, severity):
    columns = payments(THREE_DAYS, 3, SWING)
    columns["a"] += change
    alerts = alerts_of(model("1m", False), flushed(THREE_DAYS, 1), columns)
    assert (alerts[0].feature, alerts[0].severity) == ("a", severity)


def test_one_odd_minute_of_ordinary_traffic_is_still_a_glitch():
    times = day_and_night(TODAY, 1, per_hour=6000, seed=2)
    columns = payments(times, 2)
    columns["a"][times // MINUTE == (TODAY + 12 * HOUR) // MINUTE] += 2
    assert alerts_of(spec_for(payments(PAST, 0)), times, columns) == []


@pytest.mark.parametrize("habit", ["tenfold traffic", "hourly batches"])
def test_what_lasts_is_no_burst_and_blinds_nothing(habit):
    """The evening takes on the values of noon, which a burst could have."""
    happened = day_and_night(TODAY, 2, per_hour=2000 if habit == "tenfold traffic" else 200, seed=2)
    arrived = happened if habit == "tenfold traffic" else happened // HOUR * HOUR
    columns, onset = payments(happened, 2, SWING), TODAY + DAY + 15 * HOUR
    columns["daily"][happened >= onset] += 1
    [page] = pages(drift(alerts_of(model("10m"), arrived, columns)))
    assert page.feature == "daily"
    assert onset < page.fired_at <= onset + 5 * HOUR


@pytest.mark.parametrize("bucket", ["1m", "1h"])
def test_a_sudden_tenfold_rise_raises_no_drift_alert(bucket):
    times = day_and_night(TODAY, 1, per_hour=2000, seed=2)
    assert drift(alerts_of(model(bucket), times, payments(times, 2, SWING))) == []


def test_events_with_timestamps_are_taken_at_their_word():
    spec = with_settings(model("1h"), fields={"timestamp": "ts"})
    [page] = pages(alerts_of(spec, flushed(THREE_DAYS, 1), payments(THREE_DAYS, 3, SWING)))
    assert page.feature == "daily"


def test_any_cut_into_spans_finds_the_same_bursts():
    live = day_and_night(TODAY, 2, per_hour=1000, seed=2)
    arrived = np.r_[live, flushed(THREE_DAYS, 15 * MINUTE, EVENING + DAY)]
    order = np.argsort(arrived, kind="stable")
    columns = payments(np.r_[live, THREE_DAYS][order], 3, SWING)
    columns["a"][order >= len(live)] += 1
    buckets, outcomes = buckets_of(model("10m"), arrived[order], columns), []
    for length in (1, 7, 256):
        simulation = Simulation(model("10m"), buckets.first)
        while simulation.closed < buckets.first + 280:
            simulation.run(buckets, min(simulation.closed + length, buckets.first + 280))
        outcomes.append((simulation.saved, simulation.tracker.changes))
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert drift(outcomes[0][1])
