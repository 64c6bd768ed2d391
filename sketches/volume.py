"""The number of events against its weekly pattern: Poisson CUSUM, with thresholds learned by replay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sketches import seasons
from sketches.columns import Flags, Floats, Indices, Integers
from sketches.seasons import HOUR, SLOTS

RATIOS = np.array([0.1, 0.5, 3.0])
"""Three charts: for traffic that all but stops, that halves, and that triples."""
STOPS = 0

_SIGNS = np.sign(RATIOS - 1)
_LINES = ((RATIOS - 1) / np.log(RATIOS)).round(6)
"""The share of the expected traffic beyond which evidence builds up: 39%, 72% and 182%."""
_HICCUP = HOUR / 6
"""A pause this long, as in a deployment, is no news."""
_EVENTS_OF_A_GAP = 20


@dataclass(frozen=True)
class Volume:
    hourly: Floats
    """The events expected in each hour of the week."""
    peaks: Floats
    """By chart: the least threshold, in events."""

    def expected(self, slots: Indices, bucket: int) -> Floats:
        """The events in buckets of `bucket` milliseconds that begin in these slots."""
        hours = _hours(slots, bucket)
        expected: Floats = self.hourly[hours].sum(axis=1) * bucket / (hours.shape[1] * HOUR)
        return expected.round(6)

    def steps(self, events: Integers, expected: Floats, evidence: float) -> Floats:
        """Log-likelihood ratios, as shares of their thresholds."""
        thresholds = np.maximum(np.round(evidence / np.abs(np.log(RATIOS)), 6), self.peaks)
        return _steps(events.astype(np.float64), expected) / thresholds  # type: ignore[no-any-return]

    def to_document(self) -> dict[str, Any]:
        return {"hourly": self.hourly.round(3).tolist(), "peaks": self.peaks.round(1).tolist()}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Volume":
        hourly, peaks = (np.array(document[name], np.float64) for name in ("hourly", "peaks"))
        return cls(hourly.reshape(SLOTS), peaks.reshape(len(RATIOS)))

    @classmethod
    def learn(
        cls,
        events: Integers,
        slots: Indices,
        fold: Indices,
        block: int,
        *,
        margin: float,
        clock_changes: Sequence[int],
        is_coarse: bool,
    ) -> "Volume":
        """From blocks that are no gaps. A coarse block is several buckets, and any of them may hold it all."""
        by_day = len(events) * block >= 13 * seasons.DAY
        whole = cls(_hourly(events, slots, block, by_day), np.zeros(len(RATIOS)))
        expected = np.zeros(len(events))
        for held in (fold == k for k in np.unique(fold)):
            others = cls(_hourly(events[~held], slots[~held], block, by_day), whole.peaks)
            expected[held] = others.expected(slots[held], block)
        replays = [((expected + margin * (events - expected)).clip(0), expected)]
        replays += [(events * 1.0, whole.expected((slots + hours) % SLOTS, block)) for hours in clock_changes]
        peaks = _LINES * whole.hourly.mean() * _HICCUP / HOUR
        for seen, usual in replays:
            steps = _steps(seen, usual)
            at_worst = np.where(_SIGNS > 0, seen[:, np.newaxis], usual[:, np.newaxis] * _LINES)
            peaks = np.maximum(peaks, highest(steps, at_worst if is_coarse else steps))
        return cls(whole.hourly, peaks)


def highest(steps: Floats, at_worst: Floats) -> Floats:
    """The highest level of CUSUM charts without a cap. Within a block, a chart may rise by `at_worst`."""
    sums = np.cumsum(steps, axis=0)
    sums -= steps
    sums -= np.minimum.accumulate(sums, axis=0)
    sums += at_worst
    return sums.max(axis=0).clip(0)  # type: ignore[no-any-return]


def gaps(events: Integers, slots: Indices) -> Flags:
    """The empty blocks that are an outage or a hole in the file, as against a quiet night."""
    usual = np.zeros(len(events))
    groups = seasons.hour_term(slots)
    for members in (groups == group for group in np.unique(groups)):
        filled_share = np.mean(events[members] > 0)
        usual[members] = events[members].mean() if filled_share > 0.5 else 0
    run = np.cumsum(events > 0)
    return (events == 0) & (np.bincount(run, usual * (events == 0))[run] >= _EVENTS_OF_A_GAP)  # type: ignore[no-any-return]


def _steps(events: Floats, expected: Floats) -> Floats:
    return _SIGNS * (events[:, np.newaxis] - expected[:, np.newaxis] * _LINES)  # type: ignore[no-any-return]


def _hours(slots: Indices, length: int) -> Indices:
    """The slots that each block covers."""
    return (slots[:, np.newaxis] + np.arange(max(round(length / HOUR), 1))) % SLOTS


def _hourly(events: Integers, slots: Indices, block: int, by_day: bool) -> Floats:
    """An hour that was not seen takes the same hour of like days, or of any day."""
    hours = _hours(slots, block)
    rates = np.repeat(events * HOUR / block, hours.shape[1])
    week = np.arange(SLOTS)
    hourly = np.full(SLOTS, rates.mean() if len(rates) else 0.0)
    for groups in (week % 24, seasons.hour_term(week), *([week] if by_day else [])):
        sums, seen = (np.bincount(groups[hours.ravel()], weights, SLOTS)[groups] for weights in (rates, None))
        hourly = np.where(seen > 0, sums / np.maximum(seen, 1), hourly)
    return hourly
