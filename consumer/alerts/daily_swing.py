"""Before a feature's pattern is known, part of a day looks like a shift. This tells the two apart."""

import numpy as np

from consumer.alerts.scan import Scan, VersionCounts
from consumer.times import DAY
from sketches.columns import Flags, Floats, Integers
from sketches.layout import BinRanges
from sketches.psi import YELLOW, contributions

_BUSIER = 2
"""The hours that have not been seen yet may hold this many times the traffic."""
_STUCK = 0.9
_LEAST_TO_STICK = 5


def is_no_swing(scan: Scan, version: VersionCounts | None = None) -> Flags:
    """By bucket and cell. True also where the pattern is known.

    A swing evens out over a whole day. And it only moves events between hours, so part of a day cannot hold
    more values of some kind than a whole day should.
    """
    thresholds, indicators = scan.thresholds, scan.thresholds.indicators
    ranges = indicators.layout.coarse if version else indicators.bins
    # A window of many days that is still filling holds some hours of the day more often than others.
    day = next((name for name in scan.windows if thresholds.length(name) >= DAY), thresholds.longest)
    day = thresholds.longest if version else day
    window = version.in_longest if version else scan.coarse_in[day]
    recent = version.in_shortest if version else scan.coarse_in[thresholds.shortest]
    may_swing = thresholds.may_swing[: len(ranges.starts)]
    if not may_swing.any():
        return np.ones((len(window), len(may_swing)), bool)
    events = ranges.sum(window)
    seen = (np.arange(scan.start, scan.stop) + 1 - scan.watched_from)[:, np.newaxis] * thresholds.spec.bucket
    daily = events * np.maximum(DAY / seen, 1)
    is_whole_day = seen > thresholds.length(day)  # The first bucket may be cut short.
    if thresholds.spec.version is not None or thresholds.spec.parts:
        # While traffic moves between references, a few hours make up most of a window.
        longest, shortest = map(thresholds.length, (day, thresholds.shortest))
        at_this_rate = ranges.sum(recent) * (longest / shortest)
        is_whole_day = is_whole_day & (at_this_rate <= _BUSIER * events) & (events <= _BUSIER * at_this_rate)
        daily = np.maximum(daily, at_this_rate)
    in_a_day = _BUSIER * daily / np.maximum(indicators.rows[: len(may_swing)], 1)
    baseline = indicators.baseline[: ranges.size]
    is_plain = _any(ranges, _is_too_many(window, baseline, ranges.spread(in_a_day)))
    if version is None:
        both = scan.windows[day].counts, indicators.counts(thresholds.spec.watched.baseline)
        parts = (own[..., indicators.bins.size :] for own in both)
        owners = indicators.cell[indicators.moments.stop :]
        buckets, which = np.nonzero(_is_too_many(next(parts), next(parts), in_a_day[:, owners]))
        is_plain[buckets, owners[which]] = True
    latest = version.counts if version else scan.coarse
    is_stuck = _is_stuck(latest, baseline, ranges) | _is_stuck(recent, baseline, ranges)
    has_lasted = is_whole_day & (ranges.sum(contributions(baseline, window, ranges)).round(9) >= YELLOW)
    is_clock = thresholds.may_tell_time[: len(may_swing)]  # It is meant to hold one value at a time.
    # A backlog says nothing of the hours that it is from.
    is_backlog = scan.bursts.lasting[:, np.newaxis]
    return ~may_swing | ((is_plain | is_stuck) & ~is_clock) | has_lasted | is_backlog


def _is_too_many(counts: Integers, in_reference: Integers, scale: Floats) -> Flags:
    most = (in_reference + 2 * np.sqrt(in_reference) + 5) * scale
    return counts > most + 3 * np.sqrt(most) + 3  # type: ignore[no-any-return]


def _is_stuck(counts: Integers, baseline: Integers, ranges: BinRanges) -> Flags:
    is_full = counts > _STUCK * ranges.spread(ranges.sum(counts)).clip(_LEAST_TO_STICK)
    return _any(ranges, is_full & (baseline <= ranges.spread(ranges.sum(baseline)) / 2))


def _any(ranges: BinRanges, flags: Flags) -> Flags:
    return ranges.sum(flags.astype(np.int64)) > 0
