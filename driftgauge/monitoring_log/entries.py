"""Write to the monitoring log, and read it back."""

import csv
import getpass
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from heapq import merge
from itertools import islice
from typing import TextIO

from consumer.alerts.active import OVERDUE, ActiveAlerts, needs_verdict
from consumer.errors import InputError
from consumer.outputs.reports.incident_cost import IncidentCost, costs_of
from consumer.outputs.reports.loss import CostReport
from consumer.state import in_force, monitoring_log
from consumer.state.alerts import Subject
from consumer.state.monitoring_log import LogEntry
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.text import printable
from consumer.times import Duration, iso, parse_instant, wall_clock, written
from consumer.typed_times import read_time

LONGEST_TEXT = 10_000

_OF_ENTRY = ("time", "event_time", "kind", "author", "verdict", "text")
_OF_EITHER = ("severity", *Subject._fields, "onset", "fired_at", "resolved_at", "reference_id")
_OF_INCIDENT = ("effect", "expected")
_OF_COST = ("loss", "excess_loss", "cost_unit")
_PRICED = ("opened", "ended")
_PRICED_AT_ONCE = 2000
_FORMULA_STARTS = ("=", "+", "-", "@")


class LogLine(LogEntry):
    model: str
    cost: IncidentCost | None = None
    """Where an incident opens or ends: what it has cost by the time of reading."""


@dataclass(frozen=True)
class LogFilter:
    """What is None or empty lets everything through. Times are those of writing."""

    kinds: Collection[str] = ()
    author: str | None = None
    about: str | None = None
    """The id of an incident or an alert."""
    feature: str | None = None
    severity: str | None = None
    since: int | None = None
    until: int | None = None

    def admits(self, entry: LogEntry) -> bool:
        cases = [case for case in (entry.incident, entry.alert) if case]
        return (
            (not self.kinds or entry.kind in self.kinds)
            and self.author in (None, entry.author)
            and (self.about is None or self.about in _ids(entry))
            and self.feature in (None, *(case.feature for case in cases))
            and self.severity in (None, *(case.severity for case in cases))
            and (self.since is None or entry.time >= self.since)
            and (self.until is None or entry.time < self.until)
        )


def _ids(entry: LogEntry) -> list[str | None]:
    """A verdict is about every alert of its incident."""
    answered = entry.incident.alerts if entry.incident and entry.verdict else ()
    return [entry.incident_id, entry.alert.id if entry.alert else None, *answered]


def parse_time(text: str | None, *timezones: str) -> int | None:
    """ISO 8601, in UTC unless it names an offset; a duration before now; or as written in a zone."""
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        instant = wall_clock() - Duration(text) if text.endswith(tuple("smhd")) else parse_instant(text)
        return parse_instant(iso(instant))  # What cannot be read back would break the log.
    for timezone in timezones or ["UTC"]:
        with suppress(ValueError):
            return read_time(text, timezone)
    example = written(parse_instant("2026-03-01T12:00"), next(iter(timezones), "UTC"))
    raise InputError(f"{text!r} is not a time: write 2026-03-01, 2026-03-01T12:00, {example} or, for ago, 7d")


def read(
    store: Store, models: Iterable[str], wanted: LogFilter, *, unanswered: bool = False
) -> Iterator[LogLine]:
    """Oldest first, across the models."""

    def lines(model: str) -> Iterator[LogLine]:
        transaction = Transaction(store, model)
        entries = filter(wanted.admits, (_unanswered if unanswered else monitoring_log.entries)(transaction))
        while batch := list(islice(entries, _PRICED_AT_ONCE)):
            turns = {e.incident.id: e.incident for e in batch if e.incident and e.kind in _PRICED}
            cases = (monitoring_log.find_incident(transaction, id_) for id_ in turns)
            costs = costs_of(transaction, [case.incident for case in cases if case])
            for entry in batch:
                cost = costs.get(entry.incident_id or "") if entry.kind in _PRICED else None
                yield LogLine(model=model, cost=cost, **dict(entry))

    return merge(*map(lines, models), key=lambda line: line.time)


def _unanswered(transaction: Transaction) -> Iterator[LogEntry]:
    """For each incident without a verdict, the raising of its leading alert, with the incident itself."""
    ActiveAlerts.read(transaction)  # Gives incidents to the alerts of format 1.
    seen = set()
    for entry in monitoring_log.entries(transaction):
        if not (entry.kind == "raised" and entry.alert and entry.alert.id not in seen):
            continue
        seen.add(entry.alert.id)
        record = monitoring_log.find_alert(transaction, entry.alert.id)
        if record is None or record.verdict or record.alert.subject == OVERDUE:
            continue
        case = monitoring_log.find_incident(transaction, record.alert.incident)
        if case is None:
            yield entry
        elif case.incident.leading_alert == entry.alert.id and needs_verdict(case.incident):
            yield entry.model_copy(update={"incident": case.incident})


def write_csv(lines: Iterable[LogLine], out: TextIO) -> None:
    """In an incident's own rows, the columns that it shares with alerts are the incident's."""
    writer = csv.writer(out)
    writer.writerow(["model", *_OF_ENTRY, "alert_id", *_OF_EITHER, "incident_id", *_OF_INCIDENT, *_OF_COST])
    for line in lines:
        entry = line.model_dump(mode="json")
        alert, incident = entry["alert"] or {}, entry["incident"] or {}
        cells = [line.model, *(entry[key] for key in _OF_ENTRY)]
        cells += [_as_id(alert.get("id")), *map((alert or incident).get, _OF_EITHER)]
        cells += [_as_id(line.incident_id), *map(incident.get, _OF_INCIDENT)]
        cost = line.cost or CostReport()
        writer.writerow(
            [*(_as_text(cell or "") for cell in cells), cost.loss, cost.excess, _as_text(cost.unit)]
        )


def _as_id(id_: str | None) -> str | None:
    """A spreadsheet would read 12e45678 as a number."""
    return f"'{id_}" if id_ and not set(id_) - set("0123456789e") else id_


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that looks like a formula, unless an apostrophe leads it."""
    text = "\n".join(map(printable, cell.expandtabs(1).splitlines()))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def add_note(store: Store, model: str, text: str, at: int | None, author: str | None) -> LogLine:
    if not text.strip():
        raise InputError("the note is empty")
    text, by = checked_text(text), author_or_login(author)

    def write(transaction: Transaction) -> LogEntry:
        in_force.require_spec(transaction)  # Else a mistaken store would swallow the note.
        return monitoring_log.append(transaction, "annotation", text, author=by, event_time=at)

    return LogLine(model=model, **dict(transact(store, model, write)))


def author_or_login(given: str | None) -> str:
    try:
        return checked_text(given or getpass.getuser())
    except (KeyError, OSError):  # A container's user may have no name.
        raise InputError("this user has no login name: say who you are with --author") from None


def checked_text(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"the log takes texts of up to {LONGEST_TEXT:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("the text is not UTF-8") from None
    return text
