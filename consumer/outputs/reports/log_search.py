"""Looks through the monitoring log from its end, a bounded stretch at a time."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from consumer.state import monitoring_log
from consumer.state.monitoring_log import LogEntry
from consumer.store.transaction import Transaction
from consumer.times import parse_instant

_STRETCH = 5000
_AT_ONCE = 500


class _About(msgspec.Struct):
    id: str = ""
    incident: str = ""


class _Gist(msgspec.Struct):
    """Several times quicker to decode than the whole entry."""

    event_time: str
    author: str
    kind: str
    text: str
    verdict: str = ""
    incident: _About = msgspec.field(default_factory=_About)
    alert: _About = msgspec.field(default_factory=_About)


class LogQuery(NamedTuple):
    kinds: Collection[str] = ()
    words: Collection[str] = ()
    """In lower case. Each must be in the text, the author, the verdict or an id."""
    since: int | None = None
    until: int | None = None

    def passes(self, gist: _Gist) -> bool:
        if self.kinds and gist.kind not in self.kinds:
            return False
        time = parse_instant(gist.event_time)
        if (self.since is not None and time < self.since) or (self.until is not None and time >= self.until):
            return False
        ids = gist.incident.id, gist.alert.id, gist.alert.incident
        text = " ".join([gist.text, gist.author, gist.verdict, *ids]).casefold()
        return all(word in text for word in self.words)


class LogPage(NamedTuple):
    entries: dict[int, LogEntry]
    """By number, newest first."""
    rest: int
    """So many entries before these have not been looked at."""


def search(transaction: Transaction, wanted: LogQuery, most: int, before: int | None = None) -> LogPage:
    length = monitoring_log.length(transaction)
    stop = length if before is None else min(before, length)
    numbers, found = range(stop - 1, max(stop - _STRETCH, 0) - 1, -1), dict[int, LogEntry]()
    for number, key in _fetched(transaction, numbers):
        gist = transaction.decode(key, _DECODER.decode, guard=False)
        if gist and wanted.passes(gist):
            if len(found) == most:
                return LogPage(found, number + 1)
            if entry := transaction.decode(key, LogEntry.model_validate_json, guard=False):
                found[number] = entry
    return LogPage(found, numbers.stop + 1)


def _fetched(transaction: Transaction, numbers: range) -> Iterator[tuple[int, str]]:
    for first in range(0, len(numbers), _AT_ONCE):
        keys = {number: f"log/{number}" for number in numbers[first : first + _AT_ONCE]}
        transaction.get_many(list(keys.values()), guard=False)
        yield from keys.items()


_DECODER = msgspec.json.Decoder(_Gist)
