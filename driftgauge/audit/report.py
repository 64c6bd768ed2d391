"""Puts the report together, from the store alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from consumer.config.expected import KnownEvent
from consumer.errors import DamagedRecordError, DriftgaugeError, InputError, UnavailableError
from consumer.outputs.page import formats, in_notebook
from consumer.state import daily, in_force, known_events, monitoring_log
from consumer.state.monitoring_log import LogEntry
from consumer.state.totals import read_totals
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.text import listed, printable
from consumer.times import Instant, wall_clock
from consumer.typed_times import read_time
from driftgauge.analysis.result import refuse_overwriting
from driftgauge.audit.books import Books, Days
from driftgauge.audit.days import DayReport, day_reports
from driftgauge.audit.gaps import monitoring_gaps
from driftgauge.audit.incidents import answered_incidents
from driftgauge.audit.model import ExpectedEvent, ModelPeriod
from driftgauge.audit.performance import period_performance
from driftgauge.audit.summary import findings
from driftgauge.audit.terms import TermsReport, terms_reports
from driftgauge.project import open_project, refusing


class PeriodReport(BaseModel, arbitrary_types_allowed=True):
    made_at: Instant
    models: dict[str, ModelPeriod]
    left_out: dict[str, str]
    """The models that the store cannot tell of, each with the reason."""
    failure: DriftgaugeError | None = Field(default=None, exclude=True)
    """Why one of them could not be read. The command fails with it, once it has shown the others."""

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return self.model_dump(mode="json")

    def to_html(self) -> str:
        """One self-contained page."""
        from driftgauge.audit.page import render_period  # It brings the chart library.

        return render_period(self.models, self.left_out, self.made_at)

    def _repr_html_(self) -> str:
        return in_notebook(self.to_html())

    def lines(self) -> Iterator[str]:
        for name, own in self.models.items():
            yield f"{name}, {formats.period(own.since, own.until, own.timezone)}"
            yield from (f"  {one.title}: {one.figure}. {one.text}" for one in findings(own))
            yield from (f"  {lack}" for lack in own.lacks)
        yield from (f"{name} is left out: {reason}" for name, reason in self.left_out.items())

    def __str__(self) -> str:
        return "\n".join(map(printable, self.lines()))

    def __repr__(self) -> str:
        return printable(f"<monitoring report on {listed(self.models)}>")


def run_report(
    config: Path, model: str | None, since: str, until: str | None, html: Path | str | None
) -> PeriodReport:
    now = wall_clock()
    with open_project(config) as (settings, store):
        references = (own.reference for own in settings.models.values())
        refuse_overwriting(html, config, settings.store, *references)
        report = PeriodReport(made_at=now, models={}, left_out={})
        for name in [settings.model_name(model)] if model else settings.names:
            try:
                if found := model_period(store, name, since, until, now):
                    report.models[name] = found
                else:
                    report.left_out[name] = "the store holds nothing for it, so it was not watched"
            except (DamagedRecordError, UnavailableError) as error:
                report.left_out[name], report.failure = str(error), error
    if not report.models:
        raise report.failure or InputError(
            f"the store holds nothing for {listed(report.left_out)}: start `driftgauge run`"
        )
    if html:
        Path(html).write_text(report.to_html(), "utf-8")
    return report


def model_period(store: Store, model: str, since: str, until: str | None, now: int) -> ModelPeriod | None:
    """None for a model that has never run. The period is widened to whole days of the model's time zone."""
    transaction = Transaction(store, model)
    if (spec := in_force.spec_in_force(transaction)) is None:
        return None
    books, days = Books(transaction, spec), _days(since, until, spec.settings.timezone, now)
    log, reports = list(monitoring_log.entries(transaction)), day_reports(books, days)
    terms = terms_reports(books, days, reports)
    declared = (event for own in terms for event in own.spec.expected)
    known: list[KnownEvent] = sorted({*known_events.known_events(transaction, spec), *declared})
    performance, gaps = period_performance(books, days), monitoring_gaps(books, days, reports, known, now)
    rejected = sum((Counter(report.rejected) for report in reports), Counter[str]())
    return ModelPeriod(
        since=days.start,
        until=min(days.stop, now),
        timezone=days.timezone,
        events=sum(report.events for report in reports),
        late=sum(report.late or 0 for report in reports),
        rejected=dict(rejected.most_common()),
        in_force=terms,
        log=[entry for entry in log if _is_change(entry) and days.start <= entry.event_time < days.stop],
        incidents=answered_incidents(books, days, log, now),
        days=reports,
        performance=performance,
        known_events=[ExpectedEvent(**own._asdict()) for own in known if own.overlaps(days.start, days.stop)],
        gaps=gaps,
        lacks=[*_lacks(books, days, reports, terms), *books.lacks],
    )


def _days(since: str, until: str | None, timezone: str, now: int) -> Days:
    with refusing():
        start, stop = (read_time(text, timezone, now) for text in (since, until or "now"))
    if start >= min(stop, now):
        ending = until if until and stop <= now else "now"
        raise InputError(f"the period is empty: {since} is not before {ending}")
    last = daily.day_of(min(stop, now) - 1, timezone)
    return Days(range(daily.day_of(start, timezone), last + 1), timezone)


def _is_change(entry: LogEntry) -> bool:
    return not (entry.incident or entry.alert)


def _lacks(
    books: Books, days: Days, reports: Sequence[DayReport], terms: Sequence[TermsReport]
) -> Iterator[str]:
    totals = read_totals(books.transaction, books.spec)
    began = min((tenure.began for tenure in books.tenures.values()), default=None)
    if books.unrecorded_until and (began is None or days.start < began):
        when = "yet" if began is None else f"before {formats.moment(began, days.timezone)}"
        yield (
            f"The store kept no daily figures {when}. It cannot say when the service was down or behind "
            "then, which messages were late or rejected on which day, or what the thresholds were, beyond "
            f"what the log says. In all its life it has rejected {sum(totals.rejected.values()):,} messages."
        )
    if earlier := [report.day for report in reports if report.rejected is None]:
        yield (
            f"The days from {earlier[0]} to {earlier[-1]} come from the counters' hourly history, which "
            f"lasts {books.spec.settings.history}. They are held to the reference that is in force now."
        )
    if others := sorted({own.spec.settings.timezone for own in terms} - {days.timezone}):
        yield f"Days that were counted under earlier settings are days of {listed(others)}."
    if totals.lost_offsets:
        yield (
            f"Since the model began, Kafka deleted {totals.lost_offsets:,} offsets unread. "
            "The log says when. A stretch without events may be such a loss."
        )
