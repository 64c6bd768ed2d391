"""Instants and durations. Both are whole milliseconds; instants count from 1970 in UTC."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, PlainSerializer
from pydantic_core import core_schema

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Duration(int):
    """Milliseconds that remember their spelling, because a window typed as `24h` is called `24h`."""

    _text: str

    def __new__(cls, text: object) -> Self:
        match = re.fullmatch(r"(\d{1,9}) ?([smhd])", str(text).strip())
        if not match:
            raise ValueError(
                f"{str(text)!r} is not a duration: write a whole number and s, m, h or d, as in 15m"
            )
        duration = super().__new__(cls, int(match[1]) * _UNITS[match[2]])
        duration._text = match[1] + match[2]
        return duration

    @classmethod
    def of(cls, milliseconds: int) -> Self:
        """Spelled in the largest unit that divides it, except that one day is `24h`."""
        if milliseconds == DAY:
            return cls("24h")
        unit = next((unit for unit, size in _UNITS.items() if milliseconds % size == 0), "s")
        return cls(f"{milliseconds // _UNITS[unit]}{unit}")

    @classmethod
    def about(cls, milliseconds: int) -> Self:
        """Rounded, for people to read."""
        unit = next((unit for unit, size in _UNITS.items() if milliseconds >= 2 * size), "s")
        return cls(f"{round(milliseconds / _UNITS[unit])}{unit}")

    def __repr__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._text,)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        as_text = core_schema.plain_serializer_function_ser_schema(str, when_used="json")
        return core_schema.no_info_plain_validator_function(cls, serialization=as_text)


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=int(instant))


def iso(instant: int) -> str:
    return to_datetime(instant).isoformat(timespec="seconds").replace("+00:00", "Z")


def written(instant: int, timezone: str = "UTC") -> str:
    """How people are shown a time: `8 Feb 2013 13:00 EST`, with seconds only where there are any."""
    moment = to_datetime(instant).astimezone(ZoneInfo(timezone))
    return f"{moment.day} {moment:%b %Y %H:%M}{f':{moment:%S}' if moment.second else ''} {moment:%Z}"


def parse_instant(text: str) -> int:
    """Read ISO 8601, as UTC when it names no zone."""
    moment = datetime.fromisoformat(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)


Instant = Annotated[
    int,
    BeforeValidator(lambda value: value if isinstance(value, int) else parse_instant(str(value))),
    PlainSerializer(iso, when_used="json"),
]
"""An instant in a pydantic model: ISO 8601, to the second, in JSON."""
