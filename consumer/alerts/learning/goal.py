"""What any calibration of a model aims at, and how it passes to another reference."""

import numpy as np

from consumer.alerts.thresholds import Thresholds, week_slots
from consumer.config.promotions import promoted_since
from consumer.config.spec import ModelSpec
from consumer.times import DAY, HOUR
from sketches.calibration.document import Calibration
from sketches.calibration.history import History
from sketches.calibration.learning import CalibrationGoal
from sketches.calibration.transfer import transferred, without_season
from sketches.calibration.volume import Volume
from sketches.columns import Floats, Indices
from sketches.cusum.indicators import Indicators
from sketches.cusum.normal_range import FULL_HISTORY, NormalRange
from sketches.reference import Reference
from sketches.seasonality import TERMS, offsets

_USUAL_WINDOWS = (HOUR, 6 * HOUR, DAY, 7 * DAY)
"""Learned besides the settings' own, so that trying other windows needs no new calibration."""
_QUARTER = HOUR // 4
_SAME_VOLUME = 1.2
"""Within this factor, the pattern of several weeks is the better guess."""


def goal_of(spec: ModelSpec) -> CalibrationGoal:
    windows = [*spec.settings.windows, *_USUAL_WINDOWS]
    return CalibrationGoal(spec.settings.false_page_every, spec.bucket, windows, Thresholds(spec).tolerance)


def carried(calibration: Calibration, reference: Reference) -> Calibration:
    season = _season(calibration, reference)
    normal = transferred(calibration.normal, Indicators(reference), season)
    return calibration._replace(normal=without_season(normal, season), volume=_volume(calibration, reference))


def _volume(calibration: Calibration, reference: Reference) -> Volume | None:
    """A promoted day or more sets the level of the traffic too. Its rows lack versions with a reference."""
    volume, first, last = (
        calibration.volume,
        reference.origin.first_time or 0,
        reference.origin.last_time or 0,
    )
    if volume is None or promoted_since(reference) is None or reference.versions or last - first < DAY - HOUR:
        return volume
    slots = week_slots(np.arange(first, last, _QUARTER), calibration.timezone)
    ratio = reference.origin.rows / max(float(volume.expected(slots, _QUARTER).sum()), 1)
    return volume if 1 / _SAME_VOLUME < ratio < _SAME_VOLUME else volume.scaled(ratio)


def centred(calibration: Calibration) -> NormalRange:
    """For one that has the level of its reference."""
    return without_season(calibration.normal, _season(calibration, calibration.normal.indicators.reference))


def evened(normal: NormalRange, volume: Volume, history: History) -> NormalRange:
    """For a share of the traffic. As it ramps, some hours weigh more than they do in its reference."""
    return without_season(normal, _terms(volume, history.slots[~history.holes], history.block))


def _season(calibration: Calibration, reference: Reference) -> Floats:
    """How much of each term of the pattern a reference holds, if it is of a few hours or days."""
    (normal, volume, zone), first, last = calibration, reference.origin.first_time, reference.origin.last_time
    if volume is None or first is None or last is None or last - first >= FULL_HISTORY * DAY:
        return np.zeros(TERMS)
    block = normal.resolution
    slots = week_slots(np.arange(first // block, max(last - 1, first) // block + 1) * block, zone)
    return _terms(volume, slots, block)


def _terms(volume: Volume, slots: Indices, block: int) -> Floats:
    events = volume.expected(slots, block)
    return (events / max(events.sum(), 1e-9) @ offsets(np.eye(TERMS), slots)).round(9)
