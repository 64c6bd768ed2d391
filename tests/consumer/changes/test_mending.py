"""What `repair` does with the records that the service's own test of damage does not reach."""

from dataclasses import replace

import pytest

from consumer.changes import switch
from consumer.changes.damage import mend_record
from consumer.errors import InputError
from consumer.state import in_force
from consumer.store.transaction import transact
from consumer.times import MINUTE
from tests import traffic
from tests.traffic import START

DATA = traffic.draw(2000)


@pytest.fixture
def model(bench):
    model = bench()
    model.count(DATA)
    model.close(START + 20 * MINUTE)
    return model


def mend(model, key):
    return transact(
        model.store, "fraud", lambda t: mend_record(t, key, traffic.spec, recount=False, author="a")
    )


def damage(model, key):
    model.store.commit("fraud", {}, {key: model.store.read("fraud", [key])[0][:-1]})
    return key


def stored(model):
    return in_force.require(model.transaction())


def test_counters_that_are_out_of_use_are_dropped_and_those_in_use_stay(model):
    model.start(traffic.spec(ignore=["age"]))
    before, (_, current) = model.report(), stored(model).generations
    assert "out of use" in mend(model, damage(model, "totals"))
    assert stored(model).generations == [current]
    assert (model.report().events, model.report().windows) == (2000, before.windows)


def test_counters_that_a_new_generation_is_being_made_from_are_counted_again(model):
    transact(model.store, "fraud", lambda t: switch.deploy(t, traffic.spec(ignore=["age"]), {}))
    assert stored(model).seeding
    assert "counting starts again" in mend(model, damage(model, "totals"))
    model.follow()
    assert (stored(model).seeding, model.report().events, model.spec.settings.ignore) == (None, 0, ["age"])


def test_an_earlier_reference_is_dropped_and_the_one_in_force_stays(model):
    model.start(replace(traffic.spec(), reference=(earlier := traffic.reference(3000))))
    model.start(traffic.spec())
    assert "earlier reference is dropped" in mend(
        model, damage(model, key := in_force.REFERENCES + earlier.id)
    )
    after = stored(model)
    assert earlier.id not in [*after.earlier, *(generation.reference_id for generation in after.generations)]
    assert model.transaction().get(key) is None
    assert (model.report().events, after.reference_id) == (2000, traffic.reference().id)


def test_the_versions_are_dropped_only_if_they_are_damaged(model):
    transact(model.store, "fraud", lambda transaction: transaction.save("versions", ["v1", "v2"]))
    with pytest.raises(InputError, match="needs no repair"):
        mend(model, "versions")
    assert "logged again" in mend(model, damage(model, "versions"))
    assert model.transaction().get("versions") is None
    assert model.log()[-1].text.startswith("the record versions was damaged")
