"""Which drift alerts mattered: each beside the performance of the predictions made while it was open."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import BaseModel

from consumer.alerts.detectors.performance import PerformanceDetector
from consumer.outputs.reports.labels import LabelsReport, PerformancePoint
from consumer.state.alerts import WHOLE_MODEL, Alert
from consumer.times import Instant
from sketches.performance.estimates import Estimate, Z
from sketches.performance.sequential import limit_unit, worse


class FeatureHindsight(BaseModel):
    """All the drift alerts on one feature."""

    feature: str
    alerts: int
    first_fired_at: Instant
    labelled: int
    """Among the predictions made from the onset of each alert until it cleared."""
    during: float | None
    """The headline measure on those."""
    otherwise: float | None
    """And at all other times."""
    verdict: Literal["harm", "no harm", "not known yet"]
    """`harm` is a sure fall from the reference. It went with the drift, which need not have caused it."""
    lead_seconds: float | None
    """From this signal to the first alert on performance that fired while it was open."""


class Hindsight(BaseModel):
    measure: str
    reference: float | None
    signals: list[FeatureHindsight]
    """Those that went with harm come first."""
    unforeseen: list[str]
    """The ids of the alerts on performance that fired while no drift alert was open."""


def hindsight(alerts: Iterable[Alert], report: LabelsReport, least_fall: float = 0.02) -> Hindsight:
    """Points of the history count whole, so an alert shorter than one is blurred with its surroundings."""
    measure, by_feature, falls = report.headline, defaultdict(list), []
    for alert in sorted(alerts, key=lambda alert: alert.fired_at):
        if alert.detector == PerformanceDetector.name:
            falls.append(alert)
        elif alert.feature != WHOLE_MODEL:
            by_feature[alert.feature].append(alert)
    usual = report.reference and _pooled([PerformancePoint(time=0, performance=report.reference)], measure)
    signals, foreseen = [], set()
    for feature, own in by_feature.items():
        inside = [point for point in report.history if any(_overlaps(alert, point) for alert in own)]
        ends = {point.time for point in inside}
        during = _pooled(inside, measure)
        otherwise = _pooled([point for point in report.history if point.time not in ends], measure)
        warned = [(alert, fall) for fall in falls for alert in own if _is_open(alert, fall.fired_at)]
        foreseen |= {fall.id for _, fall in warned}
        signals.append(
            FeatureHindsight(
                feature=feature,
                alerts=len(own),
                first_fired_at=own[0].fired_at,
                labelled=sum(point.performance.labelled for point in inside),
                during=during.value if during else None,
                otherwise=otherwise.value if otherwise else None,
                verdict=_verdict(measure, during, usual or otherwise, least_fall),
                lead_seconds=(warned[0][1].fired_at - warned[0][0].fired_at) / 1000 if warned else None,
            )
        )
    return Hindsight(
        measure=measure,
        reference=usual.value if usual else None,
        signals=sorted(signals, key=lambda signal: signal.verdict != "harm"),
        unforeseen=[fall.id for fall in falls if fall.id not in foreseen],
    )


def _is_open(alert: Alert, time: int) -> bool:
    return alert.fired_at <= time and (alert.resolved_at is None or time <= alert.resolved_at)


def _overlaps(alert: Alert, point: PerformancePoint) -> bool:
    start = point.time if point.start is None else point.start
    return alert.onset < point.time and (alert.resolved_at is None or start < alert.resolved_at)


def _pooled(points: Sequence[PerformancePoint], measure: str) -> Estimate | None:
    """The mean over periods, weighted by their labels."""
    parts = [point.performance for point in points if measure in point.performance.intervals]
    if not (labels := sum(part.labelled for part in parts)):
        return None
    value = sum(part.labelled * getattr(part, measure) for part in parts) / labels
    widths = (part.labelled * (part.intervals[measure][1] - part.intervals[measure][0]) for part in parts)
    return Estimate(value, math.hypot(*widths) / (2 * Z * labels))


def _verdict(
    measure: str, during: Estimate | None, usual: Estimate | None, least_fall: float
) -> Literal["harm", "no harm", "not known yet"]:
    if during is None or usual is None:
        return "not known yet"
    fall, doubt = worse(measure) * (during.value - usual.value), Z * math.hypot(during.error, usual.error)
    limit = least_fall * limit_unit(measure, usual)
    if fall >= max(limit, doubt):
        return "harm"
    return "no harm" if fall + doubt < limit or doubt < limit else "not known yet"
