"""Many models in one replica hold little together, and count and alert as one alone would."""

import time
from functools import partial
from itertools import count
from types import SimpleNamespace

from consumer.alerts.learning import stored
from consumer.alerts.readings import READINGS
from consumer.config.settings import load_settings
from consumer.counting.watermark import replay_watermark
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime import budget
from consumer.runtime.model_consumer import ModelConsumer
from consumer.runtime.replay import Replay
from consumer.runtime.service import Service
from consumer.store.transaction import Transaction, transact
from tests import traffic
from tests.consumer.runtime.watching import minutes, send


def test_models_on_one_topic_commit_as_they_read_once_their_rows_fill_the_budget(
    deploy, kafka, topic, monkeypatch
):
    name, held, accept = topic(2), [], ModelConsumer.accept

    def watched(consumer, messages):
        held.append(sum(own.cells_held for own in service._consumers))
        accept(consumer, messages)

    monkeypatch.setattr(budget, "_CELLS", 1000)
    monkeypatch.setattr(ModelConsumer, "accept", watched)
    send(kafka, name, minutes(0, 30, amount=100))
    site = deploy(name)
    site.settings["models"] = dict.fromkeys("abc", site.model)
    site._write()
    with site.store() as store:
        service = Service(load_settings(site.folder / "driftgauge.yaml"), store, until_caught_up=True)
        service.run()
        reports = [Reporter(store, model).report() for model in "abc"]
    assert max(held) <= 2000
    assert [(report.events, report.alerts[0].feature) for report in reports] == [(3000, "amount")] * 3


SPEC = traffic.spec(bucket="1h", windows=["2h", "24h"])


class Model:
    """A replay as one of a replica's models."""

    cells_held = 0

    def __init__(self, shared):
        self.replay, self._shared = Replay(SPEC), shared
        self.learning = self.replay._pipeline.learning
        shared.admit(self)

    def step(self):
        """True if there is more to do."""
        watermark = replay_watermark(*self.replay._checkpoints.values(), False)
        with self._shared.evaluating(self):
            return next(self.replay._pipeline.evaluate(watermark)).more

    def outcome(self):
        reporter = Reporter(self.replay.store, SPEC.model)
        return reporter.report().model_dump(include={"windows", "cusum", "alerts", "learning", "calibrated"})


def test_compressed_models_that_learn_in_turn_judge_as_one_alone_does(monkeypatch):
    data = traffic.draw(4 * 60 * 56, per_minute=4)
    data["amount"][-1000:] *= 100
    alone = Model(budget.MemoryBudget())
    alone.replay.feed([traffic.as_rows(data)])

    monkeypatch.setattr(budget, "_UNCOMPRESSED", 0)
    monkeypatch.setattr(stored, "time", SimpleNamespace(monotonic=count(step=0.1).__next__))
    shared, waits = budget.MemoryBudget(), 0
    models = [Model(shared), Model(shared)]
    for model in models:
        model.replay.count(traffic.as_rows(data))
    while sum(model.step() for model in models):
        assert sum(model.learning.is_in_lesson for model in models) <= 1
        waits += models[1].learning.is_waiting
    expected = alone.outcome()
    assert waits and expected["calibrated"] and expected["alerts"]
    assert [model.outcome() for model in models] == [expected] * 2

    # Reports work the readings out for themselves where the stored ones are of no use.
    name = SPEC.model
    for record in (b"damaged", Transaction(alone.replay.store, name).get(READINGS)[:20]):
        transact(alone.replay.store, name, partial(Transaction.put, key=READINGS, payload=record))
        assert alone.outcome() == expected


def test_a_lesson_that_does_not_go_on_gives_up_its_turn(monkeypatch):
    monkeypatch.setattr(stored, "_SECONDS_AT_ONCE", -1)
    shared = budget.MemoryBudget()
    stuck, other = Model(shared), Model(shared)
    for model in (stuck, other):
        model.replay.count(traffic.as_rows(traffic.draw(300, per_minute=1)))
        model.step()
    assert (stuck.learning.is_in_lesson, other.learning.is_in_lesson) == (True, False)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 60))
    other.step()
    assert (stuck.learning.is_in_lesson, other.learning.is_in_lesson) == (False, True)
