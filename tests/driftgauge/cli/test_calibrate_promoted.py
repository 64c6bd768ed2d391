"""Calibration from stored counters, after a shift has been accepted as the new normal."""

from dataclasses import replace

import pytest

from consumer.config.promotions import promoted_since
from consumer.runtime.replay import replay
from consumer.store.transaction import Transaction
from consumer.times import DAY
from driftgauge.reference.calibrate import from_counters
from driftgauge.reference.learning import HistoryTooShortError
from driftgauge.reference.lifecycle import put_in_force
from driftgauge.reference.promotion import Period, promoted
from driftgauge.topics.reading import TopicReader, TrainingTopic
from tests.consumer.alerts.traffic import MONDAY, payments, rows_of, spec_for, steady

TIMES = steady(MONDAY, 20 * DAY, per_minute=1)
BEFORE = payments(TIMES, seed=0)["a"]
SPEC = spec_for({"a": BEFORE}, bucket="1h", windows=["24h"], fields={"timestamp": "ts"})
SHIFT = MONDAY + 11 * DAY


def after_promoting(since):
    store = replay(SPEC, [rows_of(TIMES, {"a": BEFORE + (TIMES >= SHIFT)})])
    reference, text = promoted(None, Transaction(store, "m"), Period(since), rebuild=False)
    put_in_force(store, "m", None, reference, text, "ana")
    return store


def test_the_history_begins_with_the_promoted_period():
    summary = from_counters(after_promoting(SHIFT), "m", SPEC.settings, []).summary
    assert summary.start == SHIFT
    assert summary.features["a"].shift_sd < 0.3
    assert "begins with the promoted period, at 16 Jan 2026 00:00 UTC" in summary.notes[0]


def test_a_short_period_says_how_long_to_wait_unless_an_earlier_start_is_given():
    store = after_promoting(MONDAY + 16 * DAY + DAY // 2)
    with pytest.raises(HistoryTooShortError, match=r"promoted period.*wait 4 more days"):
        from_counters(store, "m", SPEC.settings, [])
    summary = from_counters(store, "m", SPEC.settings, [], since=SHIFT).summary
    assert (summary.start, summary.notes) == (SHIFT, [])


@pytest.mark.parametrize(("period", "since"), [((SHIFT, SHIFT + DAY), SHIFT), (None, None)])
def test_new_bins_from_kafka_are_a_promotion_and_a_build_from_the_topic_is_none(period, since):
    source = TrainingTopic(TopicReader(None, "predictions"), {}, period=period).name
    reference = replace(SPEC.reference, origin=replace(SPEC.reference.origin, source=source))
    assert promoted_since(reference) == since
