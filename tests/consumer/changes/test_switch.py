"""Settings and references that change, a step at a time."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from consumer.alerts.active import ActiveAlerts
from consumer.alerts.parked import ParkedAlerts
from consumer.changes import room, sweep, switch
from consumer.changes.seeding import seed
from consumer.changes.transition import Carry
from consumer.errors import InputError, UnavailableError
from consumer.outputs.reports.reporter import Reporter
from consumer.state import in_force
from consumer.state.alerts import AlertTracker, Subject
from consumer.store.connect import open_store
from consumer.store.transaction import transact
from consumer.times import DAY, HOUR, MINUTE, wall_clock
from driftgauge.reference.promotion import Period, promoted
from tests import traffic
from tests.stack import Redis
from tests.traffic import START

DATA = traffic.draw(4000)
OTHER_BINS = traffic.reference(3000)
CHANGES = {
    "bucket": (traffic.spec(bucket="5m"), Carry.REFILLED),
    "ignore": (traffic.spec(ignore=["age"]), Carry.COPIED),
    "segments": (traffic.spec(segments=["country"]), Carry.REFILLED),
    "contracts": (traffic.spec(contracts={"age": {"min": 18}}), Carry.REFILLED),
    "topic": (traffic.spec(topic="typo"), Carry.COPIED),
    "reference": (replace(traffic.spec(), reference=OTHER_BINS), Carry.RESTARTED),
}


@pytest.fixture
def model(bench, store):
    model = bench(store)
    model.count(traffic.part(DATA, slice(2000)))
    model.close(START + 20 * MINUTE)
    return model


def go_on(model):
    model.count(traffic.part(DATA, slice(2000, None)))
    model.close(START + 40 * MINUTE)
    report = model.report()
    return report.events, report.windows["1h"].events


def records(model):
    keys = model.store.keys("fraud", "")
    return dict(zip(keys, model.store.read("fraud", keys), strict=True))


def swept(model, days=0):
    transact(model.store, "fraud", lambda transaction: sweep.sweep(transaction, wall_clock() + days * DAY))
    model.follow()
    return in_force.require(model.transaction()).generations


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_leaves_the_old_records_as_they_are_and_going_back_resumes_them(model, name):
    spec, carry = CHANGES[name]
    before = {
        key: record for key, record in records(model).items() if not key.startswith(("plan", "log", "ref"))
    }
    (entry,) = model.start(spec)
    assert entry.text.startswith(name)
    assert entry.text.endswith(carry.value)
    swept(model)
    assert before.items() <= records(model).items()
    (entry,) = model.start(traffic.spec())
    assert entry.text.endswith(Carry.RESUMED.value)
    assert go_on(model) == (4000, 4000)


def test_leaving_a_feature_out_keeps_the_history_of_the_others(model, bench):
    model.start(traffic.spec(ignore=["age"]))
    assert go_on(model) == (4000, 4000)
    always = bench(ignore=["age"])
    always.count(traffic.part(DATA, slice(2000)))
    always.close(START + 20 * MINUTE)
    go_on(always)
    assert model.report().windows == always.report().windows
    assert Reporter(model.store, "fraud").history().psi == Reporter(always.store, "fraud").history().psi


def test_other_bins_start_the_windows_afresh_and_keep_the_past_results(model):
    past = Reporter(model.store, "fraud").history()
    model.start(CHANGES["reference"][0])
    assert past.times
    assert Reporter(model.store, "fraud").history() == past
    assert go_on(model) == (4000, 2000)


def test_other_thresholds_or_another_baseline_keep_the_counters(model):
    (entry,) = model.start(traffic.spec(thresholds={"red": 0.3}))
    assert entry.text == "thresholds.red: 0.25 to 0.3; the counters are kept"
    reference = replace(model.spec.reference, baseline=model.spec.reference.sketch(DATA))
    (entry,) = model.start(replace(model.spec, reference=reference))
    assert entry.text.endswith("the counters are kept, and CUSUM restarts")
    assert go_on(model) == (4000, 4000)
    assert model.report().windows["1h"].features["amount"].psi == 0


@pytest.mark.parametrize("change", [{"ignore": ["visits"]}, {"key_features": ["amount", "age"]}], ids=str)
def test_a_subtle_shift_is_neither_ended_nor_told_again_by_a_change(bench, change):
    model, data = bench(), traffic.draw(12_000, per_minute=10)
    data["age"] += 4
    model.count(traffic.part(data, slice(6000)))
    model.close(START + 10 * HOUR)
    (before,) = (alert for alert in model.report().alerts if alert.detector == "cusum")
    model.start(traffic.spec(**change))
    model.count(traffic.part(data, slice(6000, None)))
    model.close(START + 20 * HOUR)
    assert [e.alert for e in model.log() if e.alert and e.alert.detector == "cusum"] == [before]


def test_an_alert_that_reverted_settings_raised_in_other_words_is_corrected_in_the_log(bench):
    model, data = bench(segments=["country"]), traffic.part(DATA, slice(2000, None))
    data["amount"] = data["amount"] * (1 + 99 * (data["country"] == "ES"))
    model.count(traffic.part(DATA, slice(2000)))
    model.close(START + 20 * MINUTE)
    for segments in ([], ["country"]):
        model.start(traffic.spec(segments=segments))
        model.count(data)
        model.close(START + 40 * MINUTE)
    (page,) = (alert for alert in model.report().alerts if alert.severity == "red")
    first, second = (entry for entry in model.log() if entry.alert and entry.alert.id == page.id)
    assert (first.kind, "country=ES" in first.text) == ("raised", False)
    assert (second.kind, "country=ES" in second.text, second.alert) == ("data", True, page)


def test_a_plain_restart_changes_nothing(model):
    assert model.start(traffic.spec()) == []
    assert go_on(model) == (4000, 4000)


def test_shorter_history_takes_effect_only_after_its_grace(bench):
    model, data = bench(), traffic.draw(4 * 1440, per_minute=1)
    model.count(traffic.part(data, slice(3 * 1440)))
    model.close(START + 3 * DAY)
    model.start(traffic.spec(history="1d"))
    model.count(traffic.part(data, slice(3 * 1440, None)))
    model.close(START + 4 * DAY - 2 * HOUR)
    kept = len(model.store.keys("fraud", "count"))
    assert Reporter(model.store, "fraud").history().times[0] < START + HOUR
    swept(model, days=8)
    model.close(START + 4 * DAY)
    assert len(model.store.keys("fraud", "count")) < kept - 40


@pytest.mark.parametrize("steps", [1, 2, 4])
def test_seeding_that_is_cut_short_begins_again_and_leaves_nothing_behind(model, steps):
    transact(model.store, "fraud", lambda t: switch.deploy(t, CHANGES["ignore"][0], {}))
    for _ in zip(range(steps), seed(model.store, "fraud", {}), strict=False):
        assert model.report().catching_up
    model.start(CHANGES["ignore"][0])
    _, current = swept(model)
    assert set(model.store.keys("fraud", "generation/")) == set(model.store.keys("fraud", current.prefix))
    assert go_on(model) == (4000, 4000)


def test_seeding_that_fills_the_store_gives_its_room_back(bench):
    with Redis() as redis, closing(open_store(redis.url, "test")) as store:
        model = bench(store)
        model.count(DATA)
        transact(store, "fraud", lambda t: switch.deploy(t, CHANGES["ignore"][0], {}))
        steps = seed(store, "fraud", {})
        next(steps)
        redis.call("CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(UnavailableError, match="out of memory"):
            list(steps)
        assert store.keys("fraud", "generation/") == []


def test_an_incident_goes_on_when_going_back_finds_another_leader(model):
    stand_in, resumed = AlertTracker("fraud", "reference"), AlertTracker("fraud", "reference")
    words = {"onset": START, "summary": "", "cause": "defect"}
    page = stand_in.fire(Subject("amount", "all", "cusum"), "red", at=START + MINUTE, **words)
    other = resumed.fire(Subject("amount", "all", "quality"), "red", at=START + 2 * MINUTE, **words)
    resumed.fire(page.subject, "red", at=START + 3 * MINUTE, incident=other.incident, **words)
    transaction, shown = model.transaction(), ActiveAlerts()
    shown.announce(transaction, [page], START, True)
    parked = ParkedAlerts(alerts={alert.id: alert for alert in resumed.changes})
    (told,) = shown.announce(
        transaction, parked.news(transaction, model.spec, [page], START + HOUR), START, True
    )
    assert (told.kind, told.alert.id, told.alert.severity) == ("raised", other.id, "yellow")
    assert [(found.id, found.alerts) for found in shown.open_incidents] == [
        (page.incident, (page.id, other.id))
    ]
    assert page in shown.open


def test_going_back_replaces_a_review_whose_advice_came_of_the_reverted_settings(model):
    subject, words = Subject("(model)", "all", "review"), {"onset": START, "summary": "", "incident": "harm"}
    stand_in, resumed = AlertTracker("fraud", "reference"), AlertTracker("fraud", "reference")
    wrong = stand_in.fire(subject, "yellow", at=START + MINUTE, cause="refit", **words)
    right = resumed.fire(subject, "yellow", at=START + 2 * MINUTE, cause="investigate", **words)
    news = ParkedAlerts(alerts={right.id: right}).news(model.transaction(), model.spec, [wrong], START + HOUR)
    assert news == [wrong.cleared(START + HOUR), right]


def test_a_retraining_without_room_waits_and_is_not_replaced_by_a_promotion(model):
    transact(model.store, "fraud", lambda t: switch.deploy(t, CHANGES["reference"][0], {}))
    revision = model.transaction().get(in_force.KEY)
    transact(model.store, "fraud", lambda t: room.postpone(t, revision))
    model.follow()
    assert (go_on(model), model.report().reference_id) == ((4000, 4000), traffic.reference().id)
    with pytest.raises(InputError, match="no room"):
        promoted(None, model.transaction(), Period(), rebuild=False)
    (entry,) = model.start(traffic.spec())
    assert Carry.KEPT.value in entry.text
    assert room.lack_of_room(in_force.require(model.transaction())) is None


def test_going_back_during_seeding_ends_it(model):
    transact(model.store, "fraud", lambda t: switch.deploy(t, CHANGES["ignore"][0], {}))
    steps = seed(model.store, "fraud", {})
    next(steps)
    model.start(traffic.spec())
    assert list(steps) == []
    assert go_on(model) == (4000, 4000)


def test_many_bad_deploys_do_not_push_the_good_generation_out(model):
    for number in range(6):
        model.start(traffic.spec(where={"country": f"typo {number}"}))
        generations = swept(model)
    assert len(generations) == sweep.MOST_KEPT + 1
    model.start(traffic.spec())
    assert model.spec.generation == ""
    assert go_on(model) == (4000, 4000)


def test_a_generation_out_of_use_ages_out(model):
    model.start(CHANGES["ignore"][0])
    assert len(swept(model, days=100)) == 2  # Until the new one has counted something.
    assert go_on(model) == (4000, 4000)
    assert len(swept(model, days=13)) == 2
    (current,) = swept(model, days=15)
    others = {key.split("/")[0] for key in records(model) if not key.startswith(current.prefix)}
    assert others <= {"plan", "reference", "log", "heartbeat", "alerts", "daily"}
    assert model.report().windows["1h"].events == 4000


def switch_to(model, reference):
    spec, _ = switch.switch_reference(
        model.store, "fraud", reference, kind="reference", text="", author="ops"
    )
    return spec.reference.id


def test_a_restart_with_any_ancestor_does_not_undo_a_promotion_but_going_back_does(model):
    first, later = model.spec.reference, replace(OTHER_BINS, baseline=OTHER_BINS.sketch(DATA))
    switch_to(model, OTHER_BINS)
    switch_to(model, later)
    for held in (later, first, OTHER_BINS):
        assert model.start(replace(traffic.spec(), reference=held)) == []
        assert model.report().reference_id == later.id
    assert [switch_to(model, None), switch_to(model, None)] == [OTHER_BINS.id, first.id]
    assert model.start(replace(traffic.spec(), reference=later)) == []
    assert go_on(model) == (4000, 4000)
    with pytest.raises(InputError, match="no earlier reference"):
        switch_to(model, None)


def test_settings_that_a_newer_release_stored_can_be_rolled_back(model):
    def add_a_key(transaction):
        record = json.loads(transaction.get(in_force.KEY))
        for part in (record, *record["generations"]):
            part["settings"]["option_of_the_future"] = True
        transaction.put(in_force.KEY, json.dumps(record).encode())

    transact(model.store, "fraud", add_a_key)
    with pytest.raises(InputError, match="upgrade"):
        model.follow()
    (entry,) = model.start(traffic.spec())
    assert "option_of_the_future: true to null" in entry.text
    assert go_on(model) == (4000, 4000)
