"""How a load of the inbox is cut up changes neither the counters nor the days that they go to."""

from collections import Counter

import numpy as np

from consumer.labels import entries
from consumer.labels.layout import LabelLayout
from consumer.runtime.replay import replay
from consumer.state import daily
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR, parse_instant
from sketches.performance.scorer import LABELLED
from tests.consumer.labels.world import START, Traffic, results, streams, usual_spec


def test_small_portions_give_the_same_report(monkeypatch):
    spec, traffic = usual_spec(3000, labels={"horizon": "2d"}, segments=["country"]), Traffic.of(0, 2, 1000)
    chunks = streams(spec, traffic, traffic.outcomes(), delay=traffic.random.integers(0, DAY, 2000))
    expected, _ = results(replay(spec, *chunks))
    monkeypatch.setattr(entries, "_ROWS_AT_ONCE", 300)
    monkeypatch.setattr(entries, "_AMOUNTS_AT_ONCE", 2000)
    report, _ = results(replay(spec, *chunks))
    assert report.labels.totals["joined"] == 2000
    assert report.labels == expected.labels


def test_labels_go_to_the_local_days_of_their_predictions_as_the_clocks_change():
    spec, traffic = usual_spec(3000, timezone="Europe/Berlin"), Traffic.of(0, 3, 400)
    traffic.times += parse_instant("2026-03-28T00:00:00Z") - START - 5 * HOUR
    transaction = Transaction(replay(spec, *streams(spec, traffic, traffic.outcomes())), spec.model)
    expected = Counter(daily.day_of(time, "Europe/Berlin") for time in traffic.times.tolist())
    assert len(expected) == 4
    layout = LabelLayout(spec)
    for day, labels in expected.items():
        shares = daily.load(transaction, daily.day_key("labels", day))[layout.model_id].values()
        assert np.sum([own.counts(layout.scorer.width)[0, LABELLED] for own in shares]) == labels
