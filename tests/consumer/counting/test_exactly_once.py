"""The commit, and its races with evaluation."""

from consumer.store.transaction import transact
from consumer.times import MINUTE
from tests import traffic
from tests.traffic import START

DATA = traffic.draw(1000)


def test_a_commit_that_is_retried_after_it_landed_counts_nothing(bench, store):
    model = bench(store)
    commit = model.prepare(DATA)
    assert [transact(store, "fraud", commit) for _ in range(2)] == [True, False]
    assert model.report().events == 1000


def test_a_zombie_that_wakes_in_the_middle_of_its_commit_writes_nothing(bench, store):
    model = bench(store)
    zombie = model.transaction()
    assert model.prepare(DATA)(zombie)
    model.count(traffic.part(DATA, slice(400)))
    assert not zombie.commit()
    assert model.report().events == 400


def test_a_bucket_that_closes_during_a_commit_makes_its_events_late(bench, store):
    model = bench(store)
    model.count(DATA)
    commit, first_try = model.prepare(traffic.part(DATA, slice(50))), model.transaction()
    commit(first_try)
    model.close(START + 10 * MINUTE)
    assert not first_try.commit()
    assert transact(store, "fraud", commit)
    report = model.report()
    assert (report.late, report.windows["1h"].events) == (50, 1050)


def test_an_evaluation_that_missed_a_commit_is_done_again(bench, store):
    model = bench(store)
    model.count(traffic.part(DATA, slice(900)))
    model.close(START + 5 * MINUTE)
    evaluation = model.transaction()
    model.step(evaluation, START + 10 * MINUTE)
    model.count(traffic.part(DATA, slice(900, None)))
    assert not evaluation.commit()
    model.close(START + 10 * MINUTE)
    assert (model.report().late, model.report().windows["1h"].events) == (0, 1000)


def test_two_replicas_cannot_evaluate_one_bucket(bench, store):
    model = bench(store)
    model.count(DATA)
    rivals = [model.transaction(), model.transaction()]
    for transaction in rivals:
        model.step(transaction, START + 10 * MINUTE)
    assert [transaction.commit() for transaction in rivals] == [True, False]


def test_rows_counted_under_an_old_spec_are_refused(bench, store):
    model = bench(store)
    commit = model.prepare(DATA)
    model.start(traffic.spec(bucket="5m"))
    assert not transact(store, "fraud", commit)
    assert model.report().events == 0
