"""`driftgauge run` on the same events as different producers write them. Speeds are of the default client."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any

from confluent_kafka import Producer

from benchmarks.speed import events
from benchmarks.speed.common import Line, as_json, median_of
from benchmarks.speed.release import release
from benchmarks.speed.service import CLIENTS, Rig, per_event, rig

_EVENTS, _FEW, _PARTITIONS = 600_000, 1200, 12
_IN_60_MB, _HUGE_BATCHES = 143_000, 5
_PORTION = 20_000
_USUAL = {"batch.size": 2**14, "linger.ms": 100}
_HUGE = {"batch.size": 80_000_000, "message.max.bytes": 90_000_000, "batch.num.messages": _IN_60_MB}


def producers(repeats: int) -> Iterator[Line]:
    values = as_json(events.draw(_EVENTS, seed=1))
    with rig() as servers, release() as old:
        run, fill = partial(servers.run, client=CLIENTS[0]), partial(_spread, servers)
        run_old = partial(replace(servers, command=old.command).run, client=CLIENTS[0])
        small, half = fill(values[:_FEW]), values[: _EVENTS // 2]
        for what, topic, count in [
            ("Batches of 16 kB", fill(values), _EVENTS),
            ("With a key and two headers", fill(values, traced=True), _EVENTS),
            ("With zstd", fill(values, {"compression.type": "zstd"}), _EVENTS),
            ("One record a batch", fill(half, {"batch.num.messages": 1}), len(half)),
        ]:
            cost = per_event({"now": (run, topic, count), "then": (run_old, topic, count)}, small, repeats)
            yield median_of(what, 1 / cost["now"], "{:,.0f} events a CPU-second")
            yield median_of("… against 0.1.0", cost["then"] / cost["now"])
            yield median_of("… peak memory", run(topic, count).peak_megabytes, "{:.0f} MB")
        for codec in ("gzip", "snappy", "lz4", "zstd"):
            topic = _huge_batches(servers, values[:20], codec)
            for client in CLIENTS:
                peak = servers.run(topic, _HUGE_BATCHES * _IN_60_MB, client).peak_megabytes
                what = f"Peak memory with 60 MB in a batch of {codec}, on {client}"
                yield median_of(what, peak, "{:.0f} MB")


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


def _huge_batches(servers: Rig, values: Sequence[bytes], codec: str) -> str:
    topic: str = servers.kafka.create_topic(config={"max.message.bytes": str(_HUGE["message.max.bytes"])})
    options = {"compression.type": codec, "linger.ms": 20_000, "queue.buffering.max.messages": _IN_60_MB}
    producer = Producer({"bootstrap.servers": servers.kafka.address, **_HUGE, **options})
    producer.list_topics(topic, 5)
    for _ in range(_HUGE_BATCHES):
        for value in islice(cycle(values), _IN_60_MB):
            producer.produce(topic, value, partition=0)
        producer.flush()
    return topic
