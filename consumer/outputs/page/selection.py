"""What the page shows first, since it must be clear with 5 features and with 500."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from consumer.config.parts import without_reference
from consumer.outputs.reports.labels import LabelsReport, Performance
from consumer.outputs.reports.model import SliceReport, WindowReport
from consumer.outputs.view import (
    LEVELS,
    by_reference,
    gravest_first,
    measures,
    open_incidents,
    populations,
    telling_windows,
)
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident

__all__ = ["by_reference", "gravest_first", "open_incidents", "telling_windows", "without_reference"]

_GRID_FEATURES = 10


def features(windows: Mapping[str, WindowReport], concerns: Sequence[Incident | Alert] = ()) -> list[str]:
    """Those with an open incident or alert first, then from the most drifted down."""
    alerted = {concern.feature for concern in concerns if concern.resolved_at is None}

    def rank(name: str) -> tuple[bool, tuple[int, float]]:
        return name in alerted, max(_drift(window.features[name]) for window in windows.values())

    return sorted(next(iter(windows.values())).features, key=rank, reverse=True)


def _drift(part: SliceReport) -> tuple[int, float]:
    return (-1, 0) if part.status == "insufficient" else (LEVELS.index(part.status), part.psi or 0)


class Grid(NamedTuple):
    window: str
    features: list[str]
    segments: dict[str, dict[str, SliceReport]]


def segment_grid(windows: Mapping[str, WindowReport]) -> Grid | None:
    """The shortest of the windows that can judge the most slices, and the features that moved most in one."""

    def judged(length: str) -> int:
        slices = windows[length].segments.values()
        return sum(any(part.status != "insufficient" for part in parts.values()) for parts in slices)

    length = max(windows, key=judged)
    window = windows[length]
    if not window.segments:
        return None
    worst = {
        name: max((_drift(parts[name]) for parts in window.segments.values() if name in parts), default=None)
        for name in window.features
    }
    ranked = sorted((name for name in worst if worst[name]), key=lambda name: worst[name] or (), reverse=True)
    return Grid(length, ranked[:_GRID_FEATURES], window.segments)


def performance_columns(labels: LabelsReport) -> dict[str, Performance]:
    columns = {"Reference": labels.reference} | {f"Last {n}": w.overall for n, w in labels.windows.items()}
    for length, window in list(labels.windows.items())[-1:]:
        columns |= {f"{name.capitalize()}, {length}": part for name, part in populations(window).items()}
    return {title: performance for title, performance in columns.items() if performance}


def performance_rows(columns: Mapping[str, Performance]) -> list[str]:
    known = {name for performance in columns.values() for name in measures(performance)}
    return [name for name in Performance.model_fields if name in known]
