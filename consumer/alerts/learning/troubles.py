"""Which of a model's incidents must not be learned as normal."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from consumer.alerts.detectors import DRIFT
from consumer.alerts.explanation import QUALITY
from consumer.state.alerts import Alert
from consumer.state.monitoring_log import Verdict
from consumer.times import DAY

_HABIT = 3
_LONGEST_SWING = 5 * DAY
"""A weekend, with the time that a window takes to forget it."""


class Trouble(NamedTuple):
    """One feature's part in one incident."""

    incident: str
    feature: str
    start: int
    stop: int
    is_doubtful: bool
    """No defect, and nobody has judged it: it may be the feature's own nature."""
    has_ended: bool


def troubles(
    alerts: Iterable[Alert], verdict_on: Callable[[str], Verdict | None], since: int, until: int
) -> list[Trouble]:
    """Within a period, the earliest first. Not those judged noise, nor what keeps coming and going unjudged.

    Or a swing that is not yet known would raise the very incidents that keep it from being learned.
    """
    parts: dict[tuple[str, str], list[Alert]] = {}
    for alert in alerts:
        if alert.detector in DRIFT and alert.onset < until and (alert.resolved_at or math.inf) > since:
            parts.setdefault((alert.incident, alert.feature), []).append(alert)
    found = [
        Trouble(
            incident,
            feature,
            min(alert.onset for alert in own),
            max(alert.resolved_at or until for alert in own),
            verdict is None and not any(map(_is_defect, own)),
            all(alert.resolved_at is not None for alert in own),
        )
        for (incident, feature), own in parts.items()
        if (verdict := verdict_on(incident)) != "noise"
    ]
    swings = {t for t in found if t.is_doubtful and t.has_ended and t.stop - t.start <= _LONGEST_SWING}
    times = Counter(trouble.feature for trouble in swings)
    kept = (t for t in found if t not in swings or times[t.feature] < _HABIT)
    return sorted(kept, key=lambda trouble: (trouble.start, trouble))


def by_feature(found: Iterable[Trouble]) -> dict[str, list[tuple[int, int]]]:
    periods: dict[str, list[tuple[int, int]]] = {}
    for trouble in found:
        periods.setdefault(trouble.feature, []).append((trouble.start, trouble.stop))
    return periods


def _is_defect(alert: Alert) -> bool:
    return alert.detector == QUALITY or (alert.cause, alert.gravity) == ("defect", "red")
