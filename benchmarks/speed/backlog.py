"""Long histories: `backtest` and `drill` beside 0.1.0, and `run` on a year of minute buckets."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks.speed import events
from benchmarks.speed.common import Line, as_json, in_turn, median_of
from benchmarks.speed.processes import Cost, finish
from benchmarks.speed.release import release
from benchmarks.speed.service import CLIENTS, Rig, rig
from consumer.state import evaluation
from consumer.state.evaluation import EvaluationState
from consumer.state.totals import TOTALS, Totals
from consumer.store.transaction import Transaction
from consumer.times import DAY, MINUTE
from tests.deployment import COMMAND, produce
from tests.stack import Process

_DAYS = 28
_YEAR = 365 * DAY // MINUTE
_PARTITIONS = 12
_LOOK_SECONDS = 0.25
_INIT = "init", "data.parquet", "--timestamp", "ts", "--score", "score", "--model", "m"


def backtest(repeats: int) -> Iterator[Line]:
    yield from _beside_release(
        "`backtest` of 40,320 buckets and 21 columns", "backtest", 20, 500_000, repeats
    )


def drill(repeats: int) -> Iterator[Line]:
    """A round takes about a minute."""
    yield from _beside_release("`drill` on 500 features", "drill", 500, 30_000, repeats)


def _beside_release(what: str, command: str, features: int, rows: int, repeats: int) -> Iterator[Line]:
    """Whole commands. Each version makes its own settings and reference from the same file."""
    data = events.draw(rows, seed=1, features=features)
    data["ts"] = events.START + np.arange(rows) * _DAYS * DAY // rows
    with tempfile.TemporaryDirectory() as name, release() as old:
        programs, costs = {"now": COMMAND, "then": old.command}, dict[str, list[Cost]]()
        for version, program in programs.items():
            Path(name, version).mkdir()
            pyarrow.parquet.write_table(pa.table(data), Path(name, version, "data.parquet"))
            _cost([*program, *_INIT], Path(name, version))

        def seconds(version: str) -> float:
            cost = _cost([*programs[version], command, "data.parquet"], Path(name, version))
            costs.setdefault(version, []).append(cost)
            return cost.wall_seconds

        wall = in_turn({version: partial(seconds, version) for version in programs}, repeats)
    cpu = {version: np.array([cost.cpu_seconds for cost in own]) for version, own in costs.items()}
    yield median_of(what, wall["now"], "{:.1f} s")
    yield median_of("… against 0.1.0", wall["then"] / wall["now"])
    yield median_of("… against 0.1.0, by CPU time", cpu["then"] / cpu["now"])


def _cost(command: Sequence[str], folder: Path) -> Cost:
    return finish([Process(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)])


def year_of_backlog(_: int, buckets: int = _YEAR) -> Iterator[Line]:
    """One event in each minute."""
    values = as_json(events.draw(buckets, seed=1, per_minute=1, start=events.START - buckets * MINUTE))
    with rig() as servers:
        topic = servers.kafka.create_topic(partitions=_PARTITIONS)
        produce(servers.kafka.address, topic, values, np.arange(buckets) % _PARTITIONS)
        for client in CLIENTS:
            cost, most_open = _catch_up(servers, topic, client, buckets)
            yield median_of(
                f"`run` on {buckets:,} minute buckets, on {client}", cost.wall_seconds, "{:.0f} s"
            )
            yield median_of("… peak memory", cost.peak_megabytes, "{:.0f} MB")
            yield median_of("… most buckets counted and not yet evaluated", most_open, "{:,.0f}")


def _catch_up(servers: Rig, topic: str, client: str, buckets: int) -> tuple[Cost, int]:
    with (
        servers.deploy(topic, client) as deployment,
        deployment.store() as store,
        ThreadPoolExecutor(1) as thread,
    ):
        running, most_open = thread.submit(finish, [deployment.start("--until-caught-up")]), 0
        while wait([running], _LOOK_SECONDS).not_done:
            transaction = Transaction(store, "fraud")
            transaction.get_many([TOTALS, evaluation.KEY])
            totals, head = transaction.load(TOTALS, Totals), transaction.load(evaluation.KEY, EvaluationState)
            most_open = max(most_open, len(totals.open_from(head and head.closed)) if totals else 0)
        report = deployment.report()
        assert (report.events, report.late, report.evaluated_until) == (buckets, 0, events.START)
        return running.result(), most_open
