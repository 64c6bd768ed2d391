"""Times as people type them, in a model's time zone."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

from consumer.times import Duration, parse_instant, to_datetime

_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I%p", " %I %p", " %I:%M%p", " %I:%M %p")
_NEAR_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_YEARS = range(1970, 2200)


def read_time(text: str, timezone: str, now: int | None = None) -> int:
    """With `now`, also `now`, `2h` for ago, `+2h` for ahead, `22:00` and `tomorrow 6am`."""
    zone, typed = ZoneInfo(timezone), " ".join(re.sub(r",(?!\d+$)", " ", text).split())
    try:
        moment = _absolute(typed if now is None else _spelled_out(typed, to_datetime(now), zone), zone)
    except (ValueError, OverflowError):
        near = "" if now is None else ", tomorrow 09:00, now, +6h or, for ago, 6h"
        raise ValueError(
            f"{text!r} is not a time: write 2026-11-27, 2026-11-27 09:00, 27 Nov 2026 09:00{near}"
        ) from None
    if moment.year not in _YEARS:
        raise ValueError(f"{text!r} lies in the year {moment.year}")
    return parse_instant(moment.isoformat(timespec="seconds"))


def _spelled_out(text: str, now: datetime, zone: ZoneInfo) -> str:
    lower = text.lower()
    if lower == "now":
        return now.isoformat()
    if match := re.fullmatch(r"(\+|in )(\d+ ?[smhd])|-?(\d+ ?[smhd])(?: ago)?", lower):
        shift = Duration(match[2]) if match[1] else -Duration(match[3])
        return (now + timedelta(milliseconds=shift)).isoformat()
    word, _, clock = text.partition(" ")
    if re.match(r"\d\d?(:| ?[ap]m\b)", lower):
        word, clock = "today", text
    if (days := _NEAR_DAYS.get(word.lower())) is None:
        return text
    return f"{now.astimezone(zone).date() + timedelta(days)} {clock}".strip()


def _absolute(text: str, zone: ZoneInfo) -> datetime:
    """It may end in UTC, or in what the zone is called at that time, as driftgauge writes times."""
    with suppress(ValueError):
        moment = _parsed(text)
        return moment.replace(tzinfo=moment.tzinfo or zone)
    text, _, name = text.rpartition(" ")
    if (moment := _parsed(text)).tzinfo is None:
        for own in (
            moment.replace(tzinfo=zone),
            moment.replace(tzinfo=zone, fold=1),
            moment.replace(tzinfo=UTC),
        ):
            if own.tzname() == name.upper():
                return own
    raise ValueError(name)


def _parsed(text: str) -> datetime:
    for day, clock in product(_DAYS, _CLOCKS):
        with suppress(ValueError):
            return datetime.strptime(text, day + clock)  # noqa: DTZ007 - the caller adds the zone.
    return datetime.fromisoformat(text.upper())
