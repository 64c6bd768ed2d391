"""Numbers and times as the page writes them. What does not apply is a dash."""

import base64
import hashlib
from collections.abc import Callable
from typing import Any

from consumer.text import capitalised, measure_name
from consumer.times import written

_NOTHING = "–"
_STATUS = {"ok": "OK", "insufficient": "No verdict", "yellow": "Yellow", "red": "Red", "expected": "Expected"}


def fixed(value: float | None, digits: int = 3) -> str:
    return _NOTHING if value is None else f"{value:.{digits}f}"


def number(value: float | None) -> str:
    """Of any size, in about four digits."""
    if value is None:
        return _NOTHING
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def percent(share: float | None) -> str:
    if share is None:
        return _NOTHING
    if share < 0.0005:
        return "<0.1%" if share else "0"
    return f"{share:.1%}".replace("100.0", "100")


FILTERS: dict[str, Callable[..., Any]] = {
    "fixed": fixed,
    "number": number,
    "percent": percent,
    "moment": lambda instant, timezone: _NOTHING if instant is None else written(instant, timezone),
    "sha256": lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
    "status": _STATUS.__getitem__,
    "measure": lambda name: capitalised(measure_name(name)),
}
