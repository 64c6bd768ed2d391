"""Consumers to compare `run` with, each started as a process of its own."""

import json
import sys
import uuid
from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter

import numpy as np
import redis

from benchmarks.speed import events, floor

_POLL = 5000


def polls(client: str, address: str, topic: str, count: int) -> Iterator[list[bytes]]:
    """The client's bare poll loop."""
    if client == "confluent":
        from confluent_kafka import Consumer, Message

        consumer = Consumer(
            {
                "bootstrap.servers": address,
                "group.id": uuid.uuid4().hex,
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
            }
        )
        consumer.subscribe([topic])
        while count > 0:
            messages = consumer.consume(min(_POLL, count), 1)
            count -= len(messages)
            yield list(map(Message.value, messages))  # type: ignore[arg-type]
    else:
        from kafka import KafkaConsumer

        consumer = KafkaConsumer(
            topic, bootstrap_servers=address, auto_offset_reset="earliest", max_poll_records=_POLL
        )
        while count > 0:
            for records in consumer.poll(1000).values():
                count -= len(records)
                yield list(map(attrgetter("value"), records))
    consumer.close()


def hincrby(batches: Iterator[list[bytes]], url: str) -> None:
    """The usual design: one pipelined HINCRBY for each feature of each event."""
    reference = events.draw(2000, seed=0)
    edges = {name: np.quantile(reference[name], np.arange(1, 10) / 10).tolist() for name in floor.NUMERIC}
    pipeline = redis.Redis.from_url(url).pipeline(transaction=False)
    for values in batches:
        for event in map(json.loads, values):
            bucket = event["ts"] // events.MINUTE
            for name in floor.NUMERIC:
                pipeline.hincrby(f"usual:{name}:{bucket}", str(bisect_right(edges[name], event[name])))
            for name in floor.CATEGORICAL:
                pipeline.hincrby(f"usual:{name}:{bucket}", event[name])
            if len(pipeline) > 10_000:
                pipeline.execute()
        pipeline.execute()


def main(way: str, client: str, address: str, topic: str, count: str, url: str) -> None:
    batches = polls(client, address, topic, int(count))
    if way == "hincrby":
        hincrby(batches, url)
    else:
        for values in batches:
            floor.bare_columns(values)


if __name__ == "__main__":
    main(*sys.argv[1:])
