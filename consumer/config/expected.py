"""A known event, such as a sale or maintenance, and how the settings declare one."""

from datetime import date
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator

from consumer.config.section import Section
from consumer.text import printable
from consumer.times import DAY, written
from consumer.typed_times import read_time
from sketches.layout import content_id

MOST_KNOWN_EVENTS = 200
"""In the settings, and as many in the store."""
_LONGEST_DAYS = 92
_LONGEST_NOTE = 200


class KnownEvent(NamedTuple):
    since: int
    until: int
    """The first moment after it."""
    note: str

    @property
    def id(self) -> str:
        return content_id(self)[:8]

    def overlaps(self, start: int, stop: int) -> bool:
        return self.since < stop and start < self.until

    def described(self, timezone: str) -> str:
        return f'"{self.note}" from {written(self.since, timezone)} until {written(self.until, timezone)}'

    @classmethod
    def typed(cls, since: str, until: str, note: str, timezone: str, now: int | None = None) -> Self:
        """Raises ValueError, in words for whoever typed it."""
        start, stop = read_time(since, timezone, now), read_time(until, timezone, now)
        note = printable(" ".join(note.split()))
        if start == stop:
            raise ValueError(f"it ends as it begins, at {until}: for a whole day, let it end on the next")
        if start > stop:
            ahead = (
                f" (for the future, write +{until})" if until[:-1].isdecimal() and until[-1].isalpha() else ""
            )
            raise ValueError(f"its end, {until}, is before its beginning, {since}{ahead}")
        if stop - start > _LONGEST_DAYS * DAY:
            raise ValueError(
                f"it lasts {(stop - start) / DAY:,.0f} days, and a known event at most {_LONGEST_DAYS}: "
                "accept a lasting change with `driftgauge reference promote`"
            )
        if not 0 < len(note) <= _LONGEST_NOTE:
            raise ValueError(f"its note must say what it is, in up to {_LONGEST_NOTE} characters")
        return cls(start, stop, note)


_AsTyped = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, date | int | float) else v)]
"""YAML makes a number of what looks like one, and Python callers give dates."""


class ExpectedPeriod(Section):
    since: _AsTyped
    """When it begins, as in `2026-11-27` or `2026-11-27 09:00`: in `timezone`, unless it names an offset."""
    until: _AsTyped
    """The first moment after it. A date alone is the midnight at which that day begins."""
    note: _AsTyped
    """What it is."""

    def event(self, timezone: str) -> KnownEvent:
        return KnownEvent.typed(self.since, self.until, self.note, timezone)
