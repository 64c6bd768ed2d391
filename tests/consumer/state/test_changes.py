"""Settings and references that change between restarts."""

import json
from dataclasses import replace

import pytest

from consumer.errors import InputError
from consumer.state import in_force
from consumer.state.counters import PREFIX
from consumer.store.transaction import transact
from consumer.times import MINUTE
from tests import traffic
from tests.traffic import START

DATA = traffic.draw(4000)
OTHER_BINS = traffic.reference(3000)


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


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (traffic.spec(bucket="5m"), "the bucket size changed"),
        (traffic.spec(ignore=["age"]), 'ignore: [] to ["age"]'),
        (traffic.spec(segments=["country"]), "the bins, features or segments changed"),
        (replace(traffic.spec(), reference=OTHER_BINS), f"reference {OTHER_BINS.id} from the file replaces"),
    ],
)
def test_different_counters_start_afresh_and_say_so(model, spec, said):
    (entry,) = model.start(spec)
    assert said in entry.text
    assert "start afresh" in entry.text
    assert model.store.keys("fraud", PREFIX) == []
    assert go_on(model) == (4000, 2000)


def test_other_thresholds_or_another_baseline_keep_the_counters(model):
    (entry,) = model.start(traffic.spec(thresholds={"red": 0.3}))
    assert entry.text == "thresholds.red: 0.25 to 0.3; the counters are kept"
    reference = replace(model.spec.reference, baseline=model.spec.reference.sketch(DATA))
    (entry,) = model.start(replace(model.spec, reference=reference))
    assert entry.text.endswith("the counters are kept, and CUSUM restarts")
    assert go_on(model) == (4000, 4000)
    assert model.report().windows["1h"].features["amount"].psi == 0


def test_a_plain_restart_changes_nothing(model):
    assert model.start(traffic.spec()) == []
    assert go_on(model) == (4000, 4000)


def go_back(model):
    return in_force.switch_reference(model.store, "fraud", None, kind="reference", text="back", author="ops")


def test_a_restart_does_not_undo_a_promotion_but_going_back_does(model):
    first = model.spec.reference.id
    in_force.switch_reference(
        model.store, "fraud", OTHER_BINS, kind="reference", text="promoted", author="ops"
    )
    assert model.start(traffic.spec()) == []
    assert model.report().reference_id == OTHER_BINS.id
    assert go_back(model)[0].reference.id == model.report().reference_id == first
    assert [entry.author for entry in model.log()] == ["driftgauge", "ops", "ops"]
    with pytest.raises(InputError, match="no earlier reference"):
        go_back(model)


def test_settings_that_a_newer_release_stored_can_be_rolled_back(model):
    def add_a_key(transaction):
        record = json.loads(transaction.get(in_force.KEY))
        record["settings"]["option_of_the_future"] = True
        transaction.put(in_force.KEY, json.dumps(record).encode())

    transact(model.store, "fraud", add_a_key)
    with pytest.raises(InputError, match="upgrade"):
        model.follow()
    (entry,) = model.start(traffic.spec())
    assert "option_of_the_future: true to null" in entry.text
    assert go_on(model) == (4000, 4000)


def test_a_promotion_outlives_an_emptied_store_and_a_restart(store):
    from_file = traffic.spec()
    in_force.adopt(store, replace(from_file, reference=OTHER_BINS), from_file.reference.id)
    assert in_force.adopt(store, from_file) == []
    assert transact(store, "fraud", in_force.require_spec).reference.id == OTHER_BINS.id
