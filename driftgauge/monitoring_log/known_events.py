"""`expect`: declare, list and withdraw known events."""

from typing import Literal

from pydantic import BaseModel

from consumer.config.expected import ExpectedPeriod, KnownEvent
from consumer.config.model import ModelSettings
from consumer.config.settings import Settings
from consumer.errors import InputError, UnavailableError
from consumer.state import in_force, known_events
from consumer.store.interface import Store
from consumer.store.transaction import Transaction, transact
from consumer.times import Instant, iso, wall_clock
from driftgauge.monitoring_log.entries import author_or_login
from driftgauge.project import connect_if_any
from driftgauge.terminal.progress import note


class KnownEventLine(BaseModel):
    model: str
    id: str
    since: Instant
    until: Instant
    note: str
    source: Literal["command", "settings"]


def _line(model: str, event: KnownEvent, source: Literal["command", "settings"]) -> KnownEventLine:
    return KnownEventLine(model=model, id=event.id, source=source, **event._asdict())


def declare(store: Store, model: str, event: KnownEvent, timezone: str, author: str | None) -> KnownEventLine:
    """It needs no running model, so that a replay or a first calibration can know of it."""
    by = author_or_login(author)
    transact(
        store, model, lambda transaction: known_events.add(transaction, event, wall_clock(), timezone, by)
    )
    if in_force.read(Transaction(store, model)) is None:
        note(f"{model} has not run on this store yet")
    return _line(model, event, "command")


def withdraw(
    store: Store | None, model: str, settings: ModelSettings, event_id: str, author: str | None
) -> KnownEventLine:
    lines = [line for line in listing(store, model, settings) if line.id == event_id]
    if not (store and lines and lines[0].source == "command"):
        hint = "is in the settings: remove it from `expect` there" if lines else "is none that --list shows"
        raise InputError(f"the known event {event_id!r} {hint}")
    event, by = KnownEvent(lines[0].since, lines[0].until, lines[0].note), author_or_login(author)
    transact(store, model, lambda transaction: known_events.remove(transaction, event, settings.timezone, by))
    if lines[1:]:
        note("the settings declare it too, so it still holds")
    return lines[0]


def listing(store: Store | None, model: str, settings: ModelSettings) -> list[KnownEventLine]:
    stored = known_events.stored(Transaction(store, model)) if store else []
    lines = [_line(model, event, "command") for event in stored]
    lines += [_line(model, event, "settings") for event in settings.known_events()]
    return sorted(lines, key=lambda line: line.since)


def with_stored_events(settings: Settings, model: str) -> Settings:
    """As if the file listed those of `expect` too, for commands that learn from a history."""
    own = settings.models[model]
    try:
        with connect_if_any(settings) as store:
            stored = known_events.stored(Transaction(store, model)) if store else []
    except UnavailableError as error:
        note(f"only the known events of the settings are left out: {error}")
        return settings
    periods = [
        ExpectedPeriod(since=iso(event.since), until=iso(event.until), note=event.note) for event in stored
    ]
    own = own.model_copy(update={"expect": [*own.expect, *periods]})
    return settings.model_copy(update={"models": settings.models | {model: own}})
