"""The monitoring log: append-only, and never expired with the counters."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from pydantic import BaseModel

from consumer.errors import DamagedRecordError, InputError
from consumer.state.alerts import Alert
from consumer.store.transaction import Transaction
from consumer.times import Instant, iso, wall_clock

EntryKind: TypeAlias = Literal[
    "raised",
    "cleared",
    "disposition",
    "annotation",
    "calibration",
    "reference",
    "settings",
    "version",
    "data",
]
Verdict: TypeAlias = Literal["noise", "defect", "skew", "population", "degradation"]
SERVICE = "driftgauge"

_LENGTH = "log"
_PAGE = 500


class LogEntry(BaseModel):
    time: Instant
    """When it was written, by the wall clock."""
    event_time: Instant
    """The moment that it is about."""
    author: str
    kind: EntryKind
    text: str
    alert: Alert | None = None
    verdict: Verdict | None = None


class AlertRecord(BaseModel):
    """An alert as it stands now, with the latest verdict on it."""

    alert: Alert
    verdict: Verdict | None = None


def append(
    transaction: Transaction,
    kind: EntryKind,
    text: str,
    *,
    author: str = SERVICE,
    event_time: int | None = None,
    alert: Alert | None = None,
    verdict: Verdict | None = None,
) -> LogEntry:
    now = wall_clock()
    about = now if event_time is None else event_time
    entry = LogEntry(
        time=now, event_time=about, author=author, kind=kind, text=text, alert=alert, verdict=verdict
    )
    number = transaction.decode(_LENGTH, int) or 0
    transaction.put(f"log/{number}", entry.model_dump_json(exclude_none=True).encode())
    transaction.put(_LENGTH, b"%d" % (number + 1))
    return entry


def length(transaction: Transaction) -> int:
    return transaction.decode(_LENGTH, int, guard=False) or 0


def entries(transaction: Transaction, start: int = 0) -> Iterator[LogEntry]:
    """Oldest first. A negative `start` counts from the end."""
    numbers = range(length(transaction))[start:]
    for page in range(0, len(numbers), _PAGE):
        keys = [f"log/{number}" for number in numbers[page : page + _PAGE]]
        transaction.get_many(keys, guard=False)
        yield from filter(
            None, (transaction.decode(k, LogEntry.model_validate_json, guard=False) for k in keys)
        )


def record_alert(transaction: Transaction, alert: Alert) -> LogEntry | None:
    """Log that an alert was raised, cleared or judged anew, unless the log says so already."""
    known = find_alert(transaction, alert.id)
    _save(transaction, AlertRecord(alert=alert, verdict=known.verdict if known else None))
    if known and known.alert.resolved_at == alert.resolved_at:
        if known.alert == alert:
            return None
        # Other settings raised it first, and saw less or more of it.
        text = f"judged anew: {alert.summary}"
        return append(transaction, "data", text, event_time=alert.fired_at, alert=alert)
    if alert.resolved_at is None:
        return append(transaction, "raised", alert.summary, event_time=alert.fired_at, alert=alert)
    text = f"open since {iso(alert.fired_at)}: {alert.summary}"
    return append(transaction, "cleared", text, event_time=alert.resolved_at, alert=alert)


def record_disposition(
    transaction: Transaction, alert_id: str, verdict: Verdict, note: str, author: str
) -> LogEntry:
    case = find_alert(transaction, alert_id)
    if case is None:
        raise InputError(f"there is no alert {alert_id!r}: `driftgauge log` lists them")
    _save(transaction, AlertRecord(alert=case.alert, verdict=verdict))
    return append(transaction, "disposition", note, author=author, alert=case.alert, verdict=verdict)


def find_alert(transaction: Transaction, alert_id: str) -> AlertRecord | None:
    return transaction.decode(f"alert/{alert_id}", AlertRecord.model_validate_json)


def mend(transaction: Transaction, key: str) -> bool:
    """Make one of the log's records anew from the others. False, with nothing written, if it is sound."""
    try:
        if key == _LENGTH:
            length(transaction)
        else:
            transaction.decode(key, (LogEntry if key.startswith("log/") else AlertRecord).model_validate_json)
        return False
    except DamagedRecordError:
        transaction.get(key)
        transaction.delete([key])
    if key == _LENGTH:
        numbers = (int(k.removeprefix("log/")) for k in transaction.store.keys(transaction.model, "log/"))
        transaction.put(_LENGTH, b"%d" % (max(numbers, default=-1) + 1))
    elif key.startswith("alert/") and (case := alerts_logged(transaction).get(key.removeprefix("alert/"))):
        _save(transaction, case)
    return True


def alerts_logged(transaction: Transaction) -> dict[str, AlertRecord]:
    """By id. Slow, since it reads the whole log."""
    cases: dict[str, AlertRecord] = {}
    for entry in entries(transaction):
        if entry.alert:
            known = cases.get(entry.alert.id)
            verdict = entry.verdict or (known.verdict if known else None)
            cases[entry.alert.id] = AlertRecord(alert=entry.alert, verdict=verdict)
    return cases


def _save(transaction: Transaction, case: AlertRecord) -> None:
    transaction.put(f"alert/{case.alert.id}", case.model_dump_json(exclude_none=True).encode())
