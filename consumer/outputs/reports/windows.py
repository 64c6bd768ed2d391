"""One window against the reference, as a report."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumer.alerts.thresholds import PsiThresholds, configured_thresholds
from consumer.outputs.reports.contracts import contract_reports
from consumer.outputs.reports.model import BinReport, FeatureReport, SliceReport, WindowReport
from sketches.columns import Floats, Integers
from sketches.psi import contributions, events_needed, is_overwhelming
from sketches.reference import Reference
from sketches.sketch import LEAST_FOR_A_MEAN, Sketch
from sketches.versions import without_strays

LEAST_IN_A_ROW = 100
"""Fewer live events may all come from one customer, and so be no sample."""
_STATUSES = np.array(["insufficient", "red", "yellow", "ok"], object)
_MEASURES = (
    *("ks", "chi2", "chi2_p", "js"),
    *("missing_rate", "invalid_rate", "unseen_rate", "out_of_range_rate"),
)


def window_report(
    reference: Reference,
    sketch: Sketch,
    limits: PsiThresholds | None = None,
    version_column: str | None = None,
    least_events: int = LEAST_IN_A_ROW,
) -> WindowReport:
    """With fewer than `least_events`, not even overwhelming evidence is a verdict."""
    layout, baseline = reference.layout, reference.baseline
    yellow, red = limits or configured_thresholds(reference)
    expected, current = layout.coarsen(baseline.counts), layout.coarsen(sketch.counts)
    serving = without_strays(sketch.versions, layout.coarse)
    versions = {f"{version_column}={version}": counts for version, counts in serving.items()}
    rows = [*range(1 + len(layout.slices)), *[0] * len(versions)]  # A version is held to the whole.
    usual = np.vstack([expected, baseline.slices])[rows]
    counted = np.vstack([current, sketch.slices, *versions.values()])
    overall, *parts = _judged_rows(reference, least_events, usual, counted, yellow[rows], red[rows])
    statistics = reference.measure(sketch)
    valid, means, squares = baseline.moments
    columns = {name: _nullable(getattr(statistics, name)) for name in _MEASURES} | {
        "mean": _of_many(statistics.mean, sketch.moments[0]),
        "std": _of_many(statistics.std, sketch.moments[0]),
        "wasserstein": _of_many(statistics.wasserstein, np.minimum(sketch.moments[0], valid)),
        "reference_mean": _of_many(means, valid),
        "reference_std": _of_many(np.sqrt(squares / np.maximum(valid - 1, 1)), valid),
        "importance": list(map(reference.importance.share, layout.names)),
        "of_class": list(map(reference.probabilities.get, layout.names)),
        "yellow_at": yellow[0].tolist(),
        "red_at": red[0].tolist(),
    }
    shares = [
        counts / layout.coarse.spread(np.maximum(layout.coarse.sum(counts), 1))
        for counts in (expected, current)
    ]
    names = (name for feature in layout.features for name in feature.bins.coarse_names)
    bins = list(map(BinReport, names, *(own.tolist() for own in (*shares, statistics.contributions))))
    features = {
        feature.name: FeatureReport(
            status=own.status,
            events=own.events,
            psi=own.psi,
            kind=feature.bins.kind,
            **dict(zip(columns, figures, strict=True)),
            bins=[part for part in bins[layout.coarse[i]] if part.reference or part.current],
        )
        for i, (feature, *figures) in enumerate(zip(layout.features, *columns.values(), strict=True))
        if (own := overall.get(feature.name))
    }
    segments, is_filled = {}, (baseline.slices + sketch.slices).sum(axis=1) > 0
    sliced_by = [segment.column for segment in layout.segments for _ in segment.names]
    for row, name in enumerate(layout.slices):
        if is_filled[row]:
            segments[name] = parts[row]
            segments[name].pop(sliced_by[row], None)  # It is constant within its own slice.
    segments |= zip(versions, parts[len(layout.slices) :], strict=True)
    return WindowReport(
        events=sketch.events,
        flag_rate=reference.flag_rate(sketch),
        reference_flag_rate=reference.flag_rate(baseline),
        features=features,
        segments=segments,
        contracts=contract_reports(
            layout, current, dict(zip(layout.slices, sketch.slices, strict=True)) | versions
        ),
        left_out=dict(reference.left_out),
    )


def judged(
    reference: Reference,
    least_events: int,
    expected: Integers,
    current: Integers,
    yellow: Floats,
    red: Floats,
) -> dict[str, SliceReport]:
    """By feature, from coarse counts."""
    return _judged_rows(reference, least_events, expected[None], current[None], yellow, red)[0]


def _judged_rows(
    reference: Reference,
    least_events: int,
    expected: Integers,
    current: Integers,
    yellow: Floats,
    red: Floats,
) -> list[dict[str, SliceReport]]:
    ranges = reference.layout.coarse
    events = ranges.sum(current)
    psi = np.where(
        (events > 0) & (ranges.sum(expected) > 0),
        ranges.sum(contributions(expected, current, ranges)),
        np.nan,
    )
    is_thin = events < events_needed(expected, ranges, yellow)
    if (may_tell := is_thin & (psi >= yellow) & (events >= least_events)).any():
        is_thin &= ~(may_tell & is_overwhelming(expected, current, ranges))
    status = _STATUSES[np.where(is_thin, 0, np.where(psi >= red, 1, np.where(psi >= yellow, 2, 3)))]
    rows = zip(status.tolist(), events.tolist(), _nullable(psi), strict=True)
    return [reference.layout.by_compared(map(SliceReport, *row)) for row in rows]


def _of_many(figures: Floats, valid: Floats) -> list[Any]:
    """For figures that follow from sums. A window with plenty of events may hold one valid value."""
    return _nullable(np.where(valid >= LEAST_FOR_A_MEAN, figures, np.nan))


def _nullable(values: NDArray[Any]) -> list[Any]:
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload, no-any-return]
