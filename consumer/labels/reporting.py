"""From stored counters to the report."""

import math

import numpy as np

from consumer.labels.advice import Evidence
from consumer.labels.counters import Counters
from consumer.labels.report import Performance, PerformancePoint, PerformanceWindow
from consumer.labels.scheme import CHALLENGER_LINE, CHAMPION_LINE, HOLDOUT_LINE, Scheme
from sketches.columns import Integers
from sketches.layout import ALL
from sketches.performance.scorer import LABELLED, PREDICTIONS

_MOST_POINTS = 120
_LEAST_POINTS = 12
_LABELS_IN_POINT = 500
_STRIDES = (1, 2, 4, 8, 28, 56, 112, 364)
"""Periods in a point of the history: by default, from six hours to a quarter."""


def describe(scheme: Scheme, counts: Integers, segment: str = ALL, *, estimate: bool = True) -> Performance:
    found = scheme.baseline.describe(counts, scheme.limits, segment, estimate=estimate)
    if not scheme.plan.settings.labels:
        found.mean_delay_seconds = None
    return found


def windows(scheme: Scheme, counters: Counters, stop: int) -> dict[str, PerformanceWindow]:
    """Each ends with the period before `stop`."""
    found, counts, covered = {}, np.zeros((scheme.lines, scheme.scorer.width), np.int64), 0
    for name, periods in scheme.windows.items():
        counts += counters.periods.total(stop - periods, stop - covered)
        found[name], covered = _window(scheme, counts), periods
    return found


def history(scheme: Scheme, counters: Counters, stop: int, now: int) -> list[PerformancePoint]:
    """Periods are pooled until a point has enough labels to mean something."""
    series, start = counters.history, stop - counters.periods_of_history
    filled, labelled = [], 0
    for first, counts in series.read(start, stop):
        filled += (first + np.flatnonzero(counts[:, 0, PREDICTIONS])).tolist()
        labelled += int(counts[:, 0, LABELLED].sum())
    if not filled:
        return []
    points = min(max(labelled // _LABELS_IN_POINT, _LEAST_POINTS), _MOST_POINTS)
    stride = next(s for s in _STRIDES if s >= min((filled[-1] + 1 - filled[0]) / points, _STRIDES[-1]))
    pooled: dict[int, Integers] = {}
    for first, counts in series.read(start, stop):
        for i in np.flatnonzero(counts[:, 0, PREDICTIONS]).tolist():
            end = math.ceil((first + i + 1) / stride) * stride
            pooled[end] = pooled.get(end, 0) + counts[i, 0]
    return [
        PerformancePoint(
            start=(end - stride) * scheme.period,
            time=min(end * scheme.period, now),
            performance=describe(scheme, counts).model_copy(update={"calibration_curve": []}),
        )
        for end, counts in pooled.items()
    ]


def _window(scheme: Scheme, counts: Integers) -> PerformanceWindow:
    window = PerformanceWindow(
        overall=describe(scheme, counts[0]),
        segments={
            name: describe(scheme, counts[line], name)
            for line, name in enumerate(scheme.names)
            if line and counts[line, PREDICTIONS]
        },
        findings=Evidence(scheme, counts).findings(),
    )
    if counts[CHALLENGER_LINE, PREDICTIONS]:
        window.champion = describe(scheme, counts[CHAMPION_LINE])
        window.challenger = describe(scheme, counts[CHALLENGER_LINE], estimate=False)
    if counts[HOLDOUT_LINE, PREDICTIONS]:
        window.holdout = describe(scheme, counts[HOLDOUT_LINE])
        window.treated = describe(scheme, counts[0] - counts[HOLDOUT_LINE])
    return window
