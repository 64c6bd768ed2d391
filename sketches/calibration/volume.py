"""The number of events against its weekly pattern: Poisson CUSUM, with thresholds learned by replay."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from scipy.special import lambertw

from sketches import seasonality
from sketches.calibration.history import TWO_WEEKS, History
from sketches.columns import Floats, Indices, Integers
from sketches.seasonality import HOUR, PATTERN_MARGIN, SLOTS

Lines: TypeAlias = tuple[float | None, ...]
"""By chart: the share of the expected traffic beyond which evidence builds up. None switches it off."""

RATIOS = np.array([0.1, 0.5, 3.0])
"""Three charts: for traffic that all but stops, that halves, and that triples."""
STOPS = 0

_SIGNS = np.sign(RATIOS - 1)
_LINES = ((RATIOS - 1) / np.log(RATIOS)).round(6)
USUAL_LINES: tuple[float, ...] = tuple(_LINES.round(2).tolist())
"""As people write them: 0.39, 0.72 and 1.82."""
_HICCUP = HOUR / 6
"""A pause this long, as in a deployment, is no news."""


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

    def steps(
        self, events: Integers, expected: Floats, evidence: float, lines: Lines = USUAL_LINES
    ) -> Floats:
        """Log-likelihood ratios, as shares of their thresholds. A chart that is off falls to zero."""
        shares, logs = _charts(lines)
        thresholds = np.maximum(np.round(evidence / np.abs(logs), 6), self.peaks)
        steps = _steps(events.astype(np.float64), expected, shares) / thresholds
        return np.where([line is None for line in lines], -1.0, steps)

    def scaled(self, ratio: float) -> "Volume":
        """Chance in the thresholds shrinks only with the root of the traffic."""
        return Volume(self.hourly * ratio, self.peaks * max(ratio, ratio**0.5))

    def to_document(self) -> dict[str, Any]:
        return {"hourly": self.hourly.round(3).tolist(), "peaks": self.peaks.round(1).tolist()}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Volume":
        hourly, peaks = (np.array(document[name], np.float64) for name in ("hourly", "peaks"))
        return cls(hourly.reshape(SLOTS), peaks.reshape(len(RATIOS)))

    @classmethod
    def learn(cls, history: History, bucket: int, margin: float, lines: Lines = USUAL_LINES) -> "Volume":
        """Thresholds bear the history with its deviations enlarged, and a pattern that is an hour off.

        They hold for any more lenient lines too, and always for the usual ones.
        """
        shares = _SIGNS * np.minimum(_SIGNS * _shares(lines), _SIGNS * _LINES)
        kept, block = ~history.holes, history.block
        events, slots, folds = history.events[kept], history.slots[kept], history.folds[kept]
        by_day = history.days >= TWO_WEEKS
        whole = cls(_hourly(events, slots, block, by_day), np.zeros(len(RATIOS)))
        held_out = np.zeros(len(events))
        for held in (folds == fold for fold in np.unique(folds)):
            others = cls(_hourly(events[~held], slots[~held], block, by_day), whole.peaks)
            held_out[held] = others.expected(slots[held], block)
        replays = [(held_out, margin)]
        replays += [(whole.expected(off, block), PATTERN_MARGIN) for off in seasonality.an_hour_off(slots)]
        peaks = np.maximum(shares, _LINES) * whole.hourly.mean() * _HICCUP / HOUR
        for expected, factor in replays:
            seen = (expected + factor * (events - expected)).clip(0)
            steps = _steps(seen, expected, shares)
            # In a block of several buckets, any one of them may have held all its events.
            bunched = np.where(_SIGNS > 0, seen[:, np.newaxis], expected[:, np.newaxis] * shares)
            peaks = np.maximum(peaks, highest(steps, bunched if block > bucket else steps))
        return cls(whole.hourly, peaks)


def highest(steps: Floats, at_worst: Floats) -> Floats:
    """The highest level of CUSUM charts without a cap. Within a block, a chart may rise by `at_worst`."""
    sums = np.cumsum(steps, axis=0)
    sums -= steps
    sums -= np.minimum.accumulate(sums, axis=0)
    sums += at_worst
    return sums.max(axis=0).clip(0)  # type: ignore[no-any-return]


def _shares(lines: Lines) -> Floats:
    parts = zip(lines, USUAL_LINES, _LINES, strict=True)
    return np.array([exact if line in (None, usual) else line for line, usual, exact in parts])


@cache
def _charts(lines: Lines) -> tuple[Floats, Floats]:
    shares = _shares(lines)
    return shares, np.where(shares == _LINES, np.log(RATIOS), _log_ratios(shares))


def _log_ratios(shares: Floats) -> Floats:
    """Of the change of traffic r that each line tests for: the line is (r - 1) / ln r."""
    branches = np.where(shares < 1, 0, -1)
    return -1 / shares - lambertw(-np.exp(-1 / shares) / shares, branches).real


def _steps(events: Floats, expected: Floats, shares: Floats) -> Floats:
    return _SIGNS * (events[:, np.newaxis] - expected[:, np.newaxis] * shares)  # type: ignore[no-any-return]


def _hours(slots: Indices, length: int) -> Indices:
    """The slots that each block covers."""
    return (slots[:, np.newaxis] + np.arange(max(round(length / HOUR), 1))) % SLOTS


def _hourly(events: Integers, slots: Indices, block: int, by_day: bool) -> Floats:
    """An hour that was not seen takes the same hour of like days, or of any day."""
    hours = _hours(slots, block)
    rates = np.repeat(events * HOUR / block, hours.shape[1])
    week = np.arange(SLOTS)
    hourly = np.full(SLOTS, rates.mean() if len(rates) else 0.0)
    for groups in (week % 24, seasonality.hour_term(week), *([week] if by_day else [])):
        sums, seen = (np.bincount(groups[hours.ravel()], weights, SLOTS)[groups] for weights in (rates, None))
        hourly = np.where(seen > 0, sums / np.maximum(seen, 1), hourly)
    return hourly
