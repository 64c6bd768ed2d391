import json
from dataclasses import replace

import numpy as np
import pytest

from consumer.alerts.drift import DriftPolicy
from consumer.config.columns import VERSION
from consumer.errors import InputError
from consumer.state.alerts import WHOLE_MODEL, Subject
from consumer.times import DAY, HOUR, MINUTE, parse_instant
from driftgauge.analysis.simulation import Simulation
from driftgauge.reference.learning import HistoryTooShortError, calibrated
from sketches import Reference
from sketches.columns import Categories, take
from tests.consumer.alerts.traffic import (
    MONDAY,
    alerts_of,
    buckets_of,
    calibrate,
    day_and_night,
    during,
    pages,
    payments,
    rows_of,
    spec_for,
    with_settings,
)

PAST = day_and_night(MONDAY, 28, per_hour=200, seed=0)
HISTORY = payments(PAST, seed=0, swing=0.6)
PLAIN = spec_for(HISTORY, bucket="10m", windows=["1h", "24h"], segments=["country"])
TODAY = MONDAY + 28 * DAY
TIMES = day_and_night(TODAY, 7, per_hour=200, seed=1)
ONSET = TODAY + 2 * DAY + 10 * HOUR
AFTER = TIMES >= ONSET


@pytest.fixture(scope="module")
def result():
    return calibrated(PLAIN, [rows_of(PAST, HISTORY)])


@pytest.fixture(scope="module")
def spec(result):
    saved = json.dumps(result.reference.to_document(), allow_nan=False)
    return replace(PLAIN, reference=Reference.from_document(json.loads(saved)))


@pytest.fixture
def live():
    return payments(TIMES, seed=1, swing=0.6)


def test_a_daily_pattern_and_quiet_nights_raise_nothing_once_learned(spec, live):
    assert spec.calibration.normal.pattern.any()
    assert alerts_of(spec, TIMES, live) == []


def test_the_summary_tells_what_was_learned(result):
    summary = result.summary
    assert (summary.days, summary.events) == (pytest.approx(28, abs=0.1), len(PAST))
    assert summary.warnings == []
    brief = calibrated(with_settings(PLAIN, windows=["1h"]), [rows_of(PAST, HISTORY)]).summary
    assert brief.warnings == ["a window of 1h holds too few events ever to judge country=DE"]
    assert [name for name, feature in summary.features.items() if feature.seasonal] == ["daily"]
    assert summary.features["a"].shift_sd == pytest.approx(0.2, abs=0.02)
    assert result.reference.baseline_id == PLAIN.reference.baseline_id


@pytest.mark.parametrize(("times_the_smallest", "caught"), [(0.5, False), (1.3, True)])
def test_the_smallest_shift_is_what_it_says(result, spec, live, times_the_smallest, caught):
    live["a"][AFTER] += times_the_smallest * result.summary.features["a"].shift_sd
    assert bool(pages(alerts_of(spec, TIMES, live))) == caught


@pytest.mark.parametrize(("feature", "within"), [("a", HOUR), ("daily", 4 * HOUR)])
def test_cusum_pages_once_and_soon(spec, live, feature, within):
    live[feature][AFTER] -= 0.6
    [page] = pages(alerts_of(spec, TIMES, live))
    assert (page.feature, page.segment, page.detector, page.resolved_at) == (feature, "all", "cusum", None)
    assert abs(page.onset - ONSET) <= 20 * MINUTE
    assert page.fired_at <= ONSET + within


def test_a_shift_in_twenty_features_is_one_page():
    random = np.random.default_rng(3)
    history, live = ({f"x{i}": random.normal(size=len(times)) for i in range(20)} for times in (PAST, TIMES))
    spec = calibrate(spec_for(history, bucket="10m", windows=["1h", "24h"]), PAST, history)
    for column, size in zip(live.values(), np.linspace(0.3, 1.5, 20), strict=True):
        column[AFTER] += size
    alerts = alerts_of(spec, TIMES, live)
    [page] = pages(alerts)
    assert page.feature in ("x18", "x19")
    assert len({alert.feature for alert in alerts}) == 20


def test_ten_times_the_traffic_is_a_ticket_and_no_page(spec):
    times = day_and_night(TODAY, 3, per_hour=2000, seed=2)
    [alert] = alerts_of(spec, times, payments(times, 2, swing=0.6))
    assert (alert.subject, alert.severity) == (Subject(WHOLE_MODEL, "all", "volume"), "yellow")


def test_a_change_of_the_clocks_raises_nothing(spec, live):
    assert alerts_of(spec, TIMES + HOUR * (TIMES >= TODAY + DAY), live) == []


def test_traffic_that_halves_is_a_ticket_and_traffic_that_stops_is_a_page(spec, live):
    half = ~AFTER | (np.arange(len(TIMES)) % 2 == 0)
    ticket, *_ = alerts = alerts_of(spec, TIMES[half], take(live, half))
    assert (ticket.detector, pages(alerts)) == ("volume", [])
    assert ticket.fired_at < ONSET + 6 * HOUR
    outage = (TIMES >= ONSET) & (TIMES < ONSET + 9 * HOUR)
    [page] = pages(alerts_of(spec, TIMES[~outage], take(live, ~outage)))
    assert "traffic fell to 0% of its pattern since 4 Feb 2026 10:00 UTC" in page.summary
    assert page.fired_at <= ONSET + 2 * HOUR < ONSET + 9 * HOUR < page.resolved_at


def test_traffic_that_comes_hours_late_raises_an_alert(spec, live):
    alerts = alerts_of(spec, TIMES + 4 * HOUR * (TIMES >= TODAY + 2 * DAY), live)
    assert alerts[0].fired_at < TODAY + 2 * DAY + 10 * HOUR
    assert any(alert.detector == "volume" for alert in alerts)


def test_expected_events_follow_the_pattern(spec):
    noon = (TODAY + 12 * HOUR) // spec.bucket
    assert DriftPolicy(spec).expected_events(noon, noon + 6) == pytest.approx(400, rel=0.1)
    assert DriftPolicy(PLAIN).expected_events(noon, noon + 6) is None


def test_a_rollout_in_the_middle_of_the_day_raises_nothing(spec, live):
    live[VERSION] = Categories(AFTER.astype(int), ["1", "2"])
    assert alerts_of(with_settings(spec, fields={"version": "v"}), TIMES, live) == []


def test_any_cut_into_spans_gives_the_same_bytes(spec, live):
    spec = with_settings(spec, fields={"version": "v"})
    live[VERSION] = Categories(during(TIMES, 30, 50) * (np.arange(len(TIMES)) % 2), ["1", "2"])
    live["score"][live[VERSION].codes == 1] += 0.1
    live["amount"][during(TIMES, 10, 14)] *= 100
    live["a"][during(TIMES, 10, 90) & (live["country"].codes == 1)] += 1
    live["daily"][during(TIMES, 60, 70)] = np.nan
    buckets = buckets_of(spec, TIMES, live)
    stop, outcomes = buckets.first + 600, []
    for cuts in ([], range(0, 600, 97), [*range(55, 75), *np.random.default_rng(0).integers(75, 600, 60)]):
        simulation = Simulation(spec, buckets.first)
        for position, cut in enumerate(sorted([*cuts, 600])):
            if position % 20 == 3:
                simulation.policy = DriftPolicy(spec)  # Another replica takes over.
            simulation.run(buckets, min(buckets.first + int(cut), stop))
        outcomes.append((simulation.saved, simulation.tracker.changes))
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert len(outcomes[0][1]) > 10
    assert len(outcomes[0][0]) < 5000


def test_a_restart_keeps_open_alerts_ends_unwatched_ones_and_leaves_others_alone(spec, live):
    live["a"][AFTER] = live["b"][AFTER] = np.nan
    simulation = Simulation(PLAIN, TODAY // spec.bucket)
    simulation.run(buckets_of(PLAIN, TIMES, live), (ONSET + 2 * HOUR) // spec.bucket)
    labels = simulation.tracker.fire(Subject("b", "all", "auc"), "red", onset=0, at=0, summary="", cause="")
    page = simulation.tracker.open[Subject("a", "all", "quality")]
    assert page.severity == "red"
    narrow = with_settings(spec, ignore=["b"], segments=[])
    simulation.deploy(narrow)
    assert not simulation.policy.cusum(simulation.saved).any()
    assert not pages(simulation.run(buckets_of(narrow, TIMES, live), (ONSET + 2 * DAY) // spec.bucket))
    assert simulation.policy.cusum(simulation.saved)[0, narrow.layout.names.index("a")] == 1
    assert {alert.incident for alert in simulation.tracker.open.values()} == {page.incident, labels.incident}
    assert simulation.tracker.open[page.subject] == page
    assert {subject.feature for subject in simulation.tracker.open if subject.detector != "auc"} == {"a"}


def test_what_was_not_calibrated_learns_by_itself(live):
    without_a = calibrate(with_settings(PLAIN, ignore=["a"], segments=[]), PAST, HISTORY)
    live["b"][during(TIMES, 12)] += 0.4
    live["a"][AFTER] += 0.6
    alerts = alerts_of(with_settings(without_a, ignore=[]), TIMES, live)
    assert {(a.feature, a.severity) for a in alerts if a.detector == "cusum"} == {
        ("a", "red"),
        ("b", "red"),
    }


def test_a_reference_from_other_rows_than_the_history(live):
    training = payments(np.random.default_rng(5).choice(PAST, 2000), seed=5, swing=0.6)
    training["c"] += 0.5
    plain = spec_for(training, bucket="10m", windows=["1h", "24h"])
    result = calibrated(plain, [rows_of(PAST, HISTORY)])
    assert "already differs from the reference in c " in result.summary.warnings[0]
    live["a"][AFTER] += 0.6
    assert [
        page.feature for page in pages(alerts_of(replace(plain, reference=result.reference), TIMES, live))
    ] == ["a"]


def test_the_order_of_the_history_and_a_stray_timestamp_change_nothing(result):
    rows = rows_of(PAST, HISTORY)
    stray = replace(rows.take(slice(0, 2)), times=np.array([0, parse_instant("2099-01-01")]))
    parts = np.array_split(np.random.default_rng(0).permutation(len(PAST)), 2)
    assert calibrated(PLAIN, [stray, *map(rows.take, parts)]).reference.id == result.reference.id


def test_a_day_without_data_leaves_the_thresholds_of_the_other_days(spec, result):
    kept = ~during(PAST, 9 * 24, 10 * 24)
    holed = calibrated(PLAIN, [rows_of(PAST[kept], take(HISTORY, kept))])
    assert "hours without events" in holed.summary.warnings[0]
    for name, feature in holed.summary.features.items():
        expected = result.summary.features[name].model_dump(exclude_none=True, exclude={"seasonal"})
        assert feature.model_dump(include=set(expected)) == pytest.approx(expected, rel=0.1)
    peaks = [found.reference.calibration["volume"]["peaks"] for found in (holed, result)]
    assert peaks[0] == pytest.approx(peaks[1], rel=0.2)


def test_an_incident_in_the_history_is_named_and_left_out(live):
    plain = with_settings(PLAIN, segments=[])
    spoiled = HISTORY | {"a": np.where(during(PAST, 9 * 24 + 6, 9 * 24 + 20), np.nan, HISTORY["a"])}
    result = calibrated(plain, [rows_of(PAST, spoiled)])
    assert "left out: in a from 14 Jan 2026 00:00 UTC to 15 Jan 2026 00:00 UTC." in result.summary.notes[0]
    kept = calibrated(plain, [rows_of(PAST, spoiled)], keep_all=True).summary
    assert kept.left_out == [] and kept.features["a"].red > 10 * result.summary.features["a"].red
    spec = replace(plain, reference=result.reference)
    live["a"][AFTER & (np.arange(len(TIMES)) % 10 == 0)] = np.nan
    assert pages(alerts_of(spec, TIMES, live))[0].fired_at <= ONSET + HOUR


@pytest.mark.parametrize(
    ("rows", "words"),
    [(slice(0, 0), "has 0"), (PAST < MONDAY + 3 * DAY, "7 days"), (slice(None, None, 1000), "300 events")],
)
def test_too_short_a_history_is_refused(rows, words):
    with pytest.raises(HistoryTooShortError, match=words):
        calibrated(PLAIN, [rows_of(PAST, HISTORY).take(rows)])


def test_a_week_is_enough(live):
    week = PAST < MONDAY + 7 * DAY
    assert not pages(alerts_of(calibrate(PLAIN, PAST[week], take(HISTORY, week)), TIMES, live))


@pytest.mark.parametrize(
    "damage", [{"version": 99}, {"normal": {}}, {"volume": {"hourly": [1], "peaks": []}}]
)
def test_a_damaged_calibration_says_what_to_do(spec, damage):
    reference = replace(spec.reference, calibration=spec.reference.calibration | damage)
    with pytest.raises(InputError, match="driftgauge calibrate"):
        DriftPolicy(replace(spec, reference=reference)).limits("1h")


def test_a_restless_feature_that_never_had_nulls_still_pages_on_them():
    random = np.random.default_rng(4)
    weather = random.normal(size=40)
    history, live = ({"x": random.normal(weather[(times - MONDAY) // DAY])} for times in (PAST, TIMES))
    spec = calibrate(spec_for(history, bucket="1h", windows=["6h", "24h"]), PAST, history)
    assert not pages(alerts_of(spec, TIMES, live))
    live["x"][AFTER & (np.arange(len(TIMES)) % 10 == 0)] = np.nan
    assert pages(alerts_of(spec, TIMES, live))[0].fired_at == ONSET + HOUR


def test_a_severe_shift_pages_in_a_slice_that_is_too_thin_for_psi(spec):
    """Germany is 3% of the traffic: about 140 events in the longest window."""
    live = payments(TIMES, seed=1, swing=0.6)
    live["a"][AFTER & (live["country"].codes == 2)] += 3
    [page] = pages(alerts_of(spec, TIMES, live))
    assert (page.feature, page.segment, page.detector) == ("a", "country=DE", "cusum")
    assert page.fired_at < ONSET + 12 * HOUR
