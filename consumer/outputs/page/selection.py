"""What the page shows first, since it must be clear with 5 features and with 500."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from consumer.config.parts import without_reference
from consumer.outputs.page import formats
from consumer.outputs.reports.confusion import commonest_mistakes, matrix_classes
from consumer.outputs.reports.distributions import Distribution
from consumer.outputs.reports.labels import LabelsReport, Performance, PerformanceWindow
from consumer.outputs.reports.loss import cost_rows
from consumer.outputs.reports.model import BinReport, FeatureReport, SliceReport, WindowReport
from consumer.outputs.view import (
    LEVELS,
    by_reference,
    gravest_first,
    measures,
    moved_most,
    open_incidents,
    populations,
    telling_windows,
)
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident
from sketches.derived.contract import Contract
from sketches.layout import ALL

__all__ = [
    "by_reference",
    "commonest_mistakes",
    "gravest_first",
    "matrix_classes",
    "moved_most",
    "open_incidents",
    "telling_windows",
    "without_reference",
]

_GRID_FEATURES = 8
_MOSTLY = 0.75
_POPULATIONS = {"champion": "Live, on the challenger's rows", "treated": "Outside the holdout"}


class FeatureColumn(NamedTuple):
    field: str
    heading: str
    written: Callable[[float | None], str]


FEATURE_COLUMNS = (
    FeatureColumn("importance", "Importance", formats.percent),
    FeatureColumn("missing_rate", "Missing", formats.percent),
    FeatureColumn("invalid_rate", "Invalid", formats.percent),
    FeatureColumn("unseen_rate", "Unseen", formats.percent),
    FeatureColumn("out_of_range_rate", "Out of range", formats.percent),
    FeatureColumn("reference_mean", "Ref. mean", formats.number),
    FeatureColumn("mean", "Mean", formats.number),
    FeatureColumn("ks", "KS", formats.fixed),
    FeatureColumn("js", "JS", formats.fixed),
    FeatureColumn("wasserstein", "Wasserstein", formats.number),
)


def features(windows: Mapping[str, WindowReport], concerns: Sequence[Incident | Alert] = ()) -> list[str]:
    """Those that paged first, then those with any incident or alert, then from the most drifted down."""
    alerted = {concern.feature for concern in concerns}
    paged = {concern.feature for concern in concerns if concern.severity == "red"}

    def rank(name: str) -> tuple[bool, bool, tuple[int, float]]:
        return name in paged, name in alerted, max(_drift(own.features[name]) for own in windows.values())

    return sorted(next((own.features for own in windows.values()), {}), key=rank, reverse=True)


def telling_window(windows: Mapping[str, WindowReport], feature: str, segment: str) -> str | None:
    """The shortest in which it has its gravest verdict. None if it has none."""
    parts = {
        n: (own.features if segment == ALL else own.segments.get(segment, {})) for n, own in windows.items()
    }
    levels = {name: _drift(own[feature])[0] for name, own in parts.items() if feature in own}
    return max((name for name in levels if levels[name] >= 0), key=levels.__getitem__, default=None)


def feature_columns(found: Iterable[FeatureReport]) -> list[FeatureColumn]:
    """Those that hold anything."""
    shown = list(found)
    return [column for column in FEATURE_COLUMNS if any(getattr(own, column.field) for own in shown)]


def _drift(part: SliceReport) -> tuple[int, float]:
    return (-1, 0) if part.status == "insufficient" else (LEVELS.index(part.status), part.psi or 0)


def drifted_slices(window: WindowReport) -> list[tuple[str, str]]:
    """Features and segments, worst first."""
    found = {
        (name, segment): _drift(part)
        for segment, parts in window.segments.items()
        for name, part in parts.items()
        if part.status in ("yellow", "red")
    }
    return sorted(found, key=found.__getitem__, reverse=True)


def contract_feature(column: str) -> str:
    return Contract(column).name


def slices(window: WindowReport) -> list[SliceReport]:
    return [part for parts in window.segments.values() for part in parts.values()]


def bin_rows(
    found: FeatureReport | Distribution, before: Distribution | None
) -> list[tuple[BinReport, float, list[int]]]:
    """Each bin with the share of its grey bar, and with the two bars' widths in percent."""
    grey = {own.name: own.current for own in before.bins} if before else {}
    now = {own.name for own in found.bins}
    gone = [BinReport(name=name, reference=0, current=0, contribution=0) for name in grey if name not in now]
    rows = [(own, grey.get(own.name, 0) if before else own.reference) for own in (*found.bins, *gone)]
    widest = max((max(share, own.current) for own, share in rows), default=0) or 1
    return [(own, share, [round(100 * x / widest) for x in (share, own.current)]) for own, share in rows]


class Grid(NamedTuple):
    window: str
    features: list[str]
    segments: dict[str, dict[str, SliceReport]]


def segment_grid(windows: Mapping[str, WindowReport], among: Iterable[str] | None = None) -> Grid | None:
    """The shortest of the windows that judge most of what any can, and the features that moved most."""
    judged = {n: sum(part.status != "insufficient" for part in slices(own)) for n, own in windows.items()}
    length = next(name for name, count in judged.items() if count >= _MOSTLY * max(judged.values()))
    window = windows[length]
    worst = {
        name: max((_drift(parts[name]) for parts in window.segments.values() if name in parts), default=None)
        for name in (window.features if among is None else among)
    }
    ranked = sorted((name for name in worst if worst[name]), key=lambda name: worst[name] or (), reverse=True)
    return Grid(length, ranked[:_GRID_FEATURES], window.segments) if ranked else None


def performance_columns(
    labels: LabelsReport, segment: str = ALL, reference: Performance | None = None
) -> dict[str, Performance]:
    columns = {"Reference": reference or labels.reference} | {
        f"Last {name}": own.overall if segment == ALL else own.segments.get(segment)
        for name, own in labels.windows.items()
    }
    return {title: performance for title, performance in columns.items() if performance}


def performance_rows(columns: Mapping[str, Performance]) -> list[str]:
    known = {name for performance in columns.values() for name in measures(performance)}
    return [name for name in Performance.model_fields if name in known]


def costs(columns: Iterable[Performance]) -> dict[str, list[str]]:
    return cost_rows([own.cost for own in columns])


def labelled_window(labels: LabelsReport) -> str | None:
    """The shortest that has a verdict, or else the longest."""
    judged = (name for name, own in labels.windows.items() if own.overall.verdict != "not known yet")
    return next(judged, next(reversed(labels.windows), None))


def compared_populations(window: PerformanceWindow) -> dict[str, Performance]:
    return {_POPULATIONS.get(name, name.capitalize()): own for name, own in populations(window).items()}


def segments_by_gravity(window: PerformanceWindow) -> dict[str, Performance]:
    return dict(
        sorted(window.segments.items(), key=lambda o: (o[1].verdict != "red", o[1].verdict != "yellow"))
    )
