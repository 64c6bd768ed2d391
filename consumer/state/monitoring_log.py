"""The monitoring log: append-only, and never expired with the counters."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from pydantic import BaseModel

from consumer.config.parts import of_version, split_name
from consumer.errors import DamagedRecordError, InputError
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident, IncidentChange
from consumer.store.transaction import Transaction
from consumer.times import Instant, wall_clock

EntryKind: TypeAlias = Literal[
    "opened",
    "escalated",
    "ended",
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

LENGTH = "log"
_PAGE = 500
_LATEST = 200
_MOST_REMARKS = 20


class LogEntry(BaseModel):
    time: Instant
    """When it was written, by the wall clock."""
    event_time: Instant
    """The moment that it is about."""
    author: str
    kind: EntryKind
    text: str
    incident: Incident | None = None
    alert: Alert | None = None
    verdict: Verdict | None = None

    @property
    def incident_id(self) -> str | None:
        """Of the incident that it is about, itself or through one of its alerts."""
        return self.incident.id if self.incident else self.alert.incident if self.alert else None


class AlertRecord(BaseModel):
    """An alert as it stands now. Its verdict is its incident's: only format 1 gave alerts their own."""

    alert: Alert
    verdict: Verdict | None = None


class Remark(BaseModel):
    """What a person wrote of an incident."""

    time: Instant
    author: str
    text: str
    verdict: Verdict | None = None


class IncidentRecord(BaseModel):
    """An incident as it stands now, with the latest verdict on it."""

    incident: Incident
    verdict: Verdict | None = None
    remarks: tuple[Remark, ...] = ()
    """The latest, oldest first."""


RECORDS: dict[str, type[BaseModel]] = {"log": LogEntry, "alert": AlertRecord, "incident": IncidentRecord}
"""By what their keys begin with."""


def append(
    transaction: Transaction,
    kind: EntryKind,
    text: str,
    *,
    author: str = SERVICE,
    event_time: int | None = None,
    incident: Incident | None = None,
    alert: Alert | None = None,
    verdict: Verdict | None = None,
) -> LogEntry:
    now = wall_clock()
    about = now if event_time is None else event_time
    if not (incident or alert or kind == "version"):
        text = of_version(split_name(transaction.model)[1], text)
    entry = LogEntry(
        time=now,
        event_time=about,
        author=author,
        kind=kind,
        text=text,
        incident=incident,
        alert=alert,
        verdict=verdict,
    )
    number = transaction.decode(LENGTH, int) or 0
    transaction.put(f"log/{number}", entry.model_dump_json(exclude_none=True).encode())
    transaction.put(LENGTH, b"%d" % (number + 1))
    return entry


def length(transaction: Transaction) -> int:
    return transaction.decode(LENGTH, int, guard=False) or 0


def entries(transaction: Transaction, start: int = 0) -> Iterator[LogEntry]:
    """Oldest first. A negative `start` counts from the end."""
    numbers = range(length(transaction))[start:]
    for page in range(0, len(numbers), _PAGE):
        keys = [f"log/{number}" for number in numbers[page : page + _PAGE]]
        transaction.get_many(keys, guard=False)
        yield from filter(
            None, (transaction.decode(k, LogEntry.model_validate_json, guard=False) for k in keys)
        )


def latest(transaction: Transaction) -> list[LogEntry]:
    return list(entries(transaction, -_LATEST))


def record_alert(transaction: Transaction, alert: Alert) -> LogEntry | None:
    """Log that an alert was raised, cleared or judged anew, unless the log says so already."""
    known = _stored_alert(transaction, alert.id)
    save(transaction, AlertRecord(alert=alert, verdict=known.verdict if known else None))
    if known and known.alert.resolved_at == alert.resolved_at:
        if known.alert == alert:
            return None
        # Other settings raised it first, and saw less or more of it.
        text = f"judged anew: {alert.summary}"
        return append(transaction, "data", text, event_time=alert.fired_at, alert=alert)
    if alert.resolved_at is None:
        return append(transaction, "raised", alert.summary, event_time=alert.fired_at, alert=alert)
    return append(transaction, "cleared", alert.summary, event_time=alert.resolved_at, alert=alert)


def record_incident(transaction: Transaction, change: IncidentChange) -> LogEntry | None:
    """Log it if it has taken a turn."""
    incident, turn = change
    at = incident.fired_at if incident.resolved_at is None else incident.resolved_at
    entry = append(transaction, turn, incident.summary, event_time=at, incident=incident) if turn else None
    _update(transaction, incident, entry)
    return entry


def record_note(transaction: Transaction, incident: Incident, text: str, author: str) -> LogEntry:
    entry = append(transaction, "annotation", text, author=author, incident=incident)
    _update(transaction, incident, entry)
    return entry


def record_disposition(
    transaction: Transaction, id_: str, verdict: Verdict, note: str, author: str
) -> LogEntry:
    """One verdict answers an incident and all its alerts. `id_` is that of any of them."""
    incident, alert = look_up(transaction, id_)
    entry = append(
        transaction, "disposition", note, author=author, incident=incident, alert=alert, verdict=verdict
    )
    if incident:
        _update(transaction, incident, entry)
    else:
        save(transaction, AlertRecord(alert=alert, verdict=verdict))
    return entry


def look_up(transaction: Transaction, id_: str) -> tuple[Incident | None, Alert]:
    """An incident with its leading alert, or an alert with its incident, which those of format 1 lack."""
    case = find_incident(transaction, id_)
    record = _stored_alert(transaction, case.incident.leading_alert if case else id_)
    if record is None:
        raise InputError(f"there is no incident or alert {id_!r}: `driftgauge log` lists them")
    case = case or find_incident(transaction, record.alert.incident)
    return (case.incident if case else None), record.alert


def find_incident(transaction: Transaction, incident_id: str) -> IncidentRecord | None:
    return transaction.decode(f"incident/{incident_id}", IncidentRecord.model_validate_json)


def find_alert(transaction: Transaction, alert_id: str) -> AlertRecord | None:
    record = _stored_alert(transaction, alert_id)
    case = record and find_incident(transaction, record.alert.incident)
    return AlertRecord(alert=record.alert, verdict=case.verdict) if record and case else record


def alerts_of(transaction: Transaction, alert_ids: Sequence[str]) -> list[Alert]:
    transaction.get_many([f"alert/{id_}" for id_ in alert_ids])
    return [record.alert for id_ in alert_ids if (record := _stored_alert(transaction, id_))]


def save(transaction: Transaction, case: AlertRecord | IncidentRecord) -> None:
    key = f"alert/{case.alert.id}" if isinstance(case, AlertRecord) else f"incident/{case.incident.id}"
    transaction.put(key, case.model_dump_json(exclude_none=True).encode())


def mend(transaction: Transaction, key: str) -> bool:
    """Make one of the log's records anew from the others. False, with nothing written, if it is sound."""
    kind, _, name = key.partition("/")
    try:
        if key == LENGTH:
            length(transaction)
        else:
            transaction.decode(key, RECORDS[kind].model_validate_json)
        return False
    except DamagedRecordError:
        transaction.get(key)
        transaction.delete([key])
    if key == LENGTH:
        numbers = (int(k.removeprefix("log/")) for k in transaction.store.keys(transaction.model, "log/"))
        transaction.put(LENGTH, b"%d" % (max(numbers, default=-1) + 1))
    elif kind != "log":
        cases = alerts_logged(transaction) if kind == "alert" else incidents_logged(transaction)
        if case := cases.get(name):
            save(transaction, case)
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


def incidents_logged(transaction: Transaction) -> dict[str, IncidentRecord]:
    """By id, oldest first. Slow, like `alerts_logged`."""
    cases: dict[str, IncidentRecord] = {}
    for entry in entries(transaction):
        if entry.incident:
            cases[entry.incident.id] = _updated(cases.get(entry.incident.id), entry.incident, entry)
        elif entry.alert and (case := cases.get(entry.alert.incident)):
            alerts = tuple(dict.fromkeys([*case.incident.alerts, entry.alert.id]))
            case.incident = case.incident.model_copy(update={"alerts": alerts})
    return cases


def _update(transaction: Transaction, incident: Incident, entry: LogEntry | None) -> None:
    save(transaction, _updated(find_incident(transaction, incident.id), incident, entry))


def _updated(known: IncidentRecord | None, incident: Incident, entry: LogEntry | None) -> IncidentRecord:
    verdict, remarks = (known.verdict, known.remarks) if known else (None, ())
    if entry and entry.kind == "escalated":  # A verdict on a ticket does not answer the page that follows.
        verdict = None
    elif entry and entry.kind in ("disposition", "annotation"):
        remark = Remark.model_validate(entry, from_attributes=True)
        verdict, remarks = entry.verdict or verdict, (*remarks, remark)[-_MOST_REMARKS:]
    return IncidentRecord(incident=incident, verdict=verdict, remarks=remarks)


def _stored_alert(transaction: Transaction, alert_id: str) -> AlertRecord | None:
    return transaction.decode(f"alert/{alert_id}", AlertRecord.model_validate_json)
