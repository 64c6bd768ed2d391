"""An incident's period beside the one before it, from the counters that are still kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from consumer.labels.timeline import TimeRange
from consumer.outputs.reports import performance
from consumer.outputs.reports.archive import Archive
from consumer.outputs.reports.distributions import Distribution, Yardstick
from consumer.outputs.reports.labels import Performance
from consumer.state.alerts import Alert
from consumer.state.incidents import Incident
from sketches.layout import ALL
from sketches.sketch import Sketch

_MOST_MOVES = 12


class FeatureMove(NamedTuple):
    before: Distribution | None
    during: Distribution
    has_alert: bool
    importance: float | None
    """The share of the output's variance that the feature accounts for."""
    push: float | None
    """How far its change from before moved the output, in standard deviations."""


class PeriodFigures(NamedTuple):
    period: TimeRange
    events: int
    flag_rate: float | None
    mean_output: float | None
    """Of the score, or else of a prediction that is a number."""
    performance: Performance | None
    """In the incident's segment, unlike the others."""


@dataclass(frozen=True)
class BeforeAndDuring:
    before: PeriodFigures | None
    during: PeriodFigures
    moves: list[FeatureMove]
    """The headline's feature, then those with an alert and the others, each by how much they matter."""
    moves_left_out: int


def before_and_during(
    archive: Archive, incident: Incident, alerts: Sequence[Alert]
) -> BeforeAndDuring | None:
    """None once its counters have expired."""
    end = max(incident.resolved_at or archive.kept.stop, incident.onset + 1)
    if not (period := archive.fitted(TimeRange(incident.onset, end))):
        return None
    length = max(period.stop - period.start, min(archive.spec.settings.windows))
    # What lies before the part that is kept may itself be part of the incident.
    is_whole = period.start <= incident.onset
    earlier = archive.fitted(TimeRange(period.start - length, period.start)) if is_whole else None
    if earlier and earlier.stop > period.start:  # Its last hour is no longer kept by the bucket.
        earlier = archive.fitted(TimeRange(earlier.start, earlier.stop - archive.spec.history_block))
    during, before = archive.total(period), earlier and archive.total(earlier)
    yardstick = archive.yardstick(period)
    alerted = _alerted(yardstick, incident, alerts)
    segment = incident.segment if yardstick.is_segment(incident.segment) else ALL
    verdicts = yardstick.verdicts(during, segment)
    drifted = [name for name, own in verdicts.items() if own.status in ("yellow", "red")]
    drifted.sort(key=lambda name: verdicts[name].psi or 0, reverse=True)
    subjects = alerted | {name: segment for name in drifted if name not in alerted}
    shown = list(subjects.items())[:_MOST_MOVES]
    few, narrow = yardstick.narrowed([name for name, _ in shown] or yardstick.reference.layout.names[:1])
    sides = before and narrow(before), narrow(during)
    moves = [_move(few, *sides, name, own, name in alerted) for name, own in shown]
    moves.sort(
        key=lambda own: (own.during.feature != incident.feature, not own.has_alert, -abs(own.push or 0))
    )
    return BeforeAndDuring(
        _figures(archive, earlier, before, segment) if earlier and before and before.events else None,
        _figures(archive, period, during, segment),
        moves,
        max(len(subjects) - _MOST_MOVES, 0),
    )


def _alerted(yardstick: Yardstick, incident: Incident, alerts: Sequence[Alert]) -> dict[str, str]:
    """Each feature with the segment of its first alert, or the headline's."""
    found: dict[str, str] = {}
    for feature, segment in ((incident.feature, incident.segment), *(own.subject[:2] for own in alerts)):
        if feature in yardstick.reference.layout.compared and yardstick.is_segment(segment):
            found.setdefault(feature, segment)
    return found


def _move(
    yardstick: Yardstick, before: Sketch | None, during: Sketch, feature: str, segment: str, has_alert: bool
) -> FeatureMove:
    layout, importance = yardstick.reference.layout, yardstick.reference.importance
    was = before and yardstick.distribution(before, feature, segment)
    was = was if was and was.status != "insufficient" else None
    own = layout.coarse[layout.names.index(feature)]
    usual = yardstick.counts(before, segment) if before and was else yardstick.expected(segment)
    push = importance.move(feature, usual[own], yardstick.counts(during, segment)[own])
    now, share = yardstick.distribution(during, feature, segment), importance.share(feature)
    return FeatureMove(was, now, has_alert, share, push if feature in importance.steps else None)


def _figures(archive: Archive, period: TimeRange, sketch: Sketch, segment: str) -> PeriodFigures:
    reference, mean = archive.spec.watched, None
    if (output := reference.score or reference.prediction or "") in reference.layout.numeric:
        yardstick, narrow = archive.yardstick(period).narrowed([output])
        mean = yardstick.report(narrow(sketch)).features[output].mean
    join = archive.join
    labelled = performance.of_period(archive.transaction, join, period, segment) if join else None
    return PeriodFigures(period, sketch.events, reference.flag_rate(sketch), mean, labelled)
