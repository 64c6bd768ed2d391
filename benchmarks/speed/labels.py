"""`driftgauge run` on the default client when every prediction gets a label, beside 0.1.0."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.speed import events
from benchmarks.speed.common import Line, as_json, as_rows, median_of, spec_for
from benchmarks.speed.processes import Cost
from benchmarks.speed.release import release
from benchmarks.speed.service import CLIENTS, Job, Rig, per_event, rig
from consumer.config.columns import LABEL
from driftgauge.reference.performance import with_baseline
from sketches import Reference
from sketches.columns import Flags
from tests.deployment import produce

_EVENTS, _FEW, _PARTITIONS = 600_000, 1200, 12
_PORTION = 100_000


def labels(repeats: int) -> Iterator[Line]:
    with rig() as plain, release() as old:
        servers = replace(plain, reference=_labelled_reference())
        small, large = (_fill(servers, count) for count in (_FEW, _EVENTS))
        now = partial(_run_joined, servers)
        jobs: dict[str, Job] = {
            "now": (now, large, _EVENTS),
            "then": (partial(_run_joined, replace(servers, command=old.command)), large, _EVENTS),
            "unlabelled": (partial(servers.run, client=CLIENTS[0]), large, _EVENTS),
        }
        cost = per_event(jobs, small, repeats)
        yield median_of("Every prediction gets a label", 1 / cost["now"], "{:,.0f} events a CPU-second")
        yield median_of("… against 0.1.0", cost["then"] / cost["now"])
        yield median_of(
            "… against the same events without labels", cost["unlabelled"] / cost["now"], "{:.0%}"
        )
        yield median_of("… peak memory", now(large, _EVENTS).peak_megabytes, "{:.0f} MB")
        stored = servers.redis.call("INFO", "memory")["used_memory"]
        yield median_of("… Redis for each prediction and its label", stored / _EVENTS, "{:.0f} bytes")


def _labelled_reference() -> Reference:
    """In format 1, which the release reads too. That has no place for the positive class."""
    spec, data = spec_for(fields={"label": "label"}), events.draw(events.REFERENCE_ROWS, seed=0)
    rows = list(as_rows(data | {LABEL: _outcomes(data)}))
    return replace(with_baseline(spec.reference, lambda: rows, spec.settings.performance), positive=None)


def _fill(servers: Rig, count: int) -> str:
    """A new topic of events with ids. Each has a label a minute later, in a topic beside it."""
    topic: str = servers.kafka.create_topic(partitions=_PARTITIONS)
    servers.kafka.create_topic(_labels_of(topic), partitions=_PARTITIONS)
    for first in range(0, count, _PORTION):
        numbers = np.arange(first, min(first + _PORTION, count))
        start = events.START + first * events.MINUTE // events.WINDOW_ROWS
        data = events.draw(len(numbers), seed=first + 1, start=start)
        data["id"] = np.char.add("prediction-", numbers.astype(str))
        truth = {"ts": data["ts"] + events.MINUTE, "id": data["id"], "label": _outcomes(data)}
        for name, columns in (topic, data), (_labels_of(topic), truth):
            produce(servers.kafka.address, name, as_json(columns), numbers % _PARTITIONS)
    return topic


def _run_joined(servers: Rig, topic: str, count: int) -> Cost:
    settings: dict[str, Any] = {"topic": _labels_of(topic), "fields": {"timestamp": "ts"}}
    return servers.run(topic, count, CLIENTS[0], fields={"timestamp": "ts", "id": "id"}, labels=settings)


def _labels_of(topic: str) -> str:
    return f"{topic}-labels"


def _outcomes(data: events.Data) -> Flags:
    return np.random.default_rng(0).random(len(data["ts"])) < data["score"]  # type: ignore[no-any-return]
