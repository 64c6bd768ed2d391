"""Buckets of several hours, on a model with a daily pattern."""

from dataclasses import replace

import numpy as np
import pytest

from consumer.alerts.thresholds import Thresholds
from consumer.runtime.replay import replay
from consumer.times import DAY, HOUR
from driftgauge.reference.calibrate import from_counters
from tests.consumer.alerts.traffic import (
    MONDAY,
    alerts_of,
    calibrate,
    day_and_night,
    pages,
    payments,
    rows_of,
    spec_for,
    with_settings,
)


def traffic(start, days, seed):
    times = day_and_night(start, days, per_hour=100, seed=seed)
    return times, {"daily": payments(times, seed, swing=1.5)["daily"]}


PAST = traffic(MONDAY, 21, seed=0)
LIVE = traffic(MONDAY + 21 * DAY, 7, seed=1)
PLAIN = spec_for(PAST[1], bucket="1h", windows=["24h"], fields={"timestamp": "ts"})


@pytest.fixture(scope="module")
def hourly():
    return calibrate(PLAIN, *PAST)


@pytest.fixture(scope="module")
def on_counters():
    spec = with_settings(PLAIN, bucket="6h")
    return from_counters(replay(spec, [rows_of(*PAST)]), "m", spec.settings, [])


@pytest.mark.parametrize("bucket", ["90m", "3h", "6h", "24h"])
def test_a_longer_bucket_needs_no_new_calibration(hourly, bucket):
    spec, (times, columns) = with_settings(hourly, bucket=bucket), LIVE
    assert alerts_of(spec, times, columns) == []
    assert pages(alerts_of(spec, times, {"daily": columns["daily"] + (times > times[0] + 3 * DAY)}))


def test_a_bucket_expects_the_events_of_the_hours_that_it_covers(hourly):
    hours = Thresholds(hourly).expected_events(0, 24)
    expected = Thresholds(with_settings(hourly, bucket="90m")).expected_events(0, 16)
    assert expected == pytest.approx(np.repeat(hours / 2, 2).reshape(16, 3).sum(axis=1))


def test_a_file_teaches_the_hours_whatever_the_bucket(hourly):
    normal = calibrate(with_settings(PLAIN, bucket="6h"), *PAST).calibration.normal
    assert np.array_equal(normal.pattern, hourly.calibration.normal.pattern)


@pytest.mark.parametrize("bucket", ["6h", "12h"])
def test_a_pattern_learned_on_long_buckets_is_not_read_as_hourly(on_counters, bucket):
    spec = with_settings(replace(PLAIN, reference=on_counters.reference), bucket=bucket)
    assert spec.calibration.normal.resolution == 6 * HOUR
    assert alerts_of(spec, *LIVE) == []


def test_learning_on_long_buckets_warns_that_the_hours_are_hidden(on_counters):
    assert any("counters of 6h do not show the hours" in text for text in on_counters.summary.warnings)
