"""Late labels: whose incident their harm belongs to, and when it is said to have begun."""

from functools import cache, partial

import numpy as np
import pytest

from consumer.alerts.closing import close_incident
from consumer.runtime.replay import Replay, replay
from consumer.state.labels import read_join_state
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, HOUR, iso, wall_clock
from tests.consumer.labels.world import (
    START,
    Traffic,
    hashed,
    in_chunks,
    incidents_of,
    of_detector,
    results,
    rows_of,
    spec_for,
    streams,
    usual_spec,
)

SALE = {"since": iso(START + 2 * DAY), "until": iso(START + 4 * DAY), "note": "sale"}


@cache
def late_spec():
    return usual_spec(labels={}, segments=["country"])


def week(seed=1):
    return Traffic.of(seed, 8, 3000)


def spoil(traffic, first, last):
    """The outcome follows the true value, and the score the wrong one."""
    rows = traffic.between(first, last)
    traffic.x[rows] = 12 * (traffic.x[rows] + 4)


def change_concept(traffic, day, last=99):
    rows = traffic.between(day, last)
    traffic.logit[rows] = 1.9 * traffic.other[rows] - 1


def spread(traffic):
    return traffic.random.exponential(2 * DAY, len(traffic.x)).astype(int)


def told(traffic, spec=None, delay=3 * DAY):
    spec = spec or late_spec()
    store = replay(spec, *streams(spec, traffic, traffic.outcomes(), delay=delay, sizes=(12_000, 12_000)))
    return incidents_of(store), results(store)[1]


def begins_at(news, day):
    return abs(news.onset - START - day * DAY) <= 2 * HOUR


@pytest.mark.parametrize("labels", ["inside", "late", "spread"])
def test_a_change_of_concept_is_one_page_dated_by_its_predictions(labels):
    change_concept(traffic := week(), 4.5)
    spec = usual_spec(segments=["country"]) if labels == "inside" else None
    [incident], alerts = told(traffic, spec, spread(traffic) if labels == "spread" else 3 * DAY)
    assert (incident.severity, incident.fired_at) == ("red", incident.opened_at)
    assert begins_at(incident, 4.5)
    assert {alert.segment for alert in alerts} == {"all"}
    assert [alert.cause for alert in of_detector(alerts, "review")] == ["refit"]


def test_a_shift_of_base_rate_waits_for_the_page_that_it_brings():
    traffic = week()
    traffic.logit[traffic.after(4)] += 1.5
    [incident], alerts = told(traffic)
    assert (incident.severity, incident.fired_at) == ("red", incident.opened_at)
    assert {alert.detector for alert in alerts} == {"performance", "base_rate", "review"}


@pytest.mark.parametrize("is_spread", [False, True])
def test_ages_in_months_for_eight_hours_are_one_incident(is_spread):
    spoil(traffic := week(), 2, 2 + 8 / 24)
    [incident], alerts = told(traffic, delay=spread(traffic) if is_spread else 3 * DAY)
    [note] = of_detector(alerts, "performance")
    assert (incident.feature, note.severity) == ("x", "yellow")
    assert begins_at(note, 2)
    assert note.resolved_at == max(note.fired_at, incident.resolved_at)
    assert of_detector(alerts, "review") == []


def test_a_step_in_a_regressions_inputs_while_its_error_improves_is_one_incident():
    def columns(traffic):
        return {"x": traffic.x, "other": traffic.other, "guess": 10 * traffic.x}

    reference, traffic = Traffic.of(0, 10, 2000), Traffic.of(1, 14, 2000)
    recipe, later = {"prediction": "guess"}, traffic.after(3)
    spec = spec_for(
        columns(reference), 10 * reference.x + reference.random.normal(size=20_000), recipe, labels={}
    )
    traffic.x[later] += 1
    truth = 10 * traffic.x + np.where(later, 0.7, 1) * traffic.random.normal(size=len(later))
    ids = hashed(np.arange(len(later)))
    predictions = rows_of(traffic.times, columns(traffic) | {"@id": ids})
    labels = rows_of(traffic.times + 3 * DAY, {"@id": ids, "@label": truth})
    store = replay(spec, in_chunks(predictions), in_chunks(labels))
    [incident], (_, alerts) = incidents_of(store), results(store)
    assert incident.feature == "x"
    assert {alert.detector for alert in alerts if alert.feature == "(model)"} == {"base_rate", "review"}


def test_a_mended_defect_leaves_a_later_change_of_concept_its_own_page_and_review():
    """The defect's labels arrive just as the concept changes."""
    spoil(traffic := week(), 1, 1.5)
    change_concept(traffic, 4)
    (defect, concept), alerts = told(traffic)
    assert (defect.feature, concept.severity) == ("x", "red")
    assert begins_at(concept, 4)
    assert [(a.cause, a.incident) for a in of_detector(alerts, "review")] == [("refit", concept.id)]


def test_harm_that_outlasts_an_incident_is_a_cause_of_its_own():
    change_concept(traffic := week(), 2)
    traffic.other[traffic.between(2, 2.5)] = np.nan
    (defect, concept), _ = told(traffic)
    assert (concept.severity, concept.resolved_at) == ("red", None)
    assert defect.resolved_at <= concept.onset <= defect.resolved_at + 2 * HOUR


@pytest.mark.parametrize("noise", [0, 1.5])
def test_lasting_drift_hides_no_later_change_of_concept(noise):
    """With noise, the drift has done harm enough for a page already."""
    traffic = week()
    drifted = traffic.after(1)
    traffic.x[drifted] += 0.7
    traffic.logit = 2 * traffic.x - 1
    traffic.x[drifted] += noise * traffic.random.normal(size=drifted.sum())
    change_concept(traffic, 5)
    (drift, concept), alerts = told(traffic, delay=DAY)
    assert (drift.resolved_at, concept.severity) == (None, "red")
    assert begins_at(concept, 5)
    assert any(alert.incident == drift.id for alert in of_detector(alerts, "performance")) == bool(noise)
    assert of_detector(alerts, "review")[-1].incident == concept.id


def test_a_drift_whose_harm_grows_steadily_pages_once():
    traffic = week()
    traffic.x += traffic.after(1) * (0.4 + 0.25 * (traffic.times - START) / DAY)
    [incident], alerts = told(traffic, usual_spec(history="1d"))
    assert (incident.feature, of_detector(alerts, "performance")[-1].gravity) == ("x", "red")


def test_harm_that_outlasts_a_known_event_pages():
    change_concept(traffic := week(), 2, 99)
    traffic.x[traffic.between(2, 4)] += 2
    incidents, _ = told(traffic, usual_spec(labels={}, expect=[SALE]), HOUR)
    [page] = [incident for incident in incidents if incident.severity == "red"]
    assert START + 4 * DAY < page.fired_at < START + 5 * DAY


@pytest.mark.parametrize("delay", [HOUR, 3 * DAY])
def test_harm_within_a_known_event_is_a_ticket(delay):
    change_concept(traffic := week(), 2, 4)
    traffic.x[traffic.between(2, 4)] += 2
    (sale, harm), _ = told(traffic, usual_spec(labels={}, expect=[SALE]), delay)
    assert (sale.expected, harm.expected, harm.severity) == ("sale", None, "yellow")
    assert begins_at(harm, 2)


def test_a_known_event_caps_harm_though_no_input_drifts():
    change_concept(traffic := Traffic.of(1, 5, 1500), 2.5)
    [incident], _ = told(traffic, usual_spec(labels={}, expect=[SALE], history="1d"), HOUR)
    assert incident.severity == "red"
    assert incident.opened_at < START + 4 * DAY < incident.fired_at


def test_harm_ends_when_later_predictions_are_sound_though_its_labels_still_come():
    change_concept(traffic := week(), 1, 3)
    [incident], _ = told(traffic, delay=spread(traffic))
    assert START + 4 * DAY <= incident.resolved_at < START + 6 * DAY


def test_a_page_ends_a_day_after_its_harm_though_a_small_fall_cannot_be_ruled_out_yet():
    change_concept(traffic := Traffic.of(3, 6, 1000), 1, 3)
    [incident], _ = told(traffic, usual_spec(rows=5000))
    assert START + 4 * DAY <= incident.resolved_at <= START + 4.5 * DAY


def test_the_yearly_review_and_a_change_of_concept_are_two_incidents():
    change_concept(traffic := week(), 5)
    (age, concept), alerts = told(
        traffic, usual_spec(labels={}, performance={"revalidate_after": "3d"}), HOUR
    )
    assert [(a.cause, a.incident) for a in of_detector(alerts, "review")] == [
        ("investigate", age.id),
        ("refit", concept.id),
    ]


def test_batching_changes_no_alert():
    spoil(traffic := Traffic.of(3, 7, 2000), 1, 1.5)
    change_concept(traffic, 4)
    spec, truth, delay = late_spec(), traffic.outcomes(), spread(traffic)
    first, second = (
        results(replay(spec, *streams(spec, traffic, truth, delay=delay, sizes=sizes)))[1]
        for sizes in ((900, 900), (14_000, 3000))
    )
    assert len(of_detector(first, "performance")) >= 2
    assert set(first) == set(second)


def test_harm_turns_a_ticket_red_even_if_drift_has_run_ahead_to_its_end():
    change_concept(traffic := Traffic.of(1, 5, 3000), 1, 3)
    traffic.other[traffic.between(1, 3)] += 0.5
    spec = usual_spec(labels={}, segments=["country"], history="1d")  # No lessons, so a ticket.
    predictions, labels = streams(spec, traffic, traffic.outcomes(), delay=HOUR, sizes=(1500, 1500))
    behind = Replay(spec)
    behind.feed(predictions)
    behind.feed([], labels)
    behind.evaluate(finishing=True)
    [incident], [other] = incidents_of(replay(spec, predictions, labels)), incidents_of(behind.store)
    assert (incident.feature, incident.severity) == ("other", "red")
    assert incident.model_dump(exclude={"alerts"}) == other.model_dump(exclude={"alerts"})


def test_advice_does_not_outlive_the_harm_behind_it():
    change_concept(traffic := week(), 1, 3)
    traffic.other[traffic.after(1)] += 1
    _, alerts = told(traffic, delay=HOUR)
    *earlier, last = of_detector(alerts, "review")
    assert (earlier[-1].cause, last.cause, last.resolved_at) == ("refit", "investigate", None)


def test_harm_waits_for_the_drift_that_is_about_to_explain_it():
    """The labels show it before the inputs do."""
    change_concept(traffic := Traffic.of(0, 3, 3000), 2)
    traffic.x[traffic.after(2)] += 0.3
    spec, truth = usual_spec(segments=["country"], history="1d"), traffic.outcomes()
    [incident], [other] = (
        incidents_of(replay(spec, *streams(spec, traffic, truth, sizes=(size, size)))) for size in (400, 9000)
    )
    assert (incident.feature, incident.severity, incident.fired_at) == ("x", "red", incident.opened_at)
    assert incident.model_dump(exclude={"alerts"}) == other.model_dump(exclude={"alerts"})


def closed_midway(spec, traffic, **options):
    return incidents_of(store_closed_midway(spec, traffic, **options))


def store_closed_midway(spec, traffic, **options):
    """All incidents that are open are closed by hand after day 4."""
    run = Replay(spec, open_store(":memory:", "test"))
    chunks = streams(spec, traffic, traffic.outcomes(), sizes=(1500, 1500), **options)
    run.feed(*([rows for rows in own if rows.times[0] < START + 4 * DAY] for own in chunks))
    run.evaluate(finishing=not chunks[1])
    for incident in incidents_of(run.store):
        transact(run.store, "model", partial(close_incident, incident_id=incident.id, now=wall_clock()))
    run.feed(*([rows for rows in own if rows.times[0] >= START + 4 * DAY] for own in chunks))
    run.evaluate(finishing=True)
    return run.store


@pytest.mark.parametrize("first", [2, 3.9])
def test_harm_after_a_close_belongs_to_the_incident_that_reopens(first):
    """Whether or not the labels had shown harm before the close."""
    traffic = Traffic.of(1, 5.5, 3000)
    rows = traffic.after(first) & (traffic.country == 1)
    traffic.x[rows] = 12 * (traffic.x[rows] + 4)
    store = store_closed_midway(usual_spec(segments=["country"]), traffic)
    (closed, reopened), alerts = incidents_of(store), results(store)[1]
    later = [a for a in of_detector(alerts, "performance") if a.fired_at > closed.resolved_at]
    assert {(a.incident, a.onset) for a in later if a.gravity == "red"} == {(reopened.id, closed.resolved_at)}
    assert "refit" not in [alert.cause for alert in of_detector(alerts, "review")]


@pytest.mark.parametrize("is_mended", [True, False])
def test_after_a_close_only_later_predictions_raise_it_again(is_mended):
    change_concept(traffic := week(), 1, 3.5 if is_mended else 99)
    closed, *again = closed_midway(late_spec(), traffic, delay=2 * DAY)
    assert closed.resolved_at < START + 5 * DAY
    assert [own.onset >= closed.resolved_at for own in again] == [True] * (not is_mended)


def test_to_close_the_yearly_review_starts_its_time_anew():
    spec = usual_spec(labels={}, performance={"revalidate_after": "3d"})
    first, second = closed_midway(spec, week(), delay=HOUR)
    assert second.opened_at == first.resolved_at + 3 * DAY


def test_closed_missing_labels_come_back_only_after_another_silence():
    spec = usual_spec(labels={"horizon": "3d"})
    first, second = closed_midway(spec, week(), labelled=slice(0))
    assert first.detector == second.detector == "missing_labels"
    assert second.opened_at > first.resolved_at + 3 * DAY


def test_the_labels_behind_alerts_are_let_go():
    spec, store = usual_spec(), open_store(":memory:", "test")
    traffic = Traffic.of(1, 60, 200)
    Replay(spec, store).feed(*streams(spec, traffic, traffic.outcomes()))
    pages = read_join_state(Transaction(store, "model"), spec).pages["timeline"]
    assert len(pages) == sum("/timeline/" in key for key in store.keys("model", ""))
    assert 14 <= len(pages) * 16 / 24 < 25
