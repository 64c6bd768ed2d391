"""The volume detector, tuned and switched off."""

import numpy as np
import pytest
from scipy.stats import poisson

from consumer.alerts.active import ActiveAlerts
from consumer.alerts.drift import DriftPolicy
from consumer.runtime.replay import Replay
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR
from driftgauge.analysis.simulation import Simulation
from sketches.calibration.volume import Volume
from tests.changes import deploy_spec
from tests.consumer.alerts.traffic import (
    MONDAY,
    alerts_of,
    buckets_of,
    calibrate,
    payments,
    rows_of,
    spec_for,
    steady,
    with_settings,
)

PAST = steady(MONDAY, 8 * DAY, per_minute=5)
TODAY = MONDAY + 8 * DAY


def columns(times):
    return {"a": payments(times, 0)["a"]}


def hours(*shares):
    """Traffic at these shares of its pattern, for six hours each."""
    starts = TODAY + 6 * HOUR * np.arange(len(shares))
    parts = zip(starts, shares, strict=True)
    return np.concatenate([np.linspace(t, t + 6 * HOUR, round(1800 * s), False, dtype=int) for t, s in parts])


@pytest.fixture(scope="module")
def spec():
    return calibrate(spec_for(columns(PAST), bucket="10m", windows=["1h", "6h"]), PAST, columns(PAST))


@pytest.mark.parametrize(
    ("share", "volume", "severities"),
    [
        (0.25, {}, {"yellow", "red"}),
        (0.25, {"red_below": 0.1}, {"yellow"}),
        (0.25, {"red_below": "off"}, {"yellow"}),
        (0.25, {"red_below": 0.1, "yellow_below": 0.2}, set()),
        (0.25, "off", set()),
        (0.5, {}, {"yellow"}),
        (0.5, {"red_below": 0.7}, {"yellow", "red"}),
        (1.5, {}, set()),
        (1.5, {"yellow_above": 1.2}, {"yellow"}),
        (3, {"yellow_above": 4}, set()),
    ],
)
def test_the_lines_decide(spec, share, volume, severities):
    times = hours(1, share, share)
    found = {alert.severity for alert in alerts_of(with_settings(spec, volume=volume), times, columns(times))}
    assert found | ({"yellow"} if "red" in found else set()) == severities


def test_steps_are_the_poisson_log_likelihood_ratios_of_the_changes_that_the_lines_stand_for():
    ratios, events = np.array([0.02, 0.8, 6]), np.array([3, 90, 400])
    lines = tuple((ratios - 1) / np.log(ratios))
    steps = Volume(np.zeros(168), np.zeros(3)).steps(events, np.full(3, 100.0), 12, lines)
    evidence = poisson.logpmf(events[:, np.newaxis], 100 * ratios) - poisson.logpmf(
        events[:, np.newaxis], 100
    )
    assert steps == pytest.approx(evidence / 12, rel=1e-5)


def test_calibration_keeps_the_budget_of_a_stricter_line_and_of_the_usual_ones():
    past = hours(*[1] * 8, *[0.87] * 4, *[1] * 32)
    plain, strict = spec_for(columns(PAST), bucket="10m", windows=["1h"]), {"yellow_below": 0.95}

    def learned(volume):
        return calibrate(with_settings(plain, volume=volume), past, columns(past))

    usual = learned({})
    assert alerts_of(with_settings(usual, volume=strict), past, columns(past))
    assert not alerts_of(learned(strict), past, columns(past))
    assert learned("off").reference.id == usual.reference.id
    assert learned({"red_below": 0.1, "yellow_below": 0.2}).reference.id == usual.reference.id


def test_switching_it_off_ends_its_alert_and_keeps_the_pattern(spec):
    times = hours(1, 0.2)
    run, off = Replay(spec), with_settings(spec, volume="off")
    run.feed([rows_of(times, columns(times))])
    assert "volume" in {alert.detector for alert in ActiveAlerts.read(Transaction(run.store, "m")).open}
    deploy_spec(run.store, off)
    Replay(off, run.store).evaluate()
    assert ActiveAlerts.read(Transaction(run.store, "m")).open == []
    assert DriftPolicy(off).expected_events(0, 6) == pytest.approx(300)


def test_switching_it_on_again_brings_no_old_alert_back(spec):
    times = hours(1, 0.2, 0.2, 1)
    buckets = buckets_of(spec, times, columns(times))
    run = Simulation(spec, buckets.first)
    assert run.run(buckets, buckets.first + 107)
    run.policy = DriftPolicy(with_settings(spec, volume="off"))
    assert run.run(buckets, buckets.first + 108) == []
    run.policy = DriftPolicy(spec)
    assert (run.run(buckets, buckets.first + 144), run.tracker.open) == ([], {})
