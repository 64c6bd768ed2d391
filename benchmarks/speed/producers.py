"""`driftgauge run` on the default client, on the same events as different producers write them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any

from confluent_kafka import Producer

from benchmarks.speed import events
from benchmarks.speed.common import Line, as_json, median_of
from benchmarks.speed.service import CLIENTS, Job, Rig, per_event, rig

_EVENTS, _FEW, _PARTITIONS = 600_000, 1200, 12
_IN_60_MB = 143_000
_PORTION = 20_000
_USUAL = {"batch.size": 2**14, "linger.ms": 100}
_HUGE = {"batch.size": 80_000_000, "message.max.bytes": 90_000_000, "batch.num.messages": _IN_60_MB}


def producers(repeats: int) -> Iterator[Line]:
    values = as_json(events.draw(_EVENTS, seed=1))
    with rig() as servers:
        run, fill = partial(servers.run, client=CLIENTS[0]), partial(_spread, servers)
        half = values[: _EVENTS // 2]
        jobs: dict[str, Job] = {
            "Batches of 16 kB": (run, fill(values), _EVENTS),
            "… with a key and two headers": (run, fill(values, traced=True), _EVENTS),
            "… with zstd": (run, fill(values, {"compression.type": "zstd"}), _EVENTS),
            "One record a batch": (run, fill(half, {"batch.num.messages": 1}), len(half)),
        }
        for what, seconds in per_event(jobs, fill(values[:_FEW]), repeats).items():
            yield median_of(what, 1 / seconds, "{:,.0f} events a CPU-second")
        for codec in ("gzip", "snappy", "lz4", "zstd"):
            peak = run(_two_huge_batches(servers, values[:20], codec), 2 * _IN_60_MB).peak_megabytes
            yield median_of(f"Peak memory with 60 MB in a batch of {codec}", peak, "{:.0f} MB")


def _spread(
    servers: Rig, values: Sequence[bytes], options: dict[str, Any] | None = None, traced: bool = False
) -> str:
    topic: str = servers.kafka.create_topic(partitions=_PARTITIONS)
    producer = Producer({"bootstrap.servers": servers.kafka.address, **_USUAL, **(options or {})})
    for i, value in enumerate(values):
        headers: Any = [("traceparent", b"00-%032x-%016x-01" % (i, i)), ("model", b"fraud")] if traced else []
        key = b"prediction-%d" % i if traced else None
        producer.produce(topic, value, key, partition=i % _PARTITIONS, headers=headers)
        if i % _PORTION == 0:
            producer.flush()
    producer.flush()
    return topic


def _two_huge_batches(servers: Rig, values: Sequence[bytes], codec: str) -> str:
    topic: str = servers.kafka.create_topic(config={"max.message.bytes": str(_HUGE["message.max.bytes"])})
    options = {"compression.type": codec, "linger.ms": 20_000, "queue.buffering.max.messages": _IN_60_MB}
    producer = Producer({"bootstrap.servers": servers.kafka.address, **_HUGE, **options})
    producer.list_topics(topic, 5)
    for _ in range(2):
        for value in islice(cycle(values), _IN_60_MB):
            producer.produce(topic, value, partition=0)
        producer.flush()
    return topic
