"""Traffic, drift and contracts, day by day."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby
from typing import TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from consumer.alerts.thresholds import PsiThresholds, configured_thresholds
from consumer.config.spec import ModelSpec
from consumer.outputs.reports.contracts import ContractReport, contract_reports
from consumer.outputs.reports.model import SliceReport, Status
from consumer.outputs.reports.windows import LEAST_IN_A_ROW, judged
from consumer.state import daily
from consumer.state.counters import Counters
from consumer.state.daily import DayCounts
from consumer.state.totals import read_totals
from consumer.times import DAY
from driftgauge.audit.books import Books, Days
from sketches.sketch import merge
from sketches.versions import events_of, merge_versions, without_strays

DRIFTED = ("red", "yellow")
_Shares: TypeAlias = list[tuple[str, DayCounts]]
"""Each with the id of its terms."""


class DayDrift(BaseModel):
    """The events of one day that were held to one reference."""

    reference_id: str
    version: str | None
    """The model version, where that has a reference of its own."""
    events: int
    status: Status
    """The worst of the features, in all traffic. It is `insufficient` where none had enough data."""
    features: dict[str, SliceReport]
    segments: dict[str, dict[str, SliceReport]]
    """Only what was yellow or red in a slice, or in a version that shares the reference."""
    contracts: dict[str, ContractReport]


class DayReport(BaseModel):
    day: date
    events: int = 0
    late: int | None = 0
    """Null, like `rejected`, for a day from before the store kept daily figures."""
    rejected: dict[str, int] | None = {}
    drift: list[DayDrift] = []
    busy: list[tuple[int, int]] = Field(default=[], exclude=True)
    terms: list[str] = Field(default=[], exclude=True)


def day_reports(books: Books, days: Days) -> list[DayReport]:
    """Of the days on which anything was counted."""
    reports: dict[int, DayReport] = {}
    for day, version, record in books.records("events", days.numbers):
        shares = books.once("events", version, record, lambda counts: counts.events)
        report = reports.setdefault(day, DayReport(day=date.fromordinal(day)))
        _add(report, books, shares, version, days.timezone)
    for day, counts in _from_counters(books, days):
        if day not in reports or counts.events > reports[day].events:
            parts = [own for own in reports[day].drift if own.version] if day in reports else []
            report = reports[day] = DayReport(day=date.fromordinal(day))
            _add(report, books, [(books.current, counts)], None, days.timezone)
            report.late, report.rejected, report.drift = None, None, report.drift + parts
    return [reports[day] for day in sorted(reports)]


def _add(report: DayReport, books: Books, shares: _Shares, version: str | None, timezone: str) -> None:
    report.terms += [terms for terms, _ in shares]
    if version is None:  # The model accounts for the messages of its parts too.
        own = [counts for _, counts in shares]
        report.events, report.late = sum(c.events for c in own), sum(c.late for c in own)
        report.rejected = dict(sorted(sum((Counter(c.rejected) for c in own), Counter[str]()).items()))
        report.busy = [stretch for counts in own for stretch in counts.busy]
    alike: dict[tuple[str, str], tuple[str, ModelSpec, list[DayCounts]]] = {}
    for terms, counts in shares:
        if counts.coarse is not None and counts.coarse.any() and (spec := books.spec_of(terms)):
            ruler = spec.layout.id, spec.watched.baseline_id
            alike[ruler] = terms, spec, [*(alike[ruler][2] if ruler in alike else ()), counts]
    end = daily.day_start(report.day.toordinal() + 1, timezone)
    for terms, spec, own in alike.values():
        report.drift.append(_drift(spec, own, _limits(books, terms, spec, end)))


def _limits(books: Books, terms: str, spec: ModelSpec, end: int) -> PsiThresholds:
    """Those of the window nearest to a day in length, as they stood when the day ended."""
    window = min(spec.windows, key=lambda name: abs(np.log(spec.windows[name] * spec.bucket / DAY)))
    own = [limits for limits in books.limits if limits.terms == terms]
    if found := [limits for limits in own if limits.since < end][-1:] or own[:1]:
        return PsiThresholds(*found[0].windows[window])
    return configured_thresholds(spec.watched, spec.settings.thresholds)


def _drift(spec: ModelSpec, shares: Sequence[DayCounts], limits: PsiThresholds) -> DayDrift:
    reference, layout = spec.watched, spec.layout
    coarse = np.sum([counts.coarse for counts in shares if counts.coarse is not None], axis=0)
    usual = np.vstack([layout.coarsen(reference.baseline.counts), reference.baseline.slices])

    def judge(row: int, counts: np.ndarray) -> dict[str, SliceReport]:
        return judged(reference, LEAST_IN_A_ROW, usual[row], counts, limits.yellow[row], limits.red[row])

    features, segments = judge(0, coarse[0]), {}
    sliced_by = [segment.column for segment in layout.segments for _ in segment.names]
    for row, (name, column) in enumerate(zip(layout.slices, sliced_by, strict=True), 1):
        if coarse[row].any():
            segments[name] = judge(row, coarse[row])
            segments[name].pop(column, None)  # It is constant within its own slice.
    versions = merge_versions([counts.versions for counts in shares], len(layout.features))
    for version, counts in without_strays(versions, layout.coarse).items() if not spec.version else ():
        segments[spec.version_segment(version)] = judge(0, counts)
    drifted = {
        name: {feature: own for feature, own in found.items() if own.status in DRIFTED}
        for name, found in segments.items()
    }
    statuses, worst_first = {own.status for own in features.values()}, (*DRIFTED, "ok")
    return DayDrift(
        reference_id=spec.reference.id,
        version=spec.version,
        events=int(events_of(coarse[0], layout.coarse)),
        status=next((status for status in worst_first if status in statuses), "insufficient"),
        features=features,
        segments={name: found for name, found in drifted.items() if found},
        contracts=contract_reports(layout, coarse[0], dict(zip(layout.slices, coarse[1:], strict=True))),
    )


def _from_counters(books: Books, days: Days) -> Iterator[tuple[int, DayCounts]]:
    """The days from before there were daily figures, as far as the counters' history still holds them."""
    spec, transaction = books.spec, books.transaction
    counters, totals = Counters(transaction, spec), read_totals(transaction, spec)
    if (last := books.unrecorded_until) is None:
        return
    span, closed = counters.coarse_span, counters.head.closed
    blocks = {bucket // span for bucket in totals.open_from(closed)}
    blocks.update(range(counters.oldest // span, -(-closed // span)) if closed else ())

    def day_of(block: int) -> int:
        return daily.day_of(block * spec.history_block + spec.history_block // 2, days.timezone)

    for day, group in groupby(sorted(blocks), day_of):
        if day in days.numbers and day <= last:
            fresh, counts = Counters(transaction, spec), DayCounts()  # It keeps all that it decodes.
            sketches = {block: fresh.total(block * span, (block + 1) * span) for block in group}
            filled = {block * spec.history_block: own for block, own in sketches.items() if own.events}
            if filled:
                total = merge(list(filled.values()))
                counts.events, counts.versions = total.events, dict(total.versions)
                counts.coarse = np.vstack([spec.layout.coarsen(total.counts), total.slices])
                counts.busy = [(start, start + spec.history_block) for start in filled]
                yield day, counts
