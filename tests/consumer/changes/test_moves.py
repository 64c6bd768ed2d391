"""Moving a model to another topic, and back: each event and label counts once, whichever topics hold it."""

import numpy as np
import pytest

from consumer.changes import overlap
from consumer.config.settings import Settings
from consumer.kafka import client
from consumer.kafka.connect import open_source
from consumer.runtime import service
from consumer.state import in_force
from consumer.state.counters import Counters
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR
from sketches.counting import count
from tests import traffic
from tests.deployment import produce
from tests.faults.script import Script
from tests.traffic import START

REFERENCE = Script(seed=1, events=1, portions=1).reference()
ID = {"timestamp": "ts", "id": "id"}
DATA = traffic.draw(6000, per_minute=5) | {"id": np.arange(6000)}
LABELS = {
    "id": DATA["id"],
    "ts": DATA["ts"] + 1,
    "label": np.random.default_rng(0).random(6000) < DATA["score"],
}


def alone(settings, topics, *, grouped):
    return open_source(settings, topics, grouped=False)


class Mover:
    """The service runs in this process and outside the group, which is quicker to start."""

    def __init__(self, site, kafka, old, new):
        self.site, self.kafka, self.old, self.new = site, kafka, old, new

    def send(self, topic, rows, data=DATA):
        """The old topic has two partitions and the new one three, so that events lie in another order."""
        messages = traffic.as_messages(traffic.part(data, rows))
        partitions = np.arange(len(messages)) % {self.old: 2, self.new: 3}.get(topic, 1)
        produce(self.kafka.address, topic, messages, partitions)

    def read(self, topic, **changes):
        self.site.model |= {"topic": topic} | changes
        model = self.site.model | {"reference": str(self.site.folder / self.site.model["reference"])}
        settings = Settings.model_validate(self.site.settings | {"models": {"fraud": model}})
        with self.site.store() as store:
            service.Service(settings, store, until_caught_up=True, open_source=alone).run()
        return self.site.report()

    def assert_counted_once(self, topic, **changes):
        self.send(self.site.model["labels"]["topic"], slice(None), LABELS)
        report = self.read(topic, **changes)
        with self.site.store() as store:
            transaction = Transaction(store, "fraud")
            spec = in_force.require_spec(transaction)
            found = Counters(transaction, spec).total(START // spec.bucket, (START + DAY) // spec.bucket)
        assert (report.events, report.filtered, report.labels.totals["joined"]) == (6000, 0, 6000)
        assert found.counts.tolist() == count(spec.layout, traffic.as_rows(DATA).columns).counts.tolist()
        assert {window.overall.coverage for window in report.labels.windows.values()} == {1}


@pytest.fixture
def mover(deploy, topic, kafka, monkeypatch):
    monkeypatch.setattr(service, "_POLL_MS", 20)
    monkeypatch.setattr(client, "FETCH_WAIT_MS", 10)
    labels = {"topic": topic(), "fields": ID | {"label": "label"}}
    old, settings = topic(2), {"bucket": "30m", "windows": ["6h", "1d"], "fields": ID, "labels": labels}
    return Mover(deploy(old, reference=REFERENCE, **settings), kafka, old, topic(3))


def test_a_mirror_of_a_topic_that_is_gone_is_not_counted_again(mover):
    mover.send(mover.old, slice(4010))
    mover.read(mover.old)
    mover.send(mover.new, slice(1111, None))
    mover.kafka.delete_topic(mover.old)
    mover.assert_counted_once(mover.new)


def test_a_mirror_of_more_events_than_are_compared_one_by_one(mover, monkeypatch):
    monkeypatch.setattr(overlap, "MOST_COMPARED", 500)
    mover.send(mover.old, slice(4010))
    mover.read(mover.old)
    mover.send(mover.new, slice(None))
    mover.assert_counted_once(mover.new, bucket="1h", ignore=["age"])


def test_a_mirror_that_lags_and_a_change_before_it_has_caught_up(mover):
    mover.send(mover.old, slice(4010))
    mover.read(mover.old)
    mover.send(mover.new, slice(3000))
    assert mover.read(mover.new).events == 4010
    mover.send(mover.new, slice(3000, None))
    mover.assert_counted_once(mover.new, ignore=["age"])


@pytest.mark.parametrize("kind", ["alone", "mirrored", "expired"])
def test_a_gradual_cutover_counts_everything(mover, kind):
    has_moved = (DATA["id"] >= 4000) | ((DATA["id"] >= 1000) & (DATA["id"] % 2 == 0))
    mover.send(mover.old, ~has_moved)
    mover.read(mover.old)
    mover.send(mover.new, has_moved | (kind == "mirrored"))
    if kind == "expired":
        mover.kafka.delete_topic(mover.old)
    mover.assert_counted_once(mover.new)


def test_a_second_move_to_a_mirror_of_both_topics(mover, topic):
    mover.send(mover.old, slice(1000))
    mover.read(mover.old)
    mover.send(mover.new, slice(1000, 2000))
    mover.read(mover.new)
    mover.send(third := topic(), slice(None))
    mover.assert_counted_once(third)


def test_going_back_long_after_the_producers_did(mover):
    mover.send(mover.old, slice(1000))
    mover.read(mover.old)
    mover.send(mover.old, slice(1000, 1500))  # Both topics are written for a while.
    mover.send(mover.new, slice(800, 2000))
    assert mover.read(mover.new).events == 2000
    mover.send(mover.old, slice(2000, None))
    mover.assert_counted_once(mover.old)


def test_going_back_from_another_models_topic_leaves_nothing_of_it(mover):
    mover.send(mover.old, slice(1000))
    mover.read(mover.old)
    mover.send(mover.new, slice(2000), {"ts": DATA["ts"], "distance": DATA["amount"]})
    mover.read(mover.new)
    mover.send(mover.old, slice(1000, None))
    mover.assert_counted_once(mover.old)


def test_labels_move_to_a_mirror_and_back(mover, topic):
    first, second = mover.site.model["labels"], mover.site.model["labels"] | {"topic": topic()}
    mover.send(mover.old, slice(None))
    mover.send(first["topic"], slice(2000), LABELS)
    mover.read(mover.old)
    mover.send(second["topic"], slice(1000, 4000), LABELS)
    mover.read(mover.old, labels=second)
    mover.send(first["topic"], slice(3500, None), LABELS)
    totals = mover.read(mover.old, labels=first).labels.totals
    assert (totals["joined"], totals["duplicate"]) == (6000, 0)


def test_dual_writes_without_timestamps(mover):
    mover.send(mover.old, slice(2000))
    mover.read(mover.old, fields={}, labels=None)
    mover.send(mover.new, slice(1000, 3000))
    assert mover.read(mover.new).events == 3000


def test_events_that_are_equal_by_chance_are_not_taken_for_repeats(mover):
    coarse = {"ts": DATA["ts"] // HOUR * HOUR, "country": DATA["country"], "score": DATA["score"].round(1)}
    mover.send(mover.old, slice(0, None, 2), coarse)
    mover.read(mover.old, labels=None, ignore=["amount", "age", "visits"])
    mover.send(mover.new, slice(1, None, 2), coarse)
    assert mover.read(mover.new).events == 6000
