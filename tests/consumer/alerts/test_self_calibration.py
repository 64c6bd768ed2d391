"""A training file without times, and nobody who runs `calibrate`."""

from dataclasses import replace

import numpy as np
import pytest

from consumer.alerts.explanation import DriftEvidence
from consumer.alerts.headline import headline
from consumer.alerts.learning import stored
from consumer.alerts.learning.troubles import troubles
from consumer.alerts.relevance import Relevance
from consumer.alerts.thresholds import Thresholds
from consumer.config.columns import VERSION
from consumer.outputs.reports.incidents import all_incidents
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import Replay, replay
from consumer.state import in_force
from consumer.state.alerts import WHOLE_MODEL, AlertTracker, Lead, Subject
from consumer.state.learning import read_lesson, read_progress
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR, Duration, iso
from driftgauge.analysis.drill import run_drill
from driftgauge.analysis.simulation import Simulation
from driftgauge.reference.lifecycle import put_in_force
from sketches.columns import Categories, take
from sketches.reference import Origin
from tests.consumer.alerts.traffic import MONDAY, buckets_of, day_and_night, rows_of, spec_for, with_settings

TIMES = day_and_night(MONDAY, 45, per_hour=200, seed=0)
DAYS = (TIMES - MONDAY) / DAY


def traffic(seed, swing=0.3, shift=0.0):
    random = np.random.default_rng(seed)
    return {
        "x": random.normal(swing * np.sin(2 * np.pi * DAYS) + shift),
        "y": random.normal(size=len(TIMES)),
    }


def model(swing=0.3, scale=1):
    training = take(traffic(99, swing), slice(None, None, 10))
    training["x"] = training["x"] * scale
    return spec_for(training, bucket="1h", windows=["6h", "24h"], fields={"timestamp": "ts"})


SPEC = model()


def live(simulation, columns, until, kept=True):
    rows = (until > DAYS) & kept
    simulation.run(buckets_of(simulation.spec, TIMES[rows], take(columns, rows)), bucket(until))
    return list(simulation.incidents.values())


def bucket(days):
    return (MONDAY + int(days * DAY)) // HOUR


def fresh(spec=SPEC):
    return Simulation(spec, bucket(0))


@pytest.fixture(scope="module")
def grown():
    simulation = fresh()
    live(simulation, traffic(1), 30)
    return simulation


def test_45_healthy_days_raise_nothing_and_learning_ends_at_four_weeks(grown):
    assert live(grown.fork(), traffic(1), 45) == []
    assert (grown.learned.progress.due, grown.learned.progress.days) == (None, pytest.approx(28, abs=0.2))


@pytest.mark.parametrize("day", [3.4, 5.4, 30.4], ids=["fourth day", "first weekend", "grown"])
def test_half_a_deviation_is_one_page_within_12_hours(grown, day):
    simulation = grown.fork() if day > 30 else fresh()
    [page] = live(simulation, traffic(1, shift=0.5 * (day <= DAYS)), day + 3)
    assert (page.feature, page.severity, page.resolved_at) == ("x", "red", None)
    assert page.opened_at == page.fired_at <= MONDAY + day * DAY + 12 * HOUR


@pytest.mark.parametrize(("shift", "days"), [(0.3, 12), (0.02 * DAYS, 22)], ids=["skew", "ramp"])
def test_a_drift_is_never_learned_as_normal(shift, days):
    *_, page = live(fresh(), traffic(2, shift=shift), days)
    assert (page.feature, page.severity, page.resolved_at) == ("x", "red", None)


def test_a_wide_daily_swing_opens_nothing_but_a_wide_shift_does_on_the_first_day():
    assert live(fresh(model(swing=1.5)), traffic(3, swing=1.5), 4) == []
    [incident] = live(fresh(), traffic(3, shift=1.5 * (DAYS >= 0.4)), 1)
    assert incident.opened_at <= MONDAY + 0.4 * DAY + 3 * HOUR


def test_a_step_on_the_second_day_is_not_learned_as_a_swing():
    [page] = live(fresh(), traffic(1, shift=0.5 * (DAYS >= 1.4)), 3)
    assert (page.feature, page.severity) == ("x", "red") and page.fired_at <= MONDAY + 2.3 * DAY


@pytest.mark.parametrize("share", [1, 0.25])
def test_a_first_weekend_may_differ_as_far_as_the_reference_allows(share):
    is_weekend = DAYS % 7 >= 5
    kept = ~is_weekend | (np.random.default_rng(0).random(len(TIMES)) < share)
    training = take(take(traffic(99, shift=0.45 * is_weekend), kept), slice(None, None, 9))
    spec = replace(SPEC, reference=spec_for(training).reference)
    assert live(fresh(spec), traffic(5, shift=0.45 * is_weekend), 15, kept) == []


@pytest.mark.parametrize("start", [0.3, 0.66])
def test_the_hour_of_the_day_opens_nothing_but_a_stuck_number_does(start):
    hour = (DAYS % 1 * 24).astype(np.intp)
    clocks = {
        "number": hour.astype(float),
        "sine": np.sin(hour * np.pi / 12),
        "digits": hour * 100 + np.floor(DAYS * 24 % 1 * 60),
        "seconds": DAYS % 1 * 86_400,
        "name": Categories(hour, list(map(str, range(24)))),
    }
    columns = traffic(1) | clocks
    spec = replace(SPEC, reference=spec_for(take(columns, slice(None, None, 10))).reference)
    assert live(Simulation(spec, bucket(start)), columns, 4, kept=start <= DAYS) == []
    weekly = replace(
        spec, settings=spec.settings.model_copy(update={"windows": [Duration("24h"), Duration("7d")]})
    )
    assert live(Simulation(weekly, bucket(start)), columns, 4, kept=start <= DAYS) == []
    stuck = columns | {"y": np.zeros(len(TIMES))}
    [incident] = live(
        Simulation(spec, bucket(start)), stuck, start + 0.2, kept=(start <= DAYS) & (start + 0.2 > DAYS)
    )
    assert incident.feature == "y"


def test_traffic_that_never_fills_a_window_is_judged_all_the_same():
    columns = traffic(2, shift=0.6 * (DAYS >= 9))
    columns["y"][(DAYS >= 14) & (np.arange(len(TIMES)) % 5 < 3)] = np.nan
    thin = rows_of(TIMES, columns).take((np.arange(len(TIMES)) % 48 == 0) & (DAYS < 15))  # 100 a day.
    store = replay(SPEC, [thin])
    pages = sorted(all_incidents(Transaction(store, "m")), key=lambda page: page.fired_at)
    assert [(page.feature, page.severity) for page in pages] == [("x", "red"), ("y", "red")]
    assert MONDAY + 9 * DAY < pages[0].fired_at < MONDAY + 14 * DAY < pages[1].fired_at
    assert "too few events for PSI" in Reporter(store, "m").report().describe_calibration()


@pytest.mark.parametrize(
    ("shift", "told"), [(0, []), (0.6, [("x", "red", "v2")])], ids=["healthy", "shifted"]
)
def test_a_canary_starts_from_what_its_model_has_learned(shift, told):
    def columns(seed, shift=0):  # Only v2 has z, and it swings too.
        return traffic(seed, swing=1.2, shift=shift) | {"z": traffic(seed + 1, swing=1.2)["x"]}

    spec = with_settings(model(swing=1.2), fields={"timestamp": "ts", "version": "release"})
    is_v2 = np.random.default_rng(0).random(len(TIMES)) < np.select([DAYS < 3, DAYS < 4.5], [0, 0.05], 1)
    versions = {VERSION: Categories(is_v2.astype(np.intp), ["v1", "v2"])}
    rows = rows_of(TIMES, columns(1, shift * (DAYS >= 4.55)) | versions)
    store = replay(spec, [rows.take(DAYS < 3)])
    own = spec_for(take(columns(50), slice(None, None, 10))).reference
    put_in_force(store, "m", None, replace(spec.reference, versions={"v2": own}), "canary", "ana")
    part = in_force.require_spec(Transaction(store, "m")).parts["v2"]
    replay(part, [rows.take((DAYS >= 3) & ((4.95 if shift else 6) > DAYS))], beside=store)
    found = all_incidents(Transaction(store, "m"))
    assert [(incident.feature, incident.severity, incident.own_reference) for incident in found] == told


def test_a_swing_is_learned_although_it_raised_incidents():
    spec = with_settings(model(swing=1.5), windows=["6h"])
    incidents = live(fresh(spec), traffic(3, swing=1.5), 6)
    assert incidents and all(i.resolved_at and i.opened_at <= MONDAY + 2.1 * DAY for i in incidents)


def test_a_defect_pages_from_the_start_and_is_not_learned():
    columns = traffic(4)
    for start in (0.4, 6.4):
        columns["y"][(start <= DAYS) & (start + 0.4 > DAYS) & (np.arange(len(TIMES)) % 5 < 3)] = np.nan
    pages = live(fresh(), columns, 8)
    assert [(page.feature, page.severity, page.cause) for page in pages] == [("y", "red", "defect")] * 2
    assert all((page.fired_at - MONDAY) % DAY <= 0.4 * DAY + 2 * HOUR for page in pages)


def test_traffic_that_stops_pages_on_the_fourth_day_but_a_first_weekend_does_not():
    [page] = live(fresh(), traffic(5), 4, kept=(DAYS < 3.4) | (DAYS > 3.9))
    assert (page.feature, page.severity) == (WHOLE_MODEL, "red")
    is_thinned = (DAYS % 7 >= 5) & (np.arange(len(TIMES)) % 5 > 0)
    assert live(fresh(), traffic(5, shift=0.3 * (DAYS % 7 >= 5) - 0.02), 15, kept=~is_thinned) == []


def test_a_retrained_model_starts_from_what_was_known(grown):
    simulation, columns = grown.fork(), traffic(1, shift=0.4 * (DAYS >= 31.4))
    simulation.deploy(model(scale=100))
    [page] = live(simulation, columns | {"x": 100 * columns["x"]}, 32)
    assert (page.feature, page.severity) == ("x", "red")
    assert MONDAY + 31.4 * DAY < page.fired_at <= MONDAY + 31.4 * DAY + 12 * HOUR
    assert simulation.policy.expected_events(0, 24) == pytest.approx(24 * 200, rel=0.05)


@pytest.mark.parametrize("share", [0.45, 2.5])
def test_a_promotion_accepts_its_periods_volume_too(grown, share):
    times = day_and_night(MONDAY + 30 * DAY, 16, per_hour=int(200 * share), seed=1)
    random, days = np.random.default_rng(0), (times - MONDAY) / DAY
    columns = {"x": random.normal(0.3 * np.sin(2 * np.pi * days)), "y": random.normal(size=len(times))}
    simulation, week = grown.fork(), days < 37

    def go(rows, until):
        simulation.run(buckets_of(simulation.spec, times[rows], take(columns, rows)), bucket(until))
        return [(own.feature, own.severity) for own in simulation.incidents.values() if not own.resolved_at]

    assert go(week, 37) == [(WHOLE_MODEL, "yellow")]
    first, last = MONDAY + 30 * DAY, MONDAY + 37 * DAY
    origin = Origin(f"production, {iso(first)} to {iso(last)}", None, int(week.sum()), first, last)
    accepted = replace(spec_for(take(columns, week)).reference, origin=origin)
    simulation.deploy(replace(SPEC, reference=accepted))
    assert go(~week & (days < 45), 45) == [] and len(simulation.incidents) == 1
    go(days > 45.7, 46)  # After an outage.
    assert [incident.severity for incident in simulation.incidents.values()] == ["yellow", "red"]


def test_a_version_that_serves_all_the_traffic_makes_no_page_of_a_ticket():
    settings = {"importance": {"y": "negligible"}, "fields": {"timestamp": "ts", "version": "release"}}
    columns = traffic(2) | {VERSION: Categories(np.zeros(len(TIMES), np.intp), ["v2"])}
    columns["y"] = np.where(DAYS < 4.5, columns["y"], 1.4 + abs(columns["y"]) / 3)
    [ticket] = live(fresh(with_settings(SPEC, **settings)), columns, 6)
    assert (ticket.severity, ticket.segment) == ("yellow", "all")


def test_a_headline_does_not_name_the_only_version_as_a_segment():
    spec = with_settings(SPEC, fields={"timestamp": "ts", "version": "release"})
    columns = traffic(2) | {VERSION: Categories(np.zeros(len(TIMES), np.intp), ["v2"])}
    buckets = buckets_of(spec, TIMES[DAYS < 1], take(columns | {"y": columns["y"] + 1}, DAYS < 1))
    evidence = DriftEvidence(Thresholds(spec), buckets, bucket(0.2), bucket(0.8), -1)
    subject = Subject("y", "release=v2", "cusum")
    own = Lead(feature="y", segment=subject.segment, summary="y in release=v2", cause="population")
    lead, _ = headline(Relevance(Thresholds(spec), []), evidence, subject, own, [], [])
    assert (lead.segment, lead.summary.partition(":")[0]) == ("all", "y")
    assert "v2" not in lead.summary + evidence.shift(subject)[0]


def test_incidents_are_left_out_unless_they_are_noise_or_keep_coming_back_unjudged():
    tracker = AlertTracker("m", "")
    for day in range(3):
        for feature, detector in [("swing", "cusum"), ("nulls", "quality"), ("judged", "cusum")]:
            subject = Subject(feature, "all", detector)
            tracker.fire(subject, "red", onset=day * DAY, at=day * DAY + 1, summary="", cause="")
            tracker.clear(subject, day * DAY + HOUR)
    alerts = [alert for alert in tracker.changes if alert.resolved_at]
    judged = [alert.incident for alert in alerts if alert.feature == "judged"]
    verdicts = dict(zip(judged, ["noise", "population", "population"], strict=True))
    found = troubles(alerts, verdicts.get, 0, 9 * DAY)
    expected = [("judged", 1), ("judged", 2), ("nulls", 0), ("nulls", 1), ("nulls", 2)]
    assert sorted((trouble.feature, trouble.start // DAY) for trouble in found) == expected


WEEK = rows_of(TIMES, traffic(6, shift=0.6 * (DAYS >= 3.4))).take(DAYS < 5.5)


def learned_in(store):
    transaction = Transaction(store, "m")
    spec = in_force.require_spec(transaction)
    return read_progress(transaction, spec), read_lesson(transaction, spec)


def test_restarts_batches_and_interrupted_lessons_agree_with_a_simulation(monkeypatch):
    simulation = fresh()
    [page] = live(simulation, WEEK.columns | traffic(6, shift=0.6 * (DAYS >= 3.4)), 5.5)
    monkeypatch.setattr(stored, "_SECONDS_AT_ONCE", 0.002)
    run = Replay(SPEC)
    for part in np.array_split(np.arange(len(WEEK)), 7):
        run.feed([WEEK.take(part)])
        run._pipeline = type(run._pipeline)(run.store, run.spec)
    run.evaluate(finishing=True)
    assert learned_in(run.store) == simulation.learned
    [told] = all_incidents(Transaction(run.store, "m"))
    assert (told.id, told.fired_at, told.summary) == (page.id, page.fired_at, page.summary)
    report = Reporter(run.store, "m").report()
    assert report.calibrated and report.learning.next_at == learned_in(run.store)[0].due
    assert "calibrated by itself on 4 of 28 days: it learns again on 11 Jan" in report.describe_calibration()


def test_what_was_learned_comes_along_to_the_counters_of_other_bins():
    store = replay(SPEC, [WEEK.take(WEEK.times < MONDAY + 3.3 * DAY)])
    before, retrained = learned_in(store), model(scale=100).reference
    put_in_force(store, "m", None, replace(retrained, origin=Origin(sha256="0")), "retrained", "ana")
    assert in_force.require_spec(Transaction(store, "m")).generation
    assert learned_in(store) == before and before[1].calibration


def test_the_open_buckets_that_a_retraining_leaves_behind_are_not_lost_traffic():
    rows, cut = rows_of(TIMES, traffic(6)), 3.6
    run = Replay(SPEC)
    run.feed([rows.take(cut > DAYS)])
    run.evaluate(finishing=False)
    put_in_force(run.store, "m", None, model(scale=1.01).reference, "retrained", "ana")
    retrained = in_force.require_spec(Transaction(run.store, "m"))
    run._pipeline = type(run._pipeline)(run.store, retrained)
    run.feed([rows.take((cut <= DAYS) & (DAYS < 4.5))])
    run.evaluate(finishing=True)
    assert Reporter(run.store, "m").report().evaluated_until == MONDAY + 4.5 * DAY
    assert [incident.summary for incident in all_incidents(Transaction(run.store, "m"))] == []


def test_a_drill_uses_what_the_model_would_have_learned():
    rows = rows_of(TIMES, traffic(7)).take(DAYS < 5)
    drill = run_drill(with_settings(SPEC, ignore=["y"]), [rows], trials=1)
    assert drill.calibrated and drill.features[WHOLE_MODEL]["delayed"].paged == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bucket_", ["1h", "5h", "24h"])
def test_odd_histories_break_no_lesson(bucket_):
    """Silences, a known event that covers days, a constant, a column of nulls and a slice that vanishes."""
    kept = ((DAYS < 0.1) | ((DAYS > 3) & (DAYS < 12)) | (DAYS > 44)) & (np.arange(len(TIMES)) % 4 == 0)
    codes = ((np.arange(len(TIMES)) % 3 == 0) & (DAYS < 5)).astype(np.intp)
    columns = {"same": np.ones(len(TIMES)), "x": traffic(8)["x"], "kind": Categories(codes, ["a", "b"])}
    sale = {"since": "2026-01-09", "until": "2026-01-12", "note": "sale"}
    windows = ["25h" if bucket_ == "5h" else "24h"]
    spec = spec_for(
        take(columns, DAYS < 6), bucket=bucket_, windows=windows, segments=["kind"], expect=[sale]
    )
    buckets = buckets_of(spec, TIMES[kept], take(columns | {"x": np.full(len(TIMES), np.nan)}, kept))
    simulation = Simulation(spec, buckets.first)
    simulation.run(buckets, buckets.first + len(buckets.held))
    assert Subject("x", "all", "quality") in simulation.tracker.open
    assert not simulation.policy.calibrated[0, spec.layout.names.index("x")]
