"""Periods in which shifts of population and volume are expected: the settings' and those of `expect`."""

from consumer.config.expected import MOST_KNOWN_EVENTS, KnownEvent
from consumer.config.policy import PolicySettings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.state import monitoring_log
from consumer.state.in_force import SettingsDocument
from consumer.state.monitoring_log import LogEntry
from consumer.store.transaction import Transaction

__all__ = ["KEY", "KnownEvent", "add", "declared", "known_events", "log_declared", "remove", "stored"]

KEY = "expected"


def known_events(transaction: Transaction, spec: ModelSpec) -> list[KnownEvent]:
    """The earliest first. It reads one record, `KEY`, which a caller may fetch along with others."""
    return sorted({*declared(spec), *stored(transaction)})


def declared(spec: ModelSpec) -> list[KnownEvent]:
    """Those of the settings alone."""
    return list(spec.expected)


def stored(transaction: Transaction) -> list[KnownEvent]:
    return transaction.load(KEY, list[KnownEvent]) or []


def add(transaction: Transaction, event: KnownEvent, now: int, timezone: str, author: str) -> None:
    """When there is no room, the one that ended first is forgotten."""
    events = stored(transaction)
    if event in events:
        return
    if len(events) >= MOST_KNOWN_EVENTS:
        oldest = min(events, key=lambda other: other.until)
        if oldest.until > now:
            raise InputError(f"{len(events)} known events have yet to end, which is the limit: withdraw one")
        events.remove(oldest)
    transaction.save(KEY, sorted([*events, event]))
    _log(transaction, "expected", event, timezone, author)


def remove(transaction: Transaction, event: KnownEvent, timezone: str, author: str) -> None:
    transaction.save(KEY, [other for other in stored(transaction) if other != event])
    _log(transaction, "no longer expected", event, timezone, author)


def log_declared(transaction: Transaction, before: SettingsDocument, spec: ModelSpec) -> list[LogEntry]:
    """What settings that come into force declare and withdraw."""
    if spec.version is not None:  # Its model has logged them.
        return []
    own = {key: before[key] for key in ("expect", "timezone") if key in before}
    old, new = PolicySettings.model_validate(own).known_events(), declared(spec)
    changes = [("no longer expected", event) for event in old if event not in new]
    changes += [("expected", event) for event in new if event not in old]
    return [_log(transaction, *change, spec.settings.timezone, monitoring_log.SERVICE) for change in changes]


def _log(transaction: Transaction, verb: str, event: KnownEvent, timezone: str, author: str) -> LogEntry:
    """As a note at its beginning, which the dashboards mark."""
    text = f"{verb}: {event.described(timezone)}"
    return monitoring_log.append(transaction, "annotation", text, author=author, event_time=event.since)
