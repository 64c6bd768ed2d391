"""`driftgauge run` from real Kafka to real Redis. Start-up, measured on a tiny topic, is taken off."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed import events
from benchmarks.speed.common import Line, as_json, in_turn, median_of, spec_for
from benchmarks.speed.processes import Cost, cpu_so_far, finish
from consumer.config.kafka import KafkaSettings
from consumer.kafka.connect import open_producer
from consumer.times import wall_clock
from sketches import Reference
from sketches.columns import Floats
from tests.consumer.decode.dirt import DIRT
from tests.deployment import COMMAND, Deployment, produce
from tests.stack import Kafka, Process, Redis

Job = tuple[Callable[[str, int], Cost], str, int]
"""What to run, on which topic, and how many messages that holds."""

CLIENTS = ("kafka-python", "confluent")
_EVENTS = 600_000
_FEW = 1200
_USUAL_EVENTS = 20_000
_PARTITIONS = 12
_PORTION = 100_000
_QUIET_SECONDS = 30


@dataclass(frozen=True)
class Rig:
    kafka: Kafka
    redis: Redis
    folder: Path
    reference: Reference
    command: Sequence[str] = tuple(COMMAND)

    def fill(self, count: int, dirty: bool = False) -> str:
        """A new topic."""
        topic: str = self.kafka.create_topic(partitions=_PARTITIONS)
        for first in range(0, count, _PORTION):
            size, start = (
                min(_PORTION, count - first),
                events.START + first * events.MINUTE // events.WINDOW_ROWS,
            )
            data, spread = events.draw(size, seed=first + 1, start=start), np.arange(size) % _PARTITIONS
            values: list[Any] = as_json(data)
            if dirty:
                values[::10] = (
                    spoil(event, "feature_3")
                    for event, spoil in zip(events.records(data)[::10], cycle(DIRT.values()))
                )
            produce(self.kafka.address, topic, values, spread)
        return topic

    def deploy(self, topic: str, client: str, **model: Any) -> Deployment:
        self.redis.call("FLUSHALL")
        model = {"windows": ["1h", "24h"]} | model
        deployment = Deployment(
            self.folder, self.kafka.address, self.redis.url, topic, self.reference, client, **model
        )
        deployment.command = self.command
        return deployment

    def run(self, topic: str, count: int, client: str, replicas: int = 1, **model: Any) -> Cost:
        with self.deploy(topic, client, **model) as deployment:
            cost = finish([deployment.start("--until-caught-up") for _ in range(replicas)])
            report = deployment.report()
            assert report.events + report.rejected == count
        return cost

    def bare(self, way: str, topic: str, count: int, client: str) -> Cost:
        arguments = [way, client, self.kafka.address, topic, count, self.redis.url]
        return finish([Process([sys.executable, "-m", "benchmarks.speed.bare_consumer", *arguments])])

    def redis_seconds(self) -> float:
        used = self.redis.call("INFO", "cpu")
        return float(used["used_cpu_user"] + used["used_cpu_sys"])


@contextmanager
def rig() -> Iterator[Rig]:
    with Kafka() as kafka, Redis() as redis, tempfile.TemporaryDirectory() as folder:
        yield Rig(kafka, redis, Path(folder), spec_for().reference)


def per_event(jobs: Mapping[str, Job], small: str, repeats: int) -> dict[str, Floats]:
    """CPU seconds for each event, by round, less what the same job takes on the small topic."""

    def seconds(measure: Callable[[str, int], Cost], topic: str, count: int) -> float:
        return measure(topic, count).cpu_seconds

    whole = {name: partial(seconds, *job) for name, job in jobs.items()}
    start_up = {f"{name} starts": partial(seconds, job[0], small, _FEW) for name, job in jobs.items()}
    cost = in_turn(start_up | whole, repeats)
    return {
        name: (cost[name] - np.median(cost[f"{name} starts"])) / (count - _FEW)
        for name, (_, _, count) in jobs.items()
    }


def service(repeats: int) -> Iterator[Line]:
    with rig() as servers:
        small, large, medium = servers.fill(_FEW), servers.fill(_EVENTS), servers.fill(_USUAL_EVENTS)
        dirty = servers.fill(_EVENTS, dirty=True)
        for client in CLIENTS:
            ours = partial(servers.run, client=client)
            jobs: dict[str, Job] = {
                "plain": (ours, large, _EVENTS),
                "floor": (partial(servers.bare, "floor", client=client), large, _EVENTS),
                "segments": (partial(ours, segments=[events.SEGMENT]), large, _EVENTS),
                "joint": (partial(ours, joint=True), large, _EVENTS),
                "dirty": (ours, dirty, _EVENTS),
                "usual": (partial(servers.bare, "hincrby", client=client), medium, _USUAL_EVENTS),
            }
            cost = per_event(jobs, small, repeats)
            yield median_of(f"`run` on {client}", 1 / cost["plain"], "{:,.0f} events a CPU-second")
            yield median_of(
                "… against its bare poll loop and decoding", cost["floor"] / cost["plain"], "{:.0%}"
            )
            yield median_of("… against HINCRBY for each event", cost["usual"] / cost["plain"], "{:.0f}×")
            yield median_of("… with ten segment values", cost["plain"] / cost["segments"], "{:.0%}")
            yield median_of("… with 10% dirt of all kinds", cost["plain"] / cost["dirty"], "{:.0%}")
            yield median_of("… with `joint: true`", cost["plain"] / cost["joint"], "{:.0%}")


def replicas(repeats: int) -> Iterator[Line]:
    with rig() as servers:
        small, large = servers.fill(_FEW), servers.fill(2 * _EVENTS)
        ours = partial(servers.run, client=CLIENTS[0])
        jobs: dict[str, Job] = {str(n): (partial(ours, replicas=n), large, 2 * _EVENTS) for n in (1, 2, 4)}
        cost = per_event(jobs, small, repeats)
        for count in ("2", "4"):
            yield median_of(f"CPU for each event, {count} replicas against 1", cost[count] / cost["1"])
        before = servers.redis_seconds()
        consumers = servers.run(large, 2 * _EVENTS, CLIENTS[0], replicas=4).cpu_seconds
        yield median_of(
            "Redis's CPU against the 4 consumers'", (servers.redis_seconds() - before) / consumers, "{:.1%}"
        )


def quiet(_: int) -> Iterator[Line]:
    data = events.draw(10 * _QUIET_SECONDS, seed=1)
    with (
        rig() as servers,
        closing(open_producer(KafkaSettings(bootstrap_servers=servers.kafka.address))) as producer,
    ):
        for client in CLIENTS:
            topic = servers.kafka.create_topic(partitions=_PARTITIONS)
            with servers.deploy(topic, client) as deployment:
                deployment.kafka.pop("session_timeout")
                replica = deployment.start().wait_ready()
                time.sleep(3)
                started, before = time.monotonic(), cpu_so_far(replica)
                for i, event in enumerate(events.records(data)):
                    producer.send(
                        topic, json.dumps(event | {"ts": wall_clock()}).encode(), partition=i % _PARTITIONS
                    )
                    producer.flush()
                    if i % 150 == 100:
                        replica.get("/metrics")
                    time.sleep(max(started + (i + 1) / 10 - time.monotonic(), 0))
                share = (cpu_so_far(replica) - before) / (time.monotonic() - started)
                deployment.wait_for(lambda report: report.events == len(data["ts"]))
            yield median_of(f"Share of a core at 10 events a second, on {client}", share, "{:.1%}")


def endurance(_: int) -> Iterator[Line]:
    total, portion = 50_000_000, 1_000_000
    tails = [value.partition(b",")[2] for value in as_json(events.draw(portion, seed=1))]
    with rig() as servers:
        topic = servers.kafka.create_topic(partitions=_PARTITIONS)
        for first in range(0, total, portion):
            times = (
                events.START + np.arange(first, first + portion) * events.MINUTE // events.WINDOW_ROWS
            ).tolist()
            values = (b'{"ts":%d,%b' % pair for pair in zip(times, tails, strict=True))
            produce(servers.kafka.address, topic, values, np.arange(portion) % _PARTITIONS, "zstd")
        for client in CLIENTS:
            cost = servers.run(topic, total, client, segments=[events.SEGMENT])
            yield median_of(
                f"Peak memory through 50 million events, on {client}", cost.peak_megabytes, "{:.0f} MB"
            )
