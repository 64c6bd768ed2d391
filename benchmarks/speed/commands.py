"""Everything else that a user waits for, on small and large inputs. Wall time, start-up included."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.speed import events
from benchmarks.speed.common import Line, as_json, spec_for
from benchmarks.speed.processes import finish
from consumer.times import DAY
from tests.deployment import COMMAND, Deployment, produce
from tests.stack import Kafka, Process, Redis

_DAYS = 28
_SHAPES = {  # Features and rows, over 28 days.
    "3 features, 40,000 rows": (2, 40_000),
    "20 features, 500,000 rows": (20, 500_000),
    "500 features, 30,000 rows": (500, 30_000),
}


def commands(_: int) -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield _timed("`--help`", folder, "--help")
        for shape, (features, rows) in _SHAPES.items():
            data = events.draw(rows, seed=1, features=features)
            data["ts"] = events.START + np.arange(rows) * _DAYS * DAY // rows
            pyarrow.parquet.write_table(pa.table(data), folder / "data.parquet")
            init = [
                "init",
                "data.parquet",
                "--timestamp",
                "ts",
                "--score",
                "score",
                "--model",
                "m",
                "--force",
            ]
            yield _timed(f"{shape}: `init`, which calibrates", folder, *init)
            yield _timed(
                "… `compare`, against the reference", folder, "compare", "m.reference.json", "data.parquet"
            )
            for command in ("calibrate", "backtest", "drill"):
                yield _timed(f"… `{command}`", folder, command, "data.parquet")
        with pyarrow.csv.CSVWriter(folder / "large.csv", pa.table(events.draw(1, 0)).schema) as writer:
            for part in range(50):
                start = events.START + part * 20 * events.MINUTE
                writer.write_table(pa.table(events.draw(200_000, seed=part, start=start)))
        yield _timed("20 features, 10 million rows of CSV: `init`", folder, "init", "large.csv", *init[2:])


def _timed(what: str, folder: Path, *arguments: str) -> Line:
    with (folder / "errors").open("wb") as errors:
        process = Process([*COMMAND, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        cost = finish([process])
    return Line(what, f"{cost.wall_seconds:.1f} s, {cost.peak_megabytes:.0f} MB")


def reading(_: int) -> Iterator[Line]:
    """A store that holds a day of minute buckets, as people and Prometheus read it."""
    with Kafka() as kafka, Redis() as redis, tempfile.TemporaryDirectory() as name:
        for features in (2, 20, 500):
            topic, data = (
                kafka.create_topic(),
                events.draw(1500 * 20, seed=1, features=features, per_minute=20),
            )
            produce(kafka.address, topic, as_json(data))
            reference = spec_for(features).reference
            with Deployment(
                Path(name), kafka.address, redis.url, topic, reference, windows=["1h", "24h"]
            ) as deployment:
                deployment.catch_up()
                yield _timed(f"{features + 1} columns: `status`", deployment.folder, "status")
                started = time.monotonic()
                replica = deployment.start().wait_ready()
                yield Line("… a restart, until ready", f"{time.monotonic() - started:.1f} s")
                seconds = []
                for _ in range(2):
                    started = time.monotonic()
                    assert replica.get("/metrics")[0] == 200
                    seconds.append(time.monotonic() - started)
                yield Line("… a scrape", f"{seconds[1]:.2f} s (the first: {seconds[0]:.2f} s)")
