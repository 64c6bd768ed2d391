"""One cause is one incident, and two causes are two."""

from dataclasses import replace

import numpy as np
import pytest

from consumer.alerts.closing import close_incident
from consumer.config.expected import KnownEvent
from consumer.runtime.replay import Replay
from consumer.state import known_events, monitoring_log
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, HOUR, MINUTE, iso
from driftgauge.analysis.simulation import Simulation
from sketches.columns import Categories, take
from tests import traffic
from tests.consumer.alerts.traffic import (
    COUNTRIES,
    MONDAY,
    buckets_of,
    calibrate,
    rows_of,
    spec_for,
    steady,
    with_settings,
)

PAST, TIMES = steady(MONDAY - 14 * DAY, 14 * DAY, per_minute=4), steady(MONDAY, 6 * DAY, per_minute=4)
WEAK = ["w1", "w2", "w3"]


def draw(times, seed):
    random, n = np.random.default_rng(seed), len(times)
    inputs = {name: random.normal(size=n) for name in ["main", "minor", "unused", *WEAK]}
    country = Categories(random.choice(3, n, p=[0.6, 0.33, 0.07]), COUNTRIES)
    return inputs | {"amount": random.lognormal(3, 0.6, n), "country": country}


def scored(columns):
    known = {name: np.nan_to_num(columns[name]) for name in ["main", "minor", "amount", *WEAK]}
    logit = 1.5 * known["main"] + 0.5 * known["minor"] + 0.4 * sum(known[name] for name in WEAK)
    return columns | {"score": 1 / (1 + np.exp(3 - logit - 0.6 * np.log1p(known["amount"])))}


PLAIN = spec_for(scored(draw(PAST, 0)), bucket="10m", windows=["2h", "24h"], segments=["country"])


@pytest.fixture(scope="module")
def spec():
    return calibrate(PLAIN, PAST, scored(draw(PAST, 0)))


@pytest.fixture
def live():
    return draw(TIMES, 1)


def at(hours):
    return MONDAY + int(hours * HOUR)


def hours(start, stop=999):
    return (at(start) <= TIMES) & (at(stop) > TIMES)


def run(spec, columns, times=TIMES):
    buckets = buckets_of(spec, times, scored(columns))
    simulation = Simulation(spec, buckets.first)
    alerts = simulation.run(buckets, buckets.first + len(buckets.held))
    for incident in simulation.incidents.values():
        own = [alert for alert in alerts if alert.incident == incident.id]
        assert tuple(alert.id for alert in own) == incident.alerts
        assert sum(alert.severity == "red" for alert in own) == (incident.severity == "red")
    return list(simulation.incidents.values()), alerts


def outline(incidents):
    return [(incident.feature, incident.severity, incident.cause) for incident in incidents]


def test_a_defect_is_one_incident_that_ends_soon_after_it_and_says_what_it_did(spec, live):
    live["amount"][hours(10, 30)] *= 100
    [incident], alerts = run(spec, live)
    assert outline([incident]) == [("amount", "red", "defect")]
    assert {alert.detector for alert in alerts} == {"quality", "cusum", "psi"}
    assert {alert.feature for alert in alerts} == {"amount", "score"}
    assert (incident.onset, incident.opened_at) == (at(10), incident.fired_at)
    assert at(30) < incident.resolved_at <= at(34)
    assert "the mean score rose" in incident.effect


def test_a_marginal_shift_in_several_features_is_one_incident_however_late_each_shows(spec, live):
    for name in WEAK:
        live[name][hours(10)] += 0.22
    [incident], alerts = run(spec, live)
    assert max(alert.fired_at for alert in alerts) > incident.fired_at + 2 * HOUR
    assert abs(incident.onset - at(10)) <= 6 * HOUR
    assert incident.resolved_at is None


def spoil_another(live, rows):
    live["minor"][rows] = np.nan


def spoil_the_same(live, rows):
    live["main"][rows & (np.arange(len(TIMES)) % 4 == 0)] = np.nan


def spoil_a_slice(live, rows):
    live["main"][rows & (live["country"].codes == 1)] = np.nan


def freeze(live, rows):
    live["main"][rows] = 0.1


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("spoil", [spoil_another, spoil_the_same, spoil_a_slice, freeze])
def test_a_lasting_shift_hides_no_later_defect(spec, live, spoil, calibrated):
    live["main"][hours(2)] += 0.8
    spoil(live, hours(60, 70))
    (shift, defect), _ = run(spec if calibrated else PLAIN, live)
    assert (shift.cause, shift.resolved_at) == ("population", None)
    assert (defect.cause, defect.severity) == ("defect", "red")
    assert abs(defect.onset - at(60)) <= HOUR and defect.fired_at <= at(64)
    assert at(70) < defect.resolved_at <= at(76)


@pytest.mark.parametrize("step", [1.2, -1.8])
def test_a_second_step_in_the_same_feature_is_an_incident_of_its_own(spec, live, step):
    live["main"] += 0.6 * hours(2) + step * hours(60, 90)
    (first, second), _ = run(spec, live)
    assert (first.resolved_at, second.feature, second.detector) == (None, "main", "worsening")
    assert abs(second.onset - at(60)) <= HOUR and at(90) < second.resolved_at <= at(96)


def worsenings(spec, columns, times):
    alerts = run(spec, columns, times)[1]
    return [alert.onset for alert in alerts if alert.detector == "worsening" and alert.feature != "score"]


@pytest.mark.parametrize("step", [0, 15])
def test_the_noise_of_a_widened_feature_is_no_second_step(spec, step):
    times = TIMES[: 4 * 60 * 80 : 8]
    live = draw(times, 1)
    live["main"] = live["main"] * np.where(times >= at(2), 10, 1) + step * (times >= at(60))
    assert worsenings(spec, live, times) == pytest.approx([at(60)] if step else [], abs=2 * HOUR)


def test_a_feature_that_was_constant_worsens_only_when_it_takes_a_second_step():
    past, times = PAST[::4], TIMES[: 4 * 60 * 70]
    usual = scored(draw(past, 0)) | {"unused": np.zeros(len(past))}
    spec = calibrate(spec_for(usual, bucket="10m", windows=["2h", "24h"]), past, usual)
    share = np.select([times >= at(60), times >= at(2)], [0.8, 0.1])
    live = draw(times, 1) | {"unused": 1.0 * (np.random.default_rng(10).random(len(times)) < share)}
    assert worsenings(spec, live, times) == pytest.approx([at(60)], abs=HOUR)


def test_a_page_is_dated_by_its_own_step_and_not_by_an_older_ticket(live):
    live["minor"] += 0.2 + hours(100)
    incidents, _ = run(PLAIN, live)
    [page] = [incident for incident in incidents if incident.severity == "red"]
    assert abs(page.onset - at(100)) <= HOUR


def test_a_shift_in_an_unused_feature_is_a_ticket_but_a_defect_in_it_pages(spec, live):
    live["unused"][hours(10)] += 1
    live["unused"][hours(80, 90)] = np.nan
    incidents, _ = run(spec, live)
    assert outline(incidents) == [("unused", "yellow", "population"), ("unused", "red", "defect")]
    assert "did not move" in incidents[0].effect
    overruled, _ = run(with_settings(spec, importance={"unused": "high"}), live)
    assert overruled[0].severity == "red"


def test_an_incident_leads_with_the_input_that_explains_most(spec, live):
    for name, size in {"unused": 2, "minor": 1, "main": 0.7}.items():
        live[name][hours(10)] += size
    [incident], _ = run(spec, live)
    assert (incident.feature, incident.severity, incident.opened_at) == ("main", "red", incident.fired_at)
    assert incident.summary.startswith("main: ") and "unused" in incident.summary


@pytest.mark.parametrize(("size", "severity"), [(0.5, "yellow"), (2, "red")])
def test_a_mild_shift_in_a_small_slice_is_a_ticket(spec, live, size, severity):
    live["minor"][hours(10) & (live["country"].codes == 2)] += size
    [incident], _ = run(spec, live)
    assert (incident.segment, incident.severity) == ("country=DE", severity)


def test_a_new_unit_in_a_small_slice_pages_without_calibration(live):
    live["amount"][hours(30) & (live["country"].codes == 2)] *= 5.5
    live["amount"][hours(30) & (live["country"].codes == 2)] += 60
    [incident], _ = run(PLAIN, live)
    assert (incident.feature, incident.severity, incident.cause) == ("amount", "red", "defect")
    assert incident.fired_at <= at(36)


def first_hours(spec, live, stop):
    return run(spec, take(live, hours(0, stop)), TIMES[hours(0, stop)])


def test_a_shift_in_every_slice_is_not_blamed_on_one(spec, live):
    live["main"][hours(10)] += 1.5
    [incident], _ = first_hours(spec, live, 14)
    assert (incident.segment, incident.summary[:6]) == ("all", "main: ")


@pytest.mark.parametrize(("minutes", "severity"), [(300, "red"), (40, "yellow")])
def test_without_calibration_a_defect_is_no_ticket_just_before_its_page(live, minutes, severity):
    """One that is over too soon to page still gets its ticket."""
    spec = with_settings(PLAIN, windows=["6h", "24h"], history="1d")
    spoil_the_same(live, hours(30, 30 + minutes / 60))
    [incident], _ = first_hours(spec, live, 44)
    assert (incident.feature, incident.severity, incident.opened_at) == ("main", severity, incident.fired_at)
    assert incident.onset == at(30)


@pytest.mark.parametrize(("stop", "severity"), [(31, "yellow"), (36, "red")])
def test_a_number_that_stays_stuck_pages_without_calibration(live, stop, severity):
    freeze(live, hours(30, stop))
    [incident], _ = first_hours(PLAIN, live, 44)
    assert outline([incident]) == [("main", severity, "defect")]
    assert incident.fired_at <= at(34) and incident.resolved_at <= at(stop + 6)


def expecting(spec, start, stop):
    return with_settings(spec, expect=[{"since": iso(at(start)), "until": iso(at(stop)), "note": "Sale"}])


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_sale_is_recorded_and_wakes_nobody(spec, calibrated):
    spec = spec if calibrated else PLAIN
    times = np.sort(np.r_[TIMES, steady(at(24), DAY, per_minute=12)])
    live, in_sale = draw(times, 2), (times >= at(24)) & (times < at(48))
    live["amount"][in_sale] *= 2.5
    live["main"][in_sale] += 0.8
    assert "red" in {incident.severity for incident in run(spec, live, times)[0]}
    [incident], _ = run(expecting(spec, 24, 48), live, times)
    assert (incident.severity, incident.expected, incident.resolved_at) == ("yellow", "Sale", at(48))
    assert incident.cause != "defect"


def test_lost_traffic_is_not_dated_before_the_first_event(spec, live):
    kept = ~hours(3, 9)
    [incident], _ = run(spec, take(live, kept), TIMES[kept])
    assert (incident.detector, incident.onset) == ("volume", at(3))


def test_maintenance_wakes_nobody_unless_it_overruns(spec, live):
    for stop, severities in ((16, []), (22, ["red"])):
        kept = ~hours(10, stop)
        incidents, _ = run(expecting(spec, 10, 16), take(live, kept), TIMES[kept])
        assert (incidents[0].detector, incidents[0].expected) == ("volume", "Sale")
        assert [incident.severity for incident in incidents[1:]] == severities


@pytest.mark.parametrize("spoil", [spoil_another, spoil_the_same, freeze])
def test_a_defect_in_a_known_event_pages(spec, live, spoil):
    live["main"][hours(24, 48)] += 0.8
    spoil(live, hours(36, 40))
    (sale, defect), _ = run(expecting(spec, 24, 48), live)
    assert (sale.expected, defect.expected, defect.severity, defect.cause) == ("Sale", None, "red", "defect")


def test_a_shift_that_outlasts_a_known_event_pages_when_that_ends(spec, live):
    live["main"][hours(24)] += 0.8
    (_, shift), _ = run(expecting(spec, 24, 48), live)
    assert (shift.severity, shift.expected) == ("red", None)
    assert at(48) < shift.fired_at <= at(50)


def test_maintenance_is_no_lack_of_traffic(bench):
    model = bench()
    model.count(traffic.draw(100))
    usual = model.report().silence_allowed_seconds
    for since, allowed in ((DAY, usual), (MINUTE, usual + 7 * 3600)):
        event = KnownEvent(model.now + since, model.now + since + 7 * HOUR - MINUTE, "Maintenance")
        transact(
            model.store, "fraud", lambda t, event=event: known_events.add(t, event, model.now, "UTC", "ops")
        )
        assert model.report().silence_allowed_seconds == allowed


def stored(store):
    return [case.incident for case in monitoring_log.incidents_logged(Transaction(store, "m")).values()]


def test_the_store_gives_the_same_incidents_in_any_batches_and_through_restarts(spec, live):
    """Looking back reaches past the longest window, where the store keeps only hours."""
    spec = expecting(replace(spec, model="m"), 100, 110)
    for name in WEAK:
        live[name][hours(3.3)] += 0.22
    live["amount"][hours(50, 58)] *= 100
    live["main"][hours(100, 110)] += 1
    expected, _ = run(spec, live)
    assert len(expected) >= 3
    rows, service = rows_of(TIMES, scored(live)), Replay(spec)
    for part in np.array_split(
        np.arange(len(TIMES)), np.sort(np.random.default_rng(0).integers(1, len(TIMES), 12))
    ):
        service = Replay(spec, service.store)
        service.feed([rows.take(part)])
    service.evaluate(finishing=True)
    assert stored(service.store) == expected


@pytest.mark.parametrize(("mended", "incidents"), [(True, 1), (False, 2)])
def test_closing_ends_what_thin_traffic_cannot_and_only_new_events_raise_it_again(
    spec, live, mended, incidents
):
    spec = with_settings(spec, volume="off")
    live["minor"][hours(10, 30 if mended else 999)] = np.nan
    kept = ~hours(30, 60) | (np.arange(len(TIMES)) % 100 == 0)
    rows, service = rows_of(TIMES, scored(live)), Replay(spec)
    service.feed([rows.take(kept & hours(0, 40))])
    [incident] = stored(service.store)
    assert incident.resolved_at is None
    transact(service.store, "m", lambda transaction: close_incident(transaction, incident.id, 0))
    service.feed([rows.take(kept & hours(40))])
    found = stored(service.store)
    assert (len(found), found[0].resolved_at is None) == (incidents, False)
    assert all(later.severity == "red" and later.onset >= found[0].resolved_at for later in found[1:])
