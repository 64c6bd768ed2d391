"""Changes that follow one another, and going back after Kafka has let messages go."""

import numpy as np
import pytest

from consumer.state import in_force
from consumer.state.counters import Counters
from consumer.store.transaction import Transaction
from consumer.times import DAY, HOUR
from tests import traffic
from tests.deployment import produce
from tests.faults.script import Script
from tests.traffic import START

SCRIPT, PER_DAY = Script(seed=1, events=1, portions=1), 2880
ID = {"timestamp": "ts", "id": "id"}


class Days:
    """A model whose labels come a day late."""

    def __init__(self, site, kafka):
        self.site, self._kafka, self.day, self._owed = site, kafka, 0, None
        self._label_topic, self._sent = site.model["labels"]["topic"], {}

    def go(self, days=1, score=lambda score: score, **changes):
        self.site.model |= changes
        if changes:
            self.site.catch_up()
        for _ in range(days):
            data = traffic.draw(PER_DAY, self.day, per_minute=2, start=START + self.day * DAY)
            data["id"] = self.day * PER_DAY + np.arange(PER_DAY)
            labels = {"id": data["id"], "ts": data["ts"] + DAY}
            labels["label"] = np.random.default_rng(self.day).random(PER_DAY) < data["score"]
            self._send(self.site.model["topic"], data | {"score": score(data["score"])})
            if self._owed:
                self._send(self._label_topic, self._owed)
            self._owed, self.day = labels, self.day + 1
        return self.site.catch_up()

    def expire(self):
        """As Kafka's retention would."""
        for name, count in self._sent.items():
            self._kafka.delete_records(name, 0, count)

    def assert_whole(self, status):
        """Every event is in the history, every label has joined, and nobody was woken."""
        with self.site.store() as store:
            transaction = Transaction(store, "fraud")
            spec = in_force.require_spec(transaction)
            history = Counters(transaction, spec).total(
                START // spec.bucket, (START + 30 * DAY) // spec.bucket
            )
        assert (status["events"], history.events) == (self.day * PER_DAY,) * 2
        self.assert_joined_and_quiet(status)

    def assert_joined_and_quiet(self, status):
        assert status["labels"]["totals"]["joined"] == (self.day - 1) * PER_DAY
        assert [e.text for e in self.site.log() if e.alert and e.alert.severity == "red"] == []

    def _send(self, name, data):
        produce(self._kafka.address, name, traffic.as_messages(data))
        self._sent[name] = self._sent.get(name, 0) + PER_DAY


@pytest.fixture
def days(deploy, topic, kafka):
    settings = {"fields": ID, "labels": {"topic": topic(), "fields": ID | {"label": "label"}}}
    days = Days(
        deploy(topic(), reference=SCRIPT.reference(), bucket="2h", windows=["6h", "1d"], **settings), kafka
    )
    days.go(2)
    return days


def test_counting_again_after_a_move_of_topic_and_moving_back(days, topic):
    first = days.site.model["topic"]
    days.go(topic=topic(), bucket="1h")
    days.assert_whole(days.go(segments=["country"]))
    days.assert_whole(days.go(topic=first, bucket="2h", segments=[]))


def test_going_back_after_retention_starts_from_the_stand_in(days):
    days.go(2, fields=ID | {"version": "version"})
    days.expire()
    days.assert_whole(days.go(fields=ID))


def test_history_that_kafka_has_lost_is_carried_over_but_not_learned_from(days):
    days.expire()
    days.assert_whole(days.go(bucket="1h", segments=["country"]))
    assert "earlier counters were made under other settings" in days.site.call("calibrate").stderr
    promoted = days.site.call("reference", "promote", "--last", "3d")
    assert f"({PER_DAY:,} events)" in promoted.stdout


def test_labels_that_were_off_come_back_whole_beside_another_change(days):
    labels = days.site.model["labels"]
    days.go(labels=None)
    days.assert_whole(days.go(labels=labels, ignore=["age"]))


def test_labels_that_were_misread_from_the_start_are_read_again(deploy, topic, kafka):
    labels = {"topic": topic(), "fields": ID | {"id": "typo", "label": "label"}}
    days = Days(
        deploy(topic(), reference=SCRIPT.reference(), bucket="2h", windows=["1d"], fields=ID, labels=labels),
        kafka,
    )
    assert days.go(3)["labels"]["totals"]["joined"] == 0
    days.assert_whole(days.go(labels=labels | {"fields": ID | {"label": "label"}}))


def test_undoing_a_retraining_holds_each_model_to_its_own_reference(days):
    data = traffic.draw(20_000, seed=999)
    data["label"] = np.random.default_rng(0).random(20_000) < data["score"]
    (days.site.folder / "v2.jsonl").write_bytes(
        b"\n".join(traffic.as_messages(data | {"score": 1 - data["score"]}))
    )
    days.site.model["fields"] = ID | {"label": "label"}
    days.site.catch_up()
    assert (built := days.site.call("reference", "build", "v2.jsonl")).returncode == 0, built.stderr
    days.go(2, score=lambda score: 1 - score)
    assert days.site.call("reference", "revert").returncode == 0
    status = days.go(2)
    days.assert_joined_and_quiet(status)
    assert [model["overall"]["labelled"] for model in status["labels"]["earlier"]] == [2 * PER_DAY] * 2
    with days.site.store() as store:
        transaction = Transaction(store, "fraud")
        counters = Counters(transaction, in_force.require_spec(transaction))
        assert counters.total(START // (2 * HOUR), counters.head.closed).events == 4 * PER_DAY
