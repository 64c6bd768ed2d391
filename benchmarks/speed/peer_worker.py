"""Runs inside one peer's own environment: `python -m benchmarks.speed.peer_worker NAME FILE`.

Each line of input names a measurement, and is answered with its CPU seconds for one event.
"""

import gc
import sys
import time
import warnings
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from benchmarks.speed import events

Columns = dict[str, Any]
Peer = tuple[Callable[[Columns], Any], Callable[[Any], Any]]
"""How it wants its columns, and its fastest public call on them."""

_REFERENCE = events.draw(events.REFERENCE_ROWS, seed=0)
_NAMES = events.features_of(_REFERENCE)
_CATEGORICAL = [name for name in _NAMES if _REFERENCE[name].dtype.kind == "U"]
_NUMERIC = [name for name in _NAMES if name not in _CATEGORICAL]
_LEVELS = {f"level_{level}": float(level) for level in range(10)}
_AT_ONCE = 500


def decode(values: list[bytes]) -> Columns:
    """The decoder that all peers share: orjson to columns, a few messages at a time to stay in the cache."""
    columns = {name: np.empty(len(values), object if name in _CATEGORICAL else float) for name in _NAMES}
    for start in range(0, len(values), _AT_ONCE):
        rows = list(map(orjson.loads, values[start : start + _AT_ONCE]))
        for name, column in columns.items():
            column[start : start + _AT_ONCE] = np.fromiter(
                map(itemgetter(name), rows), column.dtype, len(rows)
            )
    return columns


def scouter(reference: Columns) -> Peer:
    from scouter.drift import Drifter, PsiDriftConfig

    def as_matrix(columns: Columns) -> Any:
        codes = {name: np.fromiter(map(_LEVELS.__getitem__, columns[name]), float) for name in _CATEGORICAL}
        return np.array([codes.get(name, columns[name]) for name in _NAMES]).T

    drifter = Drifter()
    config = PsiDriftConfig(categorical_features=[f"feature_{_NAMES.index(name)}" for name in _CATEGORICAL])
    profile = drifter.create_drift_profile(as_matrix(reference), config)
    return as_matrix, lambda matrix: drifter.compute_drift(matrix, profile)


def nannyml(reference: Columns) -> Peer:
    from nannyml import UnivariateDriftCalculator

    calculator = UnivariateDriftCalculator(
        _NAMES, treat_as_categorical=_CATEGORICAL, chunk_size=events.WINDOW_ROWS
    )
    calculator.fit(pd.DataFrame(reference))

    def calculate(frame: Any) -> Any:
        calculator.result = None  # Or each call would also copy the results of all earlier ones.
        return calculator.calculate(frame)

    return pd.DataFrame, calculate


def evidently(reference: Columns) -> Peer:
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import ValueDrift

    definition = DataDefinition(numerical_columns=_NUMERIC, categorical_columns=_CATEGORICAL)

    def as_dataset(columns: Columns) -> Any:
        return Dataset.from_pandas(pd.DataFrame(columns), data_definition=definition)

    report, baseline = (
        Report([ValueDrift(column=name, method="psi") for name in _NAMES]),
        as_dataset(reference),
    )
    return as_dataset, lambda dataset: report.run(dataset, baseline)


def main(name: str, file: str, most_windows: str) -> None:
    warnings.simplefilter("ignore")
    prepare, compute = globals()[name](
        {name: _REFERENCE[name].astype(object if name in _CATEGORICAL else float) for name in _NAMES}
    )
    lines = Path(file).read_bytes().splitlines()[: int(most_windows) * events.WINDOW_ROWS]
    windows = [
        lines[start : start + events.WINDOW_ROWS] for start in range(0, len(lines), events.WINDOW_ROWS)
    ]
    prepared = [prepare(decode(window)) for window in windows]
    work = {
        "bytes": lambda: [compute(prepare(decode(window))) for window in windows],
        "columns": lambda: [compute(window) for window in prepared],
    }
    compute(prepared[0])
    gc.freeze()
    print("ready", flush=True)
    for asked in sys.stdin:
        started = time.process_time()
        work[asked.strip()]()
        print((time.process_time() - started) / len(lines), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
