"""A model that is replaced every three days, while its labels take four."""

from functools import cache, partial
from itertools import pairwise

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from consumer.alerts.closing import close_incident
from consumer.runtime.replay import Replay
from consumer.state.labels import read_join_state
from consumer.store.connect import open_store
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, HOUR, wall_clock, written
from tests.changes import deploy_spec
from tests.consumer.labels.world import (
    START,
    Traffic,
    flags,
    hashed,
    in_chunks,
    incidents_of,
    of_detector,
    results,
    rows_of,
    usual_spec,
)

SERVES = 3


@cache
def spec_of(number):
    # There is no Kafka here to fill a new generation's first buckets, which would look like lost traffic.
    coarse = {"bucket": "12h", "windows": ["24h"], "performance": {"step": "12h"}, "volume": "off"}
    return usual_spec(8000 + number, labels={"horizon": "9d"}, **coarse)


class Life:
    """Of so many models. The last serves until the end."""

    def __init__(self, models, days, fallen=()):
        self.traffic, self.models, self.days = Traffic.of(1, days, 2000), models, days
        for first, last in fallen:
            self.traffic.logit[self.traffic.between(first, last)] = -0.7

    def run(self, delay=4 * DAY, size=50_000, stops=(), close_on=None):
        """The service restarts at each retraining, and on the days in `stops`."""
        traffic, self.store = self.traffic, open_store(":memory:", "test")
        if not hasattr(self, "truth"):
            self.truth = traffic.outcomes()
        ids = hashed(np.arange(len(self.truth)))
        self.arrivals = traffic.times + (delay(self.truth) if callable(delay) else delay)
        events = rows_of(traffic.times, traffic.columns() | {"@id": ids})
        labels = rows_of(self.arrivals, {"@id": ids, "@label": flags(self.truth)})
        days = sorted({*range(0, self.models * SERVES, SERVES), *stops, self.days})
        for first, last in pairwise(days):
            self.spec, _ = deploy_spec(self.store, spec_of(min(first // SERVES, self.models - 1)))
            if first == close_on:
                closing = partial(close_incident, incident_id=self.incidents[0].id, now=wall_clock())
                transact(self.store, "model", closing)
            replay = Replay(self.spec, self.store)
            within = (r.take(np.isin((r.times - START) // DAY, range(first, last))) for r in (events, labels))
            replay.feed(*(in_chunks(rows, size) for rows in within))
        replay.evaluate(finishing=True)
        return of_detector(results(self.store)[1], "earlier_performance")

    @property
    def incidents(self):
        return incidents_of(self.store)


def test_models_that_fell_one_after_another_are_one_ticket_until_one_is_sound():
    life = Life(5, 14, fallen=[(0, 6)])
    first, second = life.run()
    (incident,) = life.incidents
    assert (incident.severity, incident.alerts) == ("yellow", (first.id, second.id))
    assert incident.resolved_at == START + 13 * DAY
    assert spec_of(1).reference.id in second.summary

    at = START + 5 * DAY
    known = life.arrivals < at
    auc = roc_auc_score(life.truth[known], life.traffic.x[known])
    start, _, end = incident.summary.partition(" to ")
    figure, _, grounds = end.partition(", on ")
    assert start.startswith(f"Earlier model, with reference {spec_of(0).reference.id}: AUC fell from 0.8")
    assert float(figure) == pytest.approx(auc, abs=0.002)
    assert grounds == (
        f"the {known.sum():,} labels that arrived before {written(at, 'UTC')} for predictions made from "
        f"{written(START, 'UTC')} to {written(START + DAY, 'UTC')}."
    )


def test_batches_and_restarts_change_nothing_and_the_current_model_ends_it():
    life = Life(2, 11, fallen=[(2, 3)])
    (alert,) = life.run()
    assert alert.onset == START + 2 * DAY
    assert alert.resolved_at is not None
    assert life.run(size=2300, stops=(6, 7, 8)) == [alert]


def test_labels_of_several_models_in_one_delivery_open_one_ticket():
    life = Life(3, 8, fallen=[(0, 6)])
    times = life.traffic.times
    alerts = life.run(np.where(life.traffic.after(6), 99 * DAY, START + 6 * DAY + HOUR - times))
    (incident,) = life.incidents
    assert (len(alerts), len(incident.alerts), incident.resolved_at) == (2, 2, None)


def test_after_closing_by_hand_only_another_model_raises_it_again():
    life = Life(3, 9, fallen=[(0, 6)])
    first, second = life.run(close_on=6)
    assert first.resolved_at <= START + 6 * DAY
    assert second.incident != first.incident
    assert spec_of(1).reference.id in second.summary


def test_harm_during_drift_is_a_note_on_that_incident():
    life = Life(2, 8, fallen=[(1, 3)])
    life.traffic.other[life.traffic.between(1, 3)] += 3
    (note,) = life.run()
    (incident,) = life.incidents
    assert (incident.feature, note.incident, note.resolved_at) == ("other", incident.id, note.fired_at)


def test_harm_that_was_told_while_the_model_served_is_not_told_again():
    life = Life(2, 5, fallen=[(0, 3)])
    assert life.run(12 * HOUR) == []
    assert [incident.detector for incident in life.incidents] == ["performance"]


def test_a_healthy_model_stays_quiet_when_one_outcome_is_known_sooner_and_is_then_let_go():
    life = Life(2, 35)
    assert life.run(lambda truth: np.where(truth == 1, 4 * DAY, 8 * DAY)) == []
    (model,) = read_join_state(Transaction(life.store, "model"), life.spec).earlier
    assert model.step_pages == {"arrival": set(), "timeline": set()}
