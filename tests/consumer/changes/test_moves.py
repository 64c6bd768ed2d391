"""Moving a model to another topic, and back: each event and label counts once, whichever topics hold it."""

import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from consumer.changes import overlap
from consumer.config.settings import Settings
from consumer.errors import UnavailableError
from consumer.kafka import client
from consumer.kafka.connect import open_source
from consumer.kafka.messages import Extents
from consumer.runtime import model_consumer, service
from consumer.state import in_force
from consumer.state.counters import Counters
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR
from driftgauge.check import check_settings
from sketches import build_reference
from sketches.counting import count
from tests import traffic
from tests.deployment import produce
from tests.faults.script import Script
from tests.stack import wait_until
from tests.traffic import START

REFERENCE = Script(seed=1, events=1, portions=1).reference()
ID = {"timestamp": "ts", "id": "id"}
DATA = traffic.draw(6000, per_minute=5) | {"id": np.arange(6000)}
LABELS = {
    "id": DATA["id"],
    "ts": DATA["ts"] + 1,
    "label": np.random.default_rng(0).random(6000) < DATA["score"],
}
STAGING = traffic.draw(6000, per_minute=5, seed=7) | {"id": np.arange(6000, 12_000)}


def alone(settings, topics, *, grouped):
    return open_source(settings, topics, grouped=False)


class OtherCluster:
    """Shows one topic under another's name."""

    def __init__(self, source, name, mirror):
        self.source, self.names = source, {name: mirror, mirror: name}

    def __getattr__(self, name):
        return getattr(self.source, name)

    def swapped(self, partition):
        return partition._replace(topic=self.names.get(partition.topic, partition.topic))

    def assignment(self):
        return list(map(self.swapped, self.source.assignment()))

    def follow(self, positions):
        self.source.follow({self.swapped(partition): offset for partition, offset in positions.items()})

    def poll(self, timeout_ms):
        return [replace(own, partition=self.swapped(own.partition)) for own in self.source.poll(timeout_ms)]

    def extents(self, topics):
        found = self.source.extents([self.names.get(topic, topic) for topic in topics])
        return Extents({self.swapped(p): own for p, own in found.partitions.items()}, found.errors)


class Mover:
    """The service runs in this process and outside the group, which is quicker to start."""

    def __init__(self, site, kafka, old, new):
        self.site, self.kafka, self.old, self.new = site, kafka, old, new

    def send(self, topic, rows, data=DATA, partitions=None):
        """The old topic has two partitions and the new one three, so that events lie in another order."""
        messages = traffic.as_messages(traffic.part(data, rows))
        partitions = partitions or {self.old: 2, self.new: 3}.get(topic, 1)
        produce(self.kafka.address, topic, messages, np.arange(6000)[rows] % partitions)

    def remake(self, topic, partitions):
        """To the service, that is the same as a topic of this name in another cluster."""
        self.kafka.delete_topic(topic)
        self.kafka.create_topic(topic, partitions)

    def settings(self, **changes):
        model = (
            self.site.model | {"reference": str(self.site.folder / self.site.model["reference"])} | changes
        )
        return Settings.model_validate(self.site.settings | {"models": {"fraud": model}})

    @contextmanager
    def replica(self, opener=alone, **changes):
        with self.site.store() as store:
            running = service.Service(self.settings(**changes), store, open_source=opener)
            (thread := threading.Thread(target=running.run)).start()
            try:
                yield
            finally:
                running.stopping.set()
                thread.join()

    def read(self, topic, **changes):
        self.site.model |= {"topic": topic} | changes
        with self.site.store() as store:
            service.Service(self.settings(), store, until_caught_up=True, open_source=alone).run()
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
    monkeypatch.setattr(service, "_ROUND_SECONDS", 0.05)
    monkeypatch.setattr(model_consumer, "_TRUNCATION_PATIENCE", 200)
    monkeypatch.setattr(client, "FETCH_WAIT_MS", 10)
    labels = {"topic": topic(), "fields": ID | {"label": "label"}}
    old, settings = topic(2), {"bucket": "30m", "windows": ["6h", "1d"], "fields": ID, "labels": labels}
    return Mover(deploy(old, reference=REFERENCE, client="confluent", **settings), kafka, old, topic(3))


def test_a_mirror_of_a_topic_that_is_gone_is_not_counted_again(mover):
    mover.send(mover.old, slice(4010))
    mover.read(mover.old)
    mover.send(mover.new, slice(1111, None))
    mover.kafka.delete_topic(mover.old)
    mover.assert_counted_once(mover.new)


def test_a_mirror_of_more_events_than_are_compared_one_by_one(mover, monkeypatch):
    monkeypatch.setattr(overlap, "MOST_COMPARED", 500)
    mover.site.kafka["client"] = "kafka-python"
    mover.send(mover.old, slice(4010))
    mover.read(mover.old)
    mover.send(mover.new, slice(None))
    mover.assert_counted_once(mover.new, bucket="1h", ignore=["age"])


def test_a_text_model_moves_to_a_mirror(mover):
    data = {
        "ts": DATA["ts"],
        "prompt": np.array([f"{'why ' * (i % 30)}is card {i} late" for i in range(6000)]),
    }
    mover.site.use_reference(build_reference({"prompt": data["prompt"]}, texts=["prompt"]))
    del mover.site.model["labels"]
    mover.send(mover.old, slice(1000), data)
    mover.read(mover.old)
    mover.send(mover.new, slice(1500), data)
    assert mover.read(mover.new).events == 1500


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


@pytest.mark.parametrize(
    ("staged", "meanwhile"),
    [(slice(3000), 3000), (slice(2000, 3000), 3000), (slice(None), 2000)],
    ids=["as old as the model", "began with the deploy", "ahead of the model"],
)
def test_going_back_from_a_wrong_topic_with_the_same_features_leaves_nothing_of_it(mover, staged, meanwhile):
    mover.send(mover.old, slice(2000))
    mover.read(mover.old)
    mover.send(mover.old, slice(2000, meanwhile))
    mover.send(mover.new, staged, STAGING)
    assert mover.read(mover.new).events > 2000
    assert mover.read(mover.old).events == meanwhile
    mover.send(mover.old, slice(meanwhile, None))
    mover.assert_counted_once(mover.old)


def test_removing_a_replica_with_a_wrong_topic_is_a_rollback_even_while_the_model_is_quiet(mover):
    mover.send(mover.old, slice(2000))
    mover.send(mover.new, slice(2000, 3000), STAGING)
    with mover.replica():
        mover.site.wait_for(lambda report: report.events == 2000)
        with mover.replica(topic=mover.new):
            mover.site.wait_for(lambda report: report.events == 3000)
        mover.site.wait_for(lambda report: report.events == 2000, seconds=10)
    mover.send(mover.old, slice(2000, None))
    mover.assert_counted_once(mover.old)


def test_going_back_from_half_a_cutover_keeps_that_half(mover):
    has_moved = (DATA["id"] >= 2000) & (DATA["id"] < 5000) & (DATA["id"] % 4 < 2)
    mover.send(mover.old, ~has_moved & (DATA["id"] < 3000))
    mover.read(mover.old)
    mover.send(mover.new, has_moved)
    mover.read(mover.new)
    mover.send(mover.old, ~has_moved & (DATA["id"] >= 3000))
    mover.assert_counted_once(mover.old)


def test_going_back_from_a_wrong_label_topic_leaves_none_of_its_labels(mover, topic):
    right, wrong = mover.site.model["labels"], mover.site.model["labels"] | {"topic": topic()}
    mover.send(mover.old, slice(None))
    mover.send(right["topic"], slice(2000), LABELS)
    mover.read(mover.old)
    mover.send(wrong["topic"], slice(4000), LABELS | {"label": ~LABELS["label"]})
    mover.read(mover.old, labels=wrong)
    mover.send(right["topic"], slice(2000, None), LABELS)
    totals = mover.read(mover.old, labels=right).labels.totals
    assert (totals["joined"], totals["corrected"], totals["duplicate"]) == (6000, 0, 0)


@pytest.mark.parametrize("changes", [{}, {"segments": ["country"]}], ids=["alone", "with other counters"])
def test_a_mirror_under_the_same_name_goes_on_where_each_partition_stood(mover, changes):
    labels = mover.site.model["labels"]["topic"]
    mover.send(mover.old, DATA["id"] < 4010 + 30 * (DATA["id"] % 2))
    mover.send(labels, slice(3000), LABELS)
    mover.read(mover.old)
    mover.remake(mover.old, 2)
    mover.remake(labels, 1)
    mover.send(mover.old, slice(1111, None))
    mover.assert_counted_once(mover.old, **changes)
    assert mover.site.report().labels.totals["duplicate"] == 0


def test_a_mirror_under_the_same_name_that_lags(mover):
    mover.site.kafka["client"] = "kafka-python"
    mover.send(mover.old, slice(4010))
    mover.read(mover.old)
    mover.remake(mover.old, 3)
    mover.send(mover.old, slice(3000), partitions=3)
    assert "another id" in check_settings(mover.settings(), offline=False)["fraud"].changes[0]
    assert mover.read(mover.old).events == 4010
    mover.send(mover.old, slice(3000, None), partitions=3)
    mover.assert_counted_once(mover.old)


def test_a_mirror_with_other_partitions_does_not_double_the_last_hour(mover):
    mover.send(mover.old, DATA["id"] < 4010 + 10 * (DATA["id"] % 2))
    mover.read(mover.old)
    mover.remake(mover.old, 3)
    mover.send(mover.old, slice(None), partitions=3)
    assert mover.read(mover.old).events == 6000 - 5  # Those that the slower partition had yet to give.


def test_a_topic_made_again_with_other_events_of_the_same_times_counts_whole(mover):
    mover.send(mover.old, slice(2000))
    mover.read(mover.old)
    mover.remake(mover.old, 2)
    mover.send(mover.old, slice(2000), STAGING | {"ts": DATA["ts"]})
    assert mover.read(mover.old).events == 4000


def test_a_rollout_to_another_cluster_and_back(mover):
    def elsewhere(settings, topics, *, grouped):
        topics = [mover.new if topic == mover.old else topic for topic in topics]
        return OtherCluster(alone(settings, topics, grouped=grouped), mover.old, mover.new)

    mover.send(mover.old, slice(2000))
    mover.send(mover.new, slice(700, 3000))
    with mover.replica():
        mover.site.wait_for(lambda report: report.events == 2000)
        with mover.replica(elsewhere):
            mover.site.wait_for(lambda report: report.events >= 3000)
            mover.send(mover.old, slice(2000, 5000))  # The replica in the first cluster must not read on.
            mover.send(mover.new, slice(3000, 4000))
            assert mover.site.wait_for(lambda report: report.events >= 4000).events == 4000
            mover.site.wait_for(lambda report: "does not read it" in str(report.settings.replicas))
        assert mover.site.wait_for(lambda report: report.events >= 5000).events == 5000
    mover.send(mover.old, slice(5000, None))
    mover.assert_counted_once(mover.old)


def test_a_comparison_is_fresh_while_it_gets_on_and_not_while_it_keeps_failing(mover, monkeypatch):
    mover.send(mover.old, slice(2000))
    before = mover.read(mover.old)
    mover.send(mover.new, slice(3000))
    seen = []

    def fail(*_):
        seen.append(mover.site.report())
        raise UnavailableError("kafka", "stopped delivering messages")

    with monkeypatch.context() as patch:
        patch.setattr(overlap.BlockEvidence, "repeated", fail)
        with mover.replica(topic=mover.new):
            wait_until(lambda: len(seen) >= 2)
    assert seen[0].catching_up
    assert before.heartbeat < seen[0].heartbeat == seen[1].heartbeat
    waited = (seen[0].heartbeat - before.last_event_at) / 1000
    assert seen[0].silence_allowed_seconds == pytest.approx(before.silence_allowed_seconds + waited)
    assert mover.read(mover.new).silence_allowed_seconds == before.silence_allowed_seconds
