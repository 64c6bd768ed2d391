"""How time and memory grow with the job."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from benchmarks.speed import events
from benchmarks.speed.common import (
    Line,
    as_batches,
    as_json,
    as_rows,
    in_turn,
    median_of,
    spec_for,
    timed_in_turn,
)
from benchmarks.speed.processes import finish
from benchmarks.speed.service import rig
from consumer.config.spec import ModelSpec
from consumer.decode.decoders import Decoder
from consumer.decode.rows import Rows
from consumer.kafka.messages import Messages
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import Replay
from consumer.store.connect import open_store
from consumer.times import DAY, HOUR, MINUTE
from tests.stack import Redis


def windows(repeats: int) -> Iterator[Line]:
    """Closing a bucket and reporting its window, once a day of minute buckets is stored."""
    day = events.draw(1500 * 50, seed=1, per_minute=50)
    runs = {}
    for window in ("1h", "24h"):
        replay = Replay(spec_for(windows=[window]))
        replay.feed(as_rows(day))
        minutes = as_rows(
            events.draw(repeats * 60 * 50, seed=2, per_minute=50, start=events.START + 1500 * MINUTE), 50
        )
        runs[window] = partial(_close_an_hour, replay, Reporter(replay.store, "model"), minutes)
    cost = in_turn(runs, repeats)
    yield median_of("Evaluating a 24-hour window against a one-hour window", cost["24h"] / cost["1h"])


def _close_an_hour(replay: Replay, reporter: Reporter, minutes: Iterator[Rows]) -> float:
    spent = 0.0
    for _ in range(60):
        replay.count(next(minutes))
        started = time.process_time()
        replay.evaluate()
        reporter.report()
        spent += time.process_time() - started
    return spent


def tenfold(repeats: int) -> Iterator[Line]:
    def pipeline(spec: ModelSpec, data: events.Data) -> "partial[None]":
        return partial(_decode_and_replay, spec, as_batches(as_json(data)))

    few, many = events.draw(100_000, seed=1), events.draw(100_000, seed=1, features=200)
    wide = spec_for(50)
    categorical = [segment.column for segment in wide.reference.layout.segments]
    cost = timed_in_turn(
        {
            "20": pipeline(spec_for(), few),
            "200": pipeline(spec_for(200), many),
            "one segment": pipeline(
                spec_for(50, segments=categorical[:1]), events.draw(100_000, 1, features=50)
            ),
            "ten segments": pipeline(
                spec_for(50, segments=categorical), events.draw(100_000, 1, features=50)
            ),
        },
        repeats,
    )
    yield median_of("Ten times the features", cost["200"] / cost["20"], "{:.1f}×")
    yield median_of("Ten times the segments", cost["ten segments"] / cost["one segment"], "{:.1f}×")
    with rig() as servers:
        small, large = servers.fill(150_000), servers.fill(1_500_000)
        one, backlog = (
            servers.run(small, 150_000, "kafka-python"),
            servers.run(large, 1_500_000, "kafka-python"),
        )
        with servers.deploy(small, "kafka-python") as deployment:
            deployment.settings["models"] |= {f"model-{i}": deployment.model for i in range(9)}
            models = finish([deployment.start("--until-caught-up")])
    for what, ten in (("models on one topic", models), ("backlog", backlog)):
        memory = f"; {ten.peak_megabytes:.0f} MB against {one.peak_megabytes:.0f} MB"
        yield median_of(f"Ten times the {what}", ten.cpu_seconds / one.cpu_seconds, "{:.1f}×", memory)


def _decode_and_replay(spec: ModelSpec, batches: list[Messages]) -> None:
    Replay(spec).feed(map(Decoder(spec.settings, spec.drift_columns).decode, batches))


def stored(_: int) -> Iterator[Line]:
    """35 days of history, of which the last is in minute buckets that fill every bin."""
    with Redis() as redis, closing(open_store(redis.url, "benchmark")) as store:
        replay = Replay(spec_for(segments=[events.SEGMENT]), store)
        hour = events.draw(120_000, seed=1, per_minute=2000)
        for number in range(36 * 24):
            start = number * HOUR
            # Only hourly blocks outlive the last day, so earlier hours may fall into one bucket.
            times = (
                hour["ts"] + start
                if start >= 35 * DAY - 2 * HOUR
                else 0 * hour["ts"][:5000] + events.START + start
            )
            replay.feed(
                as_rows({name: column[: len(times)] for name, column in hour.items()} | {"ts": times})
            )
        used = redis.call("INFO", "memory")["used_memory"] / 1e6
    yield median_of("Redis: 21 columns, ten segment values, 35 days", used, "{:.0f} MB")
