"""Many models in one replica hold little together, and count and alert as one alone would."""

from consumer.config.settings import load_settings
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime import budget
from consumer.runtime.model_consumer import ModelConsumer
from consumer.runtime.service import Service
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
