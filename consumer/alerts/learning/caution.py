"""The calibration in force: the reference's own, then what was learned, with room for what is unknown."""

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.state.learning import Lesson
from consumer.times import DAY
from sketches.calibration.document import Calibration
from sketches.calibration.history import TWO_WEEKS, History
from sketches.calibration.volume import STOPS, Lines
from sketches.calibration.weekend import room_for_unseen_days
from sketches.columns import Floats
from sketches.cusum.indicators import IndicatorKind, Indicators

FIRST_LESSON = 2 * DAY
"""One day to learn a pattern from, and one to try it on."""
WEEK = 6.5
"""Days: enough to have seen each day of the week."""

_ANY_SWING = 0.7
"""In standard deviations: what the time of day, or a first weekend, is taken to explain."""
_BY_DAYS = {WEEK: 0.25, TWO_WEEKS: 0.15}
"""What a history of under so many days may not have shown yet."""


def can_learn(spec: ModelSpec) -> bool:
    return spec.retention.history >= FIRST_LESSON


def may_swing(spec: ModelSpec) -> bool:
    """Whether to allow for a daily swing that is not known yet.

    A bucket of a day shows none. And with no window of a day, single hours are meant to be judged.
    """
    return can_learn(spec) and spec.bucket < DAY <= max(spec.settings.windows)


def doubt(days: Floats) -> Floats:
    """The shift to bear besides what a history of this length shows."""
    return np.select([days < limit for limit in _BY_DAYS], list(_BY_DAYS.values()))


def weekend_room(indicators: Indicators, history: History) -> dict[str, dict[str, float]]:
    """By segment and feature, where a first weekend can explain less than any swing."""
    room, found = room_for_unseen_days(indicators, history).round(2), dict[str, dict[str, float]]()
    for cell in np.flatnonzero(indicators.judged & (room < _ANY_SWING)).tolist():
        feature, segment = indicators.name(cell)
        found.setdefault(segment, {})[feature] = float(room[cell])
    return found


def known(given: Calibration, lesson: Lesson) -> Calibration:
    if lesson.calibration is None:
        return given
    learned = Calibration.from_document(given.normal.indicators, lesson.calibration)
    normal = given.normal.overlaid(learned.normal, ~given.normal.calibrated)
    return Calibration(normal, given.volume or learned.volume, (given if given.volume else learned).timezone)


def calibration_in_force(spec: ModelSpec, lesson: Lesson) -> Calibration:
    """A defect gets no benefit of the doubt."""
    calibration = known(spec.calibration, lesson)
    normal, indicators = calibration.normal, calibration.normal.indicators
    unknown = _ANY_SWING * may_swing(spec)
    names = map(indicators.name, range(indicators.cells))
    room = np.array([lesson.room.get(segment, {}).get(feature, _ANY_SWING) for feature, segment in names])
    borne = np.where(normal.calibrated, np.maximum(doubt(normal.days), room * lesson.is_wary), unknown)
    borne *= ~spec.calibration.normal.calibrated
    borne = borne[indicators.cell] * (indicators.kind < IndicatorKind.MISSING)
    is_unknown_region = (np.arange(indicators.size) >= indicators.first_region) & ~normal.calibrated[
        indicators.cell
    ]
    borne[is_unknown_region] /= 2  # It is too small for a whole swing, and `is_no_swing` guards its tickets.
    return calibration._replace(normal=normal.bearing(borne))


def volume_lines(spec: ModelSpec, lesson: Lesson) -> Lines:
    """Until a week is known, only traffic that all but stops is news."""
    asked = spec.settings.volume.lines
    if spec.calibration.volume or lesson.volume_days >= WEEK:
        return asked
    return tuple(line if chart == STOPS and not lesson.is_wary else None for chart, line in enumerate(asked))
