"""Everything else that a user waits for. A command's CPU time includes its start."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import driftgauge
from benchmarks.speed import events
from benchmarks.speed.common import Line, as_json, cpu_seconds, in_turn, median_of, spec_for, timed_in_turn
from benchmarks.speed.processes import finish
from benchmarks.speed.release import Release, release
from consumer.times import DAY, iso
from tests.deployment import COMMAND, Deployment, produce
from tests.stack import Kafka, Process, Redis

_DAYS = 28
_SHAPES = {  # Features, and rows.
    "3 columns, 40,000 rows": (2, 40_000),
    "21 columns, 500,000 rows": (20, 500_000),
    "501 columns, 10,000 rows": (500, 10_000),
}
_INIT = "init --timestamp ts --model m --force"
_SECONDS, _MILLISECONDS = "{:.2f} s", "{:.1f} ms"


def commands(repeats: int) -> Iterator[Line]:
    """On Parquet files."""
    with tempfile.TemporaryDirectory() as name, release() as old:
        timed = partial(_timed, Path(name), repeats)
        yield timed("`--help`", "--help", old)
        for shape, (features, rows) in _SHAPES.items():
            parquet.write_table(pa.table(_history(rows, features)), Path(name, "data.parquet"))
            yield timed(f"{shape}: `init`, which calibrates", f"{_INIT} data.parquet --score score", old)
            yield timed("… `compare`, against the reference", "compare m.reference.json data.parquet", old)
            if features <= 20:  # Of a wide file it is nearly all of `init`.
                yield timed("… `calibrate`", "calibrate data.parquet --dry-run")


def inputs(repeats: int) -> Iterator[Line]:
    """Other formats, and other kinds of column."""
    with tempfile.TemporaryDirectory() as name, release() as old:
        _write_inputs(Path(name))
        timed, init = partial(_timed, Path(name), repeats), f"{_INIT} --score score --label label"
        yield timed("`init` with labels, 21 columns: 500,000 rows of CSV", f"{init} a.csv", old)
        yield timed("… 100,000 rows of JSON Lines", f"{init} a.jsonl")
        yield timed("… 100,000 rows in 672 Parquet files", f"{init} hours")
        gate = "compare a.jsonl hours -c driftgauge.yaml --fail-on red --html report.html"
        yield timed("`compare` of these two, with `-c`, `--fail-on` and `--html`", gate)
        yield timed("`init`, 50,000 rows: an embedding of 384", f"{init} embedding.parquet")
        yield timed("… a text", f"{init} text.parquet")
        yield timed("… 10 class probabilities", f"{_INIT} --score p_* --label label classes.parquet")
        classifier = "compare wide0.parquet wide1.parquet --classifier"
        yield timed("`compare --classifier`, 501 columns, 4,000 rows each", classifier)


def library(repeats: int) -> Iterator[Line]:
    """The Python API, on Arrow tables of 21 columns."""
    for rows in (20_000, 200_000):
        first, second = (pa.table(_history(rows, seed=seed)) for seed in (1, 2))
        build = partial(driftgauge.build_reference, first, timestamp="ts", score="score")
        reference = build()
        work: dict[str, Callable[[], object]] = {
            f"{rows:,} rows: `build_reference`": build,
            "… `compare`, with a table": partial(driftgauge.compare, first, second, score="score"),
            "… `compare`, with the reference": partial(driftgauge.compare, reference, second),
        }
        yield from (median_of(what, own, _SECONDS) for what, own in timed_in_turn(work, repeats).items())

    def a_feed(rows: int, calls: int) -> float:
        monitor, parts = driftgauge.Monitor(reference), [second.slice(i * rows, rows) for i in range(calls)]
        return cpu_seconds(lambda: list(map(monitor.feed, parts))) / calls * 1000

    sizes = {"1 row": (1, 200), "100 rows": (100, 50), "10,000 rows": (10_000, 2)}
    feeds = {f"`Monitor.feed` of {size}": partial(a_feed, *own) for size, own in sizes.items()}
    yield from (median_of(what, own, _MILLISECONDS) for what, own in in_turn(feeds, repeats).items())


def reading(repeats: int) -> Iterator[Line]:
    """A store that holds a day of minute buckets, as people and Prometheus read it."""
    with Kafka() as kafka, Redis() as redis, tempfile.TemporaryDirectory() as name:
        timed = partial(_timed, Path(name), repeats)
        for features in (20, 500):
            topic, reference = kafka.create_topic(), spec_for(features).reference
            produce(kafka.address, topic, as_json(events.draw(15_000, 1, features=features, per_minute=10)))
            with Deployment(
                Path(name), kafka.address, redis.url, topic, reference, windows=["1h", "24h"]
            ) as deployment:
                deployment.catch_up()
                yield timed(f"{features + 1} columns: `status`", "status")
                yield from (timed(f"… `{command}`", command) for command in ("check", "export", "log"))
                yield timed("… `report --html`", f"report --since {iso(events.START)} --html report.html")
                yield timed("… `provision`", "provision provisioned")
                rounds = np.array([_restart(deployment) for _ in range(repeats)])
                waits = "a restart, until ready", "its first scrape", "its second"
                for what, seconds in zip(waits, rounds.T, strict=True):
                    yield median_of(f"… {what} (wall time)", seconds, _SECONDS)
                yield timed("… `reference promote`", "reference promote --keep-bins")


def _restart(deployment: Deployment) -> list[float]:
    times = [time.monotonic()]
    replica = deployment.start().wait_ready()
    times.append(time.monotonic())
    for _ in range(2):
        assert replica.get("/metrics")[0] == 200
        times.append(time.monotonic())
    replica.stop()
    return list(np.diff(times))


def _timed(folder: Path, repeats: int, what: str, arguments: str, old: Release | None = None) -> Line:
    """The release works in a folder of its own, so that each reads the files that it wrote."""
    peaks: dict[Path, float] = {}

    def run(command: Sequence[str], place: Path) -> float:
        with (place / "errors").open("wb") as errors:
            line = [*command, *arguments.split()]
            cost = finish([Process(line, cwd=place, stdout=subprocess.DEVNULL, stderr=errors)])
        peaks[place] = max(peaks.get(place, 0), cost.peak_megabytes)
        return cost.cpu_seconds

    runs = {"ours": partial(run, COMMAND, folder)}
    if old:
        runs["old"] = partial(run, old.command, _with_same_data(folder))
    seconds = in_turn(runs, repeats)
    detail = f", {peaks[folder]:.0f} MB"
    if old:
        detail += f"; {median_of('', seconds['old'] / seconds['ours']).measured} as fast as 0.1.0"
    return median_of(what, seconds["ours"], _SECONDS, detail)


def _with_same_data(folder: Path) -> Path:
    (other := folder / "release").mkdir(exist_ok=True)
    for file in folder.iterdir():
        if file.suffix in (".parquet", ".csv") and not (other / file.name).exists():
            (other / file.name).symlink_to(file)
    return other


def _history(rows: int, features: int = 20, seed: int = 1) -> events.Data:
    data = events.draw(rows, seed, features=features)
    return data | {"ts": events.START + np.arange(rows) * _DAYS * DAY // rows}


def _write_inputs(folder: Path) -> None:
    random = np.random.default_rng(0)

    def labelled(rows: int, features: int = 20) -> events.Data:
        data = _history(rows, features)
        return data | {"label": random.random(rows) < data["score"]}

    def write(name: str, columns: Mapping[str, Any]) -> None:
        parquet.write_table(pa.table(columns), folder / f"{name}.parquet")

    csv.write_csv(pa.table(labelled(500_000)), folder / "a.csv")
    (folder / "a.jsonl").write_bytes(b"\n".join(as_json(data := labelled(100_000))))
    (folder / "hours").mkdir()
    for hour, rows in enumerate(np.array_split(np.arange(100_000), _DAYS * 24)):
        write(f"hours/{hour:03}", {name: column[rows] for name, column in data.items()})
    data, chances = labelled(50_000, 2), random.dirichlet(np.ones(10), 50_000)
    vectors = pa.FixedSizeListArray.from_arrays(random.standard_normal(50_000 * 384, np.float32), 384)
    write("embedding", data | {"embedding": vectors})
    words = random.choice(["my", "order", "is", "late", "café", "refund", "12", "please"], (50_000, 20))
    write("text", data | {"text": list(map(" ".join, words.tolist()))})
    write("classes", data | {f"p_{i}": own for i, own in enumerate(chances.T)} | {"label": chances.argmax(1)})
    for seed in (0, 1):
        write(f"wide{seed}", _history(4000, 500, seed))
