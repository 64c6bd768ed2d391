"""The times in which a model was not watched or could not be judged, with what the store knows of why."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby, pairwise
from typing import Literal, TypeAlias

from pydantic import BaseModel

from consumer.alerts.evaluator import read_heartbeat
from consumer.alerts.vigil import SHORTEST_LAPSE
from consumer.config.expected import KnownEvent
from consumer.counting.daily_counts import joined_stretches
from consumer.outputs.reports.reporter import usual_silence
from consumer.state import daily, monitoring_log
from consumer.state.daily import Lapse, LapseKind
from consumer.state.evaluation import read_evaluation
from consumer.times import Instant
from driftgauge.audit.books import Books, Days
from driftgauge.audit.days import DayReport

GapKind: TypeAlias = LapseKind | Literal["afterwards", "no_record", "no_events", "unread", "too_little_data"]

MEANINGS: dict[GapKind, tuple[str, str]] = {
    "down": (
        "Not evaluating",
        "No replica evaluated the model: the service was down, or could not reach Kafka or the store. "
        "What Kafka keeps is counted and judged once it is back.",
    ),
    "behind": ("Behind", "The service ran, but had not read all that Kafka held, so alerts came late."),
    "stalled": ("Stalled", "Events were counted, but their timestamps closed no bucket."),
    "afterwards": (
        "Judged afterwards",
        "These events are from before the service first ran, so nobody was told in time.",
    ),
    "no_events": ("No events", "No event has a time in this stretch, which is longer than is normal."),
    "too_little_data": ("Too little data", "There were events, but too few in a day to judge any feature."),
    "no_record": (
        "No record",
        "The store has no figures of this time: it had not begun, or has let them go.",
    ),
    "unread": ("Not read", "The service has yet to read this far, so nothing is known."),
}


class MonitoringGap(BaseModel):
    kind: GapKind
    start: Instant
    stop: Instant
    """Both by the wall clock for `down`, `behind` and `stalled`, and else in event time."""
    note: str = ""


def monitoring_gaps(
    books: Books, days: Days, reports: Sequence[DayReport], known: Sequence[KnownEvent], now: int
) -> list[MonitoringGap]:
    """Cut to the period. They may overlap: a stretch without events may lie in an outage."""
    found = [
        MonitoringGap(kind=own.kind, start=own.start, stop=own.stop) for own in _lapses(books, days, now)
    ]
    found += _before_the_service(books, reports)
    found += [*_without_events(books, days, reports, now), *_thin_days(reports, days.timezone)]
    for gap in found:
        gap.start, gap.stop = max(gap.start, days.start), min(gap.stop, days.stop, now)
        notes = [f"in the known event {own.note!r}" for own in known if own.overlaps(gap.start, gap.stop)]
        if gap.kind == "no_events" and (rejected := _rejected(reports, gap, days.timezone)):
            notes.append(f"messages rejected on these days: {rejected:,}")
        gap.note = "; ".join(notes)
    return sorted((gap for gap in found if gap.start < gap.stop), key=lambda gap: gap.start)


def _lapses(books: Books, days: Days, now: int) -> list[Lapse]:
    ending = range(days.numbers.start - 1, date.max.toordinal())
    lapses = [lapse for _, _, record in books.records("lapses", ending) for lapse in record]
    if beat := read_heartbeat(books.transaction):
        lapses += filter(None, [beat.lapse, Lapse("down", beat.at, now)])
    return [lapse for lapse in lapses if lapse.stop - lapse.start >= SHORTEST_LAPSE]


def _before_the_service(books: Books, reports: Sequence[DayReport]) -> Iterator[MonitoringGap]:
    """The log begins when the model first ran."""
    first, busy = (
        next(monitoring_log.entries(books.transaction), None),
        [s for own in reports for s in own.busy],
    )
    if first and busy and (start := min(busy)[0]) + books.spec.history_block < first.time:
        yield MonitoringGap(kind="afterwards", start=start, stop=min(max(busy)[1], first.time))


def _without_events(
    books: Books, days: Days, reports: Sequence[DayReport], now: int
) -> Iterator[MonitoringGap]:
    spec, beat = books.spec, read_heartbeat(books.transaction)
    busy = joined_stretches(stretch for report in reports for stretch in report.busy)
    stored = [day for day, _ in books.stored_days("events")]
    has_begun = bool(stored) and stored[0] < days.numbers.start
    begins = days.start if has_begun else busy[0][0] if busy else days.stop
    judged_until = (read_evaluation(books.transaction, spec).closed or 0) * spec.bucket
    read_until = max(
        judged_until, beat.at if beat and not beat.lapse else 0, busy[-1][1] if busy else 0, begins
    )
    yield MonitoringGap(kind="no_record", start=days.start, stop=begins)
    ends = min(read_until, days.stop)
    for (_, start), (stop, _) in pairwise([(begins, begins), *busy, (ends, ends)]):
        if stop - start > usual_silence(spec):
            yield MonitoringGap(kind="no_events", start=start, stop=stop)
    if now - read_until >= SHORTEST_LAPSE + spec.bucket + spec.lateness:
        yield MonitoringGap(kind="unread", start=read_until, stop=now)


def _thin_days(reports: Sequence[DayReport], timezone: str) -> Iterator[MonitoringGap]:
    thin = [
        report.day.toordinal()
        for report in reports
        if report.events and all(own.status == "insufficient" for own in report.drift)
    ]
    for _, run in groupby(enumerate(thin), lambda pair: pair[1] - pair[0]):
        own = [day for _, day in run]
        start, stop = (daily.day_start(day, timezone) for day in (own[0], own[-1] + 1))
        yield MonitoringGap(kind="too_little_data", start=start, stop=stop)


def _rejected(reports: Sequence[DayReport], gap: MonitoringGap, timezone: str) -> int:
    first, last = (daily.day_of(instant, timezone) for instant in (gap.start, gap.stop - 1))
    return sum(sum((own.rejected or {}).values()) for own in reports if first <= own.day.toordinal() <= last)
