"""Class probabilities wait for their labels, outlast a retraining, and raise alerts."""

import re

import numpy as np
import pytest
from sklearn import metrics

from consumer.labels.layout import LabelLayout
from consumer.runtime.replay import Replay
from consumer.runtime.replay import replay as replayed
from consumer.store.connect import open_store
from consumer.times import DAY
from sketches.columns import categories
from tests.changes import deploy_spec
from tests.classes import CLASSES, START, drawn, table_of, tickets
from tests.consumer.labels.world import hashed, in_chunks, of_detector, results, rows_of, spec_for

MORE = [*CLASSES, "mortgage"]


def columns(data):
    return {name: data[name] for name in data if name == "amount" or name.startswith("p_")}


def spec_of(classes):
    data, recipe = tickets(3000, 1, classes), {"probabilities": {f"p_{name}": name for name in classes}}
    return spec_for(columns(data), categories(data["queue"]), recipe, labels={"horizon": "5d"})


@pytest.mark.parametrize(("old", "new"), [(CLASSES, MORE), (MORE, CLASSES)])
def test_late_labels_are_scored_by_the_model_that_predicted(old, new):
    store, before, after = open_store(":memory:", "test"), tickets(2000, 2, old), tickets(2000, 3, new, day=2)
    labels = []
    for number, (classes, data) in enumerate([(old, before), (new, after)]):
        ids = {"@id": hashed(np.arange(len(data["ts"])) + 2000 * number)}
        replay = Replay(deploy_spec(store, spec_of(classes))[0], store)
        replay.feed(in_chunks(rows_of(data["ts"], columns(data) | ids)))
        told = ids | {"@label": list(data["queue"])}
        labels += in_chunks(rows_of(data["ts"] + 3 * DAY, told))
        if not number:  # These come before the retraining, and again after it.
            replay.feed([], in_chunks(rows_of(data["ts"], told).take(slice(300))))
    labels.append(rows_of([START + 7 * DAY], {"@id": hashed([3999]), "@label": ["never seen"]}))
    replay.feed([], labels)
    replay.evaluate(finishing=True)
    report = results(store)[0].labels
    now, [earlier] = report.windows["30d"].overall, report.earlier
    truths, chances = after["queue"], table_of(after, new)
    assert now.auc == pytest.approx(metrics.roc_auc_score(truths, chances, multi_class="ovr"), abs=5e-4)
    assert now.log_loss == pytest.approx(metrics.log_loss(truths, chances), abs=1e-5)
    truths, chances = before["queue"], table_of(before, old)
    assert earlier.overall.accuracy == pytest.approx(np.mean(np.sort(old)[chances.argmax(axis=1)] == truths))
    assert earlier.overall.auc == pytest.approx(
        metrics.roc_auc_score(truths, chances, multi_class="ovr"), abs=5e-4
    )
    assert earlier.overall.log_loss == pytest.approx(metrics.log_loss(truths, chances), abs=1e-5)
    assert (report.totals["joined"], report.totals["duplicate"], report.totals["unknown_label"]) == (
        4000,
        300,
        1,
    )


def test_a_waiting_prediction_takes_two_bytes_more_for_each_class():
    assert LabelLayout(spec_of(CLASSES)).prediction_type.itemsize == 29 + 2 * 3


def test_a_fall_of_auc_among_many_classes_pages_with_its_figures():
    random, names = np.random.default_rng(0), [f"c{i}" for i in range(30)]
    chances, truths = drawn(random, 3 * random.normal(size=(9000, 30)))
    truths[6000::3] = random.permutation(truths[6000::3])
    own, labels = dict(zip(names, chances.T, strict=True)), categories(np.array(names)[truths])
    recipe = {"probabilities": dict(zip(names, names, strict=True))}
    spec = spec_for({name: column[:3000] for name, column in own.items()}, labels[:3000], recipe)
    rows = rows_of(START + np.arange(9000) * 20_000, own | {"@label": labels}).take(slice(3000, None))
    [alert] = of_detector(results(replayed(spec, in_chunks(rows)))[1], "performance")[-1:]
    assert (alert.severity, alert.onset) == ("red", pytest.approx(START + 6000 * 20_000, abs=DAY / 12))
    assert re.match(r"(AUC|Accuracy) fell from 0\.\d+ to 0\.\d+, on the", alert.summary)
