"""Which incidents a backtest blames for harm."""

from functools import cache

import numpy as np
import pytest
from rich.console import Console
from sklearn.metrics import roc_auc_score

from consumer.runtime.replay import replay
from consumer.store.transaction import Transaction
from consumer.times import DAY
from driftgauge.analysis.backtest import hindsight_table
from driftgauge.analysis.hindsight import hindsight
from tests.consumer.labels.world import Traffic, incidents_of, results, streams, usual_spec


@cache
def spec_with(importance):
    return usual_spec(labels={}, importance={"other": importance})


def looking_back(traffic, importance=0.0):
    """Checks each figure against the raw events of its periods."""
    spec, truth, score = spec_with(importance), traffic.outcomes(), traffic.columns()["score"]
    store = replay(spec, *streams(spec, traffic, truth, delay=DAY, sizes=(15_000, 15_000)))
    found = hindsight(Transaction(store, "model"), spec, incidents_of(store), results(store)[1])
    for signal in found.signals:
        rows = np.any(
            [(traffic.times >= start) & (traffic.times < stop) for start, stop in signal.periods], 0
        )
        low, high = signal.intervals["during"]
        assert signal.labelled == rows.sum()
        assert low < signal.during == pytest.approx(roc_auc_score(truth[rows], score[rows]), abs=0.001)
        assert signal.during < high
    return found, {signal.feature: signal.verdict for signal in found.signals}


def with_a_defect(first, last):
    traffic = Traffic.of(1, 9, 3000)
    rows = traffic.between(first, last)
    traffic.x[rows] = traffic.random.normal(1, 1, rows.sum())
    return traffic


def test_a_lasting_shift_is_not_blamed_for_a_defect_within_it():
    traffic = with_a_defect(4, 6)
    traffic.other[traffic.after(1)] += 1
    found, verdicts = looking_back(traffic, importance=0.2)
    assert (verdicts, found.unforeseen) == ({"x": "harm", "other": "no harm"}, [])
    console = Console(width=200)
    with console.capture() as capture:
        console.print(hindsight_table(found, "UTC"))
    assert "5 Jan 2026 00:00 UTC to" in capture.get()


@pytest.mark.parametrize(("importance", "verdict"), [(0.0, "unused feature"), (0.2, "cannot be told apart")])
def test_nor_is_a_shift_within_the_defect(importance, verdict):
    traffic = with_a_defect(1, 8)
    traffic.other[traffic.between(4, 5)] += 1
    assert looking_back(traffic, importance)[1] == {"x": "harm", "other": verdict}


def test_a_change_of_concept_is_unforeseen_and_blames_no_drift():
    traffic = Traffic.of(1, 9, 3000)
    traffic.other[traffic.after(1)] += 1
    traffic.logit[traffic.after(4)] = -0.7
    found, verdicts = looking_back(traffic)
    assert (verdicts, len(found.unforeseen)) == ({"other": "no harm"}, 1)


def test_a_better_auc_than_at_other_times_is_no_harm():
    """The model is a little below its reference all along, and less so during the drift."""
    traffic = Traffic.of(1, 9, 3000)
    drifted = traffic.between(3, 6)
    traffic.logit *= np.where(drifted, 0.85, 0.7)
    traffic.other[drifted] += 1
    [signal] = looking_back(traffic, importance=0.2)[0].signals
    assert signal.verdict != "harm"
    assert signal.during < signal.reference - 0.02
