"""What a replica shows of its models, and traffic to show it with."""

import re

import numpy as np

from consumer.times import MINUTE
from tests import traffic
from tests.deployment import produce


def minutes(first, count, **faults):
    data = traffic.draw(100 * count, seed=first, start=traffic.START + first * MINUTE)
    return data | {name: data[name] * factor for name, factor in faults.items()}


def send(kafka, topic, data, partitions=2):
    produce(kafka.address, topic, traffic.as_messages(data), np.arange(len(data["ts"])) % partitions)


def by_model(replica, metric, **labels):
    samples = replica.samples(f"driftgauge_{metric}")
    return {s.labels["model"]: s.value for s in samples if labels.items() <= s.labels.items()}


def down(replica):
    """The dependency that each model lacks."""
    samples = replica.samples("driftgauge_dependency_up")
    return {s.labels["model"]: s.labels["dependency"] for s in samples if not s.value}


def assert_not_watched(replica, model, cause):
    (status, probe), (page_status, page) = replica.get("/readyz"), replica.get(f"/?model={model}")
    assert (status, page_status) == (503, 200)
    assert cause in probe
    assert cause in page
    assert re.search(rf'aria-label="([\w ]+)"></i>{model}<', page)[1] in ("Red", "No verdict")
    assert by_model(replica, "light", aspect="freshness").get(model, 3) == 3
