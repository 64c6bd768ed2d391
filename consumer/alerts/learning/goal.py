"""What any calibration of a model aims at, and how it passes to another reference."""

import numpy as np

from consumer.alerts.thresholds import Thresholds, week_slots
from consumer.config.spec import ModelSpec
from consumer.times import DAY, HOUR
from sketches.calibration.document import Calibration
from sketches.calibration.learning import CalibrationGoal
from sketches.calibration.transfer import transferred, without_season
from sketches.cusum.indicators import Indicators
from sketches.cusum.normal_range import FULL_HISTORY
from sketches.reference import Reference

_USUAL_WINDOWS = (HOUR, 6 * HOUR, DAY, 7 * DAY)
"""Learned besides the settings' own, so that trying other windows needs no new calibration."""


def goal_of(spec: ModelSpec) -> CalibrationGoal:
    windows = [*spec.settings.windows, *_USUAL_WINDOWS]
    return CalibrationGoal(spec.settings.false_page_every, spec.bucket, windows, Thresholds(spec).tolerance)


def carried(calibration: Calibration, reference: Reference) -> Calibration:
    return centred(calibration._replace(normal=transferred(calibration.normal, Indicators(reference))))


def centred(calibration: Calibration) -> Calibration:
    """A reference of a few hours or days holds their part of the pattern, which is not its level."""
    normal, volume, zone = calibration
    origin = normal.indicators.reference.origin
    if volume is None or origin.first_time is None or origin.last_time is None:
        return calibration
    if origin.last_time - origin.first_time >= FULL_HISTORY * DAY:
        return calibration
    block = normal.resolution
    starts = np.arange(origin.first_time // block, max(origin.last_time - 1, origin.first_time) // block + 1)
    slots = week_slots(starts * block, zone)
    return calibration._replace(normal=without_season(normal, slots, volume.expected(slots, block)))
