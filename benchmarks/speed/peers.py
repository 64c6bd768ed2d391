"""From JSON bytes, and from columns, to drift statistics: driftgauge, its floor and its peers."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.speed import events, floor
from benchmarks.speed.common import Line, as_json, cpu_seconds, in_turn, median_of, spec_for
from benchmarks.speed.release import Release, release
from consumer.decode.decoders import Decoder
from consumer.kafka.messages import Accessors, Messages, Partition
from sketches import Statistics
from sketches.columns import Table
from sketches.counting import count

_WINDOWS = 30
_PEERS = {  # What to install, and how many windows to time.
    "Scouter": (["scouter-ml==0.25.0", "pandas<3"], _WINDOWS),
    "NannyML": (["nannyml==0.13.1", "statsmodels"], _WINDOWS),
    "Evidently": (["evidently==0.7.23", "pandas<3"], 3),
}
_SORTS = {
    "with all instructions": "",
    "without AVX-512": "X86_V4 AVX512_ICL AVX512_SPR",
    "without AVX2 either": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
}
_ONE_THREAD_AND_NO_TELEMETRY = dict.fromkeys(
    [
        "RAYON_NUM_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "DO_NOT_TRACK",
        "NML_DISABLE_USAGE_LOGGING",
    ],
    "1",
)


def peers(repeats: int) -> Iterator[Line]:
    spec, data = spec_for(), events.draw(_WINDOWS * events.WINDOW_ROWS, seed=1)
    data["feature_1"] = (data["feature_1"] * 1.2).round(4)
    text, reference = b"\n".join(as_json(data)), spec.watched
    values = text.splitlines()  # As the peers get them.
    decoder, size = Decoder(spec.settings, spec.drift_columns), events.WINDOW_ROWS
    raw = [values[start : start + size] for start in range(0, len(values), size)]
    windows = [Messages(Partition("benchmark", 0), 0, size, own, Accessors(bytes.__bytes__)) for own in raw]
    tables = [decoder.decode(window).columns for window in windows]
    edges = {name: np.array(bins.edges) for name, bins in spec.layout.numeric.items()}

    def measure(table: Table) -> Statistics:
        return reference.measure(count(spec.layout, table))

    _check(measure(tables[0]), spec.layout.names, data)
    ours: dict[str, Callable[[], object]] = {
        "bytes": lambda: [measure(decoder.decode(window).columns) for window in windows],
        "columns": lambda: list(map(measure, tables)),
        "floor": lambda: [floor.bare_counts(floor.bare_columns(window), edges) for window in raw],
    }
    runs: dict[str, Callable[[], float]] = {
        name: partial(_per_event, run, len(values)) for name, run in ours.items()
    }
    with tempfile.TemporaryDirectory() as folder, ExitStack() as workers:
        (file := Path(folder, "events.jsonl")).write_bytes(text)
        for name in _PEERS:
            worker = workers.enter_context(_start(name, file))
            runs |= {f"{name} {path}": partial(_ask, worker, path) for path in ("bytes", "columns")}
        cost = in_turn(runs, repeats)

    def rate(name: str) -> str:
        return f"{np.median(1 / cost[name]):,.0f} events a CPU-second"

    yield Line(f"JSON ({sum(map(len, values)) // len(values)} bytes) to statistics", rate("bytes"))
    yield median_of("… against bare msgspec and numpy", cost["floor"] / cost["bytes"], "{:.0%}")
    for name in _PEERS:
        yield median_of(
            f"… against {name}", cost[f"{name} bytes"] / cost["bytes"], detail=f" ({rate(f'{name} bytes')})"
        )
    for name in _PEERS:
        behind_ours = cost["bytes"] - cost["columns"] + cost[f"{name} columns"]
        yield median_of(f"… against {name} behind driftgauge's decoder", behind_ours / cost["bytes"])
    yield Line("Columns to statistics", rate("columns"))
    yield median_of(
        "… against Scouter", cost["Scouter columns"] / cost["columns"], detail=f" ({rate('Scouter columns')})"
    )


def columns(repeats: int) -> Iterator[Line]:
    """0.1.0 sorted each column, so the ratio depends on the instructions that numpy's sort may use."""
    script = Path(__file__).with_name("columns_worker.py")
    with release() as old:
        for sort, withheld in _SORTS.items():
            with ExitStack() as stack:
                environment = {"NPY_DISABLE_CPU_FEATURES": withheld}
                workers = {
                    name: stack.enter_context(_ready([*version.python, script], environment))
                    for name, version in {"now": Release(script.parents[2]), "then": old}.items()
                }
                for path, what in {"columns": "Columns to statistics", "thin": "… in buckets of 50"}.items():
                    cost = in_turn({name: partial(_ask, own, path) for name, own in workers.items()}, repeats)
                    yield median_of(f"{what}, against 0.1.0, {sort}", cost["then"] / cost["now"])


def _per_event(run: Callable[[], object], events_: int) -> float:
    return cpu_seconds(run) / events_


def _check(result: Statistics, names: list[str], data: events.Data) -> None:
    """The first window against numpy and scipy on the raw values."""
    reference = events.draw(events.REFERENCE_ROWS, seed=0)
    for i, name in enumerate(names):
        old, new = reference[name], data[name][: events.WINDOW_ROWS]
        if name in floor.NUMERIC:
            assert abs(result.ks[i] - stats.ks_2samp(old, new).statistic) <= 0.011, name
            assert np.allclose([result.mean[i], result.std[i]], [new.mean(), new.std(ddof=1)]), name
            deciles = np.quantile(old, np.arange(1, 10) / 10)
            old, new = np.searchsorted(deciles, old), np.searchsorted(deciles, new)
        p, q = (np.unique(values, return_counts=True)[1] / len(values) for values in (old, new))
        assert np.isclose(result.psi[i], ((q - p) * np.log(q / p)).sum()), name


def _start(name: str, file: Path) -> "subprocess.Popen[str]":
    requirements, windows = _PEERS[name]
    python = file.parent / name / "bin" / "python"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, python.parents[1]], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "orjson", *requirements], check=True)
    return _ready([python, "-m", "benchmarks.speed.peer_worker", name.lower(), file, str(windows)], {})


def _ready(command: list[str | Path], environment: dict[str, str]) -> "subprocess.Popen[str]":
    worker = subprocess.Popen(
        command,
        env=os.environ | _ONE_THREAD_AND_NO_TELEMETRY | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    assert worker.stdout
    assert "ready\n" in worker.stdout, f"{command} did not start"
    return worker


def _ask(worker: "subprocess.Popen[str]", path: str) -> float:
    assert worker.stdin
    assert worker.stdout
    print(path, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())
