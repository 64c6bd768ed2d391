"""Performance in a period, for each model that made predictions in it. Models are never pooled."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

import numpy as np
from pydantic import BaseModel

from consumer.labels.counters import PerformanceCounters
from consumer.labels.join import LabelJoin
from consumer.labels.layout import LabelLayout
from consumer.labels.left_out import scales
from consumer.outputs.reports.circumstances import Circumstances
from consumer.outputs.reports.labels import Performance, PerformancePoint
from consumer.outputs.reports.performance import performance_report, reference_performance
from consumer.state import daily
from consumer.state.daily import DayLabels
from driftgauge.audit.books import Books, Days
from sketches.columns import Integers
from sketches.layout import ALL
from sketches.performance.scorer import LABELLED, PREDICTIONS


class PeriodPerformance(BaseModel):
    """Of one model's predictions in the period, with the labels that have come by now."""

    reference_id: str
    """The last that it was served with in the period."""
    version: str | None
    watched: list[str]
    """The measures that alerts watch."""
    reference: Performance | None
    overall: Performance
    segments: dict[str, Performance]
    reference_segments: dict[str, Performance]
    months: list[PerformancePoint]
    days: list[PerformancePoint]


@dataclass
class _ModelCounts:
    layout: LabelLayout
    days: dict[int, Integers] = field(default_factory=dict)
    segments: dict[str, Integers] = field(default_factory=dict)
    left_out: dict[int, Integers] = field(default_factory=lambda: defaultdict(lambda: np.zeros(2, np.int64)))

    def add(self, day: int, share: DayLabels) -> None:
        whole, *slices = share.counts(self.layout.scorer.width)
        self.days[day] = self.days.get(day, 0) + whole
        self.left_out[day] += share.left_out
        for name, counts in zip(share.names[1:], slices, strict=True):
            self.segments[name] = self.segments.get(name, 0) + counts


def period_performance(books: Books, days: Days) -> list[PeriodPerformance]:
    """By the day of their first predictions."""
    layouts, tallies = _layouts(books, days), dict[tuple[str, str | None], _ModelCounts]()
    for day, version, record in books.records("labels", days.numbers):
        for model_id, shares in record.items():
            if (model := (model_id, version)) not in layouts:
                books.lack("The labels of a model whose reference is lost are left out.")
                continue
            tally = tallies.setdefault(model, _ModelCounts(layouts[model]))
            for _, share in books.once("labels", version, shares, _size(tally.layout)):
                tally.add(day, share)
    if books.spec.baseline and books.unrecorded_until:
        layout = LabelLayout(books.spec)
        _add_earlier_days(books, days, tallies.setdefault((layout.model_id, None), _ModelCounts(layout)))
    found = [_describe(tally, days.timezone) for tally in tallies.values() if tally.days]
    return sorted(found, key=lambda own: own.days[0].time)


def _layouts(books: Books, days: Days) -> dict[tuple[str, str | None], LabelLayout]:
    """By model and version, with the last settings that it had by the period's end."""
    tenures = sorted(books.tenures.values(), key=lambda tenure: (tenure.since >= days.stop, -tenure.began))
    layouts: dict[tuple[str, str | None], LabelLayout] = {}
    for terms in dict.fromkeys(tenure.terms for tenure in tenures):
        if (spec := books.spec_of(terms)) and spec.baseline:
            layout = LabelLayout(spec)
            layouts.setdefault((layout.model_id, spec.version), layout)
    return layouts


def _size(layout: LabelLayout) -> Callable[[DayLabels], int]:
    return lambda share: int(share.counts(layout.scorer.width)[0, [PREDICTIONS, LABELLED]].sum())


def _add_earlier_days(books: Books, days: Days, tally: _ModelCounts) -> None:
    """Those from before there were daily figures, from the history of the join."""
    transaction, join = books.transaction, LabelJoin(books.spec)
    history = PerformanceCounters(transaction, join.layout, join.state(transaction).pages).history
    earlier: dict[int, Integers] = defaultdict(lambda: np.zeros(join.layout.scorer.width, np.int64))
    for first, counts in history.read(days.start // history.span, days.stop // history.span + 1):
        for slot in np.flatnonzero(counts[:, 0, PREDICTIONS]).tolist():
            middle = (first + slot) * history.span + history.span // 2
            earlier[daily.day_of(middle, days.timezone)] += counts[slot, 0]
    for day, counts in earlier.items():
        known = tally.days[day][PREDICTIONS] if day in tally.days else 0
        if day in days.numbers and day <= (books.unrecorded_until or 0) and counts[PREDICTIONS] > known:
            tally.days[day] = counts
            books.lack(
                "Performance from before the daily figures is by periods of a few hours, each given to "
                "the day of its middle, and not by segment."
            )


def _describe(tally: _ModelCounts, timezone: str) -> PeriodPerformance:
    layout, baseline, cost = tally.layout, tally.layout.baseline, tally.layout.spec.settings.cost

    def measure(days: Collection[int], segment: str = ALL) -> Performance:
        """A slice has counters only for all the days."""
        whole, left_out = (np.sum([own[day] for day in days], axis=0) for own in (tally.days, tally.left_out))
        counts, known = tally.segments.get(segment, whole), Circumstances(False, *scales(left_out, whole))
        found = performance_report(baseline, counts, layout.limits, segment, cost=cost, circumstances=known)
        delay = found.mean_delay_seconds if layout.spec.settings.labels else None
        return found.model_copy(update={"mean_delay_seconds": delay})

    def points(period_of: Callable[[int], object]) -> Iterator[PerformancePoint]:
        for _, group in groupby(sorted(tally.days), period_of):
            own = list(group)
            found = measure(own)
            yield PerformancePoint(
                start=daily.day_start(own[0], timezone),
                time=daily.day_start(own[-1] + 1, timezone),
                performance=found.model_copy(update={"calibration_curve": []}),
            )

    segments = {name: counts for name, counts in tally.segments.items() if counts[PREDICTIONS]}
    return PeriodPerformance(
        reference_id=layout.spec.reference.id,
        version=layout.spec.version,
        watched=list(layout.scorer.watched),
        reference=reference_performance(baseline, layout.limits, cost=cost),
        overall=measure(tally.days),
        segments={name: measure(tally.days, name) for name in segments},
        reference_segments={
            name: own
            for name in segments
            if (own := reference_performance(baseline, layout.limits, name, cost))
        },
        months=list(points(lambda day: date.fromordinal(day).replace(day=1))),
        days=list(points(lambda day: day)),
    )
