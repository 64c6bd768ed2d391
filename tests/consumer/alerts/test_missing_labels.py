"""Labels are overdue by the model's own usual delay."""

import numpy as np
import pytest

from consumer.decode.decoders import Decoder
from consumer.decode.rows import Rows
from consumer.runtime.replay import Replay, replay
from consumer.times import DAY, HOUR
from tests.consumer.decode.messages import batch
from tests.consumer.labels.test_cost import trained
from tests.consumer.labels.world import (
    START,
    Traffic,
    flags,
    hashed,
    in_chunks,
    of_detector,
    results,
    rows_of,
    streams,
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


SHORT = Traffic.of(2, 8, 500)
IDS, ROWS = hashed(np.arange(len(SHORT.times))), np.arange(len(SHORT.times))
STRANGERS = hashed(ROWS + 10**6)
SPEC = usual_spec(3000, labels={})


def live(*batches, ids=IDS):
    """The alerts, under a horizon of 30 days. Each batch is labels' times, ids and values."""
    events = rows_of(SHORT.times, SHORT.columns() | {"@id": ids})
    outcomes = Rows.concatenate(
        [rows_of(times, {"@id": own, "@label": values}) for times, own, values in batches]
    )
    run = Replay(SPEC)
    for turn in range(16):
        run.feed(*(in_chunks(r.take((r.times - START) // (12 * HOUR) == turn)) for r in (events, outcomes)))
        run.evaluate(finishing=True)
    return of_detector(results(run.store)[1], "missing_labels")


def labels_with(delay=HOUR, ids=IDS, values=None):
    return SHORT.times + delay, ids, values or ["0", "1"] * (len(ROWS) // 2)


@pytest.mark.parametrize(
    ("sent", "ids", "cause", "days"),
    [
        (labels_with(ids=0 * IDS), IDS, "no id at labels.fields.id. Meanwhile none joined", 0.5),
        (labels_with(values=[None] * len(ROWS)), IDS, "no value at labels.fields.label", 0.5),
        (labels_with(values=["fraud"] * len(ROWS)), IDS, "no outcome of this model", 0.5),
        (labels_with(ids=STRANGERS), IDS, "found no prediction", 1.5),
        (labels_with(ids=np.where(ROWS % 400 == 399, IDS, STRANGERS)), IDS, "Meanwhile only 1 joined", 1.5),
        (labels_with(delay=20 * DAY), 0 * IDS, "predictions had no id at fields.id", 0.5),
    ],
    ids=["label id", "no value", "other values", "other ids", "a few match", "prediction id"],
)
def test_labels_that_cannot_join_are_named_long_before_the_horizon(sent, ids, cause, days):
    (alert,) = live(sent, ids=ids)
    assert cause in alert.summary
    assert alert.onset <= alert.fired_at <= START + days * DAY
    assert alert.resolved_at is None


def test_ids_that_go_missing_are_noticed_while_earlier_labels_still_join():
    (alert,) = live(labels_with(delay=2 * DAY), ids=np.where(SHORT.after(4) & ~SHORT.after(5), 0 * IDS, IDS))
    assert f"at least {(SHORT.after(4) & ~SHORT.after(4.5)).sum()} predictions had no id" in alert.summary
    assert START + 4 * DAY < alert.fired_at <= START + 4.5 * DAY
    assert START + 5 * DAY < alert.resolved_at <= START + 5.5 * DAY


def test_a_label_topic_that_is_rejected_whole_is_named():
    run = Replay(SPEC)
    run.count(rows_of(SHORT.times, SHORT.columns() | {"@id": IDS}))
    run.count(Decoder(SPEC.settings.labels, SPEC.label_columns).decode(batch([b"7,1"] * 200)), "labels")
    run.evaluate(finishing=True)
    (alert,) = of_detector(results(run.store)[1], "missing_labels")
    assert "200 messages of the label topic were rejected" in alert.summary


@pytest.mark.parametrize("settings", [{}, {"labels": {}}], ids=["inside", "topic"])
@pytest.mark.parametrize(("weight", "one_in"), [(0, 1), (np.nan, 1), (0, 20)])
def test_labels_that_join_without_weight_are_named_unless_others_have_some(settings, weight, one_in):
    (spec, _), traffic = trained(is_weighted=True, amounts=(), cost=None, **settings), Traffic.of(1, 2, 500)
    weights = np.where(np.arange(1000) % one_in == 1, 1.0, weight)
    store = replay(spec, *streams(spec, traffic, traffic.outcomes(), {"@weight": weights}))
    found = [alert.summary for alert in of_detector(results(store)[1], "missing_labels")]
    assert len(found) == (one_in == 1)
    assert all("no usable weight above zero at fields.weight. Meanwhile none had one." in s for s in found)


EVERY_OTHER_DAY = START + ((SHORT.times - START) // (2 * DAY) + 1) * 2 * DAY - SHORT.times


@pytest.mark.parametrize(
    "batches",
    [
        [labels_with(delay=5 * DAY)],
        [labels_with(delay=-23 * HOUR)],
        [labels_with(), *(labels_with(ids=hashed(ROWS + n * 10**6)) for n in range(1, 10))],
        [
            labels_with(EVERY_OTHER_DAY),
            labels_with(np.where(SHORT.after(4), 0, 9 * DAY), values=[None] * len(ROWS)),
        ],
    ],
    ids=["late", "early", "mostly for other models", "placeholders between batches"],
)
def test_labels_that_do_join_raise_nothing(batches):
    assert live(*batches) == []


def test_labels_that_never_came_are_overdue_at_the_horizon():
    (alert,) = alerts_for(TRAFFIC.times, slice(0), horizon="10d")
    assert 10 * DAY <= alert.fired_at - START < 12 * DAY
    assert alert.resolved_at is None
