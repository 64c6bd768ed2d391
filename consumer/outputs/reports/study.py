"""One feature in one segment: a period against the reference, and how it moved around that period."""

from dataclasses import dataclass
from typing import NamedTuple

from consumer.labels.timeline import TimeRange
from consumer.outputs.reports.archive import Archive
from consumer.outputs.reports.distributions import Yardstick
from consumer.outputs.reports.model import WindowReport
from sketches.layout import ALL
from sketches.sketch import LEAST_FOR_A_MEAN, Sketch, merge

_MOST_STEPS, _LEAST_STEPS = 72, 12
_EVENTS_IN_STEP = 300


class CourseStep(NamedTuple):
    period: TimeRange
    events: int
    shares: list[float] | None
    """By coarse bin. Like the mean, null where they would give a few events away."""
    mean: float | None


class Course(NamedTuple):
    feature: str
    segment: str
    is_ordered: bool
    names: list[str]
    """Of its coarse bins."""
    reference: list[float]
    steps: list[CourseStep]


@dataclass(frozen=True)
class FeatureStudy:
    period: TimeRange
    yardstick: Yardstick
    total: Sketch
    window: WindowReport
    """Like those two, of this feature alone, with all its segments."""
    course: Course


def study(archive: Archive, feature: str, segment: str, period: TimeRange) -> FeatureStudy:
    yardstick, narrow = archive.yardstick(period).narrowed([feature])
    total, moved = narrow(archive.total(period)), course(archive, feature, segment, around(archive, period))
    return FeatureStudy(period, yardstick, total, yardstick.report(total), moved)


def around(archive: Archive, period: TimeRange) -> TimeRange:
    """With as long before it, half as long after it, and at least the longest window in all."""
    length, longest = period.stop - period.start, max(archive.spec.settings.windows)
    stop = min(period.stop + length // 2, archive.kept.stop)
    return TimeRange(min(period.start - length, stop - longest), stop)


def course(archive: Archive, feature: str, segment: str, period: TimeRange) -> Course:
    yardstick, narrow = archive.yardstick(period).narrowed([feature])
    layout, fitted = yardstick.reference.layout, archive.fitted(period)
    parts = [(own, list(map(narrow, found))) for own, found in (archive.steps(fitted) if fitted else ())]
    events = sum(int(yardstick.counts(sketch, segment).sum()) for _, found in parts for sketch in found)
    stride = -(-len(parts) // min(max(events // _EVENTS_IN_STEP, _LEAST_STEPS), _MOST_STEPS))
    steps = []
    for first in range(0, len(parts), stride or 1):
        pooled = parts[first : first + stride]
        total = merge([Sketch.empty(layout), *(sketch for _, found in pooled for sketch in found)])
        counts, (valid, mean, _) = yardstick.counts(total, segment), total.moments[:, 0].tolist()
        has_mean = segment == ALL and feature in layout.numeric and valid >= LEAST_FOR_A_MEAN
        shares = (counts / counts.sum()).tolist() if counts.sum() >= LEAST_FOR_A_MEAN else None
        whole = TimeRange(pooled[0][0].start, pooled[-1][0].stop)
        steps.append(CourseStep(whole, int(counts.sum()), shares, mean if has_mean else None))
    usual = yardstick.expected(segment)
    reference = (usual / max(usual.sum(), 1)).tolist()
    names = layout.features[0].bins.coarse_names
    return Course(feature, segment, feature in layout.numeric, names, reference, steps)
