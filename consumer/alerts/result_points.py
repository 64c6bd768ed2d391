"""Notes PSI and CUSUM as buckets close, for the charts."""

import math

import numpy as np

from consumer.alerts.drift import DriftPolicy
from consumer.alerts.span import Span
from consumer.state.results import ResultPoint, append_results
from consumer.store.transaction import Transaction
from sketches.columns import Floats
from sketches.psi import contributions, events_needed


def record_results(
    transaction: Transaction, span: Span, policy: DriftPolicy, cusum: Floats, kept: int | None
) -> None:
    """For charts: a dozen points for each length of the shortest window."""
    spec, layout = span.spec, span.spec.layout
    stride = max(1, min(spec.windows.values()) // 12)
    rows = np.flatnonzero((np.arange(span.start, span.stop) + 1) % stride == 0)
    if not len(rows):
        return
    baseline = layout.coarsen(spec.watched.baseline.counts)
    psi = {}
    for name, window in span.windows.items():
        counts = window.counts[rows, : layout.coarse.size]
        enough = layout.coarse.sum(counts) >= events_needed(
            baseline, layout.coarse, policy.limits(name).yellow[0]
        )
        psi[name] = np.where(
            enough, layout.coarse.sum(contributions(baseline, counts, layout.coarse)), np.nan
        )
    events = next(iter(span.windows.values())).events
    points = [
        ResultPoint(
            (span.start + row + 1) * spec.bucket,
            int(events[row]),
            {name: values[i].astype("<f4").tobytes() for name, values in psi.items()},
            cusum[row].astype("<f4").tobytes(),
        )
        for i, row in enumerate(rows.tolist())
    ]
    append_results(
        transaction, spec, points, oldest=-math.inf if kept is None else span.stop * spec.bucket - kept
    )
