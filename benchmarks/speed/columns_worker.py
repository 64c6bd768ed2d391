"""Columns to statistics, by calls that 0.1.0 has too. Run by its path, it times whichever version it imports.

Each line of input is answered with the CPU seconds for one event.
"""

import sys
import time

import numpy as np

from benchmarks.speed import events
from sketches import build_reference
from sketches.columns import categories
from sketches.counting import count, count_groups

_WINDOWS = 30
_THIN_BUCKET = 50


def main() -> None:
    training = events.draw(events.REFERENCE_ROWS, seed=0)
    names = events.features_of(training)
    reference = build_reference({name: training[name] for name in names}, score="score")
    tables = [
        {name: categories(data[name]) if data[name].dtype.kind == "U" else data[name] for name in names}
        for data in (events.draw(events.WINDOW_ROWS, seed) for seed in range(1, _WINDOWS + 1))
    ]
    thin = np.full(events.WINDOW_ROWS // _THIN_BUCKET, _THIN_BUCKET)
    work = {
        "columns": lambda table: reference.measure(count(reference.layout, table)),
        "thin": lambda table: count_groups(reference.layout, table, thin),
    }
    work["columns"](tables[0])
    print("ready", flush=True)
    for asked in sys.stdin:
        started = time.process_time()
        for table in tables:
            work[asked.strip()](table)
        print((time.process_time() - started) / (_WINDOWS * events.WINDOW_ROWS), flush=True)


main()
