"""Write to the monitoring log, and read it back."""

import csv
import getpass
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from heapq import merge
from itertools import chain
from typing import TextIO

from consumer.alerts.active import OVERDUE, ActiveAlerts
from consumer.config.settings import Settings
from consumer.errors import InputError
from consumer.state import in_force, monitoring_log
from consumer.state.alerts import Alert, Subject
from consumer.state.monitoring_log import LogEntry, Verdict, find_alert
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.text import printable
from consumer.times import Duration, iso, parse_instant, wall_clock

LONGEST_TEXT = 10_000

_OF_ENTRY = ("time", "event_time", "kind", "author", "verdict", "text")
_OF_ALERT = ("id", "severity", *Subject._fields, "onset", "fired_at", "resolved_at", "reference_id")
_FORMULA_STARTS = ("=", "+", "-", "@")


class LogLine(LogEntry):
    model: str


@dataclass(frozen=True)
class LogFilter:
    """What is None or empty lets everything through. Times are those of writing."""

    kinds: Collection[str] = ()
    author: str | None = None
    alert: str | None = None
    feature: str | None = None
    severity: str | None = None
    since: int | None = None
    until: int | None = None

    def admits(self, entry: LogEntry) -> bool:
        of_alert = {"id": self.alert, "feature": self.feature, "severity": self.severity}
        return (
            (not self.kinds or entry.kind in self.kinds)
            and self.author in (None, entry.author)
            and all(asked in (None, getattr(entry.alert, key, None)) for key, asked in of_alert.items())
            and (self.since is None or entry.time >= self.since)
            and (self.until is None or entry.time < self.until)
        )


def parse_time(text: str | None) -> int | None:
    """ISO 8601, or a duration before now."""
    if text is None:
        return None
    try:
        instant = wall_clock() - Duration(text) if text.endswith(tuple("smhd")) else parse_instant(text)
        return parse_instant(iso(instant))  # What cannot be read back would break the log.
    except (ValueError, OverflowError):
        raise InputError(
            f"{text!r} is not a time: write 2026-03-01, 2026-03-01T12:00 or, for ago, 7d"
        ) from None


def read(
    store: Store, models: Iterable[str], wanted: LogFilter, *, unanswered: bool = False
) -> Iterator[LogLine]:
    """Oldest first, across the models."""

    def lines(model: str) -> Iterator[LogLine]:
        transaction = Transaction(store, model)
        admitted: Iterable[LogEntry] = filter(wanted.admits, monitoring_log.entries(transaction))
        if unanswered:
            admitted = (e for e in admitted if e.kind == "raised" and _awaits_verdict(transaction, e.alert))
        return (LogLine(model=model, **dict(entry)) for entry in admitted)

    return merge(*map(lines, models), key=lambda line: line.time)


def write_csv(lines: Iterable[LogLine], out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(["model", *_OF_ENTRY, *(f"alert_{key}" if key == "id" else key for key in _OF_ALERT)])
    for line in lines:
        entry = line.model_dump(mode="json")
        alert = entry["alert"] or {}
        if alert and not set(alert["id"]) - set("0123456789e"):
            alert["id"] = f"'{alert['id']}"  # A spreadsheet would read 12e45678 as a number.
        cells = [line.model, *(entry[key] for key in _OF_ENTRY), *map(alert.get, _OF_ALERT)]
        writer.writerow([_as_text(cell or "") for cell in cells])


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that looks like a formula, unless an apostrophe leads it."""
    text = "\n".join(map(printable, cell.expandtabs(1).splitlines()))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def acknowledge(
    store: Store, model: str, alert_ids: Iterable[str], verdict: Verdict, note: str, author: str | None
) -> list[LogLine]:
    """All of them, or none."""
    ids, note, by = list(dict.fromkeys(map(_checked, alert_ids))), _checked(note), author_or_login(author)
    record = partial(monitoring_log.record_disposition, verdict=verdict, note=note, author=by)
    entries = transact(store, model, lambda transaction: [record(transaction, id_) for id_ in ids])
    return [LogLine(model=model, **dict(entry)) for entry in entries]


def model_with(settings: Settings, store: Store, asked: str | None, alert_id: str) -> str:
    """The model that was asked for, or else the one that has this alert, or else the first."""
    having = (m for m in settings.models if find_alert(Transaction(store, m), _checked(alert_id)))
    return settings.model_name(asked or next(chain(having, settings.models)))


def open_and_unanswered(store: Store, model: str) -> list[str]:
    transaction = Transaction(store, model)
    return [alert.id for alert in ActiveAlerts.read(transaction).open if _awaits_verdict(transaction, alert)]


def _awaits_verdict(transaction: Transaction, alert: Alert | None) -> bool:
    case = find_alert(transaction, alert.id) if alert and alert.subject != OVERDUE else None
    return case is not None and case.verdict is None


def add_note(store: Store, model: str, text: str, at: int | None, author: str | None) -> LogLine:
    if not text.strip():
        raise InputError("the note is empty")
    text, by = _checked(text), author_or_login(author)

    def write(transaction: Transaction) -> LogEntry:
        in_force.require_spec(transaction)  # Else a mistaken store would swallow the note.
        return monitoring_log.append(transaction, "annotation", text, author=by, event_time=at)

    return LogLine(model=model, **dict(transact(store, model, write)))


def author_or_login(given: str | None) -> str:
    try:
        return _checked(given or getpass.getuser())
    except (KeyError, OSError):  # A container's user may have no name.
        raise InputError("this user has no login name: say who you are with --author") from None


def _checked(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"the log takes texts of up to {LONGEST_TEXT:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("the text is not UTF-8") from None
    return text
