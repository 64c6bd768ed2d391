"""Labels are overdue by the model's own usual delay."""

import numpy as np
import pytest

from consumer.runtime.replay import Replay
from consumer.times import DAY, HOUR
from tests.consumer.labels.world import (
    START,
    Traffic,
    flags,
    hashed,
    in_chunks,
    of_detector,
    results,
    rows_of,
    usual_spec,
)

TRAFFIC = Traffic.of(1, 40, 500)


def alerts_for(arrivals, kept=slice(None), **labels):
    ids = hashed(np.arange(len(arrivals)))
    events = rows_of(TRAFFIC.times, TRAFFIC.columns() | {"@id": ids})
    outcomes = rows_of(arrivals, {"@id": ids, "@label": flags(TRAFFIC.outcomes())}).take(kept)
    run = Replay(usual_spec(labels=labels))
    for turn in range(80):  # As a service that catches up twice a day.
        run.feed(*(in_chunks(r.take((r.times - START) // (12 * HOUR) == turn)) for r in (events, outcomes)))
        run.evaluate(finishing=True)
    return of_detector(results(run.store)[1], "missing_labels")


@pytest.mark.parametrize("delay", [HOUR, 2 * DAY])
def test_a_dead_label_topic_raises_one_alert_that_ends_when_labels_are_back(delay):
    arrivals = TRAFFIC.times + delay
    (alert,) = alerts_for(arrivals, (arrivals < START + 15 * DAY) | (arrivals > START + 30 * DAY))
    assert alert.severity == "yellow"
    assert delay < alert.fired_at - (START + 15 * DAY) < 1.5 * delay + DAY
    assert 0 <= alert.resolved_at - (START + 30 * DAY) < DAY


@pytest.mark.parametrize("every", [DAY, 7 * DAY])
def test_labels_that_come_in_batches_are_not_overdue(every):
    assert alerts_for(START + ((TRAFFIC.times - START) // every + 1) * every) == []


def test_labels_that_never_came_are_overdue_at_the_horizon():
    (alert,) = alerts_for(TRAFFIC.times, slice(0), horizon="10d")
    assert 10 * DAY <= alert.fired_at - START < 12 * DAY
    assert alert.resolved_at is None
