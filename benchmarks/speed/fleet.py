"""A hundred models in one `driftgauge run`: its memory, and what a scrape, the page and `status` cost."""

import gzip
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple
from urllib.request import Request, urlopen

import numpy as np

from benchmarks.speed import events
from benchmarks.speed.common import Line, as_json, as_rows, median_of, spec_for
from benchmarks.speed.processes import finish, peak_megabytes
from benchmarks.speed.service import CLIENTS, Rig, rig
from consumer.alerts.learning.learner import Learner
from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from consumer.config.reference_file import save_reference
from consumer.config.spec import ModelSpec
from consumer.kafka.connect import open_producer
from consumer.runtime.replay import Replay
from consumer.state import evaluation, in_force
from consumer.state.learning import PROGRESS, read_progress
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import DAY, HOUR, MINUTE
from driftgauge.reference.learning import calibrated
from tests.deployment import Deployment, Replica
from tests.stack import Process, wait_until

_MODELS = 100
_PARTITIONS = 3
_PER_MINUTE = 50
_DAYS = 8
_RESUMED = events.START + _DAYS * DAY + 11 * HOUR + 37 * MINUTE
"""Where the history ends. At this time of day, windows take more stored blocks than at most others."""
_BACKLOG_MINUTES = 30
_SETTINGS = {"windows": ["1h", "24h"], "segments": [events.SEGMENT], "fields": {"timestamp": "ts"}}


class StoredModel(NamedTuple):
    spec: ModelSpec
    records: dict[str, bytes]


def fleet(repeats: int) -> Iterator[Line]:
    pasts = histories()
    with rig() as servers:
        for what, count in (("on one topic", 1), ("with a topic each", _MODELS)):
            topics = [servers.kafka.create_topic(partitions=_PARTITIONS) for _ in range(count)]
            with deployed(servers, pasts, topics) as deployment:
                yield from measured(f"{_MODELS} models {what}", deployment, topics, repeats)


def histories() -> list[StoredModel]:
    """Of a model that has calibrated itself, and of one whose reference was calibrated."""
    plain = spec_for(**_SETTINGS)
    # Only hourly blocks outlive the last day, so earlier hours may fall into one bucket.
    data = _traffic(events.START, _RESUMED, _PER_MINUTE)
    data["ts"] -= data["ts"] % HOUR * (data["ts"] < _RESUMED - DAY - 2 * HOUR)
    hourly = replace(plain, settings=spec_for(**_SETTINGS, bucket="1h").settings)
    found = []
    for spec in (plain, replace(plain, reference=calibrated(hourly, as_rows(data), []).reference)):
        replay = Replay(spec)
        replay.feed(as_rows(data))
        keys = replay.store.keys(spec.model, "")
        records = zip(keys, replay.store.read(spec.model, keys), strict=True)
        found.append(StoredModel(spec, {key: record for key, record in records if record}))
    return found


def _traffic(start: int, stop: int, per_minute: int) -> events.Data:
    """A quarter of the features swing with the time of day."""
    data = events.draw((stop - start) // MINUTE * per_minute, start, per_minute=per_minute, start=start)
    for name in events.features_of(data)[:5]:
        data[name] = (data[name] + 0.3 * data[name].std() * np.sin(2 * np.pi * data["ts"] / DAY)).round(4)
    return data


def deployed(
    servers: Rig,
    pasts: Sequence[StoredModel],
    topics: Sequence[str],
    models: int = _MODELS,
    client: str = CLIENTS[0],
) -> Deployment:
    """Each model has a reference of its own, and a copy of one of the histories."""
    deployment = servers.deploy(topics[0], client)
    deployment.kafka.pop("session_timeout")
    deployment.settings["models"] = {}
    with deployment.store() as store:
        for number in range(models):
            name, (spec, records) = f"model-{number}", pasts[number % len(pasts)]
            own = _SETTINGS | {"topic": topics[number % len(topics)], "reference": f"{name}.json"}
            reference = replace(spec.reference, origin=replace(spec.reference.origin, source=name))
            deployment.settings["models"][name] = own
            save_reference(reference, servers.folder / f"{name}.json")
            store.commit(name, {}, records)
            spec = ModelSpec(name, ModelSettings.model_validate(own), reference)
            transact(store, name, partial(_adopt, spec=spec))
    return deployment


def _adopt(transaction: Transaction, spec: ModelSpec) -> None:
    """Makes copied records this model's, as if it had always had its topic and its reference."""
    stored = in_force.require(transaction)
    for own in (stored, *stored.generations):
        own.settings, own.reference_id = in_force.settings_document(spec.settings), spec.reference.id
    in_force.write(transaction, stored)
    in_force.write_reference(transaction, spec.reference)
    progress = read_progress(transaction, spec)
    assert progress
    # Under another basis, every model would begin with a lesson.
    progress.reference_id, progress.basis = spec.reference.id, Learner(spec)._basis
    transaction.save(PROGRESS, progress)


def measured(what: str, deployment: Deployment, topics: Sequence[str], repeats: int) -> Iterator[Line]:
    replica = _started(deployment)
    cold, warm, until = [], [], _RESUMED
    with deployment.store() as store, ThreadPoolExecutor(4) as pool:
        for minutes in [_BACKLOG_MINUTES] + [1] * repeats:
            _send(deployment, topics, until, until := until + minutes * MINUTE)
            if minutes > 1:
                list(pool.map(partial(_fetch, replica), ["/metrics"] * 4))
            wait_until(partial(_have_closed, store, deployment.settings["models"], until - 3 * MINUTE), 120)
            cold.append(_cpu_of_answer(replica, "/metrics"))
            warm.append(_cpu_of_answer(replica, "/metrics"))
        texts = list(pool.map(partial(_fetch, replica), ["/metrics"] * 4))
    series = gzip.decompress(texts[0]).count(b"\ndriftgauge_")
    yield median_of(f"{what}: peak memory", peak_megabytes(replica), "{:.0f} MB")
    yield median_of(
        f"… a scrape of {series:,} series, after each closed a bucket", np.array(cold), "{:.2f} CPU-s"
    )
    yield median_of("… the next scrape", np.array(warm), "{:.2f} CPU-s")
    for title, path in (("all models", "/?view=models"), ("one model", "/?model=model-0")):
        views = np.array([_cpu_of_answer(replica, path) for _ in range(repeats)])
        yield median_of(f"… the page of {title}", views, "{:.2f} CPU-s")
    yield median_of("… peak memory with the page", peak_megabytes(replica), "{:.0f} MB")
    replica.stop()
    replica = _started(deployment)
    yield median_of("… the first scrape after a restart", _cpu_of_answer(replica, "/metrics"), "{:.2f} CPU-s")
    replica.stop()
    status = finish([Process([*deployment.command, "status"], cwd=deployment.folder, stdout=DEVNULL)])
    yield median_of("… `status`", status.cpu_seconds, "{:.1f} CPU-s", f", {status.peak_megabytes:.0f} MB")


def _started(deployment: Deployment) -> Replica:
    replica = deployment.start()
    wait_until(lambda: replica.get("/readyz")[0] == 200, 120)
    return replica


def _send(deployment: Deployment, topics: Sequence[str], start: int, stop: int) -> None:
    values = as_json(_traffic(start, stop, _PER_MINUTE))
    settings = KafkaSettings(bootstrap_servers=deployment.kafka["bootstrap_servers"], client="confluent")
    with closing(open_producer(settings)) as producer:
        for topic in topics:
            for number, value in enumerate(values):
                producer.send(topic, value, partition=number % _PARTITIONS)
        producer.flush()


def _have_closed(store: Store, models: Sequence[str], until: int) -> bool:
    time.sleep(0.2)
    heads = (Transaction(store, model).load(evaluation.KEY, evaluation.EvaluationState) for model in models)
    return all(head and (head.closed or 0) * MINUTE > until for head in heads)


def _fetch(replica: Replica, path: str) -> bytes:
    request = Request(f"http://{replica.address}{path}", headers={"Accept-Encoding": "gzip"})
    with urlopen(request, timeout=600) as answer:
        body: bytes = answer.read()
    return body


def _cpu_of_answer(replica: Replica, path: str) -> float:
    """Of all threads but the main one, which goes on counting meanwhile."""

    def so_far() -> float:
        tasks = [
            task for task in Path(f"/proc/{replica.pid}/task").iterdir() if task.name != str(replica.pid)
        ]
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    before = so_far()
    _fetch(replica, path)
    return so_far() - before
