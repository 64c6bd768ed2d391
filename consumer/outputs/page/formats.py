"""Numbers and times as the page writes them. What does not apply is a dash."""

import base64
import hashlib
from collections.abc import Callable
from typing import Any

from consumer.text import capitalised, listed, measure_figure, measure_name
from consumer.times import SECOND, Duration, iso, written

NOTHING = "–"
_STATUS = {"ok": "OK", "insufficient": "No verdict"}


def fixed(value: float | None, digits: int = 3) -> str:
    return NOTHING if value is None else f"{value:,.{digits}f}"


def number(value: float | None) -> str:
    """Of any size, in about four digits."""
    if value is None:
        return NOTHING
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def figure(value: float | None) -> str:
    """A measure of performance."""
    return NOTHING if value is None else measure_figure(value)


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    if share < 0.0005:
        return "<0.1%" if share else "0"
    return f"{share:.1%}".replace("100.0", "100")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def moment(instant: int | None, timezone: str) -> str:
    return NOTHING if instant is None else written(instant, timezone)


def period(start: int, stop: int, timezone: str) -> str:
    """The end names no date, and the start no zone, where the two share it."""
    first, last = written(start, timezone).split(), written(stop, timezone).split()
    begins = first[:-1] if first[-1] == last[-1] else first
    return " ".join([*begins, "to", *(last[3:] if first[:3] == last[:3] else last)])


def duration(seconds: float | None) -> str:
    return NOTHING if seconds is None else str(Duration.about(round(seconds * SECOND)))


def measure(name: str) -> str:
    return capitalised(measure_name(name))


def sha256(text: str) -> str:
    """As a content security policy names a style or a script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


FILTERS: dict[str, Callable[..., Any]] = {
    own.__name__: own
    for own in (fixed, number, figure, percent, counted, moment, period, duration, measure, listed, iso)
} | {"status": lambda status: _STATUS.get(status) or capitalised(status)}
