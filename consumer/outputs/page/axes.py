"""Where a chart's axes have their ticks."""

import math
from datetime import UTC
from zoneinfo import ZoneInfo

from consumer.times import DAY, HOUR, MINUTE, SECOND, to_datetime, written

_MOST_TICKS = 5
_LEVELS = (0.02, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_TIME_STEPS = (
    *(n * SECOND for n in (1, 10, 30)),
    *(n * MINUTE for n in (1, 2, 5, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
    *(n * DAY for n in (1, 2, 4, 7, 14, 28, 56, 91, 182, 364)),
)


def root_ticks(top: float) -> list[float]:
    """Far enough apart on a square-root axis."""
    ticks = [0.0]
    for level in _LEVELS:
        if math.sqrt(ticks[-1]) + math.sqrt(top) / 8 <= math.sqrt(level) <= math.sqrt(top):
            ticks.append(level)
    return ticks


def time_ticks(first: int, last: int, timezone: str) -> dict[float, str]:
    """On round times of the zone's own clock. The first date of each year names it."""
    zone, length = ZoneInfo(timezone), last - first
    step = next((step for step in _TIME_STEPS if length / step <= _MOST_TICKS), length // _MOST_TICKS)
    start, stop = (
        round(to_datetime(instant).astimezone(zone).replace(tzinfo=UTC).timestamp() * SECOND)
        for instant in (first, last)
    )
    ticks: dict[float, str] = {}
    named_year = None
    for clock in range(-(-start // step) * step, stop + 1, step):
        day, month, year, label, _ = written(clock).split()
        if clock % DAY == 0:
            label, named_year = f"{day} {month}" + f" {year}" * (year != named_year), year
        ticks[round(to_datetime(clock).replace(tzinfo=zone).timestamp() * SECOND)] = label
    return ticks or {first: ""}
