"""A backlog of labels is joined in steps, and nothing of a step outlives it."""

import gc
import weakref

import numpy as np

from consumer.alerts.evaluator import Evaluator
from consumer.labels import join
from consumer.runtime.replay import Replay
from tests.consumer.labels.world import Traffic, flags, hashed, results, rows_of, usual_spec


def backlog():
    run, traffic = Replay(usual_spec(3000, labels={"horizon": "6h"})), Traffic.of(0, 1, 4000)
    ids, outcomes, columns = hashed(np.arange(4000)), traffic.outcomes(), traffic.columns()
    predictions = rows_of(traffic.times, columns | {"@id": ids})
    labels = rows_of(traffic.times, {"@id": ids, "@label": flags(outcomes)})
    for start in range(0, 4000, 500):
        run.count(predictions.take(slice(start, start + 500)))
        run.count(labels.take(slice(start, start + 500)), "labels")
    return run


def test_finishing_takes_one_batch_in_each_transaction_and_keeps_none(monkeypatch):
    whole, stepped = backlog(), backlog()
    whole.evaluate(finishing=True)
    transactions, step = [], Evaluator.step

    def watched(self, transaction, *arguments):
        assert not any(earlier() for earlier in transactions)
        transactions.append(weakref.ref(transaction))
        return step(self, transaction, *arguments)

    monkeypatch.setattr(join, "_BATCH_ROWS", 1000)
    monkeypatch.setattr(Evaluator, "step", watched)
    gc.disable()  # The service collects seldom.
    try:
        stepped.evaluate(finishing=True)
    finally:
        gc.enable()
    assert len(transactions) == 8
    (report, alerts), (expected, expected_alerts) = results(stepped.store), results(whole.store)
    assert report.labels.totals["joined"] == 4000
    assert (report.labels, alerts) == (expected.labels, expected_alerts)
